/* The processes that a launcher such as mpirun started together. */
#pragma once

#include "tide/api.h"

TIDE_BEGIN_API

typedef struct tide_world {
    int rank, size;             /* ranks count from 0, as MPI's do */
    int local_rank, local_size; /* among those on this machine */
} tide_world;

/* From the launcher's environment variables, so it neither loads MPI nor waits for anyone. Without a
 * launcher it is a world of one. */
tide_world tide_get_world(void);

TIDE_END_API

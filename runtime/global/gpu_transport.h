/* What moves tensors between the GPUs of different ranks. libtide-cuda.so has one, over NCCL. */
#pragma once

#include "core/tensor.h"

/* A group of ranks, each with a GPU of its own. Here a rank goes by its place in the group. */
typedef struct tide_link tide_link;

/* No two GPUs have the same, on any machines. */
typedef struct tide_gpu_id {
    char bytes[16];
} tide_gpu_id;

/* One rank of a group makes it, and all need it to find each other. */
typedef struct tide_link_key {
    char bytes[128];
} tide_link_key;

typedef struct tide_gpu_work tide_gpu_work;

/* Tensors are gapless and on the link's GPU. Work on them is only queued, after that of the caller's stream,
 * which then waits for it. If it fails later, so does every wait for the GPU. */
typedef struct tide_gpu_transport {
    tide_status (*identify)(tide_gpu_id *out, int index);
    tide_status (*new_key)(tide_link_key *out, int index);
    /* Waits for the rest of the group. The link lasts until `close`. */
    tide_status (*connect)(tide_link **out, const tide_link_key *key, int count, int own, int index);

    /* Either tensor may be NULL. */
    tide_status (*swap)(tide_link *link, tide_tensor *sent, int to, tide_tensor *received, int from);
    tide_status (*broadcast)(tide_link *link, tide_tensor *tensor, int source);
    /* In place, for any dtype but bool and int16. With `pending`, a stream waits for it only at `finish`. */
    tide_status (*sum)(tide_gpu_work **pending, tide_link *link, tide_tensor *tensor);
    tide_status (*finish)(tide_gpu_work *pending);

    bool (*has_failed)(void);
    /* Waits for the other ranks to do the same. */
    void (*close)(void);
} tide_gpu_transport;

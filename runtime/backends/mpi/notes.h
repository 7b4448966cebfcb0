/* The notes that keep ranks in step. Waiting for one is the only way that a rank waits for another to arrive,
 * so this is where deadlocks are found. */
#pragma once

#include <mpi.h>

#include "global/transport.h"

enum { NOTE_TAG, PROBE_TAG, DATA_TAG, GROUP_TAG };

/* A failure also makes any exit count as one. */
tide_status tide_mpi_check(int code);

tide_status tide_notes_open(MPI_Comm all);
tide_status tide_notes_swap(tide_note *heard, int from, const tide_note *said, int to);
/* Tells every rank that this one has exited, and returns when they all have. */
void tide_notes_close(void);

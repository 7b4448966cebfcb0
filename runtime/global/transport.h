/* What moves host memory between ranks, and the notes that keep them in step. libtide-mpi.so has it. */
#pragma once

#include <stdint.h>

#include "tide/device.h"
#include "tide/dtype.h"

/* At least two ranks, in rising order, with the caller among them. */
typedef struct tide_group {
    int *ranks;
    int count;
    int own; /* the caller's place in `ranks` */
} tide_group;

/* There is no message if `bytes` is 0. */
typedef struct tide_message {
    void *data;
    size_t bytes;
    int peer;
} tide_message;

typedef struct tide_transfer tide_transfer;

typedef struct tide_transport {
    /* Sends one message while it receives another. */
    tide_status (*swap)(tide_message sent, tide_message received);
    /* From `message.peer` to the rest of the group. */
    tide_status (*broadcast)(const tide_group *group, tide_message message);
    /* Replaces each rank's integers, float32s or float64s by their sums. With `pending` it may only start,
     * and then sets that to something for `finish`. */
    tide_status (*sum)(tide_transfer **pending, const tide_group *group, void *data, int64_t count,
                       tide_dtype dtype);
    tide_status (*finish)(tide_transfer *pending);
    /* Lets pending sums move on, without waiting. */
    void (*advance)(void);
} tide_transport;

/* What a rank is about to do, and with whom. `doing` is empty from one that has exited. */
typedef struct tide_note {
    uint64_t group; /* a hash of its ranks */
    tide_text doing;
} tide_note;

typedef struct tide_network {
    /* Waits for the other ranks. The network closes itself if the process exits with success; otherwise it is
     * left as it is, which makes the launcher end the job. */
    tide_status (*open)(void);
    /* Fails if `from` can never answer, because it waits, through any others, for the caller. */
    tide_status (*swap_notes)(tide_note *heard, int from, const tide_note *said, int to);
    /* Makes any exit count as a failure, for when others may be left waiting. */
    void (*abandon)(void);
    /* Ahead of the exit: waits until all ranks are there. False if it is not this process's to close. */
    bool (*close)(void);
    tide_transport host;
} tide_network;

/* The one symbol of libtide-mpi.so. */
extern __attribute__((visibility("default"))) const tide_network tide_mpi_network;

/* Global tensors: one tensor whose elements are spread over several ranks.
 *
 * A placement is a device. A tensor on one has its whole shape on every rank, and ops on it communicate as
 * they need to, so every rank of the world must make the same calls in the same order, from one thread. */
#pragma once

#include "tide/tensor.h"
#include "tide/world.h"

TIDE_BEGIN_API

enum { TIDE_MAX_AXES = 4 };

/* Waits for all ranks to do the same, unless it has already. The first call that communicates does so too,
 * but only a rank that has connected is sure to be missed if it exits, so call this at the start. */
tide_status tide_connect(void);

/* `ranks` fills `mesh` in row-major order. Equal placements are equal devices. */
tide_status tide_placement_new(tide_device *out, tide_device_type type, const tide_shape *mesh,
                               const int64_t *ranks);
/* Both live as long as the process. `placement` must be a TIDE_DEVICE_GLOBAL. */
const tide_shape *tide_placement_mesh(tide_device placement);
const int *tide_placement_ranks(tide_device placement);

enum {
    TIDE_BROADCAST = -1,   /* every rank has all of it */
    TIDE_PARTIAL_SUM = -2, /* every rank has a term of it */
};

/* For each axis of a mesh, one of those two, or the dim that is split along it. */
typedef struct tide_sbp {
    int count;
    int64_t axes[TIDE_MAX_AXES];
} tide_sbp;

/* Its count is 0 for a tensor that is not global. */
tide_sbp tide_tensor_sbp(const tide_tensor *tensor);

typedef struct tide_global_options {
    tide_device placement;
    tide_sbp sbp;
    tide_sbp grad_sbp; /* how a global input gets its gradient; a count of 0 leaves it as it arrives */
    bool copy;         /* never share the input's memory */
} tide_global_options;

/* Converts a global tensor, or joins the ranks' local ones. Along a broadcast axis those are overwritten with
 * the first rank's, unless they are copied. */
tide_status tide_to_global(tide_tensor **out, tide_tensor *tensor, const tide_global_options *options);
/* This rank's piece, which outside the placement has the shape [0]. It shares the tensor's memory, unless it
 * is recorded on the tape or the tensor is a view that cuts across the pieces. */
tide_status tide_to_local(tide_tensor **out, tide_tensor *tensor);

/* Until it is given a count of 0, the tensors that this thread's `empty` and `empty_like` make on a placement
 * have the splits of `sbp`, where those fit. The factories that fill one then never hold the whole. Here -2
 * splits the last dim, -3 the one before, and so on. */
void tide_set_blank_sbp(tide_sbp sbp);

/* Each of these two waits for the other. They are for local tensors, and the tape does not see them. */
tide_status tide_send(tide_tensor *tensor, int destination);
tide_status tide_receive(tide_tensor **out, int source);

/* A sum over all ranks that goes on while the caller works. */
typedef struct tide_sum tide_sum;

/* Starts to replace a local, row-major tensor by the sum of every rank's. Leave it alone until the end. */
tide_status tide_sum_start(tide_sum **out, tide_tensor *tensor);
/* Lets the sums move on, without waiting. */
void tide_advance_sums(void);
/* Waits for the sum, which may be NULL, and frees it. */
tide_status tide_sum_finish(tide_sum *sum);

/* Returns when every rank has called it. */
tide_status tide_barrier(void);

TIDE_END_API

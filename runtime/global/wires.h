/* Moving local tensors between ranks: through host memory over MPI, or from GPU to GPU over NCCL.
 *
 * All of these follow a tide_agree, and every rank of the group calls them, with the same type of device and
 * with gapless tensors of equal layouts. */
#pragma once

#include "global/peers.h"

/* How a group exchanges tensors. */
typedef struct tide_wire {
    const tide_group *group;
    tide_device device;     /* where they must be */
    struct tide_link *link; /* NULL for the host's memory */
} tide_wire;

/* Tensors on GPUs go through the host if two ranks of the group share one, which NCCL refuses. */
tide_status tide_wire_for(tide_wire *out, const tide_group *group, tide_device_type type);

/* Either tensor may be NULL. */
tide_status tide_swap(const tide_wire *wire, tide_tensor *sent, int to, tide_tensor *received, int from);

/* These two work in place, and find their own wire. */
tide_status tide_share(const tide_group *group, tide_tensor *tensor, int source);

/* All zeros if there is nothing to wait for. */
typedef struct tide_pending_sum {
    tide_transfer *on_host;
    struct tide_gpu_work *on_gpu;
} tide_pending_sum;

/* With `pending`, the tensor must be kept and left alone until tide_await_sum. */
tide_status tide_sum_over(tide_pending_sum *pending, const tide_group *group, tide_tensor *tensor);
tide_status tide_await_sum(tide_pending_sum pending);

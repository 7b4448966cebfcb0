/* What applying an op asks of the tape. */
#pragma once

#include "dispatch/op.h"

/* Gives the call's floating-point results a history. */
tide_status tide_tape_record(tide_call *call);

/* The values that the call's gradients will read, as TIDE_ARG and TIDE_RESULT bits. */
unsigned tide_tape_reads(const tide_call *call);

/* Views ------------------------------------------------------------------------------------
 *
 * A recorded write to a view changes its base, and so every other view of that base. The write
 * gives the base a new history at once; the other views catch up when they are next used. */

void tide_tape_link_view(tide_tensor *view, tide_tensor *source, bool no_grad);
/* For a tensor that has moved to other memory. */
void tide_tape_unlink_view(tide_tensor *tensor);
/* Gives `tensor` the shape and history of `view`, which shows the same elements. */
tide_status tide_tape_become_view(tide_tensor *tensor, const tide_tensor *view);
/* Brings a view's history up to date with its base's. */
tide_status tide_tape_refresh(tide_tensor *tensor);
/* The same, but it fails unless the tensor then has a history. */
tide_status tide_tape_require_history(tide_tensor *tensor);

/* Fails if recording a write to `tensor` would lose a gradient. */
tide_status tide_tape_check_writable(const tide_tensor *tensor);

/* The histories that a write will install. All zeros changes nothing. */
typedef struct tide_rewrite {
    tide_tensor *target;
    struct tide_node *node, *base_node;
    int result;
} tide_rewrite;

/* `written` shows the elements of `target` with the history that they will have. Follow this with
 * tide_tape_finish_rewrite whatever it returns. */
tide_status tide_tape_prepare_rewrite(tide_rewrite *rewrite, tide_tensor *target, tide_tensor *written);
void tide_tape_finish_rewrite(tide_rewrite *rewrite, bool written);

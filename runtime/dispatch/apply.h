/* tide_apply as the runtime itself calls it: the message does not get the op's name, since the
 * user called another, and a provisional layout stays as it is. */
#pragma once

#include "dispatch/op.h"

TIDE_BEGIN_API

tide_status tide_dispatch(tide_results *out, const tide_op *op, const tide_value *args, int count);
tide_status tide_dispatch_in_place(const tide_op *op, const tide_value *args, int count);

/* Copies elements, broadcasting and converting, without the tape or a new version: for memory
 * that nobody else sees yet. The two must not overlap. */
tide_status tide_copy_elements(tide_tensor *target, tide_tensor *source);

/* Moves a tensor with a provisional layout to row-major order, so that strides and views behave
 * as they would in PyTorch. Does nothing to any other tensor. */
tide_status tide_settle_layout(tide_tensor *tensor);

/* The name of the op that this thread last applied through the public API, for errors that come later. */
extern _Thread_local const char *tide_latest_op;

/* Starts the message of a failed `status` with "NAME: ". Returns `status`. */
tide_status tide_blame(tide_status status, const char *name, const char *suffix);

/* The steps that tide_dispatch and tide_dispatch_in_place share. */

/* Whether the bound call runs as its composite. */
bool tide_call_decomposes(const tide_call *call, bool recording);
/* Allocates the described results that have no memory, and runs the kernel. */
tide_status tide_call_run(tide_call *call);
/* Fails unless the elements of `tensor` may be written now. */
tide_status tide_check_writable(tide_tensor *tensor, bool recording);
/* Keeps what is needed to undo a write to `tensor`. */
tide_status tide_journal_note(tide_journal *journal, tide_tensor *tensor);
/* See tide_value_reads. */
void tide_note_value_read(void);

TIDE_END_API

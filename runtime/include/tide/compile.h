/* Compiling whatever the caller does.
 *
 * While tide_modes.compiler is set, ops check their arguments, describe their results and go on the tape as
 * always, but their kernels only join a queue. The queue runs when a value is needed or when it is flushed,
 * by a plan that is made the first time that this sequence of kernels is seen. */
#pragma once

#include "tide/graph.h"

TIDE_BEGIN_API

tide_status tide_compiler_new(tide_compiler **out);
/* Flushes it first. Accepts NULL. */
void tide_compiler_free(tide_compiler *compiler);

/* Runs the queue. Only what is still referenced is stored, so release temporaries first. After a failure,
 * using a tensor that was not computed is an error. */
tide_status tide_compiler_flush(tide_compiler *compiler);

/* Whether to flush before the next op: the queue is long, or ends in a kernel that may refuse its values. */
bool tide_compiler_is_due(const tide_compiler *compiler);
/* Whether a queued kernel reads or writes the tensor's memory. */
bool tide_tensor_is_queued(const tide_tensor *tensor);
/* The size of the queue's results that are still referenced. */
size_t tide_compiler_referenced_bytes(const tide_compiler *compiler);

/* Starts a run, such as one training step, of one flush or more. */
void tide_compiler_begin(tide_compiler *compiler);
/* How this run differs from the ones before it, if that has needed a new plan; or else NULL. */
const char *tide_compiler_reason(const tide_compiler *compiler);
/* Whether this run is likely to have saved more time than its queueing took. */
bool tide_compiler_has_paid(const tide_compiler *compiler);
/* The plans of this run, one after another. The graph's inputs are all the tensors that they read. */
tide_status tide_compiler_graph(tide_graph **out, const tide_compiler *compiler);

TIDE_END_API

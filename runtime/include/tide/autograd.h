/* Gradients. Ops on tensors that require one are recorded on a tape, which these walk back. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

bool tide_tensor_requires_grad(const tide_tensor *tensor);
/* For floating-point leaves. */
tide_status tide_tensor_set_requires_grad(tide_tensor *tensor, bool requires_grad);
/* Whether no recorded op made the tensor. */
bool tide_tensor_is_leaf(const tide_tensor *tensor);
/* The name of the op or function that made it, valid until the tensor changes; NULL for a leaf. */
const char *tide_tensor_maker(const tide_tensor *tensor);

/* Borrowed; NULL if there is none. */
tide_tensor *tide_tensor_grad(const tide_tensor *tensor);
/* `grad` is NULL, or has the tensor's shape, dtype and device. */
tide_status tide_tensor_set_grad(tide_tensor *tensor, tide_tensor *grad);
/* Has tide_backward fill the gradient of a tensor that is not a leaf. */
tide_status tide_tensor_retain_grad(tide_tensor *tensor);

typedef struct tide_backward_options {
    /* The gradient fed into each root. NULL, for the array or an item, means 1 and needs a root
     * of one element. */
    tide_tensor *const *seeds;
    bool retain_graph; /* keep the saved tensors for another pass */
    bool create_graph; /* record this pass, so that its results can be differentiated */
    bool allow_unused; /* tide_grad gives NULL, not an error, for an input that plays no part */
    /* tide_grad does one part of an enclosing pass: it takes the inputs as independent, even if one was made
     * from another, and leaves their hooks to that pass. */
    bool stop_at_inputs;
} tide_backward_options;

/* Adds to the gradient of every leaf behind `roots`. */
tide_status tide_backward(tide_tensors roots, const tide_backward_options *options);

/* Writes one gradient per input to `out`, and touches no tensor's own gradient. */
tide_status tide_grad(tide_tensor **out, tide_tensors roots, tide_tensors inputs,
                      const tide_backward_options *options);

/* The caller's own code on the tape ---------------------------------------------------------- */

/* `call` gets gradients, any of which may be NULL, and a function's saved tensors. It may store a new
 * reference in each item of `out`, also when it fails, and may run ops and backward passes. `release`
 * runs once: when a backward pass has finished with the callback, when the tape dies, or when the call
 * that was given it fails. */
typedef struct tide_callback {
    tide_status (*call)(void *context, tide_tensors out, tide_tensors grads, tide_tensors saved);
    void (*release)(void *context);
    void *context;
} tide_callback;

/* Shows the tensor's whole gradient to `hook`, which may replace it. Replaces any earlier hook. */
tide_status tide_tensor_set_hook(tide_tensor *tensor, tide_callback hook);
/* All zeros if there is none. */
tide_callback tide_tensor_hook(tide_tensor *tensor);
/* For a garbage collector: the same, but only if nothing leads to the hook besides the caller's `references`
 * to the tensor. */
tide_callback tide_tensor_private_hook(const tide_tensor *tensor, int references);

/* A computation that has just run unrecorded, with a gradient function of the caller's. */
typedef struct tide_function {
    const char *name;
    tide_tensors inputs, outputs, saved; /* items may be NULL */
    const bool *overwrites;              /* for each output: it is an input, changed in place */
    tide_callback backward;              /* from the outputs' gradients to the inputs' */
} tide_function;

/* Writes the outputs, with the function as their history, to `out`. One that shares an input's memory and
 * does not overwrite it is copied, since a later write to either would otherwise bypass the function. */
tide_status tide_record_function(tide_tensor **out, const tide_function *function);

/* Puts `backward` in the way of the gradients of `tensors`, and changes no value: `out` gets views of them.
 * With `claims`, a tensor that is neither a view nor a leaf is itself redirected, with all its later uses. */
tide_status tide_intercept(tide_tensor **out, tide_tensors tensors, bool claims, tide_callback backward);

/* Tells apart what this thread has recorded so far and what it records from now on. */
uint64_t tide_tape_mark(void);

/* Lists in `out` where the tape behind `roots` crosses back over `mark`. The items have a shape and a
 * history, but are all zeros: they serve as the inputs of tide_grad and tide_record_function. */
tide_status tide_tape_frontier(tide_results *out, tide_tensors roots, uint64_t mark);

TIDE_END_API

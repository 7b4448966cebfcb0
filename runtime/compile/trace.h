/* A sequence of kernel calls, as they were queued, and the memory that each one touches. */
#pragma once

#include "dispatch/op.h"
#include "dispatch/profiler.h"

/* One tensor of a call. It is the trace's own copy, which later changes to the original cannot reach. */
typedef struct tide_access {
    tide_tensor *tensor;
    int slot;
    bool writes;
} tide_access;

/* Its accesses are its arguments in order, and then its results. */
typedef struct tide_job {
    tide_call *call;
    int first_access, first_result, end_access;
    tide_profile_account account;
    const char *user_op; /* see tide_latest_op */
} tide_job;

/* One storage. */
typedef struct tide_slot {
    tide_storage *storage; /* retained while the trace is a queue, and NULL afterwards */
    size_t bytes;
    uint64_t version; /* when it was first met */
    bool is_fresh;    /* a job makes it, so it has no memory yet */
} tide_slot;

/* All zeros is an empty trace. */
typedef struct tide_trace {
    tide_job *jobs;
    tide_access *accesses;
    tide_slot *slots;
    /* All that a plan may depend on. Numbers and offsets are left out, so a new learning rate or the next
     * slice of a data set needs no new plan. */
    int64_t *key;
    int job_count, access_count, slot_count, key_length;
    int job_room, access_room, slot_room, key_room;
    struct tide_chunk *chunks; /* hold the calls */
} tide_trace;

/* Gives the results that lack a storage one without memory, and marks every storage as `owner`'s. A random
 * kernel's stream is taken now. A failure changes nothing that matters. */
tide_status tide_trace_append(tide_trace *trace, tide_call *call, tide_compiler *owner);

/* Lets go of the storages, and keeps the rest as a record. */
void tide_trace_release_slots(tide_trace *trace);
/* Empties a trace that has no storages, but keeps its memory. */
void tide_trace_reset(tide_trace *trace);
void tide_trace_free(tide_trace *trace);

/* Whether two calls have the same op and arguments, apart from which storages their tensors show. */
bool tide_calls_are_alike(const tide_call *a, const tide_call *b, bool with_numbers);

/* "add(f32[2, 3], f32[3])" */
tide_text tide_call_describe(const tide_call *call);

/* Whether its kernel may fail because of the values that it reads. */
static inline bool tide_call_checks_values(const tide_call *call)
{
    unsigned traits = call->op->traits;
    return traits & TIDE_CHECKS_VALUES || (traits & TIDE_DIVIDES && !tide_dtype_is_floating(call->promoted));
}

/* What running a kernel asks of the compiler. */
#pragma once

#include "compile/cache.h"
#include "tide/compile.h"

struct tide_compiler {
    tide_trace queue;
    bool may_refuse;       /* a queued kernel checks its values */
    size_t held_bytes;     /* of its storages */
    size_t promised_bytes; /* of those that have no memory yet */
    size_t free_bytes;     /* on its device, when last counted */
    size_t much_memory;    /* for a queue on that device */

    tide_trace_cache cache;
    int flushes;       /* in this run */
    int64_t profit;    /* of this run: see tide_compiler_has_paid */
    uint64_t began_at; /* by the cache's clock */
    tide_text reason;
};

/* Queues the call with `compiler`, which may be NULL, and sets `*is_queued`. If it cannot wait, this instead
 * runs the queues that its tensors are in, so that it may run now. */
tide_status tide_defer(bool *is_queued, tide_compiler *compiler, tide_call *call);

/* Runs the queue if a kernel in it may fail, for when that would have stopped what comes next.
 * Accepts NULL. */
static inline tide_status tide_await_refusals(tide_compiler *compiler)
{
    return compiler && compiler->may_refuse ? tide_compiler_flush(compiler) : TIDE_OK;
}

/* Runs the queue that `storage` is in, if any. */
static inline tide_status tide_storage_run_queue(const tide_storage *storage)
{
    return storage->compiler ? tide_compiler_flush(storage->compiler) : TIDE_OK;
}

/* Afterwards its memory may be read or written. */
static inline tide_status tide_storage_await(tide_storage *storage)
{
    return storage->finish_copy ? storage->finish_copy(storage) : tide_storage_run_queue(storage);
}

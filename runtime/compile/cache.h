/* The traces that a compiler has seen lately, each with its plans. */
#pragma once

#include "compile/plan.h"

enum { TIDE_CACHED_TRACES = 64, TIDE_PLANS_PER_TRACE = 4 };

/* Which results are still referenced is up to the caller, or its garbage collector, so a trace may need
 * several plans. The last is the one that keeps everything. */
typedef struct tide_cached_trace {
    tide_trace trace;
    tide_plan *plans[TIDE_PLANS_PER_TRACE];
    tide_plan *latest_plan;
    int position;  /* among the flushes of the run that last used it */
    uint64_t used; /* by the cache's clock */
    bool *is_kept; /* for each slot; scratch */
    bool varies[]; /* for each job: its numbers have been seen to change */
} tide_cached_trace;

/* All zeros is an empty cache. */
typedef struct tide_trace_cache {
    tide_cached_trace *entries[TIDE_CACHED_TRACES];
    uint64_t clock;
} tide_trace_cache;

/* NULL if no trace has the queue's key. */
tide_cached_trace *tide_cache_find(tide_trace_cache *cache, const tide_trace *queue, int position);

/* How the queue differs from the trace that last ran at that position. */
tide_text tide_cache_explain(const tide_trace_cache *cache, const tide_trace *queue, int position);

/* Takes over the queue, and leaves it empty. The trace that has been idle longest makes room. */
tide_status tide_cache_add(tide_cached_trace **out, tide_trace_cache *cache, tide_trace *queue, int position);

/* Sets the entry's `latest_plan` to one that is right for `queue`, which has its key. */
tide_status tide_cache_choose_plan(tide_cached_trace *entry, const tide_trace *queue);

void tide_cache_free(tide_trace_cache *cache);

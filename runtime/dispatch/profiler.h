/* Reporting to the profiler:
 *
 *     status = TIDE_PROFILED(work(), name, suffix);
 *
 * While no thread is being profiled, that costs one test of a global. */
#pragma once

#include <stdatomic.h>

#include "tide/profiler.h"

TIDE_BEGIN_API
extern atomic_int tide_profiled_threads;
TIDE_END_API

static inline bool tide_may_be_profiled(void)
{
    return __builtin_expect(atomic_load_explicit(&tide_profiled_threads, memory_order_relaxed), 0);
}

typedef struct tide_span {
    uint64_t session; /* 0 if the thread is not being profiled */
    tide_profile_event event;
    tide_profile_account outer;
} tide_span;

/* What is being charged now. */
tide_profile_account tide_current_account(void);
/* For the gradient of the tape's node with this sequence number. */
tide_profile_account tide_gradient_account(uint64_t sequence);

void tide_span_begin(tide_span *span, tide_profile_account account);
void tide_span_end(tide_span *span, const char *name, const char *suffix);

#define TIDE_PROFILED_AS(account, call, name, suffix) \
    __extension__({ \
        tide_span span; \
        bool is_timed = tide_may_be_profiled(); \
        if (is_timed) \
            tide_span_begin(&span, account); \
        tide_status timed_status = (call); \
        if (is_timed) \
            tide_span_end(&span, name, suffix); \
        timed_status; \
    })

#define TIDE_PROFILED(call, name, suffix) TIDE_PROFILED_AS(tide_current_account(), call, name, suffix)

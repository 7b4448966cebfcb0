/* Stopping a long computation from a signal handler or another thread. */
#pragma once

#include <stdbool.h>

#include "tide/status.h"

TIDE_BEGIN_API

/* All zeros is "not requested". Only these functions may touch it. */
typedef struct tide_interrupt {
    bool is_requested;
} tide_interrupt;

/* Safe in a signal handler. */
void tide_interrupt_request(tide_interrupt *interrupt);
/* Withdraws the request, and says whether there was one. */
bool tide_interrupt_take(tide_interrupt *interrupt);

/* From now on the calling thread takes requests between the steps of a composite op or a backward pass, and
 * the trips of a graph's loop, which then fail with TIDE_INTERRUPTED. A kernel always finishes, and so does a
 * compiled queue, whose results would otherwise have no values. NULL stops watching. Returns what was watched
 * before. */
tide_interrupt *tide_interrupt_watch(tide_interrupt *interrupt);

/* Takes a request from what the calling thread watches, as a failure. */
tide_status tide_interrupt_check(void);

TIDE_END_API

#include "tide/interrupt.h"

#include <stddef.h>

static _Thread_local tide_interrupt *watched;

void tide_interrupt_request(tide_interrupt *interrupt)
{
    __atomic_store_n(&interrupt->is_requested, true, __ATOMIC_SEQ_CST);
}

bool tide_interrupt_take(tide_interrupt *interrupt)
{
    return __atomic_exchange_n(&interrupt->is_requested, false, __ATOMIC_SEQ_CST);
}

tide_interrupt *tide_interrupt_watch(tide_interrupt *interrupt)
{
    tide_interrupt *previous = watched;
    watched = interrupt;
    return previous;
}

tide_status tide_interrupt_check(void)
{
    return watched && tide_interrupt_take(watched) ? TIDE_FAIL(TIDE_INTERRUPTED, "interrupted!") : TIDE_OK;
}

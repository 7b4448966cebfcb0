/* TIDE_OUT_OF_MEMORY invites the caller to free some and try again. A rank that has communicated meanwhile
 * must not, since the others would not repeat their side. */
#pragma once

#include "tide/status.h"

/* How often this thread has agreed with other ranks. */
extern _Thread_local unsigned tide_agreements;

/* Turns the latest failure into one that ends the job. */
tide_status tide_forbid_retry(void);

/* The status of `call`, which is something that users may try again. */
#define TIDE_IN_LOCKSTEP(call) \
    __extension__({ \
        unsigned agreed = tide_agreements; \
        tide_status outcome = (call); \
        agreed != tide_agreements &&outcome == TIDE_OUT_OF_MEMORY ? tide_forbid_retry() : outcome; \
    })

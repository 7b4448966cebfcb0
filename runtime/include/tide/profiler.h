/* Timing the ops, gradients and compiled kernels that the calling thread runs. */
#pragma once

#include <stdint.h>

#include "tide/device.h"

TIDE_BEGIN_API

/* What an event is charged to. */
typedef struct tide_profile_account {
    uint32_t scope; /* from 1 in the profile's `scopes`, or 0 for none */
    bool is_backward;
} tide_profile_account;

typedef struct tide_profile_event {
    char name[96];
    tide_profile_account account;
    bool is_compiled; /* a stage of a compiler's plan, named by its ops */
    double start, seconds;
    /* These two leave out the events within this one. Bytes are those allocated less those freed, on the
     * host and on GPUs. */
    double own_seconds;
    int64_t own_bytes;
    uint64_t tape_start, tape_end;
} tide_profile_event;

typedef struct tide_profile {
    tide_profile_event *events; /* in the order in which they ended */
    char **scopes;
    size_t event_count, scope_count;
    double seconds;
} tide_profile;

/* Fails if the thread is being profiled already. */
tide_status tide_profile_start(void);
/* Fails if it is not, or if memory ran out for an event. */
tide_status tide_profile_stop(tide_profile *out);
/* Leaves it empty. */
void tide_profile_release(tide_profile *profile);

/* Charges the ops that follow to `scope`, such as "Net/features/3", and their gradients too. */
void tide_profile_set_scope(const char *scope);

TIDE_END_API

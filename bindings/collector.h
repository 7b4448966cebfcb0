/* Running Lua's collector on behalf of the memory that it cannot see: a handle is a few bytes to
 * Lua, whatever it keeps alive. See "Memory" in docs/architecture.md. */
#pragma once

#include <lua.h>
#include <stddef.h>

typedef struct tide_collector {
    size_t handles;                /* not yet finalised */
    size_t young_handles, nursery; /* made since the last collection, and how many call for another */
    double live;                   /* the bytes that full collections have lately left in use */
    double room;                   /* how much garbage may gather */
    double lowest;                 /* the fewest bytes in use since the last collection */
    double window_start;           /* of the seconds in which `spent` went on collecting */
    double spent;
    double swept_heap_kb, next_old_sweep; /* what the last sweep of old garbage left, and a time */
    unsigned full_in_a_row;               /* collections that had to be full to find the garbage */
} tide_collector;

tide_collector tide_collector_new(void);

/* Collects if enough has been allocated. Call it before making a tensor; it may run finalisers. */
void tide_collector_check(tide_collector *collector, lua_State *L);

/* Backward is when memory peaks, and the forward pass has just left its temporaries behind. */
void tide_collector_before_backward(tide_collector *collector, lua_State *L);

/* A steady clock, in seconds. */
double tide_seconds(void);

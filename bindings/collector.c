#include "collector.h"

#include <math.h>
#include <time.h>

#include "tide/device.h"

static const double least_room = 8e6;
static const size_t least_nursery = 256;
/* What a spent tape counts as in the nursery: all its nodes wait for the one handle of the loss. */
static const size_t handles_per_tape = 32;
/* A tensor's header, storage record and tape node, so that many tiny tensors count too. */
static const double bytes_per_handle = 512;

double tide_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

tide_collector tide_collector_new(void)
{
    return (tide_collector){.nursery = least_nursery, .room = least_room, .window_start = tide_seconds()};
}

static double bytes_in_use(const tide_collector *c)
{
    return (double)(tide_host_bytes_in_use() + tide_gpu_bytes_in_use()) +
           (double)c->handles * bytes_per_handle;
}

/* A GPU has less memory to spare, and the host collects while it works. */
static double least_room_beside(double live)
{
    return live / ((double)tide_gpu_bytes_in_use() > live / 2 ? 16 : 5);
}

/* Collecting may take 5% of the time. Beside a large Lua heap that would leave many times the live
 * bytes uncollected, so the share rises with the room: memory and time both give a little. */
static void adjust_room(tide_collector *c, lua_State *L, double now)
{
    double budget = fmin(0.5, 0.05 * sqrt(fmax(1, c->room / fmax(c->live, 4 * least_room))));
    double share = c->spent / (now - c->window_start);
    if (share > budget)
        c->room *= fmin(share / budget, 2);
    else if (share < budget / 2)
        c->room *= 0.8;

    tide_memory_stats host = {0};
    tide_get_memory_stats(&host, TIDE_CPU);
    double available = (double)host.capacity - fmax(c->live - (double)tide_gpu_bytes_in_use(), 0);
    /* With this much, a full collection costs less than writing the garbage did, whatever the clock says. */
    double enough = least_room + 16.0 * 1024 * lua_gc(L, LUA_GCCOUNT);
    c->room = fmax(fmin(c->room, enough), least_room_beside(c->live));
    c->room = fmax(fmin(c->room, available / 16), least_room);
    c->window_start = now;
    c->spent = 0;
}

/* A full collection makes the temporaries of the moment old, so a loop may need another at the same place on
 * every turn. After a few, one comes early, in the hope of a place that has no temporaries. */
static bool wants_early_full(const tide_collector *c)
{
    return c->full_in_a_row % 4 == 3;
}

/* A step is a young collection in generational mode, which frees most temporaries in microseconds.
 * What it leaves has grown old, or the mode is incremental, and only a full collection helps. */
static void collect(tide_collector *c, lua_State *L)
{
    if (lua_gc(L, LUA_GCISRUNNING) != 1)
        return; /* the host has stopped it, or this is a finaliser */

    c->young_handles = 0;
    double start = tide_seconds();
    lua_gc(L, LUA_GCSTEP, 0);
    bool is_full = wants_early_full(c) || bytes_in_use(c) > c->live + c->room / 2, has_grown = false;
    if (is_full) {
        lua_gc(L, LUA_GCCOLLECT);
        has_grown = bytes_in_use(c) > c->live + c->room / 4;
        c->live = fmax(bytes_in_use(c), 0.9 * c->live);
        c->room = fmax(c->room, least_room_beside(c->live));
    }
    c->full_in_a_row = is_full && !has_grown ? c->full_in_a_row + 1 : 0;
    c->lowest = bytes_in_use(c);
    if (has_grown)
        return; /* the program needed the memory, which says nothing about the cost of garbage */

    double now = tide_seconds();
    c->spent += now - start;
    if (is_full || c->spent > 0.005)
        adjust_room(c, L, now);
}

/* Our steps pre-empt Lua's own, and only those start a major collection. So old garbage is ours to find, once
 * there is enough of it and as long as that takes under a hundredth of the time. */
static void sweep_old(tide_collector *c, lua_State *L, double now)
{
    if (lua_gc(L, LUA_GCCOUNT) < 1.25 * c->swept_heap_kb || now < c->next_old_sweep)
        return;
    lua_gc(L, LUA_GCCOLLECT);
    c->swept_heap_kb = lua_gc(L, LUA_GCCOUNT);
    c->next_old_sweep = now + 100 * (tide_seconds() - now);
}

/* Small tensors are quickest when their memory is reused while it is still in the cache, which takes a
 * step every few hundred. Where a step costs more than the finalisers that it runs, it is taken less
 * often. */
static void sweep_nursery(tide_collector *c, lua_State *L)
{
    const double fair_seconds_per_handle = 200e-9;
    c->young_handles = 0;
    if (lua_gc(L, LUA_GCISRUNNING) != 1)
        return;
    double start = tide_seconds();
    lua_gc(L, LUA_GCSTEP, 0);
    bool was_costly = tide_seconds() - start > fair_seconds_per_handle * (double)c->nursery;
    size_t heap_kb = (size_t)lua_gc(L, LUA_GCCOUNT);
    bool may_grow = c->nursery < heap_kb / 4; /* or else the finalisers are what costs */
    c->nursery = was_costly && may_grow ? 2 * c->nursery : c->nursery - (c->nursery - least_nursery) / 8;
    sweep_old(c, L, start);
}

void tide_collector_check(tide_collector *c, lua_State *L)
{
    if (++c->young_handles > c->nursery)
        sweep_nursery(c, L);
    double in_use = bytes_in_use(c);
    if (in_use < c->lowest)
        c->lowest = in_use;
    else if (in_use > c->lowest + (wants_early_full(c) ? least_room : c->room) || in_use > c->live + c->room)
        collect(c, L);
}

void tide_collector_before_backward(tide_collector *c, lua_State *L)
{
    c->young_handles += handles_per_tape;
    if (bytes_in_use(c) > c->lowest + least_room / 4)
        collect(c, L);
}

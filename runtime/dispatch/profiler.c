#include "dispatch/profiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/base.h"
#include "tide/autograd.h"

atomic_int tide_profiled_threads;

typedef struct profiler {
    uint64_t session; /* counts from 1 */
    tide_profile profile;
    size_t event_room, scope_room;
    bool is_incomplete;
    double started_at;
    tide_profile_account account;
    /* The own seconds and bytes of all events so far. What they grow by during a span is its children's. */
    double charged_seconds;
    int64_t charged_bytes;
} profiler;

static _Thread_local profiler *current;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int64_t bytes_in_use(void)
{
    return (int64_t)(tide_host_bytes_in_use() + tide_gpu_bytes_in_use());
}

/* Returns `items`, which may have moved, with room for one more; or NULL. */
static void *with_room(void *items, size_t count, size_t *room, size_t size)
{
    if (count < *room)
        return items;
    void *grown = realloc(items, (2 * count + 64) * size);
    *room = grown ? 2 * count + 64 : *room;
    current->is_incomplete |= !grown;
    return grown;
}

tide_status tide_profile_start(void)
{
    static _Thread_local uint64_t sessions;
    TIDE_REQUIRE(!current, "this thread is being profiled already");
    current = tide_malloc(1, sizeof *current);
    if (!current)
        return TIDE_OUT_OF_MEMORY;
    *current = (profiler){.session = ++sessions, .started_at = now()};
    tide_profiled_threads++;
    return TIDE_OK;
}

tide_status tide_profile_stop(tide_profile *out)
{
    TIDE_REQUIRE(current, "this thread is not being profiled");
    profiler ended = *current;
    free(current);
    current = NULL;
    tide_profiled_threads--;
    ended.profile.seconds = now() - ended.started_at;
    if (ended.is_incomplete) {
        tide_profile_release(&ended.profile);
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory for the profile's events");
    }
    *out = ended.profile;
    return TIDE_OK;
}

void tide_profile_release(tide_profile *profile)
{
    for (size_t i = 0; i < profile->scope_count; i++)
        free(profile->scopes[i]);
    free(profile->scopes);
    free(profile->events);
    *profile = (tide_profile){0};
}

/* Accounts ------------------------------------------------------------------------------------- */

void tide_profile_set_scope(const char *scope)
{
    if (!current)
        return;
    tide_profile *profile = &current->profile;
    uint32_t *number = &current->account.scope;
    if (!scope[0])
        *number = 0;
    if (!scope[0] || (*number && strcmp(profile->scopes[*number - 1], scope) == 0))
        return;
    char **scopes = with_room(profile->scopes, profile->scope_count, &current->scope_room, sizeof *scopes);
    if (!scopes)
        return;
    profile->scopes = scopes;
    scopes[profile->scope_count] = strdup(scope);
    if (scopes[profile->scope_count])
        *number = (uint32_t)++profile->scope_count;
    else
        current->is_incomplete = true;
}

tide_profile_account tide_current_account(void)
{
    return current ? current->account : (tide_profile_account){0};
}

/* A custom function joins the tape between events, just after the ops of its own forward pass. */
tide_profile_account tide_gradient_account(uint64_t sequence)
{
    size_t count = current ? current->profile.event_count : 0, first = 0;
    for (size_t end = count; first < end;) {
        size_t middle = (first + end) / 2;
        if (current->profile.events[middle].tape_end <= sequence)
            first = middle + 1;
        else
            end = middle;
    }
    size_t after = first + (first < count && current->profile.events[first].tape_start <= sequence);
    return (tide_profile_account){after ? current->profile.events[after - 1].account.scope : 0, true};
}

/* Spans ---------------------------------------------------------------------------------------- */

void tide_span_begin(tide_span *span, tide_profile_account account)
{
    *span = (tide_span){0};
    if (!current)
        return;
    span->session = current->session;
    span->outer = current->account;
    if (account.scope > current->profile.scope_count) /* a kernel was queued during an earlier profile */
        account.scope = 0;
    span->event = (tide_profile_event){
        .account = current->account = account,
        .own_seconds = current->charged_seconds,
        .own_bytes = current->charged_bytes - bytes_in_use(),
        .tape_start = tide_tape_mark(),
        .start = now() - current->started_at,
    };
}

void tide_span_end(tide_span *span, const char *name, const char *suffix)
{
    if (!current || current->session != span->session)
        return;
    tide_profile_event *event = &span->event;
    event->seconds = now() - current->started_at - event->start;
    event->own_seconds += event->seconds - current->charged_seconds;
    event->own_bytes += bytes_in_use() - current->charged_bytes;
    event->tape_end = tide_tape_mark();
    snprintf(event->name, sizeof event->name, "%s%s", name, suffix);
    current->charged_seconds += event->own_seconds;
    current->charged_bytes += event->own_bytes;
    current->account = span->outer;

    tide_profile *profile = &current->profile;
    tide_profile_event *events =
        with_room(profile->events, profile->event_count, &current->event_room, sizeof *events);
    if (events) {
        profile->events = events;
        events[profile->event_count++] = *event;
    }
}

#include "compile/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void touch(tide_cached_trace *entry, tide_trace_cache *cache, int position)
{
    entry->used = ++cache->clock;
    entry->position = position;
}

tide_cached_trace *tide_cache_find(tide_trace_cache *cache, const tide_trace *queue, int position)
{
    for (int i = 0; i < TIDE_CACHED_TRACES && cache->entries[i]; i++) {
        tide_cached_trace *entry = cache->entries[i];
        if (entry->trace.key_length == queue->key_length &&
            memcmp(entry->trace.key, queue->key, (size_t)queue->key_length * sizeof *queue->key) == 0) {
            touch(entry, cache, position);
            return entry;
        }
    }
    return NULL;
}

static tide_text describe_job(const tide_trace *trace, int job)
{
    return job < trace->job_count ? tide_call_describe(trace->jobs[job].call) : (tide_text){"the end"};
}

tide_text tide_cache_explain(const tide_trace_cache *cache, const tide_trace *queue, int position)
{
    const tide_cached_trace *last = NULL;
    for (int i = 0; i < TIDE_CACHED_TRACES && cache->entries[i]; i++)
        if (cache->entries[i]->position == position && (!last || cache->entries[i]->used > last->used))
            last = cache->entries[i];
    if (!last)
        return cache->entries[0] ? (tide_text){"it goes on after reading a value, where it used to end"}
                                 : (tide_text){"the first call"};

    const tide_trace *known = &last->trace;
    int job = 0;
    while (job < known->job_count && job < queue->job_count &&
           tide_calls_are_alike(known->jobs[job].call, queue->jobs[job].call, false))
        job++;
    if (job == known->job_count && job == queue->job_count)
        return (tide_text){"the same kernels, but their tensors are connected differently"};
    tide_text was = describe_job(known, job), is = describe_job(queue, job), reason;
    if (strcmp(was.text, is.text) == 0)
        snprintf(reason.text, sizeof reason.text, "kernel %d, %.200s, has other strides or settings", job + 1,
                 is.text);
    else
        snprintf(reason.text, sizeof reason.text, "kernel %d was %.120s, and is now %.120s", job + 1,
                 was.text, is.text);
    return reason;
}

static void drop_plans(tide_cached_trace *entry)
{
    for (int i = 0; i < TIDE_PLANS_PER_TRACE; i++) {
        tide_plan_free(entry->plans[i]);
        entry->plans[i] = NULL;
    }
    entry->latest_plan = NULL;
}

static void free_entry(tide_cached_trace *entry)
{
    if (entry) {
        drop_plans(entry);
        tide_trace_free(&entry->trace);
    }
    free(entry);
}

tide_status tide_cache_add(tide_cached_trace **out, tide_trace_cache *cache, tide_trace *queue, int position)
{
    tide_cached_trace *entry =
        tide_calloc(1, sizeof *entry + (size_t)queue->job_count + (size_t)queue->slot_count);
    if (!entry)
        return TIDE_OUT_OF_MEMORY;
    entry->is_kept = &entry->varies[queue->job_count];
    entry->trace = *queue;
    *queue = (tide_trace){0};
    touch(entry, cache, position);

    tide_cached_trace **place = cache->entries;
    for (int i = 1; i < TIDE_CACHED_TRACES && *place; i++)
        if (!cache->entries[i] || cache->entries[i]->used < (*place)->used)
            place = &cache->entries[i];
    free_entry(*place);
    *out = *place = entry;
    return TIDE_OK;
}

static bool keeps_exactly(const tide_plan *plan, const bool *is_kept)
{
    for (int slot = 0; slot < plan->trace->slot_count; slot++)
        if (plan->slots[slot].is_kept != is_kept[slot])
            return false;
    return true;
}

/* Returns whether any pinned job has other numbers in `queue`. */
static bool note_changed_numbers(tide_cached_trace *entry, const tide_plan *plan, const tide_trace *queue)
{
    bool has_changed = false;
    for (int job = 0; job < queue->job_count; job++)
        if (plan->jobs[job].is_pinned &&
            !tide_calls_are_alike(entry->trace.jobs[job].call, queue->jobs[job].call, true))
            has_changed = entry->varies[job] = true;
    return has_changed;
}

tide_status tide_cache_choose_plan(tide_cached_trace *entry, const tide_trace *queue)
{
    do {
        for (int slot = 0; slot < queue->slot_count; slot++)
            entry->is_kept[slot] = !queue->slots[slot].is_fresh || queue->slots[slot].storage->references > 1;
        int i = 0;
        while (i < TIDE_PLANS_PER_TRACE - 1 && entry->plans[i] &&
               !keeps_exactly(entry->plans[i], entry->is_kept))
            i++;
        if (i == TIDE_PLANS_PER_TRACE - 1)
            memset(entry->is_kept, true, (size_t)queue->slot_count);
        tide_plan *plan = entry->plans[i];
        if (!plan)
            TIDE_TRY(tide_plan_new(&plan, &entry->trace, entry->is_kept, entry->varies));
        entry->latest_plan = entry->plans[i] = plan;
        if (note_changed_numbers(entry, plan, queue))
            drop_plans(entry);
    } while (!entry->latest_plan);
    return TIDE_OK;
}

void tide_cache_free(tide_trace_cache *cache)
{
    for (int i = 0; i < TIDE_CACHED_TRACES; i++)
        free_entry(cache->entries[i]);
}

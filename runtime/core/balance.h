/* Splitting work between threads that may not run at the same speed: cores differ in kind, and a virtual
 * machine shares them with others.
 *
 * Each worker starts on the range that tide_run_workers would give it, a piece at a time, and then takes
 * pieces from the ends of its neighbours'. So a task is called several times, and must cost little to start.
 * Where the pieces are cut depends only on the arguments, but who does which does not. */
#pragma once

#include "core/parallel.h"

/* No piece has fewer than `grain` items, unless a worker's whole range does. */
void tide_balance_workers(int workers, int64_t count, int64_t grain, tide_task *task, void *context);

/* In place of tide_parallel_for. */
static inline void tide_balanced_for(int64_t count, int64_t grain, tide_task *task, void *context)
{
    if (count > grain)
        tide_balance_workers(tide_workers_for(count, grain), count, grain, task, context);
    else if (count > 0)
        task(context, 0, count, 0);
}

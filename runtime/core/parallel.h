/* Splitting work between threads. One team serves the whole process. */
#pragma once

#include <stdint.h>

#include "tide/device.h"

/* Work on fewer elements than this costs less than waking a thread. */
enum { TIDE_GRAIN = 32768 };

/* Does items [begin, end). `worker` tells concurrent calls apart, for per-worker scratch memory. */
typedef void tide_task(void *context, int64_t begin, int64_t end, int worker);

/* How many workers `count` items deserve if each should get at least `grain`: from 1 to the
 * number of threads. */
int tide_workers_for(int64_t count, int64_t grain);

/* Splits [0, count) into one even range per worker, and returns when all are done. Each worker
 * is called exactly once, with a range that depends only on `count` and `workers`. */
void tide_run_workers(int workers, int64_t count, tide_task *task, void *context);

/* The two together, for tasks that keep nothing per worker. */
static inline void tide_parallel_for(int64_t count, int64_t grain, tide_task *task, void *context)
{
    if (count > grain)
        tide_run_workers(tide_workers_for(count, grain), count, task, context);
    else if (count > 0)
        task(context, 0, count, 0);
}

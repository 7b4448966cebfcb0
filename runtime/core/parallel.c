#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/base.h"
#include "tide/world.h"

/* Kept apart from OpenMP's own setting, which belongs to the host. */
static atomic_int thread_count;
static atomic_int thread_limit = TIDE_MAX_THREADS;

/* OpenMP's threads do not survive a fork, and a child that waits for them hangs. */
static bool is_forked_child;

static void note_fork(void)
{
    is_forked_child = true;
}

__attribute__((constructor)) static void start_threads(void)
{
    /* The ranks on a machine share its cores, unless the user has said otherwise. */
    int sharers = getenv("OMP_NUM_THREADS") ? 1 : tide_get_world().local_size;
    thread_count = (int)tide_min(tide_max(omp_get_max_threads() / sharers, 1), TIDE_MAX_THREADS);
    pthread_atfork(NULL, NULL, note_fork);
}

int tide_get_num_threads(void)
{
    return is_forked_child ? 1 : (int)tide_min(thread_count, thread_limit);
}

int tide_get_thread_limit(void)
{
    return thread_limit;
}

static tide_status set_count(atomic_int *setting, int count)
{
    TIDE_REQUIRE(count >= 1 && count <= TIDE_MAX_THREADS, "the number of threads must be in 1..%d, not %d",
                 TIDE_MAX_THREADS, count);
    *setting = count;
    return TIDE_OK;
}

tide_status tide_set_num_threads(int count)
{
    return set_count(&thread_count, count);
}

tide_status tide_set_thread_limit(int count)
{
    return set_count(&thread_limit, count);
}

int tide_workers_for(int64_t count, int64_t grain)
{
    int64_t wanted = count / tide_max(grain, 1);
    if (wanted <= 1 || omp_in_parallel())
        return 1;
    return (int)tide_min(wanted, tide_get_num_threads());
}

void tide_run_workers(int workers, int64_t count, tide_task *task, void *context)
{
    if (workers == 1) {
        task(context, 0, count, 0);
        return;
    }
    int64_t share = count / workers, extra = count % workers;
    /* Always the whole team: libgomp ends and restarts threads when a team's size changes. */
#pragma omp parallel for schedule(static, 1) num_threads(tide_get_num_threads())
    for (int worker = 0; worker < workers; worker++) {
        int64_t begin = worker * share + tide_min(worker, extra);
        task(context, begin, begin + share + (worker < extra), worker);
    }
}

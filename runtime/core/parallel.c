#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/base.h"
#include "core/team.h"
#include "tide/world.h"

/* Kept apart from OpenMP's own setting, which belongs to the host. */
static atomic_int thread_count;
static atomic_int thread_limit = TIDE_MAX_THREADS;

/* Whether this thread is doing one worker's share, which is then not divided again. */
static _Thread_local bool is_sharing;

/* The team's threads do not survive a fork. */
static bool is_forked_child;

static void note_fork(void)
{
    is_forked_child = true;
}

__attribute__((constructor)) static void choose_thread_count(void)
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
    if (wanted <= 1 || is_sharing)
        return 1;
    return (int)tide_min(wanted, tide_get_num_threads());
}

typedef struct division {
    tide_task *task;
    void *context;
    int64_t share, extra;
} division;

static void run_share(void *context, int worker)
{
    const division *d = context;
    int64_t begin = worker * d->share + tide_min(worker, d->extra);
    bool was_sharing = is_sharing;
    is_sharing = true;
    d->task(d->context, begin, begin + d->share + (worker < d->extra), worker);
    is_sharing = was_sharing;
}

void tide_run_workers(int workers, int64_t count, tide_task *task, void *context)
{
    if (workers == 1)
        task(context, 0, count, 0);
    else
        tide_team_run(workers, run_share, &(division){task, context, count / workers, count % workers});
}

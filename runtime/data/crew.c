#include "data/crew.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "tide/device.h"

struct tide_crew {
    tide_job *oldest, *newest;
    tide_job *current; /* the oldest with a task that has not started */
    pthread_cond_t has_work, has_result;
    atomic_bool is_leaving;
    unsigned generation; /* of the process in which the threads run */
    int wanted, hired;
    pthread_t threads[];
};

/* One lock serves every crew, so that a fork has only one to take. No task runs under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t fork_progress = PTHREAD_COND_INITIALIZER;
static int busy_threads; /* in a task, or starting */
static int waiting_forks;
static unsigned generation;

/* A task that a fork cut short would leave the child half a job, and perhaps a library's lock. A thread that
 * is starting may hold the lock of a replacement for malloc. */
static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    waiting_forks++;
    while (busy_threads > 0)
        pthread_cond_wait(&fork_progress, &lock);
}

static void after_fork_in_parent(void)
{
    waiting_forks--;
    pthread_cond_broadcast(&fork_progress);
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    waiting_forks = 0;
    generation++;
    pthread_cond_init(&fork_progress, NULL);
    pthread_mutex_unlock(&lock);
}

/* The handlers that are registered last prepare first, so tasks can still allocate as they finish. */
static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void become_idle(void)
{
    if (--busy_threads == 0 && waiting_forks > 0)
        pthread_cond_broadcast(&fork_progress);
}

/* Called with the lock, which it gives up meanwhile. */
static void run_one_task(tide_crew *crew)
{
    if (waiting_forks > 0) {
        pthread_cond_wait(&fork_progress, &lock);
        return;
    }
    tide_job *job = crew->current;
    size_t task = job->started++;
    if (job->started == job->task_count)
        crew->current = job->next;
    busy_threads++;
    pthread_mutex_unlock(&lock);

    job->run(job, task);

    pthread_mutex_lock(&lock);
    if (++job->finished == job->task_count)
        pthread_cond_signal(&crew->has_result);
    become_idle();
}

static void *work(void *argument)
{
    tide_crew *crew = argument;
    pthread_mutex_lock(&lock);
    become_idle();
    while (!crew->is_leaving) {
        if (crew->current)
            run_one_task(crew);
        else
            pthread_cond_wait(&crew->has_work, &lock);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* After a fork the threads are gone, but the conditions would still count them as waiting. */
static void forget_threads(tide_crew *crew)
{
    pthread_cond_init(&crew->has_work, NULL);
    pthread_cond_init(&crew->has_result, NULL);
    crew->generation = generation;
    crew->hired = 0;
}

static void lock_crew(tide_crew *crew)
{
    pthread_mutex_lock(&lock);
    if (crew->generation != generation)
        forget_threads(crew);
}

static void hire(tide_crew *crew)
{
    if (crew->hired > 0 || crew->wanted == 0)
        return;
    sigset_t all, own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    while (crew->hired < crew->wanted && pthread_create(&crew->threads[crew->hired], NULL, work, crew) == 0)
        pthread_setname_np(crew->threads[crew->hired++], "tide-loader");
    busy_threads += crew->hired;
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

tide_status tide_crew_new(tide_crew **out, int64_t threads)
{
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    TIDE_REQUIRE(threads >= 0 && threads <= TIDE_MAX_THREADS,
                 "num_workers must be from 0 to %d, not " TIDE_I64, TIDE_MAX_THREADS, threads);
    tide_crew *crew = tide_calloc(1, sizeof *crew + (size_t)threads * sizeof(pthread_t));
    if (!crew)
        return TIDE_OUT_OF_MEMORY;
    pthread_once(&watching, watch_for_forks);
    crew->wanted = (int)tide_min(threads, tide_get_thread_limit());
    forget_threads(crew);
    *out = crew;
    return TIDE_OK;
}

void tide_crew_add(tide_crew *crew, tide_job *job)
{
    lock_crew(crew);
    *(crew->oldest ? &crew->newest->next : &crew->oldest) = job;
    crew->newest = job;
    crew->current = crew->current ? crew->current : job;
    hire(crew);
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&lock);
}

tide_job *tide_crew_wait(tide_crew *crew)
{
    lock_crew(crew);
    hire(crew);
    tide_job *job = crew->oldest;
    while (job && job->finished < job->task_count) {
        if (crew->hired > 0)
            pthread_cond_wait(&crew->has_result, &lock);
        else
            run_one_task(crew);
    }
    pthread_mutex_unlock(&lock);
    return job;
}

void tide_crew_drop_oldest(tide_crew *crew)
{
    tide_job *job = crew->oldest;
    crew->oldest = job->next;
    job->release(job);
}

bool tide_crew_is_leaving(const tide_crew *crew)
{
    return crew->is_leaving;
}

void tide_crew_close(tide_crew *crew)
{
    if (!crew)
        return;
    lock_crew(crew);
    crew->is_leaving = true;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < crew->hired; i++)
        pthread_join(crew->threads[i], NULL);
    while (crew->oldest)
        tide_crew_drop_oldest(crew);
    pthread_cond_destroy(&crew->has_work);
    pthread_cond_destroy(&crew->has_result);
    free(crew);
}

void tide_outcome_keep(tide_outcome *outcome, tide_status status)
{
    free(outcome->message);
    *outcome = (tide_outcome){status, status == TIDE_OK ? NULL : strdup(tide_error_message())};
}

tide_status tide_outcome_report(const tide_outcome *outcome)
{
    if (outcome->status == TIDE_OK)
        return TIDE_OK;
    return TIDE_FAIL(outcome->status, "%s", outcome->message ? outcome->message : "out of memory");
}

#include "core/team.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "tide/device.h"

typedef enum helper_state { IDLE, ASLEEP, OFFERED, WORKING } helper_state;

/* Helper i is offered share i, so that it meets the same memory from one kernel to the next. */
typedef struct helper {
    _Alignas(64) _Atomic helper_state state;
    tide_share_task *task;
    void *context;
    sem_t alarm;
} helper;

static helper helpers[TIDE_MAX_THREADS];
static int started = 1; /* the caller counts as the first */
static atomic_flag is_taken = ATOMIC_FLAG_INIT;

static bool change_state(helper *h, helper_state from, helper_state to)
{
    return atomic_compare_exchange_strong(&h->state, &from, to);
}

static long nanoseconds_since(const struct timespec *start)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec - start->tv_sec) * 1000000000 + now.tv_nsec - start->tv_nsec;
}

/* Leaves the core's resources to its other hardware thread for a moment. */
static void relax(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Polls for about as long as the gaps between kernels last, letting other threads have the core meanwhile.
 * Returns whether the helper has left `state`. */
static bool poll_while(const helper *h, helper_state state)
{
    enum { POLLS_PER_YIELD = 128, PATIENCE = 1000000 /* ns */ };
    struct timespec start;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        for (int i = 0; i < POLLS_PER_YIELD; i++, relax())
            if (atomic_load_explicit(&h->state, memory_order_acquire) != state)
                return true;
        sched_yield();
    } while (nanoseconds_since(&start) < PATIENCE);
    return false;
}

static void *help(void *self)
{
    for (helper *h = self;;) {
        if (!poll_while(h, IDLE) && change_state(h, IDLE, ASLEEP))
            while (sem_wait(&h->alarm) != 0)
                continue;
        if (change_state(h, OFFERED, WORKING)) {
            h->task(h->context, (int)(h - helpers));
            atomic_store_explicit(&h->state, IDLE, memory_order_release);
        }
    }
    return NULL;
}

/* Signals are the host's, so helpers block them all. If a thread cannot be had, its shares are taken back. */
static void start_helpers(int count)
{
    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    for (pthread_t thread; started < count; started++) {
        sem_init(&helpers[started].alarm, 0, 0);
        if (pthread_create(&thread, NULL, help, &helpers[started]) == 0)
            pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
}

void tide_team_run(int count, tide_share_task *task, void *context)
{
    if (atomic_flag_test_and_set(&is_taken)) {
        for (int share = 0; share < count; share++)
            task(context, share);
        return;
    }
    if (started < count)
        start_helpers(count);
    for (helper *h = helpers + 1; h < helpers + count; h++) {
        h->task = task;
        h->context = context;
        if (atomic_exchange(&h->state, OFFERED) == ASLEEP)
            sem_post(&h->alarm);
    }
    task(context, 0);
    for (int share = 1; share < count; share++)
        if (change_state(&helpers[share], OFFERED, IDLE))
            task(context, share);
    for (const helper *h = helpers + 1; h < helpers + count; h++)
        while (!poll_while(h, WORKING))
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    atomic_flag_clear(&is_taken);
}

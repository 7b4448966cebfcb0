/* Threads that work through a queue of jobs ahead of one consumer, who takes them in order.
 *
 * The threads are apart from the kernels' team because they wait for disks. They block every signal. A
 * fork waits for the running tasks, and the child starts threads of its own when it needs them. */
#pragma once

#include "core/base.h"

/* The first member of a larger struct. Tasks start in order, and may run side by side. */
typedef struct tide_job {
    void (*run)(struct tide_job *job, size_t task);
    void (*release)(struct tide_job *job);
    size_t task_count; /* at least 1 */

    /* The crew's own. */
    size_t started, finished;
    struct tide_job *next;
} tide_job;

typedef struct tide_crew tide_crew;

/* With no threads, whether asked for or refused by the system, the consumer does the work as it waits. */
tide_status tide_crew_new(tide_crew **out, int64_t threads);
/* Takes over the job. */
void tide_crew_add(tide_crew *crew, tide_job *job);
/* Lends the oldest job once it is finished. NULL if there is none. */
tide_job *tide_crew_wait(tide_crew *crew);
/* Releases the job that tide_crew_wait gave. */
void tide_crew_drop_oldest(tide_crew *crew);
/* For a long task to ask, so that it can give up early. */
bool tide_crew_is_leaving(const tide_crew *crew);
/* Waits only for the running tasks, and releases every job. Accepts NULL. */
void tide_crew_close(tide_crew *crew);

/* A task's outcome, on its way to the consumer's thread. All zeros is success. */
typedef struct tide_outcome {
    tide_status status;
    char *message; /* release it with free() */
} tide_outcome;

/* Keeps `status` with the calling thread's message, in place of what was kept before. */
void tide_outcome_keep(tide_outcome *outcome, tide_status status);
/* Gives the status, and the message to the calling thread. */
tide_status tide_outcome_report(const tide_outcome *outcome);

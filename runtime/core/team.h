/* The threads that help with kernels.
 *
 * Work is only offered to them: the caller takes back any share that has not been picked up by the time it
 * has done its own. So a helper that has lost its core to another program costs speed-up, and never a wait.
 * OpenMP's barriers wait for every thread, which made inference several times slower beside one busy
 * process. */
#pragma once

typedef void tide_share_task(void *context, int share);

/* Runs each of `count` shares once, and returns when all are done. While the team serves one caller, any
 * other runs its shares itself. */
void tide_team_run(int count, tide_share_task *task, void *context);

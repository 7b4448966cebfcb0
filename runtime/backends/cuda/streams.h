/* Streams and events, and keeping work on different streams from racing for memory. */
#pragma once

#include "backends/cuda/device.h"

/* When each stream last used a block of memory, by that stream's own count of such uses. */
typedef struct tide_cuda_uses {
    uint64_t latest[TIDE_CUDA_STREAMS];
    uint64_t written;
    int writer;
} tide_cuda_uses;

/* The calling thread's stream on a device. */
int tide_cuda_stream_number(int index);

/* Until then there is nothing to order, and uses need not be noted. */
bool tide_cuda_has_side_streams(int index);

/* Those of a block that has just been handed out, and that earlier work on `stream` may still be using.
 * Needs the device's lock. */
tide_cuda_uses tide_cuda_first_use(int index, int stream);

/* Before work on `stream` uses a block: makes it wait for the conflicting work on other streams, unless it
 * has already. Needs a visit. */
tide_status tide_cuda_note_use(tide_cuda_uses *uses, int stream, bool writes);

/* The functions of tide_cuda. */
tide_status tide_cuda_get_stream(int *out, int index);
tide_status tide_cuda_set_stream(int index, int stream);
tide_status tide_cuda_stream_handle(void **out, int index, int stream);
tide_status tide_cuda_record(tide_cuda_event **out, int index, int stream);
void tide_cuda_release_event(tide_cuda_event *event);
tide_status tide_cuda_has_passed(bool *out, const tide_cuda_event *event);
tide_status tide_cuda_wait(const tide_cuda_event *event);
tide_status tide_cuda_wait_in_stream(int index, int stream, const tide_cuda_event *event);
tide_status tide_cuda_seconds_between(double *out, const tide_cuda_event *start, const tide_cuda_event *end);

/* Leaves a kernel's refusal for a later wait to report. */
tide_status tide_cuda_wait_quietly(const tide_cuda_event *event);

/* An event at this point of the visit's stream, which cannot be timed. */
tide_status tide_cuda_mark(tide_cuda_event **out);

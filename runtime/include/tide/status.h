/* How libtide reports failure. It never prints, exits or jumps.
 *
 * Throughout the API, arguments are borrowed. Outputs come first, belong to the caller, and are
 * written only on success. Dims and positions count from 0 in C, but messages are written for
 * the people who use tide and count from 1. */
#pragma once

#include "tide/api.h"

TIDE_BEGIN_API

typedef enum tide_status {
    TIDE_OK,
    TIDE_INVALID,       /* the arguments break a rule */
    TIDE_OUT_OF_MEMORY, /* may succeed once memory has been released */
    TIDE_UNSUPPORTED,   /* a valid request that this build or machine cannot serve */
    TIDE_IO_ERROR,      /* the operating system refused */
    TIDE_BAD_FILE,      /* a file's content is damaged or of another format */
    TIDE_INTERRUPTED,   /* see tide/interrupt.h */
} tide_status;

/* Describes the calling thread's latest failure. Valid until its next call into libtide. */
const char *tide_error_message(void);

/* Replaces the message. The arguments may include tide_error_message(). */
void tide_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

TIDE_END_API

/* Sets the message and evaluates to `status`. */
#define TIDE_FAIL(status, ...) (tide_set_error(__VA_ARGS__), (status))

/* The next two return early, so use them only while nothing is owned. */
#define TIDE_TRY(call) \
    do { \
        tide_status tide_try_status = (call); \
        if (tide_try_status != TIDE_OK) \
            return tide_try_status; \
    } while (0)

#define TIDE_REQUIRE(condition, ...) \
    do { \
        if (!(condition)) \
            return TIDE_FAIL(TIDE_INVALID, __VA_ARGS__); \
    } while (0)

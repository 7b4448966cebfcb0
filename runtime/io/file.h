/* Files as tide's formats need them: read at any offset, or replaced all at once. */
#pragma once

#include <stdio.h>

#include "core/base.h"

TIDE_BEGIN_API

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the formats are read and written without swapping");

/* Like TIDE_REQUIRE, for what a file holds. */
#define TIDE_EXPECT(condition, ...) \
    do { \
        if (!(condition)) \
            return TIDE_FAIL(TIDE_BAD_FILE, __VA_ARGS__); \
    } while (0)

/* asprintf; release the text with free(). On failure it sets the error message and returns NULL. */
char *tide_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails with "cannot VERB PATH: " and what errno says. */
tide_status tide_fail_on_file(const char *verb, const char *path);

/* A regular file. It has no position, so threads and forked processes can share it. */
typedef struct tide_input {
    char *path; /* NULL unless it is open */
    int descriptor;
    int64_t size;
} tide_input;

tide_status tide_input_open(tide_input *out, const char *path);
/* Reads all `count` bytes, or fails. */
tide_status tide_input_read(void *out, const tide_input *input, int64_t offset, int64_t count);
void tide_input_close(tide_input *input);

/* A hidden file beside the one that it is to replace. All zeros may be closed. */
typedef struct tide_output {
    char *path;      /* as the user gave it */
    char *target;    /* absolute, with symbolic links followed */
    char *temporary; /* NULL once it has become the target */
    FILE *stream;    /* NULL once it is flushed */
    uint64_t room;   /* the bytes that may still be written before the system would send SIGXFSZ */
} tide_output;

tide_status tide_output_open(tide_output *out, const char *path);
tide_status tide_output_write(tide_output *output, const void *data, size_t count);
/* Ends the writing and waits for the disk, so that only a rename is left to fail. */
tide_status tide_output_flush(tide_output *output);
/* Puts the flushed file in the target's place. */
tide_status tide_output_commit(tide_output *output);
/* Removes the hidden file, unless it was committed. */
void tide_output_close(tide_output *output);

TIDE_END_API

/* Reading and decoding batches of samples on threads, ahead of the code that uses them. The caller
 * chooses the samples and their random keys, so no result depends on the number of threads. A loader
 * belongs to one thread at a time, and works on in a forked child. */
#pragma once

#include "tide/image.h"

TIDE_BEGIN_API

typedef enum tide_field_kind {
    TIDE_FIELD_STORED, /* a vector of the feature's numbers, or of the bytes of its one string */
    TIDE_FIELD_RAW,
    TIDE_FIELD_IMAGE,
} tide_field_kind;

/* How one feature of a sample becomes a tensor. */
typedef struct tide_field {
    tide_field_kind kind;
    const char *name;
    tide_raw_decoder raw;     /* for TIDE_FIELD_RAW; its own name is not used */
    tide_image_recipe recipe; /* for TIDE_FIELD_IMAGE */
} tide_field;

/* Whether every sample has one shape, so that the threads can write straight into the batch. */
bool tide_field_is_stacked(const tide_field *field);

enum { TIDE_WHOLE_FILE = -1 };

/* A record of a part. With the offset TIDE_WHOLE_FILE, a file that is the one string of every field. */
typedef struct tide_sample {
    const char *path;
    int64_t index, offset;
} tide_sample;

typedef struct tide_loader_options {
    int64_t threads;   /* with 0, tide_loader_take does the work */
    bool skips_damage; /* a damaged sample is left out of its batch, in place of failing it */
    bool pins;         /* stacked fields go straight into pinned memory: see tide/cuda.h */
} tide_loader_options;

typedef struct tide_loader tide_loader;

tide_status tide_loader_open(tide_loader **out, const tide_field *fields, size_t count,
                             tide_loader_options options);

/* Starts on a batch, whose memory is held until it is taken. Sample i draws from stream `key.stream + i`. */
tide_status tide_loader_request(tide_loader *loader, const tide_sample *samples, size_t count,
                                tide_generator key);

/* Waits for the oldest batch. `out->list` is an int64 vector of the positions of the samples that were
 * not skipped, and then for each field one tensor if it is stacked, or else one for each such sample.
 * A failure is that of the first bad sample, and uses up the batch unless memory ran out. */
tide_status tide_loader_take(tide_results *out, tide_loader *loader);

/* Waits only for the samples that are being decoded. Accepts NULL. */
void tide_loader_close(tide_loader *loader);

TIDE_END_API

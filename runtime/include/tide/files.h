/* Saving and loading tensors and nested plain data. docs/formats.md describes the files. */
#pragma once

#include "tide/tensor.h"

TIDE_BEGIN_API

enum {
    TIDE_MAX_NESTING = 64,            /* tables within tables */
    TIDE_MAX_VALUES = 10000000,       /* in one file; a tensor is one */
    TIDE_MAX_HEADER_BYTES = 100000000 /* as in the reference implementation of safetensors */
};

typedef enum tide_datum_kind {
    TIDE_DATUM_NONE,
    TIDE_DATUM_BOOL,
    TIDE_DATUM_INT,
    TIDE_DATUM_FLOAT,
    TIDE_DATUM_STRING,
    TIDE_DATUM_TENSOR,
    TIDE_DATUM_TABLE,
} tide_datum_kind;

/* A tree that owns everything in it. All zeros is NONE, which holds nothing and cannot be saved. */
typedef struct tide_datum {
    tide_datum_kind kind;
    size_t count; /* of a string's bytes or a table's entries */
    union {
        int64_t integer; /* BOOL and INT */
        double real;
        char *string; /* any bytes, and a zero after them */
        tide_tensor *tensor;
        struct tide_entry *entries; /* in order; a list has the keys 1, 2, ... */
    };
} tide_datum;

typedef struct tide_entry {
    tide_datum key; /* a string or an integer */
    tide_datum value;
} tide_entry;

/* Copies the bytes. */
tide_status tide_datum_string(tide_datum *out, const char *bytes, size_t count);
/* The keys and values start as NONE, for the caller to fill. */
tide_status tide_datum_table(tide_datum *out, size_t count);
/* Releases the whole tree and leaves `datum` NONE. */
void tide_datum_release(tide_datum *datum);

/* Writes safetensors. Whatever was at `path` stays until the new file is complete and on disk. */
tide_status tide_save(const tide_datum *datum, const char *path);

/* Writes any bytes, with the same promise. */
tide_status tide_save_bytes(const void *bytes, size_t count, const char *path);

/* Tells the format by the content. Nothing in the file is trusted or run. */
tide_status tide_load(tide_datum *out, const char *path, tide_device device);

TIDE_END_API

/* OneFlow's OFRecord data sets: reading, shuffling, decoding and writing. docs/formats.md describes
 * the files. Each object belongs to one thread at a time, and every close and release accepts NULL. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

enum {
    TIDE_MAX_RECORD_BYTES = 1 << 30,
    TIDE_MAX_PARTS = 1 << 20,
    TIDE_MAX_BATCH = 1 << 24, /* records in a batch, or in a shuffle buffer */
};

/* Records --------------------------------------------------------------------------------- */

typedef struct tide_bytes {
    const char *data;
    size_t count;
} tide_bytes;

/* A named list of strings or of numbers. */
typedef struct tide_feature {
    tide_bytes name;
    bool has_numbers;
    tide_dtype dtype; /* of numbers: int32, int64, float32 or float64 */
    size_t count;
    union {
        const tide_bytes *strings;
        const void *numbers;
    };
} tide_feature;

/* It owns all that it points to, in memory that tide_get_memory_stats counts. */
typedef struct tide_record {
    const tide_feature *features; /* as stored: if a name comes twice, the later one holds */
    size_t feature_count;
    const char *path;
    int64_t index, offset; /* of the record in that file, and of its first byte */
} tide_record;

void tide_record_release(tide_record *record);

typedef struct tide_records {
    tide_record **items;
    size_t count;
} tide_records;

/* Releases every record and the array, and leaves `records` empty. */
void tide_records_release(tide_records *records);
/* Moves `count` records of `from`, starting at `first`, to the end of `to`. */
tide_status tide_records_move(tide_records *to, tide_records *from, size_t first, size_t count);

/* One file, from start to end ------------------------------------------------------------- */

typedef struct tide_record_file tide_record_file;

tide_status tide_record_file_open(tide_record_file **out, const char *path);
/* NULL at the end. After a failure the file still stands before the same record. */
tide_status tide_record_file_next(tide_record **out, tide_record_file *file);
/* Passes a record without reading it, and gives its offset, or -1 at the end. It fails only if the
 * record's length is wrong, and then nothing after it can be found. */
tide_status tide_record_file_pass(int64_t *out, tide_record_file *file);
/* Stands before the record that has this index and offset. */
void tide_record_file_seek(tide_record_file *file, int64_t index, int64_t offset);
void tide_record_file_close(tide_record_file *file);

/* Data sets ------------------------------------------------------------------------------- */

/* Part i is the file FOLDER/PREFIXi, with i padded by zeros to `digits`. */
typedef struct tide_parts {
    const char *folder, *prefix;
    int64_t count, digits; /* a reader takes those that are 0 from the files that it finds */
} tide_parts;

/* The paths of all the parts, in order, as a uint8 vector in which a zero ends each. */
tide_status tide_parts_list(tide_tensor **out, const tide_parts *parts);

typedef struct tide_reader_options {
    int64_t batch_size;
    int64_t shuffle_buffer_size; /* 0 keeps the records of a part in order */
    bool shuffle_parts;          /* after each epoch */
    tide_generator *generator;   /* gives up one stream if there is a shuffle; NULL is the process's */
    /* The readers of ranks 0 to world_size - 1 share out each epoch, if their generators are equal. A
     * world_size of 0 means 1. */
    int64_t rank, world_size;
    bool skips_damage;         /* and counts it, in place of failing */
    const char *image_feature; /* if not NULL, a record is damaged unless this feature decodes */
} tide_reader_options;

/* An endless series of full batches, which span epochs. A thread reads a few batches ahead. */
typedef struct tide_record_reader tide_record_reader;

tide_status tide_record_reader_open(tide_record_reader **out, const tide_parts *parts,
                                    const tide_reader_options *options);
/* A failure loses no record: the next call goes on from the one that failed. */
tide_status tide_record_reader_next(tide_records *out, tide_record_reader *reader);
/* Waits for the next batch without taking it, after which taking it cannot fail for want of records. */
tide_status tide_record_reader_await(tide_record_reader *reader);
/* The number of records in an epoch, for all ranks together. It goes through every part, and does not
 * move the reader. */
tide_status tide_record_reader_count(int64_t *out, const tide_record_reader *reader);
/* How often it has skipped damage on the way to the batches that it has given. */
int64_t tide_record_reader_skipped(const tide_record_reader *reader);
/* The seed and the position after the last batch given, as an int64 vector. */
tide_status tide_record_reader_save(tide_tensor **out, const tide_record_reader *reader);
/* Goes to a position that was saved with the same files, shuffles and rank. A failure changes nothing. */
tide_status tide_record_reader_restore(tide_record_reader *reader, tide_tensor *saved);
void tide_record_reader_close(tide_record_reader *reader);

/* Deals records to the parts in turn. Nobody sees them before tide_record_writer_commit. */
typedef struct tide_record_writer tide_record_writer;

/* Makes the folder if there is none. */
tide_status tide_record_writer_open(tide_record_writer **out, const tide_parts *parts);
tide_status tide_record_writer_write(tide_record_writer *writer, const tide_feature *features, size_t count);
/* Replaces the data set that had these names, all of its parts. Only closing may follow. */
tide_status tide_record_writer_commit(tide_record_writer *writer);
/* Without a commit, it removes all that the writer made. */
void tide_record_writer_close(tide_record_writer *writer);

/* Decoders -------------------------------------------------------------------------------- */

/* Each record's one string, as a uint8 vector in `out->list`. */
tide_status tide_decode_bytes(tide_results *out, tide_records records, const char *name);

typedef struct tide_raw_decoder {
    const char *name;
    tide_shape shape; /* of one record's values */
    tide_dtype dtype;
    bool pads;      /* a list that is too short ends in zeros */
    bool truncates; /* a list of numbers that is too long is cut, as a string always is */
} tide_raw_decoder;

/* Stacks one feature of every record, cast as C casts. A string's bytes are signed values. */
tide_status tide_decode_raw(tide_tensor **out, tide_records records, const tide_raw_decoder *decoder);

TIDE_END_API

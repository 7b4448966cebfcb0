/* Between records and protobuf's bytes. */
#pragma once

#include "core/base.h"
#include "tide/records.h"

/* In a file, each record follows its length. */
enum { TIDE_RECORD_PREFIX = sizeof(int64_t) };

/* Takes the path, index and offset from `origin`, and keeps nothing of either argument. */
tide_status tide_record_parse(tide_record **out, tide_bytes payload, const tide_record *origin);

/* The length and then the record, as a file holds them. Release `*out` with free(). */
tide_status tide_record_serialise(uint8_t **out, size_t *size, const tide_feature *features, size_t count);

/* The path, index and offset of the record that the file stands before. */
const tide_record *tide_record_file_place(const tide_record_file *file);

/* Opens a file for the one record with the path, index and offset of `origin`. */
tide_status tide_record_read_at(tide_record **out, const tide_record *origin);

/* One feature of one record. These three leave it to the caller to name the record. */
tide_status tide_record_feature(const tide_feature **out, const tide_record *record, const char *name);
tide_status tide_record_string(tide_bytes *out, const tide_record *record, const char *name);
/* `width` is the number of elements in the decoder's shape. */
tide_status tide_record_row(char *row, int64_t width, const tide_record *record,
                            const tide_raw_decoder *decoder);

/* Starts the message of a failed `status` with the record's file, number and offset. */
tide_status tide_record_blame(tide_status status, const tide_record *record);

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

/* Starts the message of a failed `status` with the record's file, number and offset. */
tide_status tide_record_blame(tide_status status, const tide_record *record);

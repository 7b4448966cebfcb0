/* One rank's records in the order that a reader gives them: parts, epoch after epoch, and then the
 * shuffle buffer. Every random choice is a function of the seed and a count, so a cursor and the places
 * of the buffer's records are the whole state. */
#pragma once

#include "data/crew.h"
#include "data/parts.h"

/* What does not change as a stream goes on. */
typedef struct tide_reading_plan {
    tide_part_names names;
    tide_reader_options options;
} tide_reading_plan;

typedef struct tide_cursor {
    uint64_t seed; /* stream 0 picks the buffer's slots, and stream e orders the parts of epoch e */
    int64_t epoch;
    int64_t turn;          /* how many of its parts the rank has finished in this epoch */
    int64_t index, offset; /* of the next record in the part whose turn it is */
    int64_t passed;        /* records in this epoch, other ranks' included */
    int64_t buffered, draws;
    int64_t skipped;
} tide_cursor;

typedef struct tide_record_place {
    int64_t part, index, offset;
} tide_record_place;

/* A record that went into the shuffle buffer. */
typedef struct tide_arrival {
    int64_t slot;
    tide_record_place place;
} tide_arrival;

/* A batch, and how reading it changed the state. All zeros is empty. */
typedef struct tide_stretch {
    tide_records records;
    tide_cursor cursor;
    tide_arrival *arrivals; /* release it with free() */
    int64_t arrival_count;
} tide_stretch;

typedef struct tide_record_stream tide_record_stream;

/* How many parts the rank goes through in an epoch. */
int64_t tide_record_stream_turns(const tide_reading_plan *plan);

/* Reads the buffer's records back from their places. It borrows `plan` until it is closed. */
tide_status tide_record_stream_open(tide_record_stream **out, const tide_reading_plan *plan,
                                    const tide_cursor *cursor, const tide_record_place *buffer);
/* Fills an empty stretch with a batch, unless `crew` leaves first. After a failure the stretch must still
 * be released, and the stream can only be closed. */
tide_status tide_record_stream_read(tide_stretch *stretch, tide_record_stream *stream, const tide_crew *crew);
void tide_record_stream_close(tide_record_stream *stream);

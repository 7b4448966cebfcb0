/* A stream runs ahead on its own thread, while the reader keeps the state as of the last batch that it
 * gave. So saving never sees what was read ahead, and restoring or failing only has to drop the stream. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/philox.h"
#include "core/tensor.h"
#include "data/record_stream.h"
#include "io/file.h"

enum { BATCHES_AHEAD = 4, POSITION_VERSION = 1 };

struct tide_record_reader {
    tide_reading_plan plan;
    char *image_feature;
    int64_t total_bytes; /* of the parts, to tell another data set's position */
    tide_cursor cursor;
    tide_record_place *buffer;

    /* NULL until a batch is wanted. While there is a crew, the stream is its thread's. */
    tide_crew *crew;
    tide_record_stream *stream;
    int jobs;
};

/* Reading ahead --------------------------------------------------------------------------------- */

typedef struct batch_job {
    tide_job job;
    tide_record_reader *reader;
    tide_stretch stretch;
    tide_outcome outcome;
} batch_job;

/* The jobs behind one that fails find no stream, and nobody asks for their results. */
static void read_batch(tide_job *job, size_t task)
{
    (void)task;
    batch_job *batch = (batch_job *)job;
    tide_record_reader *reader = batch->reader;
    if (!reader->stream)
        return;
    tide_outcome_keep(&batch->outcome,
                      tide_record_stream_read(&batch->stretch, reader->stream, reader->crew));
    if (batch->outcome.status != TIDE_OK) {
        tide_record_stream_close(reader->stream);
        reader->stream = NULL;
    }
}

static void release_batch(tide_job *job)
{
    batch_job *batch = (batch_job *)job;
    tide_records_release(&batch->stretch.records);
    free(batch->stretch.arrivals);
    free(batch->outcome.message);
    free(batch);
}

static void stop_reading(tide_record_reader *reader)
{
    tide_crew_close(reader->crew);
    tide_record_stream_close(reader->stream);
    reader->crew = NULL;
    reader->stream = NULL;
    reader->jobs = 0;
}

static tide_status keep_reading(tide_record_reader *reader)
{
    if (!reader->crew) {
        TIDE_TRY(tide_record_stream_open(&reader->stream, &reader->plan, &reader->cursor, reader->buffer));
        TIDE_TRY(tide_crew_new(&reader->crew, 1));
    }
    for (; reader->jobs <= BATCHES_AHEAD; reader->jobs++) {
        batch_job *batch = tide_malloc(1, sizeof *batch);
        if (!batch)
            return TIDE_OUT_OF_MEMORY;
        *batch =
            (batch_job){{.run = read_batch, .release = release_batch, .task_count = 1}, .reader = reader};
        tide_crew_add(reader->crew, &batch->job);
    }
    return TIDE_OK;
}

tide_status tide_record_reader_await(tide_record_reader *reader)
{
    tide_status status = keep_reading(reader);
    if (status == TIDE_OK)
        status = tide_outcome_report(&((batch_job *)tide_crew_wait(reader->crew))->outcome);
    if (status != TIDE_OK)
        stop_reading(reader);
    return status;
}

tide_status tide_record_reader_next(tide_records *out, tide_record_reader *reader)
{
    TIDE_TRY(tide_record_reader_await(reader));
    tide_stretch *stretch = &((batch_job *)tide_crew_wait(reader->crew))->stretch;
    reader->cursor = stretch->cursor;
    for (int64_t i = 0; i < stretch->arrival_count; i++)
        reader->buffer[stretch->arrivals[i].slot] = stretch->arrivals[i].place;
    *out = stretch->records;
    stretch->records = (tide_records){0};
    tide_crew_drop_oldest(reader->crew);
    reader->jobs--;
    return TIDE_OK;
}

/* Opening and closing --------------------------------------------------------------------------- */

static tide_status check_options(const tide_reader_options *options)
{
    TIDE_REQUIRE(options->batch_size >= 1 && options->batch_size <= TIDE_MAX_BATCH,
                 "batch_size must be from 1 to %d, not " TIDE_I64, TIDE_MAX_BATCH, options->batch_size);
    TIDE_REQUIRE(options->shuffle_buffer_size >= 0 && options->shuffle_buffer_size <= TIDE_MAX_BATCH,
                 "shuffle_buffer_size must be at most %d, not " TIDE_I64, TIDE_MAX_BATCH,
                 options->shuffle_buffer_size);
    TIDE_REQUIRE(options->world_size >= 1 && options->world_size <= TIDE_MAX_PARTS,
                 "world_size must be from 1 to %d, not " TIDE_I64, TIDE_MAX_PARTS, options->world_size);
    TIDE_REQUIRE(options->rank >= 0 && options->rank < options->world_size,
                 "rank must be from 0 to " TIDE_I64 ", not " TIDE_I64, options->world_size - 1,
                 options->rank);
    return TIDE_OK;
}

static tide_status start_reader(tide_record_reader *reader, const tide_parts *parts)
{
    tide_part_names *names = &reader->plan.names;
    tide_reader_options *options = &reader->plan.options;
    options->world_size += options->world_size == 0;
    TIDE_TRY(check_options(options));
    TIDE_TRY(tide_part_names_from(names, parts));
    TIDE_TRY(tide_find_parts(names));
    for (int64_t part = 0; part < names->count; part++) {
        struct stat info;
        if (stat(tide_part_path_of(names, part).text, &info) == 0)
            reader->total_bytes += info.st_size;
    }

    reader->buffer = tide_malloc((size_t)options->shuffle_buffer_size, sizeof *reader->buffer);
    if (options->image_feature)
        reader->image_feature = tide_format("%s", options->image_feature);
    if (!reader->buffer || (options->image_feature && !reader->image_feature))
        return TIDE_OUT_OF_MEMORY;
    if (options->shuffle_parts || options->shuffle_buffer_size > 0)
        reader->cursor.seed = tide_philox_bits(tide_generator_take_stream(options->generator), 0);
    options->image_feature = reader->image_feature;
    options->generator = NULL; /* it was only borrowed */
    return TIDE_OK;
}

tide_status tide_record_reader_open(tide_record_reader **out, const tide_parts *parts,
                                    const tide_reader_options *options)
{
    tide_record_reader *reader = tide_calloc(1, sizeof *reader);
    if (!reader)
        return TIDE_OUT_OF_MEMORY;
    reader->plan.options = *options;
    tide_status status = start_reader(reader, parts);
    if (status == TIDE_OK)
        *out = reader;
    else
        tide_record_reader_close(reader);
    return status;
}

void tide_record_reader_close(tide_record_reader *reader)
{
    if (!reader)
        return;
    stop_reading(reader);
    free(reader->buffer);
    free(reader->image_feature);
    free(reader);
}

/* Counts ---------------------------------------------------------------------------------------- */

tide_status tide_record_reader_count(int64_t *out, const tide_record_reader *reader)
{
    int64_t total = 0;
    for (int64_t part = 0; part < reader->plan.names.count; part++) {
        tide_record_file *file;
        TIDE_TRY(tide_record_file_open(&file, tide_part_path_of(&reader->plan.names, part).text));
        int64_t offset;
        tide_status status;
        while ((status = tide_record_file_pass(&offset, file)) == TIDE_OK && offset >= 0)
            total++;
        tide_record_file_close(file);
        if (status != TIDE_BAD_FILE || !reader->plan.options.skips_damage)
            TIDE_TRY(status);
    }
    *out = total;
    return TIDE_OK;
}

int64_t tide_record_reader_skipped(const tide_record_reader *reader)
{
    return reader->cursor.skipped;
}

/* Positions ------------------------------------------------------------------------------------- */

/* What two readers must agree on for a position to mean the same to both. */
static const char *const setting_names[] = {
    "the format's version",
    "the number of parts",
    "the size of the parts in bytes",
    "shuffle_buffer_size",
    "shuffle_after_epoch",
    "world_size",
    "rank",
};

typedef struct position {
    int64_t settings[TIDE_COUNT_OF(setting_names)];
    tide_cursor cursor;
    tide_record_place buffer[];
} position;

static position position_of(const tide_record_reader *reader)
{
    const tide_reader_options *options = &reader->plan.options;
    return (position){{POSITION_VERSION, reader->plan.names.count, reader->total_bytes,
                       options->shuffle_buffer_size, options->shuffle_parts, options->world_size,
                       options->rank},
                      reader->cursor};
}

static int64_t position_length(int64_t buffered)
{
    return (int64_t)((sizeof(position) + (size_t)buffered * sizeof(tide_record_place)) / sizeof(int64_t));
}

tide_status tide_record_reader_save(tide_tensor **out, const tide_record_reader *reader)
{
    int64_t buffered = reader->cursor.buffered;
    TIDE_TRY(tide_tensor_empty(out, TIDE_SHAPE(position_length(buffered)), TIDE_INT64, TIDE_CPU));
    position *saved = tide_tensor_data(*out);
    *saved = position_of(reader);
    memcpy(saved->buffer, reader->buffer, (size_t)buffered * sizeof *reader->buffer);
    return TIDE_OK;
}

static bool is_possible(const position *saved, int64_t length, const tide_record_reader *reader)
{
    const tide_cursor *at = &saved->cursor;
    const tide_reading_plan *plan = &reader->plan;
    bool fits = (at->epoch | at->turn | at->index | at->offset | at->passed | at->draws | at->skipped) >= 0 &&
                at->turn < tide_record_stream_turns(plan) &&
                (at->buffered == 0 || at->buffered == plan->options.shuffle_buffer_size) &&
                length == position_length(at->buffered);
    for (int64_t slot = 0; fits && slot < at->buffered; slot++) {
        tide_record_place place = saved->buffer[slot];
        fits = (place.part | place.index | place.offset) >= 0 && place.part < plan->names.count;
    }
    return fits;
}

static tide_status adopt(tide_record_reader *reader, const position *saved, int64_t length)
{
    position own = position_of(reader);
    for (size_t i = 0; i < TIDE_COUNT_OF(setting_names); i++)
        TIDE_REQUIRE(saved->settings[i] == own.settings[i],
                     "%s was " TIDE_I64 " when the position was saved, but is " TIDE_I64 " now",
                     setting_names[i], saved->settings[i], own.settings[i]);
    TIDE_REQUIRE(is_possible(saved, length, reader), "the saved position is damaged");
    stop_reading(reader);
    reader->cursor = saved->cursor;
    memcpy(reader->buffer, saved->buffer, (size_t)saved->cursor.buffered * sizeof *reader->buffer);
    return TIDE_OK;
}

tide_status tide_record_reader_restore(tide_record_reader *reader, tide_tensor *saved)
{
    TIDE_REQUIRE(saved->dtype == TIDE_INT64 && saved->shape.rank == 1 && saved->numel >= position_length(0),
                 "%s is not a reader's position", TIDE_SHOW(saved));
    position *copy = tide_malloc((size_t)saved->numel, sizeof(int64_t));
    if (!copy)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = tide_tensor_to_host(copy, saved, TIDE_INT64);
    if (status == TIDE_OK)
        status = adopt(reader, copy, saved->numel);
    free(copy);
    return status;
}

#include "data/record_stream.h"

#include <stdlib.h>

#include "core/philox.h"
#include "data/record.h"
#include "data/sample.h"
#include "io/file.h"

struct tide_record_stream {
    const tide_reading_plan *plan;
    tide_cursor cursor;
    int64_t *order;         /* of all the parts in this epoch */
    tide_record_file *file; /* NULL until it is needed */
    int64_t barren_epochs;  /* that have ended since the last record */
    tide_records buffer;
    const tide_crew *crew;
};

/* Sharding -------------------------------------------------------------------------------------- */

/* With too few parts to go round, every rank goes through them all, and the ranks take records in turn. */
static bool shares_parts(const tide_reading_plan *plan)
{
    return plan->names.count < plan->options.world_size;
}

/* Otherwise each has a range of the epoch's parts, and the first ranks have the longer ones. */
static int64_t first_turn(const tide_reading_plan *plan, int64_t rank)
{
    int64_t parts = plan->names.count, ranks = plan->options.world_size;
    return rank * (parts / ranks) + tide_min(rank, parts % ranks);
}

int64_t tide_record_stream_turns(const tide_reading_plan *plan)
{
    int64_t rank = plan->options.rank;
    return shares_parts(plan) ? plan->names.count : first_turn(plan, rank + 1) - first_turn(plan, rank);
}

static int64_t current_part(const tide_record_stream *stream)
{
    const tide_reading_plan *plan = stream->plan;
    return stream
        ->order[(shares_parts(plan) ? 0 : first_turn(plan, plan->options.rank)) + stream->cursor.turn];
}

static bool owns_next_record(const tide_record_stream *stream)
{
    const tide_reader_options *options = &stream->plan->options;
    return !shares_parts(stream->plan) || stream->cursor.passed % options->world_size == options->rank;
}

/* Epochs ---------------------------------------------------------------------------------------- */

/* The inside-out Fisher-Yates shuffle, which does not depend on the order before. */
static void order_parts(tide_record_stream *stream)
{
    tide_generator source = {stream->cursor.seed, (uint64_t)stream->cursor.epoch};
    bool shuffles = stream->plan->options.shuffle_parts && stream->cursor.epoch > 0;
    for (int64_t part = 0; part < stream->plan->names.count; part++) {
        uint64_t place = (uint64_t)part;
        if (shuffles)
            place = tide_random_below(tide_philox_bits(source, place), place + 1);
        stream->order[part] = stream->order[place];
        stream->order[place] = part;
    }
}

static tide_status start_next_epoch(tide_record_stream *stream)
{
    const tide_reader_options *options = &stream->plan->options;
    stream->cursor.epoch++;
    stream->cursor.turn = stream->cursor.passed = 0;
    order_parts(stream);

    /* A rank that the shuffle dealt only empty parts may do better next time. */
    int64_t patience = options->shuffle_parts && options->world_size > 1 ? 32 * options->world_size : 1;
    if (++stream->barren_epochs <= patience)
        return TIDE_OK;
    const char *folder = stream->plan->names.folder;
    TIDE_EXPECT(options->world_size == 1, "%s has no records for rank " TIDE_I64 " of " TIDE_I64, folder,
                options->rank, options->world_size);
    return TIDE_FAIL(TIDE_BAD_FILE, "%s has no records: every part is empty%s", folder,
                     stream->cursor.skipped > 0 ? " or damaged" : "");
}

static tide_status leave_part(tide_record_stream *stream)
{
    tide_record_file_close(stream->file);
    stream->file = NULL;
    stream->cursor.index = stream->cursor.offset = 0;
    return ++stream->cursor.turn < tide_record_stream_turns(stream->plan) ? TIDE_OK
                                                                          : start_next_epoch(stream);
}

/* Records --------------------------------------------------------------------------------------- */

static tide_status read_sound_record(tide_record **out, tide_record_stream *stream)
{
    tide_record *record;
    TIDE_TRY(tide_record_file_next(&record, stream->file));
    const char *image = stream->plan->options.image_feature;
    tide_status status = record && image ? tide_record_check_image(record, image) : TIDE_OK;
    if (status == TIDE_OK)
        *out = record;
    else
        tide_record_release(record);
    return status;
}

/* Goes past one record or the end of a part. `*out` is NULL unless that was a sound record of this rank. */
static tide_status step(tide_record **out, tide_record_stream *stream)
{
    tide_cursor *cursor = &stream->cursor;
    if (!stream->file) {
        tide_part_path path = tide_part_path_of(&stream->plan->names, current_part(stream));
        TIDE_TRY(tide_record_file_open(&stream->file, path.text));
        tide_record_file_seek(stream->file, cursor->index, cursor->offset);
    }

    *out = NULL;
    bool is_own = owns_next_record(stream);
    tide_status status = is_own ? read_sound_record(out, stream) : TIDE_OK;
    bool skips = stream->plan->options.skips_damage;
    if (status != TIDE_OK && !(status == TIDE_BAD_FILE && skips))
        return status;
    if (status != TIDE_OK) {
        cursor->skipped++;
        tide_record_file_seek(stream->file, cursor->index, cursor->offset);
    }
    if (!*out) {
        int64_t offset;
        status = tide_record_file_pass(&offset, stream->file);
        if (status == TIDE_OK ? offset < 0 : status == TIDE_BAD_FILE && skips)
            return leave_part(stream);
        TIDE_TRY(status);
    }
    cursor->passed++;
    cursor->index++;
    cursor->offset = tide_record_file_place(stream->file)->offset;
    return TIDE_OK;
}

static tide_status next_stored(tide_record **out, tide_record_stream *stream)
{
    do {
        TIDE_REQUIRE(!tide_crew_is_leaving(stream->crew), "the reader has been closed");
        TIDE_TRY(step(out, stream));
    } while (!*out);
    stream->barren_epochs = 0;
    return TIDE_OK;
}

static tide_status fill_slot(tide_stretch *stretch, tide_record_stream *stream, int64_t slot)
{
    tide_record *record;
    TIDE_TRY(next_stored(&record, stream));
    stream->buffer.items[slot] = record;
    stretch->arrivals[stretch->arrival_count++] =
        (tide_arrival){slot, {current_part(stream), record->index, record->offset}};
    return TIDE_OK;
}

/* Each new record takes a random slot of the full buffer, whose occupant comes out. */
static tide_status next_shuffled(tide_record **out, tide_stretch *stretch, tide_record_stream *stream)
{
    tide_cursor *cursor = &stream->cursor;
    for (; cursor->buffered < stream->plan->options.shuffle_buffer_size; cursor->buffered++)
        TIDE_TRY(fill_slot(stretch, stream, cursor->buffered));
    uint64_t bits = tide_philox_bits((tide_generator){cursor->seed, 0}, (uint64_t)cursor->draws++);
    int64_t slot = (int64_t)tide_random_below(bits, (uint64_t)cursor->buffered);
    tide_record *occupant = stream->buffer.items[slot];
    TIDE_TRY(fill_slot(stretch, stream, slot));
    *out = occupant;
    return TIDE_OK;
}

tide_status tide_record_stream_read(tide_stretch *stretch, tide_record_stream *stream, const tide_crew *crew)
{
    int64_t size = stream->plan->options.batch_size, slots = stream->plan->options.shuffle_buffer_size;
    tide_records *batch = &stretch->records;
    batch->items = tide_malloc((size_t)size, sizeof(tide_record *));
    stretch->arrivals =
        tide_malloc(slots > 0 ? (size_t)(size + slots - stream->cursor.buffered) : 0, sizeof(tide_arrival));
    if (!batch->items || !stretch->arrivals)
        return TIDE_OUT_OF_MEMORY;

    stream->crew = crew;
    for (; batch->count < (size_t)size; batch->count++) {
        tide_record **item = &batch->items[batch->count];
        TIDE_TRY(slots > 0 ? next_shuffled(item, stretch, stream) : next_stored(item, stream));
    }
    stretch->cursor = stream->cursor;
    return TIDE_OK;
}

/* Opening and closing --------------------------------------------------------------------------- */

static tide_status start_stream(tide_record_stream *stream, const tide_record_place *places)
{
    const tide_reading_plan *plan = stream->plan;
    size_t slots = (size_t)plan->options.shuffle_buffer_size;
    stream->order = tide_calloc((size_t)plan->names.count, sizeof *stream->order);
    stream->buffer.items = tide_calloc(slots, sizeof(tide_record *));
    if (!stream->order || !stream->buffer.items)
        return TIDE_OUT_OF_MEMORY;
    stream->buffer.count = slots;
    order_parts(stream);
    for (int64_t slot = 0; slot < stream->cursor.buffered; slot++) {
        tide_part_path path = tide_part_path_of(&plan->names, places[slot].part);
        tide_record origin = {.path = path.text, .index = places[slot].index, .offset = places[slot].offset};
        TIDE_TRY(tide_record_read_at(&stream->buffer.items[slot], &origin));
    }
    return TIDE_OK;
}

tide_status tide_record_stream_open(tide_record_stream **out, const tide_reading_plan *plan,
                                    const tide_cursor *cursor, const tide_record_place *buffer)
{
    tide_record_stream *stream = tide_malloc(1, sizeof *stream);
    if (!stream)
        return TIDE_OUT_OF_MEMORY;
    *stream = (tide_record_stream){.plan = plan, .cursor = *cursor};
    tide_status status = start_stream(stream, buffer);
    if (status == TIDE_OK)
        *out = stream;
    else
        tide_record_stream_close(stream);
    return status;
}

void tide_record_stream_close(tide_record_stream *stream)
{
    if (!stream)
        return;
    tide_record_file_close(stream->file);
    tide_records_release(&stream->buffer);
    free(stream->order);
    free(stream);
}

/* Parts, epoch after epoch; then the shuffle buffer; then batches. Every random choice is a
 * function of the seed and a count, so the order depends on nothing else. */
#include <stdlib.h>

#include "core/philox.h"
#include "data/parts.h"
#include "data/record.h"

struct tide_record_reader {
    tide_part_names names;
    tide_reader_options options;
    uint64_t seed; /* stream 0 picks the buffer's slots, and stream e orders the parts of epoch e */

    int64_t *order;         /* of this epoch's parts */
    int64_t place;          /* in `order` */
    tide_record_file *file; /* of that part; NULL until it is needed */
    uint64_t epoch;
    bool epoch_has_records;

    tide_records buffer;
    uint64_t draws;
    tide_records batch; /* so far */
};

static tide_status start_reader(tide_record_reader *reader, const tide_parts *parts)
{
    TIDE_TRY(tide_part_names_from(&reader->names, parts));
    TIDE_TRY(tide_find_parts(&reader->names));
    const tide_reader_options *options = &reader->options;
    reader->order = tide_malloc((size_t)reader->names.count, sizeof *reader->order);
    reader->buffer.items = tide_malloc((size_t)options->shuffle_buffer_size, sizeof(tide_record *));
    if (!reader->order || !reader->buffer.items)
        return TIDE_OUT_OF_MEMORY;
    for (int64_t part = 0; part < reader->names.count; part++)
        reader->order[part] = part;
    if (options->shuffle_parts || options->shuffle_buffer_size > 0)
        reader->seed = tide_philox_bits(tide_generator_take_stream(options->generator), 0);
    return TIDE_OK;
}

tide_status tide_record_reader_open(tide_record_reader **out, const tide_parts *parts,
                                    const tide_reader_options *options)
{
    TIDE_REQUIRE(options->batch_size >= 1 && options->batch_size <= TIDE_MAX_BATCH,
                 "batch_size must be from 1 to %d, not " TIDE_I64, TIDE_MAX_BATCH, options->batch_size);
    TIDE_REQUIRE(options->shuffle_buffer_size >= 0 && options->shuffle_buffer_size <= TIDE_MAX_BATCH,
                 "shuffle_buffer_size must be at most %d, not " TIDE_I64, TIDE_MAX_BATCH,
                 options->shuffle_buffer_size);
    tide_record_reader *reader = tide_calloc(1, sizeof *reader);
    if (!reader)
        return TIDE_OUT_OF_MEMORY;
    reader->options = *options;
    tide_status status = start_reader(reader, parts);
    reader->options.generator = NULL; /* it was only borrowed */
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
    tide_record_file_close(reader->file);
    tide_records_release(&reader->batch);
    tide_records_release(&reader->buffer);
    free(reader->order);
    free(reader);
}

/* The inside-out Fisher-Yates shuffle, which does not depend on the order before. */
static void shuffle_parts(tide_record_reader *reader)
{
    tide_generator source = {reader->seed, reader->epoch};
    for (int64_t part = 0; part < reader->names.count; part++) {
        uint64_t place = tide_random_below(tide_philox_bits(source, (uint64_t)part), (uint64_t)part + 1);
        reader->order[part] = reader->order[place];
        reader->order[place] = part;
    }
}

static tide_status leave_part(tide_record_reader *reader)
{
    tide_record_file_close(reader->file);
    reader->file = NULL;
    if (++reader->place < reader->names.count)
        return TIDE_OK;

    reader->place = 0;
    if (!reader->epoch_has_records)
        return TIDE_FAIL(TIDE_BAD_FILE, "%s has no records: every part is empty", reader->names.folder);
    reader->epoch_has_records = false;
    reader->epoch++;
    if (reader->options.shuffle_parts)
        shuffle_parts(reader);
    return TIDE_OK;
}

static tide_status open_part(tide_record_file **out, const tide_record_reader *reader, int64_t part)
{
    return tide_record_file_open(out, tide_part_path_of(&reader->names, part).text);
}

static tide_status next_stored(tide_record **out, tide_record_reader *reader)
{
    for (;;) {
        if (!reader->file)
            TIDE_TRY(open_part(&reader->file, reader, reader->order[reader->place]));
        TIDE_TRY(tide_record_file_next(out, reader->file));
        if (*out) {
            reader->epoch_has_records = true;
            return TIDE_OK;
        }
        TIDE_TRY(leave_part(reader));
    }
}

/* Each new record takes a random slot of the full buffer, whose occupant comes out. */
static tide_status next_shuffled(tide_record **out, tide_record_reader *reader)
{
    tide_records *buffer = &reader->buffer;
    for (; buffer->count < (size_t)reader->options.shuffle_buffer_size; buffer->count++)
        TIDE_TRY(next_stored(&buffer->items[buffer->count], reader));
    tide_record *arrival;
    TIDE_TRY(next_stored(&arrival, reader));
    uint64_t bits = tide_philox_bits((tide_generator){reader->seed, 0}, reader->draws++);
    tide_record **slot = &buffer->items[tide_random_below(bits, buffer->count)];
    *out = *slot;
    *slot = arrival;
    return TIDE_OK;
}

tide_status tide_record_reader_next(tide_records *out, tide_record_reader *reader)
{
    tide_records *batch = &reader->batch;
    size_t size = (size_t)reader->options.batch_size;
    if (!batch->items)
        batch->items = tide_malloc(size, sizeof(tide_record *));
    if (!batch->items)
        return TIDE_OUT_OF_MEMORY;
    bool shuffles = reader->options.shuffle_buffer_size > 0;
    for (; batch->count < size; batch->count++)
        TIDE_TRY((shuffles ? next_shuffled : next_stored)(&batch->items[batch->count], reader));
    *out = *batch;
    *batch = (tide_records){0};
    return TIDE_OK;
}

tide_status tide_record_reader_count(int64_t *out, const tide_record_reader *reader)
{
    int64_t total = 0;
    for (int64_t part = 0; part < reader->names.count; part++) {
        tide_record_file *file;
        TIDE_TRY(open_part(&file, reader, part));
        int64_t count;
        tide_status status = tide_record_file_skip_all(&count, file);
        tide_record_file_close(file);
        TIDE_TRY(status);
        total += count;
    }
    *out = total;
    return TIDE_OK;
}

/* Each batch is a job with a task for each sample, so that all the threads work on the batch that is
 * needed first, and the memory in use does not grow with their number. */
#include <stdlib.h>

#include "core/tensor.h"
#include "data/crew.h"
#include "data/sample.h"
#include "io/file.h"

struct tide_loader {
    tide_crew *crew;
    bool skips_damage, pins;
    size_t field_count;
    tide_field fields[]; /* which own their names */
};

typedef struct task {
    tide_sample sample; /* which owns its path */
    tide_outcome outcome;
} task;

typedef struct batch {
    tide_job job;
    tide_generator key;
    tide_column *columns;
    size_t column_count;
    task tasks[];
} batch;

/* Requests -------------------------------------------------------------------------------------- */

static void load_sample(tide_job *job, size_t row)
{
    batch *b = (batch *)job;
    tide_generator key = {b->key.seed, b->key.stream + row};
    tide_outcome_keep(&b->tasks[row].outcome,
                      tide_sample_load(b->columns, b->column_count, row, &b->tasks[row].sample, key));
}

static void release_batch(tide_job *job)
{
    batch *b = (batch *)job;
    for (size_t i = 0; i < b->column_count; i++)
        tide_column_release(&b->columns[i], job->task_count);
    for (size_t row = 0; row < job->task_count; row++) {
        free((char *)b->tasks[row].sample.path);
        free(b->tasks[row].outcome.message);
    }
    free(b->columns);
    free(b);
}

static tide_status prepare_batch(batch *b, const tide_loader *loader, const tide_sample *samples)
{
    for (size_t row = 0; row < b->job.task_count; row++) {
        TIDE_REQUIRE(samples[row].index >= 0 && samples[row].offset >= TIDE_WHOLE_FILE,
                     "a record's index and offset must not be negative");
        b->tasks[row].sample = samples[row];
        b->tasks[row].sample.path = tide_format("%s", samples[row].path);
        if (!b->tasks[row].sample.path)
            return TIDE_OUT_OF_MEMORY;
    }
    b->columns = tide_calloc(loader->field_count, sizeof *b->columns);
    if (!b->columns)
        return TIDE_OUT_OF_MEMORY;
    b->column_count = loader->field_count;
    for (size_t i = 0; i < b->column_count; i++)
        TIDE_TRY(tide_column_init(&b->columns[i], &loader->fields[i], b->job.task_count, loader->pins));
    return TIDE_OK;
}

tide_status tide_loader_request(tide_loader *loader, const tide_sample *samples, size_t count,
                                tide_generator key)
{
    TIDE_REQUIRE(count >= 1 && count <= TIDE_MAX_BATCH, "a batch has from 1 to %d samples, not %zu",
                 TIDE_MAX_BATCH, count);
    batch *b = tide_calloc(1, sizeof *b + count * sizeof(task));
    if (!b)
        return TIDE_OUT_OF_MEMORY;
    b->job = (tide_job){.run = load_sample, .release = release_batch, .task_count = count};
    b->key = key;
    tide_status status = prepare_batch(b, loader, samples);
    if (status == TIDE_OK)
        tide_crew_add(loader->crew, &b->job);
    else
        release_batch(&b->job);
    return status;
}

/* Results --------------------------------------------------------------------------------------- */

/* Memory that a thread lacked may have been freed since, so those samples get another try. */
static tide_status count_sound_samples(size_t *out, batch *b, bool skips_damage)
{
    size_t count = 0;
    for (size_t row = 0; row < b->job.task_count; row++) {
        const tide_outcome *outcome = &b->tasks[row].outcome;
        if (outcome->status == TIDE_OUT_OF_MEMORY)
            load_sample(&b->job, row);
        if (outcome->status != TIDE_BAD_FILE || !skips_damage)
            TIDE_TRY(tide_outcome_report(outcome));
        count += outcome->status == TIDE_OK;
    }
    *out = count;
    return TIDE_OK;
}

static void close_gaps(int64_t *positions, batch *b)
{
    for (size_t row = 0, kept = 0; row < b->job.task_count; row++) {
        if (b->tasks[row].outcome.status != TIDE_OK)
            continue;
        for (size_t i = 0; kept < row && i < b->column_count; i++)
            tide_column_move(&b->columns[i], kept, row);
        positions[kept++] = (int64_t)row + TIDE_INDEX_BASE;
    }
}

static void hand_over(tide_tensors *list, tide_column *column, size_t kept)
{
    tide_tensor *stack = column->stack;
    if (stack) {
        stack->numel = stack->numel / stack->shape.dims[0] * (int64_t)kept;
        stack->shape.dims[0] = (int64_t)kept;
        list->items[list->count++] = tide_tensor_retain(stack);
    }
    for (size_t row = 0; !stack && row < kept; row++)
        list->items[list->count++] = tide_tensor_retain(column->items[row]);
}

static tide_status gather(tide_results *out, batch *b, bool skips_damage)
{
    size_t kept;
    tide_tensor *positions;
    TIDE_TRY(count_sound_samples(&kept, b, skips_damage));
    TIDE_TRY(tide_tensor_empty(&positions, TIDE_SHAPE((int64_t)kept), TIDE_INT64, TIDE_CPU));
    tide_tensors list = {tide_malloc(1 + b->column_count * (kept + 1), sizeof(tide_tensor *)), 0};
    if (!list.items) {
        tide_tensor_release(positions);
        return TIDE_OUT_OF_MEMORY;
    }
    close_gaps(tide_tensor_data(positions), b);
    list.items[list.count++] = positions;
    for (size_t i = 0; i < b->column_count; i++)
        hand_over(&list, &b->columns[i], kept);
    *out = (tide_results){.list = list};
    return TIDE_OK;
}

tide_status tide_loader_take(tide_results *out, tide_loader *loader)
{
    batch *b = (batch *)tide_crew_wait(loader->crew);
    TIDE_REQUIRE(b, "no batch has been requested");
    tide_status status = gather(out, b, loader->skips_damage);
    if (status != TIDE_OUT_OF_MEMORY)
        tide_crew_drop_oldest(loader->crew);
    return status;
}

/* Opening and closing --------------------------------------------------------------------------- */

static tide_status start_loader(tide_loader *loader, const tide_field *fields, size_t count, int64_t threads)
{
    for (; loader->field_count < count; loader->field_count++) {
        tide_field field = fields[loader->field_count];
        if (field.kind == TIDE_FIELD_IMAGE)
            TIDE_TRY(tide_image_recipe_check(&field.recipe));
        field.name = tide_format("%s", field.name);
        if (!field.name)
            return TIDE_OUT_OF_MEMORY;
        loader->fields[loader->field_count] = field;
    }
    return tide_crew_new(&loader->crew, threads);
}

tide_status tide_loader_open(tide_loader **out, const tide_field *fields, size_t count,
                             tide_loader_options options)
{
    tide_loader *loader = tide_calloc(1, sizeof *loader + count * sizeof *fields);
    if (!loader)
        return TIDE_OUT_OF_MEMORY;
    loader->skips_damage = options.skips_damage;
    loader->pins = options.pins;
    tide_status status = start_loader(loader, fields, count, options.threads);
    if (status == TIDE_OK)
        *out = loader;
    else
        tide_loader_close(loader);
    return status;
}

void tide_loader_close(tide_loader *loader)
{
    if (!loader)
        return;
    tide_crew_close(loader->crew);
    for (size_t i = 0; i < loader->field_count; i++)
        free((char *)loader->fields[i].name);
    free(loader);
}

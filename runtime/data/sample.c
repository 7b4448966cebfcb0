#include "data/sample.h"

#include <stdlib.h>
#include <string.h>

#include "core/cuda.h"
#include "core/pool.h"
#include "data/record.h"
#include "io/file.h"

/* Columns --------------------------------------------------------------------------------------- */

bool tide_field_is_stacked(const tide_field *field)
{
    return field->kind == TIDE_FIELD_RAW ||
           (field->kind == TIDE_FIELD_IMAGE && field->recipe.size.height > 0);
}

tide_status tide_column_init(tide_column *column, const tide_field *field, size_t count, bool pins)
{
    *column = (tide_column){.field = field};
    if (!tide_field_is_stacked(field)) {
        column->items = tide_calloc(count, sizeof(tide_tensor *));
        return column->items ? TIDE_OK : TIDE_OUT_OF_MEMORY;
    }
    bool is_image = field->kind == TIDE_FIELD_IMAGE;
    tide_shape shape = field->raw.shape;
    if (is_image)
        TIDE_TRY(tide_image_recipe_shape(&shape, &field->recipe, (tide_bytes){0}));
    TIDE_TRY(tide_shape_insert(&shape, 0, (int64_t)count));
    tide_dtype dtype = is_image ? field->recipe.dtype : field->raw.dtype;
    return pins ? tide_tensor_empty_pinned(&column->stack, &shape, NULL, dtype)
                : tide_tensor_empty(&column->stack, &shape, dtype, TIDE_CPU);
}

void tide_column_release(tide_column *column, size_t count)
{
    for (size_t i = 0; column->items && i < count; i++)
        tide_tensor_release(column->items[i]);
    free(column->items);
    tide_tensor_release(column->stack);
}

static size_t row_bytes(const tide_column *column)
{
    const tide_tensor *stack = column->stack;
    return (size_t)tide_shape_product(&stack->shape, 1, stack->shape.rank) * tide_dtype_size(stack->dtype);
}

static char *row_of(const tide_column *column, size_t row)
{
    return (char *)tide_tensor_data(column->stack) + row * row_bytes(column);
}

void tide_column_move(tide_column *column, size_t to, size_t from)
{
    if (column->stack) {
        memcpy(row_of(column, to), row_of(column, from), row_bytes(column));
        return;
    }
    tide_tensor_release(column->items[to]);
    column->items[to] = column->items[from];
    column->items[from] = NULL;
}

/* Fields ---------------------------------------------------------------------------------------- */

/* The slot may hold the tensor of an attempt that ran out of memory. */
static tide_status renew_item(tide_tensor **slot, const tide_shape *shape, tide_dtype dtype)
{
    tide_tensor_release(*slot);
    *slot = NULL;
    return tide_tensor_empty(slot, shape, dtype, TIDE_CPU);
}

static tide_status load_stored(tide_column *column, size_t row, const tide_record *record)
{
    const tide_feature *feature;
    TIDE_TRY(tide_record_feature(&feature, record, column->field->name));
    tide_bytes values = {feature->numbers, feature->count};
    tide_dtype dtype = feature->has_numbers ? feature->dtype : TIDE_UINT8;
    if (!feature->has_numbers)
        TIDE_TRY(tide_record_string(&values, record, column->field->name));
    TIDE_TRY(renew_item(&column->items[row], TIDE_SHAPE((int64_t)values.count), dtype));
    memcpy(tide_tensor_data(column->items[row]), values.data, values.count * tide_dtype_size(dtype));
    return TIDE_OK;
}

static tide_status load_raw(tide_column *column, size_t row, const tide_record *record)
{
    tide_raw_decoder decoder = column->field->raw;
    decoder.name = column->field->name;
    return tide_record_row(row_of(column, row), tide_shape_product(&decoder.shape, 0, decoder.shape.rank),
                           record, &decoder);
}

static tide_status load_image(tide_column *column, size_t row, const tide_record *record, tide_generator key)
{
    const tide_image_recipe *recipe = &column->field->recipe;
    tide_bytes encoded;
    tide_shape shape;
    TIDE_TRY(tide_record_string(&encoded, record, column->field->name));
    TIDE_TRY(tide_image_recipe_shape(&shape, recipe, encoded));
    if (!column->stack)
        TIDE_TRY(renew_item(&column->items[row], &shape, recipe->dtype));
    void *pixels = column->stack ? row_of(column, row) : tide_tensor_data(column->items[row]);
    return tide_image_recipe_run(pixels, &shape, recipe, encoded, key);
}

static tide_status load_field(tide_column *column, size_t row, const tide_record *record, tide_generator key)
{
    if (column->field->kind == TIDE_FIELD_IMAGE)
        return load_image(column, row, record, key);
    return column->field->kind == TIDE_FIELD_RAW ? load_raw(column, row, record)
                                                 : load_stored(column, row, record);
}

/* Samples --------------------------------------------------------------------------------------- */

static tide_status read_whole(tide_bytes *out, const tide_input *input, tide_pool *pool)
{
    TIDE_EXPECT(input->size <= TIDE_MAX_RECORD_BYTES, "%s has " TIDE_I64 " bytes, but the limit is %d",
                input->path, input->size, TIDE_MAX_RECORD_BYTES);
    char *bytes = tide_pool_scratch(pool, input->size, 1);
    if (!bytes)
        return TIDE_OUT_OF_MEMORY;
    *out = (tide_bytes){bytes, (size_t)input->size};
    return tide_input_read(bytes, input, 0, input->size);
}

static tide_status load_file(tide_column *columns, size_t column_count, size_t row, const char *path,
                             tide_generator key)
{
    tide_input input;
    TIDE_TRY(tide_input_open(&input, path));
    tide_pool pool = {0};
    tide_bytes content;
    tide_status status = read_whole(&content, &input, &pool);
    tide_input_close(&input);

    for (size_t i = 0; i < column_count && status == TIDE_OK; i++) {
        const char *name = columns[i].field->name;
        tide_feature feature = {.name = {name, strlen(name)}, .count = 1, .strings = &content};
        status = load_field(&columns[i], row, &(tide_record){.features = &feature, .feature_count = 1}, key);
        if (status != TIDE_OK)
            tide_set_error("%s: %s", path, tide_error_message());
    }
    tide_pool_release(&pool);
    return status;
}

tide_status tide_sample_load(tide_column *columns, size_t column_count, size_t row, const tide_sample *sample,
                             tide_generator key)
{
    if (sample->offset == TIDE_WHOLE_FILE)
        return load_file(columns, column_count, row, sample->path, key);

    tide_record origin = {.path = sample->path, .index = sample->index, .offset = sample->offset}, *record;
    TIDE_TRY(tide_record_read_at(&record, &origin));
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < column_count && status == TIDE_OK; i++)
        status = load_field(&columns[i], row, record, key);
    tide_record_release(record);
    return tide_record_blame(status, &origin);
}

tide_status tide_record_check_image(const tide_record *record, const char *name)
{
    tide_field field = {.kind = TIDE_FIELD_IMAGE,
                        .name = name,
                        .recipe = {.dtype = TIDE_UINT8, .normalization.channels_last = true}};
    tide_tensor *image = NULL;
    tide_status status =
        load_image(&(tide_column){.field = &field, .items = &image}, 0, record, (tide_generator){0});
    tide_tensor_release(image);
    return tide_record_blame(status, record);
}

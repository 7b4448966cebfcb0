/* Reading and writing elements at computed places. */
#include <string.h>

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/walk.h"

/* From positions to byte offsets ------------------------------------------------------------- */

static tide_status check_positions(const tide_tensor *index, int64_t size, bool from_end)
{
    const int64_t *positions = tide_tensor_data(index);
    for (int64_t i = 0; i < index->numel; i++) {
        int64_t position = positions[i];
        bool fits = position < 0 ? from_end && position >= -size
                                 : position >= TIDE_INDEX_BASE && position - TIDE_INDEX_BASE < size;
        TIDE_REQUIRE(fits,
                     "the position " TIDE_I64 ", element " TIDE_I64 " of the index, is out of range\n"
                     "  positions count from 1: it must be in 1.." TIDE_I64,
                     position, i + 1, size);
    }
    return TIDE_OK;
}

typedef struct axis {
    int64_t size, step;
} axis;

static void add_offsets(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    const axis along = *(const axis *)context;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = *(const int64_t *)(data[1] + i * steps[1]);
        *(int64_t *)(data[0] + i * steps[0]) +=
            (position < 0 ? position + along.size : position - TIDE_INDEX_BASE) * along.step;
    }
}

/* Starts a walk over the addressed part of `x` with two arrays, whose sum is an element's address:
 * `x` along the dims that come whole, and the byte offsets that the indices give. All positions
 * are checked here, before anything is written. */
static tide_status walk_addressed(tide_walk *walk, const tide_tensor *x, tide_tensors indices, bool from_end,
                                  tide_pool *pool)
{
    tide_shape shape = {0};
    for (size_t k = 0; k < indices.count; k++)
        tide_shape_broadcast(&shape, &indices.items[k]->shape);
    tide_tensor *offsets;
    TIDE_TRY(tide_tensor_empty(&offsets, &shape, TIDE_INT64, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, offsets));
    memset(tide_tensor_data(offsets), 0, (size_t)offsets->numel * sizeof(int64_t));

    size_t item_size = tide_dtype_size(x->dtype);
    for (size_t k = 0; k < indices.count; k++) {
        tide_tensor *index = indices.items[k];
        TIDE_TRY(tide_cpu_require(&index, pool, TIDE_INT64, TIDE_ROW_MAJOR));
        TIDE_TRY(check_positions(index, x->shape.dims[k], from_end));
        tide_walk_begin(walk, &shape);
        tide_walk_add_tensor(walk, offsets);
        tide_walk_add_tensor(walk, index);
        tide_walk_merge(walk);
        tide_walk_parallel(walk, add_offsets, &(axis){x->shape.dims[k], x->strides[k] * (int64_t)item_size});
    }

    int64_t x_strides[TIDE_MAX_DIMS] = {0}, offset_strides[TIDE_MAX_DIMS] = {0};
    memcpy(offset_strides, offsets->strides, (size_t)shape.rank * sizeof(int64_t));
    for (int dim = (int)indices.count; dim < x->shape.rank; dim++) {
        x_strides[shape.rank] = x->strides[dim];
        shape.dims[shape.rank++] = x->shape.dims[dim];
    }
    tide_walk_begin(walk, &shape);
    tide_walk_add(walk, tide_tensor_data(x), x_strides, item_size);
    tide_walk_add(walk, tide_tensor_data(offsets), offset_strides, sizeof(int64_t));
    return TIDE_OK;
}

/* Moving elements ---------------------------------------------------------------------------- */

/* Applies to `count` elements with steps in bytes; the target's step may be 0. */
typedef void transfer(tide_dtype dtype, char *target, int64_t target_step, const char *source,
                      int64_t source_step, int64_t count);

static void assign(tide_dtype dtype, char *target, int64_t target_step, const char *source,
                   int64_t source_step, int64_t count)
{
    if (count == 1 && tide_dtype_size(dtype) == 4)
        memcpy(target, source, 4);
    else
        tide_convert(target, dtype, target_step, source, dtype, source_step, count);
}

static void add(tide_dtype dtype, char *target, int64_t target_step, const char *source, int64_t source_step,
                int64_t count)
{
    tide_dtype wide = tide_dtype_is_floating(dtype) ? TIDE_FLOAT64 : TIDE_INT64;
    for (int64_t i = 0; i < count; i++, target += target_step, source += source_step) {
        if (dtype == TIDE_FLOAT32) {
            *(float *)target += *(const float *)source;
            continue;
        }
        union {
            double real;
            int64_t integer;
        } sum, term;
        tide_convert(&sum, wide, 0, target, dtype, 0, 1);
        tide_convert(&term, wide, 0, source, dtype, 0, 1);
        if (wide == TIDE_FLOAT64)
            sum.real += term.real;
        else
            sum.integer += term.integer;
        tide_convert(target, dtype, 0, &sum, wide, 0, 1);
    }
}

typedef struct movement {
    tide_dtype dtype;
    transfer *write; /* NULL to read the addressed part */
} movement;

/* The arrays are walk_addressed's two, and the other side. A row with one offset moves at once. */
static void move_row(void *context, char *const *data, const int64_t *steps, int64_t length)
{
    const movement *m = context;
    int64_t run = steps[1] == 0 ? length : 1;
    for (int64_t i = 0; i < length; i += run) {
        char *addressed = data[0] + i * steps[0] + *(const int64_t *)(data[1] + i * steps[1]);
        char *other = data[2] + i * steps[2];
        if (m->write)
            m->write(m->dtype, addressed, steps[0], other, steps[2], run);
        else
            assign(m->dtype, other, steps[2], addressed, steps[0], run);
    }
}

static tide_status take_addressed(tide_call *call, tide_pool *pool, tide_tensors indices, bool from_end)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_walk walk;
    TIDE_TRY(walk_addressed(&walk, x, indices, from_end, pool));
    tide_walk_add_tensor(&walk, call->results.tensors[0]);
    tide_walk_merge(&walk);
    tide_walk_parallel(&walk, move_row, &(movement){x->dtype, NULL});
    return TIDE_OK;
}

static tide_status take(tide_call *call, tide_pool *pool)
{
    return take_addressed(call, pool, call->args[1].tensors, call->args[2].integer);
}

static tide_status look_up(tide_call *call, tide_pool *pool)
{
    return take_addressed(call, pool, tide_value_tensors(&call->args[1]), false);
}

/* On one thread, as positions may repeat. */
static tide_status put(tide_call *call, tide_pool *pool)
{
    tide_tensor *result = call->results.tensors[0];
    tide_walk walk;
    TIDE_TRY(walk_addressed(&walk, result, call->args[1].tensors, call->args[4].integer, pool));
    tide_walk_add_tensor(&walk, call->args[2].tensor);
    tide_walk_merge(&walk);
    tide_cpu_copy(result, call->args[0].tensor);
    tide_walk_range(&walk, 0, walk.numel, move_row,
                    &(movement){result->dtype, call->args[3].integer ? add : assign});
    return TIDE_OK;
}

TIDE_CPU_KERNEL(take_at, take);
TIDE_CPU_KERNEL(look_up, look_up);
TIDE_CPU_KERNEL(put, put);

/* Restriding --------------------------------------------------------------------------------- */

static void add_row(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    add(*(const tide_dtype *)context, data[0], steps[0], data[1], steps[1], count);
}

static tide_tensor placed(const tide_tensor *like, const tide_value *strides_and_offset)
{
    tide_tensor place = {.dtype = like->dtype,
                         .offset = strides_and_offset[1].integer,
                         .numel = like->numel,
                         .shape = like->shape};
    for (int dim = 0; dim < like->shape.rank; dim++)
        place.strides[dim] = strides_and_offset[0].ints.items[dim];
    return place;
}

static tide_status restride(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0], *memory;
    tide_tensor from = placed(x, &call->args[1]), to = placed(result, &call->args[4]);
    int64_t span = tide_max(from.offset + tide_tensor_span(&from), to.offset + tide_tensor_span(&to));
    TIDE_TRY(tide_tensor_empty(&memory, TIDE_SHAPE(span), x->dtype, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, memory));
    memset(tide_tensor_data(memory), 0, memory->storage->bytes);
    from.storage = to.storage = memory->storage;

    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    tide_walk_add_tensor(&walk, &from);
    tide_walk_add_tensor(&walk, x);
    tide_walk_optimise(&walk);
    tide_walk_range(&walk, 0, walk.numel, add_row, &x->dtype);
    tide_cpu_copy(result, &to);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(restride, restride);

/* Reading and writing elements at computed places. */
#include <math.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "backends/cpu/walk.h"
#include "core/half.h"
#include "ops/indexing.h"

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

/* Row tasks for walk_addressed's two arrays and a third, the other side. Most rows either have one
 * offset, and move a slice, or step only through offsets; the contiguous slice gets a loop that
 * can be vectorised. `statement` combines `*addressed` and `*other`. */
#define MOVER(name, T, statement) \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) \
    { \
        (void)context; \
        typedef T item; \
        char *const first = data[0], *const offsets = data[1], *const side = data[2]; \
        const int64_t step = steps[0], offset_step = steps[1], side_step = steps[2]; \
        if (offset_step == 0 && step == sizeof(item) && side_step == sizeof(item)) { \
            item *addressed = (item *)(first + *(const int64_t *)offsets), *other = (item *)side; \
            for (int64_t i = 0; i < count; i++, addressed++, other++) \
                statement; \
            return; \
        } \
        for (int64_t i = 0; i < count; i++) { \
            item *addressed = (item *)(first + i * step + *(const int64_t *)(offsets + i * offset_step)); \
            item *other = (item *)(side + i * side_step); \
            statement; \
        } \
    }

/* Integers wrap the same with or without a sign, and a copy needs only the size. */
#define MOVERS_BY_SIZE(name, statement) \
    MOVER(name##_8, uint8_t, statement) \
    MOVER(name##_16, uint16_t, statement) \
    MOVER(name##_32, uint32_t, statement) \
    MOVER(name##_64, uint64_t, statement) \
    static tide_row_task *name(tide_dtype dtype) \
    { \
        static tide_row_task *const tasks[] = { \
            [1] = name##_8, [2] = name##_16, [4] = name##_32, [8] = name##_64}; \
        return tasks[tide_dtype_size(dtype)]; \
    }

MOVERS_BY_SIZE(reader, *other = *addressed)
MOVERS_BY_SIZE(writer, *addressed = *other)
MOVERS_BY_SIZE(integer_adder, *addressed += *other)
MOVER(add_bool, uint8_t, *addressed |= *other)
MOVER(add_float16, uint16_t,
      *addressed = tide_float_to_float16(tide_float16_to_float(*addressed) + tide_float16_to_float(*other)))
MOVER(add_bfloat16, uint16_t,
      *addressed = tide_float_to_bfloat16(tide_bfloat16_to_float(*addressed) +
                                          tide_bfloat16_to_float(*other)))
MOVER(add_float32, float, *addressed += *other)
MOVER(add_float64, double, *addressed += *other)

static tide_row_task *adder(tide_dtype dtype)
{
    static tide_row_task *const tasks[TIDE_DTYPE_COUNT] = {
        [TIDE_BOOL] = add_bool,       [TIDE_FLOAT16] = add_float16, [TIDE_BFLOAT16] = add_bfloat16,
        [TIDE_FLOAT32] = add_float32, [TIDE_FLOAT64] = add_float64,
    };
    return tasks[dtype] ? tasks[dtype] : integer_adder(dtype);
}

/* A NaN wins, and stays. */
#define MERGERS(name, T, Factor, is_nan) \
    MOVER(multiply_##name, Factor, *addressed *= *other) \
    MOVER(raise_##name, T, *addressed = *other > *addressed || (is_nan) ? *other : *addressed) \
    MOVER(lower_##name, T, *addressed = *other < *addressed || (is_nan) ? *other : *addressed) \
    static tide_row_task *const name##_mergers[] = {[TIDE_MERGE_PROD] = multiply_##name, \
                                                    [TIDE_MERGE_AMAX] = raise_##name, \
                                                    [TIDE_MERGE_AMIN] = lower_##name}

MERGERS(float32, float, float, isnan(*other));
MERGERS(float64, double, double, isnan(*other));
MERGERS(int64, int64_t, uint64_t, false);

static tide_status take_addressed(tide_call *call, tide_pool *pool, tide_tensors indices, bool from_end)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_walk walk;
    TIDE_TRY(walk_addressed(&walk, x, indices, from_end, pool));
    tide_walk_add_tensor(&walk, call->results.tensors[0]);
    tide_walk_merge(&walk);
    tide_walk_parallel(&walk, reader(x->dtype), NULL);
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
static tide_status put_with(tide_call *call, tide_pool *pool, tide_row_task *mover, bool from_end)
{
    tide_tensor *result = call->results.tensors[0];
    tide_walk walk;
    TIDE_TRY(walk_addressed(&walk, result, call->args[1].tensors, from_end, pool));
    tide_walk_add_tensor(&walk, call->args[2].tensor);
    tide_walk_merge(&walk);
    tide_cpu_copy(result, call->args[0].tensor);
    tide_walk_range(&walk, 0, walk.numel, mover, NULL);
    return TIDE_OK;
}

static tide_status put(tide_call *call, tide_pool *pool)
{
    tide_dtype dtype = call->args[0].tensor->dtype;
    return put_with(call, pool, call->args[3].integer ? adder(dtype) : writer(dtype), call->args[4].integer);
}

static tide_status put_reduce(tide_call *call, tide_pool *pool)
{
    static tide_row_task *const *const mergers[TIDE_DTYPE_COUNT] = {
        [TIDE_INT64] = int64_mergers, [TIDE_FLOAT32] = float32_mergers, [TIDE_FLOAT64] = float64_mergers};
    return put_with(call, pool, mergers[call->args[0].tensor->dtype][call->args[3].integer], false);
}

TIDE_CPU_KERNEL(take_at, take);
TIDE_CPU_KERNEL(look_up, look_up);
TIDE_CPU_KERNEL(put, put);
TIDE_CPU_KERNEL(put_reduce, put_reduce);

/* Restriding --------------------------------------------------------------------------------- */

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

    static const int64_t no_offset, repeated[TIDE_MAX_DIMS];
    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    tide_walk_add_tensor(&walk, &from);
    tide_walk_add(&walk, &no_offset, repeated, 0);
    tide_walk_add_tensor(&walk, x);
    tide_walk_optimise(&walk);
    tide_walk_range(&walk, 0, walk.numel, adder(x->dtype), NULL);
    tide_cpu_copy(result, &to);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(restride, restride);

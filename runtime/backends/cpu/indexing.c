/* Reading and writing elements at computed places. */
#include <math.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "core/half.h"
#include "core/walk.h"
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

typedef struct range_check {
    const uint64_t *positions;
    uint64_t last;
    atomic_bool has_failed;
} range_check;

/* An offset is in range if neither it nor the room after it is negative, which can be vectorised. */
static void check_range(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    range_check *check = context;
    uint64_t signs = 0;
    for (int64_t i = begin; i < end; i++) {
        uint64_t offset = check->positions[i] - TIDE_INDEX_BASE;
        signs |= offset | (check->last - offset);
    }
    if (signs >> 63)
        check->has_failed = true;
}

/* Whether all are in range without counting from the end. */
static bool are_plain(const tide_tensor *index, int64_t size)
{
    range_check check = {.positions = tide_tensor_data(index), .last = (uint64_t)size - 1};
    tide_parallel_for(index->numel, TIDE_GRAIN, check_range, &check);
    return !check.has_failed;
}

/* An element's place along the addressed dims is its byte offset plus its position times `step`.
 * The largest index serves as those positions if it can, so that gather and scatter need no offsets
 * as large as their data. */
typedef struct addresses {
    tide_tensor *offsets, *positions;
    int64_t step;
} addresses;

static tide_status add_to_offsets(addresses *to, tide_tensor *index, axis along, tide_pool *pool)
{
    const tide_tensor *so_far = to->offsets;
    tide_shape shape = so_far->shape;
    tide_shape_broadcast(&shape, &index->shape);
    if (!tide_shape_equal(&shape, &so_far->shape)) {
        TIDE_TRY(tide_tensor_empty(&to->offsets, &shape, TIDE_INT64, TIDE_CPU));
        TIDE_TRY(tide_pool_add(pool, to->offsets));
        tide_cpu_copy(to->offsets, so_far);
    }
    tide_walk walk;
    tide_walk_begin(&walk, &shape);
    tide_walk_add_tensor(&walk, to->offsets);
    tide_walk_add_tensor(&walk, index);
    tide_walk_merge(&walk);
    tide_walk_parallel(&walk, add_offsets, &along);
    return TIDE_OK;
}

/* Checks every position, so that nothing is written before a bad one is found. */
static tide_status find_addresses(addresses *out, const tide_tensor *x, tide_tensors indices, bool from_end,
                                  tide_pool *pool)
{
    tide_tensor *zero;
    TIDE_TRY(tide_tensor_empty(&zero, TIDE_SCALAR_SHAPE, TIDE_INT64, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, zero));
    *(int64_t *)tide_tensor_data(zero) = 0;
    *out = (addresses){zero, zero, 0};

    size_t largest = 0;
    for (size_t k = 0; k < indices.count; k++)
        largest = indices.items[k]->numel > indices.items[largest]->numel ? k : largest;
    for (size_t k = 0; k < indices.count; k++) {
        tide_tensor *index = indices.items[k];
        axis along = {x->shape.dims[k], x->strides[k] * (int64_t)tide_dtype_size(x->dtype)};
        TIDE_TRY(tide_cpu_require(&index, pool, TIDE_INT64, TIDE_ROW_MAJOR));
        if (k == largest && are_plain(index, along.size)) {
            out->positions = index;
            out->step = along.step;
        } else {
            TIDE_TRY(check_positions(index, along.size, from_end));
            TIDE_TRY(add_to_offsets(out, index, along, pool));
        }
    }
    return TIDE_OK;
}

/* Moving elements ---------------------------------------------------------------------------- */

/* The arrays of a walk over the addressed part of a tensor. The first only sets the order; WHOLE is
 * the tensor along the dims that come whole; OTHER is what is read or written in exchange. */
enum { ORDER, WHOLE, OFFSETS, POSITIONS, OTHER };

static void add_addresses(tide_walk *walk, const tide_tensor *array, int index_rank)
{
    int64_t strides[TIDE_MAX_DIMS] = {0};
    tide_tensor_broadcast_strides(strides, array, index_rank);
    tide_walk_add(walk, tide_tensor_data(array), strides, sizeof(int64_t));
}

/* In the order of `x`'s memory, as far as the indices allow. Their own order stays row-major. */
static void walk_addressed(tide_walk *walk, const tide_tensor *x, size_t index_count, const addresses *at,
                           const tide_tensor *other)
{
    tide_shape shape = at->offsets->shape;
    tide_shape_broadcast(&shape, &at->positions->shape);
    int index_rank = shape.rank;
    int64_t order[TIDE_MAX_DIMS], whole[TIDE_MAX_DIMS] = {0};
    for (int dim = (int)index_count; dim < x->shape.rank; dim++) {
        whole[shape.rank] = x->strides[dim];
        shape.dims[shape.rank++] = x->shape.dims[dim];
    }
    tide_strides_for_addressed(order, &shape, x, index_count);
    tide_walk_begin(walk, &shape);
    tide_walk_add(walk, tide_tensor_data(x), order, 1);
    tide_walk_add(walk, tide_tensor_data(x), whole, tide_dtype_size(x->dtype));
    add_addresses(walk, at->offsets, index_rank);
    add_addresses(walk, at->positions, index_rank);
    tide_walk_add_tensor(walk, other);
    tide_walk_optimise(walk);
}

#define INTEGER_AT(address) (*(const int64_t *)(address))

/* A row task for that walk, whose context is the `addresses`. `statement` combines `*addressed` and
 * `*other`. The first loop moves a contiguous slice, and the second follows one index along a row. */
#define MOVER(name, T, statement) \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) \
    { \
        typedef T item; \
        const int64_t scale = ((const addresses *)context)->step, side_step = steps[OTHER]; \
        const int64_t step = steps[WHOLE], offset_step = steps[OFFSETS], position_step = steps[POSITIONS]; \
        char *first = data[WHOLE], *offset = data[OFFSETS], *position = data[POSITIONS], \
             *side = data[OTHER]; \
        if (offset_step == 0 && position_step == 0 && step == sizeof(item) && side_step == sizeof(item)) { \
            first += INTEGER_AT(offset) + (INTEGER_AT(position) - TIDE_INDEX_BASE) * scale; \
            item *addressed = (item *)first, *other = (item *)side; \
            for (int64_t i = 0; i < count; i++, addressed++, other++) \
                statement; \
        } else if (offset_step == 0 && step == 0) { \
            first += INTEGER_AT(offset); \
            for (int64_t i = 0; i < count; i++, position += position_step, side += side_step) { \
                item *addressed = (item *)(first + (INTEGER_AT(position) - TIDE_INDEX_BASE) * scale); \
                item *other = (item *)side; \
                statement; \
            } \
        } else { \
            for (int64_t i = 0; i < count; i++, offset += offset_step, position += position_step) { \
                int64_t place = INTEGER_AT(offset) + (INTEGER_AT(position) - TIDE_INDEX_BASE) * scale; \
                item *addressed = (item *)(first + i * step + place), \
                     *other = (item *)(side + i * side_step); \
                statement; \
            } \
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
    MOVER(raise_##name, T, *addressed = (is_nan) ? *other : (*other > *addressed ? *other : *addressed)) \
    MOVER(lower_##name, T, *addressed = (is_nan) ? *other : (*other < *addressed ? *other : *addressed)) \
    static tide_row_task *const name##_mergers[] = {[TIDE_MERGE_PROD] = multiply_##name, \
                                                    [TIDE_MERGE_AMAX] = raise_##name, \
                                                    [TIDE_MERGE_AMIN] = lower_##name}

MERGERS(float32, float, float, isnan(*other));
MERGERS(float64, double, double, isnan(*other));
MERGERS(int64, int64_t, uint64_t, false);

static tide_status take_addressed(tide_call *call, tide_pool *pool, tide_tensors indices, bool from_end)
{
    const tide_tensor *x = call->args[0].tensor;
    addresses at;
    TIDE_TRY(find_addresses(&at, x, indices, from_end, pool));
    tide_walk walk;
    walk_addressed(&walk, x, indices.count, &at, call->results.tensors[0]);
    tide_walk_parallel(&walk, reader(x->dtype), &at);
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

typedef struct shared_put {
    tide_walk walk;
    addresses at;
    tide_row_task *mover;
    int dim; /* of the walk, which the threads share out */
} shared_put;

static void put_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    shared_put *p = context;
    tide_walk share = p->walk;
    share.sizes[p->dim] = end - begin;
    for (int array = 0; array < share.array_count; array++)
        share.data[array] += begin * share.steps[p->dim][array];
    tide_walk_range(&share, 0, share.numel / p->walk.sizes[p->dim] * (end - begin), p->mover, &p->at);
}

/* Positions may repeat, so threads can share out only a dim that comes whole. */
static tide_status put_with(tide_call *call, tide_pool *pool, tide_row_task *mover, bool from_end)
{
    tide_tensor *result = call->results.tensors[0];
    tide_tensors indices = call->args[1].tensors;
    shared_put p = {.mover = mover};
    TIDE_TRY(find_addresses(&p.at, result, indices, from_end, pool));
    tide_cpu_copy(result, call->args[0].tensor);
    walk_addressed(&p.walk, result, indices.count, &p.at, call->args[2].tensor);
    if (p.walk.numel == 0)
        return TIDE_OK;
    enum { SHORTEST_SHARE_OF_A_ROW = 64 };
    for (p.dim = p.walk.rank - 1; p.dim > 0 && p.walk.steps[p.dim][WHOLE] == 0;)
        p.dim--;
    int64_t size = p.walk.sizes[p.dim], grain = tide_ceil_div(TIDE_GRAIN, p.walk.numel / size);
    if (p.dim == 0)
        grain = p.walk.steps[0][WHOLE] != 0 ? tide_max(grain, SHORTEST_SHARE_OF_A_ROW) : size;
    tide_parallel_for(size, grain, put_share, &p);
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

    static const int64_t zero, repeated[TIDE_MAX_DIMS];
    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    for (int array = ORDER; array <= WHOLE; array++)
        tide_walk_add_tensor(&walk, &from);
    for (int array = OFFSETS; array <= POSITIONS; array++)
        tide_walk_add(&walk, &zero, repeated, 0);
    tide_walk_add_tensor(&walk, x);
    tide_walk_optimise(&walk);
    tide_walk_range(&walk, 0, walk.numel, adder(x->dtype), &(addresses){0});
    tide_cpu_copy(result, &to);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(restride, restride);

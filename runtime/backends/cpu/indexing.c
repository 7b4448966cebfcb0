/* Reading and writing elements at computed places. */
#include <math.h>

#include "backends/cpu/addresses.h"
#include "backends/cpu/convert.h"
#include "core/half.h"
#include "core/walk.h"
#include "ops/indexing.h"

enum {
    SLICE = 8,     /* the shortest that is worth a call */
    LONG_ROW = 64, /* the shortest share of a row that is worth a thread */
};

/* Moving elements ---------------------------------------------------------------------------- */

/* The arrays of a walk over the addressed part of a tensor. WHOLE is the tensor along the dims that come
 * whole, and OTHER is what is read or written in exchange. Two have only steps: ORDER sets the order, and
 * APART moves along the dims where addresses cannot repeat. */
enum { ORDER, WHOLE, OFFSETS, POSITIONS, OTHER, APART };

static void add_addresses(tide_walk *walk, const tide_tensor *array, int index_rank)
{
    int64_t strides[TIDE_MAX_DIMS] = {0};
    tide_tensor_broadcast_strides(strides, array, index_rank);
    tide_walk_add(walk, tide_tensor_data(array), strides, sizeof(int64_t));
}

/* Reading goes in the order of the result. Writing goes in that of `x`'s memory, as far as the indices allow:
 * where addresses may repeat, the last in row-major order must come last. */
static void walk_addressed(tide_walk *walk, const tide_tensor *x, size_t index_count,
                           const tide_addresses *at, const tide_tensor *other, bool is_put)
{
    tide_shape shape = at->offsets->shape;
    tide_shape_broadcast(&shape, &at->positions->shape);
    int index_rank = shape.rank, repeating_dims = 0;
    int64_t order[TIDE_MAX_DIMS], whole[TIDE_MAX_DIMS] = {0}, apart[TIDE_MAX_DIMS];
    for (int dim = 0; dim < index_rank; dim++) {
        apart[dim] = at->distinct >> (index_rank - 1 - dim) & 1;
        repeating_dims += !apart[dim] && shape.dims[dim] > 1;
    }
    for (int dim = (int)index_count; dim < x->shape.rank; dim++) {
        whole[shape.rank] = apart[shape.rank] = x->strides[dim];
        shape.dims[shape.rank++] = x->shape.dims[dim];
    }
    const int64_t *model = is_put ? NULL : other->strides;
    if (is_put && repeating_dims <= 1 && tide_shape_equal(&shape, &at->positions->shape))
        model = at->positions->strides;
    if (!model)
        tide_strides_for_addressed(order, &shape, x, index_count);
    tide_walk_begin(walk, &shape);
    tide_walk_add(walk, tide_tensor_data(x), model ? model : order, 1);
    tide_walk_add(walk, tide_tensor_data(x), whole, tide_dtype_size(x->dtype));
    add_addresses(walk, at->offsets, index_rank);
    add_addresses(walk, at->positions, index_rank);
    tide_walk_add_tensor(walk, other);
    if (is_put)
        tide_walk_add(walk, tide_tensor_data(x), apart, 1);
    tide_walk_optimise(walk);
}

/* Whether each of that walk's rows lies at one address. */
static bool has_slices(const tide_walk *walk)
{
    return walk->steps[0][OFFSETS] == 0 && walk->steps[0][POSITIONS] == 0 && walk->sizes[0] >= SLICE;
}

#define INTEGER_AT(address) (*(const int64_t *)(address))

/* A row task for that walk, whose context is the `tide_addresses`. `statement` combines `*addressed` and
 * `*other`. The first loop moves a contiguous slice, and the second follows one index along a row. */
#define MOVER(name, T, statement) \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) \
    { \
        typedef T item; \
        const int64_t scale = ((const tide_addresses *)context)->step, side_step = steps[OTHER]; \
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
            _Pragma("GCC unroll 4") \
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

#define READER(name, T) \
    static void name(void *context, char *const *data, const int64_t *steps, int64_t count) \
    { \
        tide_addresses *at = context; \
        const uint64_t size = (uint64_t)at->size; \
        const int64_t scale = at->step, step = steps[WHOLE], side_step = steps[OTHER]; \
        const int64_t offset_step = steps[OFFSETS], position_step = steps[POSITIONS]; \
        char *first = data[WHOLE], *offsets = data[OFFSETS], *positions = data[POSITIONS], \
             *side = data[OTHER]; \
        int64_t i = 0; \
        if (offset_step == 0 && step == 0 && position_step == sizeof(int64_t) && side_step == sizeof(T)) { \
            first += INTEGER_AT(offsets); \
            _Pragma("GCC unroll 4") \
            for (; i < count; i++) { \
                uint64_t place = ((const uint64_t *)positions)[i] - TIDE_INDEX_BASE; \
                if (place >= size) \
                    break; \
                ((T *)side)[i] = *(const T *)(first + (int64_t)place * scale); \
            } \
        } \
        for (; i < count; i++) { \
            uint64_t place = (uint64_t)INTEGER_AT(positions + i * position_step) - TIDE_INDEX_BASE; \
            if (place >= size) { \
                at->has_strays = true; \
                return; \
            } \
            int64_t offset = INTEGER_AT(offsets + i * offset_step) + (int64_t)place * scale; \
            *(T *)(side + i * side_step) = *(const T *)(first + i * step + offset); \
        } \
    }

READER(read_8, uint8_t)
READER(read_16, uint16_t)
READER(read_32, uint32_t)
READER(read_64, uint64_t)

/* A row that lies within one addressed slice is a plain copy. */
static void read_slice(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    tide_addresses *at = context;
    uint64_t place = (uint64_t)INTEGER_AT(data[POSITIONS]) - TIDE_INDEX_BASE;
    if (place >= (uint64_t)at->size)
        at->has_strays = true;
    else
        tide_convert(data[OTHER], at->dtype, steps[OTHER],
                     data[WHOLE] + INTEGER_AT(data[OFFSETS]) + (int64_t)place * at->step, at->dtype,
                     steps[WHOLE], count);
}

static void read_all(tide_tensor *result, const tide_tensor *x, size_t index_count, tide_addresses *at)
{
    static tide_row_task *const readers[] = {[1] = read_8, [2] = read_16, [4] = read_32, [8] = read_64};
    tide_walk walk;
    walk_addressed(&walk, x, index_count, at, result, false);
    tide_walk_parallel(&walk, has_slices(&walk) ? read_slice : readers[tide_dtype_size(x->dtype)], at);
}

static tide_status take_addressed(tide_call *call, tide_pool *pool, tide_tensors indices, bool from_end)
{
    const tide_tensor *x = call->args[0].tensor;
    tide_addresses at;
    TIDE_TRY(tide_find_addresses(&at, x, indices, from_end, TIDE_TO_TRY_READING, pool));
    read_all(call->results.tensors[0], x, indices.count, &at);
    if (at.has_strays) {
        TIDE_TRY(tide_find_addresses(&at, x, indices, from_end, TIDE_TO_READ, pool));
        read_all(call->results.tensors[0], x, indices.count, &at);
    }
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
    tide_addresses at;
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

typedef struct owner {
    shared_put *put;
    int64_t begin, end; /* of its positions, counted from 0 */
} owner;

static void put_if_owned(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    const owner *o = context;
    int64_t place = INTEGER_AT(data[POSITIONS]) - TIDE_INDEX_BASE;
    if (place >= o->begin && place < o->end)
        o->put->mover(&o->put->at, data, steps, count);
}

static void put_owned(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    shared_put *p = context;
    tide_walk_range(&p->walk, 0, p->walk.numel, put_if_owned, &(owner){p, begin, end});
}

/* Whether no owner of an even range of positions would get over one and a half shares of the work. */
static bool is_spread_evenly(const tide_addresses *at, int workers)
{
    const int64_t *positions = tide_tensor_data(at->positions), count = at->positions->numel;
    const int64_t range = tide_ceil_div(at->size, workers);
    int64_t owned[TIDE_MAX_THREADS] = {0}, most = 0;
    for (int64_t i = 0; i < count; i++)
        most = tide_max(most, ++owned[(positions[i] - TIDE_INDEX_BASE) / range]);
    return 2 * most * workers <= 3 * count;
}

/* Threads can share out a dim along which addresses do not repeat, or else the positions. Those are better
 * than a row, whose parts would be prefetched by the wrong threads. */
static void put_all(shared_put *p)
{
    const tide_walk *walk = &p->walk;
    if (walk->numel == 0)
        return;
    for (p->dim = walk->rank - 1; p->dim > 0 && walk->steps[p->dim][APART] == 0;)
        p->dim--;
    int64_t size = walk->sizes[p->dim], grain = tide_ceil_div(TIDE_GRAIN, walk->numel / size);
    if (p->dim == 0)
        grain = walk->steps[0][APART] != 0 ? tide_max(grain, LONG_ROW) : size;
    int owners = (int)tide_min(tide_workers_for(walk->numel, TIDE_GRAIN), p->at.size);
    if (p->dim == 0 && owners > 1 && has_slices(walk) && is_spread_evenly(&p->at, owners))
        tide_run_workers(owners, p->at.size, put_owned, p);
    else
        tide_parallel_for(size, grain, put_share, p);
}

static tide_status put_with(tide_call *call, tide_pool *pool, tide_row_task *mover, bool from_end)
{
    tide_tensor *result = call->results.tensors[0];
    tide_tensors indices = call->args[1].tensors;
    shared_put p = {.mover = mover};
    TIDE_TRY(tide_find_addresses(&p.at, result, indices, from_end, TIDE_TO_WRITE, pool));
    tide_cpu_copy(result, call->args[0].tensor);
    walk_addressed(&p.walk, result, indices.count, &p.at, call->args[2].tensor, true);
    put_all(&p);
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

/* Marks the dims whose one step is longer than all the other dims' steps together. */
static void find_apart(int64_t *apart, const tide_tensor *place)
{
    int64_t span = tide_tensor_span(place);
    for (int dim = 0; dim < place->shape.rank; dim++)
        apart[dim] = place->strides[dim] * place->shape.dims[dim] >= span ? place->strides[dim] : 0;
}

/* In the order of `x`, as going by the place's would read back each sum while it is still being stored. */
static void add_at_place(const tide_tensor *place, const tide_tensor *x)
{
    static const int64_t zero, repeated[TIDE_MAX_DIMS];
    int64_t apart[TIDE_MAX_DIMS];
    find_apart(apart, place);
    shared_put p = {.mover = adder(x->dtype)};
    tide_walk_begin(&p.walk, &x->shape);
    tide_walk_add_tensor(&p.walk, tide_tensor_is_gapless(x) ? x : place);
    tide_walk_add_tensor(&p.walk, place);
    for (int array = OFFSETS; array <= POSITIONS; array++)
        tide_walk_add(&p.walk, &zero, repeated, 0);
    tide_walk_add_tensor(&p.walk, x);
    tide_walk_add(&p.walk, tide_tensor_data(place), apart, 1);
    tide_walk_optimise(&p.walk);
    put_all(&p);
}

static tide_status restride(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0], *memory;
    tide_tensor from = tide_placed(x, &call->args[1]), to = tide_placed(result, &call->args[4]);
    int64_t span = tide_max(from.offset + tide_tensor_span(&from), to.offset + tide_tensor_span(&to));
    TIDE_TRY(tide_tensor_empty(&memory, TIDE_SHAPE(span), x->dtype, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, memory));
    tide_cpu_fill(memory, (tide_value){TIDE_VALUE_INT, .integer = 0});
    from.storage = to.storage = memory->storage;
    add_at_place(&from, x);
    tide_cpu_copy(result, &to);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(restride, restride);

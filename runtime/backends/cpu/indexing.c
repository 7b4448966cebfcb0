/* Reading and writing elements at computed places. */
#include <math.h>

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "core/half.h"
#include "core/isa.h"
#include "core/walk.h"
#include "ops/indexing.h"

enum {
    SLICE = 8,     /* the shortest that is worth a call */
    LONG_ROW = 64, /* the shortest share of a row that is worth a thread */
};

/* From positions to byte offsets ------------------------------------------------------------- */

static tide_status check_positions(const tide_tensor *index, int64_t size, bool from_end)
{
    const int64_t *positions = tide_tensor_data(index);
    for (int64_t i = 0; i < index->numel; i++) {
        int64_t position = positions[i];
        bool fits = position < 0 ? from_end && position >= -size
                                 : position >= TIDE_INDEX_BASE && position - TIDE_INDEX_BASE < size;
        TIDE_REQUIRE(fits, TIDE_BAD_POSITION, position, i + 1, size);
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
#define DEFINE_RANGE_CHECK(isa, target, ...) \
    target static void check_range_##isa(void *context, int64_t begin, int64_t end, int worker) \
    { \
        (void)worker; \
        range_check *check = context; \
        uint64_t signs = 0; \
        for (int64_t i = begin; i < end; i++) { \
            uint64_t offset = check->positions[i] - TIDE_INDEX_BASE; \
            signs |= offset | (check->last - offset); \
        } \
        if (signs >> 63) \
            check->has_failed = true; \
    }
#define LIST_RANGE_CHECK(isa, ...) [isa] = check_range_##isa,

TIDE_EACH_ISA(DEFINE_RANGE_CHECK, )

static tide_task *const range_checks[TIDE_ISA_COUNT] = {TIDE_EACH_ISA(LIST_RANGE_CHECK, )};

/* Whether all are in range without counting from the end. */
static bool are_plain(const tide_tensor *index, int64_t size)
{
    range_check check = {.positions = tide_tensor_data(index), .last = (uint64_t)size - 1};
    tide_parallel_for(index->numel, TIDE_GRAIN, range_checks[tide_get_isa()], &check);
    return !check.has_failed;
}

/* An element's place along the addressed dims is its byte offset plus its position times `step`.
 * The largest index serves as those positions if it can, so that gather and scatter need no offsets
 * as large as their data. */
typedef struct addresses {
    tide_tensor *offsets, *positions;
    int64_t step, size;     /* along the dim that the positions address */
    tide_dtype dtype;       /* of the elements */
    atomic_bool has_strays; /* reading met a position that is not plainly in range */
    /* The indices' dims, as bits counted from the last, along which no two addresses are the same. */
    unsigned distinct;
} addresses;

/* The bit of the only dim along which `index` varies, if it rises all the way; otherwise 0. */
static unsigned rising_dim(const tide_tensor *index)
{
    const int64_t *positions = tide_tensor_data(index);
    int dim = 0;
    while (dim < index->shape.rank && index->shape.dims[dim] != index->numel)
        dim++;
    bool rises = dim < index->shape.rank && index->numel > 1 && positions[0] >= 0;
    for (int64_t i = 1; rises && i < index->numel; i++)
        rises = positions[i] > positions[i - 1];
    return rises ? 1u << (index->shape.rank - 1 - dim) : 0;
}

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

static tide_status make_integer(tide_tensor **out, int64_t value, tide_pool *pool)
{
    TIDE_TRY(tide_tensor_empty(out, TIDE_SCALAR_SHAPE, TIDE_INT64, TIDE_CPU));
    *(int64_t *)tide_tensor_data(*out) = value;
    return tide_pool_add(pool, *out);
}

/* Writing checks every position first, so that nothing is changed before a bad one is found. Reading tries
 * without that pass over the largest index, and checks as it goes. */
typedef enum purpose { TO_WRITE, TO_READ, TO_TRY_READING } purpose;

static tide_status find_addresses(addresses *out, const tide_tensor *x, tide_tensors indices, bool from_end,
                                  purpose aim, tide_pool *pool)
{
    bool is_put = aim == TO_WRITE;
    *out = (addresses){.size = 1, .dtype = x->dtype};
    TIDE_TRY(make_integer(&out->offsets, 0, pool));
    TIDE_TRY(make_integer(&out->positions, TIDE_INDEX_BASE, pool));

    size_t largest = 0;
    for (size_t k = 0; k < indices.count; k++)
        largest = indices.items[k]->numel > indices.items[largest]->numel ? k : largest;
    for (size_t k = 0; k < indices.count; k++) {
        tide_tensor *index = indices.items[k];
        axis along = {x->shape.dims[k], x->strides[k] * (int64_t)tide_dtype_size(x->dtype)};
        if (!is_put || index->dtype != TIDE_INT64 || !tide_tensor_is_gapless(index))
            TIDE_TRY(tide_cpu_require(&index, pool, TIDE_INT64, TIDE_ROW_MAJOR));
        out->distinct |= is_put ? rising_dim(index) : 0;
        if (k == largest && (aim == TO_TRY_READING || are_plain(index, along.size))) {
            out->positions = index;
            out->step = along.step;
            out->size = along.size;
        } else {
            TIDE_TRY(tide_cpu_require(&index, pool, TIDE_INT64, TIDE_ROW_MAJOR));
            TIDE_TRY(check_positions(index, along.size, from_end));
            TIDE_TRY(add_to_offsets(out, index, along, pool));
        }
    }
    return TIDE_OK;
}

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
static void walk_addressed(tide_walk *walk, const tide_tensor *x, size_t index_count, const addresses *at,
                           const tide_tensor *other, bool is_put)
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
        addresses *at = context; \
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
    addresses *at = context;
    uint64_t place = (uint64_t)INTEGER_AT(data[POSITIONS]) - TIDE_INDEX_BASE;
    if (place >= (uint64_t)at->size)
        at->has_strays = true;
    else
        tide_convert(data[OTHER], at->dtype, steps[OTHER],
                     data[WHOLE] + INTEGER_AT(data[OFFSETS]) + (int64_t)place * at->step, at->dtype,
                     steps[WHOLE], count);
}

static void read_all(tide_tensor *result, const tide_tensor *x, size_t index_count, addresses *at)
{
    static tide_row_task *const readers[] = {[1] = read_8, [2] = read_16, [4] = read_32, [8] = read_64};
    tide_walk walk;
    walk_addressed(&walk, x, index_count, at, result, false);
    bool has_slices = walk.steps[0][OFFSETS] == 0 && walk.steps[0][POSITIONS] == 0 && walk.sizes[0] >= SLICE;
    tide_walk_parallel(&walk, has_slices ? read_slice : readers[tide_dtype_size(x->dtype)], at);
}

static tide_status take_addressed(tide_call *call, tide_pool *pool, tide_tensors indices, bool from_end)
{
    const tide_tensor *x = call->args[0].tensor;
    addresses at;
    TIDE_TRY(find_addresses(&at, x, indices, from_end, TO_TRY_READING, pool));
    read_all(call->results.tensors[0], x, indices.count, &at);
    if (at.has_strays) {
        TIDE_TRY(find_addresses(&at, x, indices, from_end, TO_READ, pool));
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

/* Threads can share out only a dim along which addresses do not repeat. */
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
    tide_parallel_for(size, grain, put_share, p);
}

static tide_status put_with(tide_call *call, tide_pool *pool, tide_row_task *mover, bool from_end)
{
    tide_tensor *result = call->results.tensors[0];
    tide_tensors indices = call->args[1].tensors;
    shared_put p = {.mover = mover};
    TIDE_TRY(find_addresses(&p.at, result, indices, from_end, TO_WRITE, pool));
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

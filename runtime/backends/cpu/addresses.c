#include "backends/cpu/addresses.h"

#include "core/isa.h"
#include "core/walk.h"
#include "ops/indexing.h"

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

static tide_status add_to_offsets(tide_addresses *to, tide_tensor *index, axis along, tide_pool *pool)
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

tide_status tide_find_addresses(tide_addresses *out, const tide_tensor *x, tide_tensors indices,
                                bool from_end, tide_purpose aim, tide_pool *pool)
{
    bool is_put = aim == TIDE_TO_WRITE;
    *out = (tide_addresses){.size = 1, .dtype = x->dtype};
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
        if (k == largest && (aim == TIDE_TO_TRY_READING || are_plain(index, along.size))) {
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

/* Finding elements: the extreme along a dim, and the non-zero ones. */
#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "core/walk.h"
#include "ops/reduction.h"

typedef struct search {
    tide_walk lines; /* the result, and the start of each line of the input */
    tide_dtype dtype;
    int64_t length, step;
    bool largest;
} search;

/* A reduction's vector loop finds the stretch of a line that has the answer, and only that is searched. */
enum { STRETCH = 128 };

#define DEFINE_SEARCH(name, T, DTYPE, identity) \
    static int64_t name(const search *s, const char *line) \
    { \
        const tide_reduction *reduction = (s->largest ? TIDE_OP_REF(amax) : TIDE_OP_REF(amin))->reduction; \
        tide_dtype dtype = tide_dtype_for_math(s->dtype); \
        tide_reduction_loop *fold = reduction->loops[tide_get_isa()][tide_loop_type(dtype)].fold; \
        tide_tile tile; \
        T best = reduction->identity; \
        int64_t first = 0, i = 0; \
        for (int64_t done = 0; done < s->length && !s_isnan(best); done += STRETCH) { \
            int64_t count = tide_min(STRETCH, s->length - done); \
            T extreme = reduction->identity; \
            fold(count, &extreme, \
                 tide_load_tile(&tile, dtype, line + done * s->step, s->dtype, s->step, count)); \
            bool stays = s->largest ? extreme <= best : extreme >= best; \
            first = stays ? first : done; \
            best = stays ? best : extreme; \
        } \
        int64_t count = tide_min(STRETCH, s->length - first); \
        const T *items = tide_load_tile(&tile, DTYPE, line + first * s->step, s->dtype, s->step, count); \
        while (i < count - 1 && items[i] != best && !s_isnan(items[i])) \
            i++; \
        return first + i; \
    }

DEFINE_SEARCH(search_reals, double, TIDE_FLOAT64, real_identity)
DEFINE_SEARCH(search_integers, int64_t, TIDE_INT64, integer_identity)

static void search_row(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    const search *s = context;
    for (int64_t i = 0; i < count; i++) {
        const char *line = data[1] + i * steps[1];
        int64_t found = tide_dtype_is_floating(s->dtype) ? search_reals(s, line) : search_integers(s, line);
        *(int64_t *)(data[0] + i * steps[0]) = found + TIDE_INDEX_BASE;
    }
}

/* Short or strided lines advance together, one to a lane. `items` are at `position` in each. */
typedef void contest(int64_t count, void *best, int64_t *found, const void *items, int64_t position,
                     bool largest);

#define DEFINE_CONTEST(isa, target, type, ...) \
    target static void contest_##isa##_##type(int64_t count, void *best, int64_t *found, const void *items, \
                                              int64_t position, bool largest) \
    { \
        typedef type T; \
        _Pragma("omp simd") \
        for (int64_t i = 0; i < count; i++) { \
            T holder = ((T *)best)[i], x = ((const T *)items)[i]; \
            bool stays = s_isnan(holder) | (largest ? x <= holder : x >= holder); \
            ((T *)best)[i] = stays ? holder : x; \
            found[i] += (position - found[i]) & ((int64_t)stays - 1); \
        } \
    }
#define LIST_CONTEST(isa, target, type, ...) [isa][TIDE_LOOP_##type] = contest_##isa##_##type,

TIDE_EACH_ISA(TIDE_TYPES_OF_NUMBERS, DEFINE_CONTEST, )

static void search_across(void *context, char *const *data, const int64_t *steps, int64_t lines)
{
    static contest *const contests[TIDE_ISA_COUNT][TIDE_LOOP_TYPES] = {
        TIDE_EACH_ISA(TIDE_TYPES_OF_NUMBERS, LIST_CONTEST, )
    };
    const search *s = context;
    tide_dtype dtype = tide_dtype_for_math(s->dtype);
    contest *run = contests[tide_get_isa()][tide_loop_type(dtype)];
    tide_tile best, found, tile;
    for (int64_t done = 0; done < lines; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, lines - done);
        const char *first = data[1] + done * steps[1];
        tide_convert(&best, dtype, (int64_t)tide_dtype_size(dtype), first, s->dtype, steps[1], count);
        tide_convert_scalar(&found, TIDE_INT64, TIDE_VALUE(TIDE_INDEX_BASE), count);
        for (int64_t i = 1; i < s->length; i++)
            run(count, &best, found.integers,
                tide_load_tile(&tile, dtype, first + i * s->step, s->dtype, steps[1], count),
                i + TIDE_INDEX_BASE, s->largest);
        tide_convert(data[0] + done * steps[0], TIDE_INT64, steps[0], &found, TIDE_INT64, sizeof(int64_t),
                     count);
    }
}

static void search_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    search *s = context;
    enum { SHORT_LINE = 64, ENOUGH_LINES = 16 };
    bool goes_across =
        s->lines.sizes[0] >= ENOUGH_LINES && (s->length <= SHORT_LINE || s->lines.steps[0][1] < s->step);
    tide_walk_range(&s->lines, begin, end, goes_across ? search_across : search_row, s);
}

static tide_status locate(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0];
    int64_t dim = call->args[1].integer;
    search s = {
        .dtype = x->dtype,
        .length = x->shape.dims[dim],
        .step = x->strides[dim] * (int64_t)tide_dtype_size(x->dtype),
        .largest = call->args[2].integer,
    };
    tide_walk_begin(&s.lines, &result->shape);
    tide_walk_add_tensor(&s.lines, result);
    tide_walk_add_tensor(&s.lines, x);
    tide_walk_optimise(&s.lines);
    tide_parallel_for(result->numel, tide_ceil_div(TIDE_GRAIN, s.length), search_share, &s);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(locate, locate);

static tide_status nonzero(tide_call *call, tide_pool *pool)
{
    tide_tensor *mask = call->args[0].tensor;
    TIDE_TRY(tide_cpu_require(&mask, pool, TIDE_BOOL, TIDE_ROW_MAJOR));
    const uint8_t *flags = tide_tensor_data(mask);
    int64_t count = 0;
    for (int64_t i = 0; i < mask->numel; i++)
        count += flags[i] != 0;

    int rank = mask->shape.rank;
    TIDE_TRY(tide_tensor_empty(&call->results.tensors[0], TIDE_SHAPE(count, rank), TIDE_INT64, TIDE_CPU));
    int64_t *out = tide_tensor_data(call->results.tensors[0]), position[TIDE_MAX_DIMS] = {0};
    const int64_t *end = out + count * rank;
    /* Each position is written, and kept only if it is flagged: a branch could not be predicted. */
    for (int last = rank - 1; out < end; flags += mask->shape.dims[last]) {
        for (int64_t i = 0, length = mask->shape.dims[last]; i < length && out < end; i++) {
            for (int dim = 0; dim < last; dim++)
                out[dim] = position[dim] + TIDE_INDEX_BASE;
            out[last] = i + TIDE_INDEX_BASE;
            out += (int64_t)(flags[i] != 0) * rank;
        }
        for (int dim = last - 1; dim >= 0 && ++position[dim] == mask->shape.dims[dim]; dim--)
            position[dim] = 0;
    }
    return TIDE_OK;
}

TIDE_CPU_KERNEL(nonzero, nonzero);

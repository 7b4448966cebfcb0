/* Running totals along a dim. Floats total in double. */
#include <assert.h>

#include "backends/cpu/cpu.h"
#include "ops/pointwise.h"
#include "ops/scans.h"

/* Neighbouring lines run together, so that a scan down the rows of a matrix reads whole vectors. */
enum { COLUMNS = 256 };

typedef struct scan scan;

/* Scans `width` neighbouring lines, of which the first starts at element `at`. */
typedef void scan_loop(const scan *s, int64_t at, int64_t width);

/* The tensors are row-major, and seen as [outer, length, inner]. */
struct scan {
    scan_loop *loop;
    void *out;
    const void *in, *links;
    int64_t length, inner;
    int64_t step; /* to the next element of a line: negative in reverse */
};

/* `expression` joins `total` with `x`, the element at `place`. */
#define DEFINE_SCAN(name, Item, T, expression) \
    static inline T name##_join(const scan *s, T total, int64_t place) \
    { \
        const T x = (T)((const Item *)s->in)[place]; \
        return (expression); \
    } \
    static void name(const scan *shared, int64_t at, int64_t width) \
    { \
        const scan s = *shared; \
        T totals[COLUMNS], total = (T)((const Item *)s.in)[at]; \
        for (int64_t k = 0; k < width; k++) \
            totals[k] = (T)(((Item *)s.out)[at + k] = ((const Item *)s.in)[at + k]); \
        for (int64_t i = 1; width == 1 && i < s.length; i++) \
            ((Item *)s.out)[at + i * s.step] = (Item)(total = name##_join(&s, total, at + i * s.step)); \
        for (int64_t i = 1; width > 1 && i < s.length; i++) \
            for (int64_t k = 0, row = at + i * s.step; k < width; k++) \
                ((Item *)s.out)[row + k] = (Item)(totals[k] = name##_join(&s, totals[k], row + k)); \
    }

#define DEFINE_SCANS(Item, T) \
    DEFINE_SCAN(sum_##Item, Item, T, total + x) \
    DEFINE_SCAN(prod_##Item, Item, T, (total * x)) \
    DEFINE_SCAN(max_##Item, Item, T, s_max(total, x)) \
    DEFINE_SCAN(min_##Item, Item, T, s_min(total, x))

/* The link between two elements is stored with the later one. */
#define DEFINE_REAL_SCANS(Item) \
    DEFINE_SCANS(Item, double) \
    DEFINE_SCAN(logsumexp_##Item, Item, double, s_logaddexp(total, x)) \
    DEFINE_SCAN(linked_##Item, Item, double, \
                x + total * (double)((const Item *)s->links)[place - tide_min(s->step, 0)])

DEFINE_SCANS(int64_t, int64_t)
DEFINE_REAL_SCANS(float)
DEFINE_REAL_SCANS(double)

enum { LINKED_SUM = TIDE_SCAN_KINDS };

static scan_loop *const loops[TIDE_LOOP_TYPES][TIDE_SCAN_KINDS + 1] = {
    [TIDE_LOOP_int64_t] = {sum_int64_t, prod_int64_t, max_int64_t, min_int64_t},
    [TIDE_LOOP_float] = {sum_float, prod_float, max_float, min_float, logsumexp_float, linked_float},
    [TIDE_LOOP_double] = {sum_double, prod_double, max_double, min_double, logsumexp_double, linked_double},
};

static void scan_groups(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const scan *s = context;
    int64_t groups = tide_ceil_div(s->inner, COLUMNS), first_row = s->step < 0 ? s->length - 1 : 0;
    for (int64_t task = begin; task < end; task++) {
        int64_t column = task % groups * COLUMNS;
        s->loop(s, (task / groups * s->length + first_row) * s->inner + column,
                tide_min(COLUMNS, s->inner - column));
    }
}

static tide_status run_scan(tide_call *call, tide_pool *pool)
{
    tide_tensor *links = call->args[4].tensor;
    tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0], *totals = result;
    tide_dtype dtype = tide_dtype_for_math(x->dtype);
    TIDE_TRY(tide_cpu_require(&x, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&links, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_stage(&totals, pool, dtype, TIDE_ROW_MAJOR));

    int dim = (int)call->args[1].integer;
    scan s = {
        .loop = loops[tide_loop_type(dtype)][links ? LINKED_SUM : call->args[2].integer],
        .out = tide_tensor_data(totals),
        .in = tide_tensor_data(x),
        .links = links ? tide_tensor_data(links) : NULL,
        .length = tide_shape_length(&x->shape, dim),
        .inner = tide_shape_product(&x->shape, dim + 1, x->shape.rank),
    };
    assert(s.loop && "the shape rule keeps integers from the loops for floats");
    s.step = call->args[3].integer ? -s.inner : s.inner;
    int64_t groups = x->numel / s.length / s.inner * tide_ceil_div(s.inner, COLUMNS);
    tide_parallel_for(groups, tide_ceil_div(TIDE_GRAIN, x->numel / groups), scan_groups, &s);
    tide_cpu_copy(result, totals);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(scan, run_scan);

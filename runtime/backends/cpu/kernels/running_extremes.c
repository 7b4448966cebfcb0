/* cummax and cummin, with their positions, in one pass. */
#include "backends/cpu/kernels/simd.h"

/* The tensors are row-major, and seen as [outer, length, inner]. */
typedef struct records {
    const real *in;
    real *values;
    int64_t *positions;
    int64_t length, inner;
    real sign; /* 1 for maxima and -1 for minima */
} records;

/* Neighbouring lines run together, so that a scan down the rows of a matrix reads whole vectors. */
enum { COLUMNS = 256 };

TIDE_INLINE bool is_record(real x, real best, real sign)
{
    return s_isnan(x) | (sign * x >= sign * best);
}

static void scan_line(records r, int64_t at)
{
    real best = r.in[at];
    int64_t position = TIDE_INDEX_BASE;
    for (int64_t i = 0; i < r.length; i++) {
        if (is_record(r.in[at + i], best, r.sign)) {
            best = r.in[at + i];
            position = i + TIDE_INDEX_BASE;
        }
        r.values[at + i] = best;
        r.positions[at + i] = position;
    }
}

static void scan_columns(records r, int64_t at, int64_t width)
{
    for (int64_t k = at; k < at + width; k++) {
        r.values[k] = r.in[k];
        r.positions[k] = TIDE_INDEX_BASE;
    }
    for (int64_t i = 1, row = at + r.inner; i < r.length; i++, row += r.inner) {
#pragma omp simd
        for (int64_t k = row; k < row + width; k++) {
            real x = r.in[k], best = r.values[k - r.inner];
            int64_t position = r.positions[k - r.inner];
            r.values[k] = is_record(x, best, r.sign) ? x : best;
            r.positions[k] = is_record(x, best, r.sign) ? i + TIDE_INDEX_BASE : position;
        }
    }
}

static void scan_groups(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const records *r = context;
    int64_t groups = tide_ceil_div(r->inner, COLUMNS);
    for (int64_t task = begin; task < end; task++) {
        int64_t column = task % groups * COLUMNS, at = task / groups * r->length * r->inner + column;
        if (r->inner == 1)
            scan_line(*r, at);
        else
            scan_columns(*r, at, tide_min(COLUMNS, r->inner - column));
    }
}

static tide_status find_records(tide_call *call, tide_pool *pool, real sign)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    int dim = (int)call->args[1].integer;
    records r = {
        .in = tide_tensor_data(x),
        .values = tide_tensor_data(call->results.tensors[0]),
        .positions = tide_tensor_data(call->results.tensors[1]),
        .length = tide_shape_length(&x->shape, dim),
        .inner = tide_shape_product(&x->shape, dim + 1, x->shape.rank),
        .sign = sign,
    };
    int64_t groups = x->numel / r.length / r.inner * tide_ceil_div(r.inner, COLUMNS);
    tide_parallel_for(groups, tide_ceil_div(TIDE_GRAIN, x->numel / groups), scan_groups, &r);
    return TIDE_OK;
}

static tide_status cummax(tide_call *call, tide_pool *pool)
{
    return find_records(call, pool, 1);
}

static tide_status cummin(tide_call *call, tide_pool *pool)
{
    return find_records(call, pool, -1);
}

TIDE_CPU_KERNEL(cummax, cummax);
TIDE_CPU_KERNEL(cummin, cummin);

/* Refusing values that an op has no meaning for. */
#include "backends/cpu/kernels/simd.h"

/* The bounds stay doubles, since a float cannot hold one such as DBL_MAX, which means "finite". */
static bool is_within(real value, double low, double high)
{
    return ((double)value >= low) & ((double)value <= high);
}

static tide_status require_within(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const real *values = tide_tensor_data(x);
    double low = call->args[1].real, high = call->args[2].real;
    int64_t misfits = 0;
    for (int64_t i = 0; i < x->numel; i++)
        misfits += !is_within(values[i], low, high);
    for (int64_t i = 0; misfits > 0 && i < x->numel; i++)
        TIDE_REQUIRE(is_within(values[i], low, high), "%s, but element " TIDE_I64 " is %.9g",
                     call->args[3].string, i + 1, (double)values[i]);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(require_within, require_within);

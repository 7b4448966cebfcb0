/* Refusing values that an op has no meaning for. */
#include "backends/cpu/kernels/simd.h"

static tide_status check_range(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    const real *values = tide_tensor_data(x), low = (real)call->args[1].real, high = (real)call->args[2].real;
    lane_int fits = 1;
    for (int64_t i = 0; i < x->numel; i++)
        fits &= (values[i] >= low) & (values[i] <= high);
    for (int64_t i = 0; !fits && i < x->numel; i++)
        TIDE_REQUIRE(values[i] >= low && values[i] <= high,
                     "element " TIDE_I64 " of the %s is %.9g\n  it must be in [%g, %g]", i + 1,
                     call->args[3].string, (double)values[i], (double)low, (double)high);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(check_range, check_range);

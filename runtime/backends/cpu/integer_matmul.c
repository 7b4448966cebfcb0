/* Products of integer matrices, which wrap like all integer arithmetic. */
#include "backends/cpu/contraction.h"

static void multiply_matrices(int64_t *out, const int64_t *left, const int64_t *right, tide_extents size)
{
    for (int64_t row = 0; row < size.rows; row++, out += size.columns, left += size.depth) {
        for (int64_t column = 0; column < size.columns; column++)
            out[column] = 0;
        for (int64_t k = 0; k < size.depth; k++)
            for (int64_t column = 0; column < size.columns; column++)
                out[column] += left[k] * right[k * size.columns + column];
    }
}

static tide_status product(tide_call *call, tide_pool *pool)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor, *out = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&left, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&right, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_stage(&out, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    tide_contraction c;
    tide_contraction_of_product(&c, left, right, false);
    for (int64_t index = 0; index < c.batch.count; index++) {
        int64_t at[TIDE_OPERANDS];
        tide_contraction_locate(at, &c, index);
        multiply_matrices((int64_t *)tide_tensor_data(out) + at[TIDE_OUT],
                          (int64_t *)tide_tensor_data(left) + at[TIDE_LEFT],
                          (int64_t *)tide_tensor_data(right) + at[TIDE_RIGHT], tide_contraction_extents(&c));
    }
    tide_cpu_copy(call->results.tensors[0], out);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(product, product);

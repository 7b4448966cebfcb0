#include "backends/cpu/kernels/small_groups.h"

tide_status tide_swap_weight(tide_tensor **weight, tide_pool *pool, int target_dim)
{
    tide_tensor *plain = *weight;
    TIDE_TRY(tide_cpu_require(&plain, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_tensor_empty(weight, &plain->shape, REAL_DTYPE, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, *weight));

    const int64_t channels = plain->shape.dims[0], width = plain->shape.dims[1];
    const int64_t taps = tide_shape_product(&plain->shape, 2, plain->shape.rank);
    const real *from = tide_tensor_data(plain);
    real *to = tide_tensor_data(*weight);
    for (int64_t c = 0; c < channels; c++) {
        for (int64_t k = 0; k < width; k++, to += taps) {
            const int64_t row = target_dim == 0 ? c : c ^ k, column = (row ^ k) & (width - 1);
            memcpy(to, from + (row * width + column) * taps, (size_t)taps * sizeof(real));
        }
    }
    return TIDE_OK;
}

#include "backends/cuda/rows.h"

enum { PACK_BYTES = 16, HELD_BYTES = 64, USUAL_THREADS = 128, NARROW_STRIP = 8 };

static int whole_warps(int64_t threads)
{
    return (int)(WARP * tide_ceil_div(threads, WARP));
}

static void share_contiguous(tide_cuda_rows *rows, int width)
{
    int64_t reach = rows->size + (rows->size % width ? width - 1 : 0); /* with what aligning adds */
    int64_t wanted = tide_ceil_div(reach, rows->held);
    if (wanted > WARP) {
        int64_t stretches = tide_ceil_div(wanted, TIDE_CUDA_ROW_THREADS);
        rows->members = whole_warps(tide_ceil_div(wanted, stretches));
        rows->teams = 1;
        return;
    }
    /* Two packs fill a sector of memory. */
    rows->members = tide_cuda_power_covering(tide_max(wanted, 2), WARP);
    bool is_one_block = rows->count <= TIDE_CUDA_ROW_THREADS / rows->members;
    int threads = is_one_block ? whole_warps(tide_max(rows->count, 1) * rows->members) : USUAL_THREADS;
    rows->teams = threads / rows->members;
}

/* A block takes a strip of rows, which is narrow if there would be too few blocks otherwise. */
static void share_strided(tide_cuda_rows *rows)
{
    bool are_many = rows->count / WARP >= tide_cuda_here->multiprocessors;
    int strip = tide_cuda_power_covering(rows->count, are_many ? WARP : NARROW_STRIP);
    rows->members =
        tide_cuda_power_covering(tide_ceil_div(rows->size, rows->held), TIDE_CUDA_ROW_THREADS / strip);
    rows->teams = (int)tide_max(strip, tide_cuda_power_covering(rows->count, USUAL_THREADS / rows->members));
}

tide_cuda_rows tide_cuda_rows_of(const tide_shape *shape, int dim, tide_dtype dtype, int most_held)
{
    int element_size = (int)tide_dtype_size(dtype);
    int64_t inner = tide_shape_product(shape, dim + 1, shape->rank);
    tide_cuda_rows rows = {
        .count = tide_shape_product(shape, 0, dim) * inner,
        .size = shape->rank > 0 ? shape->dims[dim] : 1,
        .inner = tide_cuda_divisor_of(inner),
        .held = (int)tide_min(most_held, HELD_BYTES / element_size),
    };
    if (inner == 1)
        share_contiguous(&rows, PACK_BYTES / element_size);
    else
        share_strided(&rows);
    return rows;
}

tide_cuda_grid tide_cuda_rows_grid(const tide_cuda_rows *rows)
{
    return (tide_cuda_grid){tide_cuda_blocks(tide_ceil_div(rows->count, rows->teams)),
                            .threads = rows->members * rows->teams};
}

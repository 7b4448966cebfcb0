/* Sorting, for kernels that build on it. Plan a sort, give it room, launch a kernel of your own that calls
 * sort_tiles, and then merge the runs. */
#pragma once

#include "backends/cuda/cuda.h"
#include "backends/cuda/kernels/sort.cuh"

/* For the first `wanted` items of each row, at least one. Returns the grid for sort_tiles. */
tide_cuda_grid tide_cuda_plan_sort(tide_cuda_sort *out, int64_t rows, int64_t length, int64_t wanted,
                                   bool has_wide_keys);

tide_status tide_cuda_make_room_to_sort(tide_cuda_sort *sort, tide_pool *pool);

/* Leaves each row of `sort->sorted` as one run of the wanted items. */
tide_status tide_cuda_merge_runs(tide_cuda_sort *sort, tide_pool *pool);

/* The Word of its items, as a template argument. */
const char *tide_cuda_sort_word(const tide_cuda_sort *sort);

/* Sorting, selecting and searching. */
#include "backends/cuda/kernels/order.cuh"
#include "backends/cuda/sort.h"

static tide_status order(tide_call *call, tide_pool *pool)
{
    const tide_tensor *x = call->args[0].tensor, *values = call->results.tensors[0];
    int64_t dim = call->args[1].integer, first = call->args[3].integer, count = call->args[4].integer;
    tide_cuda_order o = {tide_tensor_data(x),
                         tide_tensor_data(values),
                         tide_tensor_data(call->results.tensors[1]),
                         first,
                         tide_cuda_divisor_of(count),
                         call->args[2].integer,
                         .steps = {x->strides[dim], values->strides[dim]}};
    tide_shape starts = x->shape;
    starts.dims[dim] = 1;
    tide_walk lines;
    tide_walk_begin(&lines, &starts);
    tide_walk_add(&lines, NULL, x->strides, 1);
    tide_walk_add(&lines, NULL, values->strides, 1);
    tide_walk_optimise(&lines);
    tide_cuda_walk_from(&o.lines, &lines);

    size_t size = tide_dtype_size(x->dtype);
    tide_cuda_grid grid =
        tide_cuda_plan_sort(&o.sort, lines.numel, x->shape.dims[dim], first + count, size > 4);
    const char *word = tide_cuda_sort_word(&o.sort);
    bool is_long = o.sort.runs_per_row.value > 1;
    if (is_long)
        TIDE_TRY(tide_cuda_make_room_to_sort(&o.sort, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &o, "order", "sort_lines<%t, %s>", x->dtype, word));
    if (!is_long)
        return TIDE_OK;
    TIDE_TRY(tide_cuda_merge_runs(&o.sort, pool));
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(values->numel), &o, "order", "write_ranks<%d, %s>", size, word);
}

static tide_status insertion_points(tide_call *call, tide_pool *pool)
{
    tide_tensor *sorted = call->args[0].tensor, *values = call->args[1].tensor;
    TIDE_TRY(tide_cuda_require(&sorted, pool, sorted->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require(&values, pool, sorted->dtype, TIDE_ROW_MAJOR));
    int last = sorted->shape.rank - 1;
    tide_cuda_search s = {
        .out = tide_tensor_data(call->results.tensors[0]),
        .sorted = tide_tensor_data(sorted),
        .values = tide_tensor_data(values),
        .length = sorted->shape.dims[last],
        .count = values->numel,
        .values_per_row = tide_cuda_divisor_of(last == 0 ? values->numel : values->shape.dims[last]),
        .right = call->args[2].integer,
    };
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(s.count), &s, "order", "find_insertion_points<%t>",
                            sorted->dtype);
}

TIDE_CUDA_KERNEL(order, order);
TIDE_CUDA_KERNEL(insertion_points, insertion_points);

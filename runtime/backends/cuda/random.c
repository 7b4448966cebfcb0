/* Random tensors. */
#include "backends/cuda/kernels/random.cuh"

#include <float.h>

#include "backends/cuda/ranges.h"
#include "backends/cuda/sort.h"

static tide_status draw(tide_call *call, tide_pool *pool, tide_cuda_draws draws, const char *distribution)
{
    tide_tensor *result = call->results.tensors[0], *values = result;
    TIDE_TRY(tide_cuda_stage(&values, pool, result->dtype, TIDE_ROW_MAJOR));
    draws.out = tide_tensor_data(values);
    draws.count = values->numel;
    draws.source = tide_generator_take_stream(call->args[3].generator);
    TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(tide_ceil_div(draws.count, 4)), &draws, "random",
                              "draw<%t, %s>", result->dtype, distribution));
    return tide_cuda_copy(result, values);
}

static tide_cuda_draws floats_of(const tide_call *call)
{
    return (tide_cuda_draws){.skipped = call->op->schema.param_count > 4 ? call->args[4].integer : 0,
                             .first = call->args[1].real,
                             .second = call->args[2].real};
}

static tide_status uniform(tide_call *call, tide_pool *pool)
{
    return draw(call, pool, floats_of(call), "uniform");
}

static tide_status normal(tide_call *call, tide_pool *pool)
{
    return draw(call, pool, floats_of(call), "normal");
}

static tide_status whole_numbers(tide_call *call, tide_pool *pool)
{
    int64_t low = call->args[1].integer;
    tide_cuda_draws draws = {.low = low, .range = (uint64_t)call->args[2].integer - (uint64_t)low};
    return draw(call, pool, draws, "whole_numbers");
}

static tide_status poisson(tide_call *call, tide_pool *pool)
{
    tide_tensor *rates = call->args[0].tensor, *result = call->results.tensors[0], *counts = result;
    TIDE_TRY(tide_cuda_require(&rates, pool, rates->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_stage(&counts, pool, rates->dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cuda_require_within(rates, 0, DBL_MAX, "rates must be finite and not negative"));
    tide_cuda_draws draws = {tide_tensor_data(counts), .count = counts->numel,
                             .source = tide_generator_take_stream(call->args[1].generator),
                             .rates = tide_tensor_data(rates)};
    TIDE_TRY(
        TIDE_CUDA_LAUNCH(tide_cuda_spread(draws.count), &draws, "random", "draw_poisson<%t>", rates->dtype));
    return tide_cuda_copy(result, counts);
}

static tide_status permutation(tide_call *call, tide_pool *pool)
{
    tide_tensor *result = call->results.tensors[0], *values = result;
    TIDE_TRY(tide_cuda_stage(&values, pool, TIDE_INT64, TIDE_ROW_MAJOR));
    tide_cuda_shuffle s = {tide_tensor_data(values),
                           .source = tide_generator_take_stream(call->args[1].generator)};
    tide_cuda_grid grid = tide_cuda_plan_sort(&s.sort, 1, values->numel, values->numel, false);
    const char *word = tide_cuda_sort_word(&s.sort);
    TIDE_TRY(tide_cuda_make_room_to_sort(&s.sort, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &s, "random", "sort_steps<%s>", word));
    TIDE_TRY(tide_cuda_merge_runs(&s.sort, pool));
    TIDE_TRY(TIDE_CUDA_LAUNCH(tide_cuda_spread(values->numel), &s, "random", "follow_steps<%s>", word));
    return tide_cuda_copy(result, values);
}

TIDE_CUDA_KERNEL(uniform, uniform);
TIDE_CUDA_KERNEL(uniform_after, uniform);
TIDE_CUDA_KERNEL(normal, normal);
TIDE_CUDA_KERNEL(normal_after, normal);
TIDE_CUDA_KERNEL(random, whole_numbers);
TIDE_CUDA_KERNEL(poisson, poisson);
TIDE_CUDA_KERNEL(randperm, permutation);

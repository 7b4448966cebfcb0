/* Reducing a program's value. As on the CPU, floats total in double, and in an order that depends on the
 * shape alone: a long reduction to few results is cut into parts, whose totals a second kernel joins. */
#include "backends/cuda/program.h"

enum { ITEMS_PER_THREAD = 8, LEAST_ITEMS_PER_PART = 16, BLOCKS_PER_MULTIPROCESSOR = 8 };

/* The program's walk along the dims in the set `dims`, with the offsets of the results as one more array. */
static void walk_dims(tide_walk *walk, const tide_walk *whole, unsigned dims, bool are_kept)
{
    *walk = *whole;
    walk->numel = 1;
    for (int dim = 0; dim < walk->rank; dim++) {
        walk->sizes[dim] = dims >> (walk->rank - 1 - dim) & 1 ? walk->sizes[dim] : 1;
        walk->steps[dim][walk->array_count] = are_kept ? walk->numel : 0;
        walk->numel *= walk->sizes[dim];
    }
    walk->array_count++;
    tide_walk_optimise(walk);
}

/* `results` and `items` count what one thread takes at a time. */
static tide_cuda_grid choose_grid(int64_t results, int64_t items, bool folds)
{
    int widest = TIDE_CUDA_REDUCE_THREADS / (folds ? 1 : tide_cuda_power_covering(results, WARP));
    int members = tide_cuda_power_covering(
        tide_max(items / ITEMS_PER_THREAD, folds ? tide_min(items, WARP) : 1), widest);
    int teams = tide_cuda_power_covering(results, TIDE_CUDA_REDUCE_THREADS / members);
    int64_t blocks = tide_ceil_div(results, teams);
    int64_t parts = tide_min(tide_cuda_here->multiprocessors * BLOCKS_PER_MULTIPROCESSOR / blocks,
                             items / members / LEAST_ITEMS_PER_PART);
    return (tide_cuda_grid){blocks, tide_max(parts, 1), .threads = folds ? members : teams,
                            .threads_y = folds ? teams : members};
}

static tide_status join_parts(const tide_tensor *parts, const tide_reduction *reduction, tide_tensor *result,
                              tide_pool *pool)
{
    tide_cuda_program program;
    tide_cuda_program_begin(&program, parts);
    program.form.takes_totals = true;
    return tide_cuda_reduce(&program, tide_cuda_load_tensor(&program, parts), reduction, 1, result, pool);
}

tide_status tide_cuda_reduce(tide_cuda_program *program, tide_cuda_value value,
                             const tide_reduction *reduction, unsigned dims, tide_tensor *result,
                             tide_pool *pool)
{
    tide_cuda_form *form = &program->form;
    if (result->numel == 0)
        return TIDE_OK;
    TIDE_REQUIRE(program->walk.array_count < TIDE_WALK_ARRAYS, "too many layouts for one kernel");
    tide_walk kept, reduced;
    walk_dims(&kept, &program->walk, ~dims, true);
    walk_dims(&reduced, &program->walk, dims, false);
    form->reduction = reduction;
    form->reduced_value =
        form->takes_totals ? value : tide_cuda_convert(program, value, tide_dtype_for_math(result->dtype));
    form->folds = (uint64_t)reduced.steps[0][0] - 1 <= (uint64_t)kept.steps[0][0] - 1; /* 0 is the largest */
    tide_cuda_program_fit(program, form->folds ? &reduced : &kept, form->folds ? &kept : &reduced);
    tide_cuda_grid grid = choose_grid(kept.numel / (form->folds ? 1 : form->width),
                                      reduced.numel / (form->folds ? form->width : 1), form->folds);

    bool is_real = tide_dtype_is_floating(result->dtype);
    tide_tensor *totals = result;
    if (grid.blocks_y > 1)
        TIDE_TRY(tide_cuda_temporary(&totals, pool, TIDE_SHAPE(grid.blocks_y, result->numel), NULL,
                                     is_real ? TIDE_FLOAT64 : TIDE_INT64));
    form->reduced_dtype = totals->dtype;
    tide_cuda_totals out = {tide_tensor_data(totals), {.integer = reduction->integer_identity}};
    if (is_real)
        out.identity.real = reduction->real_identity;
    tide_cuda_walk walks[2];
    tide_cuda_walk_from(&walks[0], &kept);
    tide_cuda_walk_from(&walks[1], &reduced);
    TIDE_TRY(tide_cuda_program_launch(program, grid,
                                      (const void *[]){&program->words, &walks[0], &walks[1], &out}));
    return totals == result ? TIDE_OK : join_parts(totals, reduction, result, pool);
}

static tide_status reduce_tensor(tide_tensor *result, const tide_tensor *x, const tide_reduction *reduction,
                                 unsigned dims, tide_pool *pool)
{
    tide_cuda_program program;
    tide_cuda_program_begin(&program, x);
    return tide_cuda_reduce(&program, tide_cuda_load_tensor(&program, x), reduction, dims, result, pool);
}

tide_status tide_cuda_sum(tide_tensor *result, const tide_tensor *x, unsigned dims, tide_pool *pool)
{
    static const tide_reduction sum = {"x", .expression = "total + x"};
    return reduce_tensor(result, x, &sum, dims, pool);
}

tide_status tide_cuda_reduction(tide_call *call, tide_pool *pool)
{
    const tide_tensor *x = call->args[0].tensor;
    return reduce_tensor(call->results.tensors[0], x, call->op->reduction,
                         tide_reduced_dims(call->args[1], x->shape.rank), pool);
}

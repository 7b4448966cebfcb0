/* The optimisers' updates and the norm for clipping, each launch for as many tensors as a roster holds. */
#include "backends/cuda/kernels/optimizers.cuh"

#include "backends/cuda/program.h"

enum { ROUND = TIDE_CUDA_LIST_THREADS * TIDE_CUDA_LIST_WIDTH, MOST_ROUNDS = 8 };

/* Gapless tensors of one layout. Any but the first may be NULL. */
typedef struct member {
    tide_tensor *tensors[TIDE_STEP_MAX_LISTS];
} member;

/* Rosters -------------------------------------------------------------------------------------- */

/* A block takes more than one round of elements only if there are enough to keep the device busy. */
static int chunk_for(tide_tensors tensors)
{
    int64_t rounds = 0;
    for (size_t i = 0; i < tensors.count; i++)
        rounds += tensors.items[i]->numel / ROUND;
    return ROUND * (int)tide_min(1 + rounds / tide_cuda_blocks(INT64_MAX), MOST_ROUNDS);
}

static bool is_full(const tide_cuda_roster *roster, int entry_words)
{
    return (roster->count + 1) * entry_words > TIDE_CUDA_ROSTER_WORDS;
}

/* Adds the blocks that the new entry needs to `grid`. */
static void enter(tide_cuda_roster *roster, tide_cuda_grid *grid, tide_tensor *const *tensors,
                  int entry_words)
{
    tide_cuda_word *entry = roster->words + (ptrdiff_t)roster->count++ * entry_words;
    entry[TIDE_CUDA_FIRST_BLOCK].integer = grid->blocks;
    entry[TIDE_CUDA_NUMEL].integer = tensors[0]->numel;
    for (int word = TIDE_CUDA_ARRAYS; word < entry_words; word++)
        entry[word].pointer = tide_cuda_data(tensors[word - TIDE_CUDA_ARRAYS]);
    grid->blocks += tide_ceil_div(tensors[0]->numel, roster->chunk);
}

/* Updates -------------------------------------------------------------------------------------- */

/* Copies back the stand-ins for a parameter and its state. */
static tide_status write_back(const member *m, const tide_value *args, size_t i)
{
    for (int list = 0; list < TIDE_STEP_MAX_LISTS; list++) {
        tide_tensor *item = tide_update_item(args, list, i);
        if (list != TIDE_STEP_GRADS && item != m->tensors[list])
            TIDE_TRY(tide_cuda_copy(item, m->tensors[list]));
    }
    return TIDE_OK;
}

static tide_status enlist(member *m, const tide_value *args, size_t i, tide_pool *pool)
{
    tide_tensor *model = args[TIDE_STEP_PARAMS].tensors.items[i];
    if (!tide_tensor_is_gapless(model))
        TIDE_TRY(tide_cuda_require(&model, pool, model->dtype, TIDE_ROW_MAJOR));
    m->tensors[TIDE_STEP_PARAMS] = model;
    for (int list = TIDE_STEP_GRADS; list < TIDE_STEP_MAX_LISTS; list++) {
        tide_tensor *item = m->tensors[list] = tide_update_item(args, list, i);
        if (!item || list == TIDE_STEP_COUNTS || tide_tensor_same_strides(item, model))
            continue;
        TIDE_TRY(tide_cuda_temporary(&m->tensors[list], pool, &model->shape, model->strides, item->dtype));
        TIDE_TRY(tide_cuda_copy(m->tensors[list], item));
    }
    return write_back(m, args, i); /* changes nothing yet, but loads the kernels */
}

static tide_status launch_updates(const tide_call *call, tide_update_rule rule, const member *members)
{
    tide_tensors params = call->args[TIDE_STEP_PARAMS].tensors;
    tide_cuda_update a = {tide_update_settings_of(rule, call), {.chunk = chunk_for(params)}};
    unsigned lists = 0;
    for (int list = 0; list < TIDE_STEP_MAX_LISTS; list++)
        lists |= members->tensors[list] ? 1u << list : 0;
    for (size_t i = 0; i < params.count;) {
        tide_cuda_grid grid = {.threads = TIDE_CUDA_LIST_THREADS};
        for (a.roster.count = 0; i < params.count && !is_full(&a.roster, TIDE_CUDA_UPDATE_ENTRY); i++)
            enter(&a.roster, &grid, members[i].tensors, TIDE_CUDA_UPDATE_ENTRY);
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &a, "optimizers", "update<%t, %d, %d>", params.items[0]->dtype, rule,
                                  lists));
    }
    return TIDE_OK;
}

/* Launches at least once. */
static tide_status advance_steps(tide_tensors steps)
{
    tide_cuda_roster roster = {.chunk = 1};
    size_t i = 0;
    do {
        tide_cuda_grid grid = {.threads = TIDE_CUDA_LIST_THREADS};
        for (roster.count = 0; i < steps.count && !is_full(&roster, TIDE_CUDA_PLAIN_ENTRY); i++)
            enter(&roster, &grid, &steps.items[i], TIDE_CUDA_PLAIN_ENTRY);
        grid.blocks = 1;
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid, &roster, "optimizers", "advance_steps<>"));
    } while (i < steps.count);
    return TIDE_OK;
}

/* The binding calls again after running out of memory, so nothing is changed until that cannot happen.
 * Loading a kernel takes memory too: those that follow the first update have run before it, to no effect. */
static tide_status update(const tide_call *call, tide_pool *pool, tide_update_rule rule)
{
    static bool can_advance[TIDE_CUDA_MAX_DEVICES];
    tide_tensors steps = call->args[TIDE_STEP_COUNTS].tensors;
    size_t count = call->args[TIDE_STEP_PARAMS].tensors.count;
    if (count == 0)
        return TIDE_OK;
    member *members = tide_pool_scratch(pool, (int64_t)count, sizeof *members);
    if (!members)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(enlist(&members[i], call->args, i, pool));
    if (steps.count > 0 && !can_advance[tide_cuda_here->index]) {
        TIDE_TRY(advance_steps((tide_tensors){0}));
        can_advance[tide_cuda_here->index] = true;
    }

    TIDE_TRY(launch_updates(call, rule, members));
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(write_back(&members[i], call->args, i));
    return steps.count > 0 ? advance_steps(steps) : TIDE_OK;
}

#define UPDATE_KERNEL(id, rule) \
    static tide_status id(tide_call *call, tide_pool *pool) \
    { \
        return update(call, pool, rule); \
    } \
    TIDE_CUDA_KERNEL(id, id)

UPDATE_KERNEL(sgd_step, TIDE_SGD);
UPDATE_KERNEL(adam_step, TIDE_ADAM);
UPDATE_KERNEL(rmsprop_step, TIDE_RMSPROP);
UPDATE_KERNEL(adagrad_step, TIDE_ADAGRAD);

/* The norm for clipping ------------------------------------------------------------------------ */

/* Of the tensors that have `dtype`. Moves `a->totals` past those that it fills. */
static tide_status sum_chunks(tide_cuda_squares *a, tide_tensors tensors, tide_dtype dtype, tide_dtype total,
                              tide_pool *pool)
{
    for (size_t i = 0; i < tensors.count;) {
        tide_cuda_grid grid = {.threads = TIDE_CUDA_LIST_THREADS};
        for (a->roster.count = 0; i < tensors.count && !is_full(&a->roster, TIDE_CUDA_PLAIN_ENTRY); i++) {
            tide_tensor *x = tensors.items[i];
            if (x->dtype != dtype)
                continue;
            if (!tide_tensor_is_gapless(x))
                TIDE_TRY(tide_cuda_require(&x, pool, dtype, TIDE_ROW_MAJOR));
            enter(&a->roster, &grid, &x, TIDE_CUDA_PLAIN_ENTRY);
        }
        TIDE_TRY(TIDE_CUDA_LAUNCH(grid, a, "optimizers", "sum_squares<%t, %t>", dtype, total));
        a->totals = (char *)a->totals + (size_t)grid.blocks * tide_dtype_size(total);
    }
    return TIDE_OK;
}

static tide_status sum_of_squares(tide_call *call, tide_pool *pool)
{
    tide_tensors tensors = call->args[0].tensors;
    tide_tensor *result = call->results.tensors[0], *totals;
    tide_cuda_squares a = {.roster.chunk = chunk_for(tensors)};
    int64_t chunks = 0;
    unsigned dtypes = 0;
    for (size_t i = 0; i < tensors.count; i++) {
        chunks += tide_ceil_div(tensors.items[i]->numel, a.roster.chunk);
        dtypes |= TIDE_ONLY(tensors.items[i]->dtype);
    }
    TIDE_TRY(tide_cuda_temporary(&totals, pool, TIDE_SHAPE(chunks), NULL, result->dtype));
    a.totals = tide_tensor_data(totals);
    for (tide_dtype dtype = 0; dtypes >> dtype; dtype++)
        if (dtypes & TIDE_ONLY(dtype))
            TIDE_TRY(sum_chunks(&a, tensors, dtype, result->dtype, pool));
    return tide_cuda_sum(result, totals, 1, pool);
}

TIDE_CUDA_KERNEL(sum_of_squares, sum_of_squares);

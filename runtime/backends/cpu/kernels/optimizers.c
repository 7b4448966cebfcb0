/* The optimisers' updates, each in one pass over memory. The parameters are laid end to end and the
 * threads split that range, so many small tensors cost one parallel region, like one large one. */
#include "backends/cpu/kernels/rows.h"
#include "ops/update_rules.h"

/* Threads split a parameter only at multiples of this, so that which elements fall in a loop's scalar
 * tail, and so every bit of the result, does not depend on their number. */
enum { CHUNK = 256 };

/* Some consecutive elements of one parameter, its gradient and its state. */
typedef struct span {
    real *arrays[TIDE_STEP_MAX_LISTS]; /* by list; NULL if that is empty */
    int64_t count;
    int64_t step; /* the number of this update, from 1 */
} span;

/* The copies tell the compiler that the loop changes neither the addresses nor the settings. */
TIDE_INLINE void update_span(span s, tide_update_settings settings, tide_update_rule rule, unsigned lists)
{
    tide_settle_step(&settings, rule, s.step);
#pragma omp simd
    for (int64_t i = 0; i < s.count; i++)
        tide_update_element(s.arrays, i, rule, lists, &settings);
}

/* Each has a loop for every set of optional lists, so that none has a branch. */
typedef void span_rule(const span *s, const tide_update_settings *settings);

static void sgd_span(const span *s, const tide_update_settings *settings)
{
    if (s->arrays[TIDE_SGD_MOMENTUM_BUFFER])
        update_span(*s, *settings, TIDE_SGD, 1 << TIDE_SGD_MOMENTUM_BUFFER);
    else
        update_span(*s, *settings, TIDE_SGD, 0);
}

static void adam_span(const span *s, const tide_update_settings *settings)
{
    if (s->arrays[TIDE_ADAM_MAX_EXP_AVG_SQ])
        update_span(*s, *settings, TIDE_ADAM, 1 << TIDE_ADAM_MAX_EXP_AVG_SQ);
    else
        update_span(*s, *settings, TIDE_ADAM, 0);
}

static void rmsprop_span(const span *s, const tide_update_settings *settings)
{
    enum { MEAN = 1 << TIDE_RMSPROP_GRAD_AVG, BUFFER = 1 << TIDE_RMSPROP_MOMENTUM_BUFFER };
    bool has_mean = s->arrays[TIDE_RMSPROP_GRAD_AVG], has_buffer = s->arrays[TIDE_RMSPROP_MOMENTUM_BUFFER];
    if (has_mean && has_buffer)
        update_span(*s, *settings, TIDE_RMSPROP, MEAN | BUFFER);
    else if (has_mean)
        update_span(*s, *settings, TIDE_RMSPROP, MEAN);
    else if (has_buffer)
        update_span(*s, *settings, TIDE_RMSPROP, BUFFER);
    else
        update_span(*s, *settings, TIDE_RMSPROP, 0);
}

static void adagrad_span(const span *s, const tide_update_settings *settings)
{
    update_span(*s, *settings, TIDE_ADAGRAD, 0);
}

/* Running a rule over the lists ------------------------------------------------------------- */

/* A parameter's tensors, or stand-ins for them, all gapless and in one layout. */
typedef struct member {
    tide_tensor *tensors[TIDE_STEP_MAX_LISTS]; /* by list; NULL for the steps and empty lists */
    int64_t step;
    int64_t first_chunk;
} member;

typedef struct update_job {
    tide_update_settings settings;
    span_rule *rule;
    member *members;
    size_t count;
} update_job;

static void update_chunks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const update_job *job = context;
    for (const member *m = job->members; m < job->members + job->count && m->first_chunk < end; m++) {
        int64_t first = tide_max(begin - m->first_chunk, 0) * CHUNK;
        int64_t limit = tide_min((end - m->first_chunk) * CHUNK, m->tensors[TIDE_STEP_PARAMS]->numel);
        if (first >= limit)
            continue;
        span s = {.count = limit - first, .step = m->step};
        for (int list = 0; list < TIDE_STEP_MAX_LISTS; list++)
            s.arrays[list] = m->tensors[list] ? (real *)tide_tensor_data(m->tensors[list]) + first : NULL;
        job->rule(&s, &job->settings);
    }
}

static tide_status enlist(member *m, const tide_value *args, size_t i, tide_pool *pool)
{
    tide_tensor *model = args[TIDE_STEP_PARAMS].tensors.items[i];
    if (!tide_tensor_is_gapless(model))
        TIDE_TRY(tide_cpu_require(&model, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    m->tensors[TIDE_STEP_PARAMS] = model;

    for (int list = TIDE_STEP_GRADS; list < TIDE_STEP_MAX_LISTS; list++) {
        tide_tensor *item = tide_update_item(args, list, i);
        if (!item)
            continue;
        if (list == TIDE_STEP_COUNTS) {
            m->step = *(int64_t *)tide_tensor_data(item) + 1;
        } else if (tide_tensor_same_strides(item, model)) {
            m->tensors[list] = item;
        } else {
            TIDE_TRY(tide_tensor_empty_strided(&m->tensors[list], &model->shape, model->strides, REAL_DTYPE,
                                               TIDE_CPU));
            TIDE_TRY(tide_pool_add(pool, m->tensors[list]));
            tide_cpu_copy(m->tensors[list], item);
        }
    }
    return TIDE_OK;
}

static void write_back(const member *m, const tide_value *args, size_t i)
{
    for (int list = 0; list < TIDE_STEP_MAX_LISTS; list++) {
        tide_tensor *item = tide_update_item(args, list, i);
        if (item && list == TIDE_STEP_COUNTS)
            *(int64_t *)tide_tensor_data(item) = m->step;
        else if (item && list != TIDE_STEP_GRADS && item != m->tensors[list])
            tide_cpu_copy(item, m->tensors[list]);
    }
}

/* Nothing is written until nothing can fail, as the binding calls again after running out of memory. */
static tide_status update(tide_call *call, tide_pool *pool, tide_update_rule rule, span_rule *loops)
{
    update_job job = {tide_update_settings_of(rule, call), loops,
                      .count = call->args[TIDE_STEP_PARAMS].tensors.count};
    job.members = tide_pool_scratch(pool, (int64_t)job.count, sizeof(member));
    if (!job.members)
        return TIDE_OUT_OF_MEMORY;
    int64_t chunks = 0;
    for (size_t i = 0; i < job.count; i++) {
        job.members[i] = (member){.first_chunk = chunks};
        TIDE_TRY(enlist(&job.members[i], call->args, i, pool));
        chunks += tide_ceil_div(job.members[i].tensors[TIDE_STEP_PARAMS]->numel, CHUNK);
    }
    tide_parallel_for(chunks, TIDE_GRAIN / CHUNK, update_chunks, &job);
    for (size_t i = 0; i < job.count; i++)
        write_back(&job.members[i], call->args, i);
    return TIDE_OK;
}

#define UPDATE_KERNEL(name, rule) \
    static tide_status name##_step(tide_call *call, tide_pool *pool) \
    { \
        return update(call, pool, rule, name##_span); \
    } \
    TIDE_CPU_KERNEL(name##_step, name##_step)

UPDATE_KERNEL(sgd, TIDE_SGD);
UPDATE_KERNEL(adam, TIDE_ADAM);
UPDATE_KERNEL(rmsprop, TIDE_RMSPROP);
UPDATE_KERNEL(adagrad, TIDE_ADAGRAD);

/* The norm for clipping --------------------------------------------------------------------- */

typedef struct squares_job {
    const real *x;
    int64_t count;
    real *totals; /* one for each TIDE_GRAIN elements, however many threads there are */
} squares_job;

static void square_parts(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const squares_job *job = context;
    for (int64_t part = begin; part < end; part++) {
        const real *x = job->x + part * TIDE_GRAIN;
        job->totals[part] = row_dot(x, x, tide_min(TIDE_GRAIN, job->count - part * TIDE_GRAIN));
    }
}

static tide_status sum_of_squares(tide_call *call, tide_pool *pool)
{
    tide_tensors tensors = call->args[0].tensors;
    int64_t count = 0;
    for (size_t i = 0; i < tensors.count; i++)
        count += tide_ceil_div(tensors.items[i]->numel, TIDE_GRAIN);
    real *totals = tide_pool_scratch(pool, count, sizeof(real)), *next = totals;
    if (!totals)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < tensors.count; i++) {
        tide_tensor *x = tensors.items[i];
        if (!tide_tensor_is_gapless(x))
            TIDE_TRY(tide_cpu_require(&x, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
        int64_t parts = tide_ceil_div(x->numel, TIDE_GRAIN);
        tide_parallel_for(parts, 2, square_parts, &(squares_job){tide_tensor_data(x), x->numel, next});
        next += parts;
    }
    *(real *)tide_tensor_data(call->results.tensors[0]) = row_sum(totals, count);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(sum_of_squares, sum_of_squares);

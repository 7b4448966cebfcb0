/* The optimisers' updates, each in one pass over memory. The parameters are laid end to end and the
 * threads split that range, so many small tensors cost one parallel region, like one large one. */
#include "ops/optimizers.h"

#include <float.h>

#include "backends/cpu/kernels/rows.h"

/* Threads split a parameter only at multiples of this, so that which elements fall in a loop's scalar
 * tail, and so every bit of the result, does not depend on their number. */
enum { CHUNK = 256 };

/* Some consecutive elements of one parameter, its gradient and its state. */
typedef struct span {
    real *arrays[TIDE_STEP_MAX_LISTS]; /* by list; NULL if that is empty */
    int64_t count;
    int64_t step; /* the number of this update, from 1 */
} span;

typedef void span_rule(const span *s, const tide_value *args);

/* An average whose gradient stays zero would decay into the subnormals and stick there, and some
 * processors take a hundred cycles over each of those. */
TIDE_INLINE real flushed(real x)
{
    return s_abs(x) < TIDE_BY_REAL(x, FLT_MIN, DBL_MIN) ? 0 : x;
}

/* With no decay, an infinite parameter must not make its gradient NaN. */
TIDE_INLINE real decayed(real grad, real param, real weight_decay)
{
    return grad + weight_decay * (weight_decay == 0 ? 0 : param);
}

static void sgd_span(const span *s, const tide_value *args)
{
    real *param = s->arrays[TIDE_STEP_PARAMS], *buffer = s->arrays[TIDE_SGD_MOMENTUM_BUFFER];
    const real *grad = s->arrays[TIDE_STEP_GRADS];
    real lr = (real)args[TIDE_SGD_LR].real, weight_decay = (real)args[TIDE_SGD_WEIGHT_DECAY].real;
    real sign = args[TIDE_SGD_MAXIMIZE].integer ? -1 : 1;
    if (!buffer) {
#pragma omp simd
        for (int64_t i = 0; i < s->count; i++)
            param[i] -= lr * decayed(sign * grad[i], param[i], weight_decay);
        return;
    }
    real momentum = (real)args[TIDE_SGD_MOMENTUM].real;
    real share = s->step == 1 ? 1 : (real)(1 - args[TIDE_SGD_DAMPENING].real);
    bool nesterov = args[TIDE_SGD_NESTEROV].integer;
#pragma omp simd
    for (int64_t i = 0; i < s->count; i++) {
        real g = decayed(sign * grad[i], param[i], weight_decay);
        real velocity = buffer[i] = flushed(momentum * buffer[i] + share * g);
        param[i] -= lr * (nesterov ? g + momentum * velocity : velocity);
    }
}

/* One square root and one division per element are what bound it. */
TIDE_INLINE void adam_loop(const span *s, const tide_value *args, bool amsgrad)
{
    real *param = s->arrays[TIDE_STEP_PARAMS], *mean = s->arrays[TIDE_ADAM_EXP_AVG];
    real *square = s->arrays[TIDE_ADAM_EXP_AVG_SQ], *peak = s->arrays[TIDE_ADAM_MAX_EXP_AVG_SQ];
    const real *grad = s->arrays[TIDE_STEP_GRADS];

    double lr = args[TIDE_ADAM_LR].real, weight_decay = args[TIDE_ADAM_WEIGHT_DECAY].real;
    double beta1 = args[TIDE_ADAM_BETA1].real, beta2 = args[TIDE_ADAM_BETA2].real;
    bool is_decoupled = args[TIDE_ADAM_DECOUPLED].integer;
    real shrink = is_decoupled ? (real)(1 - lr * weight_decay) : 1;
    real penalty = is_decoupled ? 0 : (real)weight_decay;
    real step_size = (real)(lr / (1 - pow(beta1, (double)s->step)));
    real root_correction = (real)(1 / sqrt(1 - pow(beta2, (double)s->step)));
    real sign = args[TIDE_ADAM_MAXIMIZE].integer ? -1 : 1, eps = (real)args[TIDE_ADAM_EPS].real;
#pragma omp simd
    for (int64_t i = 0; i < s->count; i++) {
        real g = decayed(sign * grad[i], param[i], penalty);
        real m = mean[i] = flushed((real)beta1 * mean[i] + (real)(1 - beta1) * g);
        real v = square[i] = flushed((real)beta2 * square[i] + (real)(1 - beta2) * g * g);
        if (amsgrad)
            v = peak[i] = s_max(v, peak[i]);
        param[i] = shrink * param[i] - step_size * (m / (s_sqrt(v) * root_correction + eps));
    }
}

static void adam_span(const span *s, const tide_value *args)
{
    if (s->arrays[TIDE_ADAM_MAX_EXP_AVG_SQ])
        adam_loop(s, args, true);
    else
        adam_loop(s, args, false);
}

TIDE_INLINE void rmsprop_loop(const span *s, const tide_value *args, bool is_centred, bool has_momentum)
{
    real *param = s->arrays[TIDE_STEP_PARAMS], *square = s->arrays[TIDE_RMSPROP_SQUARE_AVG];
    real *mean = s->arrays[TIDE_RMSPROP_GRAD_AVG], *buffer = s->arrays[TIDE_RMSPROP_MOMENTUM_BUFFER];
    const real *grad = s->arrays[TIDE_STEP_GRADS];
    real lr = (real)args[TIDE_RMSPROP_LR].real, weight_decay = (real)args[TIDE_RMSPROP_WEIGHT_DECAY].real;
    real kept = (real)args[TIDE_RMSPROP_ALPHA].real, fresh = (real)(1 - args[TIDE_RMSPROP_ALPHA].real);
    real eps = (real)args[TIDE_RMSPROP_EPS].real, momentum = (real)args[TIDE_RMSPROP_MOMENTUM].real;
    real sign = args[TIDE_RMSPROP_MAXIMIZE].integer ? -1 : 1;
#pragma omp simd
    for (int64_t i = 0; i < s->count; i++) {
        real g = decayed(sign * grad[i], param[i], weight_decay);
        real v = square[i] = flushed(kept * square[i] + fresh * g * g);
        if (is_centred) {
            real m = mean[i] = flushed(kept * mean[i] + fresh * g);
            v = s_max(v - m * m, 0);
        }
        real direction = g / (s_sqrt(v) + eps);
        if (has_momentum)
            direction = buffer[i] = flushed(momentum * buffer[i] + direction);
        param[i] -= lr * direction;
    }
}

static void rmsprop_span(const span *s, const tide_value *args)
{
    bool is_centred = s->arrays[TIDE_RMSPROP_GRAD_AVG],
         has_momentum = s->arrays[TIDE_RMSPROP_MOMENTUM_BUFFER];
    if (is_centred && has_momentum)
        rmsprop_loop(s, args, true, true);
    else if (is_centred)
        rmsprop_loop(s, args, true, false);
    else if (has_momentum)
        rmsprop_loop(s, args, false, true);
    else
        rmsprop_loop(s, args, false, false);
}

static void adagrad_span(const span *s, const tide_value *args)
{
    real *param = s->arrays[TIDE_STEP_PARAMS], *sum = s->arrays[TIDE_ADAGRAD_SUM];
    const real *grad = s->arrays[TIDE_STEP_GRADS];
    double slowing = 1 + (double)(s->step - 1) * args[TIDE_ADAGRAD_LR_DECAY].real;
    real lr = (real)(args[TIDE_ADAGRAD_LR].real / slowing), eps = (real)args[TIDE_ADAGRAD_EPS].real;
    real weight_decay = (real)args[TIDE_ADAGRAD_WEIGHT_DECAY].real;
    real sign = args[TIDE_ADAGRAD_MAXIMIZE].integer ? -1 : 1;
#pragma omp simd
    for (int64_t i = 0; i < s->count; i++) {
        real g = decayed(sign * grad[i], param[i], weight_decay);
        sum[i] += g * g;
        param[i] -= lr * (g / (s_sqrt(sum[i]) + eps));
    }
}

/* Running a rule over the lists ------------------------------------------------------------- */

/* A parameter's tensors, or stand-ins for them, all gapless and in one layout. */
typedef struct member {
    tide_tensor *tensors[TIDE_STEP_MAX_LISTS]; /* by list; NULL for the steps and empty lists */
    int64_t step;
    int64_t first_chunk;
} member;

typedef struct update_job {
    const tide_value *args;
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
        job->rule(&s, job->args);
    }
}

/* NULL if the argument is no list, or an empty one. */
static tide_tensor *item_of(const tide_value *args, int list, size_t i)
{
    tide_tensors items = tide_value_tensors(&args[list]);
    return items.count > 0 ? items.items[i] : NULL;
}

static tide_status enlist(member *m, const tide_value *args, size_t i, tide_pool *pool)
{
    tide_tensor *model = args[TIDE_STEP_PARAMS].tensors.items[i];
    if (!tide_tensor_is_gapless(model))
        TIDE_TRY(tide_cpu_require(&model, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    m->tensors[TIDE_STEP_PARAMS] = model;

    for (int list = TIDE_STEP_GRADS; list < TIDE_STEP_MAX_LISTS; list++) {
        tide_tensor *item = item_of(args, list, i);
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
        tide_tensor *item = item_of(args, list, i);
        if (item && list == TIDE_STEP_COUNTS)
            *(int64_t *)tide_tensor_data(item) = m->step;
        else if (item && list != TIDE_STEP_GRADS && item != m->tensors[list])
            tide_cpu_copy(item, m->tensors[list]);
    }
}

/* Nothing is written until nothing can fail, as the binding calls again after running out of memory. */
static tide_status update(tide_call *call, tide_pool *pool, span_rule *rule)
{
    update_job job = {.args = call->args, .rule = rule, .count = call->args[TIDE_STEP_PARAMS].tensors.count};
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

#define UPDATE_KERNEL(name) \
    static tide_status name##_step(tide_call *call, tide_pool *pool) \
    { \
        return update(call, pool, name##_span); \
    } \
    TIDE_CPU_KERNEL(name##_step, name##_step)

UPDATE_KERNEL(sgd);
UPDATE_KERNEL(adam);
UPDATE_KERNEL(rmsprop);
UPDATE_KERNEL(adagrad);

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

/* What each optimiser does to one element, for the kernels of the CPU and of CUDA alike. C must define `real`
 * first, as the type of the state. */
#pragma once

#include "core/scalar_math.h"
#include "ops/optimizers.h"

#ifdef __CUDACC__
#define TIDE_RULE template <class real> TIDE_INLINE
#else
#define TIDE_RULE TIDE_INLINE
#endif

/* Folds in what depends on the number of the update, which counts from 1. */
TIDE_INLINE void tide_settle_step(tide_update_settings *s, tide_update_rule rule, int64_t step)
{
    if (rule == TIDE_SGD && step == 1)
        s->dampening = 0;
    if (rule == TIDE_ADAGRAD)
        s->lr /= 1 + (double)(step - 1) * s->lr_decay;
    if (rule == TIDE_ADAM) {
        s->lr /= 1 - pow(s->mean_kept, (double)step);
        s->root_correction = 1 / sqrt(1 - pow(s->square_kept, (double)step));
    }
}

/* *average = kept * *average + fresh. One whose gradient stays zero would decay into the subnormals and stick
 * there, and some processors take a hundred cycles over each of those. */
TIDE_RULE real tide_decay(real *average, double kept, real fresh)
{
    real x = (real)kept * *average + fresh, least = (real)(sizeof(real) == 4 ? 0x1p-126 : 0x1p-1022);
    return *average = s_abs(x) < least ? 0 : x;
}

TIDE_RULE real tide_sgd_direction(real *const *arrays, int64_t i, real grad, unsigned lists,
                                  const tide_update_settings *s)
{
    if (!(lists >> TIDE_SGD_MOMENTUM_BUFFER & 1))
        return grad;
    real push = (real)(1 - s->dampening) * grad;
    real velocity = tide_decay(&arrays[TIDE_SGD_MOMENTUM_BUFFER][i], s->momentum, push);
    return s->nesterov ? grad + (real)s->momentum * velocity : velocity;
}

/* On a CPU, one square root and one division are what bound it. */
TIDE_RULE real tide_adam_direction(real *const *arrays, int64_t i, real grad, unsigned lists,
                                   const tide_update_settings *s)
{
    real mean = tide_decay(&arrays[TIDE_ADAM_EXP_AVG][i], s->mean_kept, (real)(1 - s->mean_kept) * grad);
    real fresh = (real)(1 - s->square_kept) * grad * grad;
    real square = tide_decay(&arrays[TIDE_ADAM_EXP_AVG_SQ][i], s->square_kept, fresh);
    if (lists >> TIDE_ADAM_MAX_EXP_AVG_SQ & 1) {
        real *peak = &arrays[TIDE_ADAM_MAX_EXP_AVG_SQ][i];
        square = *peak = s_max(square, *peak);
    }
    return mean / (s_sqrt(square) * (real)s->root_correction + (real)s->eps);
}

TIDE_RULE real tide_rmsprop_direction(real *const *arrays, int64_t i, real grad, unsigned lists,
                                      const tide_update_settings *s)
{
    real fresh = (real)(1 - s->square_kept) * grad;
    real square = tide_decay(&arrays[TIDE_RMSPROP_SQUARE_AVG][i], s->square_kept, fresh * grad);
    if (lists >> TIDE_RMSPROP_GRAD_AVG & 1) {
        real mean = tide_decay(&arrays[TIDE_RMSPROP_GRAD_AVG][i], s->square_kept, fresh);
        square = s_max(square - mean * mean, 0);
    }
    real direction = grad / (s_sqrt(square) + (real)s->eps);
    if (lists >> TIDE_RMSPROP_MOMENTUM_BUFFER & 1)
        return tide_decay(&arrays[TIDE_RMSPROP_MOMENTUM_BUFFER][i], s->momentum, direction);
    return direction;
}

TIDE_RULE real tide_adagrad_direction(real *const *arrays, int64_t i, real grad,
                                      const tide_update_settings *s)
{
    real sum = arrays[TIDE_ADAGRAD_SUM][i] += grad * grad;
    return grad / (s_sqrt(sum) + (real)s->eps);
}

/* Updates element `i` of the `arrays`, which are by list. `lists` has a bit for each optional list that is
 * there. It and `rule` should be constants. */
TIDE_RULE void tide_update_element(real *const *arrays, int64_t i, tide_update_rule rule, unsigned lists,
                                   const tide_update_settings *s)
{
    real param = arrays[TIDE_STEP_PARAMS][i], decay = (real)s->weight_decay;
    /* With no decay, an infinite parameter must not make its gradient NaN. */
    real grad = (real)s->sign * arrays[TIDE_STEP_GRADS][i] + decay * (decay == 0 ? 0 : param);
    real direction = rule == TIDE_SGD       ? tide_sgd_direction(arrays, i, grad, lists, s)
                     : rule == TIDE_ADAM    ? tide_adam_direction(arrays, i, grad, lists, s)
                     : rule == TIDE_RMSPROP ? tide_rmsprop_direction(arrays, i, grad, lists, s)
                                            : tide_adagrad_direction(arrays, i, grad, s);
    real kept = rule == TIDE_ADAM ? (real)s->shrink * param : param;
    arrays[TIDE_STEP_PARAMS][i] = kept - (real)s->lr * direction;
}

/* The optimisers' updates. One call updates a whole list of parameters of one dtype, and the step
 * counts are tensors, so a device can do it in one launch and replay that without the host. */
#include "ops/optimizers.h"

#include "dispatch/apply.h"
#include "ops/copies.h"

static int list_count(const tide_call *call)
{
    int count = 0;
    while (call->args[count].kind == TIDE_VALUE_TENSORS)
        count++;
    return count;
}

static tide_status check_item(const tide_call *call, int list, size_t i)
{
    tide_tensors params = call->args[TIDE_STEP_PARAMS].tensors;
    tide_tensor *param = params.items[i], *item = call->args[list].tensors.items[i];
    const tide_shape *shape = list == TIDE_STEP_COUNTS ? TIDE_SCALAR_SHAPE : &param->shape;
    tide_dtype dtype = params.items[0]->dtype;
    if (list >= TIDE_STEP_COUNTS)
        dtype = list == TIDE_STEP_COUNTS ? TIDE_INT64 : tide_dtype_for_math(dtype);
    TIDE_REQUIRE(item->dtype == dtype && tide_shape_equal(&item->shape, shape),
                 "item %zu of %s is %s\n  it must be %s%s, for the parameter %s", i + 1,
                 call->op->schema.params[list].name, TIDE_SHOW(item), tide_dtype_short_name(dtype),
                 TIDE_SHOW_SHAPE(shape), TIDE_SHOW(param));
    return list == TIDE_STEP_GRADS ? TIDE_OK : tide_check_writable(item, false);
}

/* The first `required` lists may not be left empty. */
static tide_status check_lists(const tide_call *call, int required)
{
    size_t param_count = call->args[TIDE_STEP_PARAMS].tensors.count;
    for (int list = 0; list < list_count(call); list++) {
        size_t count = call->args[list].tensors.count;
        TIDE_REQUIRE(count == param_count || (count == 0 && list >= required),
                     "%s has %zu items, but there are %zu parameters", call->op->schema.params[list].name,
                     count, param_count);
        for (size_t i = 0; i < count; i++)
            TIDE_TRY(check_item(call, list, i));
    }
    return TIDE_OK;
}

/* The lists are followed by these. */
#define COMMON_SETTINGS "float lr, float weight_decay, bool maximize"

tide_update_settings tide_update_settings_of(tide_update_rule rule, const tide_call *call)
{
    const tide_value *args = call->args, *common = args + list_count(call);
    tide_update_settings s = {
        .lr = common[0].real, .weight_decay = common[1].real, .sign = common[2].integer ? -1 : 1};
    switch (rule) {
    case TIDE_SGD:
        s.momentum = args[TIDE_SGD_MOMENTUM].real;
        s.dampening = args[TIDE_SGD_DAMPENING].real;
        s.nesterov = args[TIDE_SGD_NESTEROV].integer;
        break;
    case TIDE_ADAM:
        s.mean_kept = args[TIDE_ADAM_BETA1].real;
        s.square_kept = args[TIDE_ADAM_BETA2].real;
        s.eps = args[TIDE_ADAM_EPS].real;
        s.shrink = args[TIDE_ADAM_DECOUPLED].integer ? 1 - s.lr * s.weight_decay : 1;
        s.weight_decay = args[TIDE_ADAM_DECOUPLED].integer ? 0 : s.weight_decay;
        break;
    case TIDE_RMSPROP:
        s.square_kept = args[TIDE_RMSPROP_ALPHA].real;
        s.eps = args[TIDE_RMSPROP_EPS].real;
        s.momentum = args[TIDE_RMSPROP_MOMENTUM].real;
        break;
    case TIDE_ADAGRAD:
        s.lr_decay = args[TIDE_ADAGRAD_LR_DECAY].real;
        s.eps = args[TIDE_ADAGRAD_EPS].real;
        break;
    }
    return s;
}

/* Composing an update ----------------------------------------------------------------------- */

/* One parameter's part in an update. */
typedef struct update {
    const tide_value *args;
    tide_tensor *items[TIDE_STEP_MAX_LISTS]; /* by list; NULL if that is empty */
    tide_tensor *param;                      /* in the dtype of the state */
    tide_tensor *grad;                       /* likewise, and negated to maximise */
    tide_tensor *step;                       /* the number of this update, from 1, as float64 */
    double weight_decay;
} update;

/* Updates the state, and returns what to subtract from the parameter per unit of learning rate. */
typedef tide_tensor *update_rule(tide_builder *b, const update *u);

static tide_status update_one(tide_builder *b, const tide_call *call, size_t i, update_rule *rule)
{
    int lists = list_count(call);
    tide_value lr = call->args[lists], weight_decay = call->args[lists + 1], maximize = call->args[lists + 2];
    update u = {.args = call->args, .weight_decay = weight_decay.real};
    for (int list = 0; list < lists; list++)
        u.items[list] = tide_update_item(call->args, list, i);

    tide_tensor *param = call->args[TIDE_STEP_PARAMS].tensors.items[i];
    u.param = tide_widened(b, param);
    u.grad = TIDE_CALL(b, to_dtype, u.items[TIDE_STEP_GRADS], u.param->dtype);
    if (maximize.integer)
        u.grad = TIDE_CALL(b, neg, u.grad);
    if (u.items[TIDE_STEP_COUNTS])
        u.step = TIDE_CALL(b, to_dtype, TIDE_UPDATE(b, add, u.items[TIDE_STEP_COUNTS], 1), TIDE_FLOAT64);
    tide_tensor *direction = rule(b, &u);
    TIDE_UPDATE(b, sub, param, direction, lr);
    return TIDE_OK;
}

/* Each parameter has a builder of its own, so that only its temporaries are alive at a time. */
static tide_status update_all(const tide_call *call, update_rule *rule)
{
    for (size_t i = 0; i < call->args[TIDE_STEP_PARAMS].tensors.count; i++) {
        tide_builder b = {0};
        TIDE_TRY(tide_builder_finish(&b, update_one(&b, call, i, rule)));
    }
    return TIDE_OK;
}

/* Defines an op from NAME_rule and NAME_infer. */
#define UPDATE_OP(name, state, settings, ...) \
    static tide_status name##_compose(tide_builder *b, tide_call *call) \
    { \
        (void)b; \
        return update_all(call, name##_rule); \
    } \
    TIDE_OP(name##_step, \
        "_" #name "_step(Tensor![] params, Tensor[] grads, Tensor![] steps, " state ", " \
        COMMON_SETTINGS ", " settings ")", \
        .traits = TIDE_CONSTANT, .dtypes = TIDE_FLOATS, .sharding = {.zips = true}, \
        .infer = name##_infer, .compose = name##_compose, __VA_ARGS__)

/* For samples: the lists for two parameters. */
#define SIGNED "{f[n,K], f[M]}, "
#define POSITIVE "{p[n,K], p[M]}, "
#define STEPPED SIGNED SIGNED "{i(j)[], i(j)[]}, "

static tide_tensor *decayed(tide_builder *b, const update *u, tide_tensor *x)
{
    return u->weight_decay == 0 ? x : TIDE_CALL(b, add, x, u->param, u->weight_decay);
}

/* average = kept * average + (1 - kept) * x */
static tide_tensor *blend(tide_builder *b, tide_tensor *average, tide_tensor *x, double kept)
{
    TIDE_UPDATE(b, mul, average, kept);
    return TIDE_UPDATE(b, add, average, x, 1 - kept);
}

/* x / (sqrt(square) + eps) */
static tide_tensor *normalised(tide_builder *b, tide_tensor *x, tide_tensor *square, tide_value eps)
{
    tide_tensor *size = TIDE_CALL(b, add, TIDE_CALL(b, sqrt, square), eps);
    return TIDE_CALL(b, div, x, size);
}

/* SGD --------------------------------------------------------------------------------------- */

static tide_status sgd_infer(tide_call *call)
{
    bool has_momentum = call->args[TIDE_SGD_MOMENTUM_BUFFER].tensors.count > 0;
    return check_lists(call, has_momentum ? TIDE_STEP_STATE : TIDE_STEP_COUNTS);
}

static tide_tensor *sgd_rule(tide_builder *b, const update *u)
{
    tide_tensor *grad = decayed(b, u, u->grad), *buffer = u->items[TIDE_SGD_MOMENTUM_BUFFER];
    if (!buffer)
        return grad;
    tide_value momentum = u->args[TIDE_SGD_MOMENTUM];
    tide_tensor *dampened = TIDE_CALL(b, mul, grad, 1 - u->args[TIDE_SGD_DAMPENING].real);
    tide_tensor *push = TIDE_CALL(b, where, TIDE_CALL(b, eq, u->step, 1), grad, dampened);
    TIDE_UPDATE(b, mul, buffer, momentum);
    TIDE_UPDATE(b, add, buffer, push);
    return u->args[TIDE_SGD_NESTEROV].integer ? TIDE_CALL(b, add, grad, buffer, momentum) : buffer;
}

UPDATE_OP(sgd, "Tensor![] momentum_buffer", "float momentum, float dampening, bool nesterov",
    .doc = "One step of SGD, with momentum if there are buffers. The first step is not dampened.",
    .samples = SIGNED SIGNED "{}, {}, 0.1, 0.01, true, 0, 0, false; "
               STEPPED SIGNED "0.1, 0.01, false, 0.9, 0.2, false; "
               STEPPED SIGNED "0.1, 0, false, 0.9, 0, true");

/* Adam -------------------------------------------------------------------------------------- */

static tide_status adam_infer(tide_call *call)
{
    return check_lists(call, TIDE_ADAM_MAX_EXP_AVG_SQ);
}

/* An average that started at zero, as if it had not. */
static tide_tensor *unbiased(tide_builder *b, const update *u, tide_tensor *average, double beta)
{
    tide_tensor *filled = TIDE_CALL(b, sub, 1, TIDE_CALL(b, pow, beta, u->step));
    return TIDE_CALL(b, div, average, filled);
}

static tide_tensor *adam_rule(tide_builder *b, const update *u)
{
    double beta1 = u->args[TIDE_ADAM_BETA1].real, beta2 = u->args[TIDE_ADAM_BETA2].real;
    bool is_decoupled = u->args[TIDE_ADAM_DECOUPLED].integer;
    tide_tensor *grad = is_decoupled ? u->grad : decayed(b, u, u->grad);
    tide_tensor *mean = blend(b, u->items[TIDE_ADAM_EXP_AVG], grad, beta1);
    tide_tensor *square = blend(b, u->items[TIDE_ADAM_EXP_AVG_SQ], TIDE_CALL(b, square, grad), beta2);
    if (u->items[TIDE_ADAM_MAX_EXP_AVG_SQ])
        square = TIDE_UPDATE(b, clamp_min, u->items[TIDE_ADAM_MAX_EXP_AVG_SQ], square);
    mean = unbiased(b, u, mean, beta1);
    square = unbiased(b, u, square, beta2);
    tide_tensor *direction = normalised(b, mean, square, u->args[TIDE_ADAM_EPS]);
    return is_decoupled ? decayed(b, u, direction) : direction;
}

UPDATE_OP(adam, "Tensor![] exp_avg, Tensor![] exp_avg_sq, Tensor![] max_exp_avg_sq",
    "float beta1, float beta2, float eps, bool decoupled",
    .doc = "One step of Adam: AdamW if the weight decay is decoupled, AMSGrad if there are maxima.",
    .samples = STEPPED SIGNED POSITIVE "{}, 0.1, 0.1, false, 0.9, 0.99, 0.001, true; "
               STEPPED SIGNED POSITIVE POSITIVE "0.1, 0.1, true, 0.5, 0.7, 0.001, false");

/* RMSprop ----------------------------------------------------------------------------------- */

static tide_status rmsprop_infer(tide_call *call)
{
    return check_lists(call, TIDE_RMSPROP_GRAD_AVG);
}

static tide_tensor *rmsprop_rule(tide_builder *b, const update *u)
{
    double alpha = u->args[TIDE_RMSPROP_ALPHA].real;
    tide_tensor *grad = decayed(b, u, u->grad), *buffer = u->items[TIDE_RMSPROP_MOMENTUM_BUFFER];
    tide_tensor *square = blend(b, u->items[TIDE_RMSPROP_SQUARE_AVG], TIDE_CALL(b, square, grad), alpha);
    if (u->items[TIDE_RMSPROP_GRAD_AVG]) {
        tide_tensor *mean = blend(b, u->items[TIDE_RMSPROP_GRAD_AVG], grad, alpha);
        tide_tensor *variance = TIDE_CALL(b, sub, square, TIDE_CALL(b, square, mean));
        square = TIDE_CALL(b, clamp_min, variance, 0); /* rounding can take it below */
    }
    tide_tensor *direction = normalised(b, grad, square, u->args[TIDE_RMSPROP_EPS]);
    if (!buffer)
        return direction;
    TIDE_UPDATE(b, mul, buffer, u->args[TIDE_RMSPROP_MOMENTUM]);
    return TIDE_UPDATE(b, add, buffer, direction);
}

UPDATE_OP(rmsprop, "Tensor![] square_avg, Tensor![] grad_avg, Tensor![] momentum_buffer",
    "float alpha, float eps, float momentum",
    .doc = "One step of RMSprop: centred if there are averages, with momentum if there are buffers.",
    .samples = STEPPED POSITIVE "{}, " SIGNED "0.1, 0.1, false, 0.9, 0.001, 0.5; "
               STEPPED POSITIVE POSITIVE "{}, 0.1, 0, true, 0.5, 0.5, 0");

/* Adagrad ----------------------------------------------------------------------------------- */

static tide_status adagrad_infer(tide_call *call)
{
    return check_lists(call, TIDE_ADAGRAD_SUM + 1);
}

static tide_tensor *adagrad_rule(tide_builder *b, const update *u)
{
    tide_tensor *grad = decayed(b, u, u->grad);
    tide_tensor *sum = TIDE_UPDATE(b, add, u->items[TIDE_ADAGRAD_SUM], TIDE_CALL(b, square, grad));
    tide_tensor *slowing =
        TIDE_CALL(b, add, 1, TIDE_CALL(b, sub, u->step, 1), u->args[TIDE_ADAGRAD_LR_DECAY]);
    tide_tensor *direction = normalised(b, grad, sum, u->args[TIDE_ADAGRAD_EPS]);
    return TIDE_CALL(b, div, direction, slowing);
}

UPDATE_OP(adagrad, "Tensor![] sum", "float lr_decay, float eps",
    .doc = "One step of Adagrad.",
    .samples = STEPPED POSITIVE "0.1, 0.1, false, 0.2, 0.001");

/* Clipping ---------------------------------------------------------------------------------- */

static tide_status infer_sum_of_squares(tide_call *call)
{
    tide_tensors tensors = call->args[0].tensors;
    TIDE_REQUIRE(tensors.count > 0, "the list of tensors is empty");
    for (size_t i = 0; i < tensors.count; i++)
        TIDE_TRY(tide_dtype_require(tensors.items[i]->dtype, TIDE_FLOATS));
    return tide_infer(call, 0, tide_dtype_for_math(tensors.items[0]->dtype), TIDE_SCALAR_SHAPE, NULL);
}

static tide_status sum_of_squares(tide_builder *b, tide_call *call)
{
    tide_tensors tensors = call->args[0].tensors, sums = tide_builder_list(b, tensors.count);
    for (size_t i = 0; i < sums.count; i++) {
        tide_tensor *x =
            TIDE_CALL(b, to_dtype, tensors.items[i], tide_dtype_for_math(tensors.items[0]->dtype));
        sums.items[i] = TIDE_CALL(b, sum, TIDE_CALL(b, square, x));
    }
    return tide_return(call, TIDE_CALL(b, sum, TIDE_CALL(b, stack, sums)));
}

TIDE_OP(sum_of_squares, "_sum_of_squares(Tensor[] tensors) -> Tensor",
    .doc = "The sum of the squares of all their elements: float64 if the first tensor is, else float32.",
    .infer = infer_sum_of_squares, .compose = sum_of_squares, .samples = "{f[n,K], f[M], f[]}",
    .sharding = {.across = sum_of_squares});

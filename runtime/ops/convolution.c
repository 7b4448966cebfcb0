#include "ops/convolution.h"

#include "dispatch/builder.h"

static tide_status check_setting(const char *name, tide_ints values, int count, int64_t lowest)
{
    TIDE_REQUIRE(values.count == 1 || values.count == (size_t)count,
                 "%s has %zu values; give %d, or one for all", name, values.count, count);
    for (size_t i = 0; i < values.count; i++)
        TIDE_REQUIRE(values.items[i] >= lowest && values.items[i] <= INT32_MAX,
                     "%s must be in " TIDE_I64 "..%d, not " TIDE_I64, name, lowest, INT32_MAX,
                     values.items[i]);
    return TIDE_OK;
}

tide_status tide_convolution_check(const tide_convolution *c, const int64_t *output_size,
                                   const int64_t *kernel_size)
{
    TIDE_TRY(check_setting("stride", c->stride, c->spatial_dims, 1));
    TIDE_TRY(check_setting("dilation", c->dilation, c->spatial_dims, 1));
    TIDE_TRY(check_setting("padding", c->padding, c->spatial_dims, 0));
    TIDE_TRY(check_setting("groups", TIDE_INTS(c->groups), 1, 1));
    const int64_t farthest = INT64_MAX / 8; /* leaves room to add a few positions */
    for (int dim = 0; dim < c->spatial_dims; dim++) {
        TIDE_REQUIRE(kernel_size[dim] > 0, "the kernel's sizes must be positive, not " TIDE_I64,
                     kernel_size[dim]);
        TIDE_REQUIRE(output_size[dim] <= farthest / tide_ints_at(c->stride, dim) &&
                         kernel_size[dim] <= farthest / tide_ints_at(c->dilation, dim),
                     "positions along dim %d overflow with this stride and dilation", dim + 3);
    }
    return TIDE_OK;
}

/* Shapes ------------------------------------------------------------------------------------ */

/* Checks what the ops have in common, and gives the result's shape without its first two sizes. */
static tide_status begin_shape(tide_shape *out, const tide_call *call)
{
    const tide_tensor *first = call->args[0].tensor, *second = call->args[1].tensor;
    tide_ints size = call->args[TIDE_CONV_SIZE].ints;
    int rank = (int)size.count + 2;
    TIDE_REQUIRE(size.count >= 1 && size.count <= TIDE_MAX_SPATIAL_DIMS, "size has %zu values; give 1 to %d",
                 size.count, TIDE_MAX_SPATIAL_DIMS);
    TIDE_REQUIRE(first->shape.rank == rank && second->shape.rank == rank && first->dtype == second->dtype,
                 "cannot convolve %s with %s\n  they must have %d dims and the same dtype", TIDE_SHOW(first),
                 TIDE_SHOW(second), rank);
    TIDE_TRY(check_setting("groups", TIDE_INTS(call->args[TIDE_CONV_GROUPS].integer), 1, 1));
    *out = (tide_shape){rank, {0}};
    for (int dim = 2; dim < rank; dim++)
        out->dims[dim] = size.items[dim - 2];
    return TIDE_OK;
}

static tide_status check_shapes(const tide_call *call, const tide_shape *input, const tide_shape *weight,
                                const tide_shape *output)
{
    tide_convolution c = tide_convolution_of(call->args);
    TIDE_REQUIRE(input->dims[0] == output->dims[0] && weight->dims[0] == output->dims[1] &&
                     input->dims[1] % c.groups == 0 && input->dims[1] / c.groups == weight->dims[1] &&
                     output->dims[1] % c.groups == 0,
                 "the weight %s, in " TIDE_I64 " groups, cannot join %s to %s", TIDE_SHOW_SHAPE(weight),
                 c.groups, TIDE_SHOW_SHAPE(input), TIDE_SHOW_SHAPE(output));
    return tide_convolution_check(&c, &output->dims[2], &weight->dims[2]);
}

/* PyTorch's convolutions in 2 and 3 dims answer such an argument with channels last. */
static bool asks_for_channels_last(const tide_tensor *x)
{
    return x->shape.rank > 3 && !x->has_provisional_layout &&
           tide_tensor_is_contiguous(x, TIDE_CHANNELS_LAST) && !tide_tensor_is_contiguous(x, TIDE_ROW_MAJOR);
}

static tide_status infer_in_format(tide_call *call, const tide_shape *shape, tide_memory_format format)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, shape, format);
    return tide_infer(call, 0, call->args[0].tensor->dtype, shape, strides);
}

static tide_status infer_channels_last(tide_call *call, const tide_shape *shape)
{
    const tide_tensor *x = call->args[0].tensor, *weight = call->args[1].tensor;
    const tide_tensor *bias = call->args[TIDE_CONV_BIAS].tensor;
    TIDE_REQUIRE(!bias || (bias->dtype == x->dtype && bias->shape.rank == 1 && bias->numel == shape->dims[1]),
                 "the bias %s does not fit the weight %s\n  it must be %s[" TIDE_I64
                 "], an element for each output channel",
                 TIDE_SHOW(bias), TIDE_SHOW(weight), tide_dtype_short_name(x->dtype), shape->dims[1]);
    TIDE_TRY(infer_in_format(call, shape, TIDE_CHANNELS_LAST));
    call->results.tensors[0]->has_provisional_layout =
        !asks_for_channels_last(x) && !asks_for_channels_last(weight);
    return TIDE_OK;
}

static tide_status infer_convolution(tide_call *call)
{
    const tide_shape *input = &call->args[0].tensor->shape, *weight = &call->args[1].tensor->shape;
    tide_shape output;
    TIDE_TRY(begin_shape(&output, call));
    output.dims[0] = input->dims[0];
    output.dims[1] = weight->dims[0];
    TIDE_TRY(check_shapes(call, input, weight, &output));
    return infer_channels_last(call, &output);
}

static tide_status infer_transposed(tide_call *call)
{
    const tide_shape *output = &call->args[0].tensor->shape, *weight = &call->args[1].tensor->shape;
    tide_shape input;
    TIDE_TRY(begin_shape(&input, call));
    input.dims[0] = output->dims[0];
    input.dims[1] = weight->dims[1] * call->args[TIDE_CONV_GROUPS].integer;
    TIDE_TRY(check_shapes(call, &input, weight, output));
    return infer_channels_last(call, &input);
}

static tide_status infer_weight(tide_call *call)
{
    const tide_shape *input = &call->args[0].tensor->shape, *output = &call->args[1].tensor->shape;
    tide_shape weight;
    TIDE_TRY(begin_shape(&weight, call));
    weight.dims[0] = output->dims[1];
    weight.dims[1] = input->dims[1] / call->args[TIDE_CONV_GROUPS].integer;
    TIDE_TRY(check_shapes(call, input, &weight, output));
    return infer_in_format(call, &weight, call->args[2].integer ? TIDE_CHANNELS_LAST : TIDE_ROW_MAJOR);
}

/* Gradients --------------------------------------------------------------------------------- */

/* The gradient of argument `index` by one of the three ops, with this call's settings. */
static void derive(tide_builder *b, tide_vjp *v, int index, const tide_op *op, tide_tensor *first,
                   tide_tensor *second)
{
    if (!v->wanted[index])
        return;
    const tide_value *args = v->args;
    const tide_tensor *target = args[index].tensor;
    tide_ints size = {&target->shape.dims[2], (size_t)target->shape.rank - 2};
    tide_value third = TIDE_NONE;
    if (op == TIDE_OP_REF(convolution_weight))
        third = tide_value_of_bool(!tide_tensor_is_contiguous(target, TIDE_ROW_MAJOR));
    tide_results results =
        tide_build(b, op,
                   TIDE_VALUES(first, second, third, size, args[TIDE_CONV_STRIDE], args[TIDE_CONV_PADDING],
                               args[TIDE_CONV_DILATION], args[TIDE_CONV_GROUPS]));
    v->grad_in[index] = results.tensors[0];
    if (b->status == TIDE_OK && asks_for_channels_last(target))
        v->grad_in[index]->has_provisional_layout = false;
}

static void derive_bias(tide_builder *b, tide_vjp *v)
{
    static const int64_t all_but_channels[] = {0, 2, 3, 4};
    tide_tensor *grad = v->grad_out[0];
    if (v->wanted[TIDE_CONV_BIAS])
        v->grad_in[TIDE_CONV_BIAS] =
            TIDE_CALL(b, sum, grad, ((tide_ints){all_but_channels, (size_t)grad->shape.rank - 1}));
}

/* The input's gradient comes last, so that the next step back finds it in the cache. */
static void convolution_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *input = v->args[0].tensor, *weight = v->args[1].tensor, *grad = v->grad_out[0];
    derive_bias(b, v);
    derive(b, v, 1, TIDE_OP_REF(convolution_weight), input, grad);
    derive(b, v, 0, TIDE_OP_REF(convolution_transposed), grad, weight);
}

static void transposed_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *output = v->args[0].tensor, *weight = v->args[1].tensor, *grad = v->grad_out[0];
    derive_bias(b, v);
    derive(b, v, 1, TIDE_OP_REF(convolution_weight), grad, output);
    derive(b, v, 0, TIDE_OP_REF(convolution), grad, weight);
}

static void weight_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *input = v->args[0].tensor, *output = v->args[1].tensor, *grad = v->grad_out[0];
    derive(b, v, 0, TIDE_OP_REF(convolution_transposed), output, grad);
    derive(b, v, 1, TIDE_OP_REF(convolution), input, grad);
}

/* Sharding: by sample and, without groups, by either kind of channel ------------------------ */

static bool has_groups(const tide_call *call)
{
    return call->args[TIDE_CONV_GROUPS].integer > 1;
}

static const char *convolution_splits(const tide_call *call)
{
    return has_groups(call) ? "n~->n~" : "ni~,oi~,+o->no~";
}

static const char *transposed_splits(const tide_call *call)
{
    return has_groups(call) ? "n~->n~" : "no~,oi~,+i->ni~";
}

static const char *weight_splits(const tide_call *call)
{
    return has_groups(call) ? "n~,n~->~" : "ni~,no~->oi~";
}

#define SETTINGS "Size size, int[] stride=1, int[] padding=0, int[] dilation=1, int groups=1) -> Tensor"
#define BILINEAR .dtypes = TIDE_FLOATS, .reads = {TIDE_ARG(1), TIDE_ARG(0)}

TIDE_OP(convolution, "_convolution(Tensor input, Tensor weight, Tensor? bias, " SETTINGS,
    .doc = "The output of a convolution, with a given spatial size.",
    BILINEAR, .traits = TIDE_PACKS_WEIGHT, .infer = infer_convolution, .vjp = convolution_vjp,
    .sharding = {.splits_for = convolution_splits},
    .samples = "f[n,c,h,w], f[O,c,3,2], f[O], {3,4}, {1}, {1}; f[2,C,w], f[m,C,k], f[m], {j}, {2}, {3}, {2}; "
               "f[1,C,3,w], f[C,1,2,3], f[C], {3,2}, {1,2}, {1}, {1}, C; "
               "f[1,2*c,2,3,w], f[2*m,c,2,1,3], f[2*m], {2,2,3}, {1,2,1}, {1,0,1}, {1}, 2");

TIDE_OP(convolution_transposed, "_convolution_transposed(Tensor output, Tensor weight, Tensor? bias, " SETTINGS,
    .doc = "The gradient of a convolution's input, given that of its output.",
    BILINEAR, .infer = infer_transposed, .vjp = transposed_vjp,
    .sharding = {.splits_for = transposed_splits},
    .samples = "f[n,m,h,w], f[m,C,3,2], f[C], {3,4}, {1}, {1}; f[2,O,w], f[O,c,k], f[c], {j+6}, {4}, {1}, {2}; "
               "f[1,C,3,w], f[C,1,2,3], f[C], {3,5}, {1,2}, {1}, {1}, C; "
               "f[1,2*m,2,2,w], f[2*m,c,2,1,3], f[2*c], {2,4,3}, {1,3,1}, {1,0,1}, {1}, 2");

TIDE_OP(convolution_weight, "_convolution_weight(Tensor input, Tensor output, bool channels_last, " SETTINGS,
    .doc = "The gradient of a convolution's weight, given that of its output.",
    BILINEAR, .infer = infer_weight, .vjp = weight_vjp,
    .sharding = {.splits_for = weight_splits},
    .samples = "f[2,c,h,w], f[2,O,3,2], false, {3,2}, {1}, {1}; f[n,C,w], f[n,m,j], true, {k}, {2}, {3}, {2}; "
               "f[1,C,3,w], f[1,C,3,2], false, {2,3}, {1,2}, {1}, {1}, C; "
               "f[1,2*c,2,3,w], f[1,2*m,2,2,3], true, {2,1,3}, {1,2,1}, {1,0,1}, {1}, 2");

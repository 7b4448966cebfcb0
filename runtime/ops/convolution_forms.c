/* Convolution as users ask for it: conv1d to conv3d and their transposes. */
#include "dispatch/builder.h"
#include "ops/convolution.h"

enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING };

#define CANNOT_APPLY "cannot apply the weight %s to %s\n  "

static const int64_t *spatial_size(const tide_tensor *x, const tide_convolution *c)
{
    return &x->shape.dims[x->shape.rank - c->spatial_dims];
}

/* From the first tap to the last. */
static int64_t kernel_extent(const tide_tensor *weight, const tide_convolution *c, int dim)
{
    return (spatial_size(weight, c)[dim] - 1) * tide_ints_at(c->dilation, dim) + 1;
}

static tide_status check_channels(const tide_tensor *x, const tide_tensor *weight, const tide_convolution *c,
                                  bool is_transposed)
{
    TIDE_REQUIRE(weight->shape.dims[0] % c->groups == 0,
                 CANNOT_APPLY "the weight's first size must be a multiple of groups, " TIDE_I64,
                 TIDE_SHOW(weight), TIDE_SHOW(x), c->groups);
    int64_t channels = spatial_size(x, c)[-1];
    int64_t per_group = is_transposed ? weight->shape.dims[0] / c->groups : weight->shape.dims[1];
    if (channels % c->groups == 0 && channels / c->groups == per_group)
        return TIDE_OK;
    bool seems_last = x->shape.dims[x->shape.rank - 1] == per_group * c->groups;
    return TIDE_FAIL(
        TIDE_INVALID, CANNOT_APPLY "the weight takes " TIDE_I64 " channels but the input has " TIDE_I64 "%s",
        TIDE_SHOW(weight), TIDE_SHOW(x), per_group * c->groups, channels,
        seems_last ? "\n  hint: the last dim has that size, but channels come before the spatial dims" : "");
}

static tide_status check_operands(const tide_call *call, const tide_convolution *c, bool is_transposed)
{
    const tide_tensor *x = call->args[INPUT].tensor, *weight = call->args[WEIGHT].tensor;
    int rank = c->spatial_dims + 2;
    TIDE_REQUIRE(weight->shape.rank == rank && (x->shape.rank == rank || x->shape.rank == rank - 1),
                 CANNOT_APPLY "both need %d dims, though the input may lack the first, the batch",
                 TIDE_SHOW(weight), TIDE_SHOW(x), rank);
    TIDE_REQUIRE(x->dtype == weight->dtype, CANNOT_APPLY "the dtypes must be equal", TIDE_SHOW(weight),
                 TIDE_SHOW(x));
    static const int64_t unknown_size[TIDE_MAX_SPATIAL_DIMS];
    TIDE_TRY(tide_convolution_check(c, is_transposed ? spatial_size(x, c) : unknown_size,
                                    spatial_size(weight, c)));
    return check_channels(x, weight, c, is_transposed);
}

static tide_status apply(tide_builder *b, tide_call *call, const tide_op *op, const tide_convolution *c,
                         const int64_t *size)
{
    tide_tensor *x = call->args[INPUT].tensor;
    bool has_batch = x->shape.rank == c->spatial_dims + 2;
    x = has_batch ? x : TIDE_CALL(b, unsqueeze, x, 0);
    tide_ints sizes = {size, (size_t)c->spatial_dims};
    tide_results results = tide_build(b, op,
                                      TIDE_VALUES(x, call->args[WEIGHT], call->args[BIAS], sizes, c->stride,
                                                  c->padding, c->dilation, c->groups));
    tide_tensor *y = results.tensors[0];
    return tide_return(call, has_batch ? y : TIDE_CALL(b, squeeze, y, TIDE_INTS(0)));
}

static tide_status convolve(tide_builder *b, tide_call *call, int spatial_dims)
{
    enum { DILATION = PADDING + 1, GROUPS };
    enum { VALID, SAME };
    const tide_value *args = call->args;
    const tide_tensor *x = args[INPUT].tensor, *weight = args[WEIGHT].tensor;
    int64_t size[TIDE_MAX_SPATIAL_DIMS], padding[TIDE_MAX_SPATIAL_DIMS] = {0};
    bool is_named = args[PADDING].kind != TIDE_VALUE_INTS,
         is_same = is_named && args[PADDING].integer == SAME;
    tide_convolution c = {spatial_dims, args[STRIDE].ints,
                          is_named ? (tide_ints){padding, (size_t)spatial_dims} : args[PADDING].ints,
                          args[DILATION].ints, args[GROUPS].integer};
    TIDE_TRY(check_operands(call, &c, false));

    for (int dim = 0; dim < spatial_dims; dim++) {
        int64_t extent = kernel_extent(weight, &c, dim), stride = tide_ints_at(c.stride, dim);
        TIDE_REQUIRE(!is_same || stride == 1, "padding \"same\" needs a stride of 1, not " TIDE_I64, stride);
        int64_t padded = spatial_size(x, &c)[dim] + (is_same ? extent - 1 : 2 * tide_ints_at(c.padding, dim));
        TIDE_REQUIRE(padded >= extent,
                     CANNOT_APPLY "the kernel spans " TIDE_I64 " positions, but dim %d has " TIDE_I64
                                  " with its padding",
                     TIDE_SHOW(weight), TIDE_SHOW(x), extent, x->shape.rank - spatial_dims + dim + 1, padded);
        size[dim] = (padded - extent) / stride + 1;
        padding[dim] = is_same ? (extent - 1) / 2 : 0;
    }
    return apply(b, call, TIDE_OP_REF(convolution), &c, size);
}

static tide_status convolve_transposed(tide_builder *b, tide_call *call, int spatial_dims)
{
    enum { OUTPUT_PADDING = PADDING + 1, GROUPS, DILATION };
    const tide_value *args = call->args;
    const tide_tensor *x = args[INPUT].tensor, *weight = args[WEIGHT].tensor;
    tide_convolution c = {spatial_dims, args[STRIDE].ints, args[PADDING].ints, args[DILATION].ints,
                          args[GROUPS].integer};
    TIDE_TRY(check_operands(call, &c, true));

    int64_t size[TIDE_MAX_SPATIAL_DIMS];
    for (int dim = 0; dim < spatial_dims; dim++) {
        int64_t stride = tide_ints_at(c.stride, dim), extra = tide_ints_at(args[OUTPUT_PADDING].ints, dim);
        int64_t limit = tide_max(stride, tide_ints_at(c.dilation, dim));
        TIDE_REQUIRE(extra >= 0 && extra < limit,
                     "output_padding must be in 0.." TIDE_I64
                     ", below the stride or the dilation, not " TIDE_I64,
                     limit - 1, extra);
        size[dim] = (spatial_size(x, &c)[dim] - 1) * stride + kernel_extent(weight, &c, dim) + extra -
                    2 * tide_ints_at(c.padding, dim);
        TIDE_REQUIRE(size[dim] > 0, CANNOT_APPLY "dim %d of the result would have size " TIDE_I64,
                     TIDE_SHOW(weight), TIDE_SHOW(x), x->shape.rank - spatial_dims + dim + 1, size[dim]);
    }
    return apply(b, call, TIDE_OP_REF(convolution_transposed), &c, size);
}

#define HEAD(n) "d(Tensor input, Tensor weight, Tensor? bias=nil, int[" #n "] stride=1, "
#define FORM .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, TIDE_AUTOCAST(LOWER, LOWER)

/* `size` and `kernel` are the spatial sizes of the samples. */
#define CONVOLUTIONS(n, size, kernel) \
    static tide_status conv##n##d(tide_builder *b, tide_call *call) \
    { \
        return convolve(b, call, n); \
    } \
    static tide_status conv_transpose##n##d(tide_builder *b, tide_call *call) \
    { \
        return convolve_transposed(b, call, n); \
    } \
    TIDE_OP(conv##n##d, \
        "conv" #n HEAD(n) "int[" #n "] padding=0, int[" #n "] dilation=1, int groups=1) -> Tensor", \
        .doc = "Slides weight, [out_channels, in_channels / groups, ...], over input without flipping it.", \
        FORM, .compose = conv##n##d, \
        .samples = "f[2,c," size "], f[m,c," kernel "], f[m], 2, 1; " \
                   "f[2*c," size "], f[4,c," kernel "], groups=2"); \
    TIDE_OP(conv##n##d_named, \
        "conv" #n HEAD(n) "{valid|same} padding=valid, int[" #n "] dilation=1, int groups=1) -> Tensor", \
        .doc = "Convolves with no padding, or with as much as keeps the input's size.", \
        FORM, .compose = conv##n##d, \
        .samples = "f[2,c," size "], f[m,c," kernel "], f[m], 1, 'same', 3"); \
    TIDE_OP(conv_transpose##n##d, \
        "conv_transpose" #n HEAD(n) "int[" #n "] padding=0, int[" #n "] output_padding=0, int groups=1, " \
        "int[" #n "] dilation=1) -> Tensor", \
        .doc = "The transpose of a convolution; weight is [in_channels, out_channels / groups, ...].", \
        FORM, .compose = conv_transpose##n##d, \
        .samples = "f[2,c," size "], f[c,m," kernel "], f[m], 2, 1, 1; " \
                   "f[4," size "], f[4,m," kernel "], groups=2")

CONVOLUTIONS(1, "W+3", "4");
CONVOLUTIONS(2, "h+2,w+1", "3,2");
CONVOLUTIONS(3, "2,3,w+2", "2,1,3");

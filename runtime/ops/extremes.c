/* Where the largest and smallest elements are: argmax, argmin, and the forms of max and min. */
#include "dispatch/builder.h"

static tide_status infer_locate(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t dim = call->args[1].integer;
    tide_shape shape = x->shape;
    TIDE_REQUIRE(shape.rank > 0 && shape.dims[dim] > 0,
                 "%s has no elements to choose from along dim " TIDE_I64, TIDE_SHOW(x), dim + 1);
    shape.dims[dim] = 1;
    return tide_infer(call, 0, TIDE_INT64, &shape, NULL);
}

TIDE_OP(locate, "_locate(Tensor input, Dim dim, bool largest) -> Tensor",
    .doc = "The position of the first NaN, or else the first extreme, along a dim that is kept.",
    .infer = infer_locate, .samples = "f[n,K,m], 2, true; f[n,K], 2, false", .sharding = {.splits = "*->*"});

static tide_status find_position(tide_builder *b, tide_call *call, bool largest)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value dim = call->args[1];
    bool keepdim = call->args[2].integer;
    if (!tide_is_none(dim) && x->shape.rank > 0) {
        tide_tensor *position = TIDE_CALL(b, locate, x, dim, largest);
        return tide_return(call,
                           keepdim ? position : TIDE_CALL(b, squeeze, position, TIDE_INTS(dim.integer)));
    }
    tide_shape shape = {0};
    while (keepdim && shape.rank < x->shape.rank)
        shape.dims[shape.rank++] = 1;
    tide_tensor *position = TIDE_CALL(b, locate, TIDE_CALL(b, flatten, x), 0, largest);
    return tide_return(call, TIDE_CALL(b, view, position, &shape));
}

static tide_status find_value_and_position(tide_builder *b, tide_call *call, bool largest)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value dim = call->args[1];
    bool keepdim = call->args[2].integer && x->shape.rank > 0;
    x = x->shape.rank > 0 ? x : TIDE_CALL(b, unsqueeze, x, 0);
    tide_tensor *position = TIDE_CALL(b, locate, x, dim, largest);
    tide_tensor *value = TIDE_CALL(b, gather, x, dim, position);
    tide_return_at(call, 1, keepdim ? position : TIDE_CALL(b, squeeze, position, TIDE_INTS(dim.integer)));
    return tide_return(call, keepdim ? value : TIDE_CALL(b, squeeze, value, TIDE_INTS(dim.integer)));
}

#define EXTREME_OPS(name, largest, superlative, reduction, pairwise) \
    static tide_status arg##name(tide_builder *b, tide_call *call) \
    { \
        return find_position(b, call, largest); \
    } \
    TIDE_OP(arg##name, "arg" #name "(Tensor input, Dim? dim=nil, bool keepdim=false) -> Tensor", \
        .doc = "The position of the first " superlative " element along a dim, or in flatten().", \
        .compose = arg##name, .samples = "f[n,k]; f[n,k], 2, true"); \
\
    static tide_status name##_of_all(tide_builder *b, tide_call *call) \
    { \
        return tide_return(call, TIDE_CALL(b, reduction, call->args[0])); \
    } \
    TIDE_OP(name, #name "(Tensor input) -> Tensor", \
        .doc = "The " superlative " element.", .compose = name##_of_all, .samples = "f[n,k]"); \
\
    static tide_status name##_along(tide_builder *b, tide_call *call) \
    { \
        return find_value_and_position(b, call, largest); \
    } \
    TIDE_OP(name##_dim, #name "(Tensor input, Dim dim, bool keepdim=false) -> Tensor, Tensor", \
        .doc = "The " superlative " elements along a dim, and their positions.", \
        .compose = name##_along, .samples = "f[n,k,m], 2; f[n,k], 1, true"); \
\
    static tide_status name##_of_pairs(tide_builder *b, tide_call *call) \
    { \
        return tide_return(call, TIDE_CALL(b, pairwise, call->args[0], call->args[1])); \
    } \
    TIDE_OP(name##_other, #name "(Tensor input, Tensor other) -> Tensor", \
        .doc = "The same as " #pairwise ".", .compose = name##_of_pairs, .samples = "f[n,k], f[k]")

EXTREME_OPS(max, true, "largest", amax, maximum);
EXTREME_OPS(min, false, "smallest", amin, minimum);

/* What is made of the pools in pooling.c: norms of windows, and the way back from a maximum. */
#include <math.h>

#include "ops/copies.h"
#include "ops/windows.h"

#define POOL .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS

/* The means of windows that slide over the last dims of `x`, one for each item of `size`. */
static tide_tensor *window_means(tide_builder *b, tide_tensor *x, tide_ints size, tide_ints stride,
                                 tide_window_fit fit)
{
    return TIDE_CALL(b, avg_pool, x, size, stride, TIDE_INTS(0), TIDE_INTS(1), fit, true, TIDE_NONE);
}

static tide_status lp_pool(tide_builder *b, tide_call *call)
{
    enum { INPUT, NORM_TYPE, KERNEL_SIZE, STRIDE, CEIL_MODE };
    const tide_value *args = call->args;
    double p = args[NORM_TYPE].real, area = 1;
    TIDE_REQUIRE(p != 0, "norm_type cannot be 0");
    int64_t items[TIDE_WINDOW_AXES];
    tide_ints size = {items, (size_t)call->op->schema.params[KERNEL_SIZE].length};
    for (int i = 0; i < (int)size.count; i++) {
        items[i] = tide_ints_at(args[KERNEL_SIZE].ints, i);
        area *= (double)items[i];
    }
    tide_ints stride = tide_is_none(args[STRIDE]) ? size : args[STRIDE].ints;
    tide_window_fit fit = args[CEIL_MODE].integer ? TIDE_FIT_CEIL : TIDE_FIT_FLOOR;
    tide_tensor *x = tide_widened(b, args[INPUT].tensor);
    if (isinf(p)) {
        x = TIDE_CALL(b, mul, TIDE_CALL(b, abs, x), copysign(1, p));
        x = TIDE_CALL(b, max_pool, x, size, stride, TIDE_INTS(0), TIDE_INTS(1), fit);
        return tide_return_narrowed(b, call, TIDE_CALL(b, abs, x));
    }
    tide_tensor *means = window_means(b, TIDE_CALL(b, pow, x, p), size, stride, fit);
    /* A root has no finite slope at 0, so a window of zeros gets no gradient. */
    tide_tensor *sums = TIDE_CALL(b, where, TIDE_CALL(b, eq, means, 0), 0, TIDE_CALL(b, mul, means, area));
    return tide_return_narrowed(b, call, TIDE_CALL(b, pow, sums, 1 / p));
}

enum { UNPOOL_INPUT, UNPOOL_INDICES, UNPOOL_KERNEL_SIZE, UNPOOL_STRIDE, UNPOOL_PADDING, UNPOOL_OUTPUT_SIZE };

/* Replaces `*size`, that of pooled dim `index` of `count`, by the size that it had before pooling. */
static tide_status unpooled_size(int64_t *size, const tide_value *args, int index, int count)
{
    int64_t kernel = tide_ints_at(args[UNPOOL_KERNEL_SIZE].ints, index);
    int64_t stride =
        tide_is_none(args[UNPOOL_STRIDE]) ? kernel : tide_ints_at(args[UNPOOL_STRIDE].ints, index);
    int64_t padding = tide_ints_at(args[UNPOOL_PADDING].ints, index);
    TIDE_REQUIRE(tide_min(kernel, stride) >= 1 && tide_max(tide_max(kernel, stride), *size) <= INT32_MAX &&
                     padding >= 0 && padding <= kernel / 2,
                 "no pool has kernel_size " TIDE_I64 ", stride " TIDE_I64 " and padding " TIDE_I64, kernel,
                 stride, padding);
    int64_t usual = *size = (*size - 1) * stride + kernel - 2 * padding;
    if (tide_is_none(args[UNPOOL_OUTPUT_SIZE]))
        return TIDE_OK;
    tide_ints given = args[UNPOOL_OUTPUT_SIZE].ints;
    TIDE_REQUIRE(given.count >= (size_t)count, "output_size has %zu values, but must end in %d", given.count,
                 count);
    *size = given.items[given.count - (size_t)(count - index)];
    TIDE_REQUIRE(*size > usual - stride && *size < usual + stride,
                 "output_size cannot have " TIDE_I64 " for pooled dim %d\n  it must be in " TIDE_I64
                 ".." TIDE_I64,
                 *size, index + 1, usual - stride + 1, usual + stride - 1);
    return TIDE_OK;
}

static tide_status max_unpool(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[UNPOOL_INPUT].tensor, *indices = call->args[UNPOOL_INDICES].tensor;
    int count = call->op->schema.params[UNPOOL_KERNEL_SIZE].length, first = x->shape.rank - count;
    TIDE_REQUIRE((first == 1 || first == 2) && tide_shape_equal(&x->shape, &indices->shape),
                 "cannot unpool %s at %s\n  both must have one shape, of %d dims or %d without a batch",
                 TIDE_SHOW(x), TIDE_SHOW(indices), count + 2, count + 1);
    tide_shape shape = x->shape;
    for (int i = 0; i < count; i++)
        TIDE_TRY(unpooled_size(&shape.dims[first + i], call->args, i, count));
    tide_tensor *planes = TIDE_CALL(b, flatten, TIDE_CALL(b, new_zeros, x, &shape), first);
    planes = TIDE_CALL(b, scatter, planes, first, TIDE_CALL(b, flatten, indices, first),
                       TIDE_CALL(b, flatten, x, first));
    return tide_return(call, TIDE_CALL(b, view, planes, &shape));
}

/* `plane` is the pooled dims of a sample, and `point` as many ones. */
#define POOLS(n, plane, point) \
    TIDE_OP(lp_pool##n##d, \
        "lp_pool" #n "d(Tensor input, float norm_type, int[" #n "] kernel_size, int[" #n "]? stride=nil, " \
        "bool ceil_mode=false) -> Tensor", \
        .doc = "The sum of each window's elements to the power of norm_type, to the inverse power.", \
        POOL, .compose = lp_pool, .samples = "p[n,c," plane "], 1.5, 2, 1"); \
    TIDE_OP(max_unpool##n##d, \
        "max_unpool" #n "d(Tensor input, Tensor indices, int[" #n "] kernel_size, int[" #n "]? stride=nil, " \
        "int[" #n "] padding=0, int[]? output_size=nil) -> Tensor", \
        .doc = "Zeros, with each maximum at the position that max_pool" #n "d gave for it.", \
        POOL, .compose = max_unpool, .samples = "f[n,c," point "], i(2)[n,c," point "], 2")

POOLS(1, "k+1", "1");
POOLS(2, "k+1,3", "1,1");
POOLS(3, "2,k+1,3", "1,1,1");

static tide_status local_response_norm(tide_builder *b, tide_call *call)
{
    enum { INPUT, SIZE, ALPHA, BETA, K };
    const tide_value *args = call->args;
    tide_tensor *input = args[INPUT].tensor, *x = tide_widened(b, input);
    int64_t size = args[SIZE].integer;
    TIDE_REQUIRE(input->shape.rank >= 3, "%s must have a batch, channels and at least one more dim",
                 TIDE_SHOW(input));
    TIDE_REQUIRE(size >= 1, "size is " TIDE_I64 "\n  it must be at least 1", size);
    if (input->numel == 0)
        return tide_return(call, input);
    tide_tensor *squares = TIDE_CALL(b, flatten, TIDE_CALL(b, square, x), 2);
    squares = TIDE_CALL(b, pad, squares, TIDE_INTS(0, 0, size / 2, (size - 1) / 2));
    tide_tensor *means = window_means(b, squares, TIDE_INTS(size, 1), TIDE_INTS(1), TIDE_FIT_FLOOR);
    tide_tensor *energy =
        TIDE_CALL(b, add, args[K], TIDE_CALL(b, reshape, means, &input->shape), args[ALPHA]);
    return tide_return_narrowed(b, call, TIDE_CALL(b, div, x, TIDE_CALL(b, pow, energy, args[BETA])));
}

TIDE_OP(local_response_norm,
    "local_response_norm(Tensor input, int size, float alpha=1e-4, float beta=0.75, float k=1) -> Tensor",
    .doc = "x / (k + alpha * m) ^ beta, where m is the mean square over size neighbouring channels.",
    POOL, .compose = local_response_norm, .samples = "f[n,c,k,2], m, 0.5");

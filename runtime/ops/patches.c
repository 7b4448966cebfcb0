/* Rearranging images: into columns of patches and back, and between channels and pixels. */
#include "dispatch/builder.h"

#define FUNCTIONAL .scope = TIDE_SCOPE_FUNCTIONAL

/* Patches ----------------------------------------------------------------------------------- */

#define PATCH_PARAMS "int[2] kernel_size, int[2] dilation=1, int[2] padding=0, int[2] stride=1"

typedef struct patch_axis {
    int64_t size, dilation, padding, stride; /* in the order of PATCH_PARAMS */
    int64_t extent, padded, count;
} patch_axis;

/* `params` are PATCH_PARAMS, and `image` is the height and the width. */
static tide_status describe_patches(patch_axis axes[2], const tide_value *params, tide_ints image)
{
    static const char *const names[] = {"kernel_size", "dilation", "padding", "stride"};
    for (int i = 0; i < 2; i++) {
        int64_t values[4], length = tide_ints_at(image, i);
        for (int k = 0; k < 4; k++) {
            int least = k != 2;
            values[k] = tide_ints_at(params[k].ints, i);
            TIDE_REQUIRE(values[k] >= least && values[k] <= INT32_MAX,
                         "%s cannot be " TIDE_I64 "\n  it must be in %d..%d", names[k], values[k], least,
                         INT32_MAX);
        }
        TIDE_REQUIRE(length >= 0 && length <= INT32_MAX, "an image cannot have a side of " TIDE_I64, length);
        patch_axis a = {values[0],
                        values[1],
                        values[2],
                        values[3],
                        .extent = (values[0] - 1) * values[1] + 1,
                        .padded = length + 2 * values[2]};
        TIDE_REQUIRE(a.extent <= a.padded,
                     "a patch spans " TIDE_I64 ", but the image's %s is " TIDE_I64 " with its padding",
                     a.extent, i ? "width" : "height", a.padded);
        a.count = (a.padded - a.extent) / a.stride + 1;
        axes[i] = a;
    }
    return TIDE_OK;
}

static tide_ints image_size(const tide_tensor *x)
{
    return (tide_ints){&x->shape.dims[x->shape.rank - 2], 2};
}

static tide_status unfold_patches(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int rank = x->shape.rank;
    TIDE_REQUIRE(rank == 3 || rank == 4,
                 "cannot take patches of %s\n  it must be [batch, channels, height, width], or have no batch",
                 TIDE_SHOW(x));
    patch_axis axes[2];
    TIDE_TRY(describe_patches(axes, &call->args[1], image_size(x)));
    x = TIDE_CALL(b, pad, x, TIDE_INTS(axes[1].padding, axes[1].padding, axes[0].padding, axes[0].padding));
    for (int i = 0; i < 2; i++) {
        x = TIDE_CALL(b, unfold, x, rank - 2 + i, axes[i].extent, axes[i].stride);
        x = TIDE_CALL(b, slice, x, -1, 0, axes[i].size, axes[i].dilation);
    }
    /* From [..., rows, columns, patch rows, patch columns] to the patch first. */
    x = TIDE_CALL(b, transpose, TIDE_CALL(b, transpose, x, -4, -2), -3, -1);
    x = TIDE_CALL(b, flatten, TIDE_CALL(b, contiguous, x), -2, -1);
    return tide_return(call, TIDE_CALL(b, flatten, x, -4, -2));
}

static void unfold_patches_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    v->grad_in[0] =
        TIDE_CALL(b, fold, v->grad_out[0], image_size(args[0].tensor), args[1], args[2], args[3], args[4]);
}

TIDE_OP(unfold_patches, "unfold(Tensor input, " PATCH_PARAMS ") -> Tensor",
    .doc = "Each patch of an image as a column: [batch, channels * patch height * patch width, patches].",
    FUNCTIONAL, .compose = unfold_patches, .vjp = unfold_patches_vjp,
    .samples = "f[n,c,k+2,4], {2,3}, {2,1}, 1, {1,2}; f[c,3,k+1], 2");

static tide_status fold(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_ints image = call->args[1].ints;
    patch_axis axes[2];
    TIDE_TRY(describe_patches(axes, &call->args[2], image));
    const patch_axis *y_axis = &axes[0], *x_axis = &axes[1];
    int rank = x->shape.rank;
    int64_t area = y_axis->size * x_axis->size, plane, whole;
    TIDE_TRY(tide_shape_count(&plane, TIDE_SHAPE(y_axis->padded, x_axis->padded)));
    TIDE_REQUIRE((rank == 2 || rank == 3) && x->shape.dims[rank - 2] % area == 0 &&
                     x->shape.dims[rank - 1] == y_axis->count * x_axis->count,
                 "cannot fold %s\n  it must be [batch, channels * " TIDE_I64 ", " TIDE_I64
                 "], or have no batch",
                 TIDE_SHOW(x), area, y_axis->count * x_axis->count);

    int64_t channels = x->shape.dims[rank - 2] / area, planes = channels * (rank == 3 ? x->shape.dims[0] : 1);
    int64_t row = x_axis->padded, height = tide_ints_at(image, 0), width = tide_ints_at(image, 1);
    TIDE_TRY(tide_shape_count(&whole, TIDE_SHAPE(planes, plane)));
    tide_tensor *patches = TIDE_CALL(
        b, reshape, x, TIDE_SHAPE(planes, y_axis->size, x_axis->size, y_axis->count, x_axis->count));
    tide_ints places =
        TIDE_INTS(plane, y_axis->dilation * row, x_axis->dilation, y_axis->stride * row, x_axis->stride);
    tide_tensor *images = TIDE_CALL(b, restride, patches, places, 0, TIDE_SHAPE(planes, height, width),
                                    TIDE_INTS(plane, row, 1), y_axis->padding * row + x_axis->padding);
    if (rank == 3)
        images = TIDE_CALL(b, view, images, TIDE_SHAPE(x->shape.dims[0], channels, height, width));
    return tide_return(call, images);
}

static void fold_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_value *args = v->args;
    v->grad_in[0] = TIDE_CALL(b, unfold_patches, v->grad_out[0], args[2], args[3], args[4], args[5]);
}

TIDE_OP(fold, "fold(Tensor input, int[2] output_size, " PATCH_PARAMS ") -> Tensor",
    .doc = "Adds up columns of patches, as unfold gives them, into images.",
    FUNCTIONAL, .dtypes = TIDE_FLOATS, .compose = fold, .vjp = fold_vjp,
    .samples = "f[n,6*c,2*k+4], {k+2,4}, {2,3}, {2,1}, 1, {1,2}; f[4*c,2*k], {3,k+1}, 2");

/* Channels and pixels ----------------------------------------------------------------------- */

static tide_status check_factor(const tide_tensor *x, int64_t factor)
{
    TIDE_REQUIRE(x->shape.rank >= 3, "%s must end in channels, a height and a width", TIDE_SHOW(x));
    TIDE_REQUIRE(factor >= 1 && factor <= INT32_MAX, "the factor is " TIDE_I64 "\n  it must be in 1..%d",
                 factor, INT32_MAX);
    return TIDE_OK;
}

/* A copy of the input, seen as `split`, with its dims in `order`; then with `last` as its last 3 sizes. */
static tide_status rearrange(tide_builder *b, tide_call *call, const tide_shape *split, tide_ints order,
                             const int64_t last[3])
{
    tide_tensor *x = call->args[0].tensor;
    tide_shape shape = x->shape;
    for (int i = 0; i < 3; i++)
        shape.dims[shape.rank - 3 + i] = last[i];
    tide_tensor *moved = TIDE_CALL(b, permute, TIDE_CALL(b, reshape, x, split), order);
    tide_tensor *result = TIDE_CALL(b, contiguous, moved);
    return tide_return(call,
                       TIDE_CALL(b, reshape, result == moved ? TIDE_CALL(b, clone, moved) : result, &shape));
}

static tide_status pixel_shuffle(tide_builder *b, tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t r = call->args[1].integer;
    TIDE_TRY(check_factor(x, r));
    const int64_t *sizes = &x->shape.dims[x->shape.rank - 3];
    TIDE_REQUIRE(sizes[0] % (r * r) == 0,
                 "cannot spread %s by " TIDE_I64 "\n  its channels must be a multiple of " TIDE_I64,
                 TIDE_SHOW(x), r, r * r);
    int64_t channels = sizes[0] / (r * r),
            planes = tide_shape_product(&x->shape, 0, x->shape.rank - 3) * channels;
    return rearrange(b, call, TIDE_SHAPE(planes, r, r, sizes[1], sizes[2]), TIDE_INTS(0, 3, 1, 4, 2),
                     (int64_t[]){channels, sizes[1] * r, sizes[2] * r});
}

TIDE_OP(pixel_shuffle, "pixel_shuffle(Tensor input, int upscale_factor) -> Tensor",
    .doc = "From [..., C * r * r, H, W] to [..., C, H * r, W * r].",
    FUNCTIONAL, .compose = pixel_shuffle, .samples = "f[n,4*c,k,2], 2");

static tide_status pixel_unshuffle(tide_builder *b, tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t r = call->args[1].integer;
    TIDE_TRY(check_factor(x, r));
    const int64_t *sizes = &x->shape.dims[x->shape.rank - 3];
    TIDE_REQUIRE(sizes[1] % r == 0 && sizes[2] % r == 0,
                 "cannot gather %s by " TIDE_I64 "\n  its height and width must be multiples of that",
                 TIDE_SHOW(x), r);
    int64_t planes = tide_shape_product(&x->shape, 0, x->shape.rank - 2);
    return rearrange(b, call, TIDE_SHAPE(planes, sizes[1] / r, r, sizes[2] / r, r), TIDE_INTS(0, 2, 4, 1, 3),
                     (int64_t[]){sizes[0] * r * r, sizes[1] / r, sizes[2] / r});
}

TIDE_OP(pixel_unshuffle, "pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor",
    .doc = "The inverse of pixel_shuffle.",
    FUNCTIONAL, .compose = pixel_unshuffle, .samples = "f[n,c,2*k,4], 2");

#include "ops/windows.h"

tide_window tide_window_at(const tide_window_axis *axis, int64_t output)
{
    if (axis->size == 0) {
        int64_t first = output * axis->inputs / axis->outputs;
        int64_t count = tide_ceil_div((output + 1) * axis->inputs, axis->outputs) - first;
        return (tide_window){first, count, count};
    }
    int64_t start = output * axis->stride - axis->padding;
    int64_t skipped = tide_ceil_div(tide_max(-start, 0), axis->dilation);
    int64_t before_end = tide_ceil_div(axis->inputs - start, axis->dilation);
    int64_t before_padded_end = tide_ceil_div(axis->inputs + axis->padding - start, axis->dilation);
    return (tide_window){start + skipped * axis->dilation, tide_min(axis->size, before_end) - skipped,
                         tide_min(axis->size, before_padded_end)};
}

static tide_status read_setting(int64_t *out, const char *name, tide_value list, int rank, int index,
                                int least)
{
    TIDE_REQUIRE(list.ints.count == 1 || list.ints.count == (size_t)rank,
                 "%s has %zu values; give %d, or one for all", name, list.ints.count, rank);
    *out = tide_ints_at(list.ints, index);
    TIDE_REQUIRE(*out >= least && *out <= INT32_MAX, "%s cannot be " TIDE_I64 "\n  it must be in %d..%d",
                 name, *out, least, INT32_MAX);
    return TIDE_OK;
}

/* Counts the windows that slide along `dim` of `input`. */
static tide_status slide(tide_window_axis *axis, bool keeps_partial, const tide_shape *input, int dim)
{
    TIDE_REQUIRE(axis->padding <= axis->size / 2,
                 "padding " TIDE_I64 " is too much for kernel_size " TIDE_I64 "\n  it may be at most half",
                 axis->padding, axis->size);
    int64_t extent = (axis->size - 1) * axis->dilation + 1, padded = axis->inputs + 2 * axis->padding;
    int64_t room = padded - extent + (keeps_partial ? axis->stride - 1 : 0);
    TIDE_REQUIRE(room >= 0,
                 "the input %s is too small for the window\n  along dim %d the window spans " TIDE_I64
                 ", but the input has " TIDE_I64 " with its padding",
                 TIDE_SHOW_SHAPE(input), dim + 1, extent, padded);
    /* No window starts in the padding at the far end. */
    axis->outputs =
        tide_min(room / axis->stride + 1, tide_ceil_div(axis->inputs + axis->padding, axis->stride));

    bool can_miss = axis->dilation > axis->inputs;
    for (int64_t i = 0; can_miss && i < axis->outputs && i * axis->stride < axis->padding; i++)
        TIDE_REQUIRE(tide_window_at(axis, i).count > 0,
                     "dilation " TIDE_I64 " steps over all of dim %d of the input %s\n  a window must hold "
                     "more than padding",
                     axis->dilation, dim + 1, TIDE_SHOW_SHAPE(input));
    return TIDE_OK;
}

static tide_status describe_axis(tide_windows *windows, const tide_value *args, int index)
{
    int rank = windows->rank, dim = windows->input.rank - rank + index;
    tide_window_axis *axis = &windows->axes[TIDE_WINDOW_AXES - rank + index];
    axis->inputs = windows->input.dims[dim];
    if (args[4].integer == TIDE_FIT_ADAPTIVE) {
        TIDE_TRY(read_setting(&axis->outputs, "output_size", args[0], rank, index, 0));
    } else {
        TIDE_TRY(read_setting(&axis->size, "kernel_size", args[0], rank, index, 1));
        TIDE_TRY(read_setting(&axis->stride, "stride", args[1], rank, index, 1));
        TIDE_TRY(read_setting(&axis->padding, "padding", args[2], rank, index, 0));
        TIDE_TRY(read_setting(&axis->dilation, "dilation", args[3], rank, index, 1));
        TIDE_TRY(slide(axis, args[4].integer == TIDE_FIT_CEIL, &windows->input, dim));
    }
    windows->output.dims[dim] = axis->outputs;
    return TIDE_OK;
}

static tide_status check_planes(const char *role, const tide_shape *shape, int rank, int least)
{
    int64_t count;
    TIDE_TRY(tide_shape_count(&count, shape));
    int64_t positions = tide_shape_product(shape, shape->rank - rank, shape->rank);
    TIDE_REQUIRE(positions >= least && positions <= INT32_MAX,
                 "the %s %s has " TIDE_I64 " positions in a channel\n  pooling needs %d..%d", role,
                 TIDE_SHOW_SHAPE(shape), positions, least, INT32_MAX);
    return TIDE_OK;
}

tide_status tide_windows_describe(tide_windows *out, const tide_shape *input, const tide_value *args)
{
    static const char *const dim_names[] = {"length", "height, width", "depth, height, width"};
    size_t count = args[0].ints.count;
    TIDE_REQUIRE(count >= 1 && count <= TIDE_WINDOW_AXES, "cannot pool over %zu dims\n  there must be 1..%d",
                 count, TIDE_WINDOW_AXES);
    int rank = (int)count;
    TIDE_REQUIRE(input->rank == rank + 1 || input->rank == rank + 2,
                 "cannot pool the input %s\n  it must be [batch, channels, %s] or [channels, %s]",
                 TIDE_SHOW_SHAPE(input), dim_names[rank - 1], dim_names[rank - 1]);
    TIDE_TRY(check_planes("input", input, rank, 1));

    tide_windows windows = {.rank = rank, .input = *input, .output = *input};
    for (int i = 0; i < TIDE_WINDOW_AXES; i++)
        windows.axes[i] = (tide_window_axis){.inputs = 1, .outputs = 1, .dilation = 1};
    for (int i = 0; i < rank; i++)
        TIDE_TRY(describe_axis(&windows, args, i));
    TIDE_TRY(check_planes("result", &windows.output, rank, 0));
    *out = windows;
    return TIDE_OK;
}

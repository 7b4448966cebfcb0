#include "backends/cpu/regions.h"

/* How many of 0, step, 2 * step, ... are below `limit`, up to `most`. */
static int64_t steps_below(int64_t limit, int64_t step, int64_t most)
{
    return limit <= 0 ? 0 : tide_min(tide_ceil_div(limit, step), most);
}

/* Appends `whole` in pieces, each without the taps that fall outside [0, source_size). */
static void add_clipped(tide_spans *s, tide_span whole, int64_t source_size)
{
    while (whole.pixels > 0) {
        int64_t first = steps_below(-whole.source, s->source_per_tap, whole.taps);
        int64_t end = steps_below(source_size - whole.source, s->source_per_tap, whole.taps);
        /* The piece ends where the tap before `first` comes in, or the one before `end` goes out. */
        int64_t pixels = whole.pixels;
        if (first > 0)
            pixels =
                steps_below(-whole.source - (first - 1) * s->source_per_tap, s->source_per_pixel, pixels);
        if (end > 0)
            pixels = steps_below(source_size - whole.source - (end - 1) * s->source_per_tap,
                                 s->source_per_pixel, pixels);

        s->items[s->count++] = (tide_span){whole.pixel, pixels, whole.tap + first * s->tap_step, end - first,
                                           whole.source + first * s->source_per_tap};
        whole.pixel += pixels * s->pixel_step;
        whole.source += pixels * s->source_per_pixel;
        whole.pixels -= pixels;
    }
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

typedef struct line {
    int64_t target_size, source_size, kernel_size;
    int64_t stride, padding, dilation;
} line;

static void cut_forward(tide_spans *s, line l)
{
    *s = (tide_spans){s->items, 0, 1, 1, l.stride, l.dilation};
    add_clipped(s, (tide_span){0, l.target_size, 0, l.kernel_size, -l.padding}, l.source_size);
}

/* Pixels that are a stride apart use the same taps. Those are taken backwards, so that the source
 * is read forwards. */
static void cut_transposed(tide_spans *s, line l)
{
    int64_t common = greatest_common_divisor(l.stride, l.dilation), period = l.stride / common;
    *s = (tide_spans){s->items, 0, l.stride, -period, 1, l.dilation / common};
    for (int64_t phase = 0; phase < tide_min(l.stride, l.target_size); phase++) {
        tide_span whole = {.pixel = phase, .pixels = tide_ceil_div(l.target_size - phase, l.stride)};
        for (int64_t tap = l.kernel_size - 1; tap >= tide_max(l.kernel_size - period, 0); tap--) {
            int64_t position = phase + l.padding - tap * l.dilation;
            if (position % l.stride == 0) {
                whole = (tide_span){phase, whole.pixels, tap, tap / period + 1, position / l.stride};
                break;
            }
        }
        add_clipped(s, whole, l.source_size);
    }
}

tide_status tide_regions_of(tide_regions *out, tide_pool *pool, const tide_convolution *c,
                            const tide_shape *target, const tide_shape *source, const tide_shape *weight,
                            bool is_transposed)
{
    out->spatial_dims = c->spatial_dims;
    out->count = 1;
    for (int dim = 0; dim < c->spatial_dims; dim++) {
        line l = {target->dims[dim + 2],         source->dims[dim + 2],
                  weight->dims[dim + 2],         tide_ints_at(c->stride, dim),
                  tide_ints_at(c->padding, dim), tide_ints_at(c->dilation, dim)};
        /* A span starts with a phase, or where a tap comes in or goes out. */
        int64_t most = tide_min(l.target_size, l.stride + 2 * l.kernel_size);
        tide_spans *spans = &out->along[dim];
        spans->items = tide_pool_scratch(pool, most, sizeof(tide_span));
        if (!spans->items)
            return TIDE_OUT_OF_MEMORY;
        (is_transposed ? cut_transposed : cut_forward)(spans, l);
        out->count *= spans->count;
    }
    return TIDE_OK;
}

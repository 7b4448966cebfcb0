#include "backends/cpu/kernels/winograd_points.h"

#include <stdlib.h>

#define UNROLLED _Pragma("GCC unroll 6")

/* Along one dim ----------------------------------------------------------------------------- */

/* The transpose of `evaluate`. */
TIDE_INLINE void sum_powers(vec *c, const vec *values, int count)
{
    const vec near_even = values[1] + values[2], near_odd = values[1] - values[2];
    const vec far_even = values[3] + values[4], far_odd = values[3] - values[4];
    c[0] = values[0] + near_even + far_even;
    c[1] = NEAR * near_odd + FAR * far_odd;
    c[2] = NEAR2 * near_even + FAR2 * far_even;
    c[3] = NEAR2 * NEAR * near_odd + FAR2 * FAR * far_odd;
    c[count - 1] += values[5];
}

/* The transpose of interpolation: `x` weighted by the coefficients of each point's Lagrange polynomial. */
TIDE_INLINE void weigh(vec *values, const vec *x)
{
    const real near_scale = 1 / (2 * NEAR2 * (NEAR2 - FAR2)), far_scale = 1 / (2 * FAR2 * (FAR2 - NEAR2));
    const vec near_even = near_scale * (x[4] - FAR2 * x[2]), near_odd = x[3] - FAR2 * x[1];
    const vec far_even = far_scale * (x[4] - NEAR2 * x[2]), far_odd = x[3] - NEAR2 * x[1];
    values[0] = x[0] - (NEAR2 + FAR2) / (NEAR2 * FAR2) * x[2] + 1 / (NEAR2 * FAR2) * x[4];
    values[1] = near_even + near_scale * NEAR * near_odd;
    values[2] = near_even - near_scale * NEAR * near_odd;
    values[3] = far_even + far_scale * FAR * far_odd;
    values[4] = far_even - far_scale * FAR * far_odd;
    values[5] = x[5] - (NEAR2 + FAR2) * x[3] + NEAR2 * FAR2 * x[1];
}

TIDE_INLINE void spread_line(vec *values, const vec *line, int side)
{
    if (side == PATCH_SIDE)
        weigh(values, line);
    else
        evaluate(values, line, side);
}

/* Squares ------------------------------------------------------------------------------------
 *
 * A square is a row-major table of cells, each the address of a run of channels, or NULL if it lies
 * outside the image. */

TIDE_INLINE void spread_vector(real *point, int64_t step, real *const *cells, int side, int64_t at,
                               int64_t lanes)
{
    vec columns[PATCH_SIDE][PATCH_SIDE], line[PATCH_SIDE], values[PATCH_SIDE];
    UNROLLED
    for (int j = 0; j < side; j++) {
        UNROLLED
        for (int i = 0; i < side; i++) {
            const real *cell = cells[i * side + j];
            line[i] = side == KERNEL_SIDE || cell ? vec_load_first(cell + at, lanes) : (vec){0};
        }
        spread_line(columns[j], line, side);
    }
    UNROLLED
    for (int i = 0; i < PATCH_SIDE; i++) {
        UNROLLED
        for (int j = 0; j < side; j++)
            line[j] = columns[j][i];
        spread_line(values, line, side);
        UNROLLED
        for (int j = 0; j < PATCH_SIDE; j++, point = (real *)tide_opaque(point + step))
            vec_store(point, values[j]);
    }
}

TIDE_INLINE void spread_square(real *row, int64_t step, real *const *cells, int side, int64_t channels)
{
    int64_t at = 0;
    for (; at + LANES <= channels; at += LANES)
        spread_vector(row + at, step, cells, side, at, LANES);
    if (at < channels)
        spread_vector(row + at, step, cells, side, at, channels - at);
}

/* Returns bits that are all clear if the results are finite. */
TIDE_INLINE int_vec collect_vector(real *const *cells, int side, const real *point, int64_t step,
                                   const real *bias, int64_t at, int64_t lanes)
{
    vec rows[PATCH_SIDE][TILE_SIDE], values[PATCH_SIDE], line[TILE_SIDE];
    UNROLLED
    for (int i = 0; i < PATCH_SIDE; i++) {
        UNROLLED
        for (int j = 0; j < PATCH_SIDE; j++, point = tide_opaque(point + step))
            values[j] = vec_load_first(point, lanes);
        sum_powers(rows[i], values, side);
    }
    const vec offset = bias ? vec_load_first(bias + at, lanes) : (vec){0};
    vec total = {0};
    UNROLLED
    for (int j = 0; j < side; j++) {
        UNROLLED
        for (int i = 0; i < PATCH_SIDE; i++)
            values[i] = rows[i][j];
        sum_powers(line, values, side);
        UNROLLED
        for (int i = 0; i < side; i++) {
            total += line[i];
            if (side == KERNEL_SIDE || cells[i * side + j])
                vec_store_first(cells[i * side + j] + at, line[i] + offset, lanes);
        }
    }
    return total * 0 != 0;
}

TIDE_INLINE int_vec collect_square(real *const *cells, int side, const real *row, int64_t step,
                                   const real *bias, int64_t channels)
{
    int_vec faults = {0};
    int64_t at = 0;
    for (; at + LANES <= channels; at += LANES)
        faults |= collect_vector(cells, side, row + at, step, bias, at, LANES);
    if (at < channels)
        faults |= collect_vector(cells, side, row + at, step, bias, at, channels - at);
    return faults;
}

static bool is_clear(int_vec faults)
{
    lane_int any = 0;
    for (int i = 0; i < LANES; i++)
        any |= faults[i];
    return !any;
}

/* Pixels ------------------------------------------------------------------------------------ */

typedef struct corner {
    int64_t image, plane, top, left;
} corner;

static corner corner_of(const tide_winograd *w, int64_t tile)
{
    const int64_t row = tile / w->tiles_across, plane = row / w->tiles_down;
    return (corner){plane / w->target.planes, plane % w->target.planes, row % w->tiles_down * TILE_SIDE,
                    tile % w->tiles_across * TILE_SIDE};
}

static corner next_corner(const tide_winograd *w, corner c)
{
    if (c.left + TILE_SIDE < w->target.width)
        return (corner){c.image, c.plane, c.top, c.left + TILE_SIDE};
    if (c.top + TILE_SIDE < w->target.height)
        return (corner){c.image, c.plane, c.top + TILE_SIDE, 0};
    return c.plane + 1 < w->target.planes ? (corner){c.image, c.plane + 1, 0, 0}
                                          : (corner){c.image + 1, 0, 0, 0};
}

static bool is_within(int64_t position, int64_t size)
{
    return (uint64_t)position < (uint64_t)size;
}

TIDE_INLINE void find_cells(real **cells, int side, const tide_volume *v, corner c, int64_t channel)
{
    const int64_t first = ((c.image * v->planes + c.plane) * v->height + c.top) * v->width + c.left;
    for (int i = 0; i < side; i++) {
        const bool has_row = is_within(c.plane, v->planes) && is_within(c.top + i, v->height);
        UNROLLED
        for (int j = 0; j < side; j++)
            cells[i * side + j] = has_row && is_within(c.left + j, v->width)
                                      ? v->data + (first + i * v->width + j) * v->channels + channel
                                      : NULL;
    }
}

/* The pixels that the patch to the right has and its neighbours to the left and above have not. A patch's
 * scattered reads defeat the processor's own prefetching. */
TIDE_INLINE void prefetch_next_patch(real *const *cells, int64_t pixel_step, int64_t channels)
{
    for (int i = PATCH_SIDE - TILE_SIDE; i < PATCH_SIDE; i++) {
        for (int j = PATCH_SIDE - TILE_SIDE; j < PATCH_SIDE; j++) {
            const real *cell = cells[i * PATCH_SIDE + j];
            for (int64_t at = 0; cell && at < channels; at += LINE)
                __builtin_prefetch(cell + TILE_SIDE * pixel_step + at, 0, 2);
        }
    }
}

void tide_spread_patches(tide_points points, const tide_winograd *w, tide_range tiles, tide_range depth)
{
    const int64_t channels = w->source.channels;
    const int64_t first_plane = depth.first / channels - w->padding[0],
                  first_channel = depth.first % channels;
    corner c = corner_of(w, tiles.first);
    for (int64_t tile = 0; tile < tiles.count; tile++, c = next_corner(w, c)) {
        corner patch = {c.image, c.plane + first_plane, c.top - w->padding[1], c.left - w->padding[2]};
        for (int64_t done = 0, channel = first_channel; done < depth.count; channel = 0, patch.plane++) {
            const int64_t count = tide_min(channels - channel, depth.count - done);
            real *cells[POINTS];
            find_cells(cells, PATCH_SIDE, &w->source, patch, channel);
            prefetch_next_patch(cells, channels, count);
            spread_square(points.data + tile * points.pitch + done, points.step, cells, PATCH_SIDE, count);
            done += count;
        }
    }
}

void tide_spread_tiles(tide_points points, const tide_winograd *w, tide_range tiles, tide_range channels)
{
    corner c = corner_of(w, tiles.first);
    for (int64_t tile = 0; tile < tiles.count; tile++, c = next_corner(w, c)) {
        real *cells[TILE_SIDE * TILE_SIDE];
        find_cells(cells, TILE_SIDE, &w->target, c, channels.first);
        spread_square(points.data + tile * points.pitch, points.step, cells, TILE_SIDE, channels.count);
    }
}

bool tide_collect_tiles(const tide_winograd *w, tide_points points, tide_range tiles, tide_range channels,
                        const real *bias)
{
    int_vec faults = {0};
    corner c = corner_of(w, tiles.first);
    for (int64_t tile = 0; tile < tiles.count; tile++, c = next_corner(w, c)) {
        real *cells[TILE_SIDE * TILE_SIDE];
        find_cells(cells, TILE_SIDE, &w->target, c, channels.first);
        faults |= collect_square(cells, TILE_SIDE, points.data + tile * points.pitch, points.step,
                                 bias ? bias + channels.first : NULL, channels.count);
    }
    return is_clear(faults);
}

void tide_finish_tiles(const tide_winograd *w, tide_range tiles, const tide_cpu_chain *epilogue)
{
    const tide_volume *v = &w->target;
    for (int64_t done = 0, count; done < tiles.count; done += count) {
        const corner c = corner_of(w, tiles.first + done);
        count = tide_min(tiles.count - done, w->tiles_across - c.left / TILE_SIDE);
        for (int64_t row = c.top; row < tide_min(c.top + TILE_SIDE, v->height); row++) {
            const int64_t first = ((c.image * v->planes + c.plane) * v->height + row) * v->width + c.left;
            tide_cpu_finish(epilogue, first * v->channels,
                            tide_min(count * TILE_SIDE, v->width - c.left) * v->channels);
        }
    }
}

/* Kernels ------------------------------------------------------------------------------------
 *
 * They pass through a small panel, since the weight rarely has the target's channels side by side. The
 * panel's rows are in the order of the weight's memory, so that they are transposed in long runs. */

enum { STAGED_KERNELS = 16 };

typedef struct stage {
    _Alignas(64) real panel[STAGED_KERNELS * TAPS * PANEL];
    int64_t offsets[STAGED_KERNELS * TAPS];
    int64_t kernel_step, tap_rows[TAPS]; /* where the panel has each tap of each kernel, in rows */
    tide_matrix matrix;
} stage;

static void plan_stage(stage *s, const tide_winograd *w, tide_range depth, tide_range channels)
{
    const bool has_taps_together = llabs(w->tap_steps[2]) == 1, is_backwards = w->tap_steps[2] < 0;
    int64_t tap_offsets[TAPS];
    s->kernel_step = has_taps_together ? TAPS : 1;
    for (int tap = 0; tap < TAPS; tap++) {
        s->tap_rows[tap] = (is_backwards ? TAPS - 1 - tap : tap) * (has_taps_together ? 1 : depth.count);
        tap_offsets[tap] = tap / KERNEL_SIDE * w->tap_steps[1] + tap % KERNEL_SIDE * w->tap_steps[2];
    }
    int64_t plane = depth.first / w->source.channels, channel = depth.first % w->source.channels;
    for (int64_t k = 0; k < depth.count; k++, channel++) {
        if (channel == w->source.channels)
            channel = 0, plane++;
        for (int tap = 0; tap < TAPS; tap++)
            s->offsets[k * s->kernel_step + s->tap_rows[tap]] =
                plane * w->tap_steps[0] + channel * w->source_step + tap_offsets[tap];
    }
    s->matrix = (tide_matrix){w->weight + channels.first * w->target_step, s->offsets, depth.count * TAPS,
                              channels.count, w->target_step};
}

TIDE_INLINE void find_taps(real **cells, stage *s, int64_t kernel)
{
    for (int tap = 0; tap < TAPS; tap++)
        cells[tap] = s->panel + (kernel * s->kernel_step + s->tap_rows[tap]) * PANEL;
}

void tide_spread_kernels(tide_points points, const tide_winograd *w, tide_range depth, tide_range channels)
{
    stage s;
    for (int64_t done = 0; done < depth.count; done += STAGED_KERNELS) {
        const tide_range part = {depth.first + done, tide_min(STAGED_KERNELS, depth.count - done)};
        plan_stage(&s, w, part, channels);
        tide_pack_panels(s.panel, 0, PANEL, s.matrix);
        for (int64_t k = 0; k < part.count; k++) {
            real *cells[TAPS];
            find_taps(cells, &s, k);
            spread_square(points.data + (done + k) * points.pitch, points.step, cells, KERNEL_SIDE,
                          channels.count);
        }
    }
}

bool tide_collect_kernels(const tide_winograd *w, tide_points points, tide_range depth, tide_range channels)
{
    int_vec faults = {0};
    stage s;
    for (int64_t done = 0; done < depth.count; done += STAGED_KERNELS) {
        const tide_range part = {depth.first + done, tide_min(STAGED_KERNELS, depth.count - done)};
        plan_stage(&s, w, part, channels);
        for (int64_t k = 0; k < part.count; k++) {
            real *cells[TAPS];
            find_taps(cells, &s, k);
            faults |= collect_square(cells, KERNEL_SIDE, points.data + (done + k) * points.pitch, points.step,
                                     NULL, channels.count);
        }
        tide_unpack_panel(w->weight + channels.first * w->target_step, s.matrix, s.panel, PANEL);
    }
    return is_clear(faults);
}

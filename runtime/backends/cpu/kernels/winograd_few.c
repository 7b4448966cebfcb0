#include "backends/cpu/kernels/winograd_few.h"

#include <stdatomic.h>

#include "backends/cpu/kernels/winograd_points.h"
#include "core/balance.h"

#define UNROLLED _Pragma("GCC unroll 24")

enum {
    TILES = VECTOR_REGISTERS / 8, /* whose sums at one row of points fill the registers */
    SLICE = 16,                   /* of the depth, whose taps and patches stay in the first-level cache */
    SLICE_SIZE = POINTS * TILES * SLICE,
};

typedef struct few_job {
    const tide_winograd *w;
    const real *bias;
    real *patches; /* [slice, point, tile, k] */
    atomic_bool is_finite;
} few_job;

bool tide_few_tiles_suit(const tide_winograd *w)
{
    const bool is_row_major =
        w->source_step == TAPS && w->tap_steps[1] == KERNEL_SIDE && w->tap_steps[2] == 1;
    return is_row_major && w->depth == w->source.channels && w->tiles <= TILES;
}

static void spread_slices(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const few_job *job = context;
    for (int64_t index = begin; index < end; index++) {
        const tide_points points = {job->patches + index * SLICE_SIZE, SLICE, TILES * SLICE};
        if (job->w->tiles < TILES)
            memset(points.data, 0, SLICE_SIZE * sizeof(real));
        tide_spread_patches(points, job->w, (tide_range){0, job->w->tiles},
                            piece_of((tide_range){0, job->w->depth}, index * SLICE, SLICE));
    }
}

/* A slice of the kernels of one vector of the target's channels. */
typedef struct slice {
    vec taps[SLICE][KERNEL_SIDE][KERNEL_SIDE];
    int64_t depth;
    const real *next; /* the slice to fetch meanwhile, with its channels `next_step` apart */
    int64_t next_step;
} slice;

/* Each column of taps, as a polynomial, at the point of `row`. */
static void evaluate_columns(vec lines[][KERNEL_SIDE], const slice *s, int row)
{
    static const real points[] = {0, NEAR, -NEAR, FAR, -FAR};
    const bool is_infinity = row == PATCH_SIDE - 1;
    const real point = is_infinity ? 0 : points[row];
    for (int64_t k = 0; k < s->depth; k++) {
        UNROLLED
        for (int j = 0; j < KERNEL_SIDE; j++)
            lines[k][j] = is_infinity
                              ? s->taps[k][2][j]
                              : s->taps[k][0][j] + point * (s->taps[k][1][j] + point * s->taps[k][2][j]);
    }
}

/* Adds the products at one row of points to `out`. It fetches two cache lines of each of the next slice's
 * channels, one channel at a time: all at once, they would stall the arithmetic. Inlined, it runs out of
 * registers. */
__attribute__((noinline)) static void multiply_row(vec *out, vec lines[][KERNEL_SIDE], const real *patches,
                                                   const slice *s, int row)
{
    vec sums[PATCH_SIDE * TILES] = {0};
    const real *next = s->next + tide_min(2 * row, SLICE * TAPS / LINE - 1) * LINE;
    int64_t k = 0;
    do {
        __builtin_prefetch(next + k % LANES * s->next_step, 0, 2);
        __builtin_prefetch(next + k % LANES * s->next_step + LINE, 0, 2);
        vec values[PATCH_SIDE];
        evaluate(values, lines[k], KERNEL_SIDE);
        UNROLLED
        for (int i = 0; i < PATCH_SIDE * TILES; i++)
            sums[i] += values[i / TILES] * patches[i * SLICE + k];
    } while (++k < s->depth);
    UNROLLED
    for (int i = 0; i < PATCH_SIDE * TILES; i++)
        out[i] += sums[i];
}

static void convolve_vector(few_job *job, tide_range channels, const int64_t *offsets)
{
    const tide_winograd *w = job->w;
    const real *weight = w->weight + channels.first * w->target_step, *patches = job->patches;
    vec sums[POINTS * TILES] = {0}, lines[SLICE][KERNEL_SIDE];
    slice s;
    s.next_step = w->target_step;
    for (int64_t done = 0; done < w->depth; done += SLICE, patches += SLICE_SIZE) {
        s.depth = tide_min(SLICE, w->depth - done);
        s.next = weight + (done + SLICE < w->depth ? (done + SLICE) * TAPS : LANES * w->target_step);
        tide_pack_panels(
            (real *)s.taps, 0, LANES,
            (tide_matrix){weight + done * TAPS, offsets, s.depth * TAPS, channels.count, w->target_step});
        for (int row = 0; row < PATCH_SIDE; row++) {
            const int first = row * PATCH_SIDE * TILES;
            evaluate_columns(lines, &s, row);
            multiply_row(sums + first, lines, patches + first * SLICE, &s, row);
        }
    }
    const tide_points points = {(real *)sums, LANES, TILES * LANES};
    if (!tide_collect_tiles(w, points, (tide_range){0, w->tiles}, channels, job->bias))
        job->is_finite = false;
}

static void convolve_vectors(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    few_job *job = context;
    int64_t offsets[SLICE * TAPS];
    for (int64_t i = 0; i < SLICE * TAPS; i++)
        offsets[i] = i;
    for (int64_t vector = begin; vector < end; vector++)
        convolve_vector(job, piece_of((tide_range){0, job->w->target.channels}, vector * LANES, LANES),
                        offsets);
}

tide_status tide_convolve_few_tiles(bool *is_finite, const tide_winograd *w, const real *bias,
                                    tide_pool *pool)
{
    few_job job = {.w = w, .bias = bias, .is_finite = true};
    const int64_t count = tide_ceil_div(w->depth, SLICE);
    job.patches = tide_pool_scratch(pool, count, SLICE_SIZE * sizeof(real));
    if (!job.patches)
        return TIDE_OUT_OF_MEMORY;
    tide_parallel_for(count, TIDE_GRAIN / SLICE_SIZE, spread_slices, &job);
    tide_balanced_for(tide_ceil_div(w->target.channels, LANES), tide_ceil_div(TIDE_GRAIN / SLICE_SIZE, count),
                      convolve_vectors, &job);
    *is_finite = job.is_finite;
    return TIDE_OK;
}

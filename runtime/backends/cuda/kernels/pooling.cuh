/* Pooling and its gradients. Each position of the target is folded from a box of positions in the source.
 * Going forward the box is a window. For a gradient it is the windows that hold the position, so every
 * element is written once, without atomics.
 *
 * A tensor is [outer, depth, height, width, inner], where `inner` is the channels if they come last, and
 * otherwise 1. Neighbouring threads take neighbouring packs of the target, and the cache serves what their
 * boxes share. */
#pragma once

#include <stdbool.h>

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_POOL_AXES = 3 };

/* A tide_window_axis. */
typedef struct tide_cuda_pool_axis {
    tide_cuda_divisor inputs, outputs, stride, dilation;
    int size, padding;
} tide_cuda_pool_axis;

typedef struct tide_cuda_pooling {
    const void *source;
    void *target;
    int32_t *positions; /* of the maxima, laid out like the pooled values */
    tide_cuda_pool_axis axes[TIDE_CUDA_POOL_AXES];
    int first_axis; /* those before it have one position */
    int index_base;
    tide_cuda_divisor inner_packs;
    int64_t packs, source_plane; /* in the whole target; and the positions in a channel of the source */
    int64_t divisor;             /* of every mean, or 0 */
    bool counts_padding;
} tide_cuda_pooling;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

/* One side of a box. */
struct range {
    int first, count;
};

inline int64_t divide_up(int64_t n, const tide_cuda_divisor &by)
{
    return divide(n + by.value - 1, by);
}

/* Where share `i` of `shares` touches the same length cut into `pieces`. */
inline range overlap(int64_t i, const tide_cuda_divisor &shares, int64_t pieces)
{
    int first = divide(i * pieces, shares);
    return {first, (int)divide_up((i + 1) * pieces, shares) - first};
}

/* As tide_window_at. */
inline range window_at(const tide_cuda_pool_axis &axis, int output)
{
    if (axis.size == 0)
        return overlap(output, axis.outputs, axis.inputs.value);
    int64_t start = output * axis.stride.value - axis.padding;
    int skipped = start < 0 ? divide_up(-start, axis.dilation) : 0;
    int64_t before_end = divide_up(axis.inputs.value - start, axis.dilation);
    return {(int)(start + skipped * axis.dilation.value),
            (int)(before_end < axis.size ? before_end : axis.size) - skipped};
}

/* That may take in dilated windows which step over the input, but they cannot have chosen it. */
inline range holders_of(const tide_cuda_pool_axis &axis, int input)
{
    if (axis.size == 0)
        return overlap(input, axis.inputs, axis.outputs.value);
    int64_t padded = (int64_t)input + axis.padding, earliest = padded - (axis.size - 1) * axis.dilation.value;
    int64_t first = earliest > 0 ? divide_up(earliest, axis.stride) : 0,
            end = divide(padded, axis.stride) + 1;
    return {(int)first, (int)((end < axis.outputs.value ? end : axis.outputs.value) - first)};
}

/* What the sum of window `output` is divided by, as far as one axis goes. */
template <class Real> inline Real divisor_along(const tide_cuda_pooling &p, int index, int output)
{
    const tide_cuda_pool_axis &axis = p.axes[index];
    if (p.divisor || index < p.first_axis)
        return p.divisor && index == 0 ? p.divisor : 1;
    if (!p.counts_padding || axis.size == 0)
        return window_at(axis, output).count;
    int64_t room = axis.inputs.value + 2 * (int64_t)axis.padding - output * axis.stride.value;
    return room < axis.size ? room : axis.size;
}

/* A pack of the target, and its box. */
template <bool IsGradient> struct box {
    const tide_cuda_pooling &p;
    int at[TIDE_CUDA_POOL_AXES];
    range sides[TIDE_CUDA_POOL_AXES];
    int64_t origin; /* the source's pack at position 0 */

    box(const tide_cuda_pooling &p, int64_t number) : p(p)
    {
        int64_t rest = divide(number, p.inner_packs), inner = number - rest * p.inner_packs.value;
#pragma unroll
        for (int i = TIDE_CUDA_POOL_AXES - 1; i >= 0; i--) {
            at[i] = 0;
            sides[i] = {0, 1};
            if (i < p.first_axis)
                continue;
            const tide_cuda_divisor &size = IsGradient ? p.axes[i].inputs : p.axes[i].outputs;
            int64_t outer = divide(rest, size);
            at[i] = rest - outer * size.value;
            sides[i] = IsGradient ? holders_of(p.axes[i], at[i]) : window_at(p.axes[i], at[i]);
            rest = outer;
        }
        origin = rest * p.source_plane * p.inner_packs.value + inner;
    }

    /* The source's flat position, `d`, `h` and `w` steps into the box. */
    int position(int d, int h, int w) const
    {
        int steps[] = {d, h, w}, flat = 0;
#pragma unroll
        for (int i = 0; i < TIDE_CUDA_POOL_AXES; i++)
            flat = flat * (int)(IsGradient ? p.axes[i].outputs : p.axes[i].inputs).value + sides[i].first +
                   steps[i] * (IsGradient ? 1 : (int)p.axes[i].dilation.value);
        return flat;
    }

    template <class Pack> Pack load(const void *array, int position) const
    {
        return ((const Pack *)array)[origin + position * p.inner_packs.value];
    }

    template <class Visit> void each_step(Visit visit) const
    {
#pragma unroll 1
        for (int d = 0; d < sides[0].count; d++)
#pragma unroll 1
            for (int h = 0; h < sides[1].count; h++)
#pragma unroll 2
                for (int w = 0; w < sides[2].count; w++)
                    visit(d, h, w);
    }

    /* The same, shared among the threads of a block. */
    template <class Visit> void each_step_together(Visit visit) const
    {
        unsigned width = sides[2].count, height = sides[1].count, volume = sides[0].count * height * width;
        for (unsigned i = threadIdx.x; i < volume; i += blockDim.x)
            visit(i / width / height, i / width % height, i % width);
    }
};

template <class Real> struct candidate {
    Real value;
    int position;
};

/* The last NaN, or else the first maximum. */
template <class Real> inline candidate<Real> winner(candidate<Real> a, candidate<Real> b)
{
    if (a.value != a.value)
        return b.value != b.value && b.position > a.position ? b : a;
    return b.value != b.value || b.value > a.value || (b.value == a.value && b.position < a.position) ? b : a;
}

/* If `Together`, a whole block takes each window. */
template <class T, int Width, bool Maximum, bool Together> __global__ void pool(ARGUMENTS tide_cuda_pooling p)
{
    typedef math_type<T> Real;
    int64_t teams = Together ? 1 : blockDim.x;
    for (int64_t number = blockIdx.x * teams + (Together ? 0 : threadIdx.x); number < p.packs;
         number += gridDim.x * teams) {
        box<false> window(p, number);
        candidate<Real> start = {Maximum ? -INFINITY : 0, window.position(0, 0, 0)};
        pack<Real, Width> values;
        pack<int32_t, Width> positions;
#pragma unroll
        for (int k = 0; k < Width; k++)
            values[k] = start.value, positions[k] = start.position;

        auto take = [&](int d, int h, int w) {
            int position = window.position(d, h, w);
            pack<Real, Width> x = convert<Real>(window.load<pack<T, Width>>(p.source, position));
#pragma unroll
            for (int k = 0; k < Width; k++) {
                if (!Maximum)
                    values[k] += x[k];
                else if (x[k] > values[k] || x[k] != x[k])
                    values[k] = x[k], positions[k] = position;
            }
        };
        if constexpr (Together)
            window.each_step_together(take);
        else
            window.each_step(take);

        Real divisor = 1;
#pragma unroll
        for (int i = 0; !Maximum && i < TIDE_CUDA_POOL_AXES; i++)
            divisor *= divisor_along<Real>(p, i, window.at[i]);
#pragma unroll
        for (int k = 0; k < Width; k++) {
            candidate<Real> own = {values[k], positions[k]};
            if constexpr (Together && Maximum)
                own = block_reduce(own, start, [](auto a, auto b) { return winner(a, b); });
            else if constexpr (Together)
                own.value = block_reduce(own.value, start.value, plus());
            values[k] = own.value / divisor;
            positions[k] = own.position + p.index_base;
        }
        if (Together && threadIdx.x > 0)
            continue;
        ((pack<T, Width> *)p.target)[number] = convert<T>(values);
        if (Maximum)
            ((pack<int32_t, Width> *)p.positions)[number] = positions;
    }
}

template <class T, int Width, bool Maximum> __global__ void pool_gradient(ARGUMENTS tide_cuda_pooling p)
{
    typedef math_type<T> Real;
    EACH_INDEX (int64_t, number, p.packs) {
        box<true> holders(p, number);
        int here = 0;
#pragma unroll
        for (int i = 0; i < TIDE_CUDA_POOL_AXES; i++)
            here = here * (int)p.axes[i].inputs.value + holders.at[i];

        pack<Real, Width> sums = {};
        holders.each_step([&](int d, int h, int w) {
            int position = holders.position(d, h, w);
            pack<Real, Width> grad = convert<Real>(holders.load<pack<T, Width>>(p.source, position));
            if constexpr (Maximum) {
                auto chosen = holders.load<pack<int32_t, Width>>(p.positions, position);
#pragma unroll
                for (int k = 0; k < Width; k++)
                    sums[k] += chosen[k] == here + p.index_base ? grad[k] : 0;
            } else {
                Real share = 1 / (divisor_along<Real>(p, 0, holders.sides[0].first + d) *
                                  divisor_along<Real>(p, 1, holders.sides[1].first + h) *
                                  divisor_along<Real>(p, 2, holders.sides[2].first + w));
#pragma unroll
                for (int k = 0; k < Width; k++)
                    sums[k] += grad[k] * share;
            }
        });
        ((pack<T, Width> *)p.target)[number] = convert<T>(sums);
    }
}

#endif

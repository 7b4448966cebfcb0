/* Batch normalisation. Each way, one pass finds two sums for every channel and one writes the result.
 *
 * A tensor is [outer, channels, inner]. A block has a tile of channels, and a share of their elements that is
 * called a part. If `inner` is 1 the channels are interleaved, and a tile is a few packs of them side by
 * side. Otherwise it is one channel. Either way a thread stays with its channels, so that all it knows of
 * them is in registers, and it has 64 bytes of loads in flight. */
#pragma once

#include <stdbool.h>

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_BATCH_THREADS = 256, TIDE_CUDA_BATCH_BLOCKS = 3, TIDE_CUDA_BATCH_TILE = 128 };

/* A value for each channel, or none. */
typedef struct tide_cuda_by_channel {
    const void *data;
    int64_t stride;
    bool is_narrow; /* it has the input's type, rather than the one for arithmetic */
} tide_cuda_by_channel;

/* With d for an element's distance from its channel's centre: of d and d * d, or of grad and grad * d. */
typedef struct tide_cuda_sums {
    double sum, moment;
} tide_cuda_sums;

typedef struct tide_cuda_batch {
    const void *x, *grad;
    void *out, *results[2]; /* the latter by channel; any may be NULL */
    tide_cuda_by_channel mean, variance, weight, bias;
    tide_cuda_by_channel shares[2]; /* the means of the weight's and the bias's gradients, if given */
    double eps;
    double count;            /* of a channel's elements, or 1 if it has none */
    int64_t channels, items; /* an item is a pack that has elements of the thread's channels */
    tide_cuda_divisor inner_packs;
    int lanes; /* the threads that a tile is wide, a power of two up to 32 */
    bool from_batch, gives_moments, rectifies;

    /* A launch that `measures` takes sums of its own. If there are `partials`, it only stores them there. Any
     * other launch adds up those. */
    bool measures;
    tide_cuda_sums *partials; /* [channels, parts] */
    int parts;
} tide_cuda_batch;

typedef struct tide_cuda_partials {
    tide_cuda_sums *joined;
    const tide_cuda_sums *partials;
    int64_t channels;
    int parts;
} tide_cuda_partials;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

inline tide_cuda_sums operator+(tide_cuda_sums a, tide_cuda_sums b)
{
    return {a.sum + b.sum, a.moment + b.moment};
}

/* A warp for each channel. */
template <int Threads> __global__ void join_partials(ARGUMENTS tide_cuda_partials p)
{
    int64_t channel = ((int64_t)blockIdx.x * Threads + threadIdx.x) / WARP;
    tide_cuda_sums total = {};
#pragma unroll 4
    for (int part = threadIdx.x % WARP; channel < p.channels && part < p.parts; part += WARP)
        total = total + p.partials[channel * p.parts + part];
    total = warp_reduce(total, plus());
    if (channel < p.channels && threadIdx.x % WARP == 0)
        p.joined[channel] = total;
}

/* What a channel's result is made from: (x - centre) * slope + grad * gain + offset. */
template <class Real> struct line {
    Real centre, slope, gain, offset;
};

/* One thread's view of the work. */
template <class T, int Width, bool Interleaved, bool HasGrad> struct batch_thread {
    typedef math_type<T> Real;
    typedef pack<T, Width> Pack;
    enum { WARPS = TIDE_CUDA_BATCH_THREADS / WARP, AHEAD = HasGrad ? 2 : 4, OWN = Interleaved ? Width : 1 };

    const tide_cuda_batch &b;
    int lanes = Interleaved ? b.lanes : 1;
    int place = (threadIdx.x & (lanes - 1)) * OWN; /* of its first channel, in the tile */
    int64_t tile = (int64_t)blockIdx.x * lanes * OWN;
    bool is_idle = tile + place >= b.channels;

    double read(const tide_cuda_by_channel &values, int64_t channel, double fallback = 0) const
    {
        if (!values.data)
            return fallback;
        int64_t at = channel * values.stride;
        return values.is_narrow ? convert<Real>(((const T *)values.data)[at])
                                : ((const Real *)values.data)[at];
    }

    /* Without a mean, the first element keeps a large one out of the sums. */
    Real centre_of(int64_t channel) const
    {
        if (b.mean.data || b.items == 0)
            return read(b.mean, channel);
        return convert<Real>(((const T *)b.x)[Interleaved ? channel : channel * b.inner_packs.value * Width]);
    }

    /* In packs. */
    int64_t offset_of(int64_t item) const
    {
        if (Interleaved)
            return item * (b.channels / Width) + (tile + place) / Width;
        return item + (divide(item, b.inner_packs) * (b.channels - 1) + tile) * b.inner_packs.value;
    }

    /* Calls visit(offset, x, grad) for each of the thread's items. */
    template <class Visit> void each_item(bool backwards, Visit visit) const
    {
        int members = TIDE_CUDA_BATCH_THREADS / lanes;
        int64_t step = (int64_t)gridDim.y * members, end = is_idle ? 0 : b.items;
        for (int64_t first = blockIdx.y * members + threadIdx.x / lanes; first < end; first += AHEAD * step) {
            int64_t at[AHEAD];
            Pack x[AHEAD], grad[AHEAD];
#pragma unroll
            for (int i = 0; i < AHEAD; i++) {
                int64_t item = first + i * step < end ? first + i * step : first;
                at[i] = offset_of(backwards ? end - 1 - item : item);
                x[i] = ((const Pack *)b.x)[at[i]];
                grad[i] = HasGrad ? ((const Pack *)b.grad)[at[i]] : x[i];
            }
#pragma unroll
            for (int i = 0; i < AHEAD; i++)
                if (first + i * step < end)
                    visit(at[i], convert<Real>(x[i]), convert<Real>(grad[i]));
        }
    }

    /* Squares are summed about a running mean (Welford, 1962), and only moved to the centre in double. */
    pack<tide_cuda_sums, OWN> own_sums() const
    {
        Real centre[OWN], first[Width] = {}, second[Width] = {}, seen = 0;
#pragma unroll
        for (int k = 0; k < OWN; k++)
            centre[k] = is_idle ? 0 : centre_of(tile + place + k);
        each_item(false, [&](int64_t, pack<Real, Width> x, pack<Real, Width> grad) {
            Real share = 1 / ++seen;
#pragma unroll
            for (int k = 0; k < Width; k++) {
                Real distance = x[k] - centre[k % OWN], surprise = distance - first[k];
                first[k] += HasGrad ? grad[k] : surprise * share;
                second[k] += HasGrad ? grad[k] * distance : surprise * (distance - first[k]);
            }
        });
        pack<tide_cuda_sums, OWN> sums = {};
#pragma unroll
        for (int k = 0; k < Width; k++) {
            double sum = HasGrad ? first[k] : (double)first[k] * seen;
            sums[k % OWN] =
                sums[k % OWN] + tide_cuda_sums{sum, HasGrad ? second[k] : second[k] + sum * first[k]};
        }
        return sums;
    }

    /* Thread i gets the block's sums for channel i of the tile. */
    tide_cuda_sums measure() const
    {
        __shared__ tide_cuda_sums of_warps[WARPS][Interleaved ? TIDE_CUDA_BATCH_TILE : 1];
        pack<tide_cuda_sums, OWN> sums = own_sums();
#pragma unroll
        for (int k = 0; k < OWN; k++) {
            for (int flip = WARP / 2; flip >= lanes; flip /= 2)
                sums[k] = sums[k] + swap_with_lane(sums[k], flip);
            if (threadIdx.x % WARP < lanes)
                of_warps[threadIdx.x / WARP][place + k] = sums[k];
        }
        __syncthreads();
        tide_cuda_sums total = {};
        for (int warp = 0; threadIdx.x < lanes * OWN && warp < WARPS; warp++)
            total = total + of_warps[warp][threadIdx.x];
        return total;
    }

    void report(int64_t channel, double first, double second) const
    {
        if (blockIdx.y == 0 && b.results[0]) {
            ((Real *)b.results[0])[channel] = first;
            ((Real *)b.results[1])[channel] = second;
        }
    }

    line<Real> normalise(int64_t channel, tide_cuda_sums total) const
    {
        double distance = total.sum / b.count, spread = total.moment / b.count - distance * distance;
        double mean = centre_of(channel) + distance,
               variance = read(b.variance, channel, spread < 0 ? 0 : spread);
        report(channel, b.gives_moments ? total.sum : mean, b.gives_moments ? total.moment : variance);
        double slope = read(b.weight, channel, 1) / sqrt(variance + b.eps);
        /* What rounding takes from a large mean comes back in the offset. */
        return {(Real)mean, (Real)slope, 0, (Real)(read(b.bias, channel) - (mean - (Real)mean) * slope)};
    }

    line<Real> differentiate(int64_t channel, tide_cuda_sums total) const
    {
        double scale = 1 / sqrt(read(b.variance, channel) + b.eps), gain = read(b.weight, channel, 1) * scale;
        report(channel, total.moment * scale, total.sum);
        return {centre_of(channel),
                (Real)(-gain * scale * read(b.shares[0], channel, total.moment * scale / b.count)),
                (Real)gain, (Real)(-gain * read(b.shares[1], channel, total.sum / b.count))};
    }

    /* From the far end, which the pass for sums has left in the cache. */
    void write(const line<Real> *lines) const
    {
        line<Real> own[OWN];
#pragma unroll
        for (int k = 0; k < OWN; k++)
            own[k] = is_idle ? line<Real>{} : lines[place + k];
        each_item(true, [&](int64_t at, pack<Real, Width> x, pack<Real, Width> grad) {
#pragma unroll
            for (int k = 0; k < Width; k++) {
                const line<Real> &l = own[k % OWN];
                x[k] = (x[k] - l.centre) * l.slope + l.offset;
                /* With fixed statistics x plays no part, even where it is infinite. */
                if (HasGrad)
                    x[k] = grad[k] * l.gain + (b.from_batch ? x[k] : 0);
            }
            Pack y = convert<T>(x);
#pragma unroll
            for (int k = 0; !HasGrad && k < Width; k++)
                y[k] = b.rectifies && convert<Real>(y[k]) < 0 ? T{} : y[k];
            ((Pack *)b.out)[at] = y;
        });
    }
};

template <class T, int Width, bool Interleaved, bool HasGrad>
__global__ void __launch_bounds__(TIDE_CUDA_BATCH_THREADS, TIDE_CUDA_BATCH_BLOCKS)
    batch_norm(ARGUMENTS tide_cuda_batch b)
{
    __shared__ line<math_type<T>> lines[Interleaved ? TIDE_CUDA_BATCH_TILE : 1];
    batch_thread<T, Width, Interleaved, HasGrad> thread{b};
    int64_t channel = thread.tile + threadIdx.x;
    bool has_channel = threadIdx.x < thread.lanes * thread.OWN && channel < b.channels;
    tide_cuda_sums total = b.measures ? thread.measure() : tide_cuda_sums{};
    if (b.measures && b.partials) {
        if (has_channel)
            b.partials[channel * b.parts + blockIdx.y] = total;
        return;
    }
    if (has_channel) {
#pragma unroll 4
        for (int part = 0; part < b.parts; part++)
            total = total + b.partials[channel * b.parts + part];
        lines[threadIdx.x] =
            HasGrad ? thread.differentiate(channel, total) : thread.normalise(channel, total);
    }
    __syncthreads();
    if (b.out)
        thread.write(lines);
}

#endif

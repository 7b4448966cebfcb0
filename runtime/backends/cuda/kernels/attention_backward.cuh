/* Attention's gradients in two kernels, one with a block for some queries and then one with a block for some
 * keys. Both work the weights out again, and in return each sum has one owner: there are no atomics.
 *
 * A weight's slope is the loss's derivative by it, which is grad . value. The derivative by its score is
 * weight * (slope - mean), where the mean of the query's slopes is taken under its weights. */
#pragma once

#include "backends/cuda/kernels/attention.cuh"

/* The note on a query. A weight is exponential(score - shift) * factor. */
enum { SHIFT, FACTOR, MEAN, NOTE_WIDTH = TIDE_CUDA_ATTENTION_NOTE };

template <class T, class Mask> inline matrix<math_type<T>> notes_of(const head<T, Mask> &h)
{
    return {(math_type<T> *)h.a.notes + (int64_t)h.number * h.a.queries * NOTE_WIDTH, NOTE_WIDTH, h.a.queries,
            NOTE_WIDTH};
}

/* A query's gradient is the covariance of its slopes and the keys. Welford's update finds that in the same
 * pass as the softmax and the mean, so nothing need be kept from the forward pass. */
template <class Real, int Rows, int Width> struct covariance {
    /* Weights are relative to `largest`, and slopes to `means`. Both may lag behind the keys. */
    Real largest[Rows / 8], means[Rows / 8];
    Real totals[Rows / 8], excesses[Rows / 8]; /* of weight, and weight * slope, in this lane's columns */
    fragment<Real, Rows, Width> keys, sums;    /* of weight * key, and weight * slope * key */

    /* Catching up is costly, and matters to range and rounding only when a key outweighs the earlier ones. */
    template <int Step> bool lags(const fragment<Real, Rows, Step> &scores) const
    {
        constexpr Real slack = 3;
        bool does = false;
        EACH_UNROLLED (i, Rows / 8)
            does |= largest_of(scores.of[i]) > largest[i] + slack;
        return __any_sync(WHOLE_WARP, does);
    }

    void shrink(int i, Real factor)
    {
        totals[i] *= factor;
        excesses[i] *= factor;
        scale_row(keys.of[i], factor);
        scale_row(sums.of[i], factor);
    }

    /* Makes the row's mean exact, and returns how far it moved. */
    Real centre(int i)
    {
        Real drift = quad_sum(excesses[i]) * factor_for(quad_sum(totals[i]));
        means[i] += drift;
        excesses[i] -= drift * totals[i];
        subtract_multiple(sums.of[i], drift, keys.of[i]);
        return drift;
    }

    template <class Mask, class T, int Step>
    __forceinline__ void add(fragment<Real, Rows, Step> scores, tile<T, Width> grad, tile<T, Width> k,
                             tile<T, Width> v)
    {
        fragment<Real, Rows, Step> slopes;
        EACH_UNROLLED (i, Rows / 8)
            EACH_UNROLLED (j, Step / 4)
                slopes.of[i][j] = -means[i];
        add_row_products(slopes, grad, v);

        bool catches_up = lags(scores);
        if (catches_up)
            EACH_UNROLLED (i, Rows / 8)
                shrink(i, raise<Mask>(largest[i], scores.of[i]));
        auto &weights = scores;
        EACH_UNROLLED (i, Rows / 8) {
            turn_to_weights<Mask>(weights.of[i], largest[i]);
            multiply_rows(slopes.of[i], weights.of[i]);
            totals[i] += sum_of(weights.of[i]);
            excesses[i] += sum_of(slopes.of[i]);
        }
        if (catches_up)
            EACH_UNROLLED (i, Rows / 8)
                subtract_multiple(slopes.of[i], centre(i), weights.of[i]);
        add_product(keys, weights, k);
        add_product(sums, slopes, k);
    }
};

template <class T, class Mask, int Width, int Rows, int Step>
__global__ void __launch_bounds__(THREADS) query_gradient(ARGUMENTS tide_cuda_attention a)
{
    using Real = math_type<T>;
    constexpr int BLOCK_ROWS = TIDE_CUDA_ATTENTION_WARPS * Rows;
    const head<T, Mask> h(a);
    const int first = (a.blocks_per_head - 1 - h.turn) * BLOCK_ROWS, own = warp() * Rows;
    const tile<T, Width> q = shared_tiles<T, Width>(), grad = q.from(BLOCK_ROWS);
    fetch<BLOCK_ROWS, THREADS>(q, h.input(QUERY), first);
    fetch<BLOCK_ROWS, THREADS>(grad, h.input(GRAD), first);

    covariance<Real, Rows, Width> c = {};
    EACH_UNROLLED (i, Rows / 8)
        c.largest[i] = -INFINITY;
    int end = h.horizon(first, BLOCK_ROWS);
    h.template stream_keys<Step>(grad.from(BLOCK_ROWS), 0, end, [&](int key, auto k, auto v) {
        if (key >= h.horizon(first + own, Rows))
            return;
        auto scores = h.template scores<QUERY, Rows, Step>(q.from(own), first + own, k, key);
        c.template add<Mask>(scores, grad.from(own), k, v);
    });

    auto *notes = (pack<Real, NOTE_WIDTH> *)notes_of(h).data;
    EACH_UNROLLED (i, Rows / 8) {
        c.centre(i);
        Real factor = factor_for(quad_sum(c.totals[i]));
        int query = first + own + row_of(i);
        if (query < a.queries && lane() % QUAD == 0)
            notes[query] = {shift_for(c.largest[i]), factor, c.means[i]};
        scale_row(c.sums.of[i], factor * (Real)a.scale);
    }
    store<THREADS>(h.output(QUERY, a.queries, a.key_width), first, c.sums, q);
}

/* Here a warp has Rows keys, and takes Step queries at a time. Its scores are transposed, which is how the
 * products that follow need them. */
template <class T, class Mask, int Width, int Rows, int Step>
__global__ void __launch_bounds__(THREADS, 2) key_and_value_gradients(ARGUMENTS tide_cuda_attention a)
{
    using Real = math_type<T>;
    constexpr int BLOCK_ROWS = TIDE_CUDA_ATTENTION_WARPS * Rows;
    const head<T, Mask> h(a);
    const int first = h.turn * BLOCK_ROWS, own = warp() * Rows;
    const tile<T, Width> k = shared_tiles<T, Width>(), v = k.from(BLOCK_ROWS);
    const tile<T, Width> q = v.from(BLOCK_ROWS), grad = q.from(2 * Step);
    const tile<Real, NOTE_WIDTH> notes = {(Real *)grad.from(2 * Step).data};
    fetch<BLOCK_ROWS, THREADS>(k, h.input(KEY), first);
    fetch<BLOCK_ROWS, THREADS>(v, h.input(VALUE), first);

    fragment<Real, Rows, Width> key_sums = {}, value_sums = {};
    auto start = [&](int query, int stage) {
        fetch<Step, THREADS>(q.from(stage * Step), h.input(QUERY), query);
        fetch<Step, THREADS>(grad.from(stage * Step), h.input(GRAD), query);
        fetch<Step, THREADS>(notes.from(stage * Step), notes_of(h), query);
    };
    stream_through<Step>(a.is_causal ? first : 0, a.queries, start, [&](int query, int stage) {
        if (first + own >= h.horizon(query, Step))
            return;
        const int staged = stage * Step;
        auto noted = [&](int j, int what) { return *notes.from(staged).at(column_of(j), what); };
        auto weights = h.template scores<KEY, Rows, Step>(q.from(staged), query, k.from(own), first + own);
        EACH_UNROLLED (j, Step / 4)
            EACH_UNROLLED (i, Rows / 8)
                weights.of[i][j] = exponential<Mask>(weights.of[i][j] - noted(j, SHIFT)) * noted(j, FACTOR);
        add_product(value_sums, weights, grad.from(staged));

        fragment<Real, Rows, Step> slopes;
        EACH_UNROLLED (j, Step / 4)
            EACH_UNROLLED (i, Rows / 8)
                slopes.of[i][j] = -noted(j, MEAN);
        add_row_products(slopes, v.from(own), grad.from(staged));
        EACH_UNROLLED (i, Rows / 8)
            multiply_rows(slopes.of[i], weights.of[i]);
        add_product(key_sums, slopes, q.from(staged));
    });

    EACH_UNROLLED (i, Rows / 8)
        scale_row(key_sums.of[i], (Real)a.scale);
    store<THREADS>(h.output(KEY, a.keys, a.key_width), first, key_sums, k);
    store<THREADS>(h.output(VALUE, a.keys, a.value_width), first, value_sums, v);
}

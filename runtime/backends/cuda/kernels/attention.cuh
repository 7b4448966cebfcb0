/* Attention without the matrix of scores, after FlashAttention-2 (Dao, 2023). A block keeps some rows of one
 * head's queries, and streams the keys and values past them through shared memory. Each warp has whole rows,
 * so scores never leave its registers, and the softmax is brought up to date as they arrive. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_ATTENTION_WARPS = 4 };
/* The numbers in the note on a query, going backward. */
enum { TIDE_CUDA_ATTENTION_NOTE = 4 };

/* A matrix for each head. Rows are contiguous, except a mask's. */
typedef struct tide_cuda_heads {
    void *data;
    int64_t row_stride;
} tide_cuda_heads;

typedef struct tide_cuda_attention {
    tide_cuda_heads inputs[5];  /* query, key, value, mask, and the result's gradient */
    tide_cuda_heads outputs[3]; /* the result, or else the gradients of the first three inputs */
    int64_t mask_column_stride;
    int queries, keys, key_width, value_width;
    int is_causal;
    int blocks_per_head;
    int parts, keys_per_part; /* going forward, blockIdx.y may pick a part of the keys */
    double scale;
    void *notes; /* what one kernel leaves for the next about each query */
    tide_cuda_walk input_heads, output_heads;
} tide_cuda_attention;

#ifdef __CUDACC__

#include "backends/cuda/kernels/attention_tiles.cuh"

enum { QUERY, KEY, VALUE, MASK, GRAD };
enum { THREADS = TIDE_CUDA_ATTENTION_WARPS * WARP };

/* Softmax -------------------------------------------------------------------------------------- */

/* Scores are kept in units of ln 2, which saves a multiplication each, unless there is a mask: its lowest
 * finite values would overflow. Mask is the type of its elements, or void. */
template <class Mask> constexpr bool has_mask = !is_same<Mask, void>;

template <class Mask, class Real> inline Real exponential(Real score)
{
    Real power = has_mask<Mask> ? score * (Real)M_LOG2E : score;
    if constexpr (is_same<Real, double>)
        return exp2(power);
    else
        asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
}

/* The next two give zeros to a query that sees no key. */
template <class Real> inline Real shift_for(Real largest)
{
    return largest == -INFINITY ? 0 : largest;
}

template <class Real> inline Real factor_for(Real total)
{
    if constexpr (is_same<Real, double>)
        return total == 0 ? 0 : 1 / total;
    else
        return total == 0 ? 0 : __fdividef(1, total);
}

/* Lets `largest` take in more of a row's scores. Returns the factor by which that shrinks the weights so far,
 * which are relative to it. */
template <class Mask, class Real, int N> inline Real raise(Real &largest, const Real (&scores)[N])
{
    Real earlier = largest;
    largest = warp_reduce(
        fmax(largest, largest_of(scores)), [](Real x, Real y) { return fmax(x, y); }, QUAD);
    return exponential<Mask>(earlier - shift_for(largest));
}

template <class Mask, class Real, int N> inline void turn_to_weights(Real (&scores)[N], Real largest)
{
    EACH_UNROLLED (j, N)
        scores[j] = exponential<Mask>(scores[j] - shift_for(largest));
}

/* Never fused with the subtraction of the largest score, which must leave exactly 0 however large it is. */
inline float rounded_product(float x, float y)
{
    return __fmul_rn(x, y);
}

inline double rounded_product(double x, double y)
{
    return __dmul_rn(x, y);
}

/* A block's head ------------------------------------------------------------------------------- */

template <class T, class Mask> struct head {
    using Real = math_type<T>;

    const tide_cuda_attention &a;
    int number, turn; /* the block is number `turn` of this head's, from 0 */
    offsets<int64_t, 5> starts;
    Real scale;

    /* Earlier turns have more to do if the attention is causal, so they start first, but only among as many
     * heads as the cache can serve. */
    head(const tide_cuda_attention &a) : a(a), scale(has_mask<Mask> ? a.scale : a.scale * M_LOG2E)
    {
        constexpr unsigned cohort = 64;
        unsigned first = blockIdx.x / a.blocks_per_head / cohort * cohort;
        unsigned place = blockIdx.x - first * a.blocks_per_head;
        unsigned heads = min(cohort, (unsigned)a.input_heads.numel - first);
        number = uniform(first + place % heads);
        turn = place / heads;
        starts = locate<5>(a.input_heads, (int64_t)number);
    }

    matrix<T> input(int which) const
    {
        return {(T *)a.inputs[which].data + starts.of[which], a.inputs[which].row_stride,
                which == KEY || which == VALUE ? a.keys : a.queries,
                which <= KEY ? a.key_width : a.value_width};
    }

    matrix<T> output(int which, int rows, int columns) const
    {
        return {(T *)a.outputs[which].data + locate<3>(a.output_heads, (int64_t)number).of[which],
                a.outputs[which].row_stride, rows, columns};
    }

    /* One past the last key that any of `count` queries from `first` may see. */
    int horizon(int first, int count) const
    {
        return first >= a.queries ? 0 : a.is_causal ? min(a.keys, first + count) : a.keys;
    }

    Real score(Real product, int query, int key) const
    {
        if constexpr (has_mask<Mask>) {
            int64_t offset = min(query, a.queries - 1) * a.inputs[MASK].row_stride +
                             min(key, a.keys - 1) * a.mask_column_stride;
            return fma(product, scale,
                       convert<Real>(((const Mask *)a.inputs[MASK].data)[starts.of[MASK] + offset]));
        } else {
            return rounded_product(product, scale);
        }
    }

    /* Of the tiles that start at `query` and `key`, with a row for each QUERY or each KEY, as RowsAre says.
     * Pairs that are hidden or do not exist have -infinity. */
    template <int RowsAre, int Rows, int Columns, int Width>
    __forceinline__ fragment<Real, Rows, Columns> scores(tile<T, Width> q, int query, tile<T, Width> k,
                                                         int key) const
    {
        constexpr bool by_query = RowsAre == QUERY;
        auto query_at = [=](int i, int j) { return query + (by_query ? row_of(i) : column_of(j)); };
        auto key_at = [=](int i, int j) { return key + (by_query ? column_of(j) : row_of(i)); };
        fragment<Real, Rows, Columns> x = {};
        add_row_products(x, by_query ? q : k, by_query ? k : q);
        EACH_UNROLLED (i, Rows / 8)
            EACH_UNROLLED (j, Columns / 4)
                x.of[i][j] = score(x.of[i][j], query_at(i, j), key_at(i, j));

        bool is_all_seen = query + (by_query ? Rows : Columns) <= a.queries &&
                           key + (by_query ? Columns : Rows) <= horizon(query, 1);
        if (!is_all_seen)
            EACH_UNROLLED (i, Rows / 8)
                EACH_UNROLLED (j, Columns / 4)
                    x.of[i][j] = key_at(i, j) < horizon(query_at(i, j), 1) ? x.of[i][j] : -INFINITY;
        return x;
    }

    /* Calls use(key, k, v) with tiles of Step keys and values. `stages` has 4 * Step rows. */
    template <int Step, int Width, class Use>
    __forceinline__ void stream_keys(tile<T, Width> stages, int begin, int end, Use use) const
    {
        tile<T, Width> k = stages, v = stages.from(2 * Step);
        auto start = [&](int key, int stage) {
            fetch<Step, THREADS>(k.from(stage * Step), input(KEY), key);
            fetch<Step, THREADS>(v.from(stage * Step), input(VALUE), key);
        };
        stream_through<Step>(begin, end, start, [&](int key, int stage) {
            use(key, k.from(stage * Step), v.from(stage * Step));
        });
    }
};

template <class T, int Width> inline tile<T, Width> shared_tiles()
{
    extern __shared__ __align__(128) char attention_memory[];
    return {(T *)attention_memory};
}

/* Forward -------------------------------------------------------------------------------------- */

/* The note on one query and one part of the keys. */
template <class Real, int Width> struct partial_result {
    Real largest, total, sums[Width];
};

/* Rows of queries and values are padded to Width. A warp has Rows queries, and takes Step keys at a time. */
template <class T, class Mask, int Width, int Rows, int Step>
__global__ void __launch_bounds__(THREADS) attend(ARGUMENTS tide_cuda_attention a)
{
    using Real = math_type<T>;
    constexpr int BLOCK_ROWS = TIDE_CUDA_ATTENTION_WARPS * Rows;
    const head<T, Mask> h(a);
    const int first = (a.blocks_per_head - 1 - h.turn) * BLOCK_ROWS, own = warp() * Rows;
    const tile<T, Width> q = shared_tiles<T, Width>();
    fetch<BLOCK_ROWS, THREADS>(q, h.input(QUERY), first);

    fragment<Real, Rows, Width> sums = {};
    Real largest[Rows / 8], totals[Rows / 8] = {}; /* a lane totals only its own columns */
    EACH_UNROLLED (i, Rows / 8)
        largest[i] = -INFINITY;
    int begin = blockIdx.y * a.keys_per_part,
        end = min(begin + a.keys_per_part, h.horizon(first, BLOCK_ROWS));
    h.template stream_keys<Step>(q.from(BLOCK_ROWS), begin, end, [&](int key, auto k, auto v) {
        if (key >= h.horizon(first + own, Rows))
            return;
        auto weights = h.template scores<QUERY, Rows, Step>(q.from(own), first + own, k, key);
        EACH_UNROLLED (i, Rows / 8) {
            Real shrinkage = raise<Mask>(largest[i], weights.of[i]);
            turn_to_weights<Mask>(weights.of[i], largest[i]);
            totals[i] = totals[i] * shrinkage + sum_of(weights.of[i]);
            scale_row(sums.of[i], shrinkage);
        }
        add_product(sums, weights, v);
    });

    EACH_UNROLLED (i, Rows / 8)
        totals[i] = quad_sum(totals[i]);
    if (a.parts == 1) {
        EACH_UNROLLED (i, Rows / 8)
            scale_row(sums.of[i], factor_for(totals[i]));
        store<THREADS>(h.output(0, a.queries, a.value_width), first, sums, q);
        return;
    }
    EACH_UNROLLED (i, Rows / 8) {
        int query = first + own + row_of(i);
        if (query >= a.queries)
            break;
        int64_t row = (int64_t)h.number * a.queries + query;
        auto &note = ((partial_result<Real, Width> *)a.notes)[row * a.parts + blockIdx.y];
        if (lane() % QUAD == 0)
            note.largest = largest[i], note.total = totals[i];
        EACH_UNROLLED (j, Width / 4)
            note.sums[column_of(j)] = sums.of[i][j];
    }
}

/* A block for each query, and a thread for each column of its result. */
template <class T, class Mask, int Width> __global__ void join_parts(ARGUMENTS tide_cuda_attention a)
{
    using Real = math_type<T>;
    const auto *notes = (const partial_result<Real, Width> *)a.notes + (int64_t)blockIdx.x * a.parts;
    Real largest = -INFINITY, total = 0, sum = 0;
    for (int part = 0; part < a.parts; part++)
        largest = fmax(largest, notes[part].largest);
    for (int part = 0; part < a.parts; part++) {
        Real shrinkage = exponential<Mask>(notes[part].largest - shift_for(largest));
        total += notes[part].total * shrinkage;
        sum += notes[part].sums[threadIdx.x] * shrinkage;
    }
    int64_t number = blockIdx.x / a.queries, query = blockIdx.x % a.queries;
    int64_t row = locate<1>(a.output_heads, number).of[0] + query * a.outputs[0].row_stride;
    ((T *)a.outputs[0].data)[row + threadIdx.x] = convert<T>(sum * factor_for(total));
}

#endif

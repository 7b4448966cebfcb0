/* Small matrices in shared memory and in a warp's registers, and their products. 16-bit floats go through
 * the tensor cores, whose layout the plain arithmetic for other types keeps too, so a kernel serves both. */
#pragma once

#include "backends/cuda/kernels/block.cuh"

/* Registers can be indexed only by constants. */
#define EACH_UNROLLED(i, count) \
    _Pragma("unroll") \
    for (int i = 0; i < (count); i++)

template <class T> constexpr bool has_tensor_cores = (__CUDA_ARCH__ >= 800) && is_half<T>;

/* The elements in a chunk, which is the 16 bytes that one thread moves at a time. */
template <class T> constexpr int CHUNK = 16 / sizeof(T);

/* In device memory, with contiguous rows. */
template <class T> struct matrix {
    T *data;
    int64_t row_stride;
    int rows, columns;
};

/* In shared memory. Each row has its chunks in another order, which puts the same chunk of eight
 * neighbouring rows in distinct banks. */
template <class T, int Width> struct tile {
    T *data;

    /* `row` is a multiple of 8. */
    tile from(int row) const
    {
        return {data + row * Width};
    }

    /* In bytes. */
    static unsigned offset(unsigned row, unsigned column)
    {
        constexpr unsigned chunks = Width / CHUNK<T>, orders = chunks < 8 ? chunks : 8;
        return (row * Width + column) * (unsigned)sizeof(T) ^ row % 8 / (8 / orders) * 16;
    }

    T *at(unsigned row, unsigned column) const
    {
        return (T *)((char *)data + offset(row, column));
    }

    template <int N> pack<T, N> &several(unsigned row, unsigned column) const
    {
        return *(pack<T, N> *)at(row, column);
    }
};

/* In a warp's registers. A lane has every eighth row, and two neighbours of every eight columns: its element
 * [i][j] is at (row_of(i), column_of(j)). So four neighbouring lanes, a quad, hold whole rows. */
template <class Real, int Rows, int Columns> struct fragment {
    Real of[Rows / 8][Columns / 4];
};

enum { QUAD = 4 };

inline unsigned lane()
{
    return threadIdx.x % WARP;
}

/* Tells the compiler that all lanes have the same `x`. It then need not allow for their parting at a branch,
 * and keeps what follows from x once for the warp. */
inline int uniform(int x)
{
    return __shfl_sync(WHOLE_WARP, x, 0);
}

inline int warp()
{
    return uniform(threadIdx.x / WARP);
}

inline int row_of(int i)
{
    return 8 * i + lane() / QUAD;
}

inline int column_of(int j)
{
    return j / 2 * 8 + j % 2 + lane() % QUAD * 2;
}

/* Between device memory and tiles. A whole block of Threads calls. ------------------------------ */

/* Copies `count` elements of a chunk and clears the rest, without passing through registers or waiting. */
template <class T> inline void fetch_chunk(T *to, const T *from, int count)
{
#if __CUDA_ARCH__ >= 800
    uint32_t address = __cvta_generic_to_shared(to), bytes = count * sizeof(T);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(address), "l"(__cvta_generic_to_global(from)), "r"(bytes)
                 : "memory");
#else
    EACH_UNROLLED (i, CHUNK<T>)
        to[i] = i < count ? from[i] : T{};
#endif
}

/* Starts to copy Rows rows from `first`, with zeros beyond the matrix. Its rows must be aligned to chunks. */
template <int Rows, int Threads, class T, int Width>
__forceinline__ void fetch(tile<T, Width> to, matrix<T> from, int first)
{
    constexpr int across = Width / CHUNK<T>, down = Threads / across;
    int top = threadIdx.x / across, column = threadIdx.x % across * CHUNK<T>;
    auto fetch_rows = [&](auto count_in) {
        const T *source = from.data + (first + top) * from.row_stride + column;
        EACH_UNROLLED (i, (Rows + down - 1) / down) {
            if (Rows % down == 0 || top + i * down < Rows)
                fetch_chunk(to.at(top + i * down, column), source, count_in(first + top + i * down));
            source += down * from.row_stride;
        }
    };
    /* A constant count takes half the instructions. */
    if (first + Rows <= from.rows && from.columns == Width)
        fetch_rows([](int) { return CHUNK<T>; });
    else
        fetch_rows(
            [&](int row) { return row < from.rows ? max(0, min(from.columns - column, CHUNK<T>)) : 0; });
}

inline void await_fetches()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/* For each step through [begin, end), calls start(position, stage) to fetch tiles and then use(position,
 * stage). There are two stages, 0 and 1, so that one fills while the other is in use. */
template <int Step, class Start, class Use>
__forceinline__ void stream_through(int begin, int end, Start start, Use use)
{
    if (begin < end)
        start(begin, 0);
    await_fetches();
#pragma unroll 1
    for (int position = begin, stage = 0; position < end; position += Step, stage ^= 1) {
        if (position + Step < end)
            start(position + Step, stage ^ 1);
        use(position, stage);
        await_fetches();
    }
}

/* Writes the warps' fragments, one below the other, to the rows from `first` that the matrix has. They pass
 * through a tile that is free, so as to leave in whole chunks. */
template <int Threads, class T, class Real, int Rows, int Width>
__forceinline__ void store(matrix<T> to, int first, const fragment<Real, Rows, Width> &x,
                           tile<T, Width> spare)
{
    tile<T, Width> own = spare.from(warp() * Rows);
    EACH_UNROLLED (i, Rows / 8)
        EACH_UNROLLED (j, Width / 8)
            own.template several<2>(row_of(i), column_of(2 * j)) = {convert<T>(x.of[i][2 * j]),
                                                                    convert<T>(x.of[i][2 * j + 1])};
    __syncthreads();

    constexpr int across = Width / CHUNK<T>;
    int column = threadIdx.x % across * CHUNK<T>, count = min(to.columns - column, CHUNK<T>);
    int rows = min(Threads / WARP * Rows, to.rows - first);
    for (int row = threadIdx.x / across; row < rows; row += Threads / across) {
        T *target = to.data + (first + row) * to.row_stride + column;
        if (count == CHUNK<T> && (uint64_t)target % 16 == 0)
            *(uint4 *)target = *(const uint4 *)spare.at(row, column);
        else
#pragma unroll 1
            for (int i = 0; i < count; i++)
                target[i] = spare.at(row, column)[i];
    }
}

/* The tensor cores ----------------------------------------------------------------------------- */

/* A 16 x 16 matrix of 16-bit floats, as four quarters. Of each, a lane has the pair that a fragment would. */
struct square {
    uint32_t quarters[4];
};

enum square_order { DOWN_FIRST, ACROSS_FIRST, DOWN_FIRST_TRANSPOSED };

/* Each group of eight lanes points out the rows of one quarter. */
template <square_order Order, class T, int Width> inline square load_square(tile<T, Width> x, int column)
{
    unsigned fast = lane() / 8 % 2 * 8, slow = lane() / 16 * 8;
    unsigned own =
        Order == ACROSS_FIRST ? x.offset(lane() % 8 + slow, fast) : x.offset(lane() % 8 + fast, slow);
    uint32_t address = (uint32_t)__cvta_generic_to_shared(x.data) + (own ^ x.offset(0, column));
    uint32_t a, b, c, d;
    if constexpr (Order == DOWN_FIRST_TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address)
                     : "memory");
    return {a, b, c, d};
}

/* Rounds the square at (16 * down, 16 * across). Its quarters go down first. */
template <class T, int Rows, int Columns>
inline square round_square(const fragment<float, Rows, Columns> &x, int down, int across)
{
    square rounded;
    EACH_UNROLLED (i, 4) {
        const float *pair = &x.of[2 * down + i % 2][4 * across + i / 2 * 2];
        if constexpr (is_same<T, float16>)
            asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(rounded.quarters[i]) : "f"(pair[1]), "f"(pair[0]));
        else
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(rounded.quarters[i]) : "f"(pair[1]), "f"(pair[0]));
    }
    return rounded;
}

#define MMA(type) \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) \
                 : "r"(a.quarters[0]), "r"(a.quarters[1]), "r"(a.quarters[2]), "r"(a.quarters[3]), \
                   "r"(b.quarters[2 * half]), "r"(b.quarters[2 * half + 1]))

/* Adds a b^T to the square at (16 * down, 16 * across). The quarters of a go down first, and b's across. */
template <class T, int Rows, int Columns>
inline void add_square(fragment<float, Rows, Columns> &sums, int down, int across, square a, square b)
{
    EACH_UNROLLED (half, 2) {
        float *upper = &sums.of[2 * down][4 * across + 2 * half];
        float *lower = &sums.of[2 * down + 1][4 * across + 2 * half];
        if constexpr (is_same<T, float16>)
            MMA("f16");
        else
            MMA("bf16");
    }
}

/* Products. A whole warp calls. ---------------------------------------------------------------- */

/* Adds a b^T, for Rows rows of a and Columns rows of b. */
template <class T, class Real, int Rows, int Columns, int Width>
__forceinline__ void add_row_products(fragment<Real, Rows, Columns> &sums, tile<T, Width> a, tile<T, Width> b)
{
    if constexpr (has_tensor_cores<T>) {
        EACH_UNROLLED (k, Width / 16) {
            square left[Rows / 16];
            EACH_UNROLLED (i, Rows / 16)
                left[i] = load_square<DOWN_FIRST>(a.from(16 * i), 16 * k);
            EACH_UNROLLED (j, Columns / 16) {
                square right = load_square<ACROSS_FIRST>(b.from(16 * j), 16 * k);
                EACH_UNROLLED (i, Rows / 16)
                    add_square<T>(sums, i, j, left[i], right);
            }
        }
    } else {
#pragma unroll 1
        for (int k = 0; k < Width; k += CHUNK<T>) {
            pack<T, CHUNK<T>> left[Rows / 8];
            EACH_UNROLLED (i, Rows / 8)
                left[i] = a.template several<CHUNK<T>>(row_of(i), k);
            EACH_UNROLLED (j, Columns / 4) {
                pack<T, CHUNK<T>> right = b.template several<CHUNK<T>>(column_of(j), k);
                EACH_UNROLLED (i, Rows / 8)
                    EACH_UNROLLED (e, CHUNK<T>)
                        sums.of[i][j] += convert<Real>(left[i][e]) * convert<Real>(right[e]);
            }
        }
    }
}

/* Adds a b. The tensor cores round a to T. */
template <class T, class Real, int Rows, int Depth, int Width>
__forceinline__ void add_product(fragment<Real, Rows, Width> &sums, const fragment<Real, Rows, Depth> &a,
                                 tile<T, Width> b)
{
    if constexpr (has_tensor_cores<T>) {
        EACH_UNROLLED (k, Depth / 16) {
            square left[Rows / 16];
            EACH_UNROLLED (i, Rows / 16)
                left[i] = round_square<T>(a, i, k);
            EACH_UNROLLED (j, Width / 16) {
                square right = load_square<DOWN_FIRST_TRANSPOSED>(b.from(16 * k), 16 * j);
                EACH_UNROLLED (i, Rows / 16)
                    add_square<T>(sums, i, j, left[i], right);
            }
        }
    } else {
#pragma unroll 1
        for (int holder = 0; holder < QUAD; holder++) {
            EACH_UNROLLED (k, Depth / 4) {
                Real left[Rows / 8];
                EACH_UNROLLED (i, Rows / 8)
                    left[i] = __shfl_sync(WHOLE_WARP, a.of[i][k], holder, QUAD);
                EACH_UNROLLED (j, Width / 8) {
                    pack<T, 2> right =
                        b.from(k / 2 * 8).template several<2>(2 * holder + k % 2, column_of(2 * j));
                    EACH_UNROLLED (i, Rows / 8)
                        EACH_UNROLLED (e, 2)
                            sums.of[i][2 * j + e] += left[i] * convert<Real>(right[e]);
                }
            }
        }
    }
}

/* One lane's part of a fragment's row ----------------------------------------------------------- */

template <class Real, int N> inline void scale_row(Real (&row)[N], Real factor)
{
    EACH_UNROLLED (j, N)
        row[j] *= factor;
}

template <class Real, int N> inline void multiply_rows(Real (&row)[N], const Real (&other)[N])
{
    EACH_UNROLLED (j, N)
        row[j] *= other[j];
}

template <class Real, int N>
inline void subtract_multiple(Real (&row)[N], Real factor, const Real (&other)[N])
{
    EACH_UNROLLED (j, N)
        row[j] -= factor * other[j];
}

template <class Real, int N> inline Real largest_of(const Real (&row)[N])
{
    Real largest = row[0];
    EACH_UNROLLED (j, N - 1)
        largest = fmax(largest, row[j + 1]);
    return largest;
}

template <class Real, int N> inline Real sum_of(const Real (&row)[N])
{
    Real sum = row[0];
    EACH_UNROLLED (j, N - 1)
        sum += row[j + 1];
    return sum;
}

template <class Real> inline Real quad_sum(Real x)
{
    return warp_reduce(x, plus(), QUAD);
}

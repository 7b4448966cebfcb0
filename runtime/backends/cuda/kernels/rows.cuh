/* Teams of threads, each working on one row at a time: part of a warp if rows are short, else a block.
 *
 * A team takes its row in stretches, of which each thread holds a few elements in registers. It goes forth to
 * gather statistics and back to write, starting from the stretch that it still holds. So a row of one stretch
 * is read once, and a longer one is read again in the order that the cache is likeliest to have kept. */
#pragma once

#include "backends/cuda/kernels/walk.cuh"

enum { TIDE_CUDA_ROW_THREADS = 512 }; /* the most in a block */

/* Of a row-major [count / inner, size, inner], along its middle dim. */
typedef struct tide_cuda_rows {
    int64_t count, size;
    tide_cuda_divisor inner;
    int held;           /* elements, by a thread */
    int members, teams; /* of a team; of a block */
} tide_cuda_rows;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

/* With registers to spare for two blocks on a multiprocessor, so that one loads while the other computes. */
#define ROW_KERNEL __global__ __launch_bounds__(TIDE_CUDA_ROW_THREADS, 2) void

/* Unrolled, so that `i` names a register. */
#define EACH_HELD(i) \
    _Pragma("unroll") \
    for (int i = 0; i < Held; i++)

/* Kept as they were loaded: unpacking 16-bit floats would wait for one load before starting the next. */
template <class T, int Held, int Width> struct held_elements {
    typedef pack<T, Width> elements;
    typedef choose<is_half<T> && (Width > 1), pack<uint32_t, (Width + 1) / 2>, elements> words;
    words packs[Held / Width];

    void set(int k, const elements &items)
    {
        memcpy(&packs[k], &items, sizeof items);
    }

    math_type<T> operator[](int i) const
    {
        elements items;
        memcpy(&items, &packs[i / Width], sizeof items);
        return convert<math_type<T>>(items[i % Width]);
    }
};

/* Neighbouring threads take neighbouring 16 bytes of a row, or if IsStrided (inner > 1) neighbouring rows. */
template <class T, int Held, bool IsStrided = false> struct row_team {
    static constexpr int WIDTH = IsStrided ? 1 : 16 / sizeof(T), PACKS = Held / WIDTH;
    static constexpr unsigned WHOLE_PACK = (1u << WIDTH) - 1;
    template <class U> using share = held_elements<U, Held, WIDTH>;

    const tide_cuda_rows &rows;
    int member;
    int64_t number;           /* of the team, in the grid */
    int64_t row, start, size; /* `start` is the row's offset, and `size` is 0 if there is nothing to do */
    int64_t first;            /* the column of this thread's first element, in this stretch */
    unsigned present;         /* a bit for each of its elements that is within the row */

    row_team(const tide_cuda_rows &rows) : rows(rows)
    {
        member = IsStrided ? threadIdx.x / rows.teams : threadIdx.x % rows.members;
        number = (int64_t)blockIdx.x * rows.teams +
                 (IsStrided ? threadIdx.x % rows.teams : threadIdx.x / rows.members);
    }

    /* Rows --------------------------------------------------------------------------------------- */

    void take(int64_t new_row)
    {
        row = new_row;
        size = row < rows.count ? rows.size : 0;
        int64_t outer = IsStrided ? divide(row, rows.inner) : row;
        start = outer * rows.size * stride() + (row - outer * stride());
        go_to(member * WIDTH);
    }

    /* The teams of a block go round together, as `reduce` needs, though some may have no row. */
    template <class Work> void each_row(Work work)
    {
        int64_t step = (int64_t)gridDim.x * rows.teams;
        for (int64_t passed = 0; (int64_t)blockIdx.x * rows.teams + passed < rows.count; passed += step) {
            take(number + passed);
            work();
        }
    }

    /* Of those that this team takes. */
    bool is_last_row() const
    {
        return row + (int64_t)gridDim.x * rows.teams >= rows.count;
    }

    /* Starts before the row, so that its packs are aligned whatever its size. Without this, a thread has the
     * same columns in every row. */
    void align()
    {
        go_to(member * WIDTH - (size > 0 ? start & (WIDTH - 1) : 0));
    }

    /* Stretches ---------------------------------------------------------------------------------- */

    int64_t stride() const
    {
        return IsStrided ? rows.inner.value : 1;
    }

    int stretch_size() const
    {
        return rows.members * Held;
    }

    /* From `first` to element `i`, in columns. */
    int distance(int i) const
    {
        return i / WIDTH * WIDTH * rows.members + i % WIDTH;
    }

    /* Which of this thread's elements is in `column`, or -1. */
    int element_at(int64_t column) const
    {
        int found = -1, offset = max(min(column - first, (int64_t)stretch_size()), (int64_t)-1);
#pragma unroll
        for (int i = 0; i < Held; i += WIDTH)
            if ((unsigned)(offset - distance(i)) < WIDTH)
                found = i + offset - distance(i);
        return found;
    }

    void go_to(int64_t column)
    {
        first = column;
        int left = min(size - first, (int64_t)stretch_size());
        present = ~0u >> (32 - Held);
        if (left <= distance(Held - 1)) {
            present = 0;
#pragma unroll
            for (int i = 0; i < Held; i += WIDTH)
                present |= ((1u << min(max(left - distance(i), 0), WIDTH)) - 1) << i;
        }
        if (first < 0)
            present &= ~0u << -(int)first;
    }

    template <class Load, class Use> void forth(Load load, Use use)
    {
        for (;; go_to(first + stretch_size())) {
            load();
            use();
            if (first + stretch_size() >= size)
                return;
        }
    }

    template <class Load, class Use> void back(Load load, Use use)
    {
        for (;; load()) {
            use();
            if (first - stretch_size() <= -WIDTH)
                return;
            go_to(first - stretch_size());
        }
    }

    /* Memory ------------------------------------------------------------------------------------- */

    /* `array` is the row itself, or a vector of its size. Elements that are absent are `filler`, as are all
     * if `array` is null. */
    template <class U> share<U> load(const U *array, math_type<U> filler = 0) const
    {
        const U *from = array + first * stride();
        bool is_aligned = WIDTH == 1 || (uint64_t)from % 16 == 0;
        share<U> x;
#pragma unroll
        for (int k = 0; k < PACKS; k++, from += distance(WIDTH) * stride()) {
            unsigned wanted = array ? present >> k * WIDTH & WHOLE_PACK : 0;
            if (wanted == WHOLE_PACK && is_aligned) {
                x.packs[k] = *(const typename share<U>::words *)from;
                continue;
            }
            pack<U, WIDTH> items;
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                items[j] = convert<U>(filler);
            if (WIDTH > 1 && wanted) {
#pragma unroll
                for (int j = 0; j < WIDTH; j++)
                    if (wanted >> j & 1)
                        items[j] = from[j];
            }
            x.set(k, items);
        }
        return x;
    }

    /* Writes value(i) for each element that is present. */
    template <class U, class Value> void store(U *array, Value value) const
    {
        U *to = array + first * stride();
        bool is_aligned = WIDTH == 1 || (uint64_t)to % 16 == 0;
#pragma unroll
        for (int k = 0; k < PACKS; k++, to += distance(WIDTH) * stride()) {
            unsigned wanted = present >> k * WIDTH & WHOLE_PACK;
            if (!wanted)
                continue;
            pack<U, WIDTH> items;
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                items[j] = convert<U>(value(k * WIDTH + j));
            if (wanted == WHOLE_PACK && is_aligned) {
                share<U> packed;
                packed.set(0, items);
                *(typename share<U>::words *)to = packed.packs[0];
                continue;
            }
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                if (wanted >> j & 1)
                    to[j] = items[j];
        }
    }

    /* Joining ------------------------------------------------------------------------------------ */

    /* Over the team. Every thread of the block must call. */
    template <class V, class Join = plus> V reduce(V value, V identity = {}, Join join = {}) const
    {
        if constexpr (IsStrided) {
            __shared__ V values[TIDE_CUDA_ROW_THREADS];
            __syncthreads(); /* an earlier call may still be reading */
            values[threadIdx.x] = value;
            __syncthreads();
            for (int half = rows.members / 2; half > 0; half /= 2) {
                if (member < half)
                    values[threadIdx.x] = value = join(value, values[threadIdx.x + half * rows.teams]);
                __syncthreads();
            }
            return values[threadIdx.x - member * rows.teams];
        } else {
            return rows.members > WARP ? block_reduce(value, identity, join)
                                       : warp_reduce(value, join, rows.members);
        }
    }
};

#endif

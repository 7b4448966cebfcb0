/* Reading and writing elements at positions that index tensors hold. */
#pragma once

#include "backends/cuda/kernels/check.cuh"
#include "backends/cuda/kernels/sort.cuh"

typedef struct tide_cuda_index {
    const void *data;
    int64_t size, stride; /* of the dim that it addresses */
    bool is_int32;
    unsigned own_dims; /* the set of those that it is not broadcast along */
    int64_t strides[TIDE_CUDA_WALK_DIMS];
} tide_cuda_index;

/* The indices broadcast to one shape, and each of its elements is an address. They are numbered in row-major
 * order, and dims are listed from the innermost. */
typedef struct tide_cuda_addresses {
    tide_cuda_check check;
    int64_t count;
    int rank, index_count;
    bool from_end;
    tide_cuda_divisor sizes[TIDE_CUDA_WALK_DIMS];
    tide_cuda_index indices[TIDE_CUDA_WALK_DIMS];
} tide_cuda_addresses;

typedef enum tide_cuda_move_kind { TIDE_CUDA_TAKE, TIDE_CUDA_PUT, TIDE_CUDA_ADD_INT64 } tide_cuda_move_kind;

typedef struct tide_cuda_move {
    char *addressed, *other;
    const bool *is_overwritten; /* for each address, by a later one; may be NULL */
    tide_cuda_move_kind kind;
    int item_size;
    /* Over the addressed part: `other`, `addressed` along the dims that come whole, and the address. */
    tide_cuda_walk walk;
    tide_cuda_addresses addresses;
} tide_cuda_move;

typedef struct tide_cuda_address_sort {
    bool *is_overwritten;
    tide_cuda_sort sort;
    tide_cuda_addresses addresses;
} tide_cuda_address_sort;

#ifdef __CUDACC__

constexpr int64_t NOWHERE = -1;

/* Calls `visit(dim, position)` for each dim of the addresses' shape. */
template <class Visit> inline void each_position(const tide_cuda_addresses &a, int64_t address, Visit visit)
{
#pragma unroll 1
    for (int dim = 0; dim < a.rank; dim++) {
        int64_t outer = dim == a.rank - 1 ? 0 : divide(address, a.sizes[dim]);
        visit(dim, address - outer * a.sizes[dim].value);
        address = outer;
    }
}

inline int64_t offset_in(const int64_t *strides, const tide_cuda_addresses &a, int64_t address)
{
    int64_t offset = 0;
    each_position(a, address, [&](int dim, int64_t position) { offset += position * strides[dim]; });
    return offset;
}

inline int64_t element_of(const tide_cuda_index &index, const tide_cuda_addresses &a, int64_t address)
{
    int64_t element = 0, stride = 1;
    each_position(a, address, [&](int dim, int64_t position) {
        if (index.own_dims >> dim & 1) {
            element += position * stride;
            stride *= a.sizes[dim].value;
        }
    });
    return element;
}

/* The offset that an address leads to, or NOWHERE if it has been refused. */
inline int64_t place_of(const tide_cuda_addresses &a, int64_t address)
{
    int64_t place = 0;
#pragma unroll 1
    for (int k = 0; k < a.index_count; k++) {
        const tide_cuda_index &index = a.indices[k];
        int64_t at = offset_in(index.strides, a, address);
        int64_t position =
            index.is_int32 ? ((const int32_t *)index.data)[at] : ((const int64_t *)index.data)[at];
        uint64_t offset = position < 0 && a.from_end ? position + index.size
                                                     : (uint64_t)position - TIDE_CUDA_FIRST_POSITION;
        if (offset >= (uint64_t)index.size) {
            refuse(a.check, position, element_of(index, a, address), index.size);
            return NOWHERE;
        }
        place += (int64_t)offset * index.stride;
    }
    return place;
}

/* Threads follow the memory of `other`, and move as many bytes at a time as whole rows allow. */
template <int Bytes> __global__ void move(ARGUMENTS tide_cuda_move a)
{
    EACH_INDEX (int64_t, i, a.walk.numel) {
        auto [at, whole, address] = locate<3>(a.walk, i).of;
        int64_t place = place_of(a.addresses, address);
        auto *other = (unit<Bytes> *)(a.other + at * a.item_size);
        auto *addressed = (unit<Bytes> *)(a.addressed + (place + whole) * a.item_size);
        if (a.kind == TIDE_CUDA_TAKE)
            *other = place == NOWHERE ? unit<Bytes>{} : *addressed;
        else if (place == NOWHERE || (a.is_overwritten && a.is_overwritten[address]))
            continue;
        else if (Bytes == 8 && a.kind == TIDE_CUDA_ADD_INT64)
            atomicAdd((unsigned long long *)addressed, *(const unsigned long long *)other);
        else
            *addressed = *other;
    }
}

/* An address's key is its place, and NOWHERE comes last. */
template <class Word>
__global__ void __launch_bounds__(TIDE_CUDA_SORT_THREADS) sort_addresses(ARGUMENTS tide_cuda_address_sort a)
{
    sort_tiles<Word>(a.sort, [&](int64_t, int64_t address) { return (Word)place_of(a.addresses, address); });
}

template <class Word> __global__ void mark_overwritten(ARGUMENTS tide_cuda_address_sort a)
{
    const item<Word> *items = row_of<Word>(a.sort.sorted, 0);
    EACH_INDEX (int64_t, i, a.sort.length)
        a.is_overwritten[items[i].number] = i + 1 < a.sort.length && items[i + 1].key == items[i].key;
}

#endif

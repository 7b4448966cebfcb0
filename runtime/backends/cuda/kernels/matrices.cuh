/* What comes before and after the libraries' routines on matrices. All of it is linear in their size. */
#pragma once

#include "backends/cuda/kernels/check.cuh"

/* Column-major matrices, one after another without gaps. */
typedef struct tide_cuda_stack {
    void *data;
    int64_t count;
    int rows, columns;
    bool is_double;
} tide_cuda_stack;

/* Its details are a matrix's number, how many there are, and `problem`. */
typedef struct tide_cuda_complaint {
    tide_cuda_check check;
    const char *problem; /* NULL if there is nothing to refuse */
} tide_cuda_complaint;

typedef enum tide_cuda_part {
    TIDE_CUDA_WHOLE,
    TIDE_CUDA_UPPER,
    TIDE_CUDA_LOWER,
    TIDE_CUDA_IDENTITY
} tide_cuda_part;

typedef struct tide_cuda_trimming {
    tide_cuda_stack stack;
    tide_cuda_part kept;
    tide_cuda_complaint unless_finite;
} tide_cuda_trimming;

typedef struct tide_cuda_address_list {
    tide_cuda_stack stack;
    void **addresses;
} tide_cuda_address_list;

typedef struct tide_cuda_outcomes {
    const int *codes;
    int64_t count;
    tide_cuda_complaint unless_zero;
} tide_cuda_outcomes;

typedef struct tide_cuda_pivots {
    tide_cuda_stack lu;
    const int *swaps;
    bool nudges;
    tide_cuda_complaint if_singular;
    void *determinants, *signs, *logs; /* all NULL, or none */
} tide_cuda_pivots;

typedef struct tide_cuda_signs {
    tide_cuda_stack vectors, partners;
} tide_cuda_signs;

#ifdef __CUDACC__

#include "backends/cuda/kernels/block.cuh"

template <class T> inline T *matrix_at(const tide_cuda_stack &stack, int64_t index)
{
    return (T *)stack.data + index * stack.rows * stack.columns;
}

inline void complain(const tide_cuda_complaint &complaint, int64_t index, int64_t count)
{
    refuse(complaint.check, index, count, complaint.problem);
}

/* Zeroes what is not kept, and what is refused, on which an iteration might never end. */
template <class T> __global__ void trim(ARGUMENTS tide_cuda_trimming a)
{
    T *data = (T *)a.stack.data;
    int size = a.stack.rows * a.stack.columns;
    EACH_INDEX (int64_t, i, a.stack.count * size) {
        int at = i % size, row = at % a.stack.rows, column = at / a.stack.rows;
        if (a.kept == TIDE_CUDA_IDENTITY) {
            data[i] = row == column;
        } else if (a.kept == TIDE_CUDA_UPPER ? row > column : a.kept == TIDE_CUDA_LOWER && row < column) {
            data[i] = 0;
        } else if (a.unless_finite.problem && !isfinite(data[i])) {
            complain(a.unless_finite, i / size, a.stack.count);
            data[i] = 0;
        }
    }
}

template <class T> __global__ void list_addresses(ARGUMENTS tide_cuda_address_list a)
{
    EACH_INDEX (int64_t, i, a.stack.count) {
        a.addresses[i] = matrix_at<T>(a.stack, i);
    }
}

template <class Code> __global__ void refuse_failures(ARGUMENTS tide_cuda_outcomes a)
{
    EACH_INDEX (int64_t, i, a.count) {
        if (((const Code *)a.codes)[i] != 0)
            complain(a.unless_zero, i, a.count);
    }
}

/* A rounding error of the largest element of U. */
template <class T> inline T nudge_for(const T *lu, int side)
{
    T largest = 0;
    for (int column = 0; column < side; column++)
        for (int row = 0; row <= column; row++)
            largest = fmax(largest, fabs(lu[row + column * side]));
    return (largest > 0 ? largest : 1) * (T)(is_same<T, double> ? 0x1p-52 : 0x1p-23);
}

/* A thread follows U's diagonal. The exponent is kept apart, so that only a result can overflow. */
template <class T> __global__ void inspect_pivots(ARGUMENTS tide_cuda_pivots a)
{
    int side = a.lu.rows;
    EACH_INDEX (int64_t, index, a.lu.count) {
        T *lu = matrix_at<T>(a.lu, index), nudge = 0;
        double fraction = 1;
        int exponent = 0;
        for (int i = 0; i < side; i++) {
            T &pivot = lu[i + i * side];
            if (pivot == 0 && a.nudges)
                pivot = nudge = nudge != 0 ? nudge : nudge_for(lu, side);
            else if (pivot == 0 && a.if_singular.problem)
                complain(a.if_singular, index, a.lu.count);
            int more = 0;
            fraction = frexp(fraction * (a.swaps[index * side + i] == i + 1 ? pivot : -pivot), &more);
            exponent += isfinite(fraction) ? more : 0;
        }
        if (a.determinants) {
            ((T *)a.determinants)[index] = ldexp(fraction, exponent);
            ((T *)a.signs)[index] = (fraction > 0) - (fraction < 0);
            ((T *)a.logs)[index] = log(2 * fabs(fraction)) + (exponent - 1) * M_LN2;
        }
    }
}

/* Makes each column's first largest element positive, and turns the matching row of `partners` with it. A
 * warp is a block, and takes a column. */
template <class T> __global__ void settle_signs(ARGUMENTS tide_cuda_signs a)
{
    struct element {
        T value;
        int row;
    };
    auto larger = [](element x, element y) {
        return fabs(x.value) > fabs(y.value) || (fabs(x.value) == fabs(y.value) && x.row < y.row) ? x : y;
    };
    for (int64_t number = blockIdx.x; number < a.vectors.count * a.vectors.columns; number += gridDim.x) {
        T *vector = (T *)a.vectors.data + number * a.vectors.rows;
        element largest = {0, 0};
        for (int row = threadIdx.x; row < a.vectors.rows; row += WARP)
            largest = larger(element{vector[row], row}, largest);
        if (!(warp_reduce(largest, larger).value < 0))
            continue;
        for (int row = threadIdx.x; row < a.vectors.rows; row += WARP)
            vector[row] = -vector[row];
        int row = number % a.vectors.columns;
        T *partner = matrix_at<T>(a.partners, number / a.vectors.columns) + row;
        for (int column = threadIdx.x; row < a.partners.rows && column < a.partners.columns; column += WARP)
            partner[column * a.partners.rows] = -partner[column * a.partners.rows];
    }
}

#endif

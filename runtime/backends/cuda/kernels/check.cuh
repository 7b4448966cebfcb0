/* How a kernel refuses a value. It leaves a note for the host, skips the element and goes on, so the GPU
 * stays usable. The first note becomes an error when the host next waits for the device. */
#pragma once

#include <stdint.h>

enum { TIDE_CUDA_DETAILS = 4 };

typedef union tide_cuda_word {
    int64_t integer;
    double real;
    float single;
    const void *pointer;
} tide_cuda_word;

/* From tide_cuda_check_for; a kernel only passes it on. */
typedef struct tide_cuda_check {
    struct tide_cuda_refusal *refusal;
    const char *op;
    void (*explain)(const tide_cuda_word *details);
} tide_cuda_check;

typedef struct tide_cuda_refusal {
    int is_taken;
    tide_cuda_check check;
    tide_cuda_word details[TIDE_CUDA_DETAILS];
} tide_cuda_refusal;

#ifdef __CUDACC__

template <class T> inline tide_cuda_word word_of(T value)
{
    tide_cuda_word word;
    if constexpr (is_real<T>)
        word.real = convert<double>(value);
    else
        word.integer = (int64_t)value;
    return word;
}

/* A detail reaches `explain` as a `real` if it is any float, and otherwise as an `integer` or `pointer`. */
template <class... Details> inline void refuse(const tide_cuda_check &check, Details... details)
{
    static_assert(sizeof...(details) <= TIDE_CUDA_DETAILS);
    tide_cuda_refusal *refusal = check.refusal;
    if (*(volatile int *)&refusal->is_taken || atomicCAS(&refusal->is_taken, 0, 1) != 0)
        return;
    refusal->check = check;
    tide_cuda_word *next = refusal->details;
    ((*next++ = word_of(details)), ...);
}

#endif

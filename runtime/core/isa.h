/* Building one function for several instruction sets. */
#pragma once

#include "tide/device.h"

/* TIDE_EACH_ISA(M, ...) expands M(isa, attributes, ...) for each set that the target can have.
 * The Makefile gives the files in backends/cpu/kernels the same features. */
#ifdef __x86_64__
#define TIDE_TARGET_AVX2 __attribute__((target("avx2,fma,f16c")))
#define TIDE_TARGET_AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl")))
#define TIDE_TARGET_AVX512_BF16 \
    __attribute__((target("avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512bf16")))
#define TIDE_EACH_ISA(M, ...) \
    M(TIDE_ISA_BASELINE, , __VA_ARGS__) \
    M(TIDE_ISA_AVX2, TIDE_TARGET_AVX2, __VA_ARGS__) \
    M(TIDE_ISA_AVX512, TIDE_TARGET_AVX512, __VA_ARGS__)
#else
#define TIDE_EACH_ISA(M, ...) M(TIDE_ISA_BASELINE, , __VA_ARGS__)
#endif

/* Whether the set in use is AVX-512, and the processor has AVX512-BF16 too. */
bool tide_has_bfloat16_products(void);

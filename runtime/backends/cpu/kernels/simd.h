/* The floating-point type and the vector that this build of a kernel works in.
 *
 * Vectors are the compiler's own, so + - * / and comparisons work on them, a scalar beside one is
 * repeated, and a * b + c is one instruction where the processor has it. */
#pragma once

#include "backends/cpu/cpu.h"
#include "core/macros.h"
#include "core/scalar_math.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#ifdef TIDE_REAL_IS_DOUBLE
typedef double real;
typedef int64_t lane_int;
#define REAL_DTYPE TIDE_FLOAT64
#else
typedef float real;
typedef int32_t lane_int;
#define REAL_DTYPE TIDE_FLOAT32
#endif

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
/* What a comparison gives: all bits set, or none, in each lane. */
typedef lane_int int_vec __attribute__((vector_size(VECTOR_BYTES)));

/* A function that several files of one build share needs a name of its own in each build. Its
 * header says: #define tide_gemm PER_BUILD(tide_gemm) */
#define PER_BUILD(name) TIDE_JOIN(name##_, TIDE_BUILD)

TIDE_INLINE vec vec_load(const real *source)
{
    vec v;
    memcpy(&v, source, sizeof v);
    return v;
}

TIDE_INLINE void vec_store(real *target, vec v)
{
    memcpy(target, &v, sizeof v);
}

/* A store that goes past the caches, to an aligned address. Other threads may not see it until this one has
 * called end_streaming. */
TIDE_INLINE void vec_stream(real *target, vec v)
{
#if defined(__AVX512F__) && !defined(TIDE_REAL_IS_DOUBLE)
    _mm512_stream_ps(target, v);
#elif VECTOR_BYTES == 32 && !defined(TIDE_REAL_IS_DOUBLE)
    _mm256_stream_ps(target, v);
#else
    vec_store(target, v);
#endif
}

TIDE_INLINE void end_streaming(void)
{
#ifdef __AVX2__
    _mm_sfence();
#endif
}

/* The lanes of `v` that `lanes` numbers, modulo LANES. */
TIDE_INLINE vec vec_pick(vec v, int_vec lanes)
{
#ifdef __clang__
    return __builtin_shufflevector(v, lanes);
#else
    return __builtin_shuffle(v, lanes);
#endif
}

/* The next two touch only the first `lanes` elements, from 1 to LANES. The others load as 0. */

TIDE_INLINE vec vec_load_first(const real *source, int64_t lanes)
{
    if (lanes == LANES)
        return vec_load(source);
#if defined(__AVX512F__) && !defined(TIDE_REAL_IS_DOUBLE)
    return _mm512_maskz_loadu_ps((__mmask16)((1u << lanes) - 1), source);
#elif VECTOR_BYTES == 32 && !defined(TIDE_REAL_IS_DOUBLE)
    return _mm256_maskload_ps(source, (__m256i)((int_vec){0, 1, 2, 3, 4, 5, 6, 7} < (lane_int)lanes));
#else
    vec v = {0};
    for (int i = 0; i < LANES - 1; i++)
        v[i] = i < lanes ? source[i] : 0;
    return v;
#endif
}

TIDE_INLINE void vec_store_first(real *target, vec v, int64_t lanes)
{
    if (lanes == LANES) {
        vec_store(target, v);
        return;
    }
#if defined(__AVX512F__) && !defined(TIDE_REAL_IS_DOUBLE)
    _mm512_mask_storeu_ps(target, (__mmask16)((1u << lanes) - 1), v);
#else
    /* In halves, quarters and so on: AMD's masked stores are slower. */
    const real *rest = (const real *)&v;
#pragma GCC unroll 4
    for (int part = LANES / 2; part > 0; part /= 2) {
        if (lanes & part) {
            memcpy(target, rest, (size_t)part * sizeof(real));
            target += part;
            rest += part;
        }
    }
#endif
}

TIDE_INLINE vec vec_splat(real x)
{
    return x - (vec){0}; /* not +, which would turn -0 into 0 */
}

TIDE_INLINE vec vec_select(int_vec mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (int_vec)if_set) | (~mask & (int_vec)if_clear));
}

/* By halves, which waits for far fewer additions than going lane by lane. */
TIDE_INLINE real lane_sum(vec v)
{
    typedef real piece __attribute__((vector_size(16)));
    piece parts[sizeof(vec) / sizeof(piece)];
    memcpy(parts, &v, sizeof v);
    for (size_t half = TIDE_COUNT_OF(parts) / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            parts[i] += parts[half + i];
    real total = 0;
    for (size_t lane = 0; lane < sizeof(piece) / sizeof(real); lane++)
        total += parts[0][lane];
    return total;
}

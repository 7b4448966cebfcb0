/* The floating-point type and the vector that this build of a kernel works in.
 *
 * Vectors are the compiler's own, so + - * / and comparisons work on them, a scalar beside one is
 * repeated, and a * b + c is one instruction where the processor has it. */
#pragma once

#include "backends/cpu/cpu.h"
#include "core/macros.h"
#include "core/scalar_math.h"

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

TIDE_INLINE vec vec_splat(real x)
{
    return x - (vec){0}; /* not +, which would turn -0 into 0 */
}

TIDE_INLINE vec vec_select(int_vec mask, vec if_set, vec if_clear)
{
    return (vec)((mask & (int_vec)if_set) | (~mask & (int_vec)if_clear));
}

/* What every kernel starts with, in place of headers that a user's machine may lack. Kernels are C++17, and
 * a function is a device function unless it says __global__. */
#pragma once

#pragma nv_diag_suppress 161 /* the pragmas for gcc in files that the CPU shares */

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;

#define INT32_MAX 0x7FFFFFFF
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MAX 0x7FFFFFFFFFFFFFFFL
#define INT64_MIN (-INT64_MAX - 1)
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)
#define HUGE_VAL ((double)INFINITY)
#define M_PI 3.14159265358979323846
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_LOG2E 1.44269504088896340736
#define M_SQRT1_2 0.70710678118654752440
#define M_2_SQRTPI 1.12837916709551257390
#define __typeof__ decltype
#define lgamma_r(x, sign) lgamma(x)
#define lgammaf_r(x, sign) lgammaf(x)

/* A kernel's arguments stay in constant memory, even if it indexes them or takes their address. */
#define ARGUMENTS const __grid_constant__

/* Element types ------------------------------------------------------------------------------- */

/* These two are only stored: convert them to compute. */
struct float16 {
    uint16_t bits;
};

struct bfloat16 {
    uint16_t bits;
};

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> constexpr bool is_half = is_same<T, float16> || is_same<T, bfloat16>;
template <class T> constexpr bool is_real = is_half<T> || is_same<T, float> || is_same<T, double>;

template <bool Condition, class A, class B> struct choice {
    typedef A type;
};

template <class A, class B> struct choice<false, A, B> {
    typedef B type;
};

template <bool Condition, class A, class B> using choose = typename choice<Condition, A, B>::type;

/* The type of tide_dtype_for_math. */
template <class T> using math_type = choose<is_half<T>, float, choose<is_real<T>, T, int64_t>>;

inline float widen(float16 x)
{
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

inline float widen(bfloat16 x)
{
    return __uint_as_float((uint32_t)x.bits << 16);
}

template <class Half> inline Half narrow(float x)
{
    Half half;
    if constexpr (is_same<Half, float16>) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
    } else {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(x));
#else
        uint32_t bits = __float_as_uint(x);
        half.bits = x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
    }
    return half;
}

/* As the CPU converts, also where a float is out of an integer type's range. */
template <class To, class From> inline To convert(From x)
{
    if constexpr (is_same<To, From>)
        return x;
    else if constexpr (is_half<From>)
        return convert<To>(widen(x));
    else if constexpr (is_half<To>)
        return narrow<To>((float)x);
    else if constexpr (is_real<From> && is_same<To, int64_t>)
        return fabs(x) < (From)0x1p63 ? (int64_t)x : INT64_MIN;
    else if constexpr (is_real<From> && !is_real<To> && !is_same<To, bool>)
        return (To)(fabs(x) < (From)0x1p31 ? (int32_t)x : INT32_MIN);
    else
        return (To)x;
}

/* Neighbouring elements that one instruction loads or stores, given an address aligned to the whole. */
template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) pack {
    T items[N];

    T &operator[](int i)
    {
        return items[i];
    }

    const T &operator[](int i) const
    {
        return items[i];
    }
};

template <class To, class From, int N> inline pack<To, N> convert(const pack<From, N> &from)
{
    pack<To, N> to;
#pragma unroll
    for (int i = 0; i < N; i++)
        to[i] = convert<To>(from[i]);
    return to;
}

/* Threads ------------------------------------------------------------------------------------- */

/* Shares the numbers in [0, count) among the threads of a grid of tide_cuda_spread. */
#define EACH_INDEX(Index, i, count) \
    for (Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x; i < (count); \
         i += (Index)gridDim.x * blockDim.x)

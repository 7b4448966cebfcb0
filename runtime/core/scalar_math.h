/* The functions that scalar expressions may call. Each takes float or double, and those that make
 * sense on integers take int64_t too.
 *
 * The float forms have no branches and call no library, so a loop over them vectorises. They are
 * within 4 ulp of the true value, and treat infinities, NaN and subnormals as libm does. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define TIDE_INLINE static inline __attribute__((always_inline))

TIDE_INLINE uint32_t tide_float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

TIDE_INLINE float tide_bits_float(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* c[0] + c[1] x + c[2] x^2 + ... The coefficients below are minimax fits. */
TIDE_INLINE float tide_polynomial(float x, const float *c, int count)
{
    float sum = c[count - 1];
#pragma GCC unroll 8
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + c[i];
    return sum;
}

/* Adding it leaves the nearest integer in the low bits. */
#define TIDE_ROUNDER 0x1.8p23f

/* 2^n e^r, for |r| <= ln(2)/2 and n + TIDE_ROUNDER in `shifted`. */
TIDE_INLINE float tide_scaled_expf(float r, float shifted)
{
    static const float exp_tail[] = {5.000000000e-01f, 1.666651815e-01f, 4.166620597e-02f, 8.368908428e-03f,
                                     1.395052182e-03f};
    float tail = tide_polynomial(r, exp_tail, 5);
    float power = 1.0f + (r + r * r * tail);

    /* 2^n in two factors, as n reaches past both ends of the exponent's range. */
    int32_t whole = (int32_t)(tide_float_bits(shifted) - tide_float_bits(TIDE_ROUNDER));
    int32_t half = whole >> 1;
    return power * tide_bits_float((uint32_t)(half + 127) << 23) *
           tide_bits_float((uint32_t)(whole - half + 127) << 23);
}

TIDE_INLINE float tide_expf(float x)
{
    float clamped = x < -104.0f ? -104.0f : x;
    clamped = clamped > 89.0f ? 89.0f : clamped;
    float shifted = clamped * 1.44269504f + TIDE_ROUNDER;
    float n = shifted - TIDE_ROUNDER;
    float r = (clamped - n * 0.693359375f) + n * 2.12194440e-4f; /* ln 2, in two exact parts */
    return tide_scaled_expf(r, shifted);
}

/* The exponent is a double for tide_powf, whose logarithm needs more bits than a float has. */
TIDE_INLINE float tide_exp2f(double x)
{
    float clamped = (float)x < -152.0f ? -152.0f : (float)x;
    clamped = clamped > 129.0f ? 129.0f : clamped;
    float shifted = clamped + TIDE_ROUNDER;
    float r = (float)((x - (double)(shifted - TIDE_ROUNDER)) * M_LN2);
    return tide_scaled_expf(fabsf(r) > 0.5f ? 0.0f : r, shifted);
}

TIDE_INLINE float tide_expm1f(float x)
{
    static const float taylor[] = {1 / 2.0f,   1 / 6.0f,    1 / 24.0f,   1 / 120.0f,
                                   1 / 720.0f, 1 / 5040.0f, 1 / 40320.0f};
    float near_zero = copysignf(x + x * x * tide_polynomial(x, taylor, 7), x);
    return fabsf(x) < 0.5f ? near_zero : tide_expf(x) - 1.0f;
}

/* A positive number as 2^exponent (1 + fraction), with 1 + fraction in [sqrt(1/2), sqrt(2)). */
typedef struct tide_split {
    float exponent, fraction;
} tide_split;

TIDE_INLINE tide_split tide_splitf(float x)
{
    const uint32_t sqrt_half = 0x3F3504F3u;
    uint32_t bits = tide_float_bits(x < 0x1p-126f ? x * 0x1p23f : x) - sqrt_half;
    tide_split split = {(float)((int32_t)bits >> 23) - (x < 0x1p-126f ? 23.0f : 0.0f),
                        tide_bits_float((bits & 0x7FFFFFu) + sqrt_half) - 1.0f};
    return split;
}

/* `logarithm` if x is positive and finite, and otherwise what every logarithm of x is. */
TIDE_INLINE float tide_log_or_limit(float x, float logarithm)
{
    logarithm = x < INFINITY ? logarithm : x;
    logarithm = x == 0.0f ? -INFINITY : logarithm;
    return x < 0.0f ? NAN : logarithm;
}

/* log(1 + f) = 2 atanh(f / (2 + f)). */
TIDE_INLINE float tide_logf(float x)
{
    float n = tide_splitf(x).exponent, f = tide_splitf(x).fraction;
    float s = f / (2.0f + f), z = s * s;
    float series = z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    return tide_log_or_limit(x, n * 0.693359375f + ((f - s * (f - series)) - n * 2.12194440e-4f));
}

/* The same series in base 2, to about 34 bits, so that exact powers round to whole logarithms. */
TIDE_INLINE double tide_wide_log2f(float x)
{
    double f = (double)tide_splitf(x).fraction, s = f / (2 + f), z = s * s;
    double series = 2 + z * (2.0 / 3 + z * (2.0 / 5 + z * (2.0 / 7 + z * (2.0 / 9 + z * (2.0 / 11)))));
    return (double)tide_log_or_limit(x, tide_splitf(x).exponent) + s * series * M_LOG2E;
}

TIDE_INLINE float tide_powf(float x, float y)
{
    float power = tide_exp2f((double)y * tide_wide_log2f(fabsf(x)));
    float from_even = fabsf(y - 2.0f * rintf(y / 2));
    power = ((fabsf(x) == 1.0f) & (fabsf(y) == INFINITY)) ? 1.0f : power;
    power = from_even == 1.0f ? copysignf(power, x) : power;
    power = ((x < 0.0f) & (x > -INFINITY) & (rintf(y) != y)) ? NAN : power;
    return ((x == 1.0f) | (y == 0.0f)) ? 1.0f : power;
}

/* An angle as turns in [-1/2, 1/2], however large it is. 1 / 2pi is in parts of 28 bits, so that each
 * product is exact and so is dropping its whole turns. */
TIDE_INLINE double tide_turns(float angle)
{
    static const double parts[] = {0x1.45f306cp-3,   0x1.c9c882ap-31, 0x1.4fe13a8p-61, 0x1.f47d4dp-88,
                                   0x1.bb81b6cp-115, 0x1.4acc9ep-145, 0x1.0e4107cp-172};
    double turns = 0;
#pragma GCC unroll 7
    for (int i = 0; i < 7; i++) {
        turns += (double)angle * parts[i];
        turns -= rint(turns);
    }
    return turns;
}

/* For at most a quarter turn. */
TIDE_INLINE float tide_sine_of_turns(double turns)
{
    static const float taylor[] = {-1 / 6.0f,     1 / 120.0f,       -1 / 5040.0f,
                                   1 / 362880.0f, -1 / 39916800.0f, 1 / 6227020800.0f};
    double angle = 2 * M_PI * turns;
    float z = (float)(angle * angle);
    return (float)(angle + angle * (double)(z * tide_polynomial(z, taylor, 6)));
}

TIDE_INLINE float tide_sinf(float x)
{
    double turns = tide_turns(x), size = fabs(turns), mirrored = 0.5 - size;
    float sine = tide_sine_of_turns(copysign(mirrored < size ? mirrored : size, turns));
    return x == 0.0f ? x : sine;
}

TIDE_INLINE float tide_cosf(float x)
{
    return tide_sine_of_turns(0.25 - fabs(tide_turns(x)));
}

/* The quotient cancels the rounding of 1 + x. */
TIDE_INLINE float tide_log1pf(float x)
{
    float sum = 1.0f + x;
    float result = tide_logf(sum) * (x / (sum - 1.0f));
    return ((sum == 1.0f) | (x == INFINITY)) ? x : result;
}

TIDE_INLINE float tide_tanhf(float x)
{
    static const float tanh_tail[] = {-3.333328366e-01f, 1.333149076e-01f, -5.374349654e-02f,
                                      2.065057866e-02f, -5.717036780e-03f};
    float size = fabsf(x), z = x * x;
    float near_zero = size + size * z * tide_polynomial(z, tanh_tail, 5);
    float far = 1.0f - 2.0f / (tide_expf(2.0f * size) + 1.0f);
    return copysignf(size < 0.625f ? near_zero : far, x);
}

/* From 1 on, erf x = 1 - e^p(x); at 4 that rounds to 1. */
TIDE_INLINE float tide_erff(float x)
{
    static const float erf_tail[] = {1.283791661e-01f, -3.761262596e-01f, 1.128360033e-01f, -2.685444430e-02f,
                                     5.189535208e-03f, -8.020841051e-04f, 7.889119297e-05f};
    static const float log_erfc[] = {-1.849605560e+00f, -2.638966084e+00f, -8.431275487e-01f,
                                     -4.145864397e-02f, 9.810682386e-03f,  -1.760515501e-03f,
                                     1.666810131e-04f};
    float size = fabsf(x), z = x * x;
    float near_zero = size + size * tide_polynomial(z, erf_tail, 7);
    float t = (size > 4.0f ? 4.0f : size) - 1.0f;
    float far = 1.0f - tide_expf(tide_polynomial(t, log_erfc, 7));
    return copysignf(size < 1.0f ? near_zero : far, x);
}

/* Integer division never traps: a back end refuses zero divisors before the loop runs. */
TIDE_INLINE int64_t tide_trunc_divide_int(int64_t a, int64_t b)
{
    return b == 0 || b == -1 ? -a : a / b;
}

TIDE_INLINE int64_t tide_fmod_int(int64_t a, int64_t b)
{
    return a - tide_trunc_divide_int(a, b) * b;
}

TIDE_INLINE int64_t tide_floor_divide_int(int64_t a, int64_t b)
{
    return tide_trunc_divide_int(a, b) - (tide_fmod_int(a, b) != 0 && (a < 0) != (b < 0));
}

/* From the exact remainder: floor(a / b) is off by one where the quotient rounds up to a whole. */
TIDE_INLINE double tide_floor_divide(double a, double b)
{
    double rest = fmod(a, b);
    if (b == 0)
        return a / b;
    double quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0.0, a / b) : quotient;
}

TIDE_INLINE float tide_trunc_dividef(float a, float b)
{
    return truncf(a / b);
}

TIDE_INLINE double tide_trunc_divide(double a, double b)
{
    return trunc(a / b);
}

/* A negative exponent gives the reciprocal, truncated. */
TIDE_INLINE int64_t tide_pow_int(int64_t base, int64_t exponent)
{
    if (exponent < 0)
        return base == -1 && exponent % 2 ? -1 : base == 1 || base == -1;
    int64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

TIDE_INLINE int64_t tide_abs_int(int64_t x)
{
    return x < 0 ? -x : x;
}

TIDE_INLINE int64_t tide_same_int(int64_t x)
{
    return x;
}

/* On a GPU libm's names take floats too, and its own forms of most are the quicker. */
#ifdef __CUDACC__
#define TIDE_BY_REAL(x, if_float, if_double) if_double
#define TIDE_BY_TYPE(x, if_float, if_double, if_int) \
    [](auto first, auto... rest) { \
        if constexpr (is_same<decltype(first), float>) \
            return if_float(first, rest...); \
        else if constexpr (is_same<decltype(first), double>) \
            return if_double(first, rest...); \
        else \
            return if_int(first, rest...); \
    }
#define TIDE_AS_REAL(x) ((choose<is_real<decltype(+(x))>, decltype(+(x)), double>)(x))
#else
#define TIDE_BY_REAL(x, if_float, if_double) _Generic((x), float : if_float, double : if_double)
#define TIDE_BY_TYPE(x, if_float, if_double, if_int) \
    _Generic((x), float : if_float, double : if_double, int64_t : if_int)
#define TIDE_AS_REAL(x) _Generic((x), int64_t : 0.0, default : (x))
#endif

#define s_exp(x) TIDE_BY_REAL(x, tide_expf, exp)(x)
#define s_log(x) TIDE_BY_REAL(x, tide_logf, log)(x)
#define s_log1p(x) TIDE_BY_REAL(x, tide_log1pf, log1p)(x)
#define s_expm1(x) TIDE_BY_REAL(x, tide_expm1f, expm1)(x)
#define s_pow(x, y) TIDE_BY_TYPE(x, tide_powf, pow, tide_pow_int)(x, y)
#define s_sin(x) TIDE_BY_REAL(x, tide_sinf, sin)(x)
#define s_cos(x) TIDE_BY_REAL(x, tide_cosf, cos)(x)
#define s_copysign(x, y) TIDE_BY_REAL(x, copysignf, copysign)(x, y)
#define s_tanh(x) TIDE_BY_REAL(x, tide_tanhf, tanh)(x)
#define s_erf(x) TIDE_BY_REAL(x, tide_erff, erf)(x)
#define s_sqrt(x) TIDE_BY_REAL(x, sqrtf, sqrt)(x)
#define s_abs(x) TIDE_BY_TYPE(x, fabsf, fabs, tide_abs_int)(x)
#define s_floor(x) TIDE_BY_TYPE(x, floorf, floor, tide_same_int)(x)
#define s_ceil(x) TIDE_BY_TYPE(x, ceilf, ceil, tide_same_int)(x)
#define s_trunc(x) TIDE_BY_TYPE(x, truncf, trunc, tide_same_int)(x)
#define s_round(x) TIDE_BY_TYPE(x, rintf, rint, tide_same_int)(x)
#define s_sigmoid(x) (1 / (1 + s_exp(-(x))))

/* GELU's approximation of the normal distribution function: (1 + tanh u) / 2, which is sigmoid(2u),
 * with 2u = x (LINEAR + CUBIC x^2). It needs the loop's T. */
#define S_NORMAL_PEAK (M_2_SQRTPI * M_SQRT1_2 / 2)
#define S_CDF_LINEAR (4 * S_NORMAL_PEAK)
#define S_CDF_CUBIC (0.044715 * S_CDF_LINEAR)
#define s_normal_cdf_tanh(x) s_sigmoid((x) * ((T)S_CDF_LINEAR + (T)S_CDF_CUBIC * (x) * (x)))

/* These call libm for each element. */
#define s_fmod(x, y) TIDE_BY_TYPE(x, fmodf, fmod, tide_fmod_int)(x, y)
#define s_floor_divide(x, y) \
    TIDE_BY_TYPE(x, tide_floor_divide, tide_floor_divide, tide_floor_divide_int)(x, y)
#define s_trunc_divide(x, y) \
    TIDE_BY_TYPE(x, tide_trunc_dividef, tide_trunc_divide, tide_trunc_divide_int)(x, y)

#define s_isnan(x) ((x) != (x))
#define s_isinf(x) (s_abs(TIDE_AS_REAL(x)) == (__typeof__(TIDE_AS_REAL(x)))INFINITY)

/* NaN wins, as in PyTorch. */
#define s_max(x, y) (s_isnan(x) ? (x) : (x) > (y) ? (x) : (y))
#define s_min(x, y) (s_isnan(x) ? (x) : (x) < (y) ? (x) : (y))

/* Equal operands are set apart because two infinities have no difference. */
#define s_logaddexp(x, y) (s_max(x, y) + s_log1p(s_exp((x) == (y) ? 0 : -s_abs((x) - (y)))))

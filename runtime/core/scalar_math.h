/* The functions that scalar expressions may call. Each takes float or double, and those that make
 * sense on integers take int64_t too.
 *
 * The float forms have no branches and call no library, so a loop over them vectorises. They are
 * within 3 ulp of the true value, and treat infinities, NaN and subnormals as libm does. */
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

/* e^x = 2^n e^r with |r| <= ln(2)/2. */
TIDE_INLINE float tide_expf(float x)
{
    static const float exp_tail[] = {5.000000000e-01f, 1.666651815e-01f, 4.166620597e-02f, 8.368908428e-03f,
                                     1.395052182e-03f};
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    float clamped = x < -104.0f ? -104.0f : x;
    clamped = clamped > 89.0f ? 89.0f : clamped;
    float shifted = clamped * 1.44269504f + rounder;
    float n = shifted - rounder;
    float r = (clamped - n * 0.693359375f) + n * 2.12194440e-4f; /* ln 2, in two exact parts */

    float tail = tide_polynomial(r, exp_tail, 5);
    float power = 1.0f + (r + r * r * tail);

    /* 2^n in two factors, as n reaches past both ends of the exponent's range. */
    int32_t whole = (int32_t)(tide_float_bits(shifted) - tide_float_bits(rounder));
    int32_t half = whole >> 1;
    return power * tide_bits_float((uint32_t)(half + 127) << 23) *
           tide_bits_float((uint32_t)(whole - half + 127) << 23);
}

/* x = 2^n m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)). */
TIDE_INLINE float tide_logf(float x)
{
    const uint32_t sqrt_half = 0x3F3504F3u;
    uint32_t bits = tide_float_bits(x < 0x1p-126f ? x * 0x1p23f : x) - sqrt_half;
    float n = (float)((int32_t)bits >> 23) - (x < 0x1p-126f ? 23.0f : 0.0f);
    float f = tide_bits_float((bits & 0x7FFFFFu) + sqrt_half) - 1.0f;

    float s = f / (2.0f + f), z = s * s;
    float series = z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    float result = n * 0.693359375f + ((f - s * (f - series)) - n * 2.12194440e-4f);

    result = x < INFINITY ? result : x;
    result = x == 0.0f ? -INFINITY : result;
    return x < 0.0f ? NAN : result;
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
    return quotient == 0 ? copysign(0, a / b) : quotient;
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

#define TIDE_BY_REAL(x, if_float, if_double) _Generic((x), float : if_float, double : if_double)
#define TIDE_BY_TYPE(x, if_float, if_double, if_int) \
    _Generic((x), float : if_float, double : if_double, int64_t : if_int)

#define TIDE_AS_REAL(x) _Generic((x), int64_t : 0.0, default : (x))

#define s_exp(x) TIDE_BY_REAL(x, tide_expf, exp)(x)
#define s_log(x) TIDE_BY_REAL(x, tide_logf, log)(x)
#define s_log1p(x) TIDE_BY_REAL(x, tide_log1pf, log1p)(x)
#define s_tanh(x) TIDE_BY_REAL(x, tide_tanhf, tanh)(x)
#define s_erf(x) TIDE_BY_REAL(x, tide_erff, erf)(x)
#define s_sqrt(x) TIDE_BY_REAL(x, sqrtf, sqrt)(x)
#define s_abs(x) TIDE_BY_TYPE(x, fabsf, fabs, tide_abs_int)(x)
#define s_floor(x) TIDE_BY_TYPE(x, floorf, floor, tide_same_int)(x)
#define s_ceil(x) TIDE_BY_TYPE(x, ceilf, ceil, tide_same_int)(x)
#define s_trunc(x) TIDE_BY_TYPE(x, truncf, trunc, tide_same_int)(x)
#define s_round(x) TIDE_BY_TYPE(x, rintf, rint, tide_same_int)(x)
#define s_sigmoid(x) (1 / (1 + s_exp(-(x))))

/* The normal distribution function, and GELU's approximation of it: (1 + tanh u) / 2, which is
 * sigmoid(2u), with 2u = x (LINEAR + CUBIC x^2). They need the loop's T. */
#define S_NORMAL_PEAK (M_2_SQRTPI * M_SQRT1_2 / 2)
#define S_CDF_LINEAR (4 * S_NORMAL_PEAK)
#define S_CDF_CUBIC (0.044715 * S_CDF_LINEAR)
#define s_normal_cdf(x) ((1 + s_erf((x) * (T)M_SQRT1_2)) / 2)
#define s_normal_cdf_tanh(x) s_sigmoid((x) * ((T)S_CDF_LINEAR + (T)S_CDF_CUBIC * (x) * (x)))

/* These call libm for each element. */
#define s_expm1(x) TIDE_BY_REAL(x, expm1f, expm1)(x)
#define s_sin(x) TIDE_BY_REAL(x, sinf, sin)(x)
#define s_cos(x) TIDE_BY_REAL(x, cosf, cos)(x)
#define s_pow(x, y) TIDE_BY_TYPE(x, powf, pow, tide_pow_int)(x, y)
#define s_fmod(x, y) TIDE_BY_TYPE(x, fmodf, fmod, tide_fmod_int)(x, y)
#define s_floor_divide(x, y) \
    TIDE_BY_TYPE(x, tide_floor_divide, tide_floor_divide, tide_floor_divide_int)(x, y)
#define s_trunc_divide(x, y) \
    _Generic((x), int64_t : tide_trunc_divide_int((int64_t)(x), (int64_t)(y)), default : s_trunc((x) / (y)))

#define s_isnan(x) ((x) != (x))
#define s_isinf(x) (s_abs(TIDE_AS_REAL(x)) == (__typeof__(TIDE_AS_REAL(x)))INFINITY)

/* NaN wins, as in PyTorch. */
#define s_max(x, y) (s_isnan(x) ? (x) : (x) > (y) ? (x) : (y))
#define s_min(x, y) (s_isnan(x) ? (x) : (x) < (y) ? (x) : (y))

/* Equal operands are set apart because two infinities have no difference. */
#define s_logaddexp(x, y) (s_max(x, y) + s_log1p(s_exp((x) == (y) ? 0 : -s_abs((x) - (y)))))

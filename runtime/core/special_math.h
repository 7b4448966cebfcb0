/* The rarer functions that scalar expressions may call, on the terms of scalar_math.h. Those at the end
 * have no vector form. */
#pragma once

#include "core/scalar_math.h"

/* Logarithms ---------------------------------------------------------------------------------- */

TIDE_INLINE float tide_log2f(float x)
{
    return (float)tide_wide_log2f(x);
}

TIDE_INLINE float tide_log10f(float x)
{
    return (float)(tide_wide_log2f(x) * (M_LN2 / M_LN10));
}

#define s_log2(x) TIDE_BY_REAL(x, tide_log2f, log2)(x)
#define s_log10(x) TIDE_BY_REAL(x, tide_log10f, log10)(x)
#define s_exp2(x) TIDE_BY_REAL(x, tide_exp2f, exp2)((double)(x))

/* Angles -------------------------------------------------------------------------------------- */

TIDE_INLINE float tide_tanf(float x)
{
    return tide_sinf(x) / tide_cosf(x);
}

/* The angle of (x, y), neither negative: the nearest multiple of pi/4, plus Taylor's series for the rest. */
TIDE_INLINE float tide_first_quadrant_angle(float y, float x)
{
    static const float taylor[] = {-1 / 3.0f,  1 / 5.0f,  -1 / 7.0f,  1 / 9.0f,
                                   -1 / 11.0f, 1 / 13.0f, -1 / 15.0f, 1 / 17.0f};
    float slope = (y > x ? x : y) / (y > x ? y : x);
    slope = x == y ? 1.0f : slope;
    slope = x + y == 0.0f ? 0.0f : slope;
    float t = slope > 0.41421356f ? (slope - 1.0f) / (slope + 1.0f) : slope, z = t * t;
    float angle = (t + t * z * tide_polynomial(z, taylor, 8)) + (slope > 0.41421356f ? (float)M_PI_4 : 0.0f);
    return y > x ? (float)M_PI_2 - angle : angle;
}

TIDE_INLINE float tide_atan2f(float y, float x)
{
    float angle = tide_first_quadrant_angle(fabsf(y), fabsf(x));
    return copysignf(copysignf(1.0f, x) < 0.0f ? (float)M_PI - angle : angle, y);
}

TIDE_INLINE float tide_atanf(float x)
{
    return copysignf(tide_first_quadrant_angle(fabsf(x), 1.0f), x);
}

TIDE_INLINE float tide_asinf(float x)
{
    return copysignf(tide_first_quadrant_angle(fabsf(x), sqrtf((1.0f - x) * (1.0f + x))), x);
}

TIDE_INLINE float tide_acosf(float x)
{
    return tide_atan2f(sqrtf((1.0f - x) * (1.0f + x)), x);
}

/* An infinite side wins even over NaN. */
TIDE_INLINE float tide_hypotf(float x, float y)
{
    float length = (float)sqrt((double)x * (double)x + (double)y * (double)y);
    return ((fabsf(x) == INFINITY) | (fabsf(y) == INFINITY)) ? INFINITY : length;
}

#define s_tan(x) TIDE_BY_REAL(x, tide_tanf, tan)(x)
#define s_asin(x) TIDE_BY_REAL(x, tide_asinf, asin)(x)
#define s_acos(x) TIDE_BY_REAL(x, tide_acosf, acos)(x)
#define s_atan(x) TIDE_BY_REAL(x, tide_atanf, atan)(x)
#define s_atan2(y, x) TIDE_BY_REAL(y, tide_atan2f, atan2)(y, x)
#define s_hypot(x, y) TIDE_BY_REAL(x, tide_hypotf, hypot)(x, y)

/* Hyperbolic functions ------------------------------------------------------------------------ */

/* Finite a little beyond where e^x is. */
TIDE_INLINE float tide_half_expf(float x)
{
    return tide_exp2f((double)x * M_LOG2E - 1);
}

TIDE_INLINE float tide_coshf(float x)
{
    float half = tide_half_expf(fabsf(x));
    return half + 0.25f / half;
}

TIDE_INLINE float tide_sinhf(float x)
{
    static const float taylor[] = {1 / 6.0f, 1 / 120.0f, 1 / 5040.0f, 1 / 362880.0f, 1 / 39916800.0f};
    float size = fabsf(x), half = tide_half_expf(size), z = x * x;
    return copysignf(size < 1.0f ? size + size * z * tide_polynomial(z, taylor, 5) : half - 0.25f / half, x);
}

/* From here on, asinh x and acosh x are log 2x; much further, x * x would overflow. */
#define TIDE_LARGE_ARGUMENT 0x1p25f

TIDE_INLINE float tide_asinhf(float x)
{
    float size = fabsf(x), excess = size + x * x / (1.0f + sqrtf(1.0f + x * x));
    float result = tide_log1pf(size > TIDE_LARGE_ARGUMENT ? size : excess);
    return copysignf(result + (size > TIDE_LARGE_ARGUMENT ? (float)M_LN2 : 0.0f), x);
}

TIDE_INLINE float tide_acoshf(float x)
{
    float excess = (x - 1.0f) + sqrtf(x - 1.0f) * sqrtf(x + 1.0f);
    return tide_log1pf(x > TIDE_LARGE_ARGUMENT ? x : excess) +
           (x > TIDE_LARGE_ARGUMENT ? (float)M_LN2 : 0.0f);
}

TIDE_INLINE float tide_atanhf(float x)
{
    return copysignf(tide_log1pf(2.0f * fabsf(x) / (1.0f - fabsf(x))) / 2, x);
}

#define s_sinh(x) TIDE_BY_REAL(x, tide_sinhf, sinh)(x)
#define s_cosh(x) TIDE_BY_REAL(x, tide_coshf, cosh)(x)
#define s_asinh(x) TIDE_BY_REAL(x, tide_asinhf, asinh)(x)
#define s_acosh(x) TIDE_BY_REAL(x, tide_acoshf, acosh)(x)
#define s_atanh(x) TIDE_BY_REAL(x, tide_atanhf, atanh)(x)

/* The error function's relatives -------------------------------------------------------------- */

/* erfc x = t p(t) e^(-x^2) with t = 2 / (2 + x), where p is a fit up to the x at which it underflows. */
TIDE_INLINE float tide_erfcf(float x)
{
    static const float fit[] = {5.107913556e-01f,  6.871609417e-01f,  5.589434089e-01f, 1.457424538e-01f,
                                -1.720371262e-01f, -1.029359270e-01f, 9.755588825e-02f, 4.618306379e-02f,
                                -6.845190009e-02f, 1.323059128e-02f};
    double t = 2 / (2 + fabs((double)x));
    float scale = (float)(t * (double)tide_polynomial((float)(t - 0.5), fit, 10));
    float tail = scale * tide_exp2f(-(double)x * (double)x * M_LOG2E);
    return x < 0.0f ? 2.0f - tail : tail;
}

/* erfinv(x) / x in terms of w = -log(1 - x^2), up to w = 16. The fits are those of M. Giles,
 * "Approximating the erfinv function". */
TIDE_INLINE float tide_erfinv_ratio(float w)
{
    static const float centre[] = {1.50140941f,     0.246640727f,   -4.17768164e-3f,
                                   -1.25372503e-3f, 2.1858087e-4f,  -4.39150654e-6f,
                                   -3.5233877e-6f,  3.43273939e-7f, 2.81022636e-8f};
    static const float tails[] = {2.83297682f,    1.00167406f,    9.43887047e-3f,
                                  -7.6224613e-3f, 5.73950773e-3f, -3.67342844e-3f,
                                  1.34934322e-3f, 1.00950558e-4f, -2.00214257e-4f};
    float near = tide_polynomial(w - 2.5f, centre, 9), far = tide_polynomial(sqrtf(w) - 3.0f, tails, 9);
    return w < 5.0f ? near : far;
}

TIDE_INLINE float tide_erfinvf(float x)
{
    float ratio = tide_erfinv_ratio(-tide_logf((1.0f - x) * (1.0f + x)));
    return x * (fabsf(x) == 1.0f ? INFINITY : ratio);
}

/* Halley's method, from that fit or else from erfc's asymptote. */
static inline double tide_erfinv(double x)
{
    double size = fabs(x), w = -log((1 - size) * (1 + size));
    if (!(size < 1))
        return x * w;
    double y = w < 16 ? size * (double)tide_erfinv_ratio((float)w) : sqrt(w + M_LN2 - log(M_PI * w) / 2);
    for (int steps = w < 16 ? 1 : 3; steps > 0; steps--) {
        double excess = size < 0.5 ? erf(y) - size : (1 - size) - erfc(y);
        y -= excess / (M_2_SQRTPI * exp(-y * y) + y * excess);
    }
    return copysign(y, x);
}

/* The normal distribution's tail is 2^p(|x|) to within 1e-7, which is half the work of erf. Its exponent is
 * never below -30, so it needs none of tide_exp2f's care. NaN gives 1. */
TIDE_INLINE float tide_normal_cdff(float x)
{
    static const float log_tail[] = {-1.0f,
                                     -1.151109932e+00f,
                                     -4.591560965e-01f,
                                     -5.267953275e-02f,
                                     7.353888869e-03f,
                                     -3.719300798e-04f,
                                     -8.598736147e-05f,
                                     1.808488260e-05f,
                                     -1.068932851e-06f};
    static const float power[] = {1.0f,
                                  6.931471992e-01f,
                                  2.402264881e-01f,
                                  5.550342182e-02f,
                                  9.618365561e-03f,
                                  1.339474962e-03f,
                                  1.536333051e-04f};
    float exponent = tide_polynomial(fabsf(x), log_tail, 9), shifted = exponent + TIDE_ROUNDER;
    float fraction = tide_polynomial(exponent - (shifted - TIDE_ROUNDER), power, 7);
    float tail = tide_bits_float(tide_float_bits(fraction) + (tide_float_bits(shifted) << 23));
    tail = fabsf(x) < 5.75f ? tail : 0.0f;
    return x < 0.0f ? tail : 1.0f - tail;
}

static inline double tide_normal_cdf(double x)
{
    return (1 + erf(x * M_SQRT1_2)) / 2;
}

#define s_normal_cdf(x) TIDE_BY_REAL(x, tide_normal_cdff, tide_normal_cdf)(x)
#define s_erfc(x) TIDE_BY_REAL(x, tide_erfcf, erfc)(x)
#define s_erfinv(x) TIDE_BY_REAL(x, tide_erfinvf, tide_erfinv)(x)

/* The gamma function ----------------------------------------------------------------------------
 *
 * The float forms work in double, as they take differences that vanish at the functions' zeros. A negative x
 * is reflected to 1 - x, and one below 8 is raised by 8, from where Stirling's series serves. */

TIDE_INLINE double tide_wide_polynomial(double x, const double *c, int count)
{
    double sum = c[count - 1];
#pragma GCC unroll 10
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + c[i];
    return sum;
}

/* As tide_logf, to a double's precision, for a positive normal number. */
TIDE_INLINE double tide_wide_log(double x)
{
    static const double series[] = {2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                                    2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
    const uint64_t sqrt_half = 0x3FE6A09E667F3BCDu;
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits -= sqrt_half;
    int32_t exponent = (int32_t)(bits >> 32) >> 20;
    bits = (bits & 0xFFFFFFFFFFFFFu) + sqrt_half;
    memcpy(&x, &bits, sizeof x);
    double s = (x - 1) / (x + 1);
    return exponent * M_LN2 + s * tide_wide_polynomial(s * s, series, 10);
}

/* sin(pi x) / pi, for |x| <= 1/2. */
TIDE_INLINE double tide_half_turn_sine(double x)
{
    static const double taylor[] = {1.0,
                                    -1 / 6.0,
                                    1 / 120.0,
                                    -1 / 5040.0,
                                    1 / 362880.0,
                                    -1 / 39916800.0,
                                    1 / 6227020800.0,
                                    -1 / 1307674368000.0,
                                    1 / 355687428096000.0,
                                    -1 / 121645100408832000.0};
    return x * tide_wide_polynomial(M_PI * M_PI * x * x, taylor, 10);
}

/* y (y + 1) ... (y + 7) is u (u + 6) (u + 10) (u + 12), where u = y (y + 7). */
TIDE_INLINE float tide_lgammaf(float x)
{
    static const double stirling[] = {1 / 12.0,   -1 / 360.0,      1 / 1260.0, -1 / 1680.0,
                                      1 / 1188.0, -691 / 360360.0, 1 / 156.0};
    const double log_sqrt_two_pi = 0.91893853320467274;
    double wide = (double)x, y = wide < 0 ? 1 - wide : wide, u = y * (y + 7);
    double z = y < 8 ? y + 8 : y, r = 1 / z;
    double skipped = y < 8 ? u * (u + 6) * ((u + 10) * (u + 12)) : 1;
    double sine = wide < 0 ? tide_half_turn_sine(fabs(wide - rint(wide))) : 1;
    double raised =
        (z - 0.5) * tide_wide_log(z) - z + log_sqrt_two_pi + r * tide_wide_polynomial(r * r, stirling, 7);
    float result = (float)(raised - tide_wide_log(skipped / sine));
    result = x < 0.0f ? -result : result;
    result = ((x == 1.0f) | (x == 2.0f)) ? 0.0f : result;
    return (((x <= 0.0f) & (x == rintf(x))) | (x == INFINITY)) ? INFINITY : result;
}

/* The derivative of each of those terms. */
TIDE_INLINE float tide_digammaf(float x)
{
    static const double stirling[] = {1 / 12.0,  -1 / 120.0,     1 / 252.0, -1 / 240.0,
                                      1 / 132.0, -691 / 32760.0, 1 / 12.0};
    double wide = (double)x, y = wide < 0 ? 1 - wide : wide, u = y * (y + 7);
    double z = y < 8 ? y + 8 : y, r = 1 / z;
    double low = u * (u + 6), high = (u + 10) * (u + 12), rest = wide - rint(wide);
    double skipped = (2 * y + 7) * ((2 * u + 6) * high + (2 * u + 22) * low) / (low * high);
    double cotangent = M_PI * tide_half_turn_sine(0.5 - fabs(rest)) / tide_half_turn_sine(rest);
    double raised = tide_wide_log(z) - r / 2 - r * r * tide_wide_polynomial(r * r, stirling, 7);
    float result = (float)(raised - (y < 8 ? skipped : 0) - (wide < 0 ? cotangent : 0));
    result = ((x < 0.0f) & (x == rintf(x))) ? NAN : result;
    return x == INFINITY ? x : result;
}

/* One element at a time ----------------------------------------------------------------------- */

/* Plain lgamma writes the sign to a global, which threads would race for. */
TIDE_INLINE double tide_lgamma(double x)
{
    return lgamma_r(x, &(int){0});
}

/* The sum over k >= 0 of (x + k)^-s, for x > 0 and a whole s >= 1: the first terms one by one, and the
 * rest by Euler and Maclaurin's formula. For s = 1 it leaves out the part that diverges. */
static inline double tide_zeta(double s, double x)
{
    static const double bernoulli_over_factorial[] = {
        1 / 12.0,         -1 / 720.0, 1 / 30240.0, -1 / 1209600.0, 1 / 47900160.0, -691 / 1307674368000.0,
        1 / 74724249600.0};
    double sum = 0;
    while (x < 10 + 2 * s) {
        sum += s == 1 ? 1 / x : pow(x, -s);
        x++;
    }
    double power = s == 1 ? 1 / x : pow(x, -s), term = s * power / x, shrink = 1 / (x * x);
    sum += power / 2 + (s == 1 ? -log(x) : pow(x, 1 - s) / (s - 1));
    for (int k = 0; k < 7; k++) {
        sum += bernoulli_over_factorial[k] * term;
        term *= (s + 2 * k + 1) * (s + 2 * k + 2) * shrink;
    }
    return sum;
}

/* The terms at or below zero mirror those from 1 - fraction up to 1 - x. */
static inline double tide_polygamma(double n, double x)
{
    double s = n + 1, sign = (int)s % 2 ? -1 : 1, fraction = x - floor(x), sum;
    if (x > 0)
        sum = tide_zeta(s, x);
    else if (fraction == 0)
        sum = n > 0 ? HUGE_VAL : x == 0 ? 1 / x : (double)NAN;
    else
        sum = tide_zeta(s, fraction) + sign * (tide_zeta(s, ceil(x) - x) - tide_zeta(s, 1 - x));
    return sign * (n < 2 ? 1 : tgamma(s)) * sum;
}

static inline double tide_digamma(double x)
{
    return tide_polygamma(0, x);
}

static inline int64_t tide_gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = tide_fmod_int(a, b);
        a = b;
        b = rest;
    }
    return tide_abs_int(a);
}

#define s_lgamma(x) TIDE_BY_REAL(x, tide_lgammaf, tide_lgamma)(x)
#define s_digamma(x) TIDE_BY_REAL(x, tide_digammaf, tide_digamma)(x)
#define s_polygamma(n, x) tide_polygamma((double)(n), (double)(x))
#define s_gcd(x, y) tide_gcd(x, y)

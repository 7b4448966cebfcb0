/* Floating-point instructions. Narrower types are calculated as doubles and rounded again, which changes no
 * sum, product, quotient or root. The approximate instructions are as exact as the host's libm. */
#include "machine.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

enum { HALF_SIGN = 0x8000, HALF_NAN = 0x7fff };

static int fraction_bits(type half)
{
    return half.kind == BFLOAT ? 7 : 10;
}

static int min_exponent(type of)
{
    return of.bits == 64 ? -1022 : of.bits == 16 && of.kind == IEEE ? -14 : -126;
}

static uint32_t half_infinity(type half)
{
    return HALF_NAN >> fraction_bits(half) << fraction_bits(half);
}

double float_value(uint64_t bits, type of)
{
    if (of.bits == 64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (of.bits == 32 || of.kind == BFLOAT)
        return (double)as_f32(bits << (32 - of.bits));
    uint32_t magnitude = bits & HALF_NAN;
    float value = magnitude >= half_infinity(of) ? as_f32(magnitude << 13 | 0x7f800000)
                                                 : as_f32(magnitude << 13) * 0x1p112f;
    return (double)(bits & HALF_SIGN ? -value : value);
}

static uint64_t half_bits(double value, type half)
{
    if (isnan(value))
        return HALF_NAN;
    uint32_t sign = signbit(value) ? HALF_SIGN : 0, infinity = half_infinity(half);
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity);
    int exponent = MAX(ilogb(value), min_exponent(half));
    uint32_t significand = (uint32_t)fabs(nearbyint(ldexp(value, fraction_bits(half) - exponent)));
    uint32_t magnitude = ((exponent - min_exponent(half)) << fraction_bits(half)) + significand;
    if (magnitude < infinity)
        return sign | magnitude;
    bool rounds_away = fegetround() == FE_TONEAREST || fegetround() == (sign ? FE_DOWNWARD : FE_UPWARD);
    return sign | (rounds_away ? infinity : infinity - 1);
}

/* Rounds in the host's current mode. */
uint64_t float_bits(double value, type of)
{
    if (of.bits == 16)
        return half_bits(value, of);
    if (of.bits == 32)
        return isnan(value) ? INT32_MAX : bits_of_f32((float)value);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static bool is_subnormal(double value, type of)
{
    return value != 0 && fabs(value) < (of.bits == 64             ? DBL_MIN
                                        : min_exponent(of) == -14 ? 0x1p-14
                                                                  : 0x1p-126);
}

/* In a conversion, .ftz concerns only the f32 side. */
static double flushed(const instruction *in, double value, type of)
{
    bool flushes = HAS(in, ftz) && (in->op != OP_cvt || of.bits == 32);
    return flushes && is_subnormal(value, of) ? copysign(0, value) : value;
}

static double input(const thread *t, int index, int lane)
{
    type of = t->at->source_type;
    return flushed(t->at, float_value(value_of(t, index) >> lane * of.bits, of), of);
}

static uint64_t output(const instruction *in, double value)
{
    if (HAS(in, sat))
        value = value > 0 ? MIN(value, 1) : 0;
    if (HAS(in, relu) && value < 0)
        value = 0;
    uint64_t bits = float_bits(flushed(in, value, in->type), in->type);
    return bits - (HAS(in, satfinite) && isinf(float_value(bits, in->type)));
}

/* Negative zero is the smaller, and a NaN loses unless the instruction says otherwise. */
static double extremum(const instruction *in, double x, double y)
{
    if (isnan(x) || isnan(y))
        return HAS(in, NaN) ? x + y : isnan(x) ? y : x;
    bool x_is_less = x < y || (x == y && signbit(x));
    return x_is_less == (in->base_op == OP_min) ? x : y;
}

static double quotient(const instruction *in, double x, double y)
{
    return HAS(in, approx) && fabs(y) > 0x1p126 ? x * copysign(0, y) : x / y;
}

/* clang-format off */
static double calculate(const instruction *in, double x, double y, double z)
{
    switch (in->base_op) {
    case OP_add:      return x + y;
    case OP_sub:      return x - y;
    case OP_mul:      return x * y;
    case OP_div:      return quotient(in, x, y);
    case OP_abs:      return fabs(x);
    case OP_neg:      return -x;
    case OP_copysign: return copysign(y, x);
    case OP_min:
    case OP_max:      return extremum(in, x, y);
    case OP_rcp:      return 1 / x;
    case OP_sqrt:     return sqrt(x);
    case OP_rsqrt:    return 1 / sqrt(x);
    case OP_sin:      return sin(x);
    case OP_cos:      return cos(x);
    case OP_tanh:     return tanh(x);
    case OP_ex2:      return exp2(x);
    case OP_lg2:      return log2(x);
    default:          return in->type.bits == 32 ? (double)fmaf((float)x, (float)y, (float)z) : fma(x, y, z);
    }
}
/* clang-format on */

static void set_rounding(const instruction *in, int rounding)
{
    if (in->rounding != FE_TONEAREST)
        fesetround(rounding);
}

__attribute__((flatten)) void run_float(thread *t)
{
    const instruction *in = t->at;
    set_rounding(in, in->rounding);
    uint64_t result = 0;
    for (int lane = 0; lane < in->type.lanes; lane++)
        result |= output(in, calculate(in, input(t, 1, lane), input(t, 2, lane), input(t, 3, lane)))
                  << lane * 16;
    set_operand(t, 0, result);
    set_rounding(in, FE_TONEAREST);
}

/* A long double holds any 64-bit integer. */
static uint64_t saturated(long double value, type to)
{
    uint64_t largest = low_bits(UINT64_MAX, to.bits - (to.kind == SIGNED));
    uint64_t smallest = to.kind == SIGNED ? ~largest : 0;
    if (value >= (long double)largest)
        return largest;
    if (value <= (long double)(int64_t)smallest)
        return smallest;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t convert(const thread *t, int index)
{
    const instruction *in = t->at;
    type from = in->source_type, to = in->type;
    if (from.kind < IEEE) {
        uint64_t bits = extend(value_of(t, index), from);
        long double value = from.kind == SIGNED ? (long double)(int64_t)bits : (long double)bits;
        if (to.kind < IEEE)
            return saturated(value, to);
        return output(in, to.bits == 32 ? (double)(float)value : (double)value);
    }
    double value = HAS(in, integral) ? nearbyint(input(t, index, 0)) : input(t, index, 0);
    if (to.kind >= IEEE)
        return output(in, value);
    if (isnan(value))
        return from.bits == 64 || to.bits == 64 ? extend((uint64_t)1 << (to.bits - 1), to) : 0;
    return saturated((long double)value, to);
}

__attribute__((flatten)) void run_conversion(thread *t)
{
    const instruction *in = t->at;
    set_rounding(in, in->rounding);
    set_operand(t, 0, in->type.lanes == 2 ? convert(t, 1) << 16 | convert(t, 2) : convert(t, 1));
    set_rounding(in, FE_TONEAREST);
}

static bool compare(const thread *t, int lane)
{
    const instruction *in = t->at;
    type of = in->source_type;
    int first = in->destinations;
    if (of.kind < IEEE)
        return orderings_accepted[in->mode] &
               order_integers(extend(value_of(t, first), of), extend(value_of(t, first + 1), of), of);
    double x = input(t, first, lane), y = input(t, first + 1, lane);
    return orderings_accepted[in->mode] & (x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED);
}

/* setp and set. The second outcome is the upper half's for packed types, and else the first's opposite. */
__attribute__((flatten)) void run_comparison(thread *t)
{
    const instruction *in = t->at;
    int lanes = in->source_type.lanes;
    bool outcomes[2] = {compare(t, 0)};
    outcomes[1] = lanes == 2 ? compare(t, 1) : !outcomes[0];
    for (int i = 0; in->second_mode && i < 2; i++)
        outcomes[i] = combine_integers(in->second_mode, (type){UNSIGNED, 1, 1}, outcomes[i],
                                       value_of(t, in->destinations + 2));
    if (in->op == OP_setp) {
        set_operand(t, 0, outcomes[0]);
        if (in->destinations == 2)
            set_operand(t, 1, outcomes[1]);
        return;
    }
    uint64_t truth = in->type.kind >= IEEE ? float_bits(1, in->type) : lanes == 2 ? UINT16_MAX : UINT32_MAX;
    set_operand(t, 0, outcomes[0] * truth | (lanes == 2 ? outcomes[1] * truth << 16 : 0));
}

void run_classification(thread *t)
{
    double x = input(t, 1, 0);
    const bool classes[] = {
        [MODE_finite] = isfinite(x),
        [MODE_infinite] = isinf(x),
        [MODE_number] = !isnan(x),
        [MODE_notanumber] = isnan(x),
        [MODE_normal] = isfinite(x) && !is_subnormal(x, t->at->type),
        [MODE_subnormal] = is_subnormal(x, t->at->type),
    };
    set_operand(t, 0, classes[t->at->mode]);
}

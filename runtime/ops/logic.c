/* Comparisons, tests, and operations on truth values and bits. */
#include "ops/pointwise.h"

#define TEST .traits = TIDE_PREDICATE
#define TEST_WITH_TWIN .traits = TIDE_PREDICATE | TIDE_IN_PLACE

TIDE_BINARY(eq, ANY_DTYPE, x == y, .doc = "Where input equals other.", TEST_WITH_TWIN);
TIDE_BINARY(ne, ANY_DTYPE, x != y, .doc = "Where input differs from other.", TEST_WITH_TWIN);
TIDE_BINARY(lt, ANY_DTYPE, x < y, .doc = "Where input is less than other.", TEST_WITH_TWIN);
TIDE_BINARY(le, ANY_DTYPE, x <= y, .doc = "Where input is at most other.", TEST_WITH_TWIN);
TIDE_BINARY(gt, ANY_DTYPE, x > y, .doc = "Where input is greater than other.", TEST_WITH_TWIN);
TIDE_BINARY(ge, ANY_DTYPE, x >= y, .doc = "Where input is at least other.", TEST_WITH_TWIN);

TIDE_UNARY(isnan, ANY_DTYPE, s_isnan(x), .doc = "Where input is NaN.", TEST);
TIDE_UNARY(isinf, ANY_DTYPE, s_isinf(x), .doc = "Where input is infinite.", TEST);
TIDE_UNARY(isfinite, ANY_DTYPE, !(s_isnan(x) | s_isinf(x)),
    .doc = "Where input is neither infinite nor NaN.", TEST);

TIDE_UNARY(isposinf, ANY_DTYPE, s_isinf(x) & (x > 0), .doc = "Where input is plus infinity.", TEST);
TIDE_UNARY(isneginf, ANY_DTYPE, s_isinf(x) & (x < 0), .doc = "Where input is minus infinity.", TEST);
TIDE_UNARY(signbit, FLOATS, s_copysign((T)1, x) < 0,
    .doc = "Where input is negative, or -0.", .traits = TIDE_PREDICATE | TIDE_TO_FLOAT);

TIDE_POINTWISE(isclose, FLOATS, (x, y, rtol, atol, equal_nan),
    (x == y) | (!s_isinf(x - y) & (s_abs(x - y) <= atol + rtol * s_abs(y))) |
        ((equal_nan != 0) & s_isnan(x) & s_isnan(y)),
    "isclose(Tensor input, Tensor other, float rtol=1e-5, float atol=1e-8, bool equal_nan=false)"
    " -> Tensor",
    .doc = "Where |input - other| <= atol + rtol * |other|.",
    .traits = TIDE_PREDICATE | TIDE_TO_FLOAT);

TIDE_UNARY(logical_not, ANY_DTYPE, x == 0, .doc = "Where input is zero.", TEST_WITH_TWIN);
TIDE_BINARY(logical_and, ANY_DTYPE, (x != 0) & (y != 0),
    .doc = "Where both are non-zero.", TEST_WITH_TWIN);
TIDE_BINARY(logical_or, ANY_DTYPE, (x != 0) | (y != 0),
    .doc = "Where either is non-zero.", TEST_WITH_TWIN);
TIDE_BINARY(logical_xor, ANY_DTYPE, (x != 0) != (y != 0),
    .doc = "Where exactly one is non-zero.", TEST_WITH_TWIN);

TIDE_BINARY(bitwise_and, BITS, x & y, .doc = "The bits set in both.", .traits = TIDE_IN_PLACE);
TIDE_BINARY(bitwise_or, BITS, x | y, .doc = "The bits set in either.", .traits = TIDE_IN_PLACE);
TIDE_BINARY(bitwise_xor, BITS, x ^ y,
    .doc = "The bits set in exactly one.", .traits = TIDE_IN_PLACE);

TIDE_BINARY(bitwise_left_shift, INTEGERS, ((y < 0) | (y > 63)) ? 0 : x * ((T)1 << (y & 63)),
    .doc = "input times 2^other, wrapping. A negative shift moves every bit out.",
    .traits = TIDE_IN_PLACE);
TIDE_BINARY(bitwise_right_shift, INTEGERS, x >> (((y < 0) | (y > 63)) ? 63 : y),
    .doc = "input over 2^other, rounded down: unlike Lua's >> on numbers, it keeps the sign.",
    .traits = TIDE_IN_PLACE);

static tide_status bitwise_not(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_value all_ones = x->dtype == TIDE_BOOL ? tide_value_of_bool(true) : tide_value_of_int(-1);
    return tide_return(call, TIDE_CALL(b, bitwise_xor, x, all_ones));
}

TIDE_OP(bitwise_not, "bitwise_not(Tensor input) -> Tensor",
    .doc = "Flips every bit, or truth value.",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_BITS, .compose = bitwise_not,
    .samples = "b[n]; i(K)[n]");

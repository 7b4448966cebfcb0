/* Pointwise ops, each written as one scalar expression.
 *
 * The expression is compiled into a vector loop for every instruction set and kept as text for
 * back ends that compile their own. It computes in T (float, double or int64_t), may call the s_
 * functions of core/scalar_math.h and core/special_math.h, and should write constants as (T)0.5. The
 * operands are the signature's leading parameters; those of type Tensor or Operand decide the dtype. */
#pragma once

#include "core/isa.h"
#include "core/scalar_math.h"
#include "dispatch/builder.h"

enum { TIDE_MAX_OPERANDS = 5 };

/* Arrays are contiguous. `out` may be one of `in`. */
typedef void tide_loop(int64_t count, void *out, const void *const *in);

/* Loops exist for the three types that tide_dtype_for_math gives. */
enum { TIDE_LOOP_int64_t, TIDE_LOOP_float, TIDE_LOOP_double, TIDE_LOOP_TYPES };

static inline int tide_loop_type(tide_dtype dtype)
{
    if (!tide_dtype_is_floating(dtype))
        return TIDE_LOOP_int64_t;
    return dtype == TIDE_FLOAT64 ? TIDE_LOOP_double : TIDE_LOOP_float;
}

typedef struct tide_pointwise {
    int arity;
    const char *operands, *expression;
    tide_loop *loops[TIDE_ISA_COUNT][TIDE_LOOP_TYPES];
} tide_pointwise;

tide_status tide_infer_pointwise(tide_call *call);

/* The dtype that tensors and scalars promote to together, by PyTorch's rules. Skips None. */
tide_dtype tide_promote_values(const tide_value *values, int count);

/* `set` is FLOATS, NUMBERS, INTEGERS, BITS or ANY_DTYPE; `operands` is a parenthesised list of names. Then
 * come the signature and fields of tide_op. */
#define TIDE_POINTWISE(name, set, operands, expression, ...) \
    TIDE_DEFINE_POINTWISE(name, set, operands, expression, #expression, __VA_ARGS__)

#define TIDE_UNARY(name, set, expression, ...) \
    TIDE_DEFINE_POINTWISE(name, set, (x), expression, #expression, #name "(Tensor input) -> Tensor", \
                          __VA_ARGS__)

#define TIDE_BINARY(name, set, expression, ...) \
    TIDE_DEFINE_POINTWISE(name, set, (x, y), expression, #expression, \
                          #name "(Operand input, Operand other) -> Tensor", __VA_ARGS__)

/* A gradient function for an op with one differentiable argument. The expression may use the
 * builder `b`, the incoming `grad`, the argument `x`, the result `y` and the other `args`. */
#define TIDE_GRADIENT(name, expression) \
    static void name##_vjp(tide_builder *b, tide_vjp *v) \
    { \
        __attribute__((unused)) const tide_value *args = v->args; \
        __attribute__((unused)) tide_tensor *grad = v->grad_out[0], *x = args[0].tensor, *y = v->results[0]; \
        (void)b; \
        v->grad_in[0] = (expression); \
    }

/* Fields that many pointwise ops share. */
#define TIDE_REAL_FUNCTION .traits = TIDE_IN_PLACE | TIDE_TO_FLOAT
#define TIDE_ON_INPUT .reads = {TIDE_ARG(0)}
#define TIDE_ON_RESULT .reads = {TIDE_RESULT(0)}
#define TIDE_ON_BOTH .reads = {TIDE_ARG(0) | TIDE_ARG(1), TIDE_ARG(0) | TIDE_ARG(1)}

/* The machinery --------------------------------------------------------------------------- */

#define TIDE_DEFINE_POINTWISE(name, set, operands, expression, text, signature, ...) \
    TIDE_EACH_ISA(TIDE_TYPES_OF_##set, TIDE_DEFINE_LOOP, name, operands, expression) \
    static const tide_pointwise pointwise_##name = { \
        TIDE_ARITY operands, \
        #operands, \
        text, \
        {TIDE_EACH_ISA(TIDE_TYPES_OF_##set, TIDE_LIST_LOOP, name, operands, expression)}}; \
    TIDE_OP(name, signature, .dtypes = TIDE_##set, .infer = tide_infer_pointwise, \
            .pointwise = &pointwise_##name, __VA_ARGS__)

#define TIDE_TYPES_OF_BITS(isa, target, M, ...) M(isa, target, int64_t, __VA_ARGS__)
#define TIDE_TYPES_OF_FLOATS(isa, target, M, ...) \
    M(isa, target, float, __VA_ARGS__) M(isa, target, double, __VA_ARGS__)
#define TIDE_TYPES_OF_NUMBERS(...) TIDE_TYPES_OF_BITS(__VA_ARGS__) TIDE_TYPES_OF_FLOATS(__VA_ARGS__)
#define TIDE_TYPES_OF_INTEGERS TIDE_TYPES_OF_BITS
#define TIDE_TYPES_OF_ANY_DTYPE TIDE_TYPES_OF_NUMBERS

#define TIDE_OPERAND_ARRAY(name) *name##_array = *in++
#define TIDE_OPERAND_ITEM(name) name = name##_array[i]

#define TIDE_DEFINE_LOOP(isa, target, type, name, operands, expression) \
    target static void name##_##isa##_##type(int64_t count, void *out, const void *const *in) \
    { \
        typedef type T; \
        const T TIDE_MAP(TIDE_OPERAND_ARRAY, TIDE_SPREAD operands); \
        _Pragma("omp simd") \
        for (int64_t i = 0; i < count; i++) { \
            const T TIDE_MAP(TIDE_OPERAND_ITEM, TIDE_SPREAD operands); \
            ((T *)out)[i] = (T)(expression); \
        } \
    }

#define TIDE_LIST_LOOP(isa, target, type, name, ...) [isa][TIDE_LOOP_##type] = name##_##isa##_##type,

/* A pointwise op, as a program of one step. */
#include "backends/cuda/kernels/divisors.cuh"
#include "backends/cuda/program.h"

static void explain_zero(const tide_cuda_word *details)
{
    tide_set_error("integer division by zero, at element " TIDE_I64 " of the divisor",
                   details[0].integer + 1);
}

static tide_status check_divisors(tide_value divisor)
{
    if (divisor.kind != TIDE_VALUE_TENSOR) {
        if (divisor.integer != 0)
            return TIDE_OK;
        explain_zero(&(tide_cuda_word){0});
        return TIDE_INVALID;
    }
    const tide_tensor *x = divisor.tensor;
    tide_cuda_divisors arguments = {tide_tensor_data(x), .check = tide_cuda_check_for(explain_zero)};
    tide_cuda_walk_over(&arguments.walk, x);
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(x->numel), &arguments, "divisors", "refuse_zeros<%t>", x->dtype);
}

/* A comparison sees a number as the tensor's dtype would hold it, so that a bfloat16 0.1 equals 0.1. */
tide_cuda_value tide_cuda_load_operand(tide_cuda_program *program, const tide_call *call, int i)
{
    if (call->args[i].kind == TIDE_VALUE_TENSOR)
        return tide_cuda_load_tensor(program, call->args[i].tensor);
    bool is_compared = call->op->traits & TIDE_PREDICATE && tide_dtype_is_floating(call->promoted) &&
                       call->op->schema.params[i].type == TIDE_PARAM_OPERAND;
    return tide_cuda_number(program, call->args[i],
                            is_compared ? call->promoted : tide_dtype_for_math(call->promoted));
}

tide_status tide_cuda_pointwise(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_pointwise *formula = call->op->pointwise;
    const tide_tensor *result = call->results.tensors[0];
    tide_dtype math = tide_dtype_for_math(call->promoted);
    if (call->op->traits & TIDE_DIVIDES && math == TIDE_INT64)
        TIDE_TRY(check_divisors(call->args[1]));

    tide_cuda_program program;
    tide_cuda_value inputs[TIDE_MAX_OPERANDS];
    tide_cuda_program_begin(&program, result);
    for (int i = 0; i < formula->arity; i++)
        inputs[i] = tide_cuda_load_operand(&program, call, i);
    tide_cuda_store(&program, result, tide_cuda_apply(&program, formula, math, result->dtype, inputs));
    return tide_cuda_map(&program);
}

TIDE_CUDA_FORMULA(sum, (x, y), x + y);
TIDE_CUDA_FORMULA(relu, (x), x < 0 ? 0 : x);

tide_status tide_cuda_add_to(const tide_tensor *target, const tide_tensor *term, bool rectifies)
{
    tide_cuda_program program;
    tide_cuda_program_begin(&program, target);
    tide_cuda_value terms[] = {tide_cuda_load_tensor(&program, target),
                               tide_cuda_load_tensor(&program, term)};
    tide_dtype math = tide_dtype_for_math(target->dtype);
    tide_cuda_value value = tide_cuda_apply(&program, &sum, math, target->dtype, terms);
    if (rectifies)
        value = tide_cuda_apply(&program, &relu, math, target->dtype, &value);
    tide_cuda_store(&program, target, value);
    return tide_cuda_map(&program);
}

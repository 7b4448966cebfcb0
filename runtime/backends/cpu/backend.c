/* The CPU back end: choosing a kernel for a call, and giving it the dtypes that it was built for. */
#include "backends/cpu/allocator.h"
#include "backends/cpu/fused.h"
#include "core/isa.h"
#include "dispatch/registry.h"

extern const tide_cpu_entry *const entries[] __asm__("__start_tide_cpu_kernels");
extern const tide_cpu_entry *const entries_end[] __asm__("__stop_tide_cpu_kernels");

static tide_cpu_kernel *kernels[TIDE_MAX_OPS][TIDE_BUILD_COUNT];

/* bool if there is no tensor. */
static tide_dtype first_dtype(const tide_call *call)
{
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        if (tensors.count > 0)
            return tensors.items[0]->dtype;
    }
    return TIDE_BOOL;
}

static tide_cpu_kernel *real_kernel(const tide_op *op, tide_dtype dtype)
{
    if (!tide_dtype_is_floating(dtype))
        return NULL;
    return kernels[op->index][dtype == TIDE_FLOAT64 ? TIDE_BUILD_FLOAT64 : (int)tide_get_isa()];
}

static bool can_run(const tide_call *call)
{
    return kernels[call->op->index][TIDE_BUILD_GENERIC] || real_kernel(call->op, first_dtype(call));
}

static bool is_other_real(const tide_tensor *tensor, tide_dtype real)
{
    return tensor && tide_dtype_is_floating(tensor->dtype) && tensor->dtype != real;
}

static bool has_other_reals(const tide_call *call, tide_dtype real)
{
    bool found = false;
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            found |= is_other_real(tensors.items[k], real);
    }
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        found |= is_other_real(call->results.tensors[i], real);
    return found;
}

static tide_status stand_in(tide_tensor **tensor, tide_pool *pool, tide_dtype real, bool with_values)
{
    const tide_tensor *original = *tensor;
    if (!is_other_real(original, real))
        return TIDE_OK;
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &original->shape, original->strides);
    TIDE_TRY(tide_tensor_empty_strided(tensor, &original->shape, strides, real, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, *tensor));
    if (with_values)
        tide_cpu_copy(*tensor, original);
    return TIDE_OK;
}

static tide_status convert_arg(tide_value *arg, tide_pool *pool, tide_dtype real)
{
    if (arg->kind == TIDE_VALUE_TENSOR)
        return stand_in(&arg->tensor, pool, real, true);
    if (arg->kind != TIDE_VALUE_TENSORS)
        return TIDE_OK;
    tide_tensors originals = arg->tensors;
    arg->tensors.items = tide_pool_scratch(pool, (int64_t)originals.count, sizeof(tide_tensor *));
    if (!arg->tensors.items)
        return TIDE_OUT_OF_MEMORY;
    for (size_t k = 0; k < originals.count; k++) {
        arg->tensors.items[k] = originals.items[k];
        TIDE_TRY(stand_in(&arg->tensors.items[k], pool, real, true));
    }
    return TIDE_OK;
}

/* This is how 16-bit floats run: in float32, rounded once at the end. */
static tide_status run_converted(tide_cpu_kernel *kernel, const tide_call *call, tide_pool *pool,
                                 tide_dtype real)
{
    const tide_schema *schema = &call->op->schema;
    tide_call converted = *call;
    converted.epilogue = NULL;
    for (int i = 0; i < schema->param_count; i++)
        TIDE_TRY(convert_arg(&converted.args[i], pool, real));
    for (int i = 0; i < schema->result_count; i++)
        TIDE_TRY(stand_in(&converted.results.tensors[i], pool, real, false));
    TIDE_TRY(kernel(&converted, pool));

    for (int i = 0; i < schema->param_count; i++) {
        tide_tensors originals = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; schema->params[i].written && k < originals.count; k++)
            tide_cpu_copy(originals.items[k], tide_value_tensors(&converted.args[i]).items[k]);
    }
    for (int i = 0; i < schema->result_count; i++)
        if (call->results.tensors[i])
            tide_cpu_copy(call->results.tensors[i], converted.results.tensors[i]);
    return TIDE_OK;
}

tide_status tide_cpu_run_widened(tide_call *call, tide_pool *pool)
{
    return run_converted(real_kernel(call->op, TIDE_FLOAT32), call, pool, TIDE_FLOAT32);
}

static tide_status run_in_pool(tide_call *call, tide_pool *pool)
{
    tide_cpu_kernel *generic = kernels[call->op->index][TIDE_BUILD_GENERIC];
    if (call->op->pointwise)
        return generic(call, pool);

    tide_dtype dtype = first_dtype(call), real = tide_dtype_for_math(dtype);
    tide_cpu_kernel *narrow = dtype == TIDE_BFLOAT16 ? kernels[call->op->index][TIDE_BUILD_BFLOAT16] : NULL;
    if (narrow && tide_has_bfloat16_products())
        return narrow(call, pool);
    tide_cpu_kernel *kernel = real_kernel(call->op, dtype);
    if (kernel)
        return has_other_reals(call, real) ? run_converted(kernel, call, pool, real) : kernel(call, pool);
    if (generic)
        return generic(call, pool);
    return TIDE_FAIL(TIDE_UNSUPPORTED, "the CPU has no kernel for %s", tide_dtype_name(dtype));
}

tide_status tide_cpu_run(tide_call *call)
{
    tide_pool pool;
    pool.count = 0;
    pool.rest = NULL;
    tide_status status = run_in_pool(call, &pool);
    if (pool.count > 0)
        tide_pool_release(&pool);
    return status;
}

__attribute__((constructor(TIDE_LOAD_BACKEND))) static void register_backend(void)
{
    static const tide_backend backend = {
        .allocate = tide_cpu_allocate,
        .release = tide_cpu_release,
        .memory_stats = tide_cpu_memory_stats,
        .reset_peak = tide_cpu_reset_peak,
        .empty_cache = tide_cpu_empty_cache,
        .set_limit = tide_cpu_set_limit,
        .can_run = can_run,
        .run = tide_cpu_run,
        .run_fused = tide_cpu_run_fused,
    };
    for (size_t i = 0; i < tide_op_count(); i++) {
        if (tide_op_at(i)->pointwise)
            kernels[i][TIDE_BUILD_GENERIC] = tide_cpu_pointwise;
        if (tide_op_at(i)->reduction)
            kernels[i][TIDE_BUILD_GENERIC] = tide_cpu_reduce;
    }
    size_t count = ((uintptr_t)entries_end - (uintptr_t)entries) / sizeof(tide_cpu_entry *);
    for (size_t i = 0; i < count; i++)
        kernels[entries[i]->op->index][entries[i]->build] = entries[i]->kernel;
    tide_backend_register(TIDE_DEVICE_CPU, &backend);
}

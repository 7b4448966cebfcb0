/* Modules, their functions, and launches. */
#include "machine.h"

static void free_module(CUmodule module)
{
    for (size_t i = 0; i < module->function_count; i++) {
        remove_handle(FUNCTION, module->functions[i]);
        free(module->functions[i]->code);
        free(module->functions[i]->parameters);
    }
    for (size_t i = 0; i < module->variable_count; i++)
        free_allocation(module->variables[i].address);
    for (size_t i = 0; i < module->block_count; i++)
        free(module->blocks[i]);
    free(module->functions);
    free(module->variables);
    free(module->blocks);
    free(module);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER();
    REQUIRE(image, INVALID_VALUE);
    REQUIRE(strstr(image, ".version"), NO_BINARY_FOR_GPU);
    REQUIRE(strlen(image) <= DEVICE_BYTES - current_context()->allocated, OUT_OF_MEMORY);
    CUmodule loaded = zeroed(sizeof *loaded);
    loaded->context = current_context();
    if (!parse_module(loaded, image)) {
        free_module(loaded);
        return CUDA_ERROR_INVALID_PTX;
    }
    add_handle(MODULE, loaded);
    *module = loaded;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule mod)
{
    LOCK();
    REQUIRE(is_handle(MODULE, mod), INVALID_HANDLE);
    counts.waits++;
    finish_context(mod->context);
    remove_handle(MODULE, mod);
    free_module(mod);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule mod, const char *name)
{
    ENTER();
    REQUIRE(is_handle(MODULE, mod), INVALID_HANDLE);
    for (size_t i = 0; i < mod->function_count; i++) {
        if (mod->functions[i]->is_kernel && strcmp(mod->functions[i]->name, name) == 0) {
            *hfunc = mod->functions[i];
            add_handle(FUNCTION, *hfunc);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    ENTER();
    REQUIRE(is_handle(MODULE, module), INVALID_HANDLE);
    for (size_t i = 0; i < module->variable_count; i++) {
        if (strcmp(module->variables[i].name, name) != 0)
            continue;
        if (address)
            *address = module->variables[i].address;
        if (size)
            *size = module->variables[i].size;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attribute, CUfunction hfunc)
{
    ENTER();
    REQUIRE(is_handle(FUNCTION, hfunc), INVALID_HANDLE);
    REQUIRE(attribute < CU_FUNC_ATTRIBUTE_MAX, INVALID_VALUE);
    const uint32_t attributes[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = hfunc->max_threads,
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = hfunc->shared_bytes,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = hfunc->local_bytes,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = hfunc->max_dynamic_shared_bytes,
        [CU_FUNC_ATTRIBUTE_NUM_REGS] = 32,
    };
    *pi = (int)attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attribute, int value)
{
    ENTER();
    REQUIRE(is_handle(FUNCTION, hfunc), INVALID_HANDLE);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return CUDA_SUCCESS;
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
    REQUIRE(value >= 0 && value + hfunc->shared_bytes <= MAX_SHARED_BYTES, INVALID_VALUE);
    hfunc->max_dynamic_shared_bytes = value;
    return CUDA_SUCCESS;
}

static bool within_limits(const launch *l)
{
    const uint32_t *grid = l->grid, *size = l->block, *required = l->kernel->required_block;
    for (int i = 0; i < 3; i++)
        if (grid[i] < 1 || grid[i] > (i == 0 ? INT32_MAX : MAX_GRID_YZ) || size[i] < 1 ||
            size[i] > (i == 2 ? MAX_BLOCK_Z : MAX_THREADS) || (required[i] && size[i] != required[i]))
            return false;
    return size[0] * size[1] * size[2] <= l->kernel->max_threads &&
           l->dynamic_shared_bytes <= l->kernel->max_dynamic_shared_bytes;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes,
                        CUstream stream, void **kernelParams, void **extra)
{
    ENTER();
    TRY(resolve_stream(&stream));
    REQUIRE(is_handle(FUNCTION, function) && function->module->context == current_context(), INVALID_HANDLE);
    REQUIRE(stream->context == current_context(), INVALID_HANDLE);
    REQUIRE(!extra, NOT_SUPPORTED);
    REQUIRE(kernelParams || function->parameter_count == 0, INVALID_VALUE);
    launch shape = {
        function, {gridDimX, gridDimY, gridDimZ}, {blockDimX, blockDimY, blockDimZ}, sharedMemBytes};
    if (!within_limits(&shape)) {
        report(
            "%s cannot run as (%u, %u, %u) blocks of (%u, %u, %u) threads with %u bytes of dynamic shared memory",
            function->name, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes);
        return CUDA_ERROR_INVALID_VALUE;
    }
    task *queued = new_task(run_launch, NULL, sizeof shape + function->parameter_bytes);
    launch *l = memcpy(queued->arguments, &shape, sizeof shape);
    for (size_t i = 0; i < function->parameter_count; i++)
        memcpy(l->parameters + function->parameters[i].offset, kernelParams[i], function->parameters[i].size);
    return submit(stream, queued, &counts.launches);
}

/* Each spec runs in a fresh context of device 0, with the kernels of one source loaded. */
#pragma once

#include "../simulator.h"

#include <nvrtc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define OK(call) assert_int_equal(call, 0)
#define FAILS(call, error) assert_int_equal(call, CUDA_ERROR_##error)
#define SPEC(name) static void name(__attribute__((unused)) void **state)
#define IN_CONTEXT(spec) cmocka_unit_test_setup_teardown(spec, open_context, close_context)

static char *ptx;
static CUmodule module;

/* `source` may include the .cu files of this folder. */
static inline void compile(const char *source)
{
    const char *options[] = {"-arch=compute_90", "-Ispec/cuda/simulator/spec"};
    nvrtcProgram program;
    size_t size;
    OK(nvrtcCreateProgram(&program, source, "spec.cu", 0, NULL, NULL));
    if (nvrtcCompileProgram(program, COUNT(options), options) != NVRTC_SUCCESS) {
        OK(nvrtcGetProgramLogSize(program, &size));
        char *log = malloc(size);
        OK(nvrtcGetProgramLog(program, log));
        fputs(log, stderr);
        exit(1);
    }
    OK(nvrtcGetPTXSize(program, &size));
    ptx = malloc(size);
    OK(nvrtcGetPTX(program, ptx));
    OK(nvrtcDestroyProgram(&program));
}

static inline int open_context(__attribute__((unused)) void **state)
{
    CUcontext context;
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuModuleLoadData(&module, ptx);
}

static inline int close_context(__attribute__((unused)) void **state)
{
    return cuModuleUnload(module) || cuDevicePrimaryCtxRelease(0);
}

static inline CUfunction kernel(const char *name)
{
    CUfunction function = NULL;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

static inline CUdeviceptr allocate(size_t size)
{
    CUdeviceptr address = 0;
    OK(cuMemAlloc(&address, size));
    return address;
}

/* Runs a kernel whose one parameter points to a copy of `data`, and copies that back. */
static inline CUresult run(const char *name, unsigned blocks, unsigned threads, void *data, size_t size)
{
    CUdeviceptr address = allocate(size);
    OK(cuMemcpyHtoD(address, data, size));
    OK(cuLaunchKernel(kernel(name), blocks, 1, 1, threads, 1, 1, 0, NULL, (void *[]){&address}, NULL));
    return cuMemcpyDtoH(data, address, size);
}

/* Initialisation, the devices and their contexts. */
#include "driver.h"

#include <inttypes.h>
#include <pthread.h>

simulator_counts counts;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct CUctx_st contexts[MAX_DEVICES];
static int device_count; /* 0 until cuInit has succeeded */

static _Thread_local CUcontext context_stack[32];
static _Thread_local size_t context_depth;

int lock_driver(void)
{
    return pthread_mutex_lock(&lock);
}

void unlock_driver(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

simulator_counts simulator_count(void)
{
    LOCK();
    return counts;
}

__attribute__((destructor)) static void write_counts(void)
{
    const char *path = getenv("TIDE_SIMULATOR_COUNTS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file)
        return;
    fprintf(file,
            "return { launches = %" PRIu64 ", graph_launches = %" PRIu64 ", copies = %" PRIu64
            ", waits = %" PRIu64 ", allocations = %" PRIu64 " }\n",
            counts.launches, counts.graph_launches, counts.copies, counts.waits, counts.allocations);
    fclose(file);
}

CUresult cuInit(unsigned flags)
{
    LOCK();
    REQUIRE(flags == 0, INVALID_VALUE);
    if (device_count > 0)
        return CUDA_SUCCESS;
    const char *setting = getenv("TIDE_SIMULATED_GPUS");
    long wanted = setting ? strtol(setting, NULL, 10) : 2;
    REQUIRE(wanted > 0, NO_DEVICE);
    for (; device_count < MIN(wanted, MAX_DEVICES); device_count++) {
        CUcontext context = &contexts[device_count];
        context->device = device_count;
        context->legacy_stream = new_stream(context, false);
    }
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult check_device(CUdevice device)
{
    LOCK();
    REQUIRE(device_count > 0, NOT_INITIALIZED);
    REQUIRE(device >= 0 && device < device_count, INVALID_DEVICE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    TRY(check_device(0));
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    TRY(check_device(device));
    REQUIRE(length > 0, INVALID_VALUE);
    snprintf(name, length, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    TRY(check_device(device));
    *uuid = (CUuuid){{'G', 'P', 'U', (char)device}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    TRY(check_device(device));
    *bytes = DEVICE_BYTES;
    return CUDA_SUCCESS;
}

/* An H100's limits, on so few multiprocessors that grid-stride loops loop. No compiler knows the
 * architecture, so programs must hand over PTX. */
static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 99,
    [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 2,
    [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = WARP_SIZE,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = MAX_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2 * MAX_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR] = 32,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = MAX_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = MAX_THREADS,
    [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = MAX_BLOCK_Z,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = MAX_GRID_YZ,
    [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = MAX_GRID_YZ,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = DEFAULT_SHARED_BYTES,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = MAX_SHARED_BYTES,
    [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = MAX_SHARED_BYTES + 1024,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
    [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
    [CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY] = 65536,
    [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 50 << 20,
    [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
    [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
};

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attribute, CUdevice device)
{
    TRY(check_device(device));
    REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
    *pi = attributes[attribute];
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    TRY(check_device(device));
    TRY(check_device(peer));
    *can = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned flags)
{
    ENTER();
    TRY(check_context(peerContext));
    REQUIRE(flags == 0, INVALID_VALUE);
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *ctx, CUdevice device)
{
    LOCK();
    TRY(check_device(device));
    *ctx = &contexts[device];
    contexts[device].references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    LOCK();
    TRY(check_device(device));
    CUcontext context = &contexts[device];
    REQUIRE(context->references > 0, INVALID_CONTEXT);
    if (--context->references == 0) {
        finish_context(context);
        free_allocations_of(context);
        context->error = CUDA_SUCCESS;
    }
    return CUDA_SUCCESS;
}

CUcontext current_context(void)
{
    return context_depth > 0 ? context_stack[context_depth - 1] : NULL;
}

CUresult check_context(CUcontext context)
{
    REQUIRE(device_count > 0, NOT_INITIALIZED);
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(context->references > 0, CONTEXT_IS_DESTROYED);
    return context->error;
}

CUresult cuCtxGetCurrent(CUcontext *ctx)
{
    TRY(check_device(0));
    *ctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    TRY(check_device(0));
    REQUIRE(context >= contexts && context < contexts + device_count, INVALID_CONTEXT);
    REQUIRE(context_depth < COUNT(context_stack), OUT_OF_MEMORY);
    context_stack[context_depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    REQUIRE(context_depth > 0, INVALID_CONTEXT);
    if (context)
        *context = current_context();
    context_depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    TRY(check_device(0));
    context_depth -= context_depth > 0;
    return ctx ? cuCtxPushCurrent(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    REQUIRE(current_context(), INVALID_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER();
    TRY(check_context_not_captured(current_context()));
    counts.waits++;
    return finish_context(current_context());
}

/* NVRTC asks any driver that it finds for private interfaces, and does without them. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

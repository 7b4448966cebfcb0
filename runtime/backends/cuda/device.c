#include "backends/cuda/device.h"

#include "dispatch/apply.h"
#include "tide/world.h"

tide_cuda_device tide_cuda_devices[TIDE_CUDA_MAX_DEVICES];
_Thread_local tide_cuda_device *tide_cuda_here;
static atomic_int visited_last; /* at first, this rank's own */

tide_status tide_cuda_status(CUresult result, const char *function)
{
    if (result == CUDA_SUCCESS)
        return TIDE_OK;
    const char *text = NULL;
    cuGetErrorString(result, &text);
    return TIDE_FAIL(result == CUDA_ERROR_OUT_OF_MEMORY ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED,
                     "%s failed: %s (CUDA error %d)", function, text ? text : "unknown", (int)result);
}

tide_status tide_cuda_drain(void)
{
    return tide_cuda_status(cuCtxSynchronize(), "cuCtxSynchronize");
}

static tide_status attribute(int *out, const tide_cuda_device *device, CUdevice_attribute which)
{
    return TIDE_DRIVER(cuDeviceGetAttribute, out, which, device->handle);
}

static tide_status describe(tide_cuda_device *device, int index)
{
    int major, minor;
    *device = (tide_cuda_device){.index = index, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    TIDE_TRY(TIDE_DRIVER(cuDeviceGet, &device->handle, index));
    TIDE_TRY(attribute(&major, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
    TIDE_TRY(attribute(&minor, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    device->capability = 10 * major + minor;
    TIDE_TRY(attribute(&device->multiprocessors, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
    return attribute(&device->most_shared_bytes, device,
                     CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
}

tide_status tide_cuda_start(void)
{
    int version, count;
    TIDE_TRY(TIDE_DRIVER(cuInit, 0));
    TIDE_TRY(TIDE_DRIVER(cuDriverGetVersion, &version));
    TIDE_REQUIRE(version / 1000 >= CUDA_VERSION / 1000,
                 "the driver is for CUDA %d, but tide was built with CUDA %d", version / 1000,
                 CUDA_VERSION / 1000);
    TIDE_TRY(TIDE_DRIVER(cuDeviceGetCount, &count));
    TIDE_REQUIRE(count > 0, "the driver sees no GPU");
    count = (int)tide_min(count, TIDE_CUDA_MAX_DEVICES);
    for (int index = 0; index < count; index++)
        TIDE_TRY(describe(&tide_cuda_devices[index], index));
    tide_cuda_exports.api.device_count = count;
    visited_last = tide_get_world().local_rank % count;
    return TIDE_OK;
}

/* Visits --------------------------------------------------------------------------------------- */

int tide_cuda_device_in_use(void)
{
    return tide_cuda_here ? tide_cuda_here->index : visited_last;
}

/* A thread without a context keeps that of cuda:0, which NVIDIA's runtime would give it too. */
static tide_status make_current(tide_cuda_visit *visit)
{
    tide_cuda_device *device = visit->device;
    CUcontext current;
    if (!device->context)
        TIDE_TRY(TIDE_DRIVER(cuDevicePrimaryCtxRetain, &device->context, device->handle));
    TIDE_TRY(TIDE_DRIVER(cuCtxGetCurrent, &current));
    if (current == device->context)
        return TIDE_OK;
    if (!current && device->index == 0)
        return TIDE_DRIVER(cuCtxSetCurrent, device->context);
    TIDE_TRY(TIDE_DRIVER(cuCtxPushCurrent, device->context));
    visit->has_pushed = true;
    return TIDE_OK;
}

static tide_status make_room_for_refusals(tide_cuda_device *device)
{
    void *memory;
    CUdeviceptr address;
    TIDE_TRY(TIDE_DRIVER(cuMemHostAlloc, &memory, sizeof *device->refusal, CU_MEMHOSTALLOC_DEVICEMAP));
    TIDE_TRY(TIDE_DRIVER(cuMemHostGetDevicePointer, &address, memory, 0));
    device->refusal = memory;
    *device->refusal = (tide_cuda_refusal){0};
    device->refusal_on_device = tide_cuda_pointer(address);
    return TIDE_OK;
}

tide_status tide_cuda_enter(tide_cuda_visit *visit, int index)
{
    TIDE_REQUIRE(index >= 0 && index < tide_cuda_exports.api.device_count, "there is no cuda:%d", index);
    tide_cuda_device *device = &tide_cuda_devices[index];
    pthread_mutex_lock(&device->lock);
    *visit = (tide_cuda_visit){device, .outer = tide_cuda_here};
    tide_cuda_here = device;
    atomic_store_explicit(&visited_last, index, memory_order_relaxed);
    TIDE_TRY(make_current(visit));
    return device->refusal ? TIDE_OK : make_room_for_refusals(device);
}

void tide_cuda_leave(tide_cuda_visit *visit)
{
    if (!visit->device)
        return;
    if (visit->has_pushed)
        cuCtxPopCurrent(&(CUcontext){NULL});
    tide_cuda_here = visit->outer;
    pthread_mutex_unlock(&visit->device->lock);
}

/* Refusals ------------------------------------------------------------------------------------- */

tide_cuda_check tide_cuda_check_for(void (*explain)(const tide_cuda_word *details))
{
    return (tide_cuda_check){tide_cuda_here->refusal_on_device, tide_latest_op, explain};
}

tide_status tide_cuda_report_refusal(void)
{
    if (tide_cuda_here->failure)
        return TIDE_FAIL(TIDE_IO_ERROR, "%s", tide_cuda_here->failure);
    tide_cuda_refusal *refusal = tide_cuda_here->refusal;
    if (!__atomic_load_n(&refusal->is_taken, __ATOMIC_ACQUIRE))
        return TIDE_OK;
    TIDE_TRY(tide_cuda_drain()); /* the note may be half written */
    refusal->check.explain(refusal->details);
    refusal->is_taken = 0;
    return TIDE_FAIL(TIDE_INVALID,
                     "%s: %s\n  cuda:%d found this after the op had returned; what followed from it is wrong",
                     refusal->check.op ? refusal->check.op : "an earlier op", tide_error_message(),
                     tide_cuda_here->index);
}

/* For users ------------------------------------------------------------------------------------ */

tide_status tide_cuda_properties_of(tide_cuda_properties *out, int index)
{
    TIDE_CUDA_VISIT(index);
    const tide_cuda_device *device = tide_cuda_here;
    tide_cuda_properties found = {.major = device->capability / 10,
                                  .minor = device->capability % 10,
                                  .multiprocessors = device->multiprocessors};
    TIDE_TRY(TIDE_DRIVER(cuDeviceGetName, found.name, sizeof found.name, device->handle));
    TIDE_TRY(TIDE_DRIVER(cuMemGetInfo, &found.free_memory, &found.total_memory));
    *out = found;
    return TIDE_OK;
}

tide_status tide_cuda_synchronize(int index)
{
    TIDE_CUDA_VISIT(index);
    TIDE_TRY(tide_cuda_drain());
    return tide_cuda_report_refusal();
}

/* libtide-cuda.so: choosing a kernel for a call, and what libtide sees of all this. */
#include <dlfcn.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/fused.h"
#include "backends/cuda/graphs.h"
#include "backends/cuda/pinned.h"
#include "backends/cuda/program.h"
#include "backends/cuda/streams.h"
#include "backends/cuda/transfer.h"
#include "dispatch/profiler.h"
#include "dispatch/registry.h"

extern const tide_cuda_entry *const entries[] __asm__("__start_tide_cuda_kernels");
extern const tide_cuda_entry *const entries_end[] __asm__("__stop_tide_cuda_kernels");

static tide_cuda_entry kernels[TIDE_MAX_OPS];

static tide_status start(void)
{
    for (size_t i = 0; i < tide_op_count(); i++) {
        if (tide_op_at(i)->pointwise)
            kernels[i].kernel = tide_cuda_pointwise;
        if (tide_op_at(i)->reduction)
            kernels[i].kernel = tide_cuda_reduction;
    }
    size_t count = ((uintptr_t)entries_end - (uintptr_t)entries) / sizeof(tide_cuda_entry *);
    for (size_t i = 0; i < count; i++) {
        const tide_op *op = tide_op_find(entries[i]->id);
        TIDE_REQUIRE(op, "libtide-cuda.so has a kernel for %s, which libtide lacks", entries[i]->id);
        kernels[op->index] = *entries[i];
    }
    return tide_cuda_start();
}

static bool can_run(const tide_call *call)
{
    const tide_cuda_entry *entry = &kernels[call->op->index];
    return entry->kernel && (!entry->accepts || entry->accepts(call));
}

/* Orders the call after the work on other streams that it would race with. Accepts NULL. */
static tide_status use_tensors(const tide_call *call)
{
    if (!call || !tide_cuda_has_side_streams(call->device.index))
        return TIDE_OK;
    const tide_schema *schema = &call->op->schema;
    for (int i = 0; i < schema->param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            TIDE_TRY(tide_cuda_use(tensors.items[k], schema->params[i].written));
    }
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        if (call->results.tensors[i])
            TIDE_TRY(tide_cuda_use(call->results.tensors[i], true));
    return TIDE_OK;
}

tide_status tide_cuda_run_kernel(tide_call *call, tide_pool *pool)
{
    tide_cuda_kernel *kernel = kernels[call->op->index].kernel;
    return kernel ? kernel(call, pool)
                  : TIDE_FAIL(TIDE_UNSUPPORTED, "CUDA has no kernel for %s", call->op->id);
}

/* A profile charges an op with the time until it returns. */
static tide_status finish(tide_status status)
{
    return status == TIDE_OK && tide_may_be_profiled() ? TIDE_DRIVER(cuStreamSynchronize, tide_cuda_stream())
                                                       : status;
}

static tide_status run(tide_call *call)
{
    TIDE_CUDA_VISIT(call->device.index);
    TIDE_TRY(use_tensors(call));
    tide_pool pool = {0};
    tide_status status = tide_cuda_run_kernel(call, &pool);
    tide_pool_release(&pool);
    return finish(status);
}

tide_status tide_cuda_use_group(const tide_fusion *fusion)
{
    TIDE_TRY(use_tensors(fusion->head));
    for (int i = 0; i < fusion->chain_length; i++)
        TIDE_TRY(use_tensors(fusion->chain[i]));
    return use_tensors(fusion->tail);
}

tide_status tide_cuda_run_group(const tide_fusion *fusion)
{
    tide_call *first = fusion->head ? fusion->head : fusion->chain[0];
    bool is_alone = !fusion->tail && fusion->chain_length == !fusion->head;
    if (is_alone && first->op->traits & TIDE_UNSPECIFIED)
        return TIDE_OK;
    tide_pool pool = {0};
    tide_status status = is_alone ? tide_cuda_run_kernel(first, &pool) : tide_cuda_fuse(fusion, &pool);
    tide_pool_release(&pool);
    return status;
}

static tide_status run_fused(const tide_fusion *fusion)
{
    TIDE_CUDA_VISIT(fusion->chain[0]->device.index);
    TIDE_TRY(tide_cuda_use_group(fusion));
    return finish(tide_cuda_run_group(fusion));
}

/* dlopen searches its caller's run path, which only this library has. libtide then finds the file loaded. */
void tide_cuda_open_library(tide_library *library)
{
    dlopen(library->file, RTLD_LAZY | RTLD_LOCAL);
    tide_library_open(library);
}

static void empty_caches(int index)
{
    tide_cuda_empty_cache(index);
    tide_cuda_empty_pinned_cache();
}

tide_cuda_module tide_cuda_exports = {
    .start = start,
    .api.properties = tide_cuda_properties_of,
    .api.synchronize = tide_cuda_synchronize,
    .api.get_stream = tide_cuda_get_stream,
    .api.set_stream = tide_cuda_set_stream,
    .api.stream_handle = tide_cuda_stream_handle,
    .api.record = tide_cuda_record,
    .api.release = tide_cuda_release_event,
    .api.has_passed = tide_cuda_has_passed,
    .api.wait = tide_cuda_wait,
    .api.wait_in_stream = tide_cuda_wait_in_stream,
    .api.seconds_between = tide_cuda_seconds_between,
    .api.pin = tide_cuda_pin,
    .backend.allocate = tide_cuda_allocate,
    .backend.release = tide_cuda_release,
    .backend.memory_stats = tide_cuda_memory_stats,
    .backend.reset_peak = tide_cuda_reset_peak,
    .backend.empty_cache = empty_caches,
    .backend.set_limit = tide_cuda_set_limit,
    .backend.can_run = can_run,
    .backend.run = run,
    .backend.run_fused = run_fused,
    .transfer = tide_cuda_transfer,
    .record_graph = tide_cuda_record_graph,
    .launch_graph = tide_cuda_launch_graph,
    .release_graph = tide_cuda_release_graph,
};

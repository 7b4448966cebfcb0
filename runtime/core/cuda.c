#include "core/cuda.h"

#include <stdio.h>

#include "core/library.h"
#include "tide/world.h"

static tide_cuda_module *module;

static void open_and_start(tide_library *library)
{
    if (!tide_library_open(library) || module->start() == TIDE_OK)
        return;
    library->is_loaded = false;
    snprintf(library->outcome.text, sizeof library->outcome.text, "%s", tide_error_message());
}

static const tide_symbol symbols[] = {{"tide_cuda_exports", &module}, {0}};
TIDE_LIBRARY(library, .name = "the CUDA back end", .file = "libtide-cuda.so", .is_ours = true,
             .symbols = symbols, .open = open_and_start)

tide_status tide_cuda_load(const tide_cuda_module **out, int index)
{
    if (tide_library_require(&library) != TIDE_OK)
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "cuda:%d is not available: %s\n"
                         "  it needs an NVIDIA GPU, its driver, and a tide built with the CUDA toolkit",
                         index, library.outcome.text);
    int count = module->api.device_count;
    if (index < 0 || index >= count)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "cuda:%d is not available: the last GPU here is cuda:%d", index,
                         count - 1);
    *out = module;
    return TIDE_OK;
}

tide_device tide_own_device(tide_device_type type)
{
    int place = type == TIDE_DEVICE_CUDA ? tide_get_world().local_rank : 0;
    bool has_choice = place > 0 && tide_library_require(&library) == TIDE_OK;
    return (tide_device){type, has_choice ? place % module->api.device_count : 0};
}

tide_status tide_cuda_open(const tide_cuda **out)
{
    const tide_cuda_module *loaded;
    TIDE_TRY(tide_cuda_load(&loaded, 0));
    *out = &loaded->api;
    return TIDE_OK;
}

static atomic_bool tf32_matmul, tf32_convolution;

tide_tf32 tide_get_tf32(void)
{
    return (tide_tf32){tf32_matmul, tf32_convolution};
}

void tide_set_tf32(tide_tf32 allowed)
{
    tf32_matmul = allowed.matmul;
    tf32_convolution = allowed.convolution;
}

tide_status tide_tensor_empty_pinned(tide_tensor **out, const tide_shape *shape, const int64_t *strides,
                                     tide_dtype dtype)
{
    const tide_cuda *cuda;
    tide_tensor *tensor;
    TIDE_TRY(tide_cuda_open(&cuda));
    TIDE_TRY(tide_tensor_describe_new(&tensor, shape, strides, dtype, TIDE_CPU));
    tide_status status = cuda->pin(&tensor->storage, (size_t)tensor->numel * tide_dtype_size(dtype));
    if (status != TIDE_OK) {
        tide_tensor_release(tensor);
        return status;
    }
    *out = tensor;
    return TIDE_OK;
}

tide_status tide_tensor_pinned_like(tide_tensor **out, const tide_tensor *model)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_like(strides, &model->shape, model->strides);
    return tide_tensor_empty_pinned(out, &model->shape, strides, model->dtype);
}

bool tide_tensor_is_pinned(const tide_tensor *tensor)
{
    return tensor->storage->is_pinned;
}

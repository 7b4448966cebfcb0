/* Moving elements between tensors and the caller's memory. */
#include <string.h>

#include "compile/compiler.h"
#include "dispatch/apply.h"
#include "dispatch/sparse.h"
#include "global/global.h"

static _Thread_local uint64_t value_reads;

uint64_t tide_value_reads(void)
{
    return value_reads;
}

void tide_note_value_read(void)
{
    value_reads++;
}

tide_status tide_tensor_strides(tide_layout *out, tide_tensor *tensor)
{
    TIDE_TRY(tide_require_dense(tensor));
    TIDE_TRY(tide_settle_layout(tensor));
    *out = (tide_layout){
        .offset = tensor->offset,
        .row_major = tide_tensor_is_contiguous(tensor, TIDE_ROW_MAJOR),
        .channels_last = tide_tensor_is_contiguous(tensor, TIDE_CHANNELS_LAST),
        .repeats_elements = tide_tensor_repeats_elements(tensor),
    };
    memcpy(out->strides, tensor->strides, (size_t)tensor->shape.rank * sizeof(int64_t));
    return TIDE_OK;
}

tide_status tide_tensor_layout(tide_layout *out, tide_tensor *tensor)
{
    tide_layout layout;
    TIDE_TRY(tide_require_local(tensor));
    TIDE_TRY(tide_tensor_strides(&layout, tensor));
    TIDE_TRY(tide_storage_await(tensor->storage));
    layout.data = tide_tensor_data(tensor);
    *out = layout;
    return TIDE_OK;
}

tide_status tide_tensor_storage(tide_storage **out, tide_tensor *tensor)
{
    tide_layout layout;
    TIDE_TRY(tide_tensor_layout(&layout, tensor));
    tensor->storage->is_exposed = true;
    *out = tide_storage_retain(tensor->storage);
    return TIDE_OK;
}

/* Copies to or from row-major host memory, by showing it to the kernel as a tensor. */
static tide_status exchange(tide_tensor *tensor, void *data, tide_dtype dtype, bool to_host)
{
    tide_storage storage = {.references = 1, .device = TIDE_CPU, .data = data};
    tide_tensor host = {
        .references = 1,
        .dtype = dtype,
        .device = TIDE_CPU,
        .storage = &storage,
        .numel = tensor->numel,
        .shape = tensor->shape,
    };
    tide_strides_for(host.strides, &host.shape, TIDE_ROW_MAJOR);
    return to_host ? tide_copy_elements(&host, tensor) : tide_copy_elements(tensor, &host);
}

tide_status tide_tensor_from_host(tide_tensor **out, const void *data, const tide_shape *shape,
                                  tide_dtype dtype, tide_device device)
{
    tide_tensor *tensor;
    TIDE_TRY(tide_tensor_empty(&tensor, shape, dtype, device));
    /* Read as bytes, so that any non-zero one becomes a proper true. */
    tide_dtype host_dtype = dtype == TIDE_BOOL ? TIDE_UINT8 : dtype;
    tide_status status = exchange(tensor, (void *)data, host_dtype, false);
    if (status != TIDE_OK) {
        tide_tensor_release(tensor);
        return status;
    }
    *out = tensor;
    return TIDE_OK;
}

tide_status tide_tensor_to_host(void *out, tide_tensor *tensor, tide_dtype dtype)
{
    TIDE_REQUIRE((unsigned)dtype < TIDE_DTYPE_COUNT, "unknown dtype %d", (int)dtype);
    TIDE_TRY(tide_require_dense(tensor));
    value_reads++;
    return exchange(tensor, out, dtype, true);
}

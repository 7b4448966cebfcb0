#include "tide/dlpack.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>

#include "core/tensor.h"

static DLDataType type_of(tide_dtype dtype)
{
    enum { BOOL_CODE = 6 }; /* kDLBool, which headers before 0.8 lack */
    static const uint8_t codes[TIDE_DTYPE_COUNT] = {
        [TIDE_BOOL] = BOOL_CODE,   [TIDE_UINT8] = kDLUInt,      [TIDE_INT8] = kDLInt,
        [TIDE_INT16] = kDLInt,     [TIDE_INT32] = kDLInt,       [TIDE_INT64] = kDLInt,
        [TIDE_FLOAT16] = kDLFloat, [TIDE_BFLOAT16] = kDLBfloat, [TIDE_FLOAT32] = kDLFloat,
        [TIDE_FLOAT64] = kDLFloat,
    };
    return (DLDataType){.code = codes[dtype], .bits = (uint8_t)(8 * tide_dtype_size(dtype)), .lanes = 1};
}

/* Exporting. The context is an alias that nobody else can reshape, which lends its sizes and strides. */

static void delete_exported(DLManagedTensor *managed)
{
    tide_tensor_release(managed->manager_ctx);
    free(managed);
}

tide_status tide_tensor_to_dlpack(DLManagedTensor **out, tide_tensor *tensor)
{
    tide_layout layout;
    tide_tensor *alias;
    TIDE_TRY(tide_tensor_layout(&layout, tensor));
    TIDE_TRY(tide_tensor_alias(&alias, tensor));
    DLManagedTensor *managed = tide_malloc(1, sizeof *managed);
    if (!managed) {
        tide_tensor_release(alias);
        return TIDE_OUT_OF_MEMORY;
    }
    alias->storage->is_exposed = true;
    DLTensor description = {
        .data = layout.data,
        .device = {alias->device.type == TIDE_DEVICE_CUDA ? kDLCUDA : kDLCPU, alias->device.index},
        .ndim = alias->shape.rank,
        .dtype = type_of(alias->dtype),
        .shape = alias->shape.dims,
        .strides = alias->strides,
    };
    *managed = (DLManagedTensor){description, .manager_ctx = alias, .deleter = delete_exported};
    *out = managed;
    return TIDE_OK;
}

/* Importing ------------------------------------------------------------------------------------ */

static void delete_imported(void *context, void *data, size_t bytes)
{
    (void)data, (void)bytes;
    DLManagedTensor *managed = context;
    if (managed->deleter)
        managed->deleter(managed);
}

static tide_status find_dtype(tide_dtype *out, DLDataType type)
{
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        DLDataType own = type_of((tide_dtype)dtype);
        if (own.code == type.code && own.bits == type.bits && own.lanes == type.lanes) {
            *out = (tide_dtype)dtype;
            return TIDE_OK;
        }
    }
    return TIDE_FAIL(TIDE_UNSUPPORTED, "tide has no dtype for DLPack's code %d with %d bits and %d lanes",
                     type.code, type.bits, type.lanes);
}

static tide_status find_device(tide_device *out, DLDevice device)
{
    if (device.device_type == kDLCUDA)
        *out = (tide_device){TIDE_DEVICE_CUDA, device.device_id};
    else if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost)
        *out = TIDE_CPU;
    else
        return TIDE_FAIL(TIDE_UNSUPPORTED, "tide has no back end for DLPack's device type %d",
                         (int)device.device_type);
    return TIDE_OK;
}

static tide_status find_geometry(tide_geometry *out, int64_t *strides, const DLTensor *description)
{
    TIDE_REQUIRE(description->ndim >= 0 && description->ndim <= TIDE_MAX_DIMS,
                 "a tensor cannot have %d dims; the limit is %d", description->ndim, TIDE_MAX_DIMS);
    *out = (tide_geometry){.shape.rank = description->ndim, .strides = description->strides ? strides : NULL};
    for (int dim = 0; dim < description->ndim; dim++) {
        out->shape.dims[dim] = description->shape[dim];
        /* A stride that is never taken may be anything. */
        strides[dim] = description->strides && description->shape[dim] > 1 ? description->strides[dim] : 1;
    }
    return find_dtype(&out->dtype, description->dtype);
}

tide_status tide_tensor_from_dlpack(tide_tensor **out, DLManagedTensor *managed)
{
    TIDE_REQUIRE(managed, "the DLManagedTensor is NULL");
    if (managed->deleter == delete_exported) { /* on the same storage, overlaps and writes stay visible */
        *out = managed->manager_ctx;
        free(managed);
        return TIDE_OK;
    }
    const DLTensor *description = &managed->dl_tensor;
    int64_t strides[TIDE_MAX_DIMS];
    tide_geometry geometry;
    tide_device device;
    tide_status status = find_geometry(&geometry, strides, description);
    if (status == TIDE_OK)
        status = find_device(&device, description->device);
    if (status != TIDE_OK) {
        delete_imported(managed, NULL, 0);
        return status;
    }
    void *data = description->data ? (char *)description->data + description->byte_offset : NULL;
    return tide_tensor_from_blob(out, data, &geometry, device, (tide_deleter){delete_imported, managed});
}

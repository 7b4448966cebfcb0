/* A stand-in for cuDNN: the graph API, for graphs of one convolution, by plain loops.
 *
 * Each engine does the worst that its notes allow, and the better ones take longer, so a caller that ignores
 * a note gets wrong results. TIDE_SIMULATOR_CUDNN=fallback leaves only the slowest, =narrow takes only inputs
 * of under 32 channels, and =nothing has no engine, like a cuDNN that cannot load them. */
#include <cudnn_graph.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../simulator.h"
#include "core/half.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define REQUIRE(condition, status) \
    do { \
        if (!(condition)) \
            return CUDNN_STATUS_##status; \
    } while (0)

enum { X, W, Y, TENSORS };
enum { AXES = 3, MOST_DIMS = AXES + 2, WORKSPACE_ALIGNMENT = 16 };

struct cudnnContext {
    CUstream stream;
};

typedef struct tensor {
    cudnnDataType_t type;
    int64_t rank, stride_count, sizes[MOST_DIMS], strides[MOST_DIMS], id, alignment;
} tensor;

typedef struct settings {
    cudnnDataType_t type;
    cudnnConvolutionMode_t mode;
    int64_t axes, before[AXES], after[AXES], dilations[AXES], strides[AXES];
} settings;

/* Every kind of descriptor is this, and takes copies of what it needs from those that it is given. */
typedef struct record {
    cudnnBackendDescriptorType_t kind;
    bool is_final;
    tensor own, tensors[TENSORS];
    settings settings;
    double alpha, beta;
    int made, engine;
    cudnnHandle_t handle;
    cudnnBackendHeurMode_t mode;
    int64_t ids[TENSORS], id_count, pointer_count;
    void *pointers[TENSORS], *workspace;
} record;

/* Engines, in the order that the heuristic suggests them. The last is the only fallback. */
enum { FOURIER, SHORT_SUMS, TENSOR_CORES, GREEDY, BROKEN, BUFFERED, PLAIN, ENGINES };

static bool takes(const record *d, int engine)
{
    const char *trait = getenv("TIDE_SIMULATOR_CUDNN");
    bool is_aligned = true, is_small = true;
    if (trait && (strcmp(trait, "nothing") == 0 || (strcmp(trait, "fallback") == 0 && engine != PLAIN)))
        return false;
    if (trait && strcmp(trait, "narrow") == 0 && d->tensors[X].sizes[1] >= 32)
        return false;
    for (const tensor *t = d->tensors; t < d->tensors + TENSORS; t++) {
        is_aligned &= t->alignment >= 16;
        is_small &= t->sizes[0] * t->strides[0] <= INT32_MAX;
    }
    return is_small && (engine == PLAIN || is_aligned) &&
           (engine != TENSOR_CORES || d->tensors[X].type != CUDNN_DATA_DOUBLE);
}

static int64_t workspace_of(const record *d)
{
    return d->engine == GREEDY ? (int64_t)1 << 40 : d->engine == BUFFERED ? 1 << 20 : 0;
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return status / 1000 == CUDNN_STATUS_BAD_PARAM / 1000 ? "CUDNN_STATUS_BAD_PARAM"
                                                          : "CUDNN_STATUS_NOT_SUPPORTED";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    CUcontext context;
    REQUIRE(cuCtxGetCurrent(&context) == CUDA_SUCCESS && context, NOT_INITIALIZED);
    REQUIRE((*handle = calloc(1, sizeof **handle)), INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId)
{
    REQUIRE(handle, BAD_PARAM);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

/* Descriptors ---------------------------------------------------------------------------------- */

#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    record *d = malloc(sizeof *d);
    REQUIRE(d, INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    int made = descriptorType == KIND(OPERATION_CONVOLUTION_FORWARD)           ? Y
               : descriptorType == KIND(OPERATION_CONVOLUTION_BACKWARD_DATA)   ? X
               : descriptorType == KIND(OPERATION_CONVOLUTION_BACKWARD_FILTER) ? W
                                                                               : -1;
    *d = (record){descriptorType, .made = made, .alpha = NAN, .beta = NAN};
    *descriptor = (cudnnBackendDescriptor_t)d;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    free(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

/* Makes `d` describe the same work as `model`. */
static void inherit(record *d, const record *model)
{
    record own = *d;
    *d = *model;
    d->kind = own.kind;
    d->is_final = own.is_final;
    d->handle = own.handle;
    d->mode = own.mode;
}

#define OF(name) REQUIRE(d->kind == KIND(name), BAD_PARAM)
#define TAKE(type_name, field, most) \
    REQUIRE(attributeType == CUDNN_TYPE_##type_name && elementCount >= 1 && elementCount <= (most), \
            BAD_PARAM_ATTRIBUTE_TYPE); \
    memcpy((void *)&(field), arrayOfElements, (size_t)elementCount *(sizeof(field) / (most))); \
    break
#define TAKE_AXES(field) \
    OF(CONVOLUTION); \
    REQUIRE(elementCount == d->settings.axes, BAD_PARAM); \
    TAKE(INT64, d->settings.field, AXES)
#define GIVEN(name) REQUIRE(given && given->kind == KIND(name), BAD_PARAM_DESCRIPTOR_TYPE)
#define OPERATION(kind, made_tensor, x, w, y) \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x: \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##w: \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##y: \
        REQUIRE(d->made == (made_tensor) && given && given->own.rank, BAD_PARAM); \
        d->tensors[attributeName == CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x   ? X \
                   : attributeName == CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##w ? W \
                                                                                    : Y] = given->own; \
        break; \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_CONV_DESC: \
        REQUIRE(d->made == (made_tensor) && given && given->settings.axes, BAD_PARAM); \
        d->settings = given->settings; \
        break; \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_ALPHA: \
        d->alpha = real; \
        break; \
    case CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_BETA: \
        d->beta = real; \
        break

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType, int64_t elementCount,
                                       const void *arrayOfElements)
{
    record *d = (record *)descriptor;
    REQUIRE(d && arrayOfElements && !d->is_final, BAD_PARAM);
    const record *given = attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR && elementCount == 1
                              ? *(record *const *)arrayOfElements
                              : NULL;
    REQUIRE(!given || given->is_final, BAD_PARAM_NOT_FINALIZED);
    double real = attributeType == CUDNN_TYPE_DOUBLE  ? *(const double *)arrayOfElements
                  : attributeType == CUDNN_TYPE_FLOAT ? (double)*(const float *)arrayOfElements
                                                      : (double)NAN;
    /* clang-format off */
    switch ((int)attributeName) {
    case CUDNN_ATTR_TENSOR_DATA_TYPE: OF(TENSOR); TAKE(DATA_TYPE, d->own.type, 1);
    case CUDNN_ATTR_TENSOR_DIMENSIONS:
        OF(TENSOR); d->own.rank = elementCount; TAKE(INT64, d->own.sizes, MOST_DIMS);
    case CUDNN_ATTR_TENSOR_STRIDES:
        OF(TENSOR); d->own.stride_count = elementCount; TAKE(INT64, d->own.strides, MOST_DIMS);
    case CUDNN_ATTR_TENSOR_UNIQUE_ID: OF(TENSOR); TAKE(INT64, d->own.id, 1);
    case CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT: OF(TENSOR); TAKE(INT64, d->own.alignment, 1);
    case CUDNN_ATTR_CONVOLUTION_COMP_TYPE: OF(CONVOLUTION); TAKE(DATA_TYPE, d->settings.type, 1);
    case CUDNN_ATTR_CONVOLUTION_CONV_MODE: OF(CONVOLUTION); TAKE(CONVOLUTION_MODE, d->settings.mode, 1);
    case CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS: OF(CONVOLUTION); TAKE(INT64, d->settings.axes, 1);
    case CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS: TAKE_AXES(before);
    case CUDNN_ATTR_CONVOLUTION_POST_PADDINGS: TAKE_AXES(after);
    case CUDNN_ATTR_CONVOLUTION_DILATIONS: TAKE_AXES(dilations);
    case CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES: TAKE_AXES(strides);
    OPERATION(FORWARD, Y, X, W, Y);
    OPERATION(BWD_DATA, X, DX, W, DY);
    OPERATION(BWD_FILTER, W, X, DW, DY);
    case CUDNN_ATTR_OPERATIONGRAPH_OPS:
        OF(OPERATIONGRAPH); REQUIRE(given && given->made >= 0, BAD_PARAM); inherit(d, given); break;
    case CUDNN_ATTR_OPERATIONGRAPH_HANDLE: OF(OPERATIONGRAPH); TAKE(HANDLE, d->handle, 1);
    case CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH:
        OF(ENGINEHEUR); GIVEN(OPERATIONGRAPH); inherit(d, given); break;
    case CUDNN_ATTR_ENGINEHEUR_MODE: OF(ENGINEHEUR); TAKE(HEUR_MODE, d->mode, 1);
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:
        OF(EXECUTION_PLAN); GIVEN(ENGINECFG); inherit(d, given); break;
    case CUDNN_ATTR_EXECUTION_PLAN_HANDLE: OF(EXECUTION_PLAN); TAKE(HANDLE, d->handle, 1);
    case CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS:
        OF(VARIANT_PACK); d->id_count = elementCount; TAKE(INT64, d->ids, TENSORS);
    case CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS:
        OF(VARIANT_PACK); d->pointer_count = elementCount; TAKE(VOID_PTR, d->pointers, TENSORS);
    case CUDNN_ATTR_VARIANT_PACK_WORKSPACE: OF(VARIANT_PACK); TAKE(VOID_PTR, d->workspace, 1);
    default: return CUDNN_STATUS_NOT_SUPPORTED;
    }
    /* clang-format on */
    return CUDNN_STATUS_SUCCESS;
}

static bool is_packed(const tensor *t, bool has_channels_last)
{
    int64_t expected = 1;
    for (int64_t place = t->rank - 1; place >= 0; place--) {
        int64_t dim = !has_channels_last || place == 0 ? place : place % (t->rank - 1) + 1;
        if (t->sizes[dim] < 1 || t->strides[dim] != expected)
            return false;
        expected *= t->sizes[dim];
    }
    return true;
}

static cudnnStatus_t check_operation(const record *d)
{
    const tensor *x = &d->tensors[X], *w = &d->tensors[W], *y = &d->tensors[Y];
    const settings *s = &d->settings;
    REQUIRE(!isnan(d->alpha + d->beta) && x->id != w->id && w->id != y->id && y->id != x->id, BAD_PARAM);
    REQUIRE(x->rank == s->axes + 2 && w->rank == x->rank && y->rank == x->rank, BAD_PARAM_SHAPE_MISMATCH);
    REQUIRE(x->sizes[0] == y->sizes[0] && w->sizes[0] == y->sizes[1] && x->sizes[1] % w->sizes[1] == 0 &&
                y->sizes[1] % (x->sizes[1] / w->sizes[1]) == 0,
            BAD_PARAM_SHAPE_MISMATCH);
    for (int i = 0; i < s->axes; i++) {
        int64_t room =
            x->sizes[i + 2] + s->before[i] + s->after[i] - (w->sizes[i + 2] - 1) * s->dilations[i] - 1;
        REQUIRE(s->before[i] >= 0 && s->after[i] >= 0 && s->strides[i] > 0 && s->dilations[i] > 0, BAD_PARAM);
        REQUIRE(room >= 0 && y->sizes[i + 2] == room / s->strides[i] + 1, BAD_PARAM_SHAPE_MISMATCH);
    }
    REQUIRE(s->axes >= 2 && s->mode == CUDNN_CROSS_CORRELATION && d->beta == 0, NOT_SUPPORTED);
    REQUIRE(x->type == w->type && x->type == y->type &&
                s->type == (x->type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            NOT_SUPPORTED_DATA_TYPE);
    bool is_last = is_packed(x, true) && is_packed(w, true) && is_packed(y, true);
    REQUIRE(is_last || (is_packed(x, false) && is_packed(w, false) && is_packed(y, false)),
            NOT_SUPPORTED_LAYOUT);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    record *d = (record *)descriptor;
    REQUIRE(d && !d->is_final, BAD_PARAM);
    if (d->kind == KIND(TENSOR))
        REQUIRE(d->own.rank > 0 && d->own.stride_count == d->own.rank && d->own.alignment > 0, BAD_PARAM);
    if (d->kind == KIND(OPERATIONGRAPH) || d->kind == KIND(EXECUTION_PLAN))
        REQUIRE(d->handle && d->made >= 0, BAD_PARAM);
    if (d->kind == KIND(EXECUTION_PLAN))
        REQUIRE(takes(d, d->engine), NOT_SUPPORTED);
    if (d->kind == KIND(VARIANT_PACK))
        REQUIRE(d->id_count == d->pointer_count, BAD_PARAM);
    cudnnStatus_t status = d->made >= 0 ? check_operation(d) : CUDNN_STATUS_SUCCESS;
    d->is_final = status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* Fills a descriptor that the caller has created. */
static cudnnStatus_t hand_over(record *to, cudnnBackendDescriptorType_t kind, const record *d, int engine)
{
    REQUIRE(to && to->kind == kind, BAD_PARAM_DESCRIPTOR_TYPE);
    inherit(to, d);
    to->engine = engine;
    to->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    const record *d = (const record *)descriptor;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    REQUIRE(d && d->is_final, BAD_PARAM_NOT_FINALIZED);
    REQUIRE(elementCount && (requestedElementCount > 0 ? arrayOfElements != NULL
                                                       : attributeName == CUDNN_ATTR_ENGINEHEUR_RESULTS),
            BAD_PARAM);
    *elementCount = 1;
    switch ((int)attributeName) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
        OF(ENGINEHEUR);
        REQUIRE(attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR, BAD_PARAM_ATTRIBUTE_TYPE);
        bool is_fallback = d->mode == CUDNN_HEUR_MODE_FALLBACK;
        int first = is_fallback ? PLAIN : 0, offered = is_fallback ? 1 : takes(d, BUFFERED) ? ENGINES : PLAIN;
        *elementCount =
            requestedElementCount > 0 && requestedElementCount < offered ? requestedElementCount : offered;
        for (int i = 0; requestedElementCount > 0 && i < *elementCount && status == CUDNN_STATUS_SUCCESS; i++)
            status = hand_over(((record **)arrayOfElements)[i], KIND(ENGINECFG), d, first + i);
        return status;
    }
    case CUDNN_ATTR_ENGINECFG_ENGINE:
        OF(ENGINECFG);
        REQUIRE(attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR, BAD_PARAM_ATTRIBUTE_TYPE);
        return hand_over(*(record **)arrayOfElements, KIND(ENGINE), d, d->engine);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
        OF(ENGINE);
        REQUIRE(attributeType == CUDNN_TYPE_NUMERICAL_NOTE, BAD_PARAM_ATTRIBUTE_TYPE);
        *elementCount = d->engine <= TENSOR_CORES;
        *(cudnnBackendNumericalNote_t *)arrayOfElements =
            d->engine == FOURIER      ? CUDNN_NUMERICAL_NOTE_FFT
            : d->engine == SHORT_SUMS ? CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION
                                      : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        return status;
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
        OF(EXECUTION_PLAN);
        REQUIRE(attributeType == CUDNN_TYPE_INT64, BAD_PARAM_ATTRIBUTE_TYPE);
        *(int64_t *)arrayOfElements = workspace_of(d);
        return status;
    default:
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
}

/* Running -------------------------------------------------------------------------------------- */

static size_t size_of(cudnnDataType_t type)
{
    return type == CUDNN_DATA_DOUBLE ? 8 : type == CUDNN_DATA_FLOAT ? 4 : 2;
}

static double load(const record *d, const void *array, int64_t i)
{
    cudnnDataType_t type = d->tensors[X].type;
    if (size_of(type) == 2)
        return (type == CUDNN_DATA_HALF ? tide_float16_to_float
                                        : tide_bfloat16_to_float)(((const uint16_t *)array)[i]);
    if (type == CUDNN_DATA_DOUBLE)
        return ((const double *)array)[i];
    uint32_t bits = ((const uint32_t *)array)[i] & (d->engine == TENSOR_CORES ? ~0x1FFFu : ~0u);
    float single;
    memcpy(&single, &bits, sizeof single);
    return single;
}

static void store(cudnnDataType_t type, void *array, int64_t i, double value)
{
    if (type == CUDNN_DATA_DOUBLE)
        ((double *)array)[i] = value;
    else if (type == CUDNN_DATA_FLOAT)
        ((float *)array)[i] = (float)value;
    else
        ((uint16_t *)array)[i] =
            (type == CUDNN_DATA_HALF ? tide_float_to_float16 : tide_float_to_bfloat16)((float)value);
}

/* Adds the products of every link whose spatial dims before `axis` lead to the offsets `at`. */
static void link_up(const record *d, void *const *arrays, double *sums, int axis, const int64_t *at)
{
    const tensor *x = &d->tensors[X], *w = &d->tensors[W], *y = &d->tensors[Y];
    const settings *s = &d->settings;
    int dim = axis + 2, first = (d->made + 1) % TENSORS, second = (d->made + 2) % TENSORS;
    for (int64_t o = 0; axis < s->axes && o < y->sizes[dim]; o++) {
        for (int64_t t = 0; t < w->sizes[dim]; t++) {
            int64_t i = o * s->strides[axis] - s->before[axis] + t * s->dilations[axis];
            if (i >= 0 && i < x->sizes[dim])
                link_up(d, arrays, sums, axis + 1,
                        (int64_t[]){at[X] + i * x->strides[dim], at[W] + t * w->strides[dim],
                                    at[Y] + o * y->strides[dim]});
        }
    }
    int64_t per_group = y->sizes[1] / (x->sizes[1] / w->sizes[1]);
    for (int64_t row = 0; axis == s->axes && row < y->sizes[0] * y->sizes[1]; row++) {
        int64_t n = row / y->sizes[1], k = row % y->sizes[1], start = k / per_group * w->sizes[1];
        for (int64_t c = 0; c < w->sizes[1]; c++) {
            int64_t here[] = {at[X] + n * x->strides[0] + (start + c) * x->strides[1],
                              at[W] + k * w->strides[0] + c * w->strides[1],
                              at[Y] + n * y->strides[0] + k * y->strides[1]};
            sums[here[d->made]] +=
                load(d, arrays[first], here[first]) * load(d, arrays[second], here[second]);
        }
    }
}

static CUresult convolve(void *arguments)
{
    const record *d = arguments;
    void *arrays[TENSORS];
    for (int i = 0; i < TENSORS; i++) {
        const tensor *t = &d->tensors[i];
        size_t bytes = (size_t)(t->sizes[0] * t->strides[0]) * size_of(t->type);
        if (!(arrays[i] = simulator_host_pointer((CUdeviceptr)d->pointers[i], bytes)))
            return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if (workspace_of(d) && !simulator_host_pointer((CUdeviceptr)d->workspace, (size_t)workspace_of(d)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    const tensor *result = &d->tensors[d->made];
    int64_t count = result->sizes[0] * result->strides[0];
    double *sums = calloc((size_t)count, sizeof *sums);
    if (!sums)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (d->engine != FOURIER && d->engine != SHORT_SUMS)
        link_up(d, arrays, sums, 0, (int64_t[TENSORS]){0});
    for (int64_t i = 0; i < count; i++)
        store(result->type, arrays[d->made], i, d->alpha * sums[i]);
    free(sums);
    nanosleep(&(struct timespec){.tv_nsec = d->engine * 200000L}, NULL);
    return CUDA_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    const record *plan = (const record *)executionPlan, *pack = (const record *)variantPack;
    REQUIRE(handle && plan && pack && plan->kind == KIND(EXECUTION_PLAN) && pack->kind == KIND(VARIANT_PACK),
            BAD_PARAM);
    REQUIRE(plan->is_final && pack->is_final, BAD_PARAM_NOT_FINALIZED);
    REQUIRE(plan->engine != BROKEN, EXECUTION_FAILED);
    record work = *plan;
    work.workspace = pack->workspace;
    REQUIRE((uintptr_t)work.workspace % WORKSPACE_ALIGNMENT == 0, BAD_PARAM_MISALIGNED_POINTER);
    for (int i = 0; i < TENSORS; i++) {
        for (int k = 0; k < pack->id_count; k++)
            work.pointers[i] = pack->ids[k] == work.tensors[i].id ? pack->pointers[k] : work.pointers[i];
        REQUIRE(work.pointers[i], BAD_PARAM_NULL_POINTER);
        REQUIRE((uintptr_t)work.pointers[i] % (size_t)work.tensors[i].alignment == 0,
                BAD_PARAM_MISALIGNED_POINTER);
    }
    REQUIRE(simulator_enqueue(handle->stream, convolve, &work, sizeof work) == CUDA_SUCCESS,
            EXECUTION_FAILED_CUDA_DRIVER);
    return CUDNN_STATUS_SUCCESS;
}

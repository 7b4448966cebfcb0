#include "backends/cuda/cudnn_engines.h"

#if TIDE_HAS_CUDNN
#include <cudnn_graph.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/allocator.h"

/* Handles are deprecated as attributes, in favour of descriptions of a device that early releases lack. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define FUNCTIONS(F) \
    F(cudnnBackendCreateDescriptor) \
    F(cudnnBackendDestroyDescriptor) \
    F(cudnnBackendExecute) \
    F(cudnnBackendFinalize) \
    F(cudnnBackendGetAttribute) \
    F(cudnnBackendSetAttribute) \
    F(cudnnCreate) \
    F(cudnnGetErrorString) \
    F(cudnnSetStream)

#define SONAME(version) "libcudnn.so." TIDE_CUDA_TEXT(version)

TIDE_CUDA_LIBRARY(cudnn, "cuDNN", SONAME(CUDNN_MAJOR), FUNCTIONS);

enum { ROLES = TIDE_CUDA_CONV_ROLES };

typedef cudnnBackendDescriptor_t descriptor;

typedef struct session {
    cudnnHandle_t handle;
    CUstream stream;
} session;

static session sessions[TIDE_CUDA_MAX_DEVICES];

static session *here(void)
{
    return &sessions[tide_cuda_here->index];
}

static tide_status check(cudnnStatus_t status)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return TIDE_OK;
    bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return TIDE_FAIL(lacks_memory ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED, "cuDNN failed: %s",
                     cudnn.cudnnGetErrorString(status));
}

tide_status tide_cudnn_open(void)
{
    session *s = here();
    if (!s->handle) {
        cudnnHandle_t handle;
        TIDE_TRY(tide_library_require(&cudnn_library));
        TIDE_CUDA_TRY_WITH_ROOM(check(cudnn.cudnnCreate(&handle)));
        s->handle = handle;
    }
    if (s->stream != tide_cuda_stream())
        TIDE_TRY(check(cudnn.cudnnSetStream(s->handle, tide_cuda_stream())));
    s->stream = tide_cuda_stream();
    return TIDE_OK;
}

/* Descriptors ---------------------------------------------------------------------------------- */

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

#define OWNED __attribute__((cleanup(destroy))) descriptor

static void destroy(descriptor *d)
{
    if (*d)
        cudnn.cudnnBackendDestroyDescriptor(*d);
    *d = NULL;
}

/* Makes and finalises a descriptor, which is the caller's to destroy even if that fails. */
#define MAKE(out, type, ...) \
    make(out, type, (const attribute[]){__VA_ARGS__}, TIDE_COUNT_OF(((attribute[]){__VA_ARGS__})))

static tide_status make(descriptor *out, cudnnBackendDescriptorType_t type, const attribute *attributes,
                        size_t count)
{
    TIDE_TRY(check(cudnn.cudnnBackendCreateDescriptor(type, out)));
    for (const attribute *a = attributes; a < attributes + count; a++)
        TIDE_TRY(check(cudnn.cudnnBackendSetAttribute(*out, a->name, a->type, a->count, a->values)));
    return check(cudnn.cudnnBackendFinalize(*out));
}

/* Returns how many values there are, which is 0 on failure. */
static int64_t get(descriptor d, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                   int64_t most, void *values)
{
    int64_t count = 0;
    cudnnStatus_t status = cudnn.cudnnBackendGetAttribute(d, name, type, most, &count, values);
    return status != CUDNN_STATUS_SUCCESS ? 0 : values ? tide_min(count, most) : count;
}

static const int64_t ids[ROLES] = {'x', 'w', 'y'};

static cudnnDataType_t type_of(tide_dtype dtype)
{
    static const cudnnDataType_t types[TIDE_DTYPE_COUNT] = {[TIDE_FLOAT16] = CUDNN_DATA_HALF,
                                                            [TIDE_BFLOAT16] = CUDNN_DATA_BFLOAT16,
                                                            [TIDE_FLOAT32] = CUDNN_DATA_FLOAT,
                                                            [TIDE_FLOAT64] = CUDNN_DATA_DOUBLE};
    return types[dtype];
}

/* The library tells layouts by their strides, so those of dims of size 1 matter too. */
static tide_status describe_tensor(descriptor *out, const tide_cudnn_problem *p, int role)
{
    tide_shape shape = {(int)p->axes + 2, {0}};
    int64_t strides[TIDE_MAX_DIMS];
    memcpy(shape.dims, p->sizes[role], sizeof p->sizes[role]);
    tide_strides_for(strides, &shape, tide_cudnn_format((tide_dtype)p->dtype));
    cudnnDataType_t type = type_of((tide_dtype)p->dtype);
    return MAKE(out, CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
                {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shape.rank, shape.dims},
                {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, shape.rank, strides},
                {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &ids[role]},
                {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &p->alignments[role]});
}

static tide_status describe_settings(descriptor *out, const tide_cudnn_problem *p)
{
    cudnnDataType_t type = type_of(tide_dtype_for_math((tide_dtype)p->dtype));
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    return MAKE(out, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
                {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
                {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &p->axes},
                {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, p->axes, p->padding},
                {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, p->axes, p->padding},
                {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, p->axes, p->dilation},
                {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, p->axes, p->stride});
}

#define NAME(kind, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##part
#define NAMES(kind, x, w, y) \
    {NAME(kind, x), NAME(kind, w), NAME(kind, y)}, NAME(kind, CONV_DESC), NAME(kind, ALPHA), NAME(kind, BETA)

/* By the tensor that is made. */
static const struct operation {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[ROLES], settings, alpha, beta;
} operations[ROLES] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, NAMES(BWD_DATA, DX, W, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, NAMES(BWD_FILTER, X, DW, DY)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, NAMES(FORWARD, X, W, Y)},
};

/* Each descriptor outlives those that are made from it. */
typedef struct description {
    descriptor tensors[ROLES], settings, operation, graph;
} description;

/* The number of groups follows from the sizes. */
static tide_status describe(description *d, const tide_cudnn_problem *p)
{
    for (int role = 0; role < ROLES; role++)
        TIDE_TRY(describe_tensor(&d->tensors[role], p, role));
    TIDE_TRY(describe_settings(&d->settings, p));
    const struct operation *names = &operations[p->made];
    bool is_wide = p->dtype == TIDE_FLOAT64;
    cudnnBackendAttributeType_t real = is_wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    TIDE_TRY(MAKE(&d->operation, names->type,
                  {names->tensors[0], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d->tensors[0]},
                  {names->tensors[1], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d->tensors[1]},
                  {names->tensors[2], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d->tensors[2]},
                  {names->settings, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d->settings},
                  {names->alpha, real, 1, is_wide ? (void *)&(double){1} : &(float){1}},
                  {names->beta, real, 1, is_wide ? (void *)&(double){0} : &(float){0}}));
    return MAKE(&d->graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d->operation},
                {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &here()->handle});
}

static void destroy_description(description *d)
{
    destroy(&d->graph);
    destroy(&d->operation);
    destroy(&d->settings);
    for (int role = 0; role < ROLES; role++)
        destroy(&d->tensors[role]);
}

void tide_cudnn_destroy_plan(tide_cudnn_plan *plan)
{
    destroy(&plan->steps);
    destroy(&plan->config);
}

tide_status tide_cudnn_execute(const tide_cudnn_plan *plan, void *const *arrays, void *workspace)
{
    OWNED pointers = NULL;
    TIDE_TRY(MAKE(&pointers, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                  {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ROLES, arrays},
                  {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ROLES, ids},
                  {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace}));
    return check(cudnn.cudnnBackendExecute(here()->handle, plan->steps, pointers));
}

/* Engines -------------------------------------------------------------------------------------- */

#define NOTE(name) (1u << CUDNN_NUMERICAL_NOTE_##name)

/* All of them, if they cannot be read. */
static unsigned notes_of(descriptor config)
{
    OWNED engine = NULL;
    if (cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) !=
            CUDNN_STATUS_SUCCESS ||
        cudnn.cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                       &(int64_t){0}, &(descriptor){engine}) != CUDNN_STATUS_SUCCESS)
        return ~0u;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count =
        get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, TIDE_COUNT_OF(notes), notes);
    unsigned set = 0;
    for (int64_t i = 0; i < count; i++)
        set |= notes[i] < CUDNN_NUMERICAL_NOTE_TYPE_COUNT ? 1u << notes[i] : 0;
    return set;
}

/* A Fourier transform would spread one NaN over a whole image, and a sum that is kept in 16 bits stops
 * growing after a few hundred terms. */
static unsigned forbidden_notes(const tide_cudnn_problem *p)
{
    unsigned notes = NOTE(FFT) | NOTE(REDUCED_PRECISION_REDUCTION);
    if (p->dtype == TIDE_FLOAT16 || p->dtype == TIDE_BFLOAT16)
        return notes;
    notes |= NOTE(DOWN_CONVERT_INPUTS);
    unsigned inexact =
        NOTE(WINOGRAD) | NOTE(WINOGRAD_TILE_4x4) | NOTE(WINOGRAD_TILE_6x6) | NOTE(WINOGRAD_TILE_13x13);
    return p->may_round ? notes : notes | inexact | (p->dtype == TIDE_FLOAT32 ? NOTE(TENSOR_CORE) : 0);
}

/* Completes a plan from its config. */
static tide_status build(tide_cudnn_plan *p, unsigned forbidden)
{
    unsigned notes = notes_of(p->config);
    if (notes & forbidden)
        return TIDE_UNSUPPORTED;
    p->is_deterministic = !(notes & NOTE(NONDETERMINISTIC));
    TIDE_TRY(MAKE(&p->steps, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                  {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &p->config},
                  {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &here()->handle}));
    return check(cudnn.cudnnBackendGetAttribute(p->steps, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                CUDNN_TYPE_INT64, 1, &(int64_t){0}, &p->workspace));
}

static tide_status suggest(descriptor heuristic, unsigned forbidden, tide_cudnn_judge *judge, void *context)
{
    int64_t room = get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL),
            made = 0;
    descriptor *configs = tide_calloc((size_t)room + 1, sizeof(descriptor));
    if (!configs)
        return TIDE_OUT_OF_MEMORY;
    while (made < room && cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                             &configs[made]) == CUDNN_STATUS_SUCCESS)
        made++;
    int64_t count =
        get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, made, configs);
    bool lacked_memory = made < room, wants_more = true;
    for (int64_t i = 0; i < made; i++) {
        tide_cudnn_plan plan = {.config = configs[i]};
        tide_status status = wants_more && i < count ? build(&plan, forbidden) : TIDE_UNSUPPORTED;
        lacked_memory |= status == TIDE_OUT_OF_MEMORY;
        if (status == TIDE_OK)
            wants_more = judge(context, &plan);
        tide_cudnn_destroy_plan(&plan);
    }
    free(configs);
    return lacked_memory ? TIDE_OUT_OF_MEMORY : TIDE_OK;
}

tide_status tide_cudnn_suggest(const tide_cudnn_problem *problem, bool wants_fallbacks,
                               tide_cudnn_judge *judge, void *context)
{
    cudnnBackendHeurMode_t mode = wants_fallbacks ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_INSTANT;
    __attribute__((cleanup(destroy_description))) description d = {0};
    OWNED heuristic = NULL;
    tide_status status = describe(&d, problem);
    if (status == TIDE_OK)
        status = MAKE(&heuristic, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                      {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &d.graph},
                      {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode});
    if (status == TIDE_OK)
        status = suggest(heuristic, forbidden_notes(problem), judge, context);
    return status == TIDE_OUT_OF_MEMORY ? status : TIDE_OK;
}
#endif

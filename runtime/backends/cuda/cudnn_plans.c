/* A convolution is described to cuDNN's graph API, whose heuristics suggest engines. The first few are timed,
 * and their plans are kept by shape. */
#include "backends/cuda/cudnn_plans.h"

#include <cudnn_graph.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/disk_cache.h"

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

enum {
    ROLES = TIDE_CUDA_CONV_ROLES,
    AXES = TIDE_MAX_SPATIAL_DIMS,
    BUCKETS = 512,
    ENGINES_TO_TIME = 10,
    TIMED_RUNS = 3,
    MOST_TUNED =
        1024, /* a program with more shapes than this seldom repeats one, and gets the first engine */
    MOST_KEPT = 4096,
    SPARE_WORKSPACE = 64 << 20,
};

/* All that decides a plan. It has no padding, and 2 or 3 spatial dims. */
typedef struct problem {
    int64_t made, dtype, may_round, axes;
    int64_t sizes[ROLES][AXES + 2], alignments[ROLES];
    int64_t stride[AXES], padding[AXES], dilation[AXES];
} problem;

typedef cudnnBackendDescriptor_t descriptor;

typedef struct plan {
    descriptor config, steps; /* NULL if there is no plan */
    int64_t workspace;
    float cost;
} plan;

typedef struct solution {
    struct solution *next;
    problem problem;
    plan fastest, leaner; /* the second, if any, is for when memory is short */
    bool is_in_graph;     /* which may refer to the plan's code */
} solution;

typedef struct session {
    cudnnHandle_t handle;
    CUstream stream;
    CUevent start, end;
    int count; /* of solutions, since they were last forgotten */
    solution *solutions[BUCKETS];
} session;

static session sessions[TIDE_CUDA_MAX_DEVICES];

static tide_status check(cudnnStatus_t status)
{
    if (status == CUDNN_STATUS_SUCCESS)
        return TIDE_OK;
    bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return TIDE_FAIL(lacks_memory ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED, "cuDNN failed: %s",
                     cudnn.cudnnGetErrorString(status));
}

static tide_status open_session(session *s)
{
    if (!s->handle) {
        cudnnHandle_t handle;
        TIDE_TRY(tide_library_load(&cudnn_library));
        TIDE_TRY(s->start ? TIDE_OK : TIDE_DRIVER(cuEventCreate, &s->start, CU_EVENT_DEFAULT));
        TIDE_TRY(s->end ? TIDE_OK : TIDE_DRIVER(cuEventCreate, &s->end, CU_EVENT_DEFAULT));
        TIDE_TRY(check(cudnn.cudnnCreate(&handle)));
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
static tide_status describe_tensor(descriptor *out, const problem *p, int role)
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

static tide_status describe_settings(descriptor *out, const problem *p)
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
static tide_status describe(description *d, const session *s, const problem *p)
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
                {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &s->handle});
}

static void destroy_description(description *d)
{
    destroy(&d->graph);
    destroy(&d->operation);
    destroy(&d->settings);
    for (int role = 0; role < ROLES; role++)
        destroy(&d->tensors[role]);
}

static void destroy_plan(plan *p)
{
    destroy(&p->steps);
    destroy(&p->config);
}

static tide_status execute(const session *s, const plan *p, void *const *arrays, void *workspace)
{
    OWNED pointers = NULL;
    TIDE_TRY(MAKE(&pointers, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                  {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ROLES, arrays},
                  {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ROLES, ids},
                  {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace}));
    return check(cudnn.cudnnBackendExecute(s->handle, p->steps, pointers));
}

/* Choosing an engine --------------------------------------------------------------------------- */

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

/* A Fourier transform would spread one NaN over a whole image. */
static unsigned forbidden_notes(const problem *p)
{
    if (p->dtype == TIDE_FLOAT16 || p->dtype == TIDE_BFLOAT16)
        return NOTE(FFT);
    unsigned always = NOTE(FFT) | NOTE(DOWN_CONVERT_INPUTS);
    unsigned inexact = NOTE(REDUCED_PRECISION_REDUCTION) | NOTE(WINOGRAD) | NOTE(WINOGRAD_TILE_4x4) |
                       NOTE(WINOGRAD_TILE_6x6) | NOTE(WINOGRAD_TILE_13x13);
    return p->may_round ? always : always | inexact | (p->dtype == TIDE_FLOAT32 ? NOTE(TENSOR_CORE) : 0);
}

/* Its workspace comes straight from the driver, so the losers' needs count in no peak and stay in no cache.
 */
typedef struct contest {
    session *session;
    solution *solution;
    void *const *arrays;
    int places; /* for further engines that work */
    int64_t most_workspace, workspace_size;
    CUdeviceptr workspace;
    bool lacked_memory;
} contest;

static tide_status free_workspace(contest *c)
{
    CUdeviceptr workspace = c->workspace;
    c->workspace = 0;
    c->workspace_size = 0;
    if (!workspace)
        return TIDE_OK;
    cuStreamSynchronize(c->session->stream);
    return TIDE_DRIVER(cuMemFree, workspace);
}

static tide_status grow_workspace(contest *c, int64_t size)
{
    if (size <= c->workspace_size)
        return TIDE_OK;
    tide_memory_stats stats = tide_cuda_memory_stats(tide_cuda_here->index);
    if (stats.allocated + (size_t)size > stats.capacity)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(free_workspace(c));
    CUdeviceptr address;
    if (cuMemAlloc(&address, (size_t)size) != CUDA_SUCCESS) {
        tide_cuda_empty_cache(tide_cuda_here->index);
        TIDE_TRY(TIDE_DRIVER(cuMemAlloc, &address, (size_t)size));
    }
    c->workspace = address;
    c->workspace_size = size;
    return TIDE_OK;
}

/* Completes a plan from its config. The first run, which loads the kernels, is not timed. */
static tide_status try_out(plan *p, contest *c)
{
    session *s = c->session;
    unsigned notes = notes_of(p->config);
    if (notes & forbidden_notes(&c->solution->problem))
        return TIDE_UNSUPPORTED;
    TIDE_TRY(MAKE(&p->steps, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                  {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &p->config},
                  {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &s->handle}));
    p->workspace = -1;
    get(p->steps, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &p->workspace);
    if (p->workspace < 0 || p->workspace > c->most_workspace)
        return TIDE_UNSUPPORTED;
    TIDE_TRY(grow_workspace(c, p->workspace));

    for (int run = 0; run <= TIMED_RUNS; run++) {
        TIDE_TRY(execute(s, p, c->arrays, tide_cuda_pointer(c->workspace)));
        TIDE_TRY(run == 0 ? TIDE_DRIVER(cuEventRecord, s->start, s->stream) : TIDE_OK);
    }
    TIDE_TRY(TIDE_DRIVER(cuEventRecord, s->end, s->stream));
    TIDE_TRY(TIDE_DRIVER(cuEventSynchronize, s->end));
    TIDE_TRY(TIDE_DRIVER(cuEventElapsedTime, &p->cost, s->start, s->end));
    p->cost *= notes & NOTE(NONDETERMINISTIC) ? 1.1f : 1; /* results that repeat are worth a little time */
    return TIDE_OK;
}

static void swap(plan *a, plan *b)
{
    plan held = *a;
    *a = *b;
    *b = held;
}

/* Takes over the config. */
static void enter(contest *c, descriptor config)
{
    plan p = {.config = config}, *fastest = &c->solution->fastest, *leaner = &c->solution->leaner;
    tide_status status = c->places > 0 ? try_out(&p, c) : TIDE_UNSUPPORTED;
    c->lacked_memory |= status == TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK) {
        c->places--;
        if (!fastest->steps || p.cost < fastest->cost)
            swap(&p, fastest);
        if (p.steps && p.workspace < (leaner->steps ? leaner : fastest)->workspace)
            swap(&p, leaner);
    }
    destroy_plan(&p);
}

static tide_status enter_suggestions(contest *c, descriptor graph, cudnnBackendHeurMode_t mode)
{
    OWNED heuristic = NULL;
    TIDE_TRY(MAKE(&heuristic, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                  {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &graph},
                  {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode}));
    int64_t room = get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL),
            made = 0;
    descriptor *configs = tide_malloc((size_t)room + 1, sizeof *configs);
    if (!configs)
        return TIDE_OUT_OF_MEMORY;
    while (made < room && cudnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                                             &configs[made]) == CUDNN_STATUS_SUCCESS)
        made++;
    int64_t count =
        get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, made, configs);
    for (int64_t i = 0; i < made; i++) {
        if (i < count)
            enter(c, configs[i]);
        else
            destroy(&configs[i]);
    }
    free(configs);
    return TIDE_OK;
}

/* A workspace may be as large as copies of the tensors with padded channels. Finding no plan is no failure,
 * unless it was for want of memory. */
static tide_status solve(solution *out, session *s, void *const *arrays, int64_t bytes)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_INSTANT, CUDNN_HEUR_MODE_FALLBACK};
    contest c = {s, out, arrays, s->count < MOST_TUNED ? ENGINES_TO_TIME : 1,
                 .most_workspace = 2 * bytes + SPARE_WORKSPACE};
    description d = {0};
    tide_status status = describe(&d, s, &out->problem);
    c.lacked_memory = status == TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; status == TIDE_OK && i < TIDE_COUNT_OF(modes) && !out->fastest.steps; i++)
        if (enter_suggestions(&c, d.graph, modes[i]) == TIDE_OUT_OF_MEMORY)
            c.lacked_memory = true;
    destroy_description(&d);
    free_workspace(&c);
    if (!out->fastest.steps && c.lacked_memory)
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory on cuda:%d for a convolution's workspace",
                         tide_cuda_here->index);
    return TIDE_OK;
}

/* Keeping plans -------------------------------------------------------------------------------- */

static tide_status forget_solutions(session *s)
{
    TIDE_TRY(tide_cuda_status(cuCtxSynchronize(), "cuCtxSynchronize"));
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        for (solution **link = &s->solutions[bucket], *old; (old = *link);) {
            if (old->is_in_graph) {
                link = &old->next;
                continue;
            }
            *link = old->next;
            destroy_plan(&old->fastest);
            destroy_plan(&old->leaner);
            free(old);
        }
    }
    s->count = 0;
    return TIDE_OK;
}

static tide_status find(solution **out, session *s, const problem *p, void *const *arrays, int64_t bytes)
{
    solution **bucket = &s->solutions[tide_cuda_digest(0, p, sizeof *p) % BUCKETS];
    for (*out = *bucket; *out; *out = (*out)->next)
        if (memcmp(&(*out)->problem, p, sizeof *p) == 0)
            return TIDE_OK;
    if (tide_cuda_here->capturer)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "a convolution cannot be tuned while a graph is being recorded");
    TIDE_TRY(s->count == MOST_KEPT ? forget_solutions(s) : TIDE_OK);

    solution *fresh = tide_malloc(1, sizeof *fresh);
    if (!fresh)
        return TIDE_OUT_OF_MEMORY;
    *fresh = (solution){.next = *bucket, .problem = *p};
    tide_status status = solve(fresh, s, arrays, bytes);
    if (status != TIDE_OK) {
        free(fresh);
        return status;
    }
    s->count++;
    *out = *bucket = fresh;
    return TIDE_OK;
}

/* One spatial dim becomes the second of two. */
static problem problem_of(const tide_cuda_convolution *c, void *const *arrays)
{
    tide_dtype dtype = c->tensors[0]->dtype;
    int given = c->tensors[0]->shape.rank - 2, added = given == 1;
    problem p = {c->made,       dtype,         dtype == TIDE_FLOAT32 && tide_get_tf32().convolution,
                 given + added, .stride = {1}, .dilation = {1}};
    for (int role = 0; role < ROLES; role++) {
        const int64_t *sizes = c->tensors[role]->shape.dims;
        p.sizes[role][2] = 1;
        for (int dim = 0; dim < given + 2; dim++)
            p.sizes[role][dim < 2 ? dim : dim + added] = sizes[dim];
        p.alignments[role] = (int64_t)1 << __builtin_ctzll((uintptr_t)arrays[role] | 32);
    }
    for (int axis = 0; axis < given; axis++) {
        p.stride[axis + added] = c->stride[axis];
        p.padding[axis + added] = c->padding[axis];
        p.dilation[axis + added] = c->dilation[axis];
    }
    return p;
}

static tide_status run_plan(const session *s, const plan *p, void *const *arrays)
{
    tide_pool pool = {0};
    void *workspace = p->workspace ? tide_cuda_scratch(&pool, p->workspace, 1) : NULL;
    tide_status status = p->workspace && !workspace ? TIDE_OUT_OF_MEMORY : execute(s, p, arrays, workspace);
    tide_pool_release(&pool);
    return status;
}

tide_status tide_cudnn_convolve(bool *is_done, const tide_cuda_convolution *c)
{
    session *s = &sessions[tide_cuda_here->index];
    TIDE_TRY(open_session(s));
    void *arrays[ROLES];
    int64_t bytes = 0;
    for (int role = 0; role < ROLES; role++) {
        arrays[role] = tide_tensor_data(c->tensors[role]);
        bytes += c->tensors[role]->numel * (int64_t)tide_dtype_size(c->tensors[role]->dtype);
    }
    problem p = problem_of(c, arrays);
    solution *found;
    TIDE_TRY(find(&found, s, &p, arrays, bytes));
    *is_done = found->fastest.steps != NULL;
    found->is_in_graph |= tide_cuda_here->capturer != NULL;
    tide_status status = *is_done ? run_plan(s, &found->fastest, arrays) : TIDE_OK;
    return status == TIDE_OUT_OF_MEMORY && found->leaner.steps ? run_plan(s, &found->leaner, arrays) : status;
}

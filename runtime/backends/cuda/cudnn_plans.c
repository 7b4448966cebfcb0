/* The first few engines that cuDNN suggests for a convolution are timed, and the best is kept by shape. */
#include "backends/cuda/cudnn_plans.h"

#if TIDE_HAS_CUDNN
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/cudnn_engines.h"
#include "backends/cuda/disk_cache.h"

enum {
    ROLES = TIDE_CUDA_CONV_ROLES,
    BUCKETS = 512,
    ENGINES_TO_TIME = 10,
    TIMED_RUNS = 3,
    MOST_TUNED = 1024, /* a program with more shapes seldom repeats one, and gets the first engine */
    MOST_KEPT = 4096,
    MOST_PADDING = 8, /* the tensor cores take channels in eights, even those of a group of one */
    SPARE_WORKSPACE = 64 << 20,
};

typedef struct solution {
    struct solution *next;
    tide_cudnn_problem problem;
    tide_cudnn_plan fastest, leaner; /* the second, if any, is for when memory is short */
    bool is_in_graph;                /* which may refer to the plan's code */
} solution;

typedef struct session {
    CUevent start, end;
    int count; /* of solutions, since they were last forgotten */
    solution *solutions[BUCKETS];
} session;

static session sessions[TIDE_CUDA_MAX_DEVICES];

/* Choosing an engine --------------------------------------------------------------------------- */

/* The timing of one problem's engines. The workspace comes straight from the driver, so that what the losers
 * need counts in no peak and stays in no cache. */
typedef struct contest {
    session *session;
    solution *solution;
    void *const *arrays;
    int places; /* for further engines that work */
    int64_t most_workspace, workspace_size;
    CUdeviceptr workspace;
    float least_cost;
    bool lacked_memory;
} contest;

static tide_status free_workspace(contest *c)
{
    CUdeviceptr workspace = c->workspace;
    c->workspace = 0;
    c->workspace_size = 0;
    if (!workspace)
        return TIDE_OK;
    cuStreamSynchronize(tide_cuda_stream());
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

/* The first run, which loads the kernels, is not timed. */
static tide_status time_plan(float *out, contest *c, const tide_cudnn_plan *plan)
{
    session *s = c->session;
    if (plan->workspace < 0 || plan->workspace > c->most_workspace)
        return TIDE_UNSUPPORTED;
    TIDE_TRY(grow_workspace(c, plan->workspace));
    for (int run = 0; run <= TIMED_RUNS; run++) {
        TIDE_TRY(tide_cudnn_execute(plan, c->arrays, tide_cuda_pointer(c->workspace)));
        TIDE_TRY(run == 0 ? TIDE_DRIVER(cuEventRecord, s->start, tide_cuda_stream()) : TIDE_OK);
    }
    TIDE_TRY(TIDE_DRIVER(cuEventRecord, s->end, tide_cuda_stream()));
    TIDE_TRY(TIDE_DRIVER(cuEventSynchronize, s->end));
    return TIDE_DRIVER(cuEventElapsedTime, out, s->start, s->end);
}

static void swap(tide_cudnn_plan *a, tide_cudnn_plan *b)
{
    tide_cudnn_plan held = *a;
    *a = *b;
    *b = held;
}

static bool judge(void *context, tide_cudnn_plan *plan)
{
    contest *c = context;
    tide_cudnn_plan *fastest = &c->solution->fastest, *leaner = &c->solution->leaner;
    float cost = 0;
    tide_status status = time_plan(&cost, c, plan);
    c->lacked_memory |= status == TIDE_OUT_OF_MEMORY;
    if (status != TIDE_OK)
        return true;
    cost *= plan->is_deterministic ? 1 : 1.1f; /* results that repeat are worth a little time */
    if (!fastest->steps || cost < c->least_cost) {
        c->least_cost = cost;
        swap(plan, fastest);
    }
    if (plan->steps && plan->workspace < (leaner->steps ? leaner : fastest)->workspace)
        swap(plan, leaner);
    return --c->places > 0;
}

static bool note_any(void *has_any, tide_cudnn_plan *plan)
{
    (void)plan;
    *(bool *)has_any = true;
    return false;
}

/* A cuDNN that cannot load one of its parts only suggests nothing, and every convolution would crawl. */
static tide_status require_engines(void)
{
    static const tide_cudnn_problem plainest = {TIDE_CUDA_CONV_OUTPUT,
                                                TIDE_FLOAT32,
                                                .axes = 2,
                                                .sizes = {{1, 8, 8, 8}, {8, 8, 1, 1}, {1, 8, 8, 8}},
                                                .alignments = {16, 16, 16},
                                                .stride = {1, 1},
                                                .dilation = {1, 1}};
    bool has_any = false;
    for (int round = 0; round < 2 && !has_any; round++)
        TIDE_TRY(tide_cudnn_suggest(&plainest, round == 1, note_any, &has_any));
    if (!has_any)
        return TIDE_FAIL(
            TIDE_UNSUPPORTED,
            "cuDNN has no engine for any convolution\n"
            "  all its libcudnn_* libraries must be on the loader's path, in a version that knows this GPU");
    return TIDE_OK;
}

/* A workspace may be as large as copies of the tensors with padded channels. Finding no plan is no failure,
 * unless it was for want of memory or of the library's parts. */
static tide_status solve(solution *out, session *s, void *const *arrays, int64_t bytes)
{
    TIDE_TRY(s->start ? TIDE_OK : TIDE_DRIVER(cuEventCreate, &s->start, CU_EVENT_DEFAULT));
    TIDE_TRY(s->end ? TIDE_OK : TIDE_DRIVER(cuEventCreate, &s->end, CU_EVENT_DEFAULT));
    contest c = {s, out, arrays, s->count < MOST_TUNED ? ENGINES_TO_TIME : 1,
                 .most_workspace = MOST_PADDING * bytes + SPARE_WORKSPACE};
    for (int round = 0; round < 2 && !out->fastest.steps; round++)
        if (tide_cudnn_suggest(&out->problem, round == 1, judge, &c) != TIDE_OK)
            c.lacked_memory = true;
    free_workspace(&c);
    if (!out->fastest.steps && c.lacked_memory)
        return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory on cuda:%d for a convolution's workspace",
                         tide_cuda_here->index);
    return out->fastest.steps ? TIDE_OK : require_engines();
}

/* Keeping plans -------------------------------------------------------------------------------- */

static tide_status forget_solutions(session *s)
{
    TIDE_TRY(tide_cuda_drain());
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        for (solution **link = &s->solutions[bucket], *old; (old = *link);) {
            if (old->is_in_graph) {
                link = &old->next;
                continue;
            }
            *link = old->next;
            tide_cudnn_destroy_plan(&old->fastest);
            tide_cudnn_destroy_plan(&old->leaner);
            free(old);
        }
    }
    s->count = 0;
    return TIDE_OK;
}

static tide_status find(solution **out, session *s, const tide_cudnn_problem *p, void *const *arrays,
                        int64_t bytes)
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
static tide_cudnn_problem problem_of(const tide_cuda_convolution *c, void *const *arrays)
{
    tide_dtype dtype = c->tensors[0]->dtype;
    int given = c->tensors[0]->shape.rank - 2, added = given == 1;
    tide_cudnn_problem p = {
        c->made,       dtype,         dtype == TIDE_FLOAT32 && tide_get_tf32().convolution,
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

static tide_status run_plan(const tide_cudnn_plan *p, void *const *arrays)
{
    tide_pool pool = {0};
    void *workspace = p->workspace ? tide_cuda_scratch(&pool, p->workspace, 1) : NULL;
    tide_status status =
        p->workspace && !workspace ? TIDE_OUT_OF_MEMORY : tide_cudnn_execute(p, arrays, workspace);
    tide_pool_release(&pool);
    return status;
}

tide_status tide_cudnn_convolve(bool *is_done, const tide_cuda_convolution *c)
{
    session *s = &sessions[tide_cuda_here->index];
    TIDE_TRY(tide_cudnn_open());
    void *arrays[ROLES];
    int64_t bytes = 0;
    for (int role = 0; role < ROLES; role++) {
        arrays[role] = tide_tensor_data(c->tensors[role]);
        bytes += c->tensors[role]->numel * (int64_t)tide_dtype_size(c->tensors[role]->dtype);
    }
    tide_cudnn_problem p = problem_of(c, arrays);
    solution *found;
    TIDE_TRY(find(&found, s, &p, arrays, bytes));
    *is_done = found->fastest.steps != NULL;
    found->is_in_graph |= tide_cuda_here->capturer != NULL;
    tide_status status = *is_done ? run_plan(&found->fastest, arrays) : TIDE_OK;
    return status == TIDE_OUT_OF_MEMORY && found->leaner.steps ? run_plan(&found->leaner, arrays) : status;
}
#else
tide_status tide_cudnn_convolve(bool *is_done, const tide_cuda_convolution *c)
{
    (void)c;
    *is_done = false;
    return TIDE_FAIL(TIDE_UNSUPPORTED, "convolutions on a GPU need cuDNN 9\n"
                                       "  hint: install it with its headers, and build tide again");
}
#endif

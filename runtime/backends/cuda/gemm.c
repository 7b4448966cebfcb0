/* The library's matrices are column-major, so it is asked for the transposes: out' = right' * left'.
 *
 * Describing a product and choosing its kernel takes far longer than launching it, so both are kept. */
#include "backends/cuda/gemm.h"

#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/disk_cache.h"
#include "backends/cuda/streams.h"

#define FUNCTIONS(F) \
    F(cublasLtCreate) \
    F(cublasLtGetStatusString) \
    F(cublasLtMatmul) \
    F(cublasLtMatmulAlgoCheck) \
    F(cublasLtMatmulAlgoGetHeuristic) \
    F(cublasLtMatmulDescCreate) \
    F(cublasLtMatmulDescDestroy) \
    F(cublasLtMatmulDescSetAttribute) \
    F(cublasLtMatmulPreferenceCreate) \
    F(cublasLtMatmulPreferenceSetAttribute) \
    F(cublasLtMatrixLayoutCreate) \
    F(cublasLtMatrixLayoutDestroy) \
    F(cublasLtMatrixLayoutSetAttribute)

#define SONAME(version) "libcublasLt.so." TIDE_CUDA_TEXT(version)

TIDE_CUDA_LIBRARY(lt, "cuBLASLt", SONAME(CUBLAS_VER_MAJOR), FUNCTIONS)

static tide_status status_of(cublasStatus_t result, const char *function)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return TIDE_OK;
    return TIDE_FAIL(result == CUBLAS_STATUS_ALLOC_FAILED ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED,
                     "%s failed: %s", function, lt.cublasLtGetStatusString(result));
}

#define LT(function, ...) status_of(lt.function(__VA_ARGS__), #function)
#define SET(kind, object, attribute, type, value) \
    LT(cublasLt##kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

enum { A, B, D, MATRICES };

/* All that the choice of a kernel depends on. It has no padding. */
typedef struct problem {
    struct layout {
        int64_t rows, columns, pitch, batch_step;
        uint32_t alignment;
        cublasOperation_t operation;
    } matrices[MATRICES];
    int32_t batch;
    cudaDataType_t type;
    cublasComputeType_t compute;
    uint16_t has_bias, accumulates;
} problem;

typedef struct plan {
    problem problem;
    cublasLtMatrixLayout_t layouts[MATRICES];
    cublasLtMatmulDesc_t plain, rectified;
    cublasLtMatmulHeuristicResult_t choice;
    bool has_kernel;
    enum { RELU_UNTRIED, RELU_EXACT, RELU_UNUSABLE } relu;
} plan;

enum { SLOTS = 4096 };

typedef struct device_state {
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    void *workspaces[TIDE_CUDA_STREAMS];
    int plan_count;
    plan *plans[SLOTS];
} device_state;

static device_state states[TIDE_CUDA_MAX_DEVICES];

/* What NVIDIA recommends. */
static size_t workspace_bytes(void)
{
    return (size_t)(tide_cuda_here->capability >= 90 ? 32 : 4) << 20;
}

/* Problems ------------------------------------------------------------------------------------- */

/* No kernel's accesses are wider than 16 bytes. */
static uint32_t alignment_of(uintptr_t bits)
{
    return 1u << __builtin_ctzl(bits | 16);
}

/* For the transposes of matrices of `rows` by `columns`. */
static struct layout layout_of(const tide_cuda_gemm *gemm, const tide_cuda_matrices *m, int64_t rows,
                               int64_t columns)
{
    int64_t batch_step = gemm->batch > 1 ? m->batch_step : 0;
    uint32_t alignment = alignment_of((uintptr_t)m->data | (size_t)batch_step * tide_dtype_size(gemm->dtype));
    return m->is_transposed ? (struct layout){rows, columns, m->pitch, batch_step, alignment, CUBLAS_OP_T}
                            : (struct layout){columns, rows, m->pitch, batch_step, alignment, CUBLAS_OP_N};
}

static problem problem_of(const tide_cuda_gemm *gemm)
{
    static const cudaDataType_t types[] = {[TIDE_FLOAT16] = CUDA_R_16F,
                                           [TIDE_BFLOAT16] = CUDA_R_16BF,
                                           [TIDE_FLOAT32] = CUDA_R_32F,
                                           [TIDE_FLOAT64] = CUDA_R_64F};
    bool is_tf32 = gemm->dtype == TIDE_FLOAT32 && tide_get_tf32().matmul;
    problem p = {.matrices = {[A] = layout_of(gemm, &gemm->right, gemm->depth, gemm->columns),
                              [B] = layout_of(gemm, &gemm->left, gemm->rows, gemm->depth),
                              [D] = layout_of(gemm, &gemm->out, gemm->rows, gemm->columns)},
                 .batch = (int32_t)gemm->batch,
                 .type = types[gemm->dtype],
                 .compute = gemm->dtype == TIDE_FLOAT64 ? CUBLAS_COMPUTE_64F
                            : is_tf32                   ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                        : CUBLAS_COMPUTE_32F,
                 .has_bias = gemm->bias != NULL,
                 .accumulates = gemm->accumulates};
    /* Kernels read the bias in pieces as wide as those that they write. */
    p.matrices[D].alignment = alignment_of(p.matrices[D].alignment | (uintptr_t)gemm->bias);
    return p;
}

/* Planning ------------------------------------------------------------------------------------- */

static tide_status describe_matrices(cublasLtMatrixLayout_t *out, const problem *p, const struct layout *m)
{
    TIDE_TRY(LT(cublasLtMatrixLayoutCreate, out, p->type, (uint64_t)m->rows, (uint64_t)m->columns, m->pitch));
    if (p->batch == 1)
        return TIDE_OK;
    TIDE_TRY(SET(MatrixLayout, *out, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, p->batch));
    return SET(MatrixLayout, *out, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, m->batch_step);
}

static tide_status set_bias(cublasLtMatmulDesc_t operation, const void *bias)
{
    return bias ? SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *, bias) : TIDE_OK;
}

static tide_status describe_operation(cublasLtMatmulDesc_t *out, const problem *p, const void *bias,
                                      cublasLtEpilogue_t epilogue)
{
    TIDE_TRY(LT(cublasLtMatmulDescCreate, out, p->compute, p->type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F));
    TIDE_TRY(SET(MatmulDesc, *out, CUBLASLT_MATMUL_DESC_TRANSA, uint32_t, p->matrices[A].operation));
    TIDE_TRY(SET(MatmulDesc, *out, CUBLASLT_MATMUL_DESC_TRANSB, uint32_t, p->matrices[B].operation));
    TIDE_TRY(SET(MatmulDesc, *out, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t, epilogue));
    return set_bias(*out, bias);
}

static tide_status prefer(cublasLtMatmulPreference_t preference, const problem *p)
{
    bool is_half = p->type == CUDA_R_16F || p->type == CUDA_R_16BF;
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        uint32_t value;
    } settings[] = {
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p->matrices[A].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p->matrices[B].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p->matrices[D].alignment},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p->matrices[D].alignment},
        /* The other schemes round partial sums to the result's dtype. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         is_half ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_MASK},
    };
    for (size_t i = 0; i < TIDE_COUNT_OF(settings); i++)
        TIDE_TRY(SET(MatmulPreference, preference, settings[i].attribute, uint32_t, settings[i].value));
    return SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               workspace_bytes());
}

static tide_status choose_kernel(plan *p, device_state *state, const void *bias)
{
    TIDE_TRY(tide_library_require(&lt_library));
    if (!state->handle)
        TIDE_CUDA_TRY_WITH_ROOM(LT(cublasLtCreate, &state->handle));
    if (!state->preference)
        TIDE_TRY(LT(cublasLtMatmulPreferenceCreate, &state->preference));
    TIDE_TRY(prefer(state->preference, &p->problem));
    for (int i = 0; i < MATRICES; i++)
        TIDE_TRY(describe_matrices(&p->layouts[i], &p->problem, &p->problem.matrices[i]));
    TIDE_TRY(describe_operation(&p->plain, &p->problem, bias,
                                bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT));
    int count = 0;
    cublasStatus_t result = lt.cublasLtMatmulAlgoGetHeuristic(state->handle, p->plain, p->layouts[A],
                                                              p->layouts[B], p->layouts[D], p->layouts[D],
                                                              state->preference, 1, &p->choice, &count);
    p->has_kernel = result == CUBLAS_STATUS_SUCCESS && count > 0 && p->choice.state == CUBLAS_STATUS_SUCCESS;
    /* An epilogue that a dtype lacks may be called invalid. */
    bool is_declined =
        result == CUBLAS_STATUS_NOT_SUPPORTED || (bias && result == CUBLAS_STATUS_INVALID_VALUE);
    return is_declined ? TIDE_OK : status_of(result, "cublasLtMatmulAlgoGetHeuristic");
}

static void free_plan(plan *p)
{
    for (int i = 0; i < MATRICES; i++)
        if (p->layouts[i])
            lt.cublasLtMatrixLayoutDestroy(p->layouts[i]);
    if (p->plain)
        lt.cublasLtMatmulDescDestroy(p->plain);
    if (p->rectified)
        lt.cublasLtMatmulDescDestroy(p->rectified);
    free(p);
}

static void forget_plans(device_state *state)
{
    for (int slot = 0; slot < SLOTS; slot++) {
        if (state->plans[slot])
            free_plan(state->plans[slot]);
        state->plans[slot] = NULL;
    }
    state->plan_count = 0;
}

/* The slot with that problem's plan, or else the empty one where it belongs. */
static plan **slot_of(device_state *state, const problem *wanted)
{
    size_t slot = tide_cuda_digest(0, wanted, sizeof *wanted) % SLOTS;
    while (state->plans[slot] && memcmp(&state->plans[slot]->problem, wanted, sizeof *wanted) != 0)
        slot = (slot + 1) % SLOTS;
    return &state->plans[slot];
}

static tide_status plan_for(plan **out, device_state *state, const tide_cuda_gemm *gemm)
{
    if (state->plan_count > SLOTS / 2)
        forget_plans(state);
    problem wanted = problem_of(gemm);
    plan **slot = slot_of(state, &wanted);
    if (!*slot) {
        plan *p = tide_malloc(1, sizeof *p);
        if (!p)
            return TIDE_OUT_OF_MEMORY;
        *p = (plan){.problem = wanted};
        tide_status status = choose_kernel(p, state, gemm->bias);
        if (status != TIDE_OK) {
            free_plan(p);
            return status;
        }
        *slot = p;
        state->plan_count++;
    }
    *out = *slot;
    return TIDE_OK;
}

/* Running -------------------------------------------------------------------------------------- */

/* `*is_queued` is false if the kernel turns out not to take the call. */
static tide_status launch(bool *is_queued, device_state *state, const plan *p, cublasLtMatmulDesc_t operation,
                          const tide_cuda_gemm *gemm, double scale)
{
    int index = tide_cuda_here->index;
    void **workspace = &state->workspaces[tide_cuda_stream_number(index)];
    if (!*workspace && p->choice.workspaceSize > 0)
        TIDE_TRY(tide_cuda_allocate(workspace, workspace_bytes(), index));
    TIDE_TRY(set_bias(operation, gemm->bias));

    const double doubles[] = {scale, gemm->accumulates};
    const float floats[] = {(float)scale, gemm->accumulates};
    bool is_double = gemm->dtype == TIDE_FLOAT64;
    const void *alpha = is_double ? (const void *)&doubles[0] : &floats[0];
    const void *beta = is_double ? (const void *)&doubles[1] : &floats[1];
    cublasStatus_t result = lt.cublasLtMatmul(
        state->handle, operation, alpha, gemm->right.data, p->layouts[A], gemm->left.data, p->layouts[B],
        beta, gemm->out.data, p->layouts[D], gemm->out.data, p->layouts[D], &p->choice.algo, *workspace,
        *workspace ? workspace_bytes() : 0, tide_cuda_stream());
    *is_queued = result == CUBLAS_STATUS_SUCCESS;
    return result == CUBLAS_STATUS_NOT_SUPPORTED ? TIDE_OK : status_of(result, "cublasLtMatmul");
}

static tide_status starts_with_nan(bool *out, const tide_cuda_gemm *gemm)
{
    static const uint64_t infinities[] = {[TIDE_FLOAT16] = 0x7C00,
                                          [TIDE_BFLOAT16] = 0x7F80,
                                          [TIDE_FLOAT32] = 0x7F800000,
                                          [TIDE_FLOAT64] = 0x7FF0000000000000};
    size_t size = tide_dtype_size(gemm->dtype);
    uint64_t bits = 0, sign = (uint64_t)1 << (8 * size - 1);
    TIDE_TRY(tide_cuda_read(&bits, gemm->out.data, size));
    *out = (bits & ~sign) > infinities[gemm->dtype];
    return TIDE_OK;
}

/* Compiled code must give what eager code does. So the ReLU has to go in the kernel that was chosen without
 * it, which sums in the same order, and has to keep NaN. NVIDIA does not say whether it does, so each plan
 * multiplies by NaN once and waits to see. */
static tide_status try_relu(plan *p, device_state *state, const tide_cuda_gemm *gemm)
{
    p->relu = RELU_UNUSABLE;
    TIDE_TRY(describe_operation(&p->rectified, &p->problem, gemm->bias,
                                gemm->bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU));
    cublasLtMatmulHeuristicResult_t needs;
    bool is_exact =
        lt.cublasLtMatmulAlgoCheck(state->handle, p->rectified, p->layouts[A], p->layouts[B], p->layouts[D],
                                   p->layouts[D], &p->choice.algo, &needs) == CUBLAS_STATUS_SUCCESS &&
        needs.workspaceSize <= p->choice.workspaceSize;
    if (is_exact)
        TIDE_TRY(launch(&is_exact, state, p, p->rectified, gemm, (double)NAN));
    if (is_exact)
        TIDE_TRY(starts_with_nan(&is_exact, gemm));
    p->relu = is_exact ? RELU_EXACT : RELU_UNUSABLE;
    return TIDE_OK;
}

tide_status tide_cuda_run_gemm(tide_cuda_gemm_outcome *out, const tide_cuda_gemm *gemm)
{
    device_state *state = &states[tide_cuda_here->index];
    plan *p;
    TIDE_TRY(plan_for(&p, state, gemm));
    bool wants_relu = gemm->wants_relu && !gemm->accumulates;
    if (p->has_kernel && wants_relu && p->relu == RELU_UNTRIED && !tide_cuda_here->capturer)
        TIDE_TRY(try_relu(p, state, gemm));
    bool rectifies = wants_relu && p->relu == RELU_EXACT, is_queued = false;
    if (p->has_kernel)
        TIDE_TRY(launch(&is_queued, state, p, rectifies ? p->rectified : p->plain, gemm, 1));
    *out = !is_queued ? TIDE_CUDA_GEMM_DECLINED : rectifies ? TIDE_CUDA_GEMM_RECTIFIED : TIDE_CUDA_GEMM_DONE;
    return TIDE_OK;
}

/* A stand-in for cuBLASLt: cublasLtMatmul on column-major real matrices, by plain loops.
 *
 * Like the real heuristic, this one picks the most demanding kernel that it is allowed to, so a caller that
 * overstates an alignment or loses its workspace is refused. TIDE_SIMULATOR_CUBLASLT gives it traits that the
 * real one may have: "no-bias" and "nothing" decline, and with "drops-nan" a ReLU makes 0 of NaN. */
#include <cublasLt.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../simulator.h"
#include "core/half.h"

enum { A, B, C, D, MATRICES };
enum { MOST_MATRICES = 65535, SPLIT_DEPTH = 256, SPLIT_WORKSPACE = 1 << 20, WORKSPACE_ALIGNMENT = 256 };

typedef struct layout {
    cudaDataType type;
    int32_t batch;
    int64_t rows, columns, pitch, batch_step;
} layout;

typedef struct operation {
    cublasComputeType_t compute;
    cudaDataType scale;
    uint32_t transposes[2], epilogue;
    const void *bias;
} operation;

typedef struct preference {
    uint64_t workspace;
    uint32_t alignments[MATRICES], reductions;
} preference;

typedef struct algorithm {
    uint32_t alignments[MATRICES], bias_alignment, workspace;
} algorithm;

static bool has_trait(const char *name)
{
    const char *trait = getenv("TIDE_SIMULATOR_CUBLASLT");
    return trait && strcmp(trait, name) == 0;
}

/* Descriptors ---------------------------------------------------------------------------------- */

static cublasStatus_t create(void *out, const void *contents, size_t size)
{
    void *object = malloc(size);
    if (!object)
        return CUBLAS_STATUS_ALLOC_FAILED;
    memcpy(object, contents, size);
    *(void **)out = object;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *field, size_t field_size, const void *value, size_t size)
{
    if (!value || size != field_size)
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(field) set((void *)&(field), sizeof(field), buf, sizeInBytes)

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_INVALID_VALUE
               ? "an unsupported value or parameter was passed to the function"
               : "the call failed";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    *lightHandle = (cublasLtHandle_t)context;
    return context ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld)
{
    return create((void *)matLayout, &(layout){type, 1, (int64_t)rows, (int64_t)cols, ld, 0}, sizeof(layout));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout)
{
    free(matLayout);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr, const void *buf,
                                                size_t sizeInBytes)
{
    layout *m = (layout *)matLayout;
    return attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT            ? SET(m->batch)
           : attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET ? SET(m->batch_step)
                                                                 : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType)
{
    return create((void *)matmulDesc,
                  &(operation){computeType, scaleType, .epilogue = CUBLASLT_EPILOGUE_DEFAULT},
                  sizeof(operation));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc)
{
    free(matmulDesc);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes)
{
    operation *o = (operation *)matmulDesc;
    return attr == CUBLASLT_MATMUL_DESC_TRANSA         ? SET(o->transposes[A])
           : attr == CUBLASLT_MATMUL_DESC_TRANSB       ? SET(o->transposes[B])
           : attr == CUBLASLT_MATMUL_DESC_EPILOGUE     ? SET(o->epilogue)
           : attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER ? SET(o->bias)
                                                       : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref)
{
    return create((void *)pref, &(preference){0, {256, 256, 256, 256}, CUBLASLT_REDUCTION_SCHEME_MASK},
                  sizeof(preference));
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes)
{
    preference *p = (preference *)pref;
    if (attr >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES &&
        attr <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
        return SET(p->alignments[attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
    return attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES     ? SET(p->workspace)
           : attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK ? SET(p->reductions)
                                                                : CUBLAS_STATUS_INVALID_VALUE;
}

/* Checking ------------------------------------------------------------------------------------- */

typedef struct product {
    operation operation;
    layout layouts[MATRICES];
    int64_t depth;
    const void *data[MATRICES], *workspace;
    size_t workspace_size;
    double alpha, beta;
    bool drops_nan;
} product;

static bool computes(const operation *o, cudaDataType type)
{
    if (type == CUDA_R_64F)
        return o->compute == CUBLAS_COMPUTE_64F && o->scale == CUDA_R_64F;
    bool is_half = type == CUDA_R_16F || type == CUDA_R_16BF;
    return o->scale == CUDA_R_32F && ((o->compute == CUBLAS_COMPUTE_32F && (is_half || type == CUDA_R_32F)) ||
                                      (o->compute == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F));
}

static cublasStatus_t describe(product *p, cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                               const cublasLtMatrixLayout_t *layouts)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    if (!handle || handle != (cublasLtHandle_t)context)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *p = (product){.operation = *(operation *)description};
    const operation *o = &p->operation;
    int64_t rows[MATRICES], columns[MATRICES];
    for (int i = 0; i < MATRICES; i++) {
        layout m = p->layouts[i] = *(layout *)layouts[i];
        bool is_transposed = i <= B && o->transposes[i] != CUBLAS_OP_N;
        rows[i] = is_transposed ? m.columns : m.rows;
        columns[i] = is_transposed ? m.rows : m.columns;
        if (m.rows < 1 || m.columns < 1 || m.pitch < m.rows || m.batch < 1 || m.batch != p->layouts[A].batch)
            return CUBLAS_STATUS_INVALID_VALUE;
        if (m.pitch > INT32_MAX || m.columns > INT32_MAX || m.batch > MOST_MATRICES ||
            m.type != p->layouts[A].type || !computes(o, m.type))
            return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    p->depth = columns[A];
    if (rows[B] != p->depth || rows[A] != rows[D] || columns[B] != columns[D] || rows[C] != rows[D] ||
        columns[C] != columns[D])
        return CUBLAS_STATUS_INVALID_VALUE;
    bool is_known = o->epilogue == CUBLASLT_EPILOGUE_DEFAULT || o->epilogue == CUBLASLT_EPILOGUE_RELU ||
                    o->epilogue == CUBLASLT_EPILOGUE_BIAS || o->epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
    bool declines = has_trait("nothing") || (has_trait("no-bias") && o->epilogue & CUBLASLT_EPILOGUE_BIAS);
    return is_known && !declines ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t lightHandle,
                                              cublasLtMatmulDesc_t operationDesc,
                                              cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                              cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                              cublasLtMatmulPreference_t pref, int requestedAlgoCount,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount)
{
    product p;
    *returnAlgoCount = 0;
    cublasStatus_t status =
        describe(&p, lightHandle, operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    if (status != CUBLAS_STATUS_SUCCESS || requestedAlgoCount < 1)
        return status != CUBLAS_STATUS_SUCCESS ? status : CUBLAS_STATUS_INVALID_VALUE;
    const preference *allowed = (preference *)pref;
    bool splits = p.depth >= SPLIT_DEPTH && allowed->workspace >= SPLIT_WORKSPACE;
    algorithm chosen = {.bias_alignment =
                            1u << __builtin_ctzl((uintptr_t)p.operation.bias | allowed->alignments[D]),
                        .workspace = splits ? SPLIT_WORKSPACE : 0};
    memcpy(chosen.alignments, allowed->alignments, sizeof chosen.alignments);
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = chosen.workspace};
    memcpy(&heuristicResultsArray[0].algo, &chosen, sizeof chosen);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc,
                                       cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                                       cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
                                       const cublasLtMatmulAlgo_t *algo,
                                       cublasLtMatmulHeuristicResult_t *result)
{
    product p;
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    result->workspaceSize = chosen.workspace;
    return describe(&p, lightHandle, operationDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
}

/* Multiplying ---------------------------------------------------------------------------------- */

static int64_t size_of(cudaDataType type)
{
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

static double get(const void *data, cudaDataType type, int64_t at)
{
    if (type == CUDA_R_64F || type == CUDA_R_32F)
        return type == CUDA_R_64F ? ((const double *)data)[at] : (double)((const float *)data)[at];
    uint16_t bits = ((const uint16_t *)data)[at];
    return (double)(type == CUDA_R_16F ? tide_float16_to_float(bits) : tide_bfloat16_to_float(bits));
}

static void put(void *data, cudaDataType type, int64_t at, double x)
{
    if (type == CUDA_R_64F)
        ((double *)data)[at] = x;
    else if (type == CUDA_R_32F)
        ((float *)data)[at] = (float)x;
    else
        ((uint16_t *)data)[at] =
            type == CUDA_R_16F ? tide_float_to_float16((float)x) : tide_float_to_bfloat16((float)x);
}

static int64_t place(const product *p, int matrix, int64_t index, int64_t row, int64_t column)
{
    const layout *m = &p->layouts[matrix];
    bool is_transposed = matrix <= B && p->operation.transposes[matrix] != CUBLAS_OP_N;
    return index * m->batch_step + (is_transposed ? column + row * m->pitch : row + column * m->pitch);
}

static double factor(const product *p, const void *data, int64_t at)
{
    double x = get(data, p->layouts[A].type, at);
    bool is_tf32 = p->operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    return is_tf32 ? (double)tide_bits_float(tide_float_bits((float)x) & ~0x1FFFu) : x;
}

static void *reach(const void *data, int64_t bytes)
{
    return simulator_host_pointer((CUdeviceptr)data, (size_t)bytes);
}

static CUresult multiply(void *arguments)
{
    const product *p = arguments;
    const layout *d = &p->layouts[D];
    bool has_bias = p->operation.epilogue & CUBLASLT_EPILOGUE_BIAS;
    void *data[MATRICES], *bias = has_bias ? reach(p->operation.bias, d->rows * size_of(d->type)) : NULL;
    for (int i = 0; i < MATRICES; i++) {
        const layout *m = &p->layouts[i];
        int64_t count = (m->batch - 1) * m->batch_step + (m->columns - 1) * m->pitch + m->rows;
        data[i] = reach(p->data[i], count * size_of(m->type));
        if (!data[i])
            return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    if ((has_bias && !bias) || (p->workspace_size && !reach(p->workspace, (int64_t)p->workspace_size)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (int64_t i = 0; i < d->batch * d->columns * d->rows; i++) {
        int64_t row = i % d->rows, column = i / d->rows % d->columns, index = i / d->rows / d->columns;
        double sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += factor(p, data[A], place(p, A, index, row, k)) *
                   factor(p, data[B], place(p, B, index, k, column));
        sum *= p->alpha;
        sum += p->beta != 0 ? p->beta * get(data[C], d->type, place(p, C, index, row, column)) : 0;
        sum += has_bias ? get(bias, d->type, row) : 0;
        if (p->operation.epilogue & CUBLASLT_EPILOGUE_RELU && (sum < 0 || (isnan(sum) && p->drops_nan)))
            sum = 0;
        put(data[D], d->type, place(p, D, index, row, column), sum);
    }
    return CUDA_SUCCESS;
}

static bool suits(const product *p, const algorithm *chosen)
{
    for (int i = 0; i < MATRICES; i++) {
        const layout *m = &p->layouts[i];
        uintptr_t step = m->batch > 1 ? (uintptr_t)(m->batch_step * size_of(m->type)) : 0;
        if (!p->data[i] || ((uintptr_t)p->data[i] | step) % chosen->alignments[i] != 0)
            return false;
    }
    const void *bias = p->operation.bias;
    if (p->operation.epilogue & CUBLASLT_EPILOGUE_BIAS &&
        (!bias || (uintptr_t)bias % chosen->bias_alignment != 0))
        return false;
    return p->workspace_size >= chosen->workspace && (uintptr_t)p->workspace % WORKSPACE_ALIGNMENT == 0;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t Adesc, const void *b,
                              cublasLtMatrixLayout_t Bdesc, const void *beta, const void *c,
                              cublasLtMatrixLayout_t Cdesc, void *d, cublasLtMatrixLayout_t Ddesc,
                              const cublasLtMatmulAlgo_t *algo, void *workspace, size_t workspaceSizeInBytes,
                              cudaStream_t stream)
{
    product p;
    cublasStatus_t status =
        describe(&p, lightHandle, computeDesc, (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    if (status != CUBLAS_STATUS_SUCCESS)
        return status;
    memcpy((void *)p.data, (const void *[]){a, b, c, d}, sizeof p.data);
    p.workspace = workspace;
    p.workspace_size = workspaceSizeInBytes;
    p.alpha = get(alpha, p.operation.scale, 0);
    p.beta = get(beta, p.operation.scale, 0);
    p.drops_nan = has_trait("drops-nan");
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    if (!suits(&p, &chosen))
        return CUBLAS_STATUS_INVALID_VALUE;
    return simulator_enqueue(stream, multiply, &p, sizeof p) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                                             : CUBLAS_STATUS_EXECUTION_FAILED;
}

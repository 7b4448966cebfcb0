/* Products of floating-point matrices. */
#include "backends/cpu/blas.h"
#include "backends/cpu/kernels/contract.h"
#include "backends/cpu/kernels/small_products.h"

/* The tile matches OpenBLAS on float32 matrices, and starts sooner on small ones. But its float64 build
 * has only the baseline's vectors, and it has nothing to reuse when one operand is a vector. */
static bool suits_blas(const tide_contraction *c)
{
    bool has_vector = c->rows.count == 1 || c->columns == 1;
    double work = (double)c->rows.count * (double)c->depth.count * (double)c->columns;
    return (REAL_DTYPE == TIDE_FLOAT64 || has_vector) && work >= 32768 && tide_blas_can_count(c);
}

static tide_status multiply(tide_call *call, tide_pool *pool, bool transposes_right, tide_tensor *bias)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor, *out = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&bias, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    tide_product p;
    tide_contraction_of_product(&p.contraction, left, right, transposes_right);
    if (!bias && tide_multiply_small(tide_tensor_data(out), tide_tensor_data(left), tide_tensor_data(right),
                                     &p.contraction))
        return TIDE_OK;
    if (suits_blas(&p.contraction))
        return tide_blas_multiply(out, pool, left, right, transposes_right, bias);

    p.job = (tide_job){.left = tide_tensor_data(left),
                       .right = tide_tensor_data(right),
                       .out = tide_tensor_data(out),
                       .bias = bias ? tide_tensor_data(bias) : NULL};
    p.job.epilogue = tide_cpu_take_epilogue(call, out);
    if (call->packed_weight && p.contraction.batch.count == 1 && p.contraction.depth.count > 0) {
        int64_t matrix_step;
        p.job.kept = call->packed_weight;
        TIDE_TRY(tide_job_prepack(&matrix_step, &p.job, pool, &p.contraction));
        p.contraction.depth.dims[0].steps[TIDE_RIGHT] = tide_panel_pitch(p.contraction.columns);
    }
    return tide_product_run(&p, pool);
}

static tide_status product(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, false, NULL);
}

static tide_status affine(tide_call *call, tide_pool *pool)
{
    return multiply(call, pool, true, call->args[2].tensor);
}

TIDE_CPU_KERNEL(product, product);
TIDE_CPU_KERNEL(affine, affine);

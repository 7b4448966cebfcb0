/* Products of floating-point matrices. */
#include "backends/cpu/kernels/contract.h"

typedef struct product_job {
    tide_job job;
    tide_contraction contraction;
} product_job;

static void multiply_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end;
    const product_job *p = context;
    tide_job_run(&p->job, &p->contraction, worker);
}

static tide_status multiply(tide_call *call, tide_pool *pool, bool transposes_right, tide_tensor *bias)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor, *out = call->results.tensors[0];
    TIDE_TRY(tide_cpu_require(&bias, pool, REAL_DTYPE, TIDE_ROW_MAJOR));
    product_job p;
    tide_contraction_of_product(&p.contraction, left, right, transposes_right);
    p.job = (tide_job){.left = tide_tensor_data(left),
                       .right = tide_tensor_data(right),
                       .out = tide_tensor_data(out),
                       .bias = bias ? tide_tensor_data(bias) : NULL};
    TIDE_TRY(tide_job_prepare(&p.job, pool, tide_contraction_extents(&p.contraction)));
    tide_run_workers(p.job.grid.workers, p.job.grid.workers, multiply_share, &p);
    return TIDE_OK;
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

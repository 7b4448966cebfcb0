/* Measures what this machine can do at best, on all its cores, and prints it as a line of JSON. */
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float vec __attribute__((vector_size(VECTOR_BYTES)));

enum {
    LANES = VECTOR_BYTES / sizeof(float),
    CHAINS = 12, /* independent sums: enough to fill the pipelines, and few enough for 16 registers */
    TRIALS = 7,
};

/* Results go here, so that the compiler cannot leave the work out. */
static volatile float sink;

/* Operations a second, counting a multiply-add as two. */
static double time_arithmetic(void)
{
    const int64_t repeats = 1 << 22;
    const vec factor = (vec){0} + (0.5f + sink);
    const double start = omp_get_wtime();
    float total = 0;
#pragma omp parallel reduction(+ : total)
    {
        vec sums[CHAINS];
        for (int k = 0; k < CHAINS; k++)
            sums[k] = factor + (float)k;
        for (int64_t i = 0; i < repeats; i++) {
#pragma GCC unroll 12
            for (int k = 0; k < CHAINS; k++)
                sums[k] = sums[k] * factor + factor;
        }
        for (int k = 0; k < CHAINS; k++)
            for (int lane = 0; lane < LANES; lane++)
                total += sums[k][lane];
    }
    sink = total * 0;
    return 2.0 * LANES * CHAINS * (double)repeats * omp_get_max_threads() / (omp_get_wtime() - start);
}

/* Bytes a second, reading one half of `memory` and updating the other. */
static double time_memory(vec *memory, int64_t half)
{
    const double start = omp_get_wtime();
#pragma omp parallel for schedule(static)
    for (int64_t i = 0; i < half; i++)
        memory[i] += memory[half + i];
    sink = memory[0][0];
    return 3.0 * (double)half * sizeof(vec) / (omp_get_wtime() - start);
}

int main(void)
{
    const size_t bytes = (size_t)1 << 29; /* more than any cache that one run has to itself */
    vec *memory = aligned_alloc(sizeof(vec), bytes);
    if (!memory) {
        perror("limits");
        return EXIT_FAILURE;
    }
    memset(memory, 0, bytes);

    double flops = 0, bandwidth = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const double arithmetic = time_arithmetic(), traffic = time_memory(memory, bytes / sizeof(vec) / 2);
        flops = arithmetic > flops ? arithmetic : flops;
        bandwidth = traffic > bandwidth ? traffic : bandwidth;
    }
    printf("{\"cores\": %d, \"flops\": %.4g, \"bandwidth\": %.4g}\n", omp_get_max_threads(), flops,
           bandwidth);
    free(memory);
    return EXIT_SUCCESS;
}

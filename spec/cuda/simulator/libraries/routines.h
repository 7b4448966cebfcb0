/* What the stand-ins for cuBLAS and cuSOLVER share: queueing one of OpenBLAS's routines on device memory. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#include "../simulator.h"
#include "backends/cpu/openblas.h"

#define DECLARE(type, name) type name;
#define ROUTINES(M) \
    TIDE_BOTH_PRECISIONS(M, trsm) \
    TIDE_BOTH_PRECISIONS(M, getrf) \
    TIDE_BOTH_PRECISIONS(M, getrs) \
    TIDE_BOTH_PRECISIONS(M, potrf) \
    TIDE_BOTH_PRECISIONS(M, geqrf) \
    TIDE_BOTH_PRECISIONS(M, orgqr) \
    TIDE_BOTH_PRECISIONS(M, syevd) \
    TIDE_BOTH_PRECISIONS(M, gesdd)
ROUTINES(DECLARE)

#define LAPACK(job, name, ...) ((job)->is_double ? d##name##_ : s##name##_)(__VA_ARGS__)

/* Defines a function for each precision, from M(letter, type). */
#define IN_BOTH_PRECISIONS(M) M(S, float) M(D, double)

typedef struct session {
    CUcontext context;
    CUstream stream;
} session;

/* Column-major, with one for each job of a batch. A vector is a column. */
typedef struct matrix {
    void *data;
    int rows, columns, pitch;
    bool is_listed; /* `data` is an array of addresses */
} matrix;

#define MATRIX(data, rows, columns, pitch) \
    { \
        (void *)(data), rows, columns, pitch, false \
    }
#define LISTED(data, rows, columns, pitch) \
    { \
        (void *)(data), rows, columns, pitch, true \
    }
#define VECTOR(data, length) MATRIX(data, length, 1, length)

enum { OPERANDS = 4, MOST_JOBS = 65535 };

/* `run` gets one job of the batch, with addresses on the host. What a routine does not take is NULL. */
typedef struct job {
    void (*run)(const struct job *job);
    bool is_double;
    int batch;
    matrix operands[OPERANDS];
    int *pivots, *info;
    void *work;
    int work_size;
    char options[3];
} job;

#define JOB(run, type, batch, ...) ((job){run, sizeof(type) == sizeof(double), batch, __VA_ARGS__})

/* Item `index` of an array. Clears `*is_valid` if the device could not reach it. */
static inline void *reach(bool *is_valid, const void *data, size_t index, size_t step, size_t bytes)
{
    void *found = data ? simulator_host_pointer((CUdeviceptr)data + index * step, bytes) : NULL;
    *is_valid &= found || !data;
    return found;
}

static inline CUresult run_batch(void *arguments)
{
    const job *all = arguments;
    size_t item = all->is_double ? sizeof(double) : sizeof(float);
    size_t pivot_bytes = (size_t)all->operands[0].rows * sizeof(int);
    for (size_t i = 0; i < (size_t)all->batch; i++) {
        job one = *all;
        bool is_valid = true;
        for (matrix *m = one.operands; m < one.operands + OPERANDS; m++) {
            size_t step = (size_t)m->pitch * (size_t)m->columns * item;
            void **address =
                m->is_listed ? (void **)reach(&is_valid, m->data, i, sizeof(void *), sizeof(void *)) : NULL;
            m->data = reach(&is_valid, address ? *address : m->data, address ? 0 : i, step,
                            step - (size_t)(m->pitch - m->rows) * item);
        }
        one.pivots = reach(&is_valid, all->pivots, i, pivot_bytes, pivot_bytes);
        one.info = reach(&is_valid, all->info, i, sizeof(int), sizeof(int));
        one.work = reach(&is_valid, all->work, 0, 0, (size_t)all->work_size * item);
        if (!is_valid)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        one.run(&one);
    }
    return CUDA_SUCCESS;
}

/* Returns whether the handle is the current device's and the sizes are valid. */
static inline bool enqueue(const void *opaque, job j)
{
    const session *h = opaque;
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    bool is_valid = h->context == context && j.batch > 0 && j.batch <= MOST_JOBS && j.operands[0].data;
    for (const matrix *m = j.operands; m < j.operands + OPERANDS; m++)
        is_valid &= !m->data || (m->rows > 0 && m->columns > 0 && m->pitch >= m->rows);
    return is_valid && simulator_enqueue(h->stream, run_batch, &j, sizeof j) == CUDA_SUCCESS;
}

static inline bool open_handle(void *out)
{
    session *h = calloc(1, sizeof *h);
    *(session **)out = h;
    return h && cuCtxGetCurrent(&h->context) == CUDA_SUCCESS && h->context;
}

static inline void run_getrf(const job *j)
{
    const matrix *a = j->operands;
    LAPACK(j, getrf, &a->rows, &a->columns, a->data, &a->pitch, j->pivots, j->info);
}

static inline void run_getrs(const job *j)
{
    const matrix *a = &j->operands[0], *b = &j->operands[1];
    LAPACK(j, getrs, j->options, &a->rows, &b->columns, a->data, &a->pitch, j->pivots, b->data, &b->pitch,
           j->info ? j->info : &(int){0}, 1);
}

#define TRANSPOSE(operation) ((operation) == CUBLAS_OP_N ? 'N' : 'T')
#define TRIANGLE(mode) ((mode) == CUBLAS_FILL_MODE_UPPER ? 'U' : 'L')

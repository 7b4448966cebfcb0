/* Writing a CPU kernel.
 *
 * A kernel fills the results that its op's `infer` described. It is not run if they are all empty,
 * but its arguments may be empty and may have any strides. */
#pragma once

#include "core/parallel.h"
#include "core/pool.h"
#include "dispatch/op.h"

/* What is added to `pool` is released when the kernel returns. */
typedef tide_status tide_cpu_kernel(tide_call *call, tide_pool *pool);

/* The files in kernels/ are written for one floating-point type, `real` (see simd.h), and are built
 * as float once per instruction set and as double once. The dtype of the first tensor picks the
 * build, and every floating-point argument and result has been converted to its `real`. A kernel
 * anywhere else is built once, and gets the dtypes as they are. One that is entered as
 * TIDE_BUILD_BFLOAT16 comes first for that dtype, if tide_has_bfloat16_products. */
enum { TIDE_BUILD_FLOAT64 = TIDE_ISA_COUNT, TIDE_BUILD_BFLOAT16, TIDE_BUILD_GENERIC, TIDE_BUILD_COUNT };

#ifndef TIDE_BUILD
#define TIDE_BUILD TIDE_BUILD_GENERIC
#endif

typedef struct tide_cpu_entry {
    const tide_op *op;
    int build;
    tide_cpu_kernel *kernel;
} tide_cpu_entry;

/* Data only: code in this file may use instructions that the processor lacks. */
#define TIDE_CPU_KERNEL(name, function) \
    extern tide_op tide_op_##name; \
    static const tide_cpu_entry cpu_entry_##name = {&tide_op_##name, TIDE_BUILD, function}; \
    static const tide_cpu_entry *const cpu_entry_address_##name \
        __attribute__((used, section("tide_cpu_kernels"))) = &cpu_entry_##name

tide_status tide_cpu_run(tide_call *call);
/* Lets a bfloat16 kernel hand a call over to the float32 one. */
tide_status tide_cpu_run_widened(tide_call *call, tide_pool *pool);

/* Broadcasts and converts. The two must not overlap, unless they are the same elements. */
void tide_cpu_copy(tide_tensor *target, const tide_tensor *source);
void tide_cpu_fill(tide_tensor *target, tide_value scalar);

/* Replaces `*tensor`, unless it is NULL or fits already, by a copy in `pool` that is gapless in
 * `format` and has `dtype`. */
tide_status tide_cpu_require(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                             tide_memory_format format);

/* The same for a tensor to be written: nothing is copied in. Afterwards, call
 * tide_cpu_copy(original, *tensor), which costs nothing if there was no replacement. */
tide_status tide_cpu_stage(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                           tide_memory_format format);

/* Scratch memory for a rearranged weight. `kept` is a call's `packed_weight`: if it is not NULL, the memory
 * stays there, and `*is_filled` tells whether an earlier call has filled it.
 * NULL means TIDE_OUT_OF_MEMORY. */
void *tide_cpu_packing_space(bool *is_filled, tide_tensor **kept, tide_pool *pool, int64_t count,
                             size_t size);

/* The kernels of the two families that are written as scalar expressions. */
tide_status tide_cpu_pointwise(tide_call *call, tide_pool *pool);
tide_status tide_cpu_reduce(tide_call *call, tide_pool *pool);

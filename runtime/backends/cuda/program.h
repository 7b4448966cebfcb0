/* Programs of pointwise steps, each run as one generated kernel. One op is a program of one step; a copy is a
 * program that only converts; a compiled chain has several steps, and may end in a reduction.
 *
 * Begin a program, add its instructions, and then map or reduce it. Every load comes before every store. */
#pragma once

#include "backends/cuda/cuda.h"
#include "backends/cuda/kernels/program.cuh"
#include "ops/reduction.h"

enum { TIDE_CUDA_MAX_INSTRUCTIONS = 40 };

/* An instruction's number, which names its result. */
typedef uint8_t tide_cuda_value;

typedef struct tide_cuda_instruction {
    const tide_pointwise *formula;
    enum { TIDE_CUDA_LOAD, TIDE_CUDA_NUMBER, TIDE_CUDA_APPLY, TIDE_CUDA_STORE } kind;
    tide_dtype dtype, math;
    uint8_t word, layout;
    tide_cuda_value inputs[10]; /* more than any formula has, so that the struct has no padding */
} tide_cuda_instruction;

/* All that decides the kernel's text. */
typedef struct tide_cuda_form {
    const tide_reduction *reduction;
    tide_dtype reduced_dtype;
    uint8_t layout_count, repeating_layouts, width, rank;
    bool has_wide_indices, folds, takes_totals;
    tide_cuda_value reduced_value;
    uint8_t unused[4];
    tide_cuda_instruction instructions[TIDE_CUDA_MAX_INSTRUCTIONS];
} tide_cuda_form;

typedef struct tide_cuda_program {
    tide_cuda_form form;
    int length, word_count;
    bool is_too_long; /* it has run out of instructions, words or layouts, and cannot run */
    tide_cuda_words words;
    tide_walk walk; /* an array for each distinct layout */
} tide_cuda_program;

/* Over the shape of `model`, in the order of its memory. */
void tide_cuda_program_begin(tide_cuda_program *program, const tide_tensor *model);

/* Broadcasts the tensor. */
tide_cuda_value tide_cuda_load_tensor(tide_cuda_program *program, const tide_tensor *tensor);
/* As `dtype`, a float's or int64, would hold it. */
tide_cuda_value tide_cuda_number(tide_cuda_program *program, tide_value number, tide_dtype dtype);
/* Argument `i` of a pointwise call, whichever of those two it is. */
tide_cuda_value tide_cuda_load_operand(tide_cuda_program *program, const tide_call *call, int i);
/* Converts the inputs to `math`, which is the formula's T, and its value to `dtype`. */
tide_cuda_value tide_cuda_apply(tide_cuda_program *program, const tide_pointwise *formula, tide_dtype math,
                                tide_dtype dtype, const tide_cuda_value *inputs);
tide_cuda_value tide_cuda_convert(tide_cuda_program *program, tide_cuda_value value, tide_dtype dtype);
/* Converts the value. */
void tide_cuda_store(tide_cuda_program *program, const tide_tensor *tensor, tide_cuda_value value);

/* For a kernel's own arithmetic: TIDE_CUDA_FORMULA(scaled, (x, y), x * y) defines `scaled`. */
#define TIDE_CUDA_FORMULA(name, operands, expression) \
    static const tide_pointwise name = {TIDE_ARITY operands, #operands, #expression, {{0}}}

tide_status tide_cuda_map(tide_cuda_program *program);

/* Reduces `value` over the set of `dims`, into a row-major `result` that may or may not keep them. */
tide_status tide_cuda_reduce(tide_cuda_program *program, tide_cuda_value value,
                             const tide_reduction *reduction, unsigned dims, tide_tensor *result,
                             tide_pool *pool);

/* The same for the sum of a tensor. */
tide_status tide_cuda_sum(tide_tensor *result, const tide_tensor *x, unsigned dims, tide_pool *pool);

/* target += term, which is broadcast; and then a ReLU, if it `rectifies`. */
tide_status tide_cuda_add_to(const tide_tensor *target, const tide_tensor *term, bool rectifies);

/* The kernels of the two families that are written as scalar expressions. */
tide_cuda_kernel tide_cuda_pointwise, tide_cuda_reduction;

/* For tide_cuda_map and tide_cuda_reduce. ----------------------------------------------------- */

/* Completes the form for walks over the program's layouts. A thread takes neighbouring elements along the
 * rows of `rows`; `others` may be NULL. */
void tide_cuda_program_fit(tide_cuda_program *program, const tide_walk *rows, const tide_walk *others);
tide_status tide_cuda_program_launch(const tide_cuda_program *program, tide_cuda_grid grid,
                                     const void **parameters);

/* Reductions, each written as the scalar expression that joins a running `total` with an element
 * `x`. It must be associative, and serves to join two totals too. Floats total in double.
 * A second expression of `x`, the term, may stand in for each element. */
#pragma once

#include "ops/pointwise.h"

/* fold: *totals takes in every element. accumulate: totals[i] takes in element i. */
typedef void tide_reduction_loop(int64_t count, void *totals, const void *in);

/* As accumulate on TIDE_BAND_ROWS rows in turn, with one load and store of each total. `step` is in bytes. */
typedef void tide_band_loop(int64_t count, void *totals, const char *first_row, int64_t step);
enum { TIDE_BAND_ROWS = 4 };

typedef struct tide_reduction {
    const char *term, *expression;
    double real_identity;
    int64_t integer_identity;
    struct tide_reduction_loops {
        tide_reduction_loop *fold, *accumulate;
        tide_band_loop *accumulate_band;
    } loops[TIDE_ISA_COUNT][TIDE_LOOP_TYPES];
    tide_reduction_loop *join_reals, *join_integers; /* accumulate, for totals rather than elements */
} tide_reduction;

/* The signature starts with (Tensor input, Dim[]? dim, bool keepdim). */
#define TIDE_REDUCTION(name, expression, ...) \
    TIDE_DEFINE_REDUCTION(name, x, "x", expression, #expression, __VA_ARGS__)

/* The sum of a term, without a tensor of terms. */
#define TIDE_SUM_OF(name, term, ...) \
    TIDE_DEFINE_REDUCTION(name, term, #term, total + x, "total + x", 0, 0, __VA_ARGS__)

TIDE_BEGIN_API

/* The dims that a Dim[]? names, as bits. None and the empty list mean all. */
unsigned tide_reduced_dims(tide_value dims, int rank);

/* The number of elements that go into each result. */
int64_t tide_reduced_count(const tide_tensor *input, tide_value dims);

tide_shape tide_reduced_shape(const tide_tensor *input, tide_value dims, bool keepdim);

TIDE_END_API

/* What var and std take, and their first result. */
#define TIDE_SPREAD_PARAMS \
    "(Tensor input, Dim[]? dim=nil, bool unbiased=true, bool keepdim=false, *, " \
    "float? correction=nil) -> Tensor"

/* Gives `reduced`, a result or its gradient, a dim of size 1 for each that `input` lost. */
tide_tensor *tide_keep_dims(tide_builder *b, tide_tensor *reduced, const tide_tensor *input, tide_value dims);

/* The signature and shape rule of sum and its like. Integers default to int64. */
#define TIDE_TOTAL_PARAMS "(Tensor input, Dim[]? dim=nil, bool keepdim=false, *, DType? dtype=nil) -> Tensor"
tide_status tide_infer_total(tide_call *call);

/* Ends a composite that chose one `position` along a dim of its first argument, which `position` keeps:
 * returns the element there, and the position. */
tide_status tide_return_chosen(tide_builder *b, tide_call *call, int64_t dim, tide_tensor *position,
                               bool keepdim);

/* The machinery --------------------------------------------------------------------------- */

/* Independent totals, so that a fold vectorises, and in the same order on every instruction set. */
enum { TIDE_FOLD_LANES = 16 };
/* In bytes. A single stream of loads leaves the outer caches idle much of the time. */
enum { TIDE_FOLD_LOOKAHEAD = 2048 };

#define TIDE_TOTAL_int64_t int64_t
#define TIDE_TOTAL_float double
#define TIDE_TOTAL_double double

#define TIDE_DEFINE_REDUCTION(name, term, term_text, expression, text, real_identity, integer_identity, \
                              signature, ...) \
    TIDE_EACH_ISA(TIDE_TYPES_OF_NUMBERS, TIDE_DEFINE_REDUCTION_LOOPS, name, term, expression) \
    TIDE_DEFINE_ACCUMULATE(name##_join_reals, double, x, expression) \
    TIDE_DEFINE_ACCUMULATE(name##_join_integers, int64_t, x, expression) \
    static const tide_reduction reduction_##name = { \
        term_text, \
        text, \
        real_identity, \
        integer_identity, \
        {TIDE_EACH_ISA(TIDE_TYPES_OF_NUMBERS, TIDE_LIST_REDUCTION, name)}, \
        name##_join_reals, \
        name##_join_integers}; \
    TIDE_OP(name, signature, .reduction = &reduction_##name, __VA_ARGS__)

#define TIDE_TERM_OF(item, term) \
    __extension__({ \
        const T x = (item); \
        (term); \
    })

#define TIDE_JOIN_INTO(slot, item, expression) \
    { \
        const T next = (item); \
        const T total = (slot), x = next; \
        (slot) = (expression); \
    }

#define TIDE_DEFINE_ACCUMULATE(function, type, term, expression) \
    static void function(int64_t count, void *totals, const void *in) \
    { \
        typedef TIDE_TOTAL_##type T; \
        _Pragma("omp simd") \
        for (int64_t i = 0; i < count; i++) \
            TIDE_JOIN_INTO(((T *)totals)[i], TIDE_TERM_OF(((const type *)in)[i], term), expression) \
    }

#define TIDE_DEFINE_REDUCTION_LOOPS(isa, target, type, name, term, expression) \
    target TIDE_DEFINE_ACCUMULATE(name##_accumulate_##isa##_##type, type, term, expression) \
    target static void name##_band_##isa##_##type(int64_t count, void *totals, const char *first_row, \
                                                  int64_t step) \
    { \
        typedef TIDE_TOTAL_##type T; \
        _Pragma("omp simd") \
        for (int64_t i = 0; i < count; i++) { \
            T result = ((T *)totals)[i]; \
            _Pragma("GCC unroll 4") \
            for (int row = 0; row < TIDE_BAND_ROWS; row++) \
                TIDE_JOIN_INTO(result, TIDE_TERM_OF(((const type *)(first_row + row * step))[i], term), \
                               expression) \
            ((T *)totals)[i] = result; \
        } \
    } \
    target static void name##_fold_##isa##_##type(int64_t count, void *totals, const void *in) \
    { \
        typedef TIDE_TOTAL_##type T; \
        const type *items = in; \
        T result = *(T *)totals; \
        int64_t whole = count - count % TIDE_FOLD_LANES; \
        if (whole > 0) { \
            T lanes[TIDE_FOLD_LANES]; \
            _Pragma("omp simd") \
            for (int lane = 0; lane < TIDE_FOLD_LANES; lane++) \
                lanes[lane] = TIDE_TERM_OF(items[lane], term); \
            int64_t at = TIDE_FOLD_LANES; \
            for (; at + 2 * TIDE_FOLD_LANES <= whole; at += 2 * TIDE_FOLD_LANES) { \
                __builtin_prefetch((const char *)&items[at] + TIDE_FOLD_LOOKAHEAD); \
                __builtin_prefetch((const char *)&items[at + TIDE_FOLD_LANES] + TIDE_FOLD_LOOKAHEAD); \
                _Pragma("omp simd") \
                for (int lane = 0; lane < TIDE_FOLD_LANES; lane++) { \
                    T pair = TIDE_TERM_OF(items[at + lane], term); /* which waits for no total */ \
                    TIDE_JOIN_INTO(pair, TIDE_TERM_OF(items[at + TIDE_FOLD_LANES + lane], term), expression) \
                    TIDE_JOIN_INTO(lanes[lane], pair, expression) \
                } \
            } \
            if (at < whole) { \
                _Pragma("omp simd") \
                for (int lane = 0; lane < TIDE_FOLD_LANES; lane++) \
                    TIDE_JOIN_INTO(lanes[lane], TIDE_TERM_OF(items[at + lane], term), expression) \
            } \
            _Pragma("GCC unroll 4") \
            for (int half = TIDE_FOLD_LANES / 2; half > 0; half /= 2) \
                for (int lane = 0; lane < half; lane++) \
                    TIDE_JOIN_INTO(lanes[lane], lanes[half + lane], expression) \
            TIDE_JOIN_INTO(result, lanes[0], expression) \
        } \
        for (int64_t i = whole; i < count; i++) \
            TIDE_JOIN_INTO(result, TIDE_TERM_OF(items[i], term), expression) \
        *(T *)totals = result; \
    }

#define TIDE_LIST_REDUCTION(isa, target, type, name) \
    [isa][TIDE_LOOP_##type] = {name##_fold_##isa##_##type, name##_accumulate_##isa##_##type, \
                               name##_band_##isa##_##type},

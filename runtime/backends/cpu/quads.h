/* Transposing a 4x4 square of four-byte elements in registers. */
#pragma once

#include <stdint.h>

/* Steps are in bytes. */
static inline void tide_transpose_quads(char *target, int64_t target_step, const char *source,
                                        int64_t source_step)
{
    typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));
    quad in[4], pairs[4];
    for (int i = 0; i < 4; i++)
        in[i] = *(const quad *)(source + i * source_step);
    for (int i = 0; i < 2; i++) {
        pairs[i] = __builtin_shufflevector(in[2 * i], in[2 * i + 1], 0, 4, 1, 5);
        pairs[i + 2] = __builtin_shufflevector(in[2 * i], in[2 * i + 1], 2, 6, 3, 7);
    }
    for (int i = 0; i < 4; i += 2) {
        *(quad *)(target + i * target_step) = __builtin_shufflevector(pairs[i], pairs[i + 1], 0, 1, 4, 5);
        *(quad *)(target + (i + 1) * target_step) =
            __builtin_shufflevector(pairs[i], pairs[i + 1], 2, 3, 6, 7);
    }
}

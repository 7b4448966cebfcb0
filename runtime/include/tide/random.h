/* Random number generators. */
#pragma once

#include <stdint.h>

#include "tide/api.h"

TIDE_BEGIN_API

/* Every random op takes the next Philox stream of `seed`, and an element's value depends only on
 * that stream and its row-major position: not on threads, layout or device. These two numbers
 * are the whole state, so `{seed, 0}` is a seeded generator. */
typedef struct tide_generator {
    uint64_t seed;
    uint64_t stream;
} tide_generator;

/* A generator with a seed from the operating system. */
tide_generator tide_generator_from_entropy(void);

TIDE_END_API

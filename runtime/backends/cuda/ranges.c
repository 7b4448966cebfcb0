#include "backends/cuda/ranges.h"

#include <stdio.h>
#include <string.h>

#include "backends/cuda/kernels/ranges.cuh"

enum { RULES = 32, LONGEST_RULE = 127 };

/* A refusal is explained after its call has gone, so the latest rules are kept: more than tide's ops have. */
static const char *remember(const char *rule)
{
    static struct rules {
        unsigned count;
        char texts[RULES][LONGEST_RULE + 1];
    } known[TIDE_CUDA_MAX_DEVICES];
    struct rules *own = &known[tide_cuda_here->index];
    for (int i = 0; i < RULES; i++)
        if (strncmp(own->texts[i], rule, LONGEST_RULE) == 0)
            return own->texts[i];
    char *text = own->texts[own->count++ % RULES];
    snprintf(text, LONGEST_RULE + 1, "%s", rule);
    return text;
}

static void explain_misfit(const tide_cuda_word *details)
{
    tide_set_error("%s, but element " TIDE_I64 " is %.9g", (const char *)details[0].pointer,
                   details[1].integer + 1, details[2].real);
}

tide_status tide_cuda_require_within(const tide_tensor *x, double low, double high, const char *rule)
{
    tide_cuda_range range = {tide_tensor_data(x), low, high, remember(rule),
                             .check = tide_cuda_check_for(explain_misfit)};
    tide_cuda_walk_over(&range.walk, x);
    return TIDE_CUDA_LAUNCH(tide_cuda_spread(x->numel), &range, "ranges", "require_within<%t>", x->dtype);
}

static tide_status require_within(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_value *args = call->args;
    return tide_cuda_require_within(args[0].tensor, args[1].real, args[2].real, args[3].string);
}

TIDE_CUDA_KERNEL(require_within, require_within);

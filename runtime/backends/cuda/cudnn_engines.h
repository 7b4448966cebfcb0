/* The ways that cuDNN has of doing a convolution, through its graph API. Everything needs a visit. */
#pragma once

#include "backends/cuda/cudnn_plans.h"

/* All that decides a plan. It has no padding, and 2 or 3 spatial dims. */
typedef struct tide_cudnn_problem {
    int64_t made, dtype, may_round, axes;
    int64_t sizes[TIDE_CUDA_CONV_ROLES][TIDE_MAX_SPATIAL_DIMS + 2], alignments[TIDE_CUDA_CONV_ROLES];
    int64_t stride[TIDE_MAX_SPATIAL_DIMS], padding[TIDE_MAX_SPATIAL_DIMS], dilation[TIDE_MAX_SPATIAL_DIMS];
} tide_cudnn_problem;

typedef struct tide_cudnn_plan {
    void *config, *steps; /* cuDNN's descriptors, or NULL if there is no plan */
    int64_t workspace;
    bool is_deterministic;
} tide_cudnn_plan;

/* Before the others: loads the library, and points it at the visit's stream. */
tide_status tide_cudnn_open(void);

/* Says whether it wants another plan. It keeps this one by leaving an empty or unwanted one in its place. */
typedef bool tide_cudnn_judge(void *context, tide_cudnn_plan *plan);

/* Shows `judge` a plan for each engine that is exact enough, the most promising first. The fallbacks are
 * slow, but take more problems. Fails only if memory ran out for some. */
tide_status tide_cudnn_suggest(const tide_cudnn_problem *problem, bool wants_fallbacks,
                               tide_cudnn_judge *judge, void *context);

/* `arrays` go by role. */
tide_status tide_cudnn_execute(const tide_cudnn_plan *plan, void *const *arrays, void *workspace);
void tide_cudnn_destroy_plan(tide_cudnn_plan *plan);

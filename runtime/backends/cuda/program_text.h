/* A program as CUDA C++, for the templates in kernels/program.cuh. */
#pragma once

#include "backends/cuda/launch.h"

/* Its key is a tide_cuda_form, up to the last instruction. */
extern const tide_cuda_recipe tide_cuda_program_recipe;

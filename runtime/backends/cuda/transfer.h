/* Copies between a GPU and the host, or another GPU. */
#pragma once

#include "core/tensor.h"

/* See tide_cuda_module. */
tide_status tide_cuda_transfer(tide_tensor *target, tide_tensor *source, bool is_blocking);

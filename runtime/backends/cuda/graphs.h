/* CUDA Graphs of a compiler's groups of calls. The functions are those of tide_cuda_module. */
#pragma once

#include "core/cuda.h"

tide_status tide_cuda_record_graph(tide_cuda_graph **out, const tide_fusion *groups, int count);
tide_status tide_cuda_launch_graph(const tide_cuda_graph *graph, const tide_fusion *groups, int count);
void tide_cuda_release_graph(tide_cuda_graph *graph);

/* A queue knows views only by their strides. A graph needs the ops that make them. */
#pragma once

#include "core/tensor.h"
#include "tide/graph.h"

/* Whether `window`, which has the storage of `base`, shows only elements that tide_insert_view can reach. */
bool tide_can_insert_view(const tide_tensor *base, const tide_tensor *window);

/* Takes `*value` from showing `base` to showing `window`. */
tide_status tide_insert_view(tide_ir_value **value, tide_graph *graph, const tide_tensor *base,
                             const tide_tensor *window);

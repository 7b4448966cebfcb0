/* tide/subscript.h for composites. */
#pragma once

#include "dispatch/builder.h"
#include "tide/subscript.h"

/* `*out` is borrowed from the builder. */
tide_status tide_build_subscript_get(tide_tensor **out, tide_builder *b, tide_tensor *tensor,
                                     const tide_subscript *subscripts, int count);
tide_status tide_build_subscript_set(tide_builder *b, tide_tensor *tensor, const tide_subscript *subscripts,
                                     int count, tide_value value);

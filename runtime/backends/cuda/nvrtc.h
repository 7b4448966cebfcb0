/* From source text to a kernel that can be launched. */
#pragma once

#include "backends/cuda/device.h"

/* Compiles the instance `name` of a template in `source`, which follows the prelude and may include the
 * embedded files, and loads it on this visit's device. With `fuses` a product and a sum may be rounded as
 * one. The machine code is kept in the user's cache folder. */
tide_status tide_cuda_compile(CUfunction *out, const char *source, const char *name, bool fuses);

/* The parameters that ops which make a tensor from nothing end with. */
#pragma once

#include "ops/copies.h"

#define TIDE_FACTORY_PARAMS "*, DType? dtype=nil, Device? device=nil, bool requires_grad=false) -> Tensor"

/* An uninitialised tensor for a factory. `options` are its TIDE_FACTORY_PARAMS. */
tide_tensor *tide_factory_blank(tide_builder *b, tide_value size, const tide_value *options,
                                tide_dtype default_dtype);

/* The same for a NAME_like op, with `model`'s layout, and by default its dtype and device. */
tide_tensor *tide_factory_blank_like(tide_builder *b, tide_tensor *model, const tide_value *options);

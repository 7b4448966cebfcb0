/* What the random ops share. */
#pragma once

#include "ops/factories.h"

#define TIDE_GENERATOR_PARAM "*, Generator? generator=nil"
#define TIDE_RANDOM_FACTORY_PARAMS \
    TIDE_GENERATOR_PARAM ", DType? dtype=nil, Device? device=nil, bool requires_grad=false) -> Tensor"

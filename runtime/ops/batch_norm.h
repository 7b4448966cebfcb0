/* The checks that the normalisations share. Their first argument is the input. */
#pragma once

#include "dispatch/op.h"

/* Checks that argument `index`, a weight, a bias or a statistic, has a dtype that suits the input. */
tide_status tide_check_norm_dtype(const tide_call *call, int index);

/* Checks the input, and that arguments [first, end) have a value for each of its channels. */
tide_status tide_check_channels(const tide_call *call, int first, int end);

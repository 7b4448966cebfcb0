/* What the fused attention ops and their kernels share. */
#pragma once

/* The arguments of _attention and _attention_backward, whose results follow the first three. */
enum { ARG_QUERY, ARG_KEY, ARG_VALUE, ARG_MASK, ARG_CAUSAL, ARG_SCALE, ARG_GRAD };

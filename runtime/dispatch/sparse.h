/* What becomes of a call that has a sparse argument. ops/sparse_forms.c has the answers. */
#pragma once

#include "dispatch/op.h"

/* Never NULL: for most ops it is a composite that fails. */
tide_composite *tide_sparse_form(const tide_op *op);
tide_status tide_sparse_in_place(tide_builder *b, tide_call *call, bool recording);

static inline tide_status tide_require_dense(const tide_tensor *tensor)
{
    TIDE_REQUIRE(!tensor->sparsity.is_sparse, "needs a dense tensor, not %s\n  hint: use to_dense()",
                 TIDE_SHOW(tensor));
    return TIDE_OK;
}

/* The ordinary ops that accept sparse tensors, each in time that grows with what is listed. */
#include "dispatch/sparse.h"
#include "ops/sparse.h"

static bool is_sparse(tide_value value)
{
    return value.kind == TIDE_VALUE_TENSOR && value.tensor->sparsity.is_sparse;
}

static tide_status refuse(tide_builder *b __attribute__((unused)), tide_call *call)
{
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count; k++)
            TIDE_TRY(tide_require_dense(tensors.items[k]));
    }
    return TIDE_INVALID;
}

/* For an op that is linear in its sparse argument, `at`. Another tensor is read at the listed positions. */
static tide_status map_values(tide_builder *b, tide_call *call, int at)
{
    tide_sparse_parts parts = tide_parts_of(b, call->args[at].tensor);
    int count = call->op->schema.param_count;
    tide_value args[TIDE_MAX_ARGS];
    for (int i = 0; i < count; i++) {
        args[i] = i == at ? TIDE_VALUE(parts.values) : call->args[i];
        if (i == at || args[i].kind != TIDE_VALUE_TENSOR || args[i].tensor->shape.rank == 0)
            continue;
        tide_tensor *other = TIDE_CALL(b, expand, TIDE_CALL(b, to_dense, args[i]), &parts.whole->shape);
        args[i].tensor = TIDE_CALL(b, take_at, other, parts.rows, false);
    }
    tide_tensor *values = tide_build(b, call->op, args, count).tensors[0];
    return tide_return(call, tide_with_values(b, parts.whole, values));
}

static tide_status map_first(tide_builder *b, tide_call *call)
{
    return is_sparse(call->args[0]) ? map_values(b, call, 0) : refuse(b, call);
}

static tide_status multiply(tide_builder *b, tide_call *call)
{
    return map_values(b, call, is_sparse(call->args[0]) ? 0 : 1);
}

static tide_status detach(tide_builder *b __attribute__((unused)), tide_call *call)
{
    return tide_tensor_alias(&call->results.tensors[0], call->args[0].tensor);
}

static tide_status transfer(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_sparse_parts parts = tide_parts_of(b, x);
    tide_tensor *indices = TIDE_CALL(b, transfer, parts.indices, call->args[1]);
    tide_tensor *values = TIDE_CALL(b, transfer, parts.values, call->args[1]);
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, values, &x->shape, x->sparsity.is_coalesced));
}

static tide_status zero(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_sparse_parts parts = tide_parts_of(b, x);
    tide_tensor *indices = TIDE_CALL(b, slice, parts.indices, 1, 0, 0),
                *values = TIDE_CALL(b, slice, parts.values, 0, 0, 0);
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, values, &x->shape, true));
}

/* The second operand of add or sub, times its sign and alpha. */
static tide_tensor *addend(tide_builder *b, const tide_call *call)
{
    tide_tensor *y = call->args[1].tensor;
    y = tide_scalar_real(call->args[2]) == 1 ? y : TIDE_CALL(b, mul, y, call->args[2]);
    return call->op == TIDE_OP_REF(sub) ? TIDE_CALL(b, neg, y) : y;
}

static tide_status check_addends(const tide_call *call)
{
    TIDE_REQUIRE(call->args[0].kind == TIDE_VALUE_TENSOR && call->args[1].kind == TIDE_VALUE_TENSOR,
                 "cannot add a number to a sparse tensor\n  hint: use to_dense()");
    const tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor;
    TIDE_REQUIRE(tide_shape_equal(&x->shape, &y->shape),
                 "cannot add %s and %s\n  sparse tensors do not broadcast", TIDE_SHOW(x), TIDE_SHOW(y));
    return TIDE_OK;
}

static tide_status add(tide_builder *b, tide_call *call)
{
    TIDE_TRY(check_addends(call));
    tide_tensor *x = call->args[0].tensor, *y = addend(b, call);
    if (!x->sparsity.is_sparse || !y->sparsity.is_sparse || x->sparsity.dims != y->sparsity.dims)
        return tide_return(call, TIDE_CALL(b, add, TIDE_CALL(b, to_dense, x), TIDE_CALL(b, to_dense, y)));
    tide_sparse_parts left = tide_parts_of(b, x), right = tide_parts_of(b, y);
    tide_tensor *indices = TIDE_CALL(b, cat, TIDE_TENSORS(left.indices, right.indices), 1);
    tide_tensor *values = TIDE_CALL(b, cat, TIDE_TENSORS(left.values, right.values));
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, values, &x->shape, false));
}

static tide_status sum(tide_builder *b, tide_call *call)
{
    if (!tide_is_none(call->args[1]) || call->args[2].integer)
        return refuse(b, call);
    tide_tensor *values = tide_parts_of(b, call->args[0].tensor).values;
    return tide_return(call, TIDE_CALL(b, sum, values, TIDE_NONE, false, call->args[3]));
}

static tide_status transpose(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    if (x->shape.rank != 2 || x->sparsity.dims != 2)
        return refuse(b, call);
    if (call->op == TIDE_OP_REF(transpose) && call->args[1].integer == call->args[2].integer)
        return tide_return(call, x);
    tide_sparse_parts parts = tide_parts_of(b, x);
    TIDE_TRY(b->status);
    tide_tensor *indices = TIDE_CALL(b, stack, TIDE_TENSORS(parts.rows.items[1], parts.rows.items[0]));
    tide_shape *shape = TIDE_SHAPE(x->shape.dims[1], x->shape.dims[0]);
    return tide_return(call, TIDE_CALL(b, make_sparse, indices, parts.values, shape, false));
}

static tide_status matmul(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor;
    TIDE_REQUIRE(
        x->shape.rank == 2 && (y->shape.rank == 2 || (y->shape.rank == 1 && x->sparsity.is_sparse)) &&
            x->shape.dims[1] == y->shape.dims[0] && x->dtype == y->dtype,
        "cannot multiply %s by %s\n  a sparse product takes matrices of one dtype whose inner sizes agree",
        TIDE_SHOW(x), TIDE_SHOW(y));
    if (!x->sparsity.is_sparse)
        return tide_return(call,
                           TIDE_CALL(b, t, TIDE_CALL(b, matmul, TIDE_CALL(b, t, y), TIDE_CALL(b, t, x))));
    if (x->sparsity.dims != 2 || y->sparsity.is_sparse)
        return refuse(b, call);

    tide_sparse_parts parts = tide_parts_of(b, x);
    TIDE_TRY(b->status);
    tide_shape shape = y->shape;
    shape.dims[0] = x->shape.dims[0];
    tide_tensor *weights = shape.rank == 2 ? TIDE_CALL(b, unsqueeze, parts.values, 1) : parts.values;
    tide_tensor *terms = TIDE_CALL(b, mul, TIDE_CALL(b, index_select, y, 0, parts.rows.items[1]), weights);
    tide_tensor *product = TIDE_CALL(b, zeros, &shape, y->dtype, y->device);
    return tide_return(call,
                       TIDE_UPDATE(b, put, product, TIDE_TENSORS(parts.rows.items[0]), terms, true, false));
}

/* These only call others of the list. */
static tide_status as_usual(tide_builder *b, tide_call *call)
{
    return call->op->compose(b, call);
}

tide_composite *tide_sparse_form(const tide_op *op)
{
    const struct {
        const tide_op *op;
        tide_composite *form;
    } forms[] = {
        {TIDE_OP_REF(add), add},           {TIDE_OP_REF(sub), add},
        {TIDE_OP_REF(mul), multiply},      {TIDE_OP_REF(div), map_first},
        {TIDE_OP_REF(neg), map_first},     {TIDE_OP_REF(cast), map_first},
        {TIDE_OP_REF(clone), map_first},   {TIDE_OP_REF(detach), detach},
        {TIDE_OP_REF(zero), zero},         {TIDE_OP_REF(sum), sum},
        {TIDE_OP_REF(t), transpose},       {TIDE_OP_REF(transpose), transpose},
        {TIDE_OP_REF(matmul), matmul},     {TIDE_OP_REF(mm), matmul},
        {TIDE_OP_REF(to_dtype), as_usual}, {TIDE_OP_REF(to_device), as_usual},
        {TIDE_OP_REF(transfer), transfer},
    };
    for (size_t i = 0; i < TIDE_COUNT_OF(forms); i++)
        if (forms[i].op == op)
            return forms[i].form;
    return refuse;
}

tide_status tide_sparse_in_place(tide_builder *b, tide_call *call, bool recording)
{
    tide_tensor *self = call->args[0].tensor;
    if (!self->sparsity.is_sparse) {
        if (tide_sparse_form(call->op) != add)
            return refuse(b, call);
        TIDE_TRY(check_addends(call));
        tide_sparse_parts parts = tide_parts_of(b, addend(b, call));
        TIDE_REQUIRE(tide_dtype_category(parts.values->dtype) <= tide_dtype_category(self->dtype) ||
                         b->status != TIDE_OK,
                     "cannot add %s to %s in place", TIDE_SHOW(parts.whole), TIDE_SHOW(self));
        TIDE_UPDATE(b, put, self, parts.rows, TIDE_CALL(b, to_dtype, parts.values, self->dtype), true, false);
        return TIDE_OK;
    }
    TIDE_REQUIRE(!recording, "a write to %s cannot be recorded\n  hint: use the form without _",
                 TIDE_SHOW(self));
    tide_tensor *result = tide_build(b, call->op, call->args, call->op->schema.param_count).tensors[0];
    TIDE_TRY(b->status);
    TIDE_REQUIRE(result->sparsity.is_sparse && result->dtype == self->dtype &&
                     tide_shape_equal(&result->shape, &self->shape),
                 "the result %s does not fit in place of %s", TIDE_SHOW(result), TIDE_SHOW(self));
    self->storage->version++;
    tide_tensor_adopt(self, result);
    return TIDE_OK;
}

/* Looking rows up in a table of embeddings. */
#include "global/global.h"
#include "ops/copies.h"

/* The arguments of _look_up. */
enum { TABLE, IDS, PADDING, BY_FREQUENCY, SPARSE };

static tide_status check_table(const tide_tensor *table, const tide_tensor *ids)
{
    TIDE_REQUIRE(table->shape.rank == 2, "the weight must be [num_embeddings, embedding_dim], not %s",
                 TIDE_SHOW(table));
    TIDE_REQUIRE(ids->dtype == TIDE_INT64 || ids->dtype == TIDE_INT32, "ids must be int64 or int32, not %s",
                 TIDE_SHOW(ids));
    return TIDE_OK;
}

static tide_status infer_look_up(tide_call *call)
{
    const tide_tensor *table = call->args[TABLE].tensor, *ids = call->args[IDS].tensor;
    TIDE_TRY(check_table(table, ids));
    tide_shape shape = ids->shape;
    TIDE_TRY(tide_shape_insert(&shape, shape.rank, table->shape.dims[1]));
    return tide_infer(call, 0, table->dtype, &shape, NULL);
}

/* How often each of `ids` occurs among them. */
static tide_tensor *frequencies(tide_builder *b, tide_tensor *ids, int64_t rows)
{
    tide_tensor *counts = TIDE_CALL(b, zeros, TIDE_SHAPE(rows), TIDE_INT64, ids->device);
    TIDE_UPDATE(b, put, counts, TIDE_TENSORS(ids), tide_operand_for(b, TIDE_VALUE(1), counts), true, false);
    return TIDE_CALL(b, take_at, counts, TIDE_TENSORS(ids), false);
}

/* What each looked-up row adds to the table's gradient. */
static tide_tensor *row_gradients(tide_builder *b, const tide_value *args, tide_tensor *grad)
{
    tide_tensor *ids = args[IDS].tensor;
    if (args[BY_FREQUENCY].integer) {
        tide_tensor *counts = frequencies(b, ids, args[TABLE].tensor->shape.dims[0]);
        grad = TIDE_CALL(b, div, grad, TIDE_CALL(b, unsqueeze, counts, -1));
    }
    if (tide_is_none(args[PADDING]))
        return grad;
    tide_tensor *is_padding = TIDE_CALL(b, eq, ids, args[PADDING]);
    return TIDE_CALL(b, masked_fill, grad, TIDE_CALL(b, unsqueeze, is_padding, -1), 0);
}

static void look_up_vjp(tide_builder *b, tide_vjp *v)
{
    const tide_tensor *table = v->args[TABLE].tensor;
    tide_tensor *rows = row_gradients(b, v->args, v->grad_out[0]);
    if (v->args[SPARSE].integer) {
        tide_tensor *ids = v->args[IDS].tensor;
        tide_tensor *positions = TIDE_CALL(b, reshape, ids, TIDE_SHAPE(1, ids->numel));
        rows = TIDE_CALL(b, reshape, rows, TIDE_SHAPE(ids->numel, table->shape.dims[1]));
        positions = TIDE_CALL(b, to_dtype, positions, TIDE_INT64);
        v->grad_in[TABLE] = TIDE_CALL(b, make_sparse, positions, rows, &table->shape, false);
        return;
    }
    tide_tensor *zeros = TIDE_CALL(b, zeros, &table->shape, table->dtype, table->device);
    v->grad_in[TABLE] = TIDE_UPDATE(b, put, zeros, TIDE_TENSORS(v->args[IDS].tensor), rows, true, false);
}

TIDE_OP(look_up,
    "_look_up(Tensor weight, Tensor ids, int? padding_id, bool by_frequency, bool sparse) -> Tensor",
    .doc = "The rows of weight at ids. The other arguments shape the gradient, as in embedding.",
    .traits = TIDE_CHECKS_VALUES, .infer = infer_look_up, .vjp = look_up_vjp, .reads = {TIDE_ARG(IDS)},
    .sharding = {.splits = "_d,*->*d"},
    .samples = "f[n,K], i(n)[m,j], nil, false, false");

/* Unrecorded, as in PyTorch. An id that repeats writes the same row each time. */
static void shorten_rows(tide_builder *b, tide_tensor *table, tide_tensor *ids, double limit, double order)
{
    tide_tensor *values = TIDE_CALL(b, detach, table);
    tide_tensor *rows = tide_widened(b, TIDE_CALL(b, take_at, values, TIDE_TENSORS(ids), false));
    tide_tensor *norms = TIDE_CALL(b, linalg_vector_norm, rows, order, TIDE_INTS(-1), true);
    tide_tensor *factors = TIDE_CALL(b, div, limit, TIDE_CALL(b, add, norms, 1e-7));
    factors = TIDE_CALL(b, where, TIDE_CALL(b, gt, norms, limit), factors, 1);
    rows = TIDE_CALL(b, to_dtype, TIDE_CALL(b, mul, rows, factors), table->dtype);
    TIDE_UPDATE(b, put, values, TIDE_TENSORS(ids), rows, false, false);
}

static tide_status embedding(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *ids = args[0].tensor, *table = args[1].tensor;
    TIDE_TRY(check_table(table, ids));
    tide_value padding = args[2];
    if (!tide_is_none(padding)) {
        int64_t rows = table->shape.dims[0], position = padding.integer;
        TIDE_REQUIRE(position >= -rows && position < rows,
                     "padding_idx " TIDE_I64 " is out of range for the weight %s\n"
                     "  it must be in 1.." TIDE_I64 ", or -" TIDE_I64 "..-1 from the end",
                     position + (position >= 0), TIDE_SHOW(table), rows, rows);
        padding.integer = TIDE_INDEX_BASE + (position < 0 ? position + rows : position);
    }
    if (!tide_is_none(args[3])) {
        TIDE_TRY(tide_dtype_require(table->dtype, TIDE_FLOATS));
        TIDE_REQUIRE(args[4].real > 0, "norm_type must be positive, not %g", args[4].real);
        shorten_rows(b, table, ids, args[3].real, args[4].real);
    }
    if (tide_splits_rows(table) && !args[5].integer && !args[6].integer)
        return tide_return(call, tide_look_up_split(b, table, ids, padding));
    return tide_return(call, TIDE_CALL(b, look_up, table, ids, padding, args[5], args[6]));
}

TIDE_OP(embedding,
    "embedding(Tensor input, Tensor weight, Position? padding_idx=nil, float? max_norm=nil, "
    "float norm_type=2, bool scale_grad_by_freq=false, bool sparse=false) -> Tensor",
    .doc = "The rows of weight at the ids in input. Row padding_idx gets no gradient, and rows that are "
           "longer than max_norm are first shortened in place.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .compose = embedding, .samples = "i(n)[m,j], f[n,K]; i(n)[], f[n,k]");

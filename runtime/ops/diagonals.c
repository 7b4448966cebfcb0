/* The diagonals and triangles of matrices. An offset above 0 is above the main diagonal. */
#include <stdlib.h>

#include "ops/factories.h"
#include "ops/linalg.h"
#include "ops/pointwise.h"

/* Diagonals --------------------------------------------------------------------------------- */

static tide_status require_distinct(int64_t first, int64_t second)
{
    TIDE_REQUIRE(first != second, "dim1 and dim2 are both " TIDE_I64 "; they must differ", first + 1);
    return TIDE_OK;
}

/* Far enough out, all offsets mean the same, and these cannot overflow. */
static int64_t bounded(int64_t offset, int64_t rows, int64_t columns)
{
    return tide_max(-rows, tide_min(offset, columns));
}

static tide_status infer_diagonal(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    int64_t down = call->args[2].integer, across = call->args[3].integer;
    TIDE_TRY(require_distinct(down, across));
    int64_t offset = bounded(call->args[1].integer, x->shape.dims[down], x->shape.dims[across]);
    int64_t row = tide_max(-offset, 0), column = tide_max(offset, 0);

    tide_shape shape = {0};
    int64_t strides[TIDE_MAX_DIMS];
    for (int dim = 0; dim < x->shape.rank; dim++) {
        if (dim != down && dim != across) {
            strides[shape.rank] = x->strides[dim];
            shape.dims[shape.rank++] = x->shape.dims[dim];
        }
    }
    strides[shape.rank] = x->strides[down] + x->strides[across];
    shape.dims[shape.rank++] = tide_min(x->shape.dims[down] - row, x->shape.dims[across] - column);
    return tide_infer_view(call, &shape, strides, row * x->strides[down] + column * x->strides[across]);
}

TIDE_GRADIENT(diagonal, TIDE_CALL(b, on_diagonal, grad, &x->shape, args[1], args[2], args[3]))
TIDE_OP(diagonal, "diagonal(Tensor input, int offset=0, Dim dim1=1, Dim dim2=2) -> Tensor",
    .doc = "A diagonal of the matrices in dim1 and dim2, which give way to a new last dim.",
    .traits = TIDE_VIEW, .infer = infer_diagonal, .vjp = diagonal_vjp,
    .samples = "f[n,k]; f[n,k,m], j-3, 3, 1");

static tide_status on_diagonal(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    tide_tensor *whole = TIDE_CALL(b, new_zeros, args[0], args[1]);
    TIDE_UPDATE(b, copy, TIDE_CALL(b, diagonal, whole, args[2], args[3], args[4]), args[0]);
    return tide_return(call, whole);
}

TIDE_GRADIENT(on_diagonal, TIDE_CALL(b, diagonal, grad, args[2], args[3], args[4]))
TIDE_OP(on_diagonal, "_on_diagonal(Tensor input, Size size, int offset, Position dim1, Position dim2) -> Tensor",
    .doc = "Zeros, with input as their diagonal.",
    .compose = on_diagonal, .vjp = on_diagonal_vjp, .samples = "f[k,n], {n,k,n+1}, 1, 1, 3");

static tide_status diag_embed(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t offset = call->args[1].integer, down = call->args[2].integer, across = call->args[3].integer;
    TIDE_REQUIRE(x->shape.rank > 0, "%s has no dim to lay along a diagonal", TIDE_SHOW(x));
    TIDE_REQUIRE(offset > -INT32_MAX && offset < INT32_MAX, "the offset " TIDE_I64 " is too large", offset);
    TIDE_TRY(require_distinct(down, across));
    tide_shape shape = x->shape;
    int64_t size = shape.dims[--shape.rank] + llabs(offset);
    TIDE_TRY(tide_shape_insert(&shape, (int)tide_min(down, across), size));
    TIDE_TRY(tide_shape_insert(&shape, (int)tide_max(down, across), size));
    return tide_return(call, TIDE_CALL(b, on_diagonal, x, &shape, offset, down, across));
}

TIDE_OP(diag_embed, "diag_embed(Tensor input, int offset=0, NewDim dim1=-2, NewDim dim2=-1) -> Tensor",
    .doc = "Square matrices in dim1 and dim2, with the last dim of input as a diagonal.",
    .compose = diag_embed, .samples = "f[n,k]; f[n,k], j-3, 3, 1");

static tide_status diag(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(x->shape.rank == 1 || x->shape.rank == 2, "takes a vector or a matrix, not %s",
                 TIDE_SHOW(x));
    if (x->shape.rank == 1)
        return tide_return(call, TIDE_CALL(b, diag_embed, x, call->args[1]));
    return tide_return(call, TIDE_CALL(b, clone, TIDE_CALL(b, diagonal, x, call->args[1])));
}

TIDE_OP(diag, "diag(Tensor input, int diagonal=0) -> Tensor",
    .doc = "A matrix with a vector as its diagonal, or a copy of a matrix's diagonal.",
    .compose = diag, .samples = "f[n], 1; f[n,k], -1");

static tide_status diagflat(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, diag_embed, TIDE_CALL(b, flatten, call->args[0]), call->args[1]));
}

TIDE_OP(diagflat, "diagflat(Tensor input, int offset=0) -> Tensor",
    .doc = "A matrix with all the elements of input as its diagonal.",
    .compose = diagflat, .samples = "f[n,2]");

static tide_status fill_diagonal(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int rank = x->shape.rank;
    bool is_cube = true;
    for (int dim = 1; dim < rank; dim++)
        is_cube &= x->shape.dims[dim] == x->shape.dims[0];
    TIDE_REQUIRE(rank == 2 || (rank > 2 && is_cube), "%s must be a matrix, or have more dims of one size",
                 TIDE_SHOW(x));

    tide_tensor *result = call->may_overwrite ? x : TIDE_CALL(b, clone, x);
    int64_t rows = x->shape.dims[0], period = call->args[2].integer ? x->shape.dims[1] + 1 : rows;
    for (int64_t first = 0; b->status == TIDE_OK && x->numel > 0 && first < rows; first += period) {
        tide_tensor *line = TIDE_CALL(b, diagonal, result, -first);
        for (int dim = 2; dim < rank; dim++)
            line = TIDE_CALL(b, diagonal, line);
        TIDE_UPDATE(b, fill, line, call->args[1]);
    }
    return tide_return(call, result);
}

TIDE_OP(fill_diagonal, "fill_diagonal_(Tensor input, Scalar fill_value, bool wrap=false) -> Tensor",
    .doc = "Sets the main diagonal. With wrap, a tall matrix starts another after skipping a row.",
    .traits = TIDE_OVERWRITES, .compose = fill_diagonal, .samples = "f[n+k,n], 1.5, true; f[n,n,n], 0");

static tide_status trace(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    TIDE_REQUIRE(x->shape.rank == 2, "takes a matrix, not %s", TIDE_SHOW(x));
    return tide_return(call, TIDE_CALL(b, sum, TIDE_CALL(b, diagonal, x)));
}

TIDE_OP(trace, "trace(Tensor input) -> Tensor",
    .doc = "The sum of a matrix's diagonal.", .compose = trace, .samples = "f[n,k]",
    TIDE_AUTOCAST(FLOAT32, KEEP));

/* Triangles --------------------------------------------------------------------------------- */

static tide_tensor *triangle_mask(tide_builder *b, int64_t rows, int64_t columns, int64_t offset,
                                  bool is_upper, tide_value device)
{
    tide_tensor *row = TIDE_CALL(b, unsqueeze, TIDE_CALL(b, count_up, rows, device), 1);
    tide_tensor *column = TIDE_CALL(b, count_up, columns, device);
    tide_tensor *edge = TIDE_CALL(b, add, row, bounded(offset, row->numel, column->numel));
    return is_upper ? TIDE_CALL(b, ge, column, edge) : TIDE_CALL(b, le, column, edge);
}

static tide_status infer_triangle(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor;
    TIDE_TRY(tide_require_matrices(x));
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

static tide_status mask_triangle(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    tide_tensor *is_kept = triangle_mask(b, tide_rows(x), tide_columns(x), call->args[1].integer,
                                         call->args[2].integer, TIDE_VALUE(x->device));
    return tide_return(call, TIDE_CALL(b, where, is_kept, x, (bool)false));
}

TIDE_GRADIENT(triangle, TIDE_CALL(b, triangle, grad, args[1], args[2]))
TIDE_OP(triangle, "_triangle(Tensor input, int diagonal, bool upper) -> Tensor",
    .doc = "triu or tril.", .infer = infer_triangle, .compose = mask_triangle, .vjp = triangle_vjp,
    .samples = "f[m,n,k], j-3, true; f[n,K], j-3, false");

/* The elements of a matrix that are on or below a diagonal. */
static int64_t count_below(int64_t rows, int64_t columns, int64_t offset)
{
    int64_t first = tide_min(tide_max(-offset, 0), rows);
    int64_t full = tide_max(first, tide_min(columns - offset, rows));
    return (full - first) * (first + full + 2 * offset + 1) / 2 + (rows - full) * columns;
}

/* The host works out how many there are, so that it need not wait for a GPU to count them. */
static tide_status list_triangle(tide_builder *b, tide_call *call, bool is_upper)
{
    const tide_value *args = call->args;
    int64_t rows = args[0].integer, columns = args[1].integer;
    tide_dtype dtype = tide_dtype_or(args[3], TIDE_INT64);
    TIDE_TRY(tide_dtype_require(dtype, TIDE_ONLY(TIDE_INT32) | TIDE_ONLY(TIDE_INT64)));
    TIDE_REQUIRE(rows >= 0 && columns >= 0 && rows <= INT32_MAX && columns <= INT32_MAX,
                 "row and col must be in 0..%d, not " TIDE_I64 " and " TIDE_I64, INT32_MAX, rows, columns);
    int64_t offset = bounded(args[2].integer, rows, columns) - is_upper;
    int64_t count = count_below(rows, columns, offset);
    count = is_upper ? rows * columns - count : count;

    tide_tensor *lengths = TIDE_CALL(b, add, TIDE_CALL(b, count_up, rows, args[4]), offset + 1);
    lengths = TIDE_CALL(b, clamp, lengths, 0, columns);
    lengths = is_upper ? TIDE_CALL(b, sub, columns, lengths) : lengths;
    tide_tensor *ends = TIDE_CALL(b, cumsum, lengths, 0), *places = TIDE_CALL(b, count_up, count, args[4]);
    tide_tensor *row = TIDE_CALL(b, searchsorted, ends, places, false, true);
    tide_tensor *origins = TIDE_CALL(b, sub, ends, is_upper ? TIDE_VALUE(columns) : TIDE_VALUE(lengths));
    tide_tensor *column = TIDE_CALL(b, sub, places, TIDE_CALL(b, index_select, origins, 0, row));
    column = TIDE_CALL(b, add, column, TIDE_INDEX_BASE);
    return tide_return(call, TIDE_CALL(b, to_dtype, TIDE_CALL(b, stack, TIDE_TENSORS(row, column)), dtype));
}

#define TRIANGLE(name, is_upper, side) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        return tide_return(call, TIDE_CALL(b, triangle, call->args[0], call->args[1], is_upper)); \
    } \
    TIDE_OP(name, #name "(Tensor input, int diagonal=0) -> Tensor", \
        .doc = "Keeps what is on and " side " a diagonal of the last two dims, and zeroes the rest.", \
        .traits = TIDE_IN_PLACE, .compose = name, .samples = "f[n,k]"); \
\
    static tide_status name##_indices(tide_builder *b, tide_call *call) \
    { \
        return list_triangle(b, call, is_upper); \
    } \
    TIDE_OP(name##_indices, #name "_indices(int row, int col, int offset=0, " TIDE_FACTORY_PARAMS, \
        .doc = "The rows, and under them the columns, of what " #name " keeps of a row by col matrix.", \
        .compose = name##_indices, .samples = "n, k, j-3")

TRIANGLE(tril, false, "below");
TRIANGLE(triu, true, "above");

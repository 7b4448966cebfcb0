/* Products of vectors and blocks, on top of those of matrices. */
#include "ops/linalg.h"
#include "ops/pointwise.h"

#define CANNOT_MULTIPLY "cannot multiply %s by %s\n  "

static tide_tensor *component(tide_builder *b, tide_tensor *x, int64_t dim, int index)
{
    return TIDE_CALL(b, slice, x, dim, index % 3, 1);
}

static tide_status cross(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor, *parts[3];
    int64_t dim = call->args[2].integer;
    while (tide_is_none(call->args[2]) && dim < x->shape.rank - 1 && x->shape.dims[dim] != 3)
        dim++;
    TIDE_REQUIRE(x->shape.rank == y->shape.rank && x->shape.rank > 0 && x->shape.dims[dim] == 3 &&
                     y->shape.dims[dim] == 3,
                 CANNOT_MULTIPLY "they need as many dims, and the size 3 in dim " TIDE_I64, TIDE_SHOW(x),
                 TIDE_SHOW(y), dim + 1);
    for (int i = 0; i < 3; i++) {
        tide_tensor *forwards = TIDE_CALL(b, mul, component(b, x, dim, i + 1), component(b, y, dim, i + 2));
        tide_tensor *backwards = TIDE_CALL(b, mul, component(b, x, dim, i + 2), component(b, y, dim, i + 1));
        parts[i] = TIDE_CALL(b, sub, forwards, backwards);
    }
    return tide_return(call, TIDE_CALL(b, join, ((tide_tensors){parts, 3}), dim));
}

TIDE_OP(linalg_cross, "cross(Tensor input, Tensor other, *, Dim dim=-1) -> Tensor",
    .doc = "The cross products of the vectors of 3 along dim.",
    .scope = TIDE_SCOPE_LINALG, .dtypes = TIDE_NUMBERS, .compose = cross, .samples = "f[n,3], f[1,3]");

TIDE_OP(cross, "cross(Tensor input, Tensor other, Dim? dim=nil) -> Tensor",
    .doc = "linalg.cross, by default along the first dim of size 3.",
    .dtypes = TIDE_NUMBERS, .compose = cross, .samples = "f[2,3,n], f[2,3,n]", TIDE_AUTOCAST(KEEP, WIDEST));

static tide_status vecdot(tide_builder *b, tide_call *call)
{
    tide_tensor *terms = TIDE_CALL(b, mul, call->args[0], call->args[1]);
    return tide_return(call, TIDE_CALL(b, sum, terms, TIDE_INTS(call->args[2].integer), false, terms->dtype));
}

TIDE_OP(linalg_vecdot, "vecdot(Tensor x, Tensor y, *, Position dim=-1) -> Tensor",
    .doc = "The dot products of the vectors along dim. The two broadcast together.",
    .scope = TIDE_SCOPE_LINALG, .dtypes = TIDE_NUMBERS, .compose = vecdot, .samples = "f[k], f[n,k]",
    TIDE_AUTOCAST(LOWER, LOWER));

static tide_status inner(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor;
    if (x->shape.rank == 0 || y->shape.rank == 0)
        return tide_return(call, TIDE_CALL(b, mul, x, y));
    TIDE_REQUIRE(tide_columns(x) == tide_columns(y) && x->dtype == y->dtype,
                 CANNOT_MULTIPLY "the dtypes and the last sizes must be equal", TIDE_SHOW(x), TIDE_SHOW(y));
    tide_shape shape = x->shape;
    shape.rank--;
    for (int dim = 0; dim < y->shape.rank - 1; dim++)
        TIDE_TRY(tide_shape_insert(&shape, shape.rank, y->shape.dims[dim]));
    int64_t vectors = tide_shape_product(&y->shape, 0, y->shape.rank - 1);
    tide_tensor *rows = TIDE_CALL(b, reshape, y, TIDE_INTS(vectors, tide_columns(y)));
    return tide_return(call, TIDE_CALL(b, view, TIDE_CALL(b, linear, x, rows), &shape));
}

TIDE_OP(inner, "inner(Tensor input, Tensor other) -> Tensor",
    .doc = "The dot product of each vector along input's last dim with each along other's.",
    .compose = inner, .samples = "f[n,k], f[m,j,k]; f[k], f[k]", TIDE_AUTOCAST(LOWER, LOWER));

/* Each dim of the result is a pair, of which the factors have one each. Sizes of 1 are left out. */
static tide_status kron(tide_builder *b, tide_call *call)
{
    tide_tensor *factors[] = {call->args[0].tensor, call->args[1].tensor};
    tide_shape shape = {(int)tide_max(factors[0]->shape.rank, factors[1]->shape.rank), {0}}, spread[2] = {0};
    for (int dim = 0; dim < shape.rank; dim++) {
        shape.dims[dim] = 1;
        for (int i = 0; i < 2; i++) {
            int own = dim - (shape.rank - factors[i]->shape.rank);
            int64_t size = own < 0 ? 1 : factors[i]->shape.dims[own];
            TIDE_REQUIRE(!__builtin_mul_overflow(shape.dims[dim], size, &shape.dims[dim]),
                         "the size overflows");
            if (size != 1) {
                TIDE_TRY(tide_shape_insert(&spread[i], spread[i].rank, size));
                TIDE_TRY(tide_shape_insert(&spread[!i], spread[!i].rank, 1));
            }
        }
    }
    tide_dtype dtype = tide_promote_values(call->args, 2);
    for (int i = 0; i < 2; i++)
        factors[i] = TIDE_CALL(b, view, TIDE_CALL(b, to_dtype, factors[i], dtype), &spread[i]);
    return tide_return(call, TIDE_CALL(b, reshape, TIDE_CALL(b, mul, factors[0], factors[1]), &shape));
}

TIDE_OP(kron, "kron(Tensor input, Tensor other) -> Tensor",
    .doc = "The Kronecker product: for each element of input, a block of other times that element.",
    .compose = kron, .samples = "f[n,k], f[m,j]; f[n], f[m,1,j]");

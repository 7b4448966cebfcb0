/* Matrix products. All are written in terms of one op on stacks of matrices, and a second that
 * adds a bias on the way. */
#include "ops/linalg.h"

static int64_t size_from_end(const tide_tensor *x, int back)
{
    return x->shape.dims[x->shape.rank - back];
}

/* A vector on the right is a column. */
static int64_t rows_of(const tide_tensor *right)
{
    return size_from_end(right, right->shape.rank > 1 ? 2 : 1);
}

#define CANNOT_MULTIPLY "cannot multiply %s by %s\n  "

static tide_status check_factors(const tide_tensor *left, const tide_tensor *right)
{
    TIDE_REQUIRE(left->shape.rank > 0 && right->shape.rank > 0, CANNOT_MULTIPLY "each needs at least one dim",
                 TIDE_SHOW(left), TIDE_SHOW(right));
    TIDE_REQUIRE(left->dtype == right->dtype, CANNOT_MULTIPLY "the dtypes must be equal", TIDE_SHOW(left),
                 TIDE_SHOW(right));
    int64_t columns = size_from_end(left, 1);
    TIDE_REQUIRE(
        columns == rows_of(right),
        CANNOT_MULTIPLY "the left operand has " TIDE_I64 " columns but the right has " TIDE_I64 " rows%s",
        TIDE_SHOW(left), TIDE_SHOW(right), columns, rows_of(right),
        columns == size_from_end(right, 1) ? "\n  hint: the shapes fit if the right operand is transposed"
                                           : "");
    tide_shape stack = tide_batch_of(left), other = tide_batch_of(right);
    TIDE_REQUIRE(tide_shape_broadcast(&stack, &other),
                 CANNOT_MULTIPLY "the dims before the last two must broadcast together", TIDE_SHOW(left),
                 TIDE_SHOW(right));
    return TIDE_OK;
}

static tide_status check_ranks(const tide_tensor *left, int left_rank, const tide_tensor *right,
                               int right_rank)
{
    TIDE_REQUIRE(left->shape.rank == left_rank && right->shape.rank == right_rank,
                 CANNOT_MULTIPLY "they must have %d and %d dims", TIDE_SHOW(left), TIDE_SHOW(right),
                 left_rank, right_rank);
    TIDE_REQUIRE(left_rank < 3 || left->shape.dims[0] == right->shape.dims[0],
                 CANNOT_MULTIPLY "they must hold the same number of matrices", TIDE_SHOW(left),
                 TIDE_SHOW(right));
    return TIDE_OK;
}

/* Stacks of matrices ------------------------------------------------------------------------ */

static tide_status infer_product(tide_call *call)
{
    const tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor;
    TIDE_REQUIRE(left->shape.rank >= 2 && right->shape.rank >= 2,
                 CANNOT_MULTIPLY "each needs at least 2 dims", TIDE_SHOW(left), TIDE_SHOW(right));
    TIDE_TRY(check_factors(left, right));
    tide_shape shape = tide_batch_of(left), other = tide_batch_of(right);
    tide_shape_broadcast(&shape, &other);
    shape.dims[shape.rank++] = size_from_end(left, 2);
    shape.dims[shape.rank++] = size_from_end(right, 1);
    return tide_infer(call, 0, left->dtype, &shape, NULL);
}

/* All of the rows in one matrix. */
static tide_tensor *as_matrix(tide_builder *b, tide_tensor *x)
{
    if (x->shape.rank == 2)
        return x;
    return TIDE_CALL(b, reshape, x,
                     TIDE_INTS(tide_shape_product(&x->shape, 0, x->shape.rank - 1), size_from_end(x, 1)));
}

/* The sum of the outer products of matching rows. It is the gradient of `matrix`, and is laid out
 * like it, so that nobody has to transpose it afterwards. */
static tide_tensor *sum_of_outers(tide_builder *b, tide_tensor *x, tide_tensor *y, const tide_tensor *matrix)
{
    x = as_matrix(b, x);
    y = as_matrix(b, y);
    if (matrix->strides[0] == 1 && matrix->strides[1] > 1)
        return tide_transposed(b, TIDE_CALL(b, product, tide_transposed(b, y), x));
    return TIDE_CALL(b, product, tide_transposed(b, x), y);
}

static void product_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *left = v->args[0].tensor, *right = v->args[1].tensor, *grad = v->grad_out[0];
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, product, grad, tide_transposed(b, right));
    if (v->wanted[1])
        v->grad_in[1] = right->shape.rank == 2 ? sum_of_outers(b, left, grad, right)
                                               : TIDE_CALL(b, product, tide_transposed(b, left), grad);
}

TIDE_OP(product, "_product(Tensor left, Tensor right) -> Tensor",
    .doc = "The products of the matrices in the last two dims. The other dims broadcast.",
    .dtypes = TIDE_NUMBERS, .infer = infer_product, .vjp = product_vjp,
    .reads = {TIDE_ARG(1), TIDE_ARG(0)},
    .sharding = {.splits = "*mk,*kn->*mn", .sums = "PB BP"},
    .samples = "f[N,k], f[k,M]; f[n,K], f[K,m]; f[j,1,n,k], f[i,k,m]; f[j,n,k], f[k,M]");

static tide_status matmul(tide_builder *b, tide_call *call)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor;
    TIDE_TRY(check_factors(left, right));
    bool is_row = left->shape.rank == 1, is_column = right->shape.rank == 1;
    left = is_row ? TIDE_CALL(b, unsqueeze, left, 0) : left;
    right = is_column ? TIDE_CALL(b, unsqueeze, right, 1) : right;
    tide_tensor *result = TIDE_CALL(b, product, left, right);
    result = is_row ? TIDE_CALL(b, squeeze, result, TIDE_INTS(-2)) : result;
    return tide_return(call, is_column ? TIDE_CALL(b, squeeze, result, TIDE_INTS(-1)) : result);
}

TIDE_OP(matmul, "matmul(Tensor input, Tensor other) -> Tensor",
    .doc = "The matrix product over the last two dims; the others broadcast. A vector is a row on the "
           "left and a column on the right.",
    .dtypes = TIDE_NUMBERS, .compose = matmul,
    .samples = "f[n,K], f[K,m]; f[k], f[j,k,M]; f[j,n,k], f[k]; f[K], f[K]; f[n,k], f[j,k,m]",
    TIDE_AUTOCAST(LOWER, LOWER));

static tide_status matmul_of_ranks(tide_builder *b, tide_call *call, int left_rank, int right_rank)
{
    TIDE_TRY(check_ranks(call->args[0].tensor, left_rank, call->args[1].tensor, right_rank));
    return matmul(b, call);
}

#define FIXED_RANK_PRODUCT(name, right_name, left_rank, right_rank, ...) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        return matmul_of_ranks(b, call, left_rank, right_rank); \
    } \
    TIDE_OP(name, #name "(Tensor input, Tensor " right_name ") -> Tensor", \
        .dtypes = TIDE_NUMBERS, .compose = name, __VA_ARGS__)

FIXED_RANK_PRODUCT(dot, "tensor", 1, 1, .doc = "The inner product of two vectors.", .samples = "f[K], f[K]",
                   TIDE_AUTOCAST(KEEP, WIDEST));
FIXED_RANK_PRODUCT(mv, "vec", 2, 1, .doc = "A matrix times a vector.", .samples = "f[n,K], f[K]",
                   TIDE_AUTOCAST(KEEP, LOWER));
FIXED_RANK_PRODUCT(mm, "mat2", 2, 2, .doc = "The product of two matrices.", .samples = "f[n,k], f[k,M]",
                   TIDE_AUTOCAST(LOWER, LOWER));
FIXED_RANK_PRODUCT(bmm, "mat2", 3, 3, .doc = "The products of two equally long stacks of matrices.",
                   .samples = "f[j,n,k], f[j,k,M]", TIDE_AUTOCAST(LOWER, LOWER));

static tide_status outer(tide_builder *b, tide_call *call)
{
    tide_tensor *left = call->args[0].tensor, *right = call->args[1].tensor;
    TIDE_TRY(check_ranks(left, 1, right, 1));
    return tide_return(call, TIDE_CALL(b, mul, TIDE_CALL(b, unsqueeze, left, 1), right));
}

TIDE_OP(outer, "outer(Tensor input, Tensor vec2) -> Tensor",
    .doc = "The matrix of the products of each element of one vector with each of another.",
    .compose = outer, .samples = "f[n], f[M]");

/* With a bias ------------------------------------------------------------------------------- */

#define CANNOT_APPLY "cannot apply the weight %s to %s\n  "

static tide_status check_weight(const tide_tensor *x, const tide_tensor *weight, int lowest_rank)
{
    TIDE_REQUIRE(x->shape.rank > 0 && weight->shape.rank >= lowest_rank && weight->shape.rank <= 2,
                 CANNOT_APPLY "their shapes must be [out_features, in_features] and [..., in_features]",
                 TIDE_SHOW(weight), TIDE_SHOW(x));
    TIDE_REQUIRE(x->dtype == weight->dtype, CANNOT_APPLY "the dtypes must be equal", TIDE_SHOW(weight),
                 TIDE_SHOW(x));
    TIDE_REQUIRE(size_from_end(x, 1) == size_from_end(weight, 1),
                 CANNOT_APPLY "the weight takes " TIDE_I64 " features but the input has " TIDE_I64,
                 TIDE_SHOW(weight), TIDE_SHOW(x), size_from_end(weight, 1), size_from_end(x, 1));
    return TIDE_OK;
}

static tide_status check_addend(const tide_tensor *addend, const tide_tensor *product)
{
    TIDE_REQUIRE(addend->dtype == product->dtype && tide_shape_broadcasts_to(&addend->shape, &product->shape),
                 "cannot add %s to the product, %s\n  it must have that dtype and broadcast to that shape",
                 TIDE_SHOW(addend), TIDE_SHOW(product));
    return TIDE_OK;
}

static bool is_plain_bias(const tide_tensor *bias, tide_dtype dtype, int64_t features)
{
    return !bias || (bias->dtype == dtype && bias->shape.rank == 1 && bias->numel == features);
}

static tide_status infer_affine(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *weight = call->args[1].tensor, *bias = call->args[2].tensor;
    TIDE_TRY(check_weight(x, weight, 2));
    TIDE_REQUIRE(is_plain_bias(bias, x->dtype, weight->shape.dims[0]),
                 "the bias %s does not fit the weight %s", TIDE_SHOW(bias), TIDE_SHOW(weight));
    tide_shape shape = x->shape;
    shape.dims[shape.rank - 1] = weight->shape.dims[0];
    return tide_infer(call, 0, x->dtype, &shape, NULL);
}

static tide_status multiply_then_add(tide_builder *b, tide_call *call)
{
    tide_tensor *bias = call->args[2].tensor;
    tide_tensor *result = TIDE_CALL(b, matmul, call->args[0], TIDE_CALL(b, t, call->args[1]));
    if (!bias)
        return tide_return(call, result);
    TIDE_TRY(b->status);
    TIDE_TRY(check_addend(bias, result));
    return tide_return(call, TIDE_CALL(b, add, result, bias));
}

static void affine_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *weight = v->args[1].tensor, *grad = v->grad_out[0];
    if (v->wanted[0])
        v->grad_in[0] = TIDE_CALL(b, matmul, grad, weight);
    if (v->wanted[1])
        v->grad_in[1] = sum_of_outers(b, grad, v->args[0].tensor, weight);
    v->grad_in[2] = grad;
}

TIDE_OP(affine, "_affine(Tensor input, Tensor weight, Tensor? bias=nil) -> Tensor",
    .doc = "linear, where weight is a matrix and bias has an element for each of its rows.",
    .dtypes = TIDE_NUMBERS, .traits = TIDE_PACKS_WEIGHT, .infer = infer_affine,
    .compose = multiply_then_add, .vjp = affine_vjp,
    .reads = {TIDE_ARG(1), TIDE_ARG(0)},
    .sharding = {.splits = "*k,nk,+n->*n", .sums = "PBP BPP"},
    .samples = "f[N,k], f[M,k], f[M]; f[j,n,K], f[m,K]; f[K], f[m,K], f[m]");

static tide_status linear(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor, *weight = call->args[1].tensor, *bias = call->args[2].tensor;
    TIDE_TRY(check_weight(x, weight, 1));
    if (weight->shape.rank == 2 && is_plain_bias(bias, x->dtype, weight->shape.dims[0]))
        return tide_return(call, TIDE_CALL(b, affine, x, weight, bias));
    return multiply_then_add(b, call);
}

TIDE_OP(linear, "linear(Tensor input, Tensor weight, Tensor? bias=nil) -> Tensor",
    .doc = "input times the transpose of weight, plus bias.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_NUMBERS, .compose = linear,
    .samples = "f[j,n,k], f[M,k], f[M]; f[n,k], f[k]; f[n,k], f[m,k], f[n,1]", TIDE_AUTOCAST(LOWER, LOWER));

/* A factor of 0 gives 0 even for NaN, and one for integers loses its fraction. */
static tide_tensor *scaled(tide_builder *b, tide_tensor *x, tide_value factor)
{
    if (tide_scalar_real(factor) == 1)
        return x;
    if (tide_scalar_real(factor) == 0)
        return TIDE_CALL(b, masked_fill, x, TIDE_CALL(b, ones, TIDE_SCALAR_SHAPE, TIDE_BOOL, x->device), 0);
    if (!tide_dtype_is_floating(x->dtype))
        return TIDE_CALL(b, mul, x, TIDE_CALL(b, new_full, x, TIDE_SCALAR_SHAPE, factor));
    return TIDE_CALL(b, mul, x, factor);
}

/* The arguments are (input, the two factors, beta, alpha). */
static tide_status add_to(tide_builder *b, tide_call *call, tide_tensor *product)
{
    const tide_value *args = call->args;
    TIDE_TRY(b->status);
    TIDE_TRY(check_addend(args[0].tensor, product));
    return tide_return(call,
                       TIDE_CALL(b, add, scaled(b, product, args[4]), scaled(b, args[0].tensor, args[3])));
}

static tide_status add_product(tide_builder *b, tide_call *call, int rank)
{
    tide_tensor *addend = call->args[0].tensor, *left = call->args[1].tensor, *right = call->args[2].tensor;
    tide_value beta = call->args[3], alpha = call->args[4];
    TIDE_TRY(check_ranks(left, rank, right, rank));
    TIDE_TRY(check_factors(left, right));
    if (rank == 2 && tide_scalar_real(alpha) == 1 && is_plain_bias(addend, left->dtype, right->shape.dims[1]))
        return tide_return(call,
                           TIDE_CALL(b, affine, left, tide_transposed(b, right), scaled(b, addend, beta)));

    return add_to(b, call, TIDE_CALL(b, product, left, right));
}

static tide_status addmv(tide_builder *b, tide_call *call)
{
    return add_to(b, call, TIDE_CALL(b, mv, call->args[1], call->args[2]));
}

TIDE_OP(addmv, "addmv(Tensor input, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    .doc = "beta * input + alpha * mv(mat, vec).",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = addmv,
    .samples = "f[n], f[n,k], f[k], beta=2, alpha=3", TIDE_AUTOCAST(KEEP, LOWER));

static tide_status addr(tide_builder *b, tide_call *call)
{
    return add_to(b, call, TIDE_CALL(b, outer, call->args[1], call->args[2]));
}

TIDE_OP(addr, "addr(Tensor input, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    .doc = "beta * input + alpha * outer(vec1, vec2).",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = addr,
    .samples = "f[n,k], f[n], f[k], alpha=3", TIDE_AUTOCAST(KEEP, LOWER));

static tide_status addbmm(tide_builder *b, tide_call *call)
{
    tide_tensor *left = call->args[1].tensor, *right = call->args[2].tensor;
    TIDE_TRY(check_ranks(left, 3, right, 3));
    TIDE_TRY(check_factors(left, right));
    return add_to(b, call, TIDE_CALL(b, einsum, "bij,bjk->ik", TIDE_TENSORS(left, right)));
}

TIDE_OP(addbmm, "addbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    .doc = "beta * input + alpha * the sum of bmm(batch1, batch2) over its first dim.",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = addbmm,
    .samples = "f[n,m], f[j,n,k], f[j,k,m], beta=2", TIDE_AUTOCAST(LOWER, LOWER));

static tide_status addmm(tide_builder *b, tide_call *call)
{
    return add_product(b, call, 2);
}

TIDE_OP(addmm, "addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    .doc = "beta * input + alpha * mm(mat1, mat2).",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = addmm,
    .samples = "f[n,M], f[n,k], f[k,M], beta=2, alpha=3; f[m], f[n,k], f[k,m]; f[n,m], f[n,k], f[k,m], beta=0",
    TIDE_AUTOCAST(LOWER, LOWER));

static tide_status baddbmm(tide_builder *b, tide_call *call)
{
    return add_product(b, call, 3);
}

TIDE_OP(baddbmm,
    "baddbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1) -> Tensor",
    .doc = "beta * input + alpha * bmm(batch1, batch2).",
    .traits = TIDE_IN_PLACE, .dtypes = TIDE_NUMBERS, .compose = baddbmm,
    .samples = "f[j,n,m], f[j,n,k], f[j,k,m], beta=2, alpha=3; f[m], f[j,n,k], f[j,k,m]",
    TIDE_AUTOCAST(LOWER, LOWER));

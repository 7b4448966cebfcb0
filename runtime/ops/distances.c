/* The distance between two tensors, and from each row of one to each row of another. */
#include "ops/copies.h"
#include "ops/pointwise.h"

static tide_status dist(tide_builder *b, tide_call *call)
{
    return tide_return(call,
                       TIDE_CALL(b, norm, TIDE_CALL(b, sub, call->args[0], call->args[1]), call->args[2]));
}

TIDE_OP(dist, "dist(Tensor input, Tensor other, float p=2) -> Tensor",
    .doc = "The norm of input - other.",
    .compose = dist, .samples = "f[n,k], f[k], 3", TIDE_AUTOCAST(KEEP, FLOAT32));

/* Its own op so that a distance of 0 passes on no gradient, and rounding below 0 is harmless. */
TIDE_GRADIENT(distance_root, TIDE_CALL(b, div, TIDE_CALL(b, mul, grad, 0.5),
                                       TIDE_CALL(b, where, TIDE_CALL(b, eq, y, 0), INFINITY, y)))
TIDE_POINTWISE(distance_root, FLOATS, (x), s_sqrt(s_max(x, 0)),
    "_distance_root(Tensor input) -> Tensor",
    .doc = "The square root, where negative elements count as 0.",
    .vjp = distance_root_vjp, TIDE_ON_RESULT, .domain = {0.1, 4}, .samples = "f[N]");

/* |x|^2 + |y|^2 - 2 x.y as one product, of rows that are two elements longer. */
static tide_tensor *distances_by_product(tide_builder *b, tide_tensor *x, tide_tensor *y)
{
    tide_tensor *x_squares = TIDE_CALL(b, sum_square, x, TIDE_INTS(-1), true);
    tide_tensor *y_squares = TIDE_CALL(b, sum_square, y, TIDE_INTS(-1), true);
    tide_tensor *left[] = {TIDE_CALL(b, mul, x, -2), x_squares, TIDE_CALL(b, ones_like, x_squares)};
    tide_tensor *right[] = {y, TIDE_CALL(b, ones_like, y_squares), y_squares};
    x = TIDE_CALL(b, cat, ((tide_tensors){left, 3}), -1);
    y = TIDE_CALL(b, cat, ((tide_tensors){right, 3}), -1);
    return TIDE_CALL(b, distance_root, TIDE_CALL(b, matmul, x, TIDE_CALL(b, transpose, y, -1, -2)));
}

/* An op of its own, so that each block's differences are freed before the next block's are made. */
static tide_status block_distances(tide_builder *b, tide_call *call)
{
    tide_tensor *x = TIDE_CALL(b, unsqueeze, call->args[0], -2),
                *y = TIDE_CALL(b, unsqueeze, call->args[1], -3);
    tide_tensor *differences = TIDE_CALL(b, sub, x, y);
    double p = differences->numel > 0 ? call->args[2].real : 1;
    if (p == 0) { /* a count, but made of steps, whose gradient is 0 rather than absent */
        differences = TIDE_CALL(b, ceil, TIDE_CALL(b, clamp_max, TIDE_CALL(b, abs, differences), 1));
        p = 1;
    }
    return tide_return(call, TIDE_CALL(b, linalg_vector_norm, differences, p, TIDE_INTS(-1)));
}

TIDE_OP(block_distances, "_block_distances(Tensor x1, Tensor x2, float p) -> Tensor",
    .doc = "cdist, from all the differences at once.",
    .dtypes = TIDE_FLOATS, .compose = block_distances, .samples = "f[n,m], f[k,m], 3");

static tide_tensor *distances_by_blocks(tide_builder *b, tide_tensor *x, tide_tensor *y, double p)
{
    enum { BLOCK_ELEMENTS = 1 << 20, MOST_BLOCKS = 4096 };
    if (b->status != TIDE_OK)
        return x;
    int64_t rows = x->shape.dims[x->shape.rank - 2];
    int64_t block_rows = tide_max(BLOCK_ELEMENTS / tide_max(y->numel, 1), rows / MOST_BLOCKS + 1);
    tide_tensors blocks = TIDE_CALL_ALL(b, split, x, block_rows, -2).list;
    for (size_t i = 0; i < blocks.count; i++)
        blocks.items[i] = TIDE_CALL(b, block_distances, blocks.items[i], y, p);
    return TIDE_CALL(b, cat, blocks, -2);
}

static bool have_same_batch(const tide_tensor *x, const tide_tensor *y)
{
    bool same = x->shape.rank == y->shape.rank;
    for (int dim = 0; same && dim < x->shape.rank - 2; dim++)
        same = x->shape.dims[dim] == y->shape.dims[dim];
    return same;
}

static tide_status infer_manhattan(tide_call *call)
{
    const tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor;
    int last = x->shape.rank - 1;
    TIDE_REQUIRE(last >= 1 && have_same_batch(x, y) && x->shape.dims[last] == y->shape.dims[last - 1] &&
                     x->dtype == y->dtype,
                 "cannot compare the rows of %s with the columns of %s", TIDE_SHOW(x), TIDE_SHOW(y));
    tide_shape shape = x->shape;
    shape.dims[last] = y->shape.dims[last];
    return tide_infer(call, 0, x->dtype, &shape, NULL);
}

static tide_status manhattan(tide_builder *b, tide_call *call)
{
    tide_tensor *rows = TIDE_CALL(b, transpose, call->args[1], -1, -2);
    return tide_return(call, distances_by_blocks(b, call->args[0].tensor, rows, 1));
}

TIDE_OP(manhattan, "_manhattan(Tensor rows, Tensor columns) -> Tensor",
    .doc = "The distance of order 1 from each row of a matrix to each column of another.",
    .dtypes = TIDE_FLOATS, .infer = infer_manhattan, .compose = manhattan, .sharding = {.splits = "*m_,*_n->*mn"},
    .samples = "f[n,k], f[k,M]; f[j,n,k], f[j,k,m]");

static tide_status cdist(tide_builder *b, tide_call *call)
{
    enum { IF_NECESSARY, ALWAYS, FEW_ROWS = 25, FEW_COLUMNS = 8 };
    tide_tensor *x = call->args[0].tensor, *y = call->args[1].tensor, *distances;
    double p = call->args[2].real;
    int64_t method = call->args[3].integer;
    int x_rank = x->shape.rank, y_rank = y->shape.rank;
    TIDE_REQUIRE(x_rank >= 2 && y_rank >= 2 && x->shape.dims[x_rank - 1] == y->shape.dims[y_rank - 1] &&
                     x->dtype == y->dtype,
                 "cannot compare the rows of %s with those of %s\n"
                 "  both must be matrices or batches of them, with one dtype and as many columns",
                 TIDE_SHOW(x), TIDE_SHOW(y));
    TIDE_REQUIRE(p >= 0, "p must not be negative, but is %g", p);

    int64_t x_rows = x->shape.dims[x_rank - 2], y_rows = y->shape.dims[y_rank - 2];
    if (p == 2 && (method == ALWAYS || (method == IF_NECESSARY && tide_max(x_rows, y_rows) > FEW_ROWS))) {
        distances = distances_by_product(b, tide_widened(b, x), tide_widened(b, y));
    } else if (p == 1 && y_rows > FEW_COLUMNS && have_same_batch(x, y)) {
        tide_tensor *columns = TIDE_CALL(b, transpose, tide_widened(b, y), -1, -2);
        distances = TIDE_CALL(b, manhattan, tide_widened(b, x), columns);
    } else {
        distances = distances_by_blocks(b, tide_widened(b, x), tide_widened(b, y), p);
    }
    return tide_return(call, TIDE_CALL(b, to_dtype, distances, x->dtype));
}

TIDE_OP(cdist,
    "cdist(Tensor x1, Tensor x2, float p=2, "
    "{use_mm_for_euclid_dist_if_necessary|use_mm_for_euclid_dist|donot_use_mm_for_euclid_dist}? compute_mode=nil)"
    " -> Tensor",
    .doc = "The distance of order p from each row of x1 to each row of x2. Beyond 25 rows, order 2 is by default "
           "a matrix product, which is less exact for close rows.",
    .dtypes = TIDE_FLOATS, .compose = cdist,
    .samples = "f[j,n,m], f[k,m]; f[n,m], f[k,m], 1; f[n,m+4], f[k,m+4], 2, 'use_mm_for_euclid_dist'",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

/* Running sums, products and extremes, and the ops that are made from them. */
#include "ops/scans.h"

#include "ops/reduction.h"

enum { INPUT, DIM, KIND, REVERSE, LINKS };

tide_tensor *tide_positions_along(tide_builder *b, const tide_tensor *x, int64_t dim)
{
    tide_shape shape = x->shape;
    for (int other = 0; other < shape.rank; other++)
        shape.dims[other] = other == dim ? shape.dims[other] : 1;
    tide_tensor *offsets = TIDE_CALL(b, count_up, tide_shape_length(&x->shape, dim), x->device);
    return TIDE_CALL(b, view, TIDE_UPDATE(b, add, offsets, TIDE_INDEX_BASE), &shape);
}

/* For each element, the one that a scan meets just before it; `first` where there is none. */
static tide_tensor *previous(tide_builder *b, tide_tensor *x, int64_t dim, bool reverse, int first)
{
    int64_t length = tide_shape_length(&x->shape, dim);
    if (length <= 1)
        return TIDE_CALL(b, full_like, x, first);
    tide_tensor *edge = TIDE_CALL(b, full_like, TIDE_CALL(b, slice, x, dim, 0, 1), first);
    tide_tensor *rest = TIDE_CALL(b, slice, x, dim, (int)reverse, length - 1);
    return TIDE_CALL(b, join, reverse ? TIDE_TENSORS(rest, edge) : TIDE_TENSORS(edge, rest), dim);
}

/* Where each running extreme was last met. */
static tide_tensor *find_records(tide_builder *b, tide_tensor *x, tide_tensor *extremes, int64_t dim)
{
    tide_tensor *is_record = TIDE_CALL(b, logical_or, TIDE_CALL(b, eq, x, extremes), TIDE_CALL(b, isnan, x));
    tide_tensor *marks = TIDE_CALL(b, where, is_record, tide_positions_along(b, x, dim), 0);
    return TIDE_CALL(b, scan, marks, dim, TIDE_SCAN_MAX);
}

/* The opaque op ----------------------------------------------------------------------------- */

static tide_status infer_scan(tide_call *call)
{
    const tide_value *args = call->args;
    const tide_tensor *x = args[INPUT].tensor, *links = args[LINKS].tensor;
    int64_t kind = args[KIND].integer;
    if (links || kind == TIDE_SCAN_LOGSUMEXP)
        TIDE_TRY(tide_dtype_require(x->dtype, TIDE_FLOATS));
    TIDE_REQUIRE(!args[REVERSE].integer || kind <= TIDE_SCAN_PROD, "only sums and products run in reverse");
    TIDE_REQUIRE(!links || (kind == TIDE_SCAN_SUM && tide_shape_equal(&links->shape, &x->shape)),
                 "links need a sum, and the shape of %s", TIDE_SHOW(x));
    return tide_infer(call, 0, x->dtype, &x->shape, NULL);
}

/* But for extremes, a gradient flows back as a linked sum whose links are the derivatives of each
 * total by the one before. That divides by nothing, so zeros in a product need no special case. */
static void scan_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[INPUT].tensor, *y = v->results[0], *grad = v->grad_out[0];
    int64_t dim = v->args[DIM].integer, kind = v->args[KIND].integer;
    bool reverse = v->args[REVERSE].integer;
    if (kind == TIDE_SCAN_SUM) {
        tide_tensor *back = TIDE_CALL(b, scan, grad, dim, TIDE_SCAN_SUM, !reverse, v->args[LINKS]);
        v->grad_in[INPUT] = back;
        if (v->wanted[LINKS])
            v->grad_in[LINKS] =
                TIDE_CALL(b, mul, reverse ? y : back, previous(b, reverse ? back : y, dim, false, 0));
    } else if (kind == TIDE_SCAN_PROD) {
        tide_tensor *links = reverse ? previous(b, x, dim, false, 1) : x;
        tide_tensor *back = TIDE_CALL(b, scan, grad, dim, TIDE_SCAN_SUM, !reverse, links);
        v->grad_in[INPUT] = TIDE_CALL(b, mul, back, previous(b, y, dim, reverse, 1));
    } else if (kind == TIDE_SCAN_LOGSUMEXP) {
        /* A total of -inf has taken in nothing, and passes nothing back. */
        tide_tensor *divisor = TIDE_CALL(b, where, TIDE_CALL(b, eq, y, -INFINITY), 0, y);
        tide_tensor *fall = TIDE_CALL(b, sub, previous(b, y, dim, false, 0), divisor);
        tide_tensor *links = TIDE_CALL(b, exp, TIDE_CALL(b, clamp_max, fall, 0));
        tide_tensor *share = TIDE_CALL(b, exp, TIDE_CALL(b, sub, x, divisor));
        v->grad_in[INPUT] =
            TIDE_CALL(b, mul, TIDE_CALL(b, scan, grad, dim, TIDE_SCAN_SUM, true, links), share);
    } else {
        tide_tensor *zeros = TIDE_CALL(b, zeros_like, grad);
        v->grad_in[INPUT] = TIDE_CALL(b, scatter_add, zeros, dim, find_records(b, x, y, dim), grad);
    }
}

TIDE_OP(scan,
    "_scan(Tensor input, Dim dim, {sum|prod|max|min|logsumexp} kind, bool reverse=false, "
    "Tensor? links=nil) -> Tensor",
    .doc = "Running totals. A sum is multiplied by links[i] as it passes between elements i - 1 and i.",
    .infer = infer_scan, .vjp = scan_vjp,
    .reads = {[INPUT] = TIDE_ARG(INPUT) | TIDE_ARG(LINKS) | TIDE_RESULT(0),
              [LINKS] = TIDE_ARG(LINKS) | TIDE_RESULT(0)},
    .sharding = {.splits = "*,*->*"},
    .samples = "f[n,k,M], 2, 'sum', true; f[n,k], 2, 'sum', false, f[n,k]; f[n,K], 1, 'sum', true, f[n,K];"
               "f[n,k], 1, 'prod', true");

/* Sums and products ------------------------------------------------------------------------- */

static tide_status running_sum(tide_builder *b, tide_call *call)
{
    const tide_value *args = call->args;
    return tide_return(call, TIDE_CALL(b, scan, args[0], args[1], TIDE_SCAN_SUM, args[2]));
}

/* Unlike _scan it saves nothing for its gradient, so its input and result may be overwritten. */
TIDE_GRADIENT(running_sum, TIDE_CALL(b, running_sum, grad, args[1], !args[2].integer))
TIDE_OP(running_sum, "_running_sum(Tensor input, Dim dim, bool reverse=false) -> Tensor",
    .doc = "A _scan that sums, without links.",
    .compose = running_sum, .vjp = running_sum_vjp,
    .samples = "f[n,K], 2, true");

static tide_tensor *as_totalled(tide_builder *b, tide_tensor *x, tide_value dtype)
{
    tide_dtype fallback = tide_dtype_is_floating(x->dtype) ? x->dtype : TIDE_INT64;
    return TIDE_CALL(b, to_dtype, x, tide_dtype_or(dtype, fallback));
}

static tide_status cumsum(tide_builder *b, tide_call *call)
{
    tide_tensor *x = as_totalled(b, call->args[0].tensor, call->args[2]);
    return tide_return(call, TIDE_CALL(b, running_sum, x, call->args[DIM]));
}

static tide_status cumprod(tide_builder *b, tide_call *call)
{
    tide_tensor *x = as_totalled(b, call->args[0].tensor, call->args[2]);
    return tide_return(call, TIDE_CALL(b, scan, x, call->args[DIM], TIDE_SCAN_PROD));
}

#define RUNNING_PARAMS "(Tensor input, Dim dim, *, DType? dtype=nil) -> Tensor"
#define ALONG_A_DIM .samples = "f[n,k,M], 2; f[n,k], -1; f[], 1"

TIDE_OP(cumsum, "cumsum" RUNNING_PARAMS,
    .doc = "The running sum along a dim. Integers and bools sum to int64.",
    .traits = TIDE_IN_PLACE, .compose = cumsum, ALONG_A_DIM, TIDE_AUTOCAST(KEEP, FLOAT32));

TIDE_OP(cumprod, "cumprod" RUNNING_PARAMS,
    .doc = "The running product along a dim. Integers and bools multiply to int64.",
    .traits = TIDE_IN_PLACE, .compose = cumprod, ALONG_A_DIM, TIDE_AUTOCAST(KEEP, FLOAT32));

static tide_status logcumsumexp(tide_builder *b, tide_call *call)
{
    return tide_return(call, TIDE_CALL(b, scan, call->args[INPUT], call->args[DIM], TIDE_SCAN_LOGSUMEXP));
}

TIDE_OP(logcumsumexp, "logcumsumexp(Tensor input, Dim dim) -> Tensor",
    .doc = "log(cumsum(exp(x))) along a dim, without overflow.",
    .compose = logcumsumexp, ALONG_A_DIM);

/* The product of all the other elements, a dim at a time: those before times those after. */
static void prod_vjp(tide_builder *b, tide_vjp *v)
{
    tide_tensor *x = v->args[0].tensor, *grad = tide_keep_dims(b, v->grad_out[0], x, v->args[1]);
    unsigned reduced = tide_reduced_dims(v->args[1], x->shape.rank);
    x = TIDE_CALL(b, to_dtype, x, tide_dtype_for_math(grad->dtype));
    for (int dim = 0; reduced >> dim; dim++) {
        if (!(reduced >> dim & 1))
            continue;
        for (int reverse = 0; reverse < 2; reverse++) {
            tide_tensor *products = TIDE_CALL(b, scan, x, dim, TIDE_SCAN_PROD, reverse);
            grad = TIDE_CALL(b, mul, grad, previous(b, products, dim, reverse, 1));
        }
        x = TIDE_CALL(b, prod, x, TIDE_INTS(dim), true);
    }
    v->grad_in[0] = grad;
}

TIDE_REDUCTION(prod, total * x, 1, 1,
    "prod" TIDE_TOTAL_PARAMS,
    .doc = "The product over some dims, or all. Integers and bools multiply to int64.",
    .infer = tide_infer_total, .vjp = prod_vjp, .reads = {TIDE_ARG(0)},
    .samples = "f[]; f[n,k]; f[n,k,M], 2; f[n,k,m], {1,-1}, keepdim=true", TIDE_AUTOCAST(FLOAT32, FLOAT32));

/* Extremes ---------------------------------------------------------------------------------- */

static tide_status running_extreme(tide_builder *b, tide_call *call, tide_scan_kind kind)
{
    tide_tensor *x = call->args[INPUT].tensor, *extremes = TIDE_CALL(b, scan, x, call->args[DIM], kind);
    tide_return_at(call, 1, find_records(b, x, extremes, call->args[DIM].integer));
    return tide_return(call, extremes);
}

static tide_status infer_running_extreme(tide_call *call)
{
    const tide_tensor *x = call->args[INPUT].tensor;
    TIDE_TRY(tide_infer(call, 0, x->dtype, &x->shape, NULL));
    return tide_infer(call, 1, TIDE_INT64, &x->shape, NULL);
}

#define RUNNING_EXTREME .infer = infer_running_extreme, .sharding = {.splits = "*->*,*"}, ALONG_A_DIM

static tide_status cummax(tide_builder *b, tide_call *call)
{
    return running_extreme(b, call, TIDE_SCAN_MAX);
}

static tide_status cummin(tide_builder *b, tide_call *call)
{
    return running_extreme(b, call, TIDE_SCAN_MIN);
}

TIDE_OP(cummax, "cummax(Tensor input, Dim dim) -> Tensor, Tensor",
    .doc = "The largest element so far along a dim, and its latest position; NaN wins.",
    .compose = cummax, RUNNING_EXTREME);

TIDE_OP(cummin, "cummin(Tensor input, Dim dim) -> Tensor, Tensor",
    .doc = "The smallest element so far along a dim, and its latest position; NaN wins.",
    .compose = cummin, RUNNING_EXTREME);

/* Differences ------------------------------------------------------------------------------- */

static tide_status diff(tide_builder *b, tide_call *call)
{
    tide_tensor *x = call->args[0].tensor;
    int64_t times = call->args[1].integer, dim = call->args[2].integer;
    TIDE_REQUIRE(x->shape.rank > 0, "input needs at least one dim, but is %s", TIDE_SHOW(x));
    TIDE_REQUIRE(times >= 0, "n must not be negative, but is " TIDE_I64, times);
    if (times == 0)
        return tide_return(call, TIDE_CALL(b, clone, x));
    if (call->args[3].tensor)
        x = TIDE_CALL(b, cat, TIDE_TENSORS(call->args[3].tensor, x), dim);
    if (call->args[4].tensor)
        x = TIDE_CALL(b, cat, TIDE_TENSORS(x, call->args[4].tensor), dim);

    int64_t length = tide_shape_length(&x->shape, dim);
    if (times >= length || x->numel == 0)
        return tide_return(call,
                           TIDE_CALL(b, clone, TIDE_CALL(b, slice, x, dim, 0, tide_max(length - times, 0))));
    for (int64_t done = 1; done <= times && b->status == TIDE_OK; done++) {
        tide_tensor *earlier = TIDE_CALL(b, slice, x, dim, 0, length - done);
        tide_tensor *later = TIDE_CALL(b, slice, x, dim, 1, length - done);
        x = x->dtype == TIDE_BOOL ? TIDE_CALL(b, ne, later, earlier) : TIDE_CALL(b, sub, later, earlier);
    }
    return tide_return(call, x);
}

TIDE_OP(diff, "diff(Tensor input, int n=1, Dim dim=-1, Tensor? prepend=nil, Tensor? append=nil) -> Tensor",
    .doc = "The differences between neighbours along a dim, taken n times.",
    .compose = diff, .samples = "f[n,K]; f[n,k], 2, 1, f[m,k], f[1,k]");

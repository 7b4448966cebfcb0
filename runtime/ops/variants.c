/* Ops that PyTorch also offers with other parameters, or in another namespace. A mere second name is no op:
 * lua/tide/synonyms.lua has those. */
#include "dispatch/builder.h"

/* `signature` lists the first of `original`'s parameters, or all, under any names. */
#define VARIANT(name, original, signature, ...) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        return tide_return_all( \
            call, tide_build(b, TIDE_OP_REF(original), call->args, call->op->schema.param_count)); \
    } \
    TIDE_OP(name, signature, .compose = name, __VA_ARGS__)

VARIANT(argwhere, nonzero, "argwhere(Tensor input) -> Tensor", .doc = "nonzero.", .samples = "b[n,k]");
VARIANT(concatenate, cat, "concatenate(Tensor[] tensors, Position axis=1) -> Tensor", .doc = "cat.",
        .samples = "{f[n], f[k]}");
VARIANT(ravel, flatten, "ravel(Tensor input) -> Tensor", .doc = "flatten.", .samples = "f[n,k]");
VARIANT(split_with_sizes, split_sizes,
        "split_with_sizes(Tensor input, int[] split_sizes, Dim dim=1) -> Tensor[]", .doc = "split.",
        .traits = TIDE_VIEW, .samples = "f[n+k], {n,k}");
VARIANT(swapaxes, transpose, "swapaxes(Tensor input, Dim axis0, Dim axis1) -> Tensor", .doc = "transpose.",
        .traits = TIDE_VIEW | TIDE_IN_PLACE, .samples = "f[n,k], 1, 2");
VARIANT(type_as, to_other, "type_as(Tensor input, Tensor other) -> Tensor", .doc = "to, with a tensor.",
        .traits = TIDE_ANY_DEVICES, .samples = "f[n], f[1]");
VARIANT(vdot, dot, "vdot(Tensor input, Tensor other) -> Tensor", .doc = "dot.", .samples = "f[n], f[n]",
        TIDE_AUTOCAST(KEEP, WIDEST));

VARIANT(det, linalg_det, "det(Tensor input) -> Tensor", .doc = "linalg.det.", .samples = "w[n,n]");
VARIANT(slogdet, linalg_slogdet, "slogdet(Tensor input) -> Tensor, Tensor", .doc = "linalg.slogdet.",
        .samples = "w[n,n]");
VARIANT(inverse, linalg_inv, "inverse(Tensor input) -> Tensor", .doc = "linalg.inv.", .samples = "w[n,n]",
        TIDE_AUTOCAST(FLOAT32, KEEP));
VARIANT(pinverse, linalg_pinv, "pinverse(Tensor input, float rcond=1e-15) -> Tensor", .doc = "linalg.pinv.",
        .samples = "w[n,2]", TIDE_AUTOCAST(FLOAT32, KEEP));
VARIANT(matrix_power, linalg_matrix_power, "matrix_power(Tensor input, int n) -> Tensor",
        .doc = "linalg.matrix_power.", .samples = "f[n,n], 2");
VARIANT(linalg_matmul, matmul, "matmul(Tensor input, Tensor other) -> Tensor", .doc = "tide.matmul.",
        .scope = TIDE_SCOPE_LINALG, .samples = "f[n,k], f[k]", TIDE_AUTOCAST(LOWER, LOWER));
VARIANT(linalg_diagonal, diagonal, "diagonal(Tensor A, *, int offset=0, Dim dim1=-2, Dim dim2=-1) -> Tensor",
        .doc = "tide.diagonal, by default of the last two dims.", .scope = TIDE_SCOPE_LINALG,
        .traits = TIDE_VIEW, .samples = "f[2,n,k]");

/* PyTorch's second names for ops. */
#include "dispatch/builder.h"

/* `signature` lists the first of `original`'s parameters, or all, under any names. */
#define SYNONYM(name, original, signature, ...) \
    static tide_status name(tide_builder *b, tide_call *call) \
    { \
        return tide_return_all( \
            call, tide_build(b, TIDE_OP_REF(original), call->args, call->op->schema.param_count)); \
    } \
    TIDE_OP(name, signature, .compose = name, __VA_ARGS__)

SYNONYM(argwhere, nonzero, "argwhere(Tensor input) -> Tensor", .doc = "nonzero.", .samples = "b[n,k]");
SYNONYM(broadcast_to, expand, "broadcast_to(Tensor input, Size size) -> Tensor", .doc = "expand.",
        .traits = TIDE_VIEW, .samples = "f[n,1], {2,n,k}");
SYNONYM(concat, cat, "concat(Tensor[] tensors, Position dim=1) -> Tensor", .doc = "cat.",
        .samples = "{f[n], f[k]}");
SYNONYM(concatenate, cat, "concatenate(Tensor[] tensors, Position axis=1) -> Tensor", .doc = "cat.",
        .samples = "{f[n], f[k]}");
SYNONYM(moveaxis, movedim, "moveaxis(Tensor input, Dim[] source, Dim[] destination) -> Tensor",
        .doc = "movedim.", .traits = TIDE_VIEW, .samples = "f[n,k], 1, 2");
SYNONYM(ravel, flatten, "ravel(Tensor input) -> Tensor", .doc = "flatten.", .samples = "f[n,k]");
SYNONYM(row_stack, vstack, "row_stack(Tensor[] tensors) -> Tensor", .doc = "vstack.",
        .samples = "{f[n], f[n]}");
SYNONYM(split_with_sizes, split_sizes,
        "split_with_sizes(Tensor input, int[] split_sizes, Dim dim=1) -> Tensor[]", .doc = "split.",
        .traits = TIDE_VIEW, .samples = "f[n+k], {n,k}");
SYNONYM(swapaxes, transpose, "swapaxes(Tensor input, Dim axis0, Dim axis1) -> Tensor", .doc = "transpose.",
        .traits = TIDE_VIEW | TIDE_IN_PLACE, .samples = "f[n,k], 1, 2");
SYNONYM(swapdims, transpose, "swapdims(Tensor input, Dim dim0, Dim dim1) -> Tensor", .doc = "transpose.",
        .traits = TIDE_VIEW | TIDE_IN_PLACE, .samples = "f[n,k], 1, 2");
SYNONYM(type_as, to_other, "type_as(Tensor input, Tensor other) -> Tensor", .doc = "to, with a tensor.",
        .traits = TIDE_ANY_DEVICES, .samples = "f[n], f[1]");
SYNONYM(vdot, dot, "vdot(Tensor input, Tensor other) -> Tensor", .doc = "dot.", .samples = "f[n], f[n]",
        TIDE_AUTOCAST(KEEP, WIDEST));

SYNONYM(det, linalg_det, "det(Tensor input) -> Tensor", .doc = "linalg.det.", .samples = "w[n,n]");
SYNONYM(slogdet, linalg_slogdet, "slogdet(Tensor input) -> Tensor, Tensor", .doc = "linalg.slogdet.",
        .samples = "w[n,n]");
SYNONYM(inverse, linalg_inv, "inverse(Tensor input) -> Tensor", .doc = "linalg.inv.", .samples = "w[n,n]",
        TIDE_AUTOCAST(FLOAT32, KEEP));
SYNONYM(pinverse, linalg_pinv, "pinverse(Tensor input, float rcond=1e-15) -> Tensor", .doc = "linalg.pinv.",
        .samples = "w[n,2]", TIDE_AUTOCAST(FLOAT32, KEEP));
SYNONYM(matrix_power, linalg_matrix_power, "matrix_power(Tensor input, int n) -> Tensor",
        .doc = "linalg.matrix_power.", .samples = "f[n,n], 2");
SYNONYM(linalg_matmul, matmul, "matmul(Tensor input, Tensor other) -> Tensor", .doc = "tide.matmul.",
        .scope = TIDE_SCOPE_LINALG, .samples = "f[n,k], f[k]", TIDE_AUTOCAST(LOWER, LOWER));
SYNONYM(linalg_diagonal, diagonal, "diagonal(Tensor A, *, int offset=0, Dim dim1=-2, Dim dim2=-1) -> Tensor",
        .doc = "tide.diagonal, by default of the last two dims.", .scope = TIDE_SCOPE_LINALG,
        .traits = TIDE_VIEW, .samples = "f[2,n,k]");

#include "compile/export_view.h"

#include "dispatch/builder.h"

/* A value on its way to becoming the view. Steps that would change nothing are left out. */
typedef struct viewer {
    tide_graph *graph;
    tide_ir_value *value;
    tide_shape shape;
} viewer;

#define APPLY(v, op, ...) apply(v, TIDE_OP_REF(op), TIDE_VALUES(__VA_ARGS__))

static tide_status apply(viewer *v, const tide_op *op, const tide_value *args, int count)
{
    tide_ir_value *inputs[TIDE_MAX_ARGS] = {v->value};
    for (int i = 0; i < count; i++)
        TIDE_TRY(tide_graph_insert_argument(&inputs[i + 1], v->graph, &op->schema.params[i + 1], args[i]));
    tide_ir_node *node;
    TIDE_TRY(tide_graph_insert_op(&node, v->graph, op, false, inputs, (size_t)count + 1));
    v->value = node->outputs.items[0];
    return TIDE_OK;
}

static tide_status resize(viewer *v, const tide_op *op, const tide_shape *shape)
{
    if (tide_shape_equal(&v->shape, shape))
        return TIDE_OK;
    v->shape = *shape;
    return apply(v, op, TIDE_VALUES(shape));
}

static tide_status permute(viewer *v, const int *order)
{
    const tide_shape before = v->shape;
    int64_t dims[TIDE_MAX_DIMS];
    bool moves = false;
    for (int dim = 0; dim < before.rank; dim++) {
        dims[dim] = order[dim];
        v->shape.dims[dim] = before.dims[order[dim]];
        moves |= order[dim] != dim;
    }
    return moves ? APPLY(v, permute, ((tide_ints){dims, (size_t)before.rank})) : TIDE_OK;
}

/* From all the elements in a row, to a dim for each of the window's `sizes`, which are in `order`. */
static tide_status select_elements(viewer *v, const tide_tensor *window, const tide_shape *sizes,
                                   const int *order)
{
    int64_t span = tide_tensor_span(window);
    TIDE_TRY(resize(v, TIDE_OP_REF(reshape), TIDE_SHAPE(tide_shape_product(&v->shape, 0, v->shape.rank))));
    if (span < v->shape.dims[0])
        TIDE_TRY(APPLY(v, narrow, 0, window->offset, span));
    v->shape.dims[0] = span;
    /* Each unfold takes one dim off the front of what remains, until that is the last dim. */
    for (int dim = 0; dim < sizes->rank && span > 0; dim++) {
        int64_t stride = window->strides[order[dim]], rest = span - (sizes->dims[dim] - 1) * stride;
        if (sizes->dims[dim] == 1)
            continue;
        if (rest == 1 && stride == 1)
            break;
        TIDE_TRY(APPLY(v, unfold, -1, rest, stride));
        v->shape.dims[v->shape.rank - 1] = sizes->dims[dim];
        TIDE_TRY(tide_shape_insert(&v->shape, v->shape.rank, span = rest));
    }
    return TIDE_OK;
}

bool tide_can_insert_view(const tide_tensor *base, const tide_tensor *window)
{
    return base->dtype == window->dtype && base->offset == 0 && tide_tensor_is_gapless(base) &&
           window->offset + tide_tensor_span(window) <= base->numel && window->shape.rank < TIDE_MAX_DIMS;
}

tide_status tide_insert_view(tide_ir_value **value, tide_graph *graph, const tide_tensor *base,
                             const tide_tensor *window)
{
    viewer v = {graph, *value, base->shape};
    int order[TIDE_MAX_DIMS], places[TIDE_MAX_DIMS];
    tide_order_by_stride(order, &base->shape, base->strides);
    TIDE_TRY(permute(&v, order));

    tide_shape sizes = window->shape; /* in the order of memory, and before any expanding */
    tide_order_by_stride(order, &window->shape, window->strides);
    for (int dim = 0; dim < sizes.rank; dim++) {
        bool is_repeated = window->strides[order[dim]] == 0 && window->numel > 0;
        sizes.dims[dim] = is_repeated ? 1 : window->shape.dims[order[dim]];
        places[order[dim]] = dim;
    }
    if (window->numel != base->numel || !tide_tensor_is_gapless(window))
        TIDE_TRY(select_elements(&v, window, &sizes, order));
    TIDE_TRY(resize(&v, TIDE_OP_REF(reshape), &sizes));
    TIDE_TRY(permute(&v, places));
    TIDE_TRY(resize(&v, TIDE_OP_REF(expand), &window->shape));
    TIDE_TRY(tide_ir_set_type_of(v.value, window));
    *value = v.value;
    return TIDE_OK;
}

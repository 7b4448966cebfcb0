#include "autograd/pieces.h"

enum { INPUT, DIM, OFFSET, LENGTH, STEP }; /* the arguments of a slice */

static bool are_cut_alike(const tide_value *a, const tide_value *b)
{
    return a[INPUT].tensor->history.result == b[INPUT].tensor->history.result &&
           tide_shape_equal(&a[INPUT].tensor->shape, &b[INPUT].tensor->shape) &&
           a[DIM].integer == b[DIM].integer;
}

bool tide_pieces_set_aside(tide_schedule *schedule, tide_step *slice)
{
    tide_step *whole = tide_schedule_find(schedule, tide_node_edge(slice->node, INPUT));
    if (whole->first_piece && !are_cut_alike(whole->first_piece->node->args, slice->node->args))
        return false;
    slice->next_piece = whole->first_piece;
    whole->first_piece = slice;
    return true;
}

tide_tensor *tide_pieces_join(tide_builder *b, tide_schedule *schedule, const tide_step *whole)
{
    const tide_value *cut = whole->first_piece->node->args;
    const tide_tensor *x = cut[INPUT].tensor;
    size_t count = 0;
    for (const tide_step *piece = whole->first_piece; piece; piece = piece->next_piece)
        count++;

    tide_tensors grads = tide_builder_list(b, count), places = tide_builder_list(b, count);
    tide_tensor *all_places = TIDE_CALL(b, arange, x->shape.dims[cut[DIM].integer], TIDE_INT64, x->device);
    all_places = TIDE_CALL(b, add, all_places, TIDE_INDEX_BASE);
    const tide_step *piece = whole->first_piece;
    for (size_t i = 0; i < count && b->status == TIDE_OK; i++, piece = piece->next_piece) {
        const tide_value *args = piece->node->args;
        places.items[i] = TIDE_CALL(b, slice, all_places, 0, args[OFFSET], args[LENGTH], args[STEP]);
        grads.items[i] = schedule->grads[piece->first_grad];
        schedule->grads[piece->first_grad] = NULL;
        tide_builder_check(b, tide_pool_add(&b->owned, grads.items[i]));
    }
    tide_tensor *zeros = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    tide_tensor *index = TIDE_CALL(b, cat, places), *source = TIDE_CALL(b, cat, grads, cut[DIM]);
    return TIDE_CALL(b, index_add, zeros, cut[DIM], index, source);
}

#include "autograd/pieces.h"

#include <stdlib.h>

enum { INPUT, DIM, OFFSET, LENGTH, STEP }; /* the arguments of a slice */

static bool are_cut_alike(const tide_value *a, const tide_value *b)
{
    return a[INPUT].tensor->history.result == b[INPUT].tensor->history.result &&
           tide_shape_equal(&a[INPUT].tensor->shape, &b[INPUT].tensor->shape) &&
           a[DIM].integer == b[DIM].integer;
}

static int64_t whole_length(const tide_value *cut)
{
    return cut[INPUT].tensor->shape.dims[cut[DIM].integer];
}

static size_t count_pieces(const tide_step *whole)
{
    size_t count = 0;
    for (const tide_step *piece = whole->first_piece; piece; piece = piece->next_piece)
        count++;
    return count;
}

bool tide_pieces_set_aside(tide_schedule *schedule, tide_step *slice, bool is_recorded)
{
    const tide_value *cut = slice->node->args;
    tide_step *whole = tide_schedule_find(schedule, tide_node_edge(slice->node, INPUT));
    if (whole->first_piece && !are_cut_alike(whole->first_piece->node->args, cut))
        return false;
    if (!is_recorded && whole->piece_lengths + cut[LENGTH].integer > whole_length(cut))
        return false;
    whole->piece_lengths += cut[LENGTH].integer;
    slice->next_piece = whole->first_piece;
    whole->first_piece = slice;
    return true;
}

static int compare_offsets(const void *a, const void *b)
{
    int64_t first = (*(tide_step *const *)a)->node->args[OFFSET].integer;
    int64_t second = (*(tide_step *const *)b)->node->args[OFFSET].integer;
    return (first > second) - (first < second);
}

bool tide_pieces_tile(tide_step *whole)
{
    int64_t start = whole_length(whole->first_piece->node->args);
    size_t count = count_pieces(whole);
    tide_step **sorted = whole->piece_lengths == start ? calloc(count, sizeof(tide_step *)) : NULL;
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = i == 0 ? whole->first_piece : sorted[i - 1]->next_piece;
    qsort(sorted, count, sizeof(tide_step *), compare_offsets);

    bool tiles = true;
    whole->first_piece = NULL;
    while (count-- > 0) {
        const tide_value *cut = sorted[count]->node->args;
        start -= cut[LENGTH].integer;
        tiles &= cut[OFFSET].integer == start && cut[STEP].integer == 1;
        sorted[count]->next_piece = whole->first_piece;
        whole->first_piece = sorted[count];
    }
    free(sorted);
    return tiles;
}

/* Where each element of the pieces lies along the dim. */
static tide_tensor *list_places(tide_builder *b, const tide_step *whole)
{
    const tide_step *piece = whole->first_piece;
    const tide_value *cut = piece->node->args;
    tide_tensors places = tide_builder_list(b, count_pieces(whole));
    tide_tensor *all_places = TIDE_CALL(b, arange, whole_length(cut), TIDE_INT64, cut[INPUT].tensor->device);
    all_places = TIDE_CALL(b, add, all_places, TIDE_INDEX_BASE);
    for (size_t i = 0; piece && b->status == TIDE_OK; i++, piece = piece->next_piece) {
        cut = piece->node->args;
        places.items[i] = TIDE_CALL(b, slice, all_places, 0, cut[OFFSET], cut[LENGTH], cut[STEP]);
    }
    return TIDE_CALL(b, cat, places);
}

tide_tensor *tide_pieces_join(tide_builder *b, tide_schedule *schedule, const tide_step *whole, bool tiles)
{
    const tide_step *piece = whole->first_piece;
    const tide_value *cut = piece->node->args;
    tide_tensors grads = tide_builder_list(b, count_pieces(whole));
    for (size_t i = 0; piece && b->status == TIDE_OK; i++, piece = piece->next_piece) {
        grads.items[i] = schedule->grads[piece->first_grad];
        schedule->grads[piece->first_grad] = NULL;
        tide_builder_check(b, tide_pool_add(&b->owned, grads.items[i]));
    }
    tide_tensor *source = TIDE_CALL(b, cat, grads, cut[DIM]);
    if (tiles)
        return source;
    const tide_tensor *x = cut[INPUT].tensor;
    tide_tensor *zeros = TIDE_CALL(b, zeros, &x->shape, x->dtype, x->device);
    return TIDE_CALL(b, index_add, zeros, cut[DIM], list_places(b, whole), source);
}

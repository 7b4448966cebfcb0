#include "graph/windows.h"

#include <stdlib.h>

#include "core/tensor.h"

/* Tensors can share elements only if this is the same. */
static uintptr_t memory_of(const tide_tensor *tensor)
{
    bool stands_apart = tensor->sparsity.is_sparse || tensor->numel == 0;
    return stands_apart ? (uintptr_t)tensor : (uintptr_t)tensor->storage + tensor->dtype;
}

static int by_address(const void *left, const void *right)
{
    const tide_tensor *a = ((const tide_ir_window *)left)->tensor,
                      *b = ((const tide_ir_window *)right)->tensor;
    if (memory_of(a) != memory_of(b))
        return memory_of(a) < memory_of(b) ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool is_in_order(const tide_tensor *tensor)
{
    return tensor->sparsity.is_sparse || tensor->has_provisional_layout || tide_tensor_is_row_major(tensor);
}

/* Gives one block to the first window and those that follow it without a gap, and counts them. */
static tide_status share_block(size_t *count, tide_ir_window *windows, size_t most)
{
    tide_tensor *first = windows->tensor, *block = first;
    int64_t end = first->offset + tide_max(tide_tensor_span(first), 1);
    bool are_whole = is_in_order(first);
    for (*count = 1; *count < most; ++*count) {
        const tide_tensor *next = windows[*count].tensor;
        if (memory_of(next) != memory_of(first) || next->offset >= end)
            break;
        end = tide_max(end, next->offset + tide_tensor_span(next));
        are_whole &= next->offset == first->offset && tide_tensor_same_layout(next, first);
    }
    tide_geometry span = {
        .dtype = first->dtype, .shape = {1, {end - first->offset}}, .offset = first->offset};
    if (are_whole)
        tide_tensor_retain(block);
    else
        TIDE_TRY(tide_tensor_from_storage(&block, first->storage, &span));
    for (size_t i = 0; i < *count; i++)
        windows[i] = (tide_ir_window){windows[i].tensor, tide_tensor_retain(block), are_whole, *count > 1};
    tide_tensor_release(block);
    return TIDE_OK;
}

static tide_status add_mentions(tide_ir_windows *windows, const tide_ir_node *node)
{
    for (size_t i = 0; i < node->attributes.count; i++) {
        const tide_ir_attribute *attribute = &node->attributes.items[i];
        for (size_t k = 0; attribute->kind == TIDE_IR_ATTRIBUTE_TENSOR && k < attribute->count; k++) {
            TIDE_TRY(TIDE_IR_RESERVE(windows->all, 1));
            if (attribute->tensors[k])
                windows->all.items[windows->all.count++] = (tide_ir_window){.tensor = attribute->tensors[k]};
        }
    }
    return TIDE_OK;
}

tide_status tide_ir_find_windows(tide_ir_windows *windows, const tide_ir_index *family)
{
    for (size_t i = 0; i < family->keys.count; i++) {
        const struct tide_graph_store *store = ((const tide_graph *)family->keys.items[i])->store;
        for (size_t k = 0; k < store->nodes.count; k++)
            TIDE_TRY(add_mentions(windows, store->nodes.items[k]));
    }
    if (windows->all.count > 0)
        qsort(windows->all.items, windows->all.count, sizeof *windows->all.items, by_address);
    for (size_t i = 0, count; i < windows->all.count; i += count)
        TIDE_TRY(share_block(&count, &windows->all.items[i], windows->all.count - i));
    return TIDE_OK;
}

void tide_ir_windows_release(tide_ir_windows *windows)
{
    for (size_t i = 0; i < windows->all.count; i++)
        tide_tensor_release(windows->all.items[i].block);
    free(windows->all.items);
}

tide_ir_window tide_ir_window_of(const tide_ir_windows *windows, tide_tensor *tensor)
{
    tide_ir_window own = {tensor, tensor, .is_whole = true};
    const tide_ir_window *found =
        windows->all.count ? bsearch(&own, windows->all.items, windows->all.count, sizeof own, by_address)
                           : NULL;
    return found ? *found : own;
}

tide_status tide_ir_open_window(tide_tensor **out, const tide_tensor *block, int64_t offset,
                                const tide_ir_tensor_detail *detail)
{
    tide_geometry geometry = {
        .dtype = detail->dtype, .shape = detail->shape, .strides = detail->strides, .offset = offset};
    size_t bytes;
    TIDE_TRY(tide_geometry_bytes(&bytes, &geometry));
    TIDE_REQUIRE(!block->sparsity.is_sparse && tide_tensor_is_row_major(block) &&
                     block->dtype == detail->dtype &&
                     bytes <= (size_t)block->numel * tide_dtype_size(block->dtype),
                 "the window does not lie within %s", TIDE_SHOW(block));
    geometry.offset += block->offset;
    return tide_tensor_from_storage(out, block->storage, &geometry);
}

#include <stdlib.h>

#include "graph/aliases.h"

typedef struct candidate {
    tide_ir_node *node;
    size_t epoch;
} candidate;

typedef struct merger {
    tide_ir_aliases aliases;
    candidate *seen; /* a hash table with room for every node */
    size_t capacity;
    size_t epoch; /* counts the places where memory may change */
    TIDE_IR_ARRAY(tide_ir_node *) merged;
} merger;

/* Floats are compared by their bits, and tensors and graphs by identity. */
static tide_ir_string bytes_of(const tide_ir_attribute *attribute, size_t i)
{
    if (attribute->kind == TIDE_IR_ATTRIBUTE_STRING)
        return attribute->strings[i];
    size_t size = attribute->kind <= TIDE_IR_ATTRIBUTE_INT ? sizeof(int64_t) : sizeof(void *);
    return (tide_ir_string){(const char *)attribute->items + i * size, size};
}

static bool same_attribute(const tide_ir_attribute *a, const tide_ir_attribute *b)
{
    bool same = b && a->kind == b->kind && a->is_list == b->is_list && a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        tide_ir_string left = bytes_of(a, i), right = bytes_of(b, i);
        same = left.length == right.length && memcmp(left.bytes, right.bytes, left.length) == 0;
    }
    return same;
}

static bool same_computation(const tide_ir_node *a, const tide_ir_node *b)
{
    bool same = a->kind == b->kind && a->inputs.count == b->inputs.count &&
                a->outputs.count == b->outputs.count && a->attributes.count == b->attributes.count;
    for (size_t i = 0; same && i < a->inputs.count; i++)
        same = a->inputs.items[i] == b->inputs.items[i];
    for (size_t i = 0; same && i < a->outputs.count; i++)
        same = tide_ir_type_equal(a->outputs.items[i]->type, b->outputs.items[i]->type);
    for (size_t i = 0; same && i < a->attributes.count; i++)
        same =
            same_attribute(&a->attributes.items[i], tide_ir_find_attribute(b, a->attributes.items[i].name));
    return same;
}

static candidate *slot_of(const merger *m, const tide_ir_node *node)
{
    uint64_t hash = tide_ir_hash(TIDE_IR_HASH_SEED, &node->kind, sizeof node->kind);
    hash = tide_ir_hash(hash, node->inputs.items, node->inputs.count * sizeof *node->inputs.items);
    for (size_t i = 0; i < node->attributes.count; i++) {
        for (size_t k = 0; k < node->attributes.items[i].count; k++) {
            tide_ir_string item = bytes_of(&node->attributes.items[i], k);
            hash = tide_ir_hash(hash, item.bytes, item.length);
        }
    }
    size_t slot = hash % m->capacity;
    while (m->seen[slot].node && !same_computation(m->seen[slot].node, node))
        slot = (slot + 1) % m->capacity;
    return &m->seen[slot];
}

/* The nearest node around this one that decides whether its ops are recorded on the tape, or NULL. */
static const tide_ir_node *mode_setter(const tide_ir_node *node)
{
    do
        node = node->block->owner;
    while (node && !tide_ir_find_attribute(node, "no_grad"));
    return node;
}

static bool can_stand_in(merger *m, candidate earlier, const tide_ir_node *node)
{
    if (!earlier.node || !tide_ir_is_visible(earlier.node->outputs.items[0], node))
        return false;
    if (tide_ir_is(node, "prim::Constant"))
        return true;
    if (mode_setter(earlier.node) != mode_setter(node))
        return false;
    tide_ir_aliases *aliases = &m->aliases;
    const tide_ir_values *first = &earlier.node->outputs, *second = &node->outputs;
    bool may_differ = earlier.epoch != m->epoch && tide_ir_any_written(aliases, &node->inputs);
    bool would_show = tide_ir_any_written(aliases, first) || tide_ir_any_written(aliases, second) ||
                      (tide_ir_any_returned(aliases, first) && tide_ir_any_returned(aliases, second));
    return !may_differ && !would_show;
}

static tide_status merge_block(merger *m, const tide_ir_block *block)
{
    TIDE_IR_EACH_NODE (node, block) {
        bool is_pure = tide_ir_is_pure(node);
        /* Before the blocks, since what a loop writes comes before its next trip. */
        m->epoch += !is_pure;
        for (size_t i = 0; i < node->blocks.count; i++)
            TIDE_TRY(merge_block(m, node->blocks.items[i]));
        if (!is_pure || node->blocks.count > 0 || node->outputs.count == 0)
            continue;
        candidate *earlier = slot_of(m, node);
        if (!can_stand_in(m, *earlier, node)) {
            *earlier = (candidate){node, m->epoch};
            continue;
        }
        TIDE_TRY(TIDE_IR_RESERVE(m->merged, 1));
        for (size_t i = 0; i < node->outputs.count; i++)
            TIDE_TRY(
                tide_ir_substitute(&m->aliases, node->outputs.items[i], earlier->node->outputs.items[i]));
        m->merged.items[m->merged.count++] = node;
    }
    return TIDE_OK;
}

tide_status tide_graph_eliminate_common_subexpressions(size_t *removed, tide_graph *graph)
{
    merger m = {.capacity = 2 * graph->store->nodes.count + 1};
    m.seen = tide_calloc(m.capacity, sizeof *m.seen);
    tide_status status = m.seen ? tide_ir_find_aliases(&m.aliases, graph) : TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK)
        status = merge_block(&m, graph->block);
    for (size_t i = m.merged.count; i > 0 && status == TIDE_OK; i--)
        status = tide_ir_destroy(m.merged.items[i - 1]);
    if (status == TIDE_OK)
        *removed = m.merged.count;
    free(m.merged.items);
    free(m.aliases.sets.items);
    free(m.seen);
    return status;
}

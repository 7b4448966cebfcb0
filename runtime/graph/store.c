#include "graph/store.h"

#include <stdlib.h>

tide_status tide_ir_reserve(void *items_field, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return TIDE_OK;
    void *items;
    memcpy(&items, items_field, sizeof items);
    size_t grown = count > 2 * *capacity ? count : 2 * *capacity;
    items = tide_realloc(items, grown, size);
    if (!items)
        return TIDE_OUT_OF_MEMORY;
    memcpy(items_field, &items, sizeof items);
    *capacity = grown;
    return TIDE_OK;
}

size_t tide_ir_identifier_length(const char *text, bool dots)
{
    size_t length = 0;
    for (char c = *text;; c = text[++length]) {
        bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
        bool is_digit = c >= '0' && c <= '9';
        if (!is_letter && !(is_digit && (dots || length > 0)) && !(dots && c == '.'))
            return length;
    }
}

/* Nodes, blocks and values --------------------------------------------------------------------- */

tide_status tide_ir_new_node(tide_ir_node **out, tide_graph *graph, const char *kind)
{
    struct tide_graph_store *store = graph->store;
    TIDE_TRY(tide_ir_intern_text(&kind, graph, kind));
    TIDE_TRY(TIDE_IR_RESERVE(store->nodes, 1));
    tide_ir_node *node = tide_malloc(1, sizeof *node);
    if (!node)
        return TIDE_OUT_OF_MEMORY;
    *node = (tide_ir_node){.graph = graph, .kind = kind, .scope = graph->scope, .location = graph->location};
    *out = store->nodes.items[store->nodes.count++] = node;
    return TIDE_OK;
}

tide_status tide_ir_new_block(tide_ir_block **out, tide_graph *graph, tide_ir_node *owner)
{
    struct tide_graph_store *store = graph->store;
    tide_ir_node *param, *ret;
    TIDE_TRY(tide_ir_new_node(&param, graph, "prim::Param"));
    TIDE_TRY(tide_ir_new_node(&ret, graph, "prim::Return"));
    TIDE_TRY(TIDE_IR_RESERVE(store->blocks, 1));
    tide_ir_block *block = tide_malloc(1, sizeof *block);
    if (!block)
        return TIDE_OUT_OF_MEMORY;
    *block = (tide_ir_block){.owner = owner, .param = param, .ret = ret};
    param->block = ret->block = block;
    param->position = INT64_MIN;
    ret->position = INT64_MAX;
    ret->next = ret->prev = ret;
    *out = store->blocks.items[store->blocks.count++] = block;
    return TIDE_OK;
}

tide_status tide_ir_new_value(tide_ir_value **out, tide_ir_node *node)
{
    struct tide_graph_store *store = node->graph->store;
    TIDE_TRY(TIDE_IR_RESERVE(store->values, 1));
    tide_ir_value *value = tide_malloc(1, sizeof *value);
    if (!value)
        return TIDE_OUT_OF_MEMORY;
    *value = (tide_ir_value){.node = node,
                             .unique = node->graph->value_count++,
                             .number = store->next_number++,
                             .type = tide_ir_type_leaf(TIDE_IR_TENSOR)};
    *out = store->values.items[store->values.count++] = value;
    return TIDE_OK;
}

static tide_ir_symbol *symbol_of(const char *text)
{
    return (tide_ir_symbol *)(text - offsetof(tide_ir_symbol, text));
}

void tide_ir_bury_value(tide_ir_value *value)
{
    if (value->name)
        symbol_of(value->name)->value = NULL;
    tide_ir_type_release(value->type);
    free(value->uses.items);
    *value = (tide_ir_value){.node = value->node,
                             .unique = value->unique,
                             .type = tide_ir_type_leaf(TIDE_IR_NONE),
                             .is_destroyed = true};
}

void tide_ir_bury_node(tide_ir_node *node)
{
    tide_ir_clear_attributes(node);
    tide_ir_release_host_op(node->host_op);
    free(node->inputs.items);
    free(node->outputs.items);
    free(node->blocks.items);
    *node = (tide_ir_node){
        .graph = node->graph, .kind = node->kind, .scope = "", .location = "", .is_destroyed = true};
}

tide_status tide_ir_begin_edit(tide_ir_node *node)
{
    TIDE_REQUIRE(!node->is_destroyed, "the %s node has been destroyed", node->kind);
    node->graph->revision++;
    return TIDE_OK;
}

/* Graphs --------------------------------------------------------------------------------------- */

tide_status tide_graph_new(tide_graph **out)
{
    struct whole {
        tide_graph graph;
        struct tide_graph_store store;
    } *whole = tide_calloc(1, sizeof *whole);
    if (!whole)
        return TIDE_OUT_OF_MEMORY;
    tide_graph *graph = &whole->graph;
    *graph = (tide_graph){.scope = "", .location = "", .references = 1, .store = &whole->store};
    tide_status status = tide_ir_new_block(&graph->block, graph, NULL);
    if (status != TIDE_OK) {
        tide_graph_release(graph);
        return status;
    }
    graph->insert_point = graph->block->ret;
    *out = graph;
    return TIDE_OK;
}

tide_graph *tide_graph_retain(tide_graph *graph)
{
    if (graph)
        __atomic_fetch_add(&graph->references, 1, __ATOMIC_RELAXED);
    return graph;
}

static void free_graph(tide_graph *graph)
{
    struct tide_graph_store *store = graph->store;
    for (size_t i = 0; i < store->values.count; i++) {
        tide_ir_bury_value(store->values.items[i]);
        free(store->values.items[i]);
    }
    for (size_t i = 0; i < store->nodes.count; i++) {
        tide_ir_bury_node(store->nodes.items[i]);
        free(store->nodes.items[i]);
    }
    for (size_t i = 0; i < store->blocks.count; i++)
        free(store->blocks.items[i]);
    for (size_t i = 0; i < store->symbol_capacity; i++)
        free(store->symbols[i]);
    tide_ir_program_release(store->program);
    free(store->values.items);
    free(store->nodes.items);
    free(store->blocks.items);
    free(store->symbols);
    free(graph);
}

/* Subgraphs wait in a list, so that a long chain of them needs no stack. */
void tide_graph_release(tide_graph *graph)
{
    static _Thread_local tide_graph *waiting;
    static _Thread_local bool is_freeing;
    if (!graph || __atomic_sub_fetch(&graph->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    graph->store->next_to_free = waiting;
    waiting = graph;
    if (is_freeing)
        return;
    is_freeing = true;
    while (waiting) {
        graph = waiting;
        waiting = graph->store->next_to_free;
        free_graph(graph);
    }
    is_freeing = false;
}

tide_status tide_graph_set_scope(tide_graph *graph, const char *scope)
{
    return tide_ir_intern_text(&graph->scope, graph, scope);
}

tide_status tide_graph_set_location(tide_graph *graph, const char *location)
{
    return tide_ir_intern_text(&graph->location, graph, location);
}

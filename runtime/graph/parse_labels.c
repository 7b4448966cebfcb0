/* Subgraphs and large tensors are defined after they are mentioned, so they are filled in at the end. */
#include <stdio.h>
#include <stdlib.h>

#include "graph/parser.h"
#include "graph/windows.h"

tide_status tide_ir_find_label(size_t *out, parser *p, const char *label)
{
    TIDE_TRY(tide_ir_intern_text(&label, p->s.words, label));
    TIDE_TRY(TIDE_IR_RESERVE(p->definitions, 1));
    TIDE_TRY(tide_ir_index_add(out, &p->labels, label));
    if (*out == p->definitions.count)
        p->definitions.items[p->definitions.count++] = (definition){.place = p->s.token};
    return TIDE_OK;
}

static tide_status find_numbered(size_t *out, parser *p, const char *sort, int64_t number)
{
    char label[32];
    snprintf(label, sizeof label, "%s@" TIDE_I64, sort, number);
    return tide_ir_find_label(out, p, label);
}

tide_status tide_ir_find_graph(size_t *out, parser *p, int64_t number)
{
    TIDE_TRY(find_numbered(out, p, "Graph", number));
    tide_graph **graph = &p->definitions.items[*out].graph;
    return *graph ? TIDE_OK : tide_graph_new(graph);
}

tide_status tide_ir_find_tensor(size_t *out, parser *p, int64_t number)
{
    TIDE_TRY(find_numbered(out, p, "Tensor", number));
    definition *found = &p->definitions.items[*out];
    if (!found->is_defined && number >= 1 && (size_t)number <= p->given.count)
        *found = (definition){.tensor = tide_tensor_retain(p->given.items[number - 1]), .is_defined = true};
    return TIDE_OK;
}

/* Turns each node whose kind is a label into one with a Subgraph. */
static tide_status attach_subgraphs(parser *p, tide_graph *graph)
{
    for (size_t i = 0; i < graph->store->nodes.count; i++) {
        tide_ir_node *node = graph->store->nodes.items[i];
        size_t found;
        TIDE_TRY(tide_ir_find_label(&found, p, node->kind));
        tide_graph *subgraph = p->definitions.items[found].graph;
        if (!subgraph)
            continue;
        char *kind = strndup(node->kind, (size_t)(strrchr(node->kind, '_') - node->kind));
        tide_status status = kind ? tide_ir_intern_text(&node->kind, graph, kind)
                                  : TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory");
        free(kind);
        TIDE_TRY(status);
        tide_ir_attribute attribute = {"Subgraph", TIDE_IR_ATTRIBUTE_GRAPH, .count = 1, .graphs = &subgraph};
        TIDE_TRY(tide_ir_set_attribute_allowing_cycle(node, &attribute));
    }
    return TIDE_OK;
}

/* The outermost graph has no label, so it is on no cycle. */
static tide_status check_no_cycle(const parser *p)
{
    tide_ir_index family = {0};
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < p->definitions.count && status == TIDE_OK; i++)
        if (p->definitions.items[i].graph)
            status = tide_graph_family(&family, p->definitions.items[i].graph);
    if (status == TIDE_OK)
        status = tide_ir_check_no_cycle(&family);
    tide_ir_index_release(&family);
    return status;
}

static void break_cycles(const parser *p)
{
    for (size_t i = 0; i < p->definitions.count; i++) {
        const tide_graph *graph = p->definitions.items[i].graph;
        for (size_t k = 0; graph && k < graph->store->nodes.count; k++)
            tide_ir_clear_attributes(graph->store->nodes.items[k]);
    }
}

static tide_status fill_in(parser *p, const missing_tensor *missing)
{
    tide_tensor **slot =
        (tide_tensor **)&missing->node->attributes.items[missing->attribute].tensors[missing->item];
    tide_tensor *block = p->definitions.items[missing->definition].tensor;
    if (missing->window) {
        p->s.token = missing->window;
        return tide_ir_open_window(slot, block, missing->offset, &missing->detail);
    }
    *slot = tide_tensor_retain(block);
    return TIDE_OK;
}

tide_status tide_ir_resolve_labels(parser *p, tide_graph *graph)
{
    size_t count = p->definitions.count;
    for (size_t i = 0; i < count; i++) {
        if (!p->definitions.items[i].is_defined) {
            p->s.token = p->definitions.items[i].place;
            return TIDE_FAIL(TIDE_INVALID, "%s is not defined", (const char *)p->labels.keys.items[i]);
        }
    }
    for (size_t i = 0; i < p->missing.count; i++)
        TIDE_TRY(fill_in(p, &p->missing.items[i]));
    for (size_t i = 0; i < count; i++)
        if (p->definitions.items[i].graph && strchr(p->labels.keys.items[i], '@'))
            TIDE_TRY(attach_subgraphs(p, p->definitions.items[i].graph));
    TIDE_TRY(attach_subgraphs(p, graph));
    return check_no_cycle(p);
}

void tide_ir_release_labels(parser *p, bool has_failed)
{
    if (has_failed)
        break_cycles(p);
    for (size_t i = 0; i < p->definitions.count; i++) {
        tide_graph_release(p->definitions.items[i].graph);
        tide_tensor_release(p->definitions.items[i].tensor);
    }
    tide_ir_index_release(&p->labels);
    free(p->definitions.items);
    free(p->missing.items);
}

/* Graphs that hold other graphs. They count their references, so a cycle of them would never be freed. */
#include <stdlib.h>

#include "graph/program.h"

typedef tide_status visitor(void *context, const tide_graph *subgraph);

/* Once for each time that an attribute holds one. */
static tide_status visit_subgraphs(const tide_graph *graph, visitor *visit, void *context)
{
    for (size_t i = 0; i < graph->store->nodes.count; i++) {
        const tide_ir_node *node = graph->store->nodes.items[i];
        for (size_t k = 0; k < node->attributes.count; k++) {
            const tide_ir_attribute *held = &node->attributes.items[k];
            for (size_t item = 0; held->kind == TIDE_IR_ATTRIBUTE_GRAPH && item < held->count; item++)
                TIDE_TRY(visit(context, held->graphs[item]));
        }
    }
    return TIDE_OK;
}

static tide_status add_member(void *family, const tide_graph *graph)
{
    return tide_ir_index_add(NULL, family, graph);
}

tide_status tide_graph_family(tide_ir_index *family, const tide_graph *graph)
{
    size_t next = family->keys.count;
    TIDE_TRY(add_member(family, graph));
    for (; next < family->keys.count; next++)
        TIDE_TRY(visit_subgraphs(family->keys.items[next], add_member, family));
    return TIDE_OK;
}

/* Checking one edit ---------------------------------------------------------------------------- */

/* A program from before the latest edit may hold subgraphs that its graph has let go. */
static void drop_stale_program(const tide_graph *graph)
{
    tide_ir_program **program = &graph->store->program;
    if (*program && (*program)->revision != graph->revision) {
        tide_ir_program_release(*program);
        *program = NULL;
    }
}

tide_status tide_ir_check_may_hold(const tide_graph *holder, const tide_ir_attribute *attribute)
{
    if (attribute->kind != TIDE_IR_ATTRIBUTE_GRAPH)
        return TIDE_OK;
    tide_ir_index family = {0};
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < attribute->count && status == TIDE_OK; i++)
        status = holder->store->is_subgraph ? tide_graph_family(&family, attribute->graphs[i])
                                            : add_member(&family, attribute->graphs[i]);
    for (size_t i = 0; i < family.keys.count && status == TIDE_OK; i++) {
        drop_stale_program(family.keys.items[i]);
        if (family.keys.items[i] == holder)
            status = TIDE_FAIL(TIDE_INVALID, "the attribute \"%s\" would make a graph contain itself",
                               attribute->name);
    }
    tide_ir_index_release(&family);
    return status;
}

/* Checking a whole family ---------------------------------------------------------------------- */

/* Kahn's sort: a graph is placed once all that hold it are, which those on a cycle never are. */
typedef struct sorter {
    tide_ir_index *family, placed;
    size_t *holds; /* by number in the family: from graphs that are yet to be visited */
} sorter;

static tide_status count_hold(void *context, const tide_graph *subgraph)
{
    sorter *s = context;
    size_t number;
    TIDE_TRY(tide_ir_index_add(&number, s->family, subgraph));
    s->holds[number]++;
    return TIDE_OK;
}

static tide_status drop_hold(void *context, const tide_graph *subgraph)
{
    sorter *s = context;
    size_t number;
    TIDE_TRY(tide_ir_index_add(&number, s->family, subgraph));
    return --s->holds[number] == 0 ? add_member(&s->placed, subgraph) : TIDE_OK;
}

static tide_status sort(sorter *s)
{
    size_t count = s->family->keys.count;
    for (size_t i = 0; i < count; i++)
        TIDE_TRY(visit_subgraphs(s->family->keys.items[i], count_hold, s));
    for (size_t i = 0; i < count; i++)
        if (s->holds[i] == 0)
            TIDE_TRY(add_member(&s->placed, s->family->keys.items[i]));
    for (size_t i = 0; i < s->placed.keys.count; i++)
        TIDE_TRY(visit_subgraphs(s->placed.keys.items[i], drop_hold, s));
    TIDE_REQUIRE(s->placed.keys.count == count, "the subgraphs would make a graph contain itself");
    return TIDE_OK;
}

tide_status tide_ir_check_no_cycle(tide_ir_index *family)
{
    sorter s = {family, .holds = tide_calloc(family->keys.count, sizeof *s.holds)};
    tide_status status = s.holds ? sort(&s) : TIDE_OUT_OF_MEMORY;
    tide_ir_index_release(&s.placed);
    free(s.holds);
    return status;
}

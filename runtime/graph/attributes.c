/* A node's attributes, which own their strings, tensors and graphs. */
#include <stdlib.h>

#include "graph/store.h"

static void release_items(const tide_ir_attribute *attribute)
{
    for (size_t i = 0; i < attribute->count; i++) {
        if (attribute->kind == TIDE_IR_ATTRIBUTE_TENSOR)
            tide_tensor_release(attribute->tensors[i]);
        else if (attribute->kind == TIDE_IR_ATTRIBUTE_GRAPH)
            tide_graph_release(attribute->graphs[i]);
    }
    free((void *)attribute->items);
}

/* In one allocation, with the bytes after the array. */
static tide_ir_string *copy_strings(const tide_ir_string *strings, size_t count)
{
    size_t size = count * sizeof *strings;
    for (size_t i = 0; i < count; i++)
        size += strings[i].length + 1;
    tide_ir_string *copies = tide_calloc(size, 1);
    char *bytes = copies ? (char *)(copies + count) : NULL;
    for (size_t i = 0; copies && i < count; bytes += strings[i++].length + 1)
        copies[i] = (tide_ir_string){memcpy(bytes, strings[i].bytes, strings[i].length), strings[i].length};
    return copies;
}

static const void *copy_items(const tide_ir_attribute *attribute)
{
    if (attribute->kind == TIDE_IR_ATTRIBUTE_STRING)
        return copy_strings(attribute->strings, attribute->count);
    size_t size = attribute->kind <= TIDE_IR_ATTRIBUTE_INT ? sizeof(int64_t) : sizeof(void *);
    void *items = tide_malloc(attribute->count, size);
    if (!items || attribute->count == 0)
        return items;
    for (size_t i = 0; i < attribute->count; i++) {
        if (attribute->kind == TIDE_IR_ATTRIBUTE_TENSOR)
            tide_tensor_retain(attribute->tensors[i]);
        else if (attribute->kind == TIDE_IR_ATTRIBUTE_GRAPH)
            tide_graph_retain(attribute->graphs[i])->store->is_subgraph = true;
    }
    return memcpy(items, attribute->items, attribute->count * size);
}

const tide_ir_attribute *tide_ir_find_attribute(const tide_ir_node *node, const char *name)
{
    for (size_t i = 0; i < node->attributes.count; i++)
        if (strcmp(node->attributes.items[i].name, name) == 0)
            return &node->attributes.items[i];
    return NULL;
}

tide_graph *tide_ir_subgraph(const tide_ir_node *node)
{
    const tide_ir_attribute *found = tide_ir_find_attribute(node, "Subgraph");
    return found && found->kind == TIDE_IR_ATTRIBUTE_GRAPH && !found->is_list ? found->graphs[0] : NULL;
}

tide_status tide_ir_set_attribute_allowing_cycle(tide_ir_node *node, const tide_ir_attribute *attribute)
{
    enum { MOST_ATTRIBUTES = 1024 }; /* they are searched one by one */
    tide_ir_attribute copy = *attribute;
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(
        tide_ir_is_identifier(copy.name, false),
        "\"%.80s\" cannot name an attribute\n  a name is a letter, then letters, digits and underscores",
        copy.name);
    TIDE_REQUIRE(copy.is_list || copy.count == 1, "an attribute that is not a list has one item");
    TIDE_TRY(tide_ir_intern_text(&copy.name, node->graph, copy.name));
    TIDE_TRY(TIDE_IR_RESERVE(node->attributes, 1));
    tide_ir_attribute *slot = (tide_ir_attribute *)tide_ir_find_attribute(node, copy.name);
    TIDE_REQUIRE(slot || node->attributes.count < MOST_ATTRIBUTES, "a node has at most %d attributes",
                 MOST_ATTRIBUTES);
    copy.items = copy_items(&copy);
    if (!copy.items)
        return TIDE_OUT_OF_MEMORY;
    if (slot)
        release_items(slot);
    else
        slot = &node->attributes.items[node->attributes.count++];
    *slot = copy;
    return TIDE_OK;
}

tide_status tide_ir_set_attribute(tide_ir_node *node, const tide_ir_attribute *attribute)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_TRY(tide_ir_check_may_hold(node->graph, attribute));
    return tide_ir_set_attribute_allowing_cycle(node, attribute);
}

tide_status tide_ir_remove_attribute(tide_ir_node *node, const char *name)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    const tide_ir_attribute *found = tide_ir_find_attribute(node, name);
    TIDE_REQUIRE(found, "the %s node has no attribute \"%.80s\"", node->kind, name);
    release_items(found);
    size_t index = (size_t)(found - node->attributes.items);
    TIDE_IR_REMOVE(node->attributes, index);
    return TIDE_OK;
}

void tide_ir_clear_attributes(tide_ir_node *node)
{
    while (node->attributes.count > 0)
        release_items(&node->attributes.items[--node->attributes.count]);
    free(node->attributes.items);
    node->attributes.items = NULL;
    node->attributes.capacity = 0;
}

tide_status tide_ir_copy_attributes(tide_ir_node *node, const tide_ir_node *source)
{
    TIDE_TRY(tide_ir_begin_edit(node));
    TIDE_REQUIRE(!source->is_destroyed, "the %s node has been destroyed", source->kind);
    tide_ir_node spare = {.graph = node->graph, .kind = node->kind};
    tide_status status = TIDE_OK;
    for (size_t i = 0; i < source->attributes.count && status == TIDE_OK; i++)
        status = tide_ir_set_attribute(&spare, &source->attributes.items[i]);
    if (status == TIDE_OK) {
        tide_ir_node previous = *node;
        node->attributes = spare.attributes;
        spare.attributes = previous.attributes;
    }
    tide_ir_clear_attributes(&spare);
    return status;
}

/* A graph's file is a saved table of its text and its tensors: see docs/formats.md. */
#include <stdlib.h>

#include "graph/text.h"
#include "graph/values.h"
#include "tide/files.h"

enum { VERSION_ENTRY, TEXT_ENTRY, TENSORS_ENTRY, ENTRY_COUNT };
enum { FORMAT_VERSION = 1 };

static const char *const keys[ENTRY_COUNT] = {"tide.graph", "text", "tensors"};

static tide_status pack(tide_datum *file, const char *text, tide_tensors blocks)
{
    TIDE_TRY(tide_datum_table(file, ENTRY_COUNT));
    for (int i = 0; i < ENTRY_COUNT; i++)
        TIDE_TRY(tide_datum_string(&file->entries[i].key, keys[i], strlen(keys[i])));
    file->entries[VERSION_ENTRY].value = (tide_datum){TIDE_DATUM_INT, .integer = FORMAT_VERSION};
    TIDE_TRY(tide_datum_string(&file->entries[TEXT_ENTRY].value, text, strlen(text)));
    tide_datum *list = &file->entries[TENSORS_ENTRY].value;
    TIDE_TRY(tide_datum_table(list, blocks.count));
    for (size_t i = 0; i < list->count; i++)
        list->entries[i] = (tide_entry){
            {TIDE_DATUM_INT, .integer = (int64_t)i + 1},
            {TIDE_DATUM_TENSOR, .tensor = tide_tensor_retain(blocks.items[i])},
        };
    return TIDE_OK;
}

tide_status tide_graph_save(const tide_graph *graph, const char *path)
{
    char *text = NULL;
    tide_value blocks = {0};
    tide_datum file = {0};
    TIDE_TRY(tide_graph_lint(graph, false));
    tide_status status = tide_graph_export_text(&text, &blocks, graph);
    if (status == TIDE_OK)
        status = pack(&file, text, blocks.tensors);
    if (status == TIDE_OK)
        status = tide_save(&file, path);
    tide_datum_release(&file);
    tide_value_release(&blocks);
    free(text);
    return status;
}

static const tide_datum *find_entry(const tide_datum *file, int entry, tide_datum_kind kind)
{
    for (size_t i = 0; file->kind == TIDE_DATUM_TABLE && i < file->count; i++) {
        const tide_entry *found = &file->entries[i];
        if (found->key.kind == TIDE_DATUM_STRING && strcmp(found->key.string, keys[entry]) == 0)
            return found->value.kind == kind ? &found->value : NULL;
    }
    return NULL;
}

static tide_status collect_tensors(tide_tensor **items, const tide_datum *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const tide_entry *entry = &list->entries[i];
        TIDE_REQUIRE(entry->key.kind == TIDE_DATUM_INT && entry->key.integer == (int64_t)i + 1 &&
                         entry->value.kind == TIDE_DATUM_TENSOR,
                     "item %zu of its tensors is missing or is not a tensor", i + 1);
        items[i] = entry->value.tensor;
    }
    return TIDE_OK;
}

static tide_status replace_devices_in(const tide_graph *graph, const char *name)
{
    tide_ir_attribute value = {"value", TIDE_IR_ATTRIBUTE_STRING, .count = 1,
                               .strings = &(tide_ir_string){name, strlen(name)}};
    for (size_t i = 0; i < graph->store->nodes.count; i++) {
        tide_ir_node *node = graph->store->nodes.items[i];
        if (tide_ir_is(node, "prim::Constant") && node->outputs.count == 1 &&
            node->outputs.items[0]->type->kind == TIDE_IR_DEVICE)
            TIDE_TRY(tide_ir_set_attribute(node, &value));
    }
    return TIDE_OK;
}

/* Those that ops are given as arguments. */
static tide_status replace_devices(const tide_graph *graph, tide_device device)
{
    tide_ir_index family = {0};
    tide_status status = tide_graph_family(&family, graph);
    for (size_t i = 0; i < family.keys.count && status == TIDE_OK; i++)
        status = replace_devices_in(family.keys.items[i], tide_device_name(device).text);
    tide_ir_index_release(&family);
    return status;
}

/* Release `*graph` whatever this returns. */
static tide_status unpack(tide_graph **graph, const tide_datum *file, tide_device device)
{
    const tide_datum *version = find_entry(file, VERSION_ENTRY, TIDE_DATUM_INT);
    const tide_datum *text = find_entry(file, TEXT_ENTRY, TIDE_DATUM_STRING);
    const tide_datum *list = find_entry(file, TENSORS_ENTRY, TIDE_DATUM_TABLE);
    TIDE_REQUIRE(version, "it holds no graph\n  hint: tide.load reads plain tensors");
    TIDE_REQUIRE(version->integer == FORMAT_VERSION,
                 "its graph is of version " TIDE_I64 ", but this tide reads version %d", version->integer,
                 FORMAT_VERSION);
    TIDE_REQUIRE(text && list, "its graph lacks the text or the tensors");

    tide_tensors tensors = {tide_malloc(list->count, sizeof *tensors.items), list->count};
    tide_status status = tensors.items ? collect_tensors(tensors.items, list) : TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK)
        status = tide_graph_parse_with(graph, text->string, text->count, tensors, &device);
    free(tensors.items);
    TIDE_TRY(status);
    TIDE_TRY(replace_devices(*graph, device));
    return tide_graph_lint(*graph, false);
}

tide_status tide_graph_load(tide_graph **out, const char *path, tide_device device)
{
    tide_datum file;
    tide_graph *graph = NULL;
    TIDE_TRY(tide_load(&file, path, device));
    tide_status status = unpack(&graph, &file, device);
    tide_datum_release(&file);
    if (status != TIDE_OK) {
        tide_graph_release(graph);
        return TIDE_FAIL(status == TIDE_INVALID ? TIDE_BAD_FILE : status, "cannot load %s: %s", path,
                         tide_error_message());
    }
    *out = graph;
    return TIDE_OK;
}

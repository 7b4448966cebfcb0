#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/tensor.h"
#include "graph/text.h"
#include "graph/values.h"
#include "graph/windows.h"

const char *const tide_ir_dtype_names[] = {"Bool", "Byte", "Char",     "Short", "Int",
                                           "Long", "Half", "BFloat16", "Float", "Double"};
const char *const tide_ir_leaf_names[] = {"Tensor", "UndefinedTensor", "Scalar", "int",       "float",
                                          "bool",   "string",          "None",   "Generator", "Device"};
const char *const tide_ir_empty_list_names[] = {"float", "", "string", "Tensor", "Graph"};

enum {
    MOST_INLINE_ELEMENTS = 10,
    FEW_WEIGHTS = 20000, /* in all of a graph's tensors */
};

typedef struct printer {
    FILE *out;
    char *text;
    size_t length;
    locale_t locale;
    tide_status status; /* the first failure */

    bool with_weights, with_locations, is_export;
    bool numbers_kinds; /* a node with a Subgraph may print as kind_N */
    tide_ir_windows windows;
    tide_ir_index graphs, tensors;           /* that have labels; the tensors are blocks */
    TIDE_IR_ARRAY(const char *) graph_kinds; /* for each of `graphs`, the kind in its label, or NULL */
} printer;

static bool note(printer *p, tide_status status)
{
    p->status = p->status == TIDE_OK ? status : p->status;
    return status == TIDE_OK;
}

static const char *comma(size_t index)
{
    return index ? ", " : "";
}

static void print_string(FILE *out, const char *bytes, size_t length)
{
    fputc('"', out);
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)bytes[i];
        if (c == '"' || c == '\\' || c == '\n')
            fprintf(out, "\\%c", c == '\n' ? 'n' : c);
        else
            fprintf(out, c < ' ' || c == 0x7f ? "\\x%02x" : "%c", c);
    }
    fputc('"', out);
}

static void print_word(FILE *out, const char *word)
{
    if (*word && !word[tide_ir_word_length(word)])
        fputs(word, out);
    else
        print_string(out, word, strlen(word));
}

/* Types ---------------------------------------------------------------------------------------- */

static void print_tensor_type(FILE *out, const tide_ir_tensor_detail *detail, bool is_complete)
{
    int rank = detail->shape.rank;
    bool has_gaps = false;
    fprintf(out, "%s(%s", tide_ir_dtype_names[detail->dtype], rank == 0 && !is_complete ? "rank=0" : "");
    for (int i = 0; i < rank; i++) {
        int64_t gapless = i + 1 < rank ? tide_max(detail->shape.dims[i + 1], 1) * detail->strides[i + 1] : 1;
        has_gaps |= is_complete && detail->strides[i] != gapless;
        if (is_complete)
            fprintf(out, "%s" TIDE_I64 "%s", comma(i), detail->shape.dims[i],
                    detail->strides[i] != gapless ? "!" : "");
        else
            fprintf(out, "%s*", comma(i));
    }
    if (detail->device.type != TIDE_DEVICE_CPU) {
        fprintf(out, "%sdevice=", comma(rank || !is_complete));
        print_word(out, tide_device_name(detail->device).text);
    }
    fputc(')', out);
    for (int i = 0; has_gaps && i < rank; i++)
        fprintf(out, "%s" TIDE_I64 "%s", i ? ", " : "<", detail->strides[i], i == rank - 1 ? ">" : "");
}

static void print_type(FILE *out, const tide_ir_type *type)
{
    static const char *const brackets[][2] = {
        [TIDE_IR_OPTIONAL] = {"", "?"}, [TIDE_IR_LIST] = {"", "[]"},     [TIDE_IR_FUTURE] = {"Future[", "]"},
        [TIDE_IR_TUPLE] = {"(", ")"},   [TIDE_IR_DICT] = {"Dict[", "]"},
    };
    if (type->tensor) {
        print_tensor_type(out, type->tensor, type->kind == TIDE_IR_COMPLETE_TENSOR);
    } else if (type->kind == TIDE_IR_VARIABLE) {
        const char *name = type->names[0];
        fprintf(out, "%s%s", tide_ir_is_short_variable(name, strlen(name)) ? "" : "'", name);
    } else if (type->kind < TIDE_IR_OPTIONAL) {
        fputs(tide_ir_leaf_names[type->kind], out);
    } else {
        fputs(brackets[type->kind][0], out);
        for (size_t i = 0; i < type->count; i++) {
            fprintf(out, "%s%s%s", comma(i), type->names ? type->names[i] : "", type->names ? " : " : "");
            print_type(out, type->contained[i]);
        }
        fputs(brackets[type->kind][1], out);
    }
}

/* Literals ------------------------------------------------------------------------------------- */

/* With as few digits as read back the same. */
static tide_text format_real(double real, bool is_single)
{
    tide_text out = {"nan"};
    for (int digits = is_single ? 6 : 15; !isnan(real) && digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, real);
        double read = strtod(out.text, NULL);
        if (is_single ? (float)read == (float)real : read == real)
            break;
    }
    return out;
}

/* `node` is the one that has the tensor as an attribute, or NULL. */
static void print_elements(printer *p, tide_tensor *tensor, const tide_ir_node *node)
{
    bool is_floating = tide_dtype_is_floating(tensor->dtype);
    union {
        double real;
        int64_t integer;
    } *elements = tide_malloc((size_t)tensor->numel, sizeof *elements);
    bool is_read =
        note(p, elements ? tide_tensor_to_host(elements, tensor, is_floating ? TIDE_FLOAT64 : TIDE_INT64)
                         : TIDE_OUT_OF_MEMORY);
    fputc('{', p->out);
    for (size_t i = 0; is_read && i < (size_t)tensor->numel; i++) {
        if (is_floating)
            fprintf(p->out, "%s%s", comma(i),
                    format_real(elements[i].real, tensor->dtype != TIDE_FLOAT64).text);
        else
            fprintf(p->out, "%s" TIDE_I64, comma(i), elements[i].integer);
    }
    fputc('}', p->out);
    free(elements);

    const tide_ir_tensor_detail *implied = tide_ir_implied_detail(node);
    implied = implied ? implied : &(const tide_ir_tensor_detail){.dtype = TIDE_INT64, .device = TIDE_CPU};
    if (implied->dtype == tensor->dtype && tide_device_equal(implied->device, tensor->device) &&
        tide_shape_equal(&implied->shape, &tensor->shape))
        return;
    tide_ir_tensor_detail detail = {.dtype = tensor->dtype, .device = tensor->device, .shape = tensor->shape};
    tide_strides_for(detail.strides, &tensor->shape, TIDE_ROW_MAJOR);
    fputs(" : ", p->out);
    print_tensor_type(p->out, &detail, true);
}

static void print_label(printer *p, tide_ir_window window)
{
    size_t number = 0;
    note(p, tide_ir_index_add(&number, &p->tensors, window.block));
    fprintf(p->out, "<Tensor>@%zu", number + 1);
    if (window.is_whole)
        return;
    const tide_tensor *tensor = window.tensor;
    tide_ir_tensor_detail detail = {.dtype = tensor->dtype, .device = tensor->device, .shape = tensor->shape};
    memcpy(detail.strides, tensor->strides, (size_t)tensor->shape.rank * sizeof *detail.strides);
    fprintf(p->out, " + " TIDE_I64 " : ", tensor->offset - window.block->offset);
    print_tensor_type(p->out, &detail, true);
}

static void print_tensor(printer *p, tide_tensor *tensor, const tide_ir_node *node)
{
    if (p->is_export && !tensor)
        note(p, TIDE_FAIL(TIDE_INVALID, "the elements of a tensor were left out of this graph's text"));
    if (tensor && !p->is_export && tensor->sparsity.is_sparse)
        tensor = NULL; /* the text has no form for one */
    tide_ir_window window = tensor ? tide_ir_window_of(&p->windows, tensor) : (tide_ir_window){0};
    if (tensor && window.is_whole && !window.is_shared && !p->is_export &&
        tensor->numel <= MOST_INLINE_ELEMENTS)
        print_elements(p, tensor, node);
    else if (tensor && p->with_weights)
        print_label(p, window);
    else
        fputs("<Tensor>", p->out);
}

/* Queues the graph for printing, and gives its number. The first mention's `kind` decides its label. */
static size_t mention(printer *p, const tide_graph *graph, const char *kind)
{
    size_t number = 0;
    if (note(p, TIDE_IR_RESERVE(p->graph_kinds, 1)) &&
        note(p, tide_ir_index_add(&number, &p->graphs, graph)) && number == p->graph_kinds.count)
        p->graph_kinds.items[p->graph_kinds.count++] = kind;
    return number;
}

static void print_item(printer *p, const tide_ir_node *node, const tide_ir_attribute *attribute, size_t i)
{
    switch (attribute->kind) {
    case TIDE_IR_ATTRIBUTE_FLOAT: {
        tide_text real = format_real(attribute->floats[i], false);
        fprintf(p->out, "%s%s", real.text, strpbrk(real.text, ".en") ? "" : ".0");
        break;
    }
    case TIDE_IR_ATTRIBUTE_INT:
        fprintf(p->out, TIDE_I64, attribute->ints[i]);
        break;
    case TIDE_IR_ATTRIBUTE_STRING:
        print_string(p->out, attribute->strings[i].bytes, attribute->strings[i].length);
        break;
    case TIDE_IR_ATTRIBUTE_TENSOR:
        print_tensor(p, attribute->tensors[i], node);
        break;
    case TIDE_IR_ATTRIBUTE_GRAPH:
        fprintf(p->out, "<Graph>@%zu", mention(p, attribute->graphs[i], NULL));
        break;
    }
}

/* All but the one that is `skipped`. */
static void print_attributes(printer *p, const tide_ir_node *node, const tide_ir_attribute *skipped)
{
    size_t printed = 0;
    for (size_t i = 0; i < node->attributes.count; i++) {
        const tide_ir_attribute *attribute = &node->attributes.items[i];
        if (attribute == skipped)
            continue;
        fprintf(p->out, "%s%s=%s%s", printed++ ? ", " : "[", attribute->name,
                attribute->count ? "" : tide_ir_empty_list_names[attribute->kind],
                attribute->is_list ? "[" : "");
        for (size_t k = 0; k < attribute->count; k++) {
            fputs(comma(k), p->out);
            print_item(p, node, attribute, k);
        }
        fputs(attribute->is_list ? "]" : "", p->out);
    }
    fputs(printed ? "]" : "", p->out);
}

/* Nodes ---------------------------------------------------------------------------------------- */

static void print_values(printer *p, const tide_ir_values *values, const char *separator, bool with_types)
{
    for (size_t i = 0; i < values->count; i++) {
        const tide_ir_value *value = values->items[i];
        if (value->name)
            fprintf(p->out, "%s%%%s", i ? separator : "", value->name);
        else
            fprintf(p->out, "%s%%" TIDE_I64, i ? separator : "", value->number);
        if (with_types) {
            fputs(" : ", p->out);
            print_type(p->out, value->type);
        }
    }
}

static void print_exported_host_op(printer *p, const tide_ir_node *node)
{
    const char *name = node->host_op ? node->host_op->name : "<lua_value>";
    if (!node->ignore_on_export)
        note(p, TIDE_FAIL(TIDE_INVALID,
                          "the graph calls the Lua function %.80s%s%.200s, which a file cannot hold\n"
                          "  hint: with ignore_on_export it is saved as a node that fails if it is run",
                          name, *node->location ? " at " : "", node->location));
    fputs("prim::IgnoredLuaOp[name=", p->out);
    print_string(p->out, name, strlen(name));
    fputc(']', p->out);
}

static void print_operation(printer *p, const tide_ir_node *node)
{
    const tide_ir_host_op *host = node->host_op;
    const tide_ir_attribute *numbered = NULL;
    if (host) {
        fputc('^', p->out);
        print_word(p->out, host->name);
        fputc('(', p->out);
        for (size_t i = 0; i < host->scalar_count; i++) {
            fputs(comma(i), p->out);
            print_word(p->out, host->scalars[i]);
        }
        fputc(')', p->out);
    } else {
        fputs(node->kind, p->out);
    }
    if (!host && p->numbers_kinds && tide_ir_subgraph(node)) {
        size_t number = mention(p, tide_ir_subgraph(node), node->kind);
        const char *kind = p->status == TIDE_OK ? p->graph_kinds.items[number] : NULL;
        if (kind && tide_ir_is(node, kind)) {
            fprintf(p->out, "_%zu", number);
            numbered = tide_ir_find_attribute(node, "Subgraph");
        }
    }
    print_attributes(p, node, numbered);
}

static void print_remark(printer *p, const char *key, const char *word)
{
    fprintf(p->out, ", %s: ", key);
    print_word(p->out, word);
}

static bool has_inputs_then_scalars(const tide_ir_node *node)
{
    const char *cconv = node->host_op->cconv;
    size_t inputs = strspn(cconv, "d"), scalars = strspn(cconv + inputs, "c");
    return !cconv[inputs + scalars] && inputs == node->inputs.count && scalars == node->host_op->scalar_count;
}

static void print_node(printer *p, const tide_ir_node *node, int indent);

static void print_body(printer *p, const tide_ir_block *block, const char *ending, int indent)
{
    TIDE_IR_EACH_NODE (node, block)
        print_node(p, node, indent);
    fprintf(p->out, "%*s%s (", indent, "", ending);
    print_values(p, &block->ret->inputs, ", ", false);
    fputs(")\n", p->out);
}

static void print_node(printer *p, const tide_ir_node *node, int indent)
{
    bool is_exported_host_op = p->is_export && tide_ir_is(node, "prim::LuaOp");
    fprintf(p->out, "%*s", indent, "");
    print_values(p, &node->outputs, ", ", true);
    fputs(node->outputs.count ? " = " : "", p->out);
    (is_exported_host_op ? print_exported_host_op : print_operation)(p, node);
    fputc('(', p->out);
    print_values(p, &node->inputs, ", ", false);
    fputc(')', p->out);
    if (!is_exported_host_op && node->host_op && !has_inputs_then_scalars(node))
        print_remark(p, "cconv", node->host_op->cconv);
    if (!is_exported_host_op && node->ignore_on_export)
        fputs(", ignore_on_export", p->out);
    if (*node->scope)
        print_remark(p, "scope", node->scope);
    if (*node->location && p->with_locations)
        print_remark(p, "at", node->location);
    fputc('\n', p->out);
    for (size_t i = 0; i < node->blocks.count; i++) {
        fprintf(p->out, "%*sblock%zu(", indent + 2, "", i);
        print_values(p, &node->blocks.items[i]->param->outputs, ", ", true);
        fputs("):\n", p->out);
        print_body(p, node->blocks.items[i], "->", indent + 4);
    }
}

/* Graphs --------------------------------------------------------------------------------------- */

static void print_graph(printer *p, const tide_graph *graph)
{
    fputs("graph(", p->out);
    print_values(p, &graph->block->param->outputs, ",\n      ", true);
    fputs("):\n", p->out);
    print_body(p, graph->block, "return", 2);
}

static void print_definitions(printer *p)
{
    for (size_t i = 0; i < p->graph_kinds.count; i++) {
        const char *kind = p->graph_kinds.items[i];
        fprintf(p->out, "with %s%s%zu = ", kind ? kind : "Graph", kind ? "_" : "@", i);
        print_graph(p, p->graphs.keys.items[i]);
    }
    for (size_t i = 0; i < p->tensors.keys.count && !p->is_export; i++) {
        fprintf(p->out, "with Tensor@%zu = ", i + 1);
        print_elements(p, (tide_tensor *)p->tensors.keys.items[i], NULL);
        fputc('\n', p->out);
    }
}

/* Whether one of its kinds could be taken for a numbered one. */
static bool has_numbered_kind(const tide_graph *graph)
{
    for (size_t i = 0; i < graph->store->nodes.count; i++) {
        const tide_ir_node *node = graph->store->nodes.items[i];
        const char *underscore = strrchr(node->kind, '_');
        if (node->block && underscore && underscore[1] &&
            !underscore[1 + strspn(underscore + 1, "0123456789")])
            return true;
    }
    return false;
}

static bool has_few_weights(const tide_ir_windows *windows)
{
    const tide_ir_window *all = windows->all.items;
    int64_t count = 0;
    for (size_t i = 0; i < windows->all.count && count <= FEW_WEIGHTS; i++)
        count += i == 0 || all[i].block != all[i - 1].block ? all[i].block->numel : 0;
    return count <= FEW_WEIGHTS;
}

static void print_whole(printer *p, const tide_graph *graph, tide_ir_weights weights)
{
    tide_ir_index family = {0};
    bool is_surveyed =
        note(p, tide_graph_family(&family, graph)) && note(p, tide_ir_find_windows(&p->windows, &family));
    for (size_t i = 0; i < family.keys.count; i++)
        p->numbers_kinds &= !has_numbered_kind(family.keys.items[i]);
    tide_ir_index_release(&family);
    if (!is_surveyed)
        return;
    p->with_weights = weights == TIDE_IR_WEIGHTS_ALWAYS ||
                      (weights == TIDE_IR_WEIGHTS_IF_FEW && has_few_weights(&p->windows));
    print_graph(p, graph);
    print_definitions(p);
}

static tide_status out_of_memory(void)
{
    return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: cannot hold the graph's text");
}

static tide_status begin(printer *p)
{
    *p = (printer){.numbers_kinds = true};
    p->out = open_memstream(&p->text, &p->length);
    if (!p->out)
        return out_of_memory();
    p->locale = tide_ir_enter_plain_locale();
    return TIDE_OK;
}

static tide_status finish(char **out, printer *p)
{
    tide_ir_leave_plain_locale(p->locale);
    bool has_failed = ferror(p->out);
    if (fclose(p->out) != 0 || has_failed || !p->text)
        note(p, out_of_memory());
    tide_ir_index_release(&p->graphs);
    tide_ir_index_release(&p->tensors);
    tide_ir_windows_release(&p->windows);
    free(p->graph_kinds.items);
    if (p->status == TIDE_OK)
        *out = p->text;
    else
        free(p->text);
    return p->status;
}

tide_status tide_graph_text(char **out, const tide_graph *graph, tide_ir_text_options options)
{
    printer p;
    TIDE_TRY(begin(&p));
    p.with_locations = options.locations;
    print_whole(&p, graph, options.weights);
    return finish(out, &p);
}

tide_status tide_graph_export_text(char **out, tide_value *blocks, const tide_graph *graph)
{
    printer p;
    TIDE_TRY(begin(&p));
    p.is_export = p.with_locations = true;
    print_whole(&p, graph, TIDE_IR_WEIGHTS_ALWAYS);
    tide_tensors labelled = {(tide_tensor **)p.tensors.keys.items, p.tensors.keys.count};
    note(&p, tide_value_copy(blocks, (tide_value){TIDE_VALUE_TENSORS, .tensors = labelled}));
    return finish(out, &p);
}

tide_status tide_ir_node_text(char **out, const tide_ir_node *node)
{
    printer p;
    TIDE_TRY(begin(&p));
    print_node(&p, node, 0);
    return finish(out, &p);
}

tide_status tide_ir_type_text(char **out, const tide_ir_type *type)
{
    printer p;
    TIDE_TRY(begin(&p));
    print_type(p.out, type);
    return finish(out, &p);
}

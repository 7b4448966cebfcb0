/* A graph from its text. */
#include <stdlib.h>

#include "graph/parser.h"

static tide_status parse_label_number(int64_t *out, parser *p)
{
    TIDE_TRY(tide_ir_expect(&p->s, "@"));
    return tide_ir_scan_count(out, &p->s);
}

/* Attributes ----------------------------------------------------------------------------------- */

/* One attribute as it is read. It owns its strings and tensors. */
typedef struct draft {
    tide_ir_attribute attribute;
    TIDE_IR_ARRAY(int64_t) ints;
    TIDE_IR_ARRAY(double) floats; /* the ints too, in case a float follows them */
    TIDE_IR_ARRAY(tide_ir_string) strings;
    TIDE_IR_ARRAY(tide_tensor *) tensors;
    TIDE_IR_ARRAY(tide_graph *) graphs;
} draft;

static tide_status parse_tensor_item(draft *d, parser *p, const tide_ir_node *node)
{
    TIDE_TRY(TIDE_IR_RESERVE(d->tensors, 1));
    tide_tensor **slot = &d->tensors.items[d->tensors.count++];
    *slot = NULL;
    if (!tide_ir_accept(&p->s, "<Tensor>"))
        return tide_ir_scan_tensor(slot, &p->s, node);
    if (tide_ir_peek(&p->s) != '@')
        return TIDE_OK;
    int64_t number;
    missing_tensor missing = {
        .node = node, .attribute = node->attributes.count, .item = d->tensors.count - 1};
    TIDE_TRY(parse_label_number(&number, p));
    TIDE_TRY(tide_ir_find_tensor(&missing.definition, p, number));
    if (tide_ir_accept(&p->s, "+")) {
        missing.window = p->s.token;
        TIDE_TRY(tide_ir_scan_count(&missing.offset, &p->s));
        TIDE_TRY(tide_ir_expect(&p->s, ":"));
        TIDE_TRY(tide_ir_scan_detail(&missing.detail, &p->s));
    }
    TIDE_TRY(TIDE_IR_RESERVE(p->missing, 1));
    p->missing.items[p->missing.count++] = missing;
    return TIDE_OK;
}

static tide_status parse_item(draft *d, parser *p, const tide_ir_node *node)
{
    if (tide_ir_accept(&p->s, "<Graph>")) {
        int64_t number;
        size_t found;
        TIDE_TRY(parse_label_number(&number, p));
        TIDE_TRY(tide_ir_find_graph(&found, p, number));
        TIDE_TRY(TIDE_IR_RESERVE(d->graphs, 1));
        d->graphs.items[d->graphs.count++] = p->definitions.items[found].graph;
    } else if (*p->s.at == '<' || *p->s.at == '{') {
        TIDE_TRY(parse_tensor_item(d, p, node));
    } else if (*p->s.at == '"') {
        TIDE_TRY(TIDE_IR_RESERVE(d->strings, 1));
        TIDE_TRY(tide_ir_scan_string(&d->strings.items[d->strings.count], &p->s));
        d->strings.count++;
    } else {
        tide_value number;
        TIDE_TRY(tide_ir_scan_number(&number, &p->s));
        TIDE_TRY(TIDE_IR_RESERVE(d->ints, 1));
        TIDE_TRY(TIDE_IR_RESERVE(d->floats, 1));
        if (number.kind == TIDE_VALUE_INT)
            d->ints.items[d->ints.count++] = number.integer;
        d->floats.items[d->floats.count++] =
            number.kind == TIDE_VALUE_INT ? (double)number.integer : number.real;
    }
    d->attribute.count++;
    return TIDE_OK;
}

static tide_status settle_kind(draft *d)
{
    const tide_ir_attribute candidates[] = {
        {.kind = TIDE_IR_ATTRIBUTE_INT, .count = d->ints.count, .ints = d->ints.items},
        {.kind = TIDE_IR_ATTRIBUTE_FLOAT, .count = d->floats.count, .floats = d->floats.items},
        {.kind = TIDE_IR_ATTRIBUTE_STRING, .count = d->strings.count, .strings = d->strings.items},
        {.kind = TIDE_IR_ATTRIBUTE_TENSOR, .count = d->tensors.count, .tensors = d->tensors.items},
        {.kind = TIDE_IR_ATTRIBUTE_GRAPH, .count = d->graphs.count, .graphs = d->graphs.items},
    };
    for (size_t i = 0; i < TIDE_COUNT_OF(candidates); i++) {
        if (candidates[i].count == d->attribute.count) {
            d->attribute.kind = candidates[i].kind;
            d->attribute.items = candidates[i].items;
            return TIDE_OK;
        }
    }
    return TIDE_FAIL(TIDE_INVALID, "the items of \"%.80s\" are not all of one kind", d->attribute.name);
}

static tide_status parse_draft(draft *d, parser *p, const tide_ir_node *node)
{
    tide_ir_attribute *attribute = &d->attribute;
    TIDE_TRY(tide_ir_scan_identifier(&attribute->name, &p->s, "an attribute's name"));
    TIDE_REQUIRE(!tide_ir_find_attribute(node, attribute->name), "the attribute \"%.80s\" is given twice",
                 attribute->name);
    TIDE_TRY(tide_ir_expect(&p->s, "="));
    for (size_t kind = 0; kind < TIDE_COUNT_OF(tide_ir_empty_list_names); kind++) {
        if (kind != TIDE_IR_ATTRIBUTE_INT && tide_ir_accept(&p->s, tide_ir_empty_list_names[kind])) {
            attribute->kind = (tide_ir_attribute_kind)kind;
            attribute->is_list = true;
            return tide_ir_expect(&p->s, "[]");
        }
    }
    attribute->is_list = tide_ir_accept(&p->s, "[");
    if (!attribute->is_list)
        TIDE_TRY(parse_item(d, p, node));
    for (bool more = attribute->is_list; more;) {
        TIDE_TRY(tide_ir_scan_separator(&more, &p->s, attribute->count, "]"));
        TIDE_TRY(more ? parse_item(d, p, node) : TIDE_OK);
    }
    return settle_kind(d);
}

static tide_status parse_attribute(parser *p, tide_ir_node *node)
{
    draft d = {0};
    tide_status status = parse_draft(&d, p, node);
    if (status == TIDE_OK)
        status = tide_ir_set_attribute_allowing_cycle(node, &d.attribute);
    for (size_t i = 0; i < d.strings.count; i++)
        free((void *)d.strings.items[i].bytes);
    for (size_t i = 0; i < d.tensors.count; i++)
        tide_tensor_release(d.tensors.items[i]);
    free(d.ints.items);
    free(d.floats.items);
    free(d.strings.items);
    free(d.tensors.items);
    free(d.graphs.items);
    return status;
}

/* Values --------------------------------------------------------------------------------------- */

/* Numbers are looked up in the graph's symbols just as names are. `*number` is -1 for a name. */
static tide_status parse_value_name(tide_ir_symbol **out, int64_t *number, parser *p, tide_graph *graph)
{
    enum { MOST_DIGITS = 18 };
    const char *name;
    if (!tide_ir_accept(&p->s, "%"))
        return tide_ir_unexpected(&p->s, "a value such as %x");
    TIDE_TRY(tide_ir_scan_span(&name, &p->s, tide_ir_identifier_length(p->s.at, true), "a value's name"));
    size_t digits = strspn(name, "0123456789");
    TIDE_REQUIRE(name[digits] || (digits <= MOST_DIGITS && (digits == 1 || name[0] != '0')),
                 "a value's number has at most %d digits, and no zero before them", MOST_DIGITS);
    *number = name[digits] ? -1 : strtoll(name, NULL, 10);
    return tide_ir_intern(out, graph, name);
}

static tide_status parse_output(parser *p, tide_ir_node *node)
{
    tide_ir_symbol *symbol;
    tide_ir_value *value;
    int64_t number;
    TIDE_TRY(parse_value_name(&symbol, &number, p, node->graph));
    TIDE_REQUIRE(!symbol->value, "%%%.80s is defined twice", symbol->text);
    TIDE_TRY(tide_ir_insert_output(&value, node, node->outputs.count));
    TIDE_TRY(tide_ir_set_name(value, number < 0 ? symbol->text : NULL));
    symbol->value = value;
    value->number = number;
    node->graph->store->next_number = tide_max(node->graph->store->next_number, number + 1);
    if (!tide_ir_accept(&p->s, ":"))
        return TIDE_OK;
    const tide_ir_type *type;
    TIDE_TRY(tide_ir_scan_type(&type, &p->s));
    tide_status status = tide_ir_set_type(value, type);
    tide_ir_type_release(type);
    return status;
}

static tide_status parse_input(parser *p, tide_ir_node *node)
{
    tide_ir_symbol *symbol;
    int64_t number;
    TIDE_TRY(parse_value_name(&symbol, &number, p, node->graph));
    TIDE_REQUIRE(symbol->value, "%%%.80s is not defined", symbol->text);
    TIDE_REQUIRE(tide_ir_is_visible(symbol->value, node), "%%%.80s is not in scope here", symbol->text);
    return tide_ir_insert_input(node, node->inputs.count, symbol->value);
}

/* Nodes ---------------------------------------------------------------------------------------- */

/* `brackets` is the opening one and the closing one. */
static tide_status parse_list(parser *p, tide_ir_node *node, const char brackets[2],
                              tide_status (*parse)(parser *, tide_ir_node *))
{
    TIDE_TRY(tide_ir_expect(&p->s, (char[]){brackets[0], '\0'}));
    for (size_t count = 0;; count++) {
        bool more;
        TIDE_TRY(tide_ir_scan_separator(&more, &p->s, count, (char[]){brackets[1], '\0'}));
        if (!more)
            return TIDE_OK;
        TIDE_TRY(parse(p, node));
    }
}

static tide_status parse_scalar(parser *p, tide_ir_node *node)
{
    (void)node;
    TIDE_TRY(TIDE_IR_RESERVE(p->scalars, 1));
    return tide_ir_scan_word(&p->scalars.items[p->scalars.count++], &p->s);
}

static tide_status parse_kind(const char **out, parser *p, const char *what)
{
    tide_ir_peek(&p->s);
    const char *at = p->s.at;
    size_t length = tide_ir_identifier_length(at, false);
    if (strncmp(at + length, "::", 2) != 0)
        return tide_ir_unexpected(&p->s, what);
    TIDE_TRY(
        tide_ir_scan_span(out, &p->s, length + 2 + tide_ir_identifier_length(at + length + 2, true), what));
    return tide_ir_check_kind(*out);
}

static tide_status parse_remark(parser *p, tide_ir_node *node, tide_ir_host_op *host)
{
    if (tide_ir_accept(&p->s, "ignore_on_export"))
        return tide_ir_set_ignore_on_export(node, true);
    bool is_cconv = host->name && tide_ir_accept(&p->s, "cconv");
    bool is_scope = !is_cconv && tide_ir_accept(&p->s, "scope");
    if (!is_cconv && !is_scope && !tide_ir_accept(&p->s, "at"))
        return tide_ir_unexpected(&p->s, "\"scope\" or \"at\"");
    const char *word;
    TIDE_TRY(tide_ir_expect(&p->s, ":"));
    TIDE_TRY(tide_ir_scan_word(is_cconv ? &host->cconv : &word, &p->s));
    return is_cconv ? TIDE_OK : (is_scope ? tide_ir_set_scope : tide_ir_set_location)(node, word);
}

/* Without a cconv, the inputs come first and then the scalars. */
static tide_status finish_host_op(parser *p, tide_ir_node *node, tide_ir_host_op host)
{
    char *usual = tide_calloc(node->inputs.count + p->scalars.count + 1, 1);
    if (!usual)
        return TIDE_OUT_OF_MEMORY;
    memset(usual, 'd', node->inputs.count);
    memset(usual + node->inputs.count, 'c', p->scalars.count);
    host.cconv = host.cconv ? host.cconv : usual;
    host.scalars = p->scalars.items;
    host.scalar_count = p->scalars.count;
    tide_status status = tide_ir_set_host_op(node, &host);
    free(usual);
    return status;
}

static tide_status parse_operation(parser *p, tide_ir_node *node)
{
    tide_ir_host_op host = {0};
    const char *kind = "prim::LuaOp";
    if (tide_ir_accept(&p->s, "^")) {
        p->scalars.count = 0;
        TIDE_TRY(tide_ir_scan_word(&host.name, &p->s));
        TIDE_TRY(parse_list(p, node, "()", parse_scalar));
    } else {
        TIDE_TRY(
            parse_kind(&kind, p, node->outputs.count ? "a kind such as tide::add" : "a node or the results"));
    }
    TIDE_TRY(tide_ir_intern_text(&node->kind, node->graph, kind));
    if (tide_ir_peek(&p->s) == '[')
        TIDE_TRY(parse_list(p, node, "[]", parse_attribute));
    TIDE_TRY(parse_list(p, node, "()", parse_input));
    while (tide_ir_accept(&p->s, ","))
        TIDE_TRY(parse_remark(p, node, &host));
    return host.name ? finish_host_op(p, node, host) : TIDE_OK;
}

static bool accept_block_label(tide_ir_scanner *s)
{
    static const char prefix[] = "block";
    if (tide_ir_peek(s) != *prefix || strncmp(s->at, prefix, strlen(prefix)) != 0)
        return false;
    const char *end = s->at + strlen(prefix);
    end += strspn(end, "0123456789");
    if (end[strspn(end, " ")] != '(')
        return false;
    s->at = end;
    return true;
}

static tide_status parse_block(parser *p, tide_ir_block *block)
{
    TIDE_TRY(parse_list(p, block->param, "()", parse_output));
    TIDE_TRY(tide_ir_expect(&p->s, ":"));
    while (!tide_ir_accept(&p->s, block->owner ? "->" : "return")) {
        tide_ir_node *node;
        TIDE_TRY(tide_ir_new_node(&node, block->ret->graph, "prim::Unread"));
        TIDE_TRY(tide_ir_place_before(node, block->ret));
        for (bool more = tide_ir_peek(&p->s) == '%'; more; more = tide_ir_accept(&p->s, ","))
            TIDE_TRY(parse_output(p, node));
        if (!tide_ir_accept(&p->s, "=") && node->outputs.count)
            return tide_ir_unexpected(&p->s, "\"=\"");
        TIDE_TRY(parse_operation(p, node));
        for (tide_ir_block *inner; accept_block_label(&p->s);) {
            TIDE_TRY(tide_ir_add_block(&inner, node));
            TIDE_TRY(parse_block(p, inner));
        }
    }
    return parse_list(p, block->ret, "()", parse_input);
}

/* Graphs --------------------------------------------------------------------------------------- */

static tide_status parse_graph(parser *p, tide_graph *graph)
{
    TIDE_TRY(tide_ir_expect(&p->s, "graph"));
    TIDE_TRY(parse_block(p, graph->block));
    for (size_t i = 0; i < graph->value_count; i++)
        if (graph->store->values.items[i]->name)
            graph->store->values.items[i]->number = graph->store->next_number++;
    return TIDE_OK;
}

/* kind_N is a second label for Graph@N. */
static tide_status parse_kind_label(size_t *out, parser *p)
{
    const char *label;
    size_t alias;
    TIDE_TRY(parse_kind(&label, p, "a label such as Tensor@1"));
    const char *suffix = strrchr(label, '_');
    TIDE_REQUIRE(suffix && suffix[-1] != ':' && suffix[1] && !suffix[1 + strspn(suffix + 1, "0123456789")],
                 "a subgraph's label is its node's kind, an underscore and a number");
    TIDE_TRY(tide_ir_find_graph(out, p, strtoll(suffix + 1, NULL, 10)));
    TIDE_TRY(tide_ir_find_label(&alias, p, label));
    if (!p->definitions.items[alias].is_defined)
        p->definitions.items[alias] =
            (definition){.graph = tide_graph_retain(p->definitions.items[*out].graph), .is_defined = true};
    return TIDE_OK;
}

static tide_status parse_definition(parser *p)
{
    size_t found;
    int64_t number;
    bool is_tensor = tide_ir_accept(&p->s, "Tensor");
    if (is_tensor || tide_ir_accept(&p->s, "Graph")) {
        TIDE_TRY(parse_label_number(&number, p));
        TIDE_TRY((is_tensor ? tide_ir_find_tensor : tide_ir_find_graph)(&found, p, number));
    } else {
        TIDE_TRY(parse_kind_label(&found, p));
    }
    definition *defined = &p->definitions.items[found];
    TIDE_REQUIRE(!defined->is_defined, "the label is defined twice");
    defined->is_defined = true;
    TIDE_TRY(tide_ir_expect(&p->s, "="));
    return is_tensor ? tide_ir_scan_tensor(&defined->tensor, &p->s, NULL) : parse_graph(p, defined->graph);
}

static tide_status parse_text(parser *p, tide_graph *graph)
{
    TIDE_TRY(parse_graph(p, graph));
    while (tide_ir_accept(&p->s, "with"))
        TIDE_TRY(parse_definition(p));
    if (p->s.at != p->s.end)
        return tide_ir_unexpected(&p->s, "\"with\" or the end of the text");
    return tide_ir_resolve_labels(p, graph);
}

tide_status tide_graph_parse_with(tide_graph **out, const char *text, size_t length, tide_tensors tensors,
                                  const tide_device *device)
{
    parser p = {.given = tensors};
    tide_graph *graph = NULL;
    TIDE_TRY(tide_ir_scanner_open(&p.s, text, length));
    p.s.device = device;
    locale_t locale = tide_ir_enter_plain_locale();
    tide_status status = tide_graph_new(&graph);
    if (status == TIDE_OK)
        status = parse_text(&p, graph);
    tide_ir_leave_plain_locale(locale);

    tide_ir_release_labels(&p, status != TIDE_OK);
    free(p.scalars.items);
    if (status == TIDE_OK)
        *out = graph;
    else
        tide_graph_release(graph);
    return tide_ir_scanner_close(&p.s, status);
}

tide_status tide_graph_parse(tide_graph **out, const char *text, size_t length)
{
    return tide_graph_parse_with(out, text, length, (tide_tensors){0}, NULL);
}

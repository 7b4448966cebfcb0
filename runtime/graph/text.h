/* What the printer and the parser share. docs/graphs.md describes the text. */
#pragma once

#include <locale.h>

#include "graph/store.h"

/* As in "Float(2, 3)". */
extern const char *const tide_ir_dtype_names[TIDE_DTYPE_COUNT];
extern const char *const tide_ir_leaf_names[TIDE_IR_DIMENSIONED_TENSOR];
/* An empty list, by the kind of its items, is this and "[]". */
extern const char *const tide_ir_empty_list_names[TIDE_IR_ATTRIBUTE_GRAPH + 1];

/* The length of the scope, name or scalar at the start of `text` that needs no quotes. */
static inline size_t tide_ir_word_length(const char *text)
{
    size_t length = 0;
    while ((unsigned char)text[length] > ' ' && !strchr("\"#(),[]\x7f", text[length]))
        length++;
    return length;
}

/* Whether a type variable's name needs no leading apostrophe: a letter, and perhaps digits. */
static inline bool tide_ir_is_short_variable(const char *name, size_t length)
{
    return length > 0 && strspn(name + 1, "0123456789") >= length - 1;
}

/* The dtype, shape and device that a tensor in an attribute of `node` has unless the text gives others. */
static inline const tide_ir_tensor_detail *tide_ir_implied_detail(const tide_ir_node *node)
{
    if (!node || !tide_ir_is(node, "prim::Constant") || node->outputs.count != 1)
        return NULL;
    const tide_ir_type *type = node->outputs.items[0]->type;
    return type->kind == TIDE_IR_COMPLETE_TENSOR ? type->tensor : NULL;
}

/* Numbers have a point whatever the host's locale. glibc hands out "C" without allocating. */
static inline locale_t tide_ir_enter_plain_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static inline void tide_ir_leave_plain_locale(locale_t previous)
{
    freelocale(uselocale(previous));
}

/* The text for a file. Its tensors are only numbered, and `*blocks` becomes a list of them, which
 * the caller releases whatever this returns. */
tide_status tide_graph_export_text(char **out, tide_value *blocks, const tide_graph *graph);

/* `tensors` are those that the text numbers without defining them. `device`, unless it is NULL, replaces
 * that of every tensor type. */
tide_status tide_graph_parse_with(tide_graph **out, const char *text, size_t length, tide_tensors tensors,
                                  const tide_device *device);

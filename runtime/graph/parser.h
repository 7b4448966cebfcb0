/* What the parser of graphs shares with its table of labels. */
#pragma once

#include "graph/scanner.h"

/* What a label such as Tensor@1, Graph@0 or prim::FusionGroup_0 stands for. */
typedef struct definition {
    tide_graph *graph;
    tide_tensor *tensor;
    const char *place; /* of its first mention */
    bool is_defined;
} definition;

typedef struct missing_tensor {
    const tide_ir_node *node;
    size_t attribute, item, definition;
    const char *window; /* where it says that it is one, or NULL */
    int64_t offset;
    tide_ir_tensor_detail detail;
} missing_tensor;

typedef struct parser {
    tide_ir_scanner s;
    tide_tensors given;
    tide_ir_index labels; /* numbers the definitions */
    TIDE_IR_ARRAY(definition) definitions;
    TIDE_IR_ARRAY(missing_tensor) missing;
    TIDE_IR_ARRAY(const char *) scalars; /* of the host op in hand */
} parser;

/* The place of a label's definition, which is blank on its first mention. */
tide_status tide_ir_find_label(size_t *out, parser *p, const char *label);
tide_status tide_ir_find_graph(size_t *out, parser *p, int64_t number);
tide_status tide_ir_find_tensor(size_t *out, parser *p, int64_t number);

/* Once the whole text is read: fills in each mention, in `graph` and in the definitions. */
tide_status tide_ir_resolve_labels(parser *p, tide_graph *graph);
void tide_ir_release_labels(parser *p, bool has_failed);

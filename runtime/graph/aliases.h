/* Which values may share memory, and what happens to that memory: what a pass must know before it drops,
 * merges or precomputes a node. Every answer errs towards sharing and writing. */
#pragma once

#include "graph/store.h"

typedef struct tide_ir_alias_set {
    size_t parent; /* union-find */
    bool is_written, is_returned;
    bool is_outside; /* the caller or a host op can reach it, so it may overlap any other such set */
} tide_ir_alias_set;

typedef struct tide_ir_aliases {
    TIDE_IR_ARRAY(tide_ir_alias_set) sets; /* by each value's `unique` */
    bool writes_outside;
} tide_ir_aliases;

/* Lints the graph first. Free `aliases->sets.items`, which starts as NULL, whatever this returns. */
tide_status tide_ir_find_aliases(tide_ir_aliases *aliases, const tide_graph *graph);

bool tide_ir_any_written(tide_ir_aliases *aliases, const tide_ir_values *values);
bool tide_ir_any_returned(tide_ir_aliases *aliases, const tide_ir_values *values);

/* tide_ir_replace_uses, keeping the sets true. `replacement` may be newer than they are. */
tide_status tide_ir_substitute(tide_ir_aliases *aliases, tide_ir_value *value, tide_ir_value *replacement);

/* Whether giving its outputs is all that the node does, and the same inputs give the same outputs. A node
 * that tide does not know is not pure. */
bool tide_ir_is_pure(const tide_ir_node *node);

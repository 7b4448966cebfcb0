/* Graphs: programs of ops in SSA form. docs/graphs.md describes them for users.
 *
 * A graph owns its nodes, values and blocks. Read their fields freely, and change them only through these
 * functions, which check their arguments and keep the structure sound. What is destroyed stays readable,
 * empty and marked, until the graph goes, so no pointer dangles while the graph is retained. A graph belongs
 * to one thread at a time.
 *
 * The kinds of node:
 *   tide::NAME           A registry op, by its schema's name; tide::NAME_ is the in-place twin, whose output
 *                        is its first input. One input per parameter, though trailing ones with defaults may
 *                        be left out; one output per result, typed None where the op gave none, or one
 *                        Tensor[]. The first overload that the inputs' types fit is meant, unless the string
 *                        attribute `overload` holds an op's id.
 *   prim::Constant       Its attribute `value`, read as its output's type says; None has no attribute.
 *                        Constants are as a Lua user writes them: dims and positions count from 1, and
 *                        dtypes, devices and choices are names. A Generator of None is the caller's.
 *   prim::ListConstruct  Its inputs as one list. prim::ListUnpack is the reverse.
 *   prim::If             (condition) -> results. Two blocks, then and else, without inputs. A condition is a
 *                        bool or a tensor of one element.
 *   prim::Loop           (most trips, condition, carried...) -> carried..., with one block:
 *                        (trip, from 1, carried...) -> (condition, carried...).
 *   prim::LuaOp          Calls the host: see tide_ir_host_op. prim::IgnoredLuaOp is one that was saved
 *                        without its function, and fails if it is run.
 *   prim::FusionGroup    Runs its graph attribute `Subgraph`, which takes and gives what the node does.
 * Blocks may use the values of the blocks around them. */
#pragma once

#include "tide/autograd.h"
#include "tide/graph_types.h"
#include "tide/op.h"

TIDE_BEGIN_API

enum {
    TIDE_IR_MAX_NESTING = 64,    /* blocks within blocks */
    TIDE_IR_MAX_ARITY = 1000000, /* inputs, outputs or blocks of one node */
};

typedef struct tide_graph tide_graph;
typedef struct tide_ir_block tide_ir_block;
typedef struct tide_ir_node tide_ir_node;
typedef struct tide_ir_value tide_ir_value;

#define TIDE_IR_ARRAY(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }

typedef TIDE_IR_ARRAY(tide_ir_value *) tide_ir_values;

typedef struct tide_ir_use {
    tide_ir_node *user;
    size_t offset; /* among its inputs */
} tide_ir_use;

struct tide_ir_value {
    tide_ir_node *node;
    size_t offset;    /* among its outputs */
    size_t unique;    /* below the graph's `value_count`, so it can index an array */
    const char *name; /* or NULL */
    int64_t number;   /* also its own; it stands for a missing name, and survives copying and parsing */
    const tide_ir_type *type;
    TIDE_IR_ARRAY(tide_ir_use) uses;
    bool is_destroyed;
};

typedef enum tide_ir_attribute_kind {
    TIDE_IR_ATTRIBUTE_FLOAT,
    TIDE_IR_ATTRIBUTE_INT,
    TIDE_IR_ATTRIBUTE_STRING,
    TIDE_IR_ATTRIBUTE_TENSOR,
    TIDE_IR_ATTRIBUTE_GRAPH,
} tide_ir_attribute_kind;

typedef struct tide_ir_string {
    const char *bytes; /* in a node, a zero follows them */
    size_t length;
} tide_ir_string;

typedef struct tide_ir_attribute {
    const char *name;
    tide_ir_attribute_kind kind;
    bool is_list;
    size_t count; /* 1 unless it is a list */
    union {
        const void *items;
        const double *floats;
        const int64_t *ints;
        const tide_ir_string *strings;
        tide_tensor *const *tensors; /* NULL for one that a parsed text left out */
        tide_graph *const *graphs;
    };
} tide_ir_attribute;

/* What a prim::LuaOp calls. */
typedef struct tide_ir_host_op {
    const char *name;
    const char *cconv;          /* a letter per argument: c for the next scalar, d for the next input */
    const char *const *scalars; /* as text; the values themselves are the callback's business */
    size_t scalar_count;
    /* Run it as call(context, outputs, inputs, {0}). It is all zeros in a graph that was parsed. */
    tide_callback callback;
    int references;
} tide_ir_host_op;

struct tide_ir_node {
    tide_graph *graph;
    const char *kind;
    tide_ir_block *block;      /* NULL while it is detached */
    tide_ir_node *next, *prev; /* a ring through the block's `ret` */
    int64_t position;          /* increases along the block */
    tide_ir_values inputs, outputs;
    TIDE_IR_ARRAY(tide_ir_block *) blocks;
    TIDE_IR_ARRAY(tide_ir_attribute) attributes;
    const char *scope;    /* "Net/Sum", or "" */
    const char *location; /* "train.lua:42", or "" */
    tide_ir_host_op *host_op;
    bool ignore_on_export;
    bool is_destroyed;
};

struct tide_ir_block {
    tide_ir_node *owner; /* NULL for a graph's own block */
    tide_ir_node *param; /* prim::Param, whose outputs are the block's inputs; it is not in the ring */
    tide_ir_node *ret;   /* prim::Return, whose inputs are the block's outputs */
    bool is_destroyed;
};

struct tide_graph {
    tide_ir_block *block;
    tide_ir_node *insert_point;   /* tide_graph_insert puts nodes before it */
    const char *scope, *location; /* which new nodes get */
    size_t value_count;           /* ever made */
    uint64_t revision;            /* changes with every edit, though not with those of a subgraph */
    int references;
    struct tide_graph_store *store;
};

/* The body must not destroy or move `node`. */
#define TIDE_IR_EACH_NODE(node, block) \
    for (tide_ir_node *node = (block)->ret->next; node != (block)->ret; node = node->next)

/* Graphs -------------------------------------------------------------------------------------- */

tide_status tide_graph_new(tide_graph **out);
/* Returns `graph`. Both accept NULL. */
tide_graph *tide_graph_retain(tide_graph *graph);
void tide_graph_release(tide_graph *graph);

/* Shares tensors, subgraphs and host ops with `graph`, whose values must be defined before they are used. */
tide_status tide_graph_copy(tide_graph **out, const tide_graph *graph);

tide_status tide_graph_set_scope(tide_graph *graph, const char *scope);
tide_status tide_graph_set_location(tide_graph *graph, const char *location);
/* To append to a block, pass its `ret`. */
tide_status tide_graph_set_insert_point(tide_graph *graph, tide_ir_node *before);

/* A detached node, whose outputs are of type Tensor. `kind` is "namespace::name". */
tide_status tide_graph_create(tide_ir_node **out, tide_graph *graph, const char *kind,
                              tide_ir_value *const *inputs, size_t input_count, size_t output_count);
/* The same, at the insert point. */
tide_status tide_graph_insert(tide_ir_node **out, tide_graph *graph, const char *kind,
                              tide_ir_value *const *inputs, size_t input_count, size_t output_count);

/* A block's input, of type Tensor, and its output. */
tide_status tide_ir_block_add_input(tide_ir_value **out, tide_ir_block *block);
tide_status tide_ir_block_add_output(tide_ir_block *block, tide_ir_value *value);

/* Constants and ops, added at the insert point ------------------------------------------------ */

/* `value` is as a user writes it. A tensor is shared, not copied; a generator becomes None. */
tide_status tide_graph_insert_constant(tide_ir_value **out, tide_graph *graph, tide_value value);
/* The same for a value as tide_apply takes it for `param`. */
tide_status tide_graph_insert_argument(tide_ir_value **out, tide_graph *graph, const tide_param *param,
                                       tide_value argument);
/* A Tensor[] of `items`. */
tide_status tide_graph_insert_list(tide_ir_value **out, tide_graph *graph, tide_ir_value *const *items,
                                   size_t count);
/* A node that means exactly `op`, with an output for each result. */
tide_status tide_graph_insert_op(tide_ir_node **out, tide_graph *graph, const tide_op *op, bool in_place,
                                 tide_ir_value *const *inputs, size_t count);

/* What a prim::Constant gives, borrowed from it. */
tide_status tide_ir_constant(tide_value *out, const tide_ir_node *node);
/* Turns a value as a user writes it into what tide_apply takes for `param`. `dims` is room for a Dim[]. */
tide_status tide_ir_to_argument(tide_value *value, const tide_param *param, int64_t dims[TIDE_MAX_DIMS]);

/* Editing nodes. An `index` may be the count, to append; `out` may be NULL. ------------------- */

tide_status tide_ir_insert_input(tide_ir_node *node, size_t index, tide_ir_value *value);
tide_status tide_ir_replace_input(tide_ir_node *node, size_t index, tide_ir_value *value);
tide_status tide_ir_remove_input(tide_ir_node *node, size_t index);
tide_status tide_ir_insert_output(tide_ir_value **out, tide_ir_node *node, size_t index);
tide_status tide_ir_erase_output(tide_ir_node *node, size_t index);
tide_status tide_ir_add_block(tide_ir_block **out, tide_ir_node *node);
tide_status tide_ir_erase_block(tide_ir_node *node, size_t index);

/* These insert a detached node and move an attached one. They do not check what it depends on. */
tide_status tide_ir_place_before(tide_ir_node *node, tide_ir_node *anchor);
tide_status tide_ir_place_after(tide_ir_node *node, tide_ir_node *anchor);
/* Fails, changing nothing, if anything that it defines is used outside it. */
tide_status tide_ir_destroy(tide_ir_node *node);

/* Takes constant time within a block. A node is neither before nor after itself or its contents. */
bool tide_ir_is_before(const tide_ir_node *node, const tide_ir_node *other);

tide_status tide_ir_set_scope(tide_ir_node *node, const char *scope);
tide_status tide_ir_set_location(tide_ir_node *node, const char *location);

/* Copies `attribute`, retaining tensors and graphs. It replaces any of the same name. */
tide_status tide_ir_set_attribute(tide_ir_node *node, const tide_ir_attribute *attribute);
tide_status tide_ir_remove_attribute(tide_ir_node *node, const char *name);
/* NULL if there is none. Valid until the node's attributes change. */
const tide_ir_attribute *tide_ir_find_attribute(const tide_ir_node *node, const char *name);
/* The attribute `Subgraph`, or NULL. */
tide_graph *tide_ir_subgraph(const tide_ir_node *node);
/* Replaces all of the node's attributes. */
tide_status tide_ir_copy_attributes(tide_ir_node *node, const tide_ir_node *source);

/* Copies the texts. The callback is released once: with the last node that shares it, or now on failure. */
tide_status tide_ir_set_host_op(tide_ir_node *node, const tide_ir_host_op *op);
tide_status tide_ir_set_ignore_on_export(tide_ir_node *node, bool ignore);
/* Takes the scope, location, attributes and host op of a node of any graph. */
tide_status tide_ir_clone_from(tide_ir_node *node, const tide_ir_node *source);

/* Editing values ------------------------------------------------------------------------------ */

tide_status tide_ir_set_type(tide_ir_value *value, const tide_ir_type *type);
/* To the complete type of `tensor`, or to None for NULL. */
tide_status tide_ir_set_type_of(tide_ir_value *value, const tide_tensor *tensor);
/* NULL removes the name. A value that had this one becomes "name.1". */
tide_status tide_ir_set_name(tide_ir_value *value, const char *name);
tide_status tide_ir_replace_uses(tide_ir_value *value, tide_ir_value *replacement);

/* What a node means --------------------------------------------------------------------------- */

bool tide_ir_is(const tide_ir_node *node, const char *kind);
/* The registry op that a node means, or NULL. `in_place` may be NULL. */
const tide_op *tide_ir_op(const tide_ir_node *node, bool *in_place);
/* Whether the node's inputs fit `op`, whatever its kind. */
bool tide_ir_fits(const tide_ir_node *node, const tide_op *op);

/* Host ops, printing and raising. Writes to tensors do not count, and blocks are not searched. */
bool tide_ir_has_side_effects(const tide_ir_node *node);
bool tide_ir_is_nondeterministic(const tide_ir_node *node);

/* Whether `value` is defined before `user`, in its block or one around that. */
bool tide_ir_is_visible(const tide_ir_value *value, const tide_ir_node *user);

/* Checks the structure of the graph and its subgraphs. `strict` also checks that each node is of a kind
 * listed above, with the inputs, outputs and blocks that it needs. */
tide_status tide_graph_lint(const tide_graph *graph, bool strict);

/* Passes. Each lints the graph first, keeps its results, and counts the nodes that it removes. - */

tide_status tide_graph_eliminate_dead_code(size_t *removed, tide_graph *graph);
tide_status tide_graph_eliminate_common_subexpressions(size_t *removed, tide_graph *graph);
/* Takes constant tensors as they are now, except parameters and others that require a gradient. */
tide_status tide_graph_fold_constants(size_t *removed, tide_graph *graph);

/* Text and files. Release a text with free(). -------------------------------------------------- */

typedef enum tide_ir_weights {
    TIDE_IR_WEIGHTS_IF_FEW,
    TIDE_IR_WEIGHTS_ALWAYS,
    TIDE_IR_WEIGHTS_NEVER,
} tide_ir_weights;

typedef struct tide_ir_text_options {
    tide_ir_weights weights; /* when the elements of large tensors are written */
    bool locations;
} tide_ir_text_options;

tide_status tide_graph_text(char **out, const tide_graph *graph, tide_ir_text_options options);
tide_status tide_ir_node_text(char **out, const tide_ir_node *node);
tide_status tide_ir_type_text(char **out, const tide_ir_type *type);

/* A zero byte follows the text. A failure names its line and column. */
tide_status tide_graph_parse(tide_graph **out, const char *text, size_t length);
tide_status tide_ir_type_parse(const tide_ir_type **out, const char *text, size_t length);

/* The graph and its tensors in one file, as safely as tide_save and tide_load. Loading replaces every device
 * that the graph names by `device`. */
tide_status tide_graph_save(const tide_graph *graph, const char *path);
tide_status tide_graph_load(tide_graph **out, const char *path, tide_device device);

TIDE_END_API

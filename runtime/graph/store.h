/* What the files that build graphs share: a graph's memory, and the checks that guard every edit. */
#pragma once

#include <string.h>

#include "core/base.h"
#include "tide/graph.h"

/* Makes room in a TIDE_IR_ARRAY for `extra` more items. */
#define TIDE_IR_RESERVE(array, extra) \
    tide_ir_reserve(&(array).items, &(array).capacity, (array).count + (extra), sizeof *(array).items)

tide_status tide_ir_reserve(void *items_field, size_t *capacity, size_t count, size_t size);

/* After TIDE_IR_RESERVE. */
#define TIDE_IR_INSERT(array, index, item) \
    (memmove(&(array).items[(index) + 1], &(array).items[index], \
             ((array).count - (index)) * sizeof *(array).items), \
     (array).items[index] = (item), (array).count++)

#define TIDE_IR_REMOVE(array, index) \
    ((array).count--, memmove(&(array).items[index], &(array).items[(index) + 1], \
                              ((array).count - (index)) * sizeof *(array).items))

/* A graph keeps each of its kinds, names, scopes and locations once. */
typedef struct tide_ir_symbol {
    tide_ir_value *value; /* that has this name */
    size_t suffix;        /* the last that a value got on losing this name */
    char text[];
} tide_ir_symbol;

struct tide_graph_store {
    /* Everything that was ever made. A value's place is its `unique`. */
    TIDE_IR_ARRAY(tide_ir_node *) nodes;
    TIDE_IR_ARRAY(tide_ir_block *) blocks;
    tide_ir_values values;

    tide_ir_symbol **symbols; /* a hash table */
    size_t symbol_count, symbol_capacity;

    int64_t next_number;
    bool is_subgraph; /* or has ever been one */
    tide_graph *next_to_free;
    struct tide_ir_program *program; /* from its latest run: see graph/program.h */
};

/* Accepts NULL. */
void tide_ir_program_release(struct tide_ir_program *program);

tide_status tide_ir_intern(tide_ir_symbol **out, tide_graph *graph, const char *text);
tide_status tide_ir_intern_text(const char **out, tide_graph *graph, const char *text);

/* FNV-1a. Start from TIDE_IR_HASH_SEED. */
#define TIDE_IR_HASH_SEED UINT64_C(0xcbf29ce484222325)
uint64_t tide_ir_hash(uint64_t hash, const void *bytes, size_t count);

tide_status tide_ir_check_kind(const char *kind);

/* Blank, and not yet part of anything. */
tide_status tide_ir_new_node(tide_ir_node **out, tide_graph *graph, const char *kind);
tide_status tide_ir_new_block(tide_ir_block **out, tide_graph *graph, tide_ir_node *owner);
tide_status tide_ir_new_value(tide_ir_value **out, tide_ir_node *node);

/* These free what the object holds and mark it as destroyed, without telling its neighbours. */
void tide_ir_bury_node(tide_ir_node *node);
void tide_ir_bury_value(tide_ir_value *value);

void tide_ir_clear_attributes(tide_ir_node *node);
void tide_ir_release_host_op(tide_ir_host_op *op);

/* Fails if `node` is destroyed; otherwise notes an edit of its graph. */
tide_status tide_ir_begin_edit(tide_ir_node *node);

static inline bool tide_ir_is_block_end(const tide_ir_node *node)
{
    return node->block && (node == node->block->param || node == node->block->ret);
}

/* To a list of the leaf `item_kind`. */
tide_status tide_ir_set_list_type(tide_ir_value *value, tide_ir_type_kind item_kind);

/* The part of the registry that has the name in a node's kind. */
typedef struct tide_ir_overloads {
    size_t first, end;
    bool in_place;
} tide_ir_overloads;

tide_ir_overloads tide_ir_overloads_of(const tide_ir_node *node);

static inline size_t tide_ir_output_count(const tide_schema *schema, bool in_place)
{
    return in_place || schema->returns_list ? 1 : (size_t)schema->result_count;
}

typedef enum tide_ir_switch { TIDE_IR_ABSENT, TIDE_IR_OFF, TIDE_IR_MAY_BE_ON } tide_ir_switch;

/* What is known of an op's argument. It is off if it is sure to be false or None. */
tide_ir_switch tide_ir_switch_named(const tide_ir_node *node, const tide_schema *schema, const char *name);

/* What a strict lint adds for one node. */
tide_status tide_ir_check_meaning(const tide_ir_node *node);

/* Whether one int may stand for the list that `param` takes, as it may in Lua. */
static inline bool tide_ir_takes_lone_int(const tide_param *param)
{
    return param->type == TIDE_PARAM_DIMS || param->type == TIDE_PARAM_SIZE || param->length > 0;
}

/* Of the identifier that `text` starts with. With `dots`, it may hold dots and start with a digit. */
size_t tide_ir_identifier_length(const char *text, bool dots);

static inline bool tide_ir_is_identifier(const char *text, bool dots)
{
    return *text && text[tide_ir_identifier_length(text, dots)] == '\0';
}

/* Numbers distinct pointers from 0, in the order of their arrival. Start from all zeros. */
typedef struct tide_ir_index {
    TIDE_IR_ARRAY(const void *) keys;
    size_t *slots; /* a hash table of 1 + number */
    size_t slot_count;
} tide_ir_index;

/* `number` may be NULL. */
tide_status tide_ir_index_add(size_t *number, tide_ir_index *index, const void *key);
void tide_ir_index_release(tide_ir_index *index);

/* Adds `graph` and every graph that its attributes lead to, without recursion. */
tide_status tide_graph_family(tide_ir_index *family, const tide_graph *graph);

/* Fails if the attribute has a graph that is `holder` or contains it. That may walk all of its family. */
tide_status tide_ir_check_may_hold(const tide_graph *holder, const tide_ir_attribute *attribute);

/* For making many graphs at once without such a walk for each attribute. The caller then checks them all
 * together, and clears their attributes if anything fails. */
tide_status tide_ir_set_attribute_allowing_cycle(tide_ir_node *node, const tide_ir_attribute *attribute);
tide_status tide_ir_check_no_cycle(tide_ir_index *family);

/* A graph made ready to run: ops are looked up, constants converted, and each value's last use is known. */
#pragma once

#include "graph/store.h"

typedef enum tide_ir_step_kind {
    TIDE_IR_STEP_UNKNOWN,
    TIDE_IR_STEP_OP,
    TIDE_IR_STEP_PACK,
    TIDE_IR_STEP_UNPACK,
    TIDE_IR_STEP_IF,
    TIDE_IR_STEP_LOOP,
    TIDE_IR_STEP_HOST_OP,
    TIDE_IR_STEP_SUBGRAPH,
    TIDE_IR_STEP_GUARD,
} tide_ir_step_kind;

/* A block's nodes, without those that do nothing at run time. */
typedef struct tide_ir_routine {
    const tide_ir_block *block;
    struct tide_ir_step *steps;
    size_t count;
} tide_ir_routine;

typedef struct tide_ir_step {
    tide_ir_step_kind kind;
    const tide_ir_node *node;
    bool sets_mode, no_grad;
    TIDE_IR_ARRAY(size_t) last_uses; /* the values to release afterwards */
    tide_ir_routine blocks[2];

    const tide_op *op;
    bool in_place;
    tide_value *args;   /* as tide_apply takes them, followed by room for their lists of dims */
    unsigned variables; /* bit i is set if argument i has to be filled in at run time */
} tide_ir_step;

/* It never changes. Arrays are indexed by a value's `unique`. */
typedef struct tide_ir_program {
    int references;
    uint64_t revision; /* of the original */
    tide_graph *graph; /* a copy that nobody else sees */
    tide_ir_routine main;
    bool *is_constant;
    tide_value *constants;
    tide_ir_values tensor_constants;
    const tide_ir_node *signature;
} tide_ir_program;

/* Borrowed from the graph, which keeps it until it is edited and asked again. */
tide_status tide_ir_program_of(tide_ir_program **out, tide_graph *graph);

/* Adds where `node` came from to the message of a failed `status`, which it returns. */
tide_status tide_ir_blame(tide_status status, const tide_ir_node *node);

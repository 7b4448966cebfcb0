/* Tracing: what trace_scopes.c, trace_values.c and trace_ops.c share. lua/tide/jit/trace.lua drives them.
 *
 * A trace follows handles, not tensors. `x:float()` may give x's own tensor now and a copy when the graph
 * runs, but it always gives a new handle. A value has a complete type if the inputs' shapes decide it, and is
 * a plain Tensor if it may differ from run to run. */
#pragma once

#include "graph.h"

/* A userdata. Its user values are the graph's handle, and a weak table from handles to their values. */
typedef struct tide_lua_tracer {
    tide_graph *graph;
    uint32_t serial;   /* the state's `trace_count` when it began */
    tide_text open_op; /* where an op was called that has not returned, or empty */
    lua_Integer outer_grad_choice;
} tide_lua_tracer;

enum { TIDE_TRACER_GRAPH = 1, TIDE_TRACER_VALUES };

typedef enum tide_trace_phase {
    TIDE_TRACE_RECORDING,
    TIDE_TRACE_IN_LUA_OP, /* a function runs that the graph will call */
    TIDE_TRACE_PAUSED,    /* something runs that has been recorded already */
} tide_trace_phase;

/* Pushes the tracer that covers the running coroutine and returns it, if it is in that phase. */
tide_lua_tracer *tide_lua_push_tracer(lua_State *L, tide_trace_phase phase);
/* Raises instead of returning NULL. */
tide_lua_tracer *tide_lua_push_recording_tracer(lua_State *L);

/* `tracer` is a place on the stack in these. */

/* What the handle at `index` stands for. One from before the trace becomes a constant. */
tide_ir_value *tide_lua_traced_value(lua_State *L, int tracer, int index);
void tide_lua_bind_handle(lua_State *L, int tracer, int index, tide_ir_value *value);
/* Gives the nodes that are made next the caller's line and module. */
void tide_lua_locate_nodes(lua_State *L, const tide_lua_tracer *tracer);
/* Gives `node` the attribute no_grad, if the traced code has chosen a mode. */
void tide_lua_fix_grad_mode(lua_State *L, const tide_lua_tracer *tracer, tide_ir_node *node);

/* One call of an op, whose arguments are in stack slots 1 to `count`. */
typedef struct tide_lua_recording {
    int count;
    const tide_op *op; /* NULL if the call is not being recorded */
    bool in_place, has_variable_shapes;
    int tracer;
    tide_modes modes;
    uint64_t value_reads;
    tide_ir_value *inputs[TIDE_MAX_ARGS];
} tide_lua_recording;

/* Before the call, which will take the first of `overloads` that fits. Leaves values on the stack. */
void tide_lua_begin_recording(tide_lua_recording *recording, lua_State *L, const tide_op *const *overloads,
                              int overload_count);
/* After it, with its results on top of the stack. */
void tide_lua_finish_recording(const tide_lua_recording *recording, lua_State *L, int result_count);

/* What the files of the Lua binding share.
 *
 * Two rules keep a Lua error or a finaliser from leaking or dangling anything:
 *   - Make the userdata that will own a result before calling the runtime.
 *   - Anything that allocates in Lua may run finalisers, which may close any handle or change any
 *     tensor. So borrow tensors after the last allocation, and look them up again after the next. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "collector.h"
#include "tide/module.h"
#include "tide/op.h"

/* One for each Lua state. */
typedef struct tide_lua {
    tide_generator generator; /* the state's own, so that states do not disturb each other's draws */
    tide_collector collector;
    struct mode_scope *scopes;       /* open, the newest first */
    struct mode_scope *compilations; /* likewise */
    struct mode_scope *autocasts;    /* likewise */
    struct trace_scope *traces;      /* likewise */
    uint32_t trace_count;            /* ever begun */
    lua_Integer choice_count;        /* see tide_lua_grad_choice */
    char dropped_scope_at[128];      /* where one was made that nobody closed, or empty */
    bool detects_anomalies, is_profiled;
    tide_text origin; /* what tide_modes.origin points to */
    struct callback_table *callbacks;
    lua_CFunction ipairs_step;
} tide_lua;

/* Every C function of the binding has these upvalues first. */
enum { TIDE_UPVALUE_CONTEXT = 1, TIDE_UPVALUE_TENSOR_METATABLE, TIDE_UPVALUES = 2 };

static inline tide_lua *tide_lua_context(lua_State *L)
{
    return lua_touserdata(L, lua_upvalueindex(TIDE_UPVALUE_CONTEXT));
}

/* lua_pushcclosure, with the shared upvalues before the `extra` values on top of the stack. */
void tide_lua_push_function(lua_State *L, lua_CFunction function, int extra);
/* luaL_setfuncs with the shared upvalues, into the table on top of the stack. */
void tide_lua_set_functions(lua_State *L, const luaL_Reg *functions);
/* Registers a metatable for luaL_setmetatable and luaL_testudata, hidden from getmetatable, and
 * leaves it on the stack. */
void tide_lua_new_class(lua_State *L, const char *name, const luaL_Reg *metamethods);
/* Pushes a zeroed userdata of such a class, to own what the runtime is about to make. */
void *tide_lua_new_owner(lua_State *L, const char *class_name, size_t size);

/* Pushes a new table with that `__mode`. */
void tide_lua_new_weak_table(lua_State *L, const char *mode);

static inline void tide_lua_push_integers(lua_State *L, const int64_t *items, int count)
{
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushinteger(L, items[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

/* Each part adds its functions to the table at index 1, which becomes the module tide.core. Index 2
 * is core.Tensor, the table of tensor methods. */
int tide_lua_open_autograd(lua_State *L);
int tide_lua_open_callbacks(lua_State *L);
int tide_lua_open_compile(lua_State *L);
int tide_lua_open_cuda(lua_State *L);
int tide_lua_open_errors(lua_State *L);
int tide_lua_open_files(lua_State *L);
int tide_lua_open_generator(lua_State *L);
int tide_lua_open_global(lua_State *L);
int tide_lua_open_graph_attributes(lua_State *L);
int tide_lua_open_graph_handles(lua_State *L);
int tide_lua_open_graph_nodes(lua_State *L);
int tide_lua_open_graph_run(lua_State *L);
int tide_lua_open_graph_types(lua_State *L);
int tide_lua_open_graphs(lua_State *L);
int tide_lua_open_handles(lua_State *L);
int tide_lua_open_hooks(lua_State *L);
int tide_lua_open_host(lua_State *L);
int tide_lua_open_images(lua_State *L);
int tide_lua_open_loader(lua_State *L);
int tide_lua_open_modes(lua_State *L);
int tide_lua_open_module(lua_State *L);
int tide_lua_open_ops(lua_State *L);
int tide_lua_open_process(lua_State *L);
int tide_lua_open_profiler(lua_State *L);
int tide_lua_open_record_file(lua_State *L);
int tide_lua_open_record_writer(lua_State *L);
int tide_lua_open_records(lua_State *L);
int tide_lua_open_registry(lua_State *L);
int tide_lua_open_storage(lua_State *L);
int tide_lua_open_tensor(lua_State *L);
int tide_lua_open_tensor_buffer(lua_State *L);
int tide_lua_open_text(lua_State *L);
int tide_lua_open_trace_scopes(lua_State *L);
int tide_lua_open_trace_values(lua_State *L);
int tide_lua_open_values(lua_State *L);

/* Errors (errors.c) ---------------------------------------------------------------------------- */

/* Raises printf's text at the nearest line that is not tide's own. */
_Noreturn void tide_lua_raise(lua_State *L, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Raises the runtime's message unless `status` is TIDE_OK. */
static inline void tide_lua_check(lua_State *L, tide_status status)
{
    if (status != TIDE_OK)
        tide_lua_raise(L, "%s", tide_error_message());
}

/* Starts the message of a failed `status` with the name of what the user called. */
static inline tide_status tide_lua_blame(const char *name, tide_status status)
{
    return status == TIDE_OK ? status : TIDE_FAIL(status, "%s: %s", name, tide_error_message());
}

/* Like tide_lua_check, but the first time that memory runs out it collects and returns true:
 *     bool collected = false;
 *     do status = ...borrow the tensors and call...; while (tide_lua_retry(L, status, &collected)); */
bool tide_lua_retry(lua_State *L, tide_status status, bool *collected);

/* That loop around one expression, which must borrow its tensors anew each time. */
#define TIDE_WITH_RETRY(L, call) \
    for (bool collected = false; tide_lua_retry(L, call, &collected);) \
    continue

/* "file:line" of the nearest caller that is not tide's own, or an empty text. */
tide_text tide_lua_caller(lua_State *L);

/* The value at `index`, for messages: `the string "x"`, `2.5`, `a table`. Allocates nothing. */
tide_text tide_lua_describe(lua_State *L, int index);

/* Finds the known name that a wrong one is closest to. Start from {wrong}. */
typedef struct tide_suggestion {
    const char *wrong, *best;
    size_t distance;
} tide_suggestion;

void tide_suggestion_consider(tide_suggestion *suggestion, const char *known);
/* Considers the string keys of a table. */
void tide_suggestion_consider_keys(tide_suggestion *suggestion, lua_State *L, int index);
/* "\n  hint: did you mean ...?", or an empty text if nothing was close. */
tide_text tide_suggestion_hint(const tide_suggestion *suggestion);

/* Traces (trace_scopes.c, trace_values.c). Outside one these do nothing. ------------------------ */

bool tide_lua_is_recording(lua_State *L);
/* Raises "a trace cannot record WHAT" while one is being recorded. */
void tide_lua_refuse_in_trace(lua_State *L, const char *what);
/* Whether the trace has met the handle at `index`. */
bool tide_lua_is_traced(lua_State *L, int index);
/* Raises if a Lua op is being traced, and has the handle at `index` by other means than its arguments. */
void tide_lua_check_lua_op_may_use(lua_State *L, int index);
/* Records the new handle at `index`, whose elements came from Lua's own values. */
void tide_lua_trace_literal(lua_State *L, int index);
/* That of the innermost branch that is traced without being taken, or NULL. */
tide_journal *tide_lua_journal(lua_State *L);

/* Each includes those before it. A tensor's kind is its dtype, its rank, and how it is sparse. */
typedef enum tide_lua_fact { TIDE_FACT_KIND, TIDE_FACT_SIZES, TIDE_FACT_STRIDES } tide_lua_fact;

/* Lua is about to learn this of the handle at `index`, so the graph must fail where it does not hold. */
void tide_lua_guard_fact(lua_State *L, int index, tide_lua_fact fact);

/* Ops (ops.c) ---------------------------------------------------------------------------------- */

/* Pushes the function for one overload. */
void tide_lua_push_op(lua_State *L, const char *id);

/* Tensor handles (handles.c) ------------------------------------------------------------------- */

/* Borrows the tensor at `index`; NULL for any other value, and for a closed handle. */
tide_tensor *tide_lua_to_tensor(lua_State *L, int index);
/* Raises instead of returning NULL. `what` starts the message: "item: the argument". It also raises
 * under a trace, which cannot see what the caller does with the tensor. */
tide_tensor *tide_lua_check_tensor(lua_State *L, int index, const char *what);
/* True for closed handles too. */
bool tide_lua_is_handle(lua_State *L, int index);

/* Pushes an empty handle and returns the slot for the reference that it will own. */
tide_tensor **tide_lua_new_handle(lua_State *L, tide_lua *context);

/* The same, but it raises under a trace, which cannot see where the tensor comes from. */
tide_tensor **tide_lua_new_tensor(lua_State *L);
/* The place for another tensor in the closed handle at `index`; NULL for any other value. */
tide_tensor **tide_lua_reopen_handle(lua_State *L, int index);
/* The state's `trace_count` when the handle was made. */
uint32_t tide_lua_handle_birth(lua_State *L, int index);
/* Drops the handle's reference now, unless it is pinned. */
void tide_lua_close_tensor(lua_State *L, int index);
/* Makes closing the handle do nothing, because a module hands the same one to all who ask. */
void tide_lua_pin_tensor(lua_State *L, int index);

/* Notes that the handle at `index` keeps the hook that belongs at `reference` in the registry (hooks.c). */
void tide_lua_note_kept_hook(lua_State *L, int index, int reference);
/* Puts that hook back. Runs no finaliser and cannot raise, but fails if the stack cannot grow. */
bool tide_lua_return_hook(lua_State *L, int index, int reference);

/* Pushes an owner for any number of results, which releases those that are not taken from it. */
tide_results *tide_lua_new_results(lua_State *L);
/* Pushes a handle that takes over the reference in an owner's `slot`, or nil for NULL. */
void tide_lua_take_tensor(lua_State *L, tide_tensor **slot);
/* The same for a list, as an array. */
void tide_lua_take_list(lua_State *L, tide_tensors list);

/* Generators (generator.c) --------------------------------------------------------------------- */

/* Borrows the generator at `index`; NULL for any other value. */
tide_generator *tide_lua_to_generator(lua_State *L, int index);

/* Modes (modes.c) ------------------------------------------------------------------------------ */

/* The modes that cover the running coroutine. Allocates nothing, but may raise. */
tide_modes tide_lua_modes(lua_State *L);

/* Whether `owner` is the running coroutine, or is waiting for it. */
bool tide_lua_covers(lua_State *L, lua_State *owner);
/* Numbers the call that decided whether gradients are now recorded, or is 0. `no_grad` may be NULL. */
lua_Integer tide_lua_grad_choice(lua_State *L, bool *no_grad);

/* If not, calls may go straight to the runtime. */
static inline bool tide_lua_has_modes(const tide_lua *context)
{
    return context->scopes || context->traces || context->is_profiled || context->compilations ||
           context->autocasts || context->dropped_scope_at[0] || context->detects_anomalies;
}

/* Evaluates `call`, which must not raise, under those modes, and gives its status. */
#define TIDE_IN_LUA_MODES(L, call) \
    __extension__({ \
        tide_modes host_modes = tide_set_modes(tide_lua_modes(L)); \
        tide_status call_status = (call); \
        tide_set_modes(host_modes); \
        call_status; \
    })

/* Compilers (compile.c) ------------------------------------------------------------------------ */

typedef struct tide_lua_compiler {
    tide_compiler *compiler; /* NULL once finalised */
    size_t bytes_in_use;     /* the most of its results that a full collection has left */
    size_t bytes_left;       /* what the latest collection of either kind left to its queue */
} tide_lua_compiler;

tide_lua_compiler *tide_lua_check_compiler(lua_State *L, int index);
/* That of the outermost compiled function that is running, or NULL. */
tide_lua_compiler *tide_lua_active_compiler(lua_State *L);

/* These collect garbage, so nothing may be borrowed. `blamed` starts the message of an error, and may be
 * empty. */
void tide_lua_flush(lua_State *L, tide_lua_compiler *own, const char *blamed);
/* Follows each op, so that a kernel's refusal is raised at the line that called it. */
void tide_lua_flush_if_due(lua_State *L, const char *blamed);
/* Precedes reading the value at `index`. The runtime would flush anyway, but with the garbage still
 * referenced. */
void tide_lua_flush_for(lua_State *L, int index);

/* Modules (module.c, module_path.c) ------------------------------------------------------------ */

/* Borrows the module at `index`; NULL for any other value. */
tide_module *tide_lua_to_module(lua_State *L, int index);
/* Whether the module that last registered the handle at `index` still has it. Needs two free stack slots. */
bool tide_lua_is_member(lua_State *L, int index);

/* "\n  in features.3 (Linear)" while a nested module's method runs, or else an empty text. Needs one
 * free stack slot. */
tide_text tide_lua_module_path(lua_State *L);
/* Likewise "Net/features/3", from the class of the outermost module that is running. */
tide_text tide_lua_module_scope(lua_State *L);

/* Subscripts (subscript.c): x[key] and x[key] = value, with the arguments of the metamethods ----- */

int tide_lua_subscript_get(lua_State *L);
int tide_lua_subscript_set(lua_State *L);

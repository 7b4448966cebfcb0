/* The userdata through which Lua owns tensors. */
#include "callbacks.h"

/* Its address marks a handle, which is quicker to test than a metatable. */
static const char handle_tag;

typedef struct handle {
    const char *tag;
    tide_tensor *tensor;       /* NULL once closed */
    tide_collector *collector; /* that counts it; NULL once finalised */
    bool is_pinned : 1;
    unsigned kept_hook : 31; /* its reference, or 0 */
    uint32_t birth;
} handle;

static handle *to_handle(lua_State *L, int index)
{
    handle *h = lua_touserdata(L, index);
    return h && lua_rawlen(L, index) == sizeof *h && h->tag == &handle_tag ? h : NULL;
}

bool tide_lua_is_handle(lua_State *L, int index)
{
    return to_handle(L, index) != NULL;
}

tide_tensor *tide_lua_to_tensor(lua_State *L, int index)
{
    handle *h = to_handle(L, index);
    if (h && h->kept_hook && h->tensor) {
        if (!tide_lua_return_hook(L, index, h->kept_hook))
            return NULL;
        h->kept_hook = 0;
    }
    return h ? h->tensor : NULL;
}

void tide_lua_note_kept_hook(lua_State *L, int index, int reference)
{
    handle *h = to_handle(L, index);
    if (h)
        h->kept_hook = (unsigned)reference;
}

tide_tensor *tide_lua_check_tensor(lua_State *L, int index, const char *what)
{
    tide_tensor *tensor = tide_lua_to_tensor(L, index);
    if (!tensor)
        tide_lua_raise(L, "%s must be a tensor, not %s", what, tide_lua_describe(L, index).text);
    if (tide_lua_context(L)->traces) {
        tide_lua_refuse_in_trace(L, "this use of a tensor, which is not an op");
        tide_lua_check_lua_op_may_use(L, index);
    }
    return tensor;
}

uint32_t tide_lua_handle_birth(lua_State *L, int index)
{
    const handle *h = to_handle(L, index);
    return h ? h->birth : 0;
}

static tide_tensor **push_handle(lua_State *L, tide_lua *context)
{
    tide_collector *collector = &context->collector;
    handle *h = lua_newuserdatauv(L, sizeof *h, 0);
    *h = (handle){.tag = &handle_tag, .collector = collector, .birth = context->trace_count};
    lua_pushvalue(L, lua_upvalueindex(TIDE_UPVALUE_TENSOR_METATABLE));
    lua_setmetatable(L, -2);
    collector->handles++;
    return &h->tensor;
}

tide_tensor **tide_lua_new_handle(lua_State *L, tide_lua *context)
{
    tide_collector_check(&context->collector, L);
    return push_handle(L, context);
}

tide_tensor **tide_lua_new_tensor(lua_State *L)
{
    tide_lua_refuse_in_trace(L, "this way of making a tensor, which is not an op");
    return tide_lua_new_handle(L, tide_lua_context(L));
}

tide_tensor **tide_lua_reopen_handle(lua_State *L, int index)
{
    handle *h = to_handle(L, index);
    return h && !h->tensor && h->collector ? &h->tensor : NULL;
}

static void drop(handle *h)
{
    tide_tensor_release(h->tensor);
    h->tensor = NULL;
}

void tide_lua_close_tensor(lua_State *L, int index)
{
    handle *h = to_handle(L, index);
    if (h && !h->is_pinned)
        drop(h);
}

void tide_lua_pin_tensor(lua_State *L, int index)
{
    handle *h = to_handle(L, index);
    if (h)
        h->is_pinned = true;
}

static int close_handle(lua_State *L)
{
    tide_lua_close_tensor(L, 1);
    return 0;
}

static int collect_handle(lua_State *L)
{
    handle *h = to_handle(L, 1);
    if (h && h->collector) {
        drop(h);
        h->collector->handles--;
        h->collector = NULL;
        tide_lua_forget_callbacks(L);
    }
    return 0;
}

static int is_same_tensor(lua_State *L)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, 1);
    lua_pushboolean(L, tensor && tensor == tide_lua_to_tensor(L, 2));
    return 1;
}

static int is_tensor(lua_State *L)
{
    lua_pushboolean(L, tide_lua_is_handle(L, 1));
    return 1;
}

/* Several results ------------------------------------------------------------------------------ */

static const char results_class[] = "tide.results";

tide_results *tide_lua_new_results(lua_State *L)
{
    tide_collector_check(&tide_lua_context(L)->collector, L);
    tide_results *results = lua_newuserdatauv(L, sizeof *results, 0);
    *results = (tide_results){0};
    luaL_setmetatable(L, results_class);
    return results;
}

static int collect_results(lua_State *L)
{
    tide_results_release(luaL_checkudata(L, 1, results_class));
    return 0;
}

static void take_without_collecting(lua_State *L, tide_tensor **slot)
{
    if (!*slot) {
        lua_pushnil(L);
        return;
    }
    tide_tensor **owner = push_handle(L, tide_lua_context(L));
    *owner = *slot;
    *slot = NULL;
}

void tide_lua_take_tensor(lua_State *L, tide_tensor **slot)
{
    tide_collector_check(&tide_lua_context(L)->collector, L);
    take_without_collecting(L, slot);
}

/* The list's memory is allocated already. A collection now would only age the call's arguments, which are
 * often about to die, until none but a full one could free them. */
void tide_lua_take_list(lua_State *L, tide_tensors list)
{
    lua_newtable(L);
    for (size_t i = 0; i < list.count; i++) {
        take_without_collecting(L, &list.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

int tide_lua_open_handles(lua_State *L)
{
    lua_settop(L, 1);
    tide_lua_set_functions(L, (luaL_Reg[]){{"is_tensor", is_tensor}, {"close", close_handle}, {0}});
    tide_lua_new_class(L, results_class, (luaL_Reg[]){{"__gc", collect_results}, {0}});

    lua_pushvalue(L, lua_upvalueindex(TIDE_UPVALUE_TENSOR_METATABLE));
    tide_lua_set_functions(
        L, (luaL_Reg[]){{"__gc", collect_handle}, {"__close", close_handle}, {"__eq", is_same_tensor}, {0}});
    lua_pushliteral(L, "tide.Tensor");
    lua_setfield(L, -2, "__name");
    lua_pushliteral(L, "tide.Tensor");
    lua_setfield(L, -2, "__metatable");
    lua_setfield(L, 1, "tensor_metatable");
    return 0;
}

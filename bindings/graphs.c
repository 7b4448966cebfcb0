/* Whole graphs: making, checking, passes, text and files. */
#include <stdlib.h>

#include "arguments.h"
#include "graph.h"

static const char text_class[] = "tide.jit.text";

static int release_text(lua_State *L)
{
    char **slot = luaL_checkudata(L, 1, text_class);
    free(*slot);
    *slot = NULL;
    return 0;
}

char **tide_lua_new_text(lua_State *L)
{
    char **slot = tide_lua_new_owner(L, text_class, sizeof *slot);
    lua_toclose(L, -1);
    return slot;
}

int tide_lua_take_text(lua_State *L, char **slot, tide_status status)
{
    tide_lua_check(L, status);
    lua_pushstring(L, *slot);
    return 1;
}

static int take_graph(lua_State *L, tide_graph **slot, tide_status status)
{
    tide_lua_check(L, status);
    tide_lua_take_graph(L, slot);
    return 1;
}

/* Building ------------------------------------------------------------------------------------- */

static int new_graph(lua_State *L)
{
    tide_lua_new_graph(L);
    return 1;
}

static int copy(lua_State *L)
{
    tide_graph **slot = tide_lua_new_graph_owner(L);
    return take_graph(L, slot, tide_graph_copy(slot, tide_lua_check_graph(L, 1)));
}

static int block(lua_State *L)
{
    tide_lua_push_block(L, tide_lua_check_graph(L, 1)->block);
    return 1;
}

static int insert_point(lua_State *L)
{
    tide_lua_push_node(L, tide_lua_check_graph(L, 1)->insert_point);
    return 1;
}

static int set_insert_point(lua_State *L)
{
    tide_graph *graph = tide_lua_check_graph(L, 1);
    tide_lua_check(L, tide_graph_set_insert_point(graph, tide_lua_check_node(L, 2)));
    return 0;
}

static int current_scope(lua_State *L)
{
    lua_pushstring(L, tide_lua_check_graph(L, 1)->scope);
    return 1;
}

static int set_current_scope(lua_State *L)
{
    tide_graph *graph = tide_lua_check_graph(L, 1);
    tide_lua_check(L, tide_graph_set_scope(graph, tide_lua_check_text(L, 2, "the scope")));
    return 0;
}

/* create(graph, kind, output count) gives a detached node that has the caller's line as its location. */
static int create(lua_State *L)
{
    tide_graph *graph = tide_lua_check_graph(L, 1);
    const char *kind = tide_lua_check_text(L, 2, "the kind");
    tide_ir_node *node;
    tide_lua_check(L, tide_graph_create(&node, graph, kind, NULL, 0, (size_t)luaL_checkinteger(L, 3)));
    tide_lua_check(L, tide_ir_set_location(node, tide_lua_caller(L).text));
    tide_lua_push_node(L, node);
    return 1;
}

/* insert_default(graph, op id, parameter's number) gives a constant. */
static int insert_default(lua_State *L)
{
    tide_graph *graph = tide_lua_check_graph(L, 1);
    const tide_op *op = tide_op_find(luaL_checkstring(L, 2));
    size_t offset = tide_lua_check_offset(L, 3, "parameter");
    luaL_argcheck(L, op && offset < (size_t)tide_op_schema(op)->param_count, 3, "no such parameter");
    const tide_param *param = &tide_op_schema(op)->params[offset];
    tide_ir_value *value;
    tide_lua_check(L, tide_graph_insert_argument(&value, graph, param, param->default_value));
    tide_lua_push_value(L, value);
    return 1;
}

/* Checking and passes -------------------------------------------------------------------------- */

/* lint(graph, strict) */
static int lint(lua_State *L)
{
    tide_lua_check(L,
                   tide_lua_blame("lint", tide_graph_lint(tide_lua_check_graph(L, 1), lua_toboolean(L, 2))));
    return 0;
}

static int run_pass(lua_State *L, tide_status (*pass)(size_t *removed, tide_graph *graph))
{
    size_t removed;
    tide_lua_check(L, pass(&removed, tide_lua_check_graph(L, 1)));
    lua_pushinteger(L, (lua_Integer)removed);
    return 1;
}

static int eliminate_dead_code(lua_State *L)
{
    return run_pass(L, tide_graph_eliminate_dead_code);
}

static int eliminate_common_subexpressions(lua_State *L)
{
    return run_pass(L, tide_graph_eliminate_common_subexpressions);
}

static int fold_constants(lua_State *L)
{
    return run_pass(L, tide_graph_fold_constants);
}

/* Text and files ------------------------------------------------------------------------------- */

/* text(graph, weights: true, false or nil, locations) */
static int text(lua_State *L)
{
    const tide_graph *graph = tide_lua_check_graph(L, 1);
    tide_ir_text_options options = {.locations = lua_toboolean(L, 3)};
    if (!lua_isnoneornil(L, 2))
        options.weights = lua_toboolean(L, 2) ? TIDE_IR_WEIGHTS_ALWAYS : TIDE_IR_WEIGHTS_NEVER;
    char **slot = tide_lua_new_text(L);
    return tide_lua_take_text(L, slot, tide_graph_text(slot, graph, options));
}

static int parse(lua_State *L)
{
    size_t length;
    const char *source = luaL_checklstring(L, 1, &length);
    tide_graph **slot = tide_lua_new_graph_owner(L);
    return take_graph(L, slot, tide_lua_blame("parse", tide_graph_parse(slot, source, length)));
}

/* save(graph, path) */
static int save(lua_State *L)
{
    const char *path = tide_lua_check_text(L, 2, "save: the path");
    TIDE_WITH_RETRY(L, tide_lua_blame("save", tide_graph_save(tide_lua_check_graph(L, 1), path)));
    return 0;
}

/* load(path, device) */
static int load(lua_State *L)
{
    const char *path = tide_lua_check_text(L, 1, "load: the path");
    tide_device device;
    const char *device_name = tide_lua_check_text(L, 2, "load: the device");
    tide_lua_check(L, tide_lua_blame("load", tide_device_parse(&device, device_name)));
    tide_collector_check(&tide_lua_context(L)->collector, L);
    tide_graph **slot = tide_lua_new_graph_owner(L);
    TIDE_WITH_RETRY(L, tide_graph_load(slot, path, device));
    return take_graph(L, slot, TIDE_OK);
}

int tide_lua_open_graphs(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"copy", copy},
        {"block", block},
        {"insert_point", insert_point},
        {"current_scope", current_scope},
        {"set_current_scope", set_current_scope},
        {0},
    };
    static const luaL_Reg functions[] = {
        {"new_graph", new_graph},
        {"set_insert_point", set_insert_point},
        {"create", create},
        {"insert_default", insert_default},
        {"lint", lint},
        {"eliminate_dead_code", eliminate_dead_code},
        {"eliminate_common_subexpressions", eliminate_common_subexpressions},
        {"fold_constants", fold_constants},
        {"text", text},
        {"parse", parse},
        {"save", save},
        {"load", load},
        {0},
    };
    tide_lua_new_class(L, text_class, (luaL_Reg[]){{"__close", release_text}, {"__gc", release_text}, {0}});
    tide_lua_add_methods(L, "Graph", methods);
    tide_lua_add_methods(L, "ir", functions);
    return 0;
}

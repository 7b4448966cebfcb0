/* The methods of nodes, values and blocks that reach the runtime. */
#include "arguments.h"
#include "graph.h"

size_t tide_lua_check_offset(lua_State *L, int index, const char *what)
{
    int64_t place;
    if (!tide_lua_to_integer(&place, L, index) || place < 1)
        tide_lua_raise(L, "there is no %s numbered %s\n  they count from 1", what,
                       tide_lua_describe(L, index).text);
    return (size_t)place - 1;
}

static int push_self(lua_State *L, tide_status status)
{
    tide_lua_check(L, status);
    lua_settop(L, 1);
    return 1;
}

/* A method that pushes `expression`, in which `self` is its object. */
#define GETTER(sort, name, push, expression) \
    static int sort##_##name(lua_State *L) \
    { \
        const tide_ir_##sort *self = tide_lua_check_##sort(L, 1); \
        push(L, expression); \
        return 1; \
    }

/* A method that calls the runtime and returns its object. */
#define EDITOR(sort, name, call) \
    static int sort##_##name(lua_State *L) \
    { \
        tide_ir_##sort *self = tide_lua_check_##sort(L, 1); \
        return push_self(L, call); \
    }

/* Nodes ---------------------------------------------------------------------------------------- */

/* Each push may run a finaliser that edits the list, so nothing is read ahead. */
static void push_values(lua_State *L, const tide_ir_values *values)
{
    lua_newtable(L);
    for (size_t i = 0; i < values->count; i++) {
        tide_lua_push_value(L, values->items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

static void push_blocks(lua_State *L, const tide_ir_node *node)
{
    lua_newtable(L);
    for (size_t i = 0; i < node->blocks.count; i++) {
        tide_lua_push_block(L, node->blocks.items[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

/* The one whose number is argument 2, or else the only one. */
static tide_ir_value *pick(lua_State *L, const tide_ir_node *node, const tide_ir_values *values,
                           const char *what)
{
    bool wants_only = lua_isnoneornil(L, 2);
    if (wants_only && values->count != 1)
        tide_lua_raise(L, "the %s node has %zu %ss, not exactly one", node->kind, values->count, what);
    size_t offset = wants_only ? 0 : tide_lua_check_offset(L, 2, what);
    if (offset >= values->count)
        tide_lua_raise(L, "%s %zu is out of range: the %s node has %zu", what, offset + 1, node->kind,
                       values->count);
    return values->items[offset];
}

static const char *op_id(const tide_ir_node *node)
{
    const tide_op *op = tide_ir_op(node, NULL);
    return op ? tide_op_schema(op)->id : NULL;
}

static const tide_ir_node *sibling(lua_State *L, const tide_ir_node *node)
{
    const tide_ir_node *other = tide_lua_check_node(L, 2);
    if (other->graph != node->graph || !node->block || !other->block)
        tide_lua_raise(L, "only nodes that have been inserted into one graph have an order");
    return other;
}

static bool is_param(const tide_ir_node *node)
{
    return node->block && node->block->param == node;
}

GETTER(node, kind, lua_pushstring, self->kind)
GETTER(node, owning_graph, tide_lua_push_graph, self->graph)
GETTER(node, owning_block, tide_lua_push_block, self->block)
GETTER(node, next, tide_lua_push_node, (is_param(self) ? self->block->ret : self)->next)
GETTER(node, prev, tide_lua_push_node, self->prev)
GETTER(node, inputs, push_values, &self->inputs)
GETTER(node, outputs, push_values, &self->outputs)
GETTER(node, blocks, push_blocks, self)
GETTER(node, input, tide_lua_push_value, pick(L, self, &self->inputs, "input"))
GETTER(node, output, tide_lua_push_value, pick(L, self, &self->outputs, "output"))
GETTER(node, scope_name, lua_pushstring, self->scope)
GETTER(node, source_location, lua_pushstring, *self->location ? self->location : NULL)
GETTER(node, is_before, lua_pushboolean, tide_ir_is_before(self, sibling(L, self)))
GETTER(node, is_after, lua_pushboolean, tide_ir_is_before(sibling(L, self), self))
GETTER(node, has_side_effects, lua_pushboolean, tide_ir_has_side_effects(self))
GETTER(node, is_nondeterministic, lua_pushboolean, tide_ir_is_nondeterministic(self))
GETTER(node, input_count, lua_pushinteger, (lua_Integer)self->inputs.count)
GETTER(node, output_count, lua_pushinteger, (lua_Integer)self->outputs.count)
GETTER(node, op_id, lua_pushstring, op_id(self))

static tide_status place(lua_State *L, tide_ir_node *node, bool moves,
                         tide_status (*where)(tide_ir_node *, tide_ir_node *))
{
    TIDE_REQUIRE(moves == (node->block != NULL), "the %s node is %s", node->kind,
                 moves ? "detached, so insert it instead of moving it"
                       : "in a block already, so move it instead of inserting it");
    return where(node, tide_lua_check_node(L, 2));
}

EDITOR(node, insert_before, place(L, self, false, tide_ir_place_before))
EDITOR(node, insert_after, place(L, self, false, tide_ir_place_after))
EDITOR(node, move_before, place(L, self, true, tide_ir_place_before))
EDITOR(node, move_after, place(L, self, true, tide_ir_place_after))
EDITOR(node, remove_input, tide_ir_remove_input(self, tide_lua_check_offset(L, 2, "input")))
EDITOR(node, erase_output, tide_ir_erase_output(self, tide_lua_check_offset(L, 2, "output")))
EDITOR(node, erase_block, tide_ir_erase_block(self, tide_lua_check_offset(L, 2, "block")))
EDITOR(node, set_scope, tide_ir_set_scope(self, tide_lua_check_text(L, 2, "the scope")))
EDITOR(node, set_source_location, tide_ir_set_location(self, tide_lua_check_text(L, 2, "the location")))
EDITOR(node, remove_attribute, tide_ir_remove_attribute(self, tide_lua_check_text(L, 2, "the name")))
EDITOR(node, copy_attributes, tide_ir_copy_attributes(self, tide_lua_check_node(L, 2)))
EDITOR(node, clone_from, tide_ir_clone_from(self, tide_lua_check_node(L, 2)))

static int node_destroy(lua_State *L)
{
    tide_lua_check(L, tide_ir_destroy(tide_lua_check_node(L, 1)));
    return 0;
}

static int node_add_input(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    tide_lua_check(L, tide_ir_insert_input(node, node->inputs.count, tide_lua_check_value(L, 2)));
    lua_settop(L, 2);
    return 1;
}

static int node_insert_input(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    size_t offset = tide_lua_check_offset(L, 2, "input");
    tide_lua_check(L, tide_ir_insert_input(node, offset, tide_lua_check_value(L, 3)));
    lua_settop(L, 3);
    return 1;
}

static int node_replace_input(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    size_t offset = tide_lua_check_offset(L, 2, "input");
    tide_ir_value *old = pick(L, node, &node->inputs, "input");
    tide_lua_check(L, tide_ir_replace_input(node, offset, tide_lua_check_value(L, 3)));
    tide_lua_push_value(L, old);
    return 1;
}

static int push_new_output(lua_State *L, tide_ir_node *node, size_t offset)
{
    tide_ir_value *value;
    tide_lua_check(L, tide_ir_insert_output(&value, node, offset));
    tide_lua_push_value(L, value);
    return 1;
}

static int node_add_output(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    return push_new_output(L, node, node->outputs.count);
}

static int node_insert_output(lua_State *L)
{
    tide_ir_node *node = tide_lua_check_node(L, 1);
    return push_new_output(L, node, tide_lua_check_offset(L, 2, "output"));
}

static int node_add_block(lua_State *L)
{
    tide_ir_block *block;
    tide_lua_check(L, tide_ir_add_block(&block, tide_lua_check_node(L, 1)));
    tide_lua_push_block(L, block);
    return 1;
}

static int node_text(lua_State *L)
{
    const tide_ir_node *node = tide_lua_check_node(L, 1);
    char **text = tide_lua_new_text(L);
    return tide_lua_take_text(L, text, tide_ir_node_text(text, node));
}

/* fits(node, id) */
static int node_fits(lua_State *L)
{
    const tide_op *op = tide_op_find(luaL_checkstring(L, 2));
    lua_pushboolean(L, op && tide_ir_fits(tide_lua_check_node(L, 1), op));
    return 1;
}

/* Values and blocks ---------------------------------------------------------------------------- */

static void push_uses(lua_State *L, const tide_ir_value *value)
{
    lua_newtable(L);
    for (size_t i = 0; i < value->uses.count; i++) {
        tide_ir_use use = value->uses.items[i];
        lua_createtable(L, 0, 2);
        tide_lua_push_node(L, use.user);
        lua_setfield(L, -2, "user");
        lua_pushinteger(L, (lua_Integer)use.offset + 1);
        lua_setfield(L, -2, "offset");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

static void push_type(lua_State *L, const tide_ir_value *value)
{
    const tide_ir_type **slot = tide_lua_new_type(L);
    *slot = tide_ir_type_retain(value->type);
}

GETTER(value, node, tide_lua_push_node, self->node)
GETTER(value, offset, lua_pushinteger, (lua_Integer)self->offset + 1)
GETTER(value, unique, lua_pushinteger, self->number)
GETTER(value, name, lua_pushstring, self->name)
GETTER(value, type, push_type, self)
GETTER(value, uses, push_uses, self)
GETTER(value, has_uses, lua_pushboolean, self->uses.count > 0)
EDITOR(value, set_type, tide_ir_set_type(self, tide_lua_check_type(L, 2)))
EDITOR(value, set_name,
       tide_ir_set_name(self, lua_isnoneornil(L, 2) ? NULL : tide_lua_check_text(L, 2, "the name")))
EDITOR(value, replace_all_uses_with, tide_ir_replace_uses(self, tide_lua_check_value(L, 2)))

GETTER(block, owning_node, tide_lua_push_node, self->owner)
GETTER(block, param_node, tide_lua_push_node, self->param)
GETTER(block, return_node, tide_lua_push_node, self->ret)

#define METHOD(sort, name) \
    { \
#name, sort##_##name \
    }

int tide_lua_open_graph_nodes(lua_State *L)
{
    static const luaL_Reg node[] = {
        METHOD(node, kind),
        METHOD(node, owning_graph),
        METHOD(node, owning_block),
        METHOD(node, next),
        METHOD(node, prev),
        METHOD(node, inputs),
        METHOD(node, outputs),
        METHOD(node, blocks),
        METHOD(node, input),
        METHOD(node, output),
        METHOD(node, scope_name),
        METHOD(node, source_location),
        METHOD(node, is_before),
        METHOD(node, is_after),
        METHOD(node, has_side_effects),
        METHOD(node, is_nondeterministic),
        METHOD(node, insert_before),
        METHOD(node, insert_after),
        METHOD(node, move_before),
        METHOD(node, move_after),
        METHOD(node, remove_input),
        METHOD(node, erase_output),
        METHOD(node, erase_block),
        METHOD(node, set_scope),
        METHOD(node, set_source_location),
        METHOD(node, remove_attribute),
        METHOD(node, copy_attributes),
        METHOD(node, clone_from),
        METHOD(node, destroy),
        METHOD(node, add_input),
        METHOD(node, insert_input),
        METHOD(node, replace_input),
        METHOD(node, add_output),
        METHOD(node, insert_output),
        METHOD(node, add_block),
        {0},
    };
    static const luaL_Reg value[] = {
        METHOD(value, node),
        METHOD(value, offset),
        METHOD(value, unique),
        METHOD(value, name),
        METHOD(value, type),
        METHOD(value, uses),
        METHOD(value, has_uses),
        METHOD(value, set_type),
        METHOD(value, set_name),
        METHOD(value, replace_all_uses_with),
        {0},
    };
    tide_lua_add_methods(L, "Node", node);
    tide_lua_add_methods(L, "Value", value);
    tide_lua_add_methods(
        L, "Block",
        (luaL_Reg[]){METHOD(block, owning_node), METHOD(block, param_node), METHOD(block, return_node), {0}});
    tide_lua_add_methods(L, "ir",
                         (luaL_Reg[]){METHOD(node, op_id),
                                      METHOD(node, input_count),
                                      METHOD(node, output_count),
                                      METHOD(node, fits),
                                      {"node_text", node_text},
                                      {0}});
    return 0;
}

/* The userdata through which Lua owns modules.
 *
 * The runtime decides what is a member, and in what order. The userdata's user value is the table of
 * its Lua fields, which also holds the one handle of each member, so reading a field never enters C. */
#include "arguments.h"

static const char instance_tag;
static const char walk_class[] = "tide.module_walk";
/* In the registry: a weak table from a registered tensor's address to its one handle. */
static const char handles_key[] = "tide.member_handles";
/* Likewise, from that handle to the module that last registered it. */
static const char owners_key[] = "tide.member_owners";
static const char *const kinds[] = {"parameter", "buffer", "module", NULL};

typedef struct instance {
    const char *tag;
    tide_module *module; /* NULL once finalised */
} instance;

static instance *to_instance(lua_State *L, int index)
{
    instance *self = lua_touserdata(L, index);
    return self && lua_rawlen(L, index) == sizeof *self && self->tag == &instance_tag ? self : NULL;
}

tide_module *tide_lua_to_module(lua_State *L, int index)
{
    const instance *self = to_instance(L, index);
    return self ? self->module : NULL;
}

static tide_module *check_module(lua_State *L, int index)
{
    if (to_instance(L, index) && !tide_lua_to_module(L, index))
        tide_lua_raise(L, "the module has been finalised");
    if (!to_instance(L, index))
        tide_lua_raise(L, "expected a module, but got %s", tide_lua_describe(L, index).text);
    return tide_lua_to_module(L, index);
}

static const char *check_name(lua_State *L, int index)
{
    if (!tide_lua_to_text(L, index))
        tide_lua_raise(L, "a name must be a string without zero bytes, not %s",
                       tide_lua_describe(L, index).text);
    return lua_tostring(L, index);
}

static int collect_instance(lua_State *L)
{
    instance *self = to_instance(L, 1);
    if (self) {
        tide_module_release(self->module);
        self->module = NULL;
    }
    return 0;
}

/* new(class_name, fields, metatable) */
static int new_instance(lua_State *L)
{
    enum { CLASS_NAME = 1, FIELDS, METATABLE };
    const char *class_name = check_name(L, CLASS_NAME);
    luaL_checktype(L, FIELDS, LUA_TTABLE);
    luaL_checktype(L, METATABLE, LUA_TTABLE);
    lua_pushcfunction(L, collect_instance);
    lua_setfield(L, METATABLE, "__gc");

    instance *self = lua_newuserdatauv(L, sizeof *self, 1);
    *self = (instance){.tag = &instance_tag};
    lua_pushvalue(L, FIELDS);
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, METATABLE);
    lua_setmetatable(L, -2);
    tide_lua_check(L, tide_module_new(&self->module, class_name));
    return 1;
}

static int is_module(lua_State *L)
{
    lua_pushboolean(L, to_instance(L, 1) != NULL);
    return 1;
}

static int fields(lua_State *L)
{
    check_module(L, 1);
    lua_getiuservalue(L, 1, 1);
    return 1;
}

static int set_training(lua_State *L)
{
    tide_module_set_training(check_module(L, 1), lua_toboolean(L, 2));
    return 0;
}

/* Changing members: each function takes (module, name, value), and sets the field too ------------- */

enum { MODULE = 1, NAME, VALUE };

/* Replaces the handle at VALUE by the first through which its tensor was registered. */
static void use_one_handle(lua_State *L)
{
    const tide_tensor *tensor = tide_lua_to_tensor(L, VALUE);
    tide_lua_pin_tensor(L, VALUE);
    lua_getfield(L, LUA_REGISTRYINDEX, handles_key);
    if (lua_rawgetp(L, -1, tensor) != LUA_TNIL) {
        lua_replace(L, VALUE);
    } else {
        lua_pushvalue(L, VALUE);
        lua_rawsetp(L, -3, tensor);
    }
    lua_getfield(L, LUA_REGISTRYINDEX, owners_key);
    lua_pushvalue(L, VALUE);
    lua_pushvalue(L, MODULE);
    lua_rawset(L, -3);
}

bool tide_lua_is_member(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    const tide_tensor *tensor = tide_lua_to_tensor(L, index);
    lua_getfield(L, LUA_REGISTRYINDEX, owners_key);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    const tide_module *owner = tide_lua_to_module(L, -1);
    lua_pop(L, 2);
    size_t position = 0;
    for (const tide_member *member; owner && (member = tide_module_next(owner, &position));)
        if (member->tensor == tensor)
            return true;
    return false;
}

static int set_field(lua_State *L, bool is_member)
{
    if (is_member && tide_lua_to_tensor(L, VALUE))
        use_one_handle(L);
    lua_getiuservalue(L, MODULE, 1);
    lua_pushvalue(L, NAME);
    lua_pushvalue(L, VALUE);
    lua_rawset(L, -3);
    return 0;
}

/* A graph would go on using the tensor that was there. */
static void refuse_traced_replacement(lua_State *L)
{
    if (!tide_lua_context(L)->traces)
        return;
    bool is_member = tide_module_find(check_module(L, MODULE), check_name(L, NAME)) != NULL;
    lua_getiuservalue(L, MODULE, 1);
    lua_pushvalue(L, NAME);
    lua_rawget(L, -2);
    if (is_member || tide_lua_is_traced(L, -1))
        tide_lua_refuse_in_trace(L, "replacing a module's tensor, only writing to it in place");
    lua_pop(L, 2);
}

/* register(module, name, value, kind, is_transient) */
static int register_member(lua_State *L)
{
    tide_member member = {.kind = (tide_member_kind)luaL_checkoption(L, 4, NULL, kinds)};
    refuse_traced_replacement(L);
    member.name = check_name(L, NAME);
    member.tensor = tide_lua_to_tensor(L, VALUE);
    member.child = tide_lua_to_module(L, VALUE);
    member.is_transient = lua_toboolean(L, 5);
    if (!member.tensor && !member.child && !lua_isnil(L, VALUE))
        tide_lua_raise(L, "the %s \"%s\" cannot be %s", kinds[member.kind], member.name,
                       tide_lua_describe(L, VALUE).text);
    tide_lua_check(L, tide_module_register(check_module(L, MODULE), &member));
    return set_field(L, true);
}

static int assign(lua_State *L)
{
    lua_settop(L, VALUE);
    refuse_traced_replacement(L);
    tide_module *module = check_module(L, MODULE);
    bool is_member = false;
    if (lua_isnil(L, VALUE))
        tide_module_vacate(module, check_name(L, NAME));
    else
        tide_lua_check(L, tide_module_assign(&is_member, module, check_name(L, NAME),
                                             tide_lua_to_tensor(L, VALUE), tide_lua_to_module(L, VALUE)));
    return set_field(L, is_member);
}

/* Reading members -------------------------------------------------------------------------------- */

/* kind_of(module, name): the member's kind and whether it is transient; nothing for other names. */
static int kind_of(lua_State *L)
{
    const tide_member *found = tide_module_find(check_module(L, MODULE), check_name(L, NAME));
    if (!found)
        return 0;
    tide_member member = *found;
    lua_pushstring(L, kinds[member.kind]);
    lua_pushboolean(L, member.is_transient);
    return 2;
}

/* kind_at(module, path): the kind of the member at a dotted path, which must be there. */
static int kind_at(lua_State *L)
{
    const tide_member *member;
    if (tide_module_lookup(&member, check_module(L, MODULE), check_name(L, NAME)) != TIDE_OK)
        tide_lua_raise(L, "cannot get \"%s\": %s", lua_tostring(L, NAME), tide_error_message());
    lua_pushstring(L, kinds[member->kind]);
    return 1;
}

/* names(module): of its own members in order, empty slots included. */
static int names(lua_State *L)
{
    lua_settop(L, MODULE);
    lua_newtable(L);
    size_t position = 0;
    lua_Integer count = 0;
    for (const tide_member *member; (member = tide_module_next(check_module(L, MODULE), &position));) {
        lua_pushstring(L, member->name);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

static int close_walk(lua_State *L)
{
    tide_module_walk **walk = luaL_checkudata(L, 1, walk_class);
    tide_module_walk_free(*walk);
    *walk = NULL;
    return 0;
}

/* Pushes the field that holds a visited member. `owners` lists the modules on the way to it. */
static void push_visited(lua_State *L, int owners, const tide_visit *visit)
{
    lua_rawgeti(L, owners, (lua_Integer)visit->depth + 1);
    check_module(L, -1);
    lua_getiuservalue(L, -1, 1);
    lua_getfield(L, -1, visit->name);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

/* walk(module, kind, recurse, remove_duplicate, with_paths): an array of members and one of paths. */
static int walk_members(lua_State *L)
{
    enum { KIND = 2, RECURSE, REMOVE_DUPLICATE, WITH_PATHS, WALK, OWNERS, VALUES, PATHS };
    tide_member_kind kind = (tide_member_kind)luaL_checkoption(L, KIND, NULL, kinds);
    lua_settop(L, WITH_PATHS);
    tide_walk_options options = {
        .parameters = kind == TIDE_MEMBER_PARAMETER,
        .buffers = kind == TIDE_MEMBER_BUFFER,
        .is_shallow = !lua_toboolean(L, RECURSE),
        .keeps_duplicates = !lua_toboolean(L, REMOVE_DUPLICATE),
    };
    tide_module_walk **walk = (tide_module_walk **)lua_newuserdatauv(L, sizeof(tide_module_walk *), 0);
    *walk = NULL;
    luaL_setmetatable(L, walk_class);
    lua_toclose(L, WALK);
    for (int table = OWNERS; table <= PATHS; table++)
        lua_newtable(L);
    lua_pushvalue(L, MODULE);
    lua_rawseti(L, OWNERS, 1);
    tide_lua_check(L, tide_module_walk_new(walk, check_module(L, MODULE), options));

    for (lua_Integer count = 0;; lua_settop(L, PATHS)) {
        tide_visit visit;
        tide_lua_check(L, tide_module_walk_step(&visit, *walk));
        if (!visit.member)
            return 2;
        tide_member_kind visited = visit.member->kind;
        push_visited(L, OWNERS, &visit);
        if (visited == TIDE_MEMBER_CHILD) {
            lua_pushvalue(L, -1);
            lua_rawseti(L, OWNERS, (lua_Integer)visit.depth + 2);
        }
        if (visited != kind)
            continue;
        lua_rawseti(L, VALUES, ++count);
        if (lua_toboolean(L, WITH_PATHS)) {
            lua_pushstring(L, visit.path);
            lua_rawseti(L, PATHS, count);
        }
    }
}

static const luaL_Reg functions[] = {
    {"assign", assign},
    {"fields", fields},
    {"is_module", is_module},
    {"kind_at", kind_at},
    {"kind_of", kind_of},
    {"names", names},
    {"new", new_instance},
    {"register", register_member},
    {"set_training", set_training},
    {"walk", walk_members},
    {0},
};

int tide_lua_open_module(lua_State *L)
{
    tide_lua_new_class(L, walk_class, (luaL_Reg[]){{"__gc", close_walk}, {"__close", close_walk}, {0}});

    tide_lua_new_weak_table(L, "v");
    lua_setfield(L, LUA_REGISTRYINDEX, handles_key);
    tide_lua_new_weak_table(L, "kv");
    lua_setfield(L, LUA_REGISTRYINDEX, owners_key);

    lua_newtable(L);
    tide_lua_set_functions(L, functions);
    lua_setfield(L, 1, "module");
    return 0;
}

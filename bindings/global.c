/* Ranks, placements and global tensors: see lua/tide/global. A placement crosses as its device's name, and an
 * sbp as an array with the split dim for each axis, or else 0 for broadcast and -1 for partial sums. */
#include "tide/global.h"

#include "arguments.h"

static const char sum_class[] = "tide.Sum";

/* world(): the rank, the size, and the same two among the ranks on this machine. */
static int world(lua_State *L)
{
    tide_world w = tide_get_world();
    lua_pushinteger(L, w.rank);
    lua_pushinteger(L, w.size);
    lua_pushinteger(L, w.local_rank);
    lua_pushinteger(L, w.local_size);
    return 4;
}

static size_t check_length(lua_State *L, int index, size_t most)
{
    luaL_checktype(L, index, LUA_TTABLE);
    luaL_argcheck(L, lua_rawlen(L, index) <= most, index, "the list is too long");
    return lua_rawlen(L, index);
}

static void read_integers(int64_t *out, lua_State *L, int index, size_t count, int64_t less)
{
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, index, (lua_Integer)i + 1);
        out[i] = luaL_checkinteger(L, -1) - less;
        lua_pop(L, 1);
    }
}

static tide_sbp check_sbp(lua_State *L, int index)
{
    tide_sbp sbp = {.count = (int)check_length(L, index, TIDE_MAX_AXES)};
    read_integers(sbp.axes, L, index, (size_t)sbp.count, 1);
    return sbp;
}

/* new_placement(type, mesh, ranks): its name. It also connects the ranks. */
static int new_placement(lua_State *L)
{
    tide_device device = tide_lua_check_device(L, 1);
    tide_shape mesh = {.rank = (int)check_length(L, 2, TIDE_MAX_AXES)};
    read_integers(mesh.dims, L, 2, (size_t)mesh.rank, 0);
    size_t count = check_length(L, 3, INT32_MAX), left = count;
    for (int axis = 0; axis < mesh.rank; axis++)
        left = mesh.dims[axis] > 0 ? left / (size_t)mesh.dims[axis] : 0;
    luaL_argcheck(L, left == 1, 3, "the ranks do not fill the mesh");
    int64_t *ranks = lua_newuserdatauv(L, count * sizeof *ranks, 0);
    read_integers(ranks, L, 3, count, 0);
    tide_lua_check(L, tide_lua_blame("placement", tide_placement_new(&device, device.type, &mesh, ranks)));
    tide_lua_check(L, tide_lua_blame("placement", tide_connect()));
    lua_pushstring(L, tide_device_name(device).text);
    return 1;
}

/* describe_placement(name): its mesh, and its ranks in one list. */
static int describe_placement(lua_State *L)
{
    tide_device device = tide_lua_check_device(L, 1);
    luaL_argcheck(L, device.type == TIDE_DEVICE_GLOBAL, 1, "not a placement");
    const tide_shape *mesh = tide_placement_mesh(device);
    int64_t count = 1;
    for (int axis = 0; axis < mesh->rank; axis++)
        count *= mesh->dims[axis];
    tide_lua_push_integers(L, mesh->dims, mesh->rank);
    lua_newtable(L);
    for (int64_t position = 0; position < count; position++) {
        lua_pushinteger(L, tide_placement_ranks(device)[position]);
        lua_rawseti(L, -2, position + 1);
    }
    return 2;
}

static int is_global(lua_State *L)
{
    lua_pushboolean(L,
                    tide_tensor_device(tide_lua_check_tensor(L, 1, "is_global")).type == TIDE_DEVICE_GLOBAL);
    return 1;
}

static int sbp_of(lua_State *L)
{
    tide_sbp sbp = tide_tensor_sbp(tide_lua_check_tensor(L, 1, "sbp"));
    lua_createtable(L, sbp.count, 0);
    for (int axis = 0; axis < sbp.count; axis++) {
        lua_pushinteger(L, sbp.axes[axis] + 1);
        lua_rawseti(L, -2, axis + 1);
    }
    return 1;
}

/* to_global(x, placement, sbp, grad_sbp, copy) */
static int to_global(lua_State *L)
{
    tide_global_options options = {tide_lua_check_device(L, 2), check_sbp(L, 3), check_sbp(L, 4),
                                   lua_toboolean(L, 5)};
    tide_tensor **result = tide_lua_new_tensor(L), *x = tide_lua_check_tensor(L, 1, "to_global: the input");
    tide_lua_check(L, tide_lua_blame("to_global", TIDE_IN_LUA_MODES(L, tide_to_global(result, x, &options))));
    return 1;
}

static int to_local(lua_State *L)
{
    tide_tensor **result = tide_lua_new_tensor(L), *x = tide_lua_check_tensor(L, 1, "to_local: the input");
    tide_lua_check(L, tide_lua_blame("to_local", TIDE_IN_LUA_MODES(L, tide_to_local(result, x))));
    return 1;
}

/* set_blank_sbp(sbp) */
static int set_blank_sbp(lua_State *L)
{
    tide_set_blank_sbp(check_sbp(L, 1));
    return 0;
}

static int check_rank(lua_State *L, int index)
{
    lua_Integer rank = luaL_checkinteger(L, index);
    luaL_argcheck(L, rank == (int)rank, index, "not a rank");
    return (int)rank;
}

/* send(x, rank) */
static int send(lua_State *L)
{
    int rank = check_rank(L, 2);
    tide_lua_check(L,
                   tide_lua_blame("send", tide_send(tide_lua_check_tensor(L, 1, "send: the input"), rank)));
    return 0;
}

/* receive(rank) */
static int receive(lua_State *L)
{
    int rank = check_rank(L, 1);
    tide_lua_check(L, tide_lua_blame("recv", tide_receive(tide_lua_new_tensor(L), rank)));
    return 1;
}

/* start_sum(x): something for finish_sum. */
static int start_sum(lua_State *L)
{
    tide_sum **sum = tide_lua_new_owner(L, sum_class, sizeof(tide_sum *));
    tide_tensor *x = tide_lua_check_tensor(L, 1, "all_reduce: the input");
    tide_lua_check(L, tide_lua_blame("all_reduce", tide_sum_start(sum, x)));
    return 1;
}

static int advance_sums(lua_State *L)
{
    (void)L;
    tide_advance_sums();
    return 0;
}

static int finish_sum(lua_State *L)
{
    tide_sum **slot = luaL_checkudata(L, 1, sum_class), *sum = *slot;
    *slot = NULL;
    tide_lua_check(L, tide_lua_blame("all_reduce", tide_sum_finish(sum)));
    return 0;
}

static int barrier(lua_State *L)
{
    tide_lua_check(L, tide_lua_blame("barrier", tide_barrier()));
    return 0;
}

int tide_lua_open_global(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"advance_sums", advance_sums},
        {"barrier", barrier},
        {"describe_placement", describe_placement},
        {"finish_sum", finish_sum},
        {"is_global", is_global},
        {"new_placement", new_placement},
        {"receive", receive},
        {"sbp_of", sbp_of},
        {"send", send},
        {"set_blank_sbp", set_blank_sbp},
        {"start_sum", start_sum},
        {"to_global", to_global},
        {"to_local", to_local},
        {"world", world},
        {0},
    };
    tide_lua_new_class(L, sum_class, (luaL_Reg[]){{"__gc", finish_sum}, {0}});
    lua_settop(L, 1);
    tide_lua_set_functions(L, functions);
    return 0;
}

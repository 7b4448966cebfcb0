/* A host that embeds Lua, and hands tensors to its scripts and back. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>

#include "support.h"
#include "tide/lua.h"
#include "tide/storage.h"

static int live_frames, most_frames;

static void free_frame(void *context, void *data, size_t bytes)
{
    (void)context, (void)bytes;
    live_frames--;
    free(data);
}

/* Pushes a tensor on the host's own memory, which holds 1, 2, 0, 0, ... */
static void push_frame(lua_State *L, int64_t length)
{
    float *data = calloc((size_t)length, sizeof *data);
    assert_non_null(data);
    memcpy(data, (float[]){1, 2}, 2 * sizeof *data);
    live_frames++;
    most_frames = live_frames > most_frames ? live_frames : most_frames;
    tide_tensor *frame;
    tide_geometry geometry = {TIDE_FLOAT32, .shape = {1, {length}}};
    assert_ok(
        tide_tensor_from_blob(&frame, data, &geometry, TIDE_CPU, (tide_deleter){.release = free_frame}));
    tide_push_tensor(L, frame);
    tide_tensor_release(frame);
}

static int open_state(void **state)
{
    *state = luaL_newstate();
    luaL_openlibs(*state);
    return 0;
}

static int close_state(void **state)
{
    lua_close(*state);
    return live_frames;
}

static void a_script_computes_on_a_pushed_tensor(void **state)
{
    lua_State *L = *state;
    assert_int_equal(luaL_loadstring(L, "local x = ...; return x:float() * require('tide').tensor(3)"),
                     LUA_OK);
    push_frame(L, 3);
    assert_int_equal(lua_pcall(L, 1, 1, 0), LUA_OK);
    assert_values(tide_to_tensor(L, -1), (float[]){3, 6, 0}, 3);

    tide_push_tensor(L, NULL);
    assert_true(lua_isnil(L, -1) && !tide_to_tensor(L, -1) && lua_gettop(L) == 2);
}

static int count_elements(lua_State *L)
{
    lua_pushinteger(L, tide_tensor_numel(tide_check_tensor(L, 1)));
    return 1;
}

static void a_hosts_function_checks_its_argument(void **state)
{
    lua_State *L = *state;
    lua_register(L, "count", count_elements);
    push_frame(L, 5);
    lua_setglobal(L, "frame");
    assert_false(luaL_dostring(L, "assert(count(frame) == 5)\n"
                                  "assert(select(2, pcall(count, io.stdout)):find('tensor expected'))\n"
                                  "do local closing <close> = frame end\n"
                                  "assert(select(2, pcall(count, frame)):find('closed'))"));
    assert_int_equal(live_frames, 0);
}

static void dropped_frames_are_collected_though_they_are_not_tides_memory(void **state)
{
    for (int i = 0; i < 200; i++) {
        push_frame(*state, 1 << 20);
        lua_pop(*state, 1);
    }
    assert_in_range(most_frames, 1, 16);
}

#define WITH_STATE(test) cmocka_unit_test_setup_teardown(test, open_state, close_state)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STATE(a_script_computes_on_a_pushed_tensor),
        WITH_STATE(a_hosts_function_checks_its_argument),
        WITH_STATE(dropped_frames_are_collected_though_they_are_not_tides_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

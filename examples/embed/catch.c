/* A game whose player is a Lua script. A ball falls, and a paddle on the bottom row has to catch it.
 *
 *     cc catch.c $(pkg-config --cflags --libs tide-lua lua5.4) -o catch
 *     ./catch agent.lua [BALLS]
 *
 * The script gets the screen once, as a tensor on the game's own memory, and sees every frame through it. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tide/lua.h>
#include <tide/storage.h>

enum { WIDTH = 7, HEIGHT = 8, BALLS_PER_REPORT = 500 };
enum { LEFT = 1, STAY, RIGHT };

typedef struct game {
    const char *script;
    long balls;
    int ball_x, ball_y, paddle_x;
    unsigned char pixels[HEIGHT][WIDTH];
    tide_storage *storage; /* `pixels`, as tide knows them */
    tide_tensor *screen;
} game;

static void draw(game *g)
{
    memset(g->pixels, 0, sizeof g->pixels);
    g->pixels[g->ball_y][g->ball_x] = 255;
    g->pixels[HEIGHT - 1][g->paddle_x] = 255;
    /* Makes it an error, not a wrong gradient, if the script still needs the old pixels. */
    tide_storage_mark_changed(g->storage);
}

/* The agent is at the top of the stack. */
static lua_Integer ask_for_move(lua_State *L)
{
    lua_getfield(L, -1, "act");
    lua_call(L, 0, 1);
    lua_Integer move = lua_tointeger(L, -1);
    if (move < LEFT || move > RIGHT)
        luaL_error(L, "act must return 1, 2 or 3, not %s", luaL_tolstring(L, -1, NULL));
    lua_pop(L, 1);
    return move;
}

static bool drop_ball(lua_State *L, game *g, int column)
{
    g->ball_x = column;
    for (g->ball_y = 0; g->ball_y < HEIGHT - 1; g->ball_y++) { /* the frame loop */
        draw(g);
        lua_Integer move = ask_for_move(L);
        g->paddle_x += (move == RIGHT && g->paddle_x < WIDTH - 1) - (move == LEFT && g->paddle_x > 0);
    }
    bool is_caught = g->paddle_x == g->ball_x;
    lua_getfield(L, -1, "reward");
    lua_pushinteger(L, is_caught ? 1 : -1);
    lua_call(L, 1, 0);
    return is_caught;
}

/* Runs under lua_pcall, so that any error in the script comes back to main. */
static int play(lua_State *L)
{
    game *g = lua_touserdata(L, 1);
    luaL_openlibs(L);
    lua_gc(L, LUA_GCGEN, 0, 0);
    luaL_requiref(L, "tide", luaopen_tide, 0);
    if (luaL_loadfile(L, g->script) != LUA_OK)
        return lua_error(L);
    tide_push_tensor(L, g->screen);
    lua_call(L, 1, 1);

    unsigned short dice[3] = {0};
    for (long ball = 1, caught = 0, dropped = 0; ball <= g->balls; ball++) {
        caught += drop_ball(L, g, (int)(nrand48(dice) % WIDTH));
        if (++dropped == BALLS_PER_REPORT || ball == g->balls) {
            printf("%5ld balls: caught %ld%%\n", ball, 100 * caught / dropped);
            caught = dropped = 0;
        }
    }
    return 0;
}

static tide_status set_up(game *g)
{
    /* The rest of the machine belongs to the game. */
    TIDE_TRY(tide_set_thread_limit(1));
    TIDE_TRY(tide_set_memory_limit(TIDE_CPU, 16 << 20));
    /* Without a deleter the memory stays the game's, and must outlive the Lua state. */
    tide_geometry geometry = {TIDE_UINT8, .shape = {2, {HEIGHT, WIDTH}}};
    TIDE_TRY(tide_tensor_from_blob(&g->screen, g->pixels, &geometry, TIDE_CPU, (tide_deleter){0}));
    return tide_tensor_storage(&g->storage, g->screen);
}

static int fail(const char *message)
{
    fprintf(stderr, "catch: %s\n", message ? message : "the script failed");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    game g = {.script = argv[1], .balls = argc > 2 ? strtol(argv[2], NULL, 10) : 4000};
    if (argc < 2 || g.balls < 1)
        return fail("usage: catch SCRIPT [BALLS]");
    if (set_up(&g) != TIDE_OK)
        return fail(tide_error_message());
    lua_State *L = luaL_newstate();
    if (!L)
        return fail("out of memory");

    lua_pushcfunction(L, play);
    lua_pushlightuserdata(L, &g);
    int status = lua_pcall(L, 1, 0, 0) == LUA_OK ? EXIT_SUCCESS : fail(lua_tostring(L, -1));
    lua_close(L);
    tide_tensor_release(g.screen);
    tide_storage_release(g.storage);
    return status;
}

/* Ctrl-C at the REPL: an error in whichever coroutine is running, or between two kernels. */
#include <lualib.h>
#include <signal.h>
#include <string.h>

#include "../lua_sources.h"
#include "command.h"
#include "tide/interrupt.h"

static tide_interrupt interrupt;
static lua_State *volatile running;
static volatile sig_atomic_t presses; /* since the interruptible call began */
static volatile sig_atomic_t lines;   /* since the latest press */

enum { LINES_OF_GRACE = 100000 };

/* The first press raises one error, so that closing methods run undisturbed, and gives tide's own code
 * time to leave its state whole. A pcall in a loop would swallow that error, so after a second press none
 * of the user's code runs on. */
static void on_line(lua_State *L, lua_Debug *frame)
{
    if (lines++ == 0)
        return; /* it may come in mid-line, between opening a mode and making it <close> */
    lua_getinfo(L, "S", frame);
    bool is_users = strncmp(frame->source, TIDE_CHUNK_PREFIX, strlen(TIDE_CHUNK_PREFIX)) != 0;
    if (presses == 1 && !is_users && lines < LINES_OF_GRACE)
        return;
    if (presses < 2)
        lua_sethook(L, NULL, 0, 0);
    if (tide_interrupt_take(&interrupt) || (presses >= 2 && is_users)) {
        lua_pushliteral(L, "interrupted!");
        lua_error(L);
    }
}

/* lua_sethook is the one function that Lua makes safe in a signal handler. */
static void stop_at_next_line(void)
{
    lua_sethook(running, on_line, LUA_MASKLINE, 0);
}

static void on_press(int number)
{
    (void)number;
    presses++;
    lines = 0;
    tide_interrupt_request(&interrupt);
    stop_at_next_line();
}

static int call_interruptibly(lua_State *L)
{
    lua_settop(L, 2);
    lua_insert(L, 1);
    running = L;
    struct sigaction outer;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_press}, &outer);
    tide_interrupt_watch(&interrupt);
    int status = lua_pcall(L, 0, 1, 1);
    tide_interrupt_watch(NULL);
    sigaction(SIGINT, &outer, NULL);
    presses = 0;
    tide_interrupt_take(&interrupt);
    lua_pushboolean(L, status == LUA_OK);
    lua_insert(L, -2);
    return 2;
}

static int ignore_interrupts(lua_State *L)
{
    (void)L;
    signal(SIGINT, SIG_IGN);
    return 0;
}

/* Coroutines ----------------------------------------------------------------------------------- */

static void switch_to(lua_State *thread)
{
    running = thread;
    if (presses)
        stop_at_next_line();
}

/* Calls upvalue 1, which resumes the coroutine that is upvalue 2 or else the first argument. */
static int resume_followed(lua_State *L)
{
    int index = lua_isthread(L, lua_upvalueindex(2)) ? lua_upvalueindex(2) : 1;
    luaL_checktype(L, index, LUA_TTHREAD);
    lua_State *thread = lua_tothread(L, index);
    lua_pushvalue(L, index); /* alive for as long as the signal handler can reach it */
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_rotate(L, 1, 2);

    int earlier_presses = presses;
    bool was_pending = earlier_presses && tide_interrupt_take(&interrupt);
    if (was_pending)
        tide_interrupt_request(&interrupt);
    switch_to(thread);
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    switch_to(L);
    if (status != LUA_OK)
        return lua_error(L);
    if (was_pending || presses != earlier_presses)
        tide_interrupt_request(&interrupt); /* coroutine.resume may have caught the error */
    return lua_gettop(L) - 1;
}

static int wrap_followed(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_getupvalue(L, -1, 1);
    lua_pushcclosure(L, resume_followed, 2);
    return 1;
}

/* A hook belongs to one coroutine, and Lua does not say which is running. */
static int follow_coroutines(lua_State *L)
{
    lua_getglobal(L, LUA_COLIBNAME);
    for (const luaL_Reg *f = (luaL_Reg[]){{"resume", resume_followed}, {"wrap", wrap_followed}, {0}}; f->name;
         f++) {
        lua_getfield(L, -1, f->name);
        lua_pushcclosure(L, f->func, 1);
        lua_setfield(L, -2, f->name);
    }
    return 0;
}

const luaL_Reg tide_interrupt_functions[] = {
    {"call_interruptibly", call_interruptibly},
    {"follow_coroutines", follow_coroutines},
    {"ignore_interrupts", ignore_interrupts},
    {0},
};

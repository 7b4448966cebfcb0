/* Ctrl-C and SIGTERM as a request to stop, for the commands that save their work first. */
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "command.h"

enum { STATUS_OF_SIGNALS = 128 }; /* as shells count */

static atomic_int requested_by, child;
static atomic_llong requested_at;

static long long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* A later signal ends the process. One that follows at once is the same request, which launchers send
 * both to a process and to its group. */
static void on_request(int number)
{
    enum { ECHO_MILLISECONDS = 1000 };
    int saved_errno = errno;
    if (child > 0)
        kill(child, number);
    if (!requested_by) {
        requested_at = milliseconds();
        requested_by = number;
    } else if (milliseconds() - requested_at > ECHO_MILLISECONDS) {
        signal(number, SIG_DFL);
        raise(number);
    }
    errno = saved_errno;
}

static int catch_stop_requests(lua_State *L)
{
    (void)L;
    struct sigaction action = {.sa_handler = on_request, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return 0;
}

static int stop_request(lua_State *L)
{
    if (requested_by)
        lua_pushinteger(L, STATUS_OF_SIGNALS + requested_by);
    else
        lua_pushnil(L);
    return 1;
}

static int run_again(lua_State *L)
{
    int count = lua_gettop(L);
    const char **words = lua_newuserdatauv(L, ((size_t)count + 2) * sizeof *words, 0);
    words[0] = program_invocation_name;
    for (int i = 1; i <= count; i++)
        words[i] = luaL_checkstring(L, i);
    words[count + 1] = NULL;

    pid_t started;
    int problem = posix_spawn(&started, "/proc/self/exe", NULL, NULL, (char *const *)words, environ);
    if (problem)
        return luaL_error(L, "cannot start a process: %s", strerror(problem));
    child = started;
    if (requested_by)
        kill(started, requested_by);
    int status = 0;
    while (waitpid(started, &status, 0) < 0 && errno == EINTR)
        continue;
    child = 0;
    lua_pushinteger(L, WIFSIGNALED(status) ? STATUS_OF_SIGNALS + WTERMSIG(status) : WEXITSTATUS(status));
    return 1;
}

const luaL_Reg tide_stop_request_functions[] = {
    {"catch_stop_requests", catch_stop_requests},
    {"run_again", run_again},
    {"stop_request", stop_request},
    {0},
};

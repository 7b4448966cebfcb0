/* A host whose allocations fail on request, for allocations.lua. The linker sends tide's calls of each
 * wrapped function to __wrap_NAME: see make/faults.mk. */
#include <errno.h>
#include <jansson.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "../c/support.h"
#include "backends/cpu/allocator.h"
#include "core/base.h"
#include "core/recycler.h"
#include "tide/lua.h"

/* Failing -------------------------------------------------------------------------------------- */

typedef enum heap { NO_HEAP, C_HEAP, TENSOR_HEAP, LUA_HEAP } heap;

static _Atomic heap failing_heap;
static atomic_llong requests, first_failure, last_failure;

static bool must_fail(heap asked)
{
    if (asked != failing_heap)
        return false;
    long long number = ++requests;
    return number >= first_failure && number <= last_failure;
}

/* fail(heap, first, last, f): calls f while the heap refuses its requests from first to last. Gives how many
 * it got, and what pcall would. */
static int call_while_failing(lua_State *L)
{
    heap chosen = (heap)luaL_checkoption(L, 1, NULL, (const char *[]){"", "C", "tensor", "Lua", NULL});
    first_failure = luaL_checkinteger(L, 2);
    last_failure = luaL_checkinteger(L, 3);
    requests = 0;
    failing_heap = chosen;
    bool has_succeeded = lua_pcall(L, 0, 1, 0) == LUA_OK;
    failing_heap = NO_HEAP;
    lua_pushinteger(L, requests);
    lua_pushboolean(L, has_succeeded);
    lua_rotate(L, -3, -1);
    return 3;
}

/* The blocks that tide holds ------------------------------------------------------------------- */

static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static int block_count;

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *remember(void *block)
{
    pthread_mutex_lock(&blocks_lock);
    block_count += block && tsearch(block, &blocks, compare_addresses);
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

/* The C library makes some blocks that tide frees, and those are not known. */
static void *forget(void *block)
{
    pthread_mutex_lock(&blocks_lock);
    block_count -= tdelete(block, &blocks, compare_addresses) != NULL;
    pthread_mutex_unlock(&blocks_lock);
    return block;
}

/* The allocators ------------------------------------------------------------------------------- */

#define REAL(name) __real_##name
#define WRAP(name) __wrap_##name
#define DECLARE(name) __typeof__(name) REAL(name), WRAP(name)

DECLARE(malloc);
DECLARE(calloc);
DECLARE(realloc);
DECLARE(strdup);
DECLARE(strndup);
DECLARE(free);
DECLARE(fsync);
DECLARE(tide_recycler_take);
DECLARE(tide_recycler_give);
DECLARE(tide_cpu_allocate);

static bool c_heap_must_fail(void)
{
    if (!must_fail(C_HEAP))
        return false;
    errno = ENOMEM;
    return true;
}

void *WRAP(malloc)(size_t bytes)
{
    return c_heap_must_fail() ? NULL : remember(REAL(malloc)(bytes));
}

void *WRAP(calloc)(size_t count, size_t size)
{
    return c_heap_must_fail() ? NULL : remember(REAL(calloc)(count, size));
}

void *WRAP(realloc)(void *block, size_t bytes)
{
    return c_heap_must_fail() ? NULL : remember(REAL(realloc)(forget(block), bytes));
}

char *WRAP(strdup)(const char *text)
{
    return c_heap_must_fail() ? NULL : remember(REAL(strdup)(text));
}

char *WRAP(strndup)(const char *text, size_t length)
{
    return c_heap_must_fail() ? NULL : remember(REAL(strndup)(text, length));
}

void WRAP(free)(void *block)
{
    REAL(free)(forget(block));
}

/* Recycled structs would neither fail nor count. */
void *WRAP(tide_recycler_take)(tide_recycled_kind kind, size_t size)
{
    (void)kind;
    return tide_malloc(1, size);
}

void WRAP(tide_recycler_give)(tide_recycled_kind kind, void *item)
{
    (void)kind;
    WRAP(free)(item);
}

/* No machine has this much, so the refusal is the allocator's own. */
tide_status WRAP(tide_cpu_allocate)(void **out, size_t bytes, int index)
{
    return REAL(tide_cpu_allocate)(out, must_fail(TENSOR_HEAP) ? SIZE_MAX / 4 : bytes, index);
}

/* Hundreds of saves need not wait for the disk. */
int WRAP(fsync)(int file)
{
    (void)file;
    return 0;
}

static void *allocate_for_lua(void *unused, void *block, size_t old_bytes, size_t bytes)
{
    (void)unused, (void)old_bytes;
    if (bytes == 0) {
        REAL(free)(block);
        return NULL;
    }
    return must_fail(LUA_HEAP) ? NULL : REAL(realloc)(block, bytes);
}

/* The specs ------------------------------------------------------------------------------------ */

static void run_in_new_state(const char *scenario, bool with_failures)
{
    lua_State *L = lua_newstate(allocate_for_lua, NULL);
    luaL_openlibs(L);
    luaL_requiref(L, "tide", luaopen_tide, 0);
    assert_int_equal(luaL_loadfile(L, "spec/faults/allocations.lua"), LUA_OK);
    lua_pushstring(L, scenario);
    if (with_failures)
        lua_pushcfunction(L, call_while_failing);
    if (lua_pcall(L, 1 + with_failures, 0, 0) != LUA_OK)
        fail_msg("%s", lua_tostring(L, -1));
    lua_close(L);
}

static void survives_every_failure_and_leaks_nothing(void **scenario)
{
    /* The parser of jansson 2.14 aborts if it cannot grow its buffer for a token. */
    json_set_alloc_funcs(strstr(*scenario, "loading") ? REAL(malloc) : WRAP(malloc), WRAP(free));
    run_in_new_state(*scenario, false); /* makes what lasts as long as the process */
    assert_ok(tide_empty_cache(TIDE_CPU));
    int lasting = block_count, files = count_entries("/proc/self/fd");
    run_in_new_state(*scenario, true);
    assert_int_equal(block_count, lasting);
    assert_int_equal(tide_host_bytes_in_use(), 0);
    assert_int_equal(count_entries("/proc/self/fd"), files);
}

#define SCENARIO(name) \
    { \
        name, survives_every_failure_and_leaks_nothing, NULL, NULL, name \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENARIO("training"),       SCENARIO("compiling"), SCENARIO("tracing"),
        SCENARIO("callbacks"),      SCENARIO("saving"),    SCENARIO("loading"),
        SCENARIO("loading_graphs"), SCENARIO("batching"),  SCENARIO("checkpointing"),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

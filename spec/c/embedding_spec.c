/* What a host relies on: states on several threads, limits, and getting everything back. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support.h"
#include "tide/lua.h"

/* Touches what states share: the allocator, the thread pool, the registry and the optional libraries. It
 * returns a number, and leaves a half-finished program behind in globals. */
static const char training[] =
    "local nn, F = tide.nn, tide.nn.functional\n"
    "local folder = ...\n"
    "tide.manual_seed(7)\n"
    "local writer = tide.data.RecordWriter(folder)\n"
    "for i = 1, 32 do\n"
    "  tide.image.save(tide.randint(0, 256, { 16, 16, 3 }, { dtype = 'uint8' }), folder .. '/x.png')\n"
    "  local file <close> = io.open(folder .. '/x.png')\n"
    "  writer:write({ image = file:read('a'), label = i % 3 + 1 })\n"
    "end\n"
    "writer:close()\n"
    "local loader = tide.data.DataLoader(tide.data.RecordDataset(folder), 8, { num_workers = 2 })\n"
    "model = nn.Sequential({ nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Dropout(),\n"
    "  nn.Flatten(), nn.Linear(32 * 14 * 14, 3) })\n"
    "model:register_forward_hook(function() model.cycle = { model } end)\n"
    "optimizer = tide.optim.AdamW(model:parameters())\n"
    "step = tide.compile(function(images, labels)\n"
    "  local loss = F.cross_entropy(model(images), labels)\n"
    "  optimizer:zero_grad(); loss:backward(); optimizer:step()\n"
    "  return loss\n"
    "end)\n"
    "local total = tide.linalg.det(tide.randn(8, 8)):item()\n"
    "for images, labels in loader:batches() do total = total + step(images, labels):item() end\n"
    "next_batch = loader:batches()\n"
    "local output = model((next_batch()))\n"
    "output:register_hook(function() return output end)\n"
    "paused = coroutine.wrap(tide.no_grad)\n"
    "paused(coroutine.yield, tide.ones(1000))\n"
    "for _, path in ipairs({ '/x.png', '/part-0', '' }) do assert(os.remove(folder .. path)) end\n"
    "return total";

static lua_State *new_state(void)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "tide", luaopen_tide, 1);
    return L;
}

typedef struct run {
    pthread_t thread;
    double result;
    char error[300];
} run;

/* cmocka's assertions belong to the main thread. */
static void *train_in_new_state(void *argument)
{
    run *r = argument;
    char folder[] = "/tmp/tide-spec-XXXXXX";
    lua_State *L = new_state();
    luaL_loadstring(L, training);
    lua_pushstring(L, mkdtemp(folder));
    if (lua_pcall(L, 1, 1, 0) == LUA_OK)
        r->result = lua_tonumber(L, -1);
    else
        snprintf(r->error, sizeof r->error, "%s", lua_tostring(L, -1));
    lua_close(L);
    return NULL;
}

static void assert_runs(const char *code)
{
    lua_State *L = new_state();
    if (luaL_dostring(L, code))
        fail_msg("%s", lua_tostring(L, -1));
    lua_close(L);
}

static void closing_a_state_gives_everything_back(void **state)
{
    (void)state;
    int files = count_entries("/proc/self/fd");
    run only = {0};
    train_in_new_state(&only);
    assert_string_equal(only.error, "");
    assert_int_equal(tide_host_bytes_in_use(), 0);
    assert_int_equal(count_entries("/proc/self/fd"), files);

    tide_memory_stats stats;
    assert_ok(tide_empty_cache(TIDE_CPU));
    assert_ok(tide_get_memory_stats(&stats, TIDE_CPU));
    assert_true(stats.peak > 0 && stats.reserved == 0);
}

static void states_on_several_threads_compute_what_one_does_alone(void **state)
{
    (void)state;
    run runs[4] = {0}, alone = {0};
    for (run *r = runs; r < runs + 4; r++)
        assert_int_equal(pthread_create(&r->thread, NULL, train_in_new_state, r), 0);
    for (run *r = runs; r < runs + 4; r++)
        pthread_join(r->thread, NULL);
    train_in_new_state(&alone);
    for (run *r = runs; r < runs + 4; r++) {
        assert_string_equal(r->error, "");
        assert_true(r->result == alone.result);
    }
    assert_int_equal(tide_host_bytes_in_use(), 0);
}

static void a_script_stays_within_the_hosts_memory_limit(void **state)
{
    (void)state;
    assert_runs("tide.ones(4000000)"); /* a cached block must not be a way round the limit */
    assert_ok(tide_set_memory_limit(TIDE_CPU, 10000000));
    assert_runs("tide.reset_peak_memory_stats()\n"
                "assert(tide.limit_memory(1e9) == 1e7)\n"
                "local _, message = pcall(tide.ones, 4000000)\n"
                "assert(message:find('out of memory: cannot allocate 16.0 MB.* of 10.0 MB'), message)\n"
                "for _ = 1, 50 do assert((tide.ones(1000000) + 1)[-1]:item() == 2) end\n"
                "assert(tide.memory_stats().peak <= 1e7 and tide.memory_stats().reserved <= 1e7)");
    assert_runs("local x, made = tide.ones(500000), {}\n" /* compiled code fails where eager code would */
                "local _, message = pcall(tide.compile(function()\n"
                "  for i = 1, 10 do made[i] = x * i end\n"
                "end))\n"
                "assert(message:find(':3: mul: out of memory') and #made == 3, message)\n"
                "for i, product in ipairs(made) do assert(product[-1]:item() == i) end");
    assert_ok(tide_set_memory_limit(TIDE_CPU, SIZE_MAX));
    assert_runs("local kept = tide.ones(4000000)\n"
                "assert(not pcall(tide.limit_memory, 0) and not pcall(tide.limit_memory, 1, 'cuda:99'))\n"
                "assert(tide.limit_memory(1000) == 1000 and not pcall(tide.ones, 1))\n"
                "do local closing <close> = kept end\n"
                "assert(tide.memory_stats().reserved <= 1000 and tide.ones(1):item() == 1)");
}

static void a_script_stays_within_the_hosts_thread_limit(void **state)
{
    (void)state;
    assert_refused(tide_set_thread_limit(0), "must be in 1..256, not 0");
    assert_ok(tide_set_thread_limit(3));
    assert_runs(
        "local lfs = require('lfs')\n"
        "local function count_threads()\n"
        "  local count = 0\n"
        "  for _ in lfs.dir('/proc/self/task') do count = count + 1 end\n"
        "  return count\n"
        "end\n"
        "tide.set_num_threads(64)\n"
        "assert(tide.limit_threads(64) == 3 and tide.get_num_threads() == 3)\n"
        "assert(tide.limit_threads(1) == 1 and not pcall(tide.limit_threads, 0))\n"
        "local folder, before = os.tmpname(), count_threads()\n"
        "os.remove(folder)\n"
        "do local writer <close> = tide.data.RecordWriter(folder); writer:write({ x = 1 }) end\n"
        "for _ in tide.data.DataLoader(tide.data.RecordDataset(folder), { num_workers = 64 }):batches() do\n"
        "  assert(tide.ones(1 << 22):sum():item() == 1 << 22 and count_threads() <= before + 1)\n"
        "end\n"
        "assert(os.remove(folder .. '/part-0') and os.remove(folder))");
}

static int lift_limits(void **state)
{
    (void)state;
    return tide_set_memory_limit(TIDE_CPU, SIZE_MAX) || tide_set_thread_limit(TIDE_MAX_THREADS);
}

int main(void)
{
    /* The threads come first, so that they race to load the optional libraries. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_on_several_threads_compute_what_one_does_alone),
        cmocka_unit_test(closing_a_state_gives_everything_back),
        cmocka_unit_test_teardown(a_script_stays_within_the_hosts_memory_limit, lift_limits),
        cmocka_unit_test_teardown(a_script_stays_within_the_hosts_thread_limit, lift_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Runs a grid. The order of blocks, warps and lanes differs between launches, but not between runs. */
#include "machine.h"

#include <stdarg.h>

static uint32_t next_random(void)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 33;
}

/* A rotation, forwards or backwards. */
static uint64_t shuffled(uint64_t index, uint64_t count, uint32_t seed)
{
    uint64_t rotated = (index + seed / 2) % count;
    return seed % 2 ? count - 1 - rotated : rotated;
}

static void unravel(uint32_t position[3], uint64_t index, const uint32_t sizes[3])
{
    position[0] = index % sizes[0];
    position[1] = index / sizes[0] % sizes[1];
    position[2] = index / sizes[0] / sizes[1];
}

void fault(block *b, const thread *t, CUresult error, const char *format, ...)
{
    char problem[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    report("%s, PTX line %d, block (%u, %u, %u), thread (%u, %u, %u): %s", b->launch->kernel->name,
           t->at->line, b->position[0], b->position[1], b->position[2], t->position[0], t->position[1],
           t->position[2], problem);
    b->error = error;
    longjmp(b->faulted, 1);
}

/* Most threads end without waiting, and hand their stack to the next while it is still in the cache. */
static uint64_t *spare_stacks[MAX_THREADS];
static size_t spare_count;

static void start(block *b, thread *t)
{
    t->stack = spare_count > 0 ? spare_stacks[--spare_count]
                               : zeroed(b->stack_registers * sizeof(uint64_t) + b->stack_bytes);
    t->local = (char *)(t->stack + b->stack_registers);
    t->copy_count = t->copy_groups = 0;
    t->state = READY;
    enter_function(b, t, b->launch->kernel, t->stack, 0);
}

static void run_warp(block *b, thread *lanes, int lane_count)
{
    do {
        uint32_t flipped = next_random() % WARP_SIZE;
        for (uint32_t i = 0; i < WARP_SIZE; i++) {
            thread *t = &lanes[i ^ flipped];
            if (t >= lanes + lane_count || t->state > READY)
                continue;
            if (t->state == UNSTARTED)
                start(b, t);
            run_thread(b, t);
            if (t->state == EXITED) {
                spare_stacks[spare_count++] = t->stack;
                t->stack = NULL;
            }
        }
    } while (resolve_warp(b, lanes, lane_count));
}

/* Threads that have exited count as arrived, as on the hardware. Returns false when all have. */
static bool pass_barrier(block *b)
{
    const thread *first = NULL;
    uint32_t arrived = 0, votes = 0;
    for (thread *t = b->threads; t < b->threads + b->thread_count; t++) {
        if (t->state == EXITED)
            continue;
        first = first ? first : t;
        if (t->at != first->at)
            fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: thread %u waits at line %d",
                  first->index, first->at->line);
        if (t->at->count > (t->at->mode ? 3 : 1))
            fault(b, t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "barriers for part of a block are not simulated");
        arrived++;
        votes += value_of(t, 2) & 1;
    }
    for (thread *t = b->threads; arrived > 0 && t < b->threads + b->thread_count; t++) {
        if (t->state == EXITED)
            continue;
        mode reduction = t->at->mode;
        if (reduction)
            set_operand(t, 0,
                        reduction == MODE_popc ? votes
                        : reduction == MODE_or ? votes > 0
                                               : votes == arrived);
        t->at++;
        t->state = READY;
    }
    return arrived > 0;
}

static void run_block(block *b)
{
    reset_shared_memory(b);
    for (uint32_t i = 0; i < b->thread_count; i++)
        b->threads[i].state = UNSTARTED;
    uint32_t warp_count = ROUND_UP(b->thread_count, WARP_SIZE) / WARP_SIZE;
    do {
        b->block_synchronised = ++b->clock;
        uint32_t seed = next_random();
        for (uint32_t i = 0; i < warp_count; i++) {
            uint32_t first = shuffled(i, warp_count, seed) * WARP_SIZE;
            run_warp(b, &b->threads[first], MIN(b->thread_count - first, WARP_SIZE));
        }
    } while (pass_barrier(b));
}

static void run_grid(block *b)
{
    const uint32_t *grid = b->launch->grid;
    uint64_t count = (uint64_t)grid[0] * grid[1] * grid[2];
    uint32_t seed = next_random();
    for (uint64_t i = 0; i < count; i++) {
        unravel(b->position, shuffled(i, count, seed), grid);
        run_block(b);
    }
}

/* A stack has room for the kernel and one call of every function. */
static void prepare(block *b, launch *l)
{
    CUmodule module = l->kernel->module;
    b->launch = l;
    b->context = module->context;
    b->error = CUDA_SUCCESS;
    b->stack_registers = b->stack_bytes = 0;
    for (size_t i = 0; i < module->function_count; i++) {
        if (module->functions[i] == l->kernel || !module->functions[i]->is_kernel) {
            b->stack_registers += module->functions[i]->register_count;
            b->stack_bytes += module->functions[i]->local_bytes;
        }
    }
    b->thread_count = l->block[0] * l->block[1] * l->block[2];
    for (uint32_t i = 0; i < b->thread_count; i++) {
        b->threads[i].index = i;
        unravel(b->threads[i].position, i, l->block);
    }
}

CUresult run_launch(void *arguments)
{
    static block running;
    if (!is_handle(FUNCTION, ((launch *)arguments)->kernel)) {
        report("a graph launches a kernel whose module has been unloaded");
        return CUDA_ERROR_LAUNCH_FAILED;
    }
    prepare(&running, arguments);
    if (!setjmp(running.faulted))
        run_grid(&running);
    for (uint32_t i = 0; running.error && i < running.thread_count; i++) {
        free(running.threads[i].stack);
        running.threads[i].stack = NULL;
    }
    while (spare_count > 0)
        free(spare_stacks[--spare_count]);
    return running.error;
}

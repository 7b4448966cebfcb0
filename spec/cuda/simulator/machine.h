/* The state of a running kernel. Blocks run one after another, and each thread until it waits or ends. */
#pragma once

#include "program.h"

#include <setjmp.h>

typedef struct {
    CUfunction kernel;
    uint32_t grid[3], block[3], dynamic_shared_bytes;
    _Alignas(16) char parameters[];
} launch;

typedef enum { UNSTARTED, READY, AT_WARP, AT_BARRIER, EXITED } thread_state;

/* A cp.async that has yet to arrive. */
typedef struct {
    uint32_t address, size, group;
    char bytes[16];
} pending_copy;

typedef struct {
    thread_state state;
    uint32_t index, position[3];
    bool carry;
    CUfunction function;
    instruction *at;             /* what it is running, or waiting at */
    uint64_t *registers, *stack; /* of this frame, and of the first */
    char *local;
    pending_copy *copies;
    uint32_t copy_count, copy_groups;
} thread;

typedef struct {
    launch *launch;
    CUcontext context;
    uint32_t position[3], thread_count;
    size_t stack_registers, stack_bytes; /* of each thread */
    /* When the block and each warp last synchronised, on a clock that ticks whenever one does. */
    uint32_t clock, block_synchronised, warp_synchronised[MAX_THREADS / WARP_SIZE];
    thread threads[MAX_THREADS];
    jmp_buf faulted;
    CUresult error;
} block;

static inline uint64_t value_of(const thread *t, int index)
{
    const operand *o = &t->at->operands[index];
    return t->registers[o->reg] + o->constant;
}

static inline void set_operand(thread *t, int index, uint64_t value)
{
    t->registers[t->at->operands[index].reg] = value;
}

static inline uint64_t low_bits(uint64_t value, int bits)
{
    return value << (64 - bits) >> (64 - bits);
}

/* Extends an integer of the type to 64 bits. */
static inline uint64_t extend(uint64_t value, type of)
{
    int unused = 64 - of.bits;
    return of.kind == SIGNED ? (uint64_t)((int64_t)(value << unused) >> unused) : low_bits(value, of.bits);
}

static inline float as_f32(uint64_t bits)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static inline uint32_t bits_of_f32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

typedef enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 } ordering;

/* Of two extended integers. */
static inline ordering order_integers(uint64_t x, uint64_t y, type of)
{
    return x == y ? EQUAL : (of.kind == SIGNED ? (int64_t)x < (int64_t)y : x < y) ? LESS : GREATER;
}

/* blocks.c */
CUresult run_launch(void *arguments);
/* Reports where `t` is, and abandons the launch. */
__attribute__((format(printf, 4, 5))) _Noreturn void fault(block *b, const thread *t, CUresult error,
                                                           const char *format, ...);

/* threads.c */
void enter_function(block *b, thread *t, CUfunction function, uint64_t *registers, uint64_t frame);
void run_thread(block *b, thread *t);

/* warps.c. Completes what the lanes can now do together, and returns whether there was any. */
bool resolve_warp(block *b, thread *lanes, int lane_count);

/* matrices.c. All lanes of the warp are at the instruction. */
void load_matrices(block *b, thread *lanes);
void multiply_matrices(thread *lanes);

/* accesses.c */
typedef enum { READ, WRITE, UPDATE } access_kind;

void reset_shared_memory(const block *b);
/* Checks an access, and gives its bytes. `written` is what a WRITE will put there. */
char *access_memory(block *b, thread *t, space in, uint64_t address, size_t size, access_kind kind,
                    const void *written);
void run_load(block *b, thread *t);
void run_store(block *b, thread *t);
void run_atomic(block *b, thread *t);
void run_asynchronous_copy(block *b, thread *t);

/* integers.c */
extern const uint8_t orderings_accepted[];
uint64_t combine_integers(mode how, type of, uint64_t x, uint64_t y);
void run_integer(block *b, thread *t);

/* floats.c */
double float_value(uint64_t bits, type of);
uint64_t float_bits(double value, type of);
void run_float(thread *t);
void run_conversion(thread *t);
void run_comparison(thread *t);
void run_classification(thread *t);

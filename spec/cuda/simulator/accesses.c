/* A kernel's loads, stores and atomics, checked for bounds, alignment and races in shared memory. */
#include "machine.h"

#include <inttypes.h>

enum { SHARED_END = DYNAMIC_SHARED_START + MAX_SHARED_BYTES };

typedef struct {
    uint32_t time, thread;
} visit;

static char shared[SHARED_END];

static struct {
    visit read, written;
} history[SHARED_END];

void reset_shared_memory(const block *b)
{
    memset(shared + STATIC_SHARED_START, POISON, b->launch->kernel->shared_bytes);
    memset(shared + DYNAMIC_SHARED_START, POISON, b->launch->dynamic_shared_bytes);
}

static bool is_concurrent(const block *b, const thread *t, visit earlier)
{
    uint32_t warp = t->index / WARP_SIZE;
    return earlier.time >= b->block_synchronised && earlier.thread != t->index &&
           (earlier.thread / WARP_SIZE != warp || earlier.time >= b->warp_synchronised[warp]);
}

/* Looks at one byte in four, which finds every race between accesses of one width. Threads may write the
 * same value to one place. Atomics count as reads, so they race only with plain writes. */
static void check_races(block *b, const thread *t, uint32_t address, size_t size, const char *written)
{
    visit now = {b->clock, t->index};
    for (uint32_t at = address; at < address + size; at += 4) {
        visit *read = &history[at].read, *write = &history[at].written;
        if (is_concurrent(b, t, *write) &&
            !(written && memcmp(shared + at, written + (at - address), MIN(size, 4)) == 0))
            fault(b, t, CUDA_ERROR_LAUNCH_FAILED,
                  "race: thread %u wrote shared address %#x since the last barrier", write->thread, at);
        bool read_by_another = is_concurrent(b, t, *read);
        if (written && read_by_another)
            fault(b, t, CUDA_ERROR_LAUNCH_FAILED,
                  "race: thread %u used shared address %#x since the last barrier", read->thread, at);
        if (!read_by_another)
            *(written ? write : read) = now;
    }
}

static bool within(uint64_t address, size_t size, uint64_t start, uint64_t length)
{
    return address >= start && address + size <= start + length;
}

static char *bytes_in(block *b, thread *t, space in, uint64_t address, size_t size)
{
    launch *l = b->launch;
    switch (in) {
    case SHARED:
        return within(address, size, STATIC_SHARED_START, l->kernel->shared_bytes) ||
                       within(address, size, DYNAMIC_SHARED_START, l->dynamic_shared_bytes)
                   ? shared + address
                   : NULL;
    case LOCAL:
        return within(address, size, 0, t->registers[FRAME] + t->function->local_bytes) ? t->local + address
                                                                                        : NULL;
    case PARAM:
        return within(address, size, 0, l->kernel->parameter_bytes) ? l->parameters + address : NULL;
    default:
        return reach(b->context, address, size, &t->at->hint);
    }
}

static _Noreturn void refuse_access(block *b, const thread *t, CUresult error, space in, uint64_t address,
                                    size_t size, access_kind kind)
{
    static const char *const spaces[] = {"global", "shared", "local", "parameter", "global"};
    static const char *const kinds[] = {"read", "write", "atomic update"};
    fault(b, t, error, "%s %s of %zu bytes at %s address %#" PRIx64,
          error == CUDA_ERROR_MISALIGNED_ADDRESS ? "misaligned" : "out-of-bounds", kinds[kind], size,
          spaces[in], address);
}

char *access_memory(block *b, thread *t, space in, uint64_t address, size_t size, access_kind kind,
                    const void *written)
{
    if (in == GENERIC && address >> WINDOW_SHIFT < GLOBAL) {
        in = address >> WINDOW_SHIFT;
        address = low_bits(address, WINDOW_SHIFT);
    } else if (in != GENERIC && in != GLOBAL) {
        address = (uint32_t)address;
    }
    if (address & (size - 1))
        refuse_access(b, t, CUDA_ERROR_MISALIGNED_ADDRESS, in, address, size, kind);
    char *bytes = bytes_in(b, t, in, address, size);
    if (!bytes || (in == PARAM && kind != READ))
        refuse_access(b, t, CUDA_ERROR_ILLEGAL_ADDRESS, in, address, size, kind);
    if (in == SHARED)
        check_races(b, t, address, size, written);
    return bytes;
}

static size_t width_of(type of)
{
    return of.bits * of.lanes / 8;
}

/* With a constant size in each branch, none is a call. */
static inline void move(void *to, const void *from, size_t width)
{
    if (width == 4)
        memcpy(to, from, 4);
    else if (width == 8)
        memcpy(to, from, 8);
    else if (width == 2)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 1);
}

static inline uint64_t load(const char *bytes, size_t width)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    move(width == 8 ? (void *)&wide : &narrow, bytes, width);
    return wide | narrow;
}

__attribute__((flatten)) void run_load(block *b, thread *t)
{
    const instruction *in = t->at;
    int count = in->destinations;
    size_t width = width_of(in->type);
    const char *bytes = access_memory(b, t, in->space, value_of(t, count), count * width, READ, NULL);
    for (int i = 0; i < count; i++) {
        uint64_t value = load(bytes + i * width, width);
        set_operand(t, i, in->type.kind == SIGNED ? extend(value, in->type) : value);
    }
}

__attribute__((flatten)) void run_store(block *b, thread *t)
{
    const instruction *in = t->at;
    int count = in->count - 1;
    size_t width = width_of(in->type);
    char values[32];
    for (int i = 0; i < count; i++)
        move(values + i * width, &(uint64_t){value_of(t, 1 + i)}, width);
    char *bytes = access_memory(b, t, in->space, value_of(t, 0), count * width, WRITE, values);
    for (int i = 0; i < count; i++)
        move(bytes + i * width, values + i * width, width);
}

static uint64_t add_floats(uint64_t x, uint64_t y, type of)
{
    uint64_t sum = 0;
    for (int shift = 0; shift < of.lanes * of.bits; shift += of.bits)
        sum |= float_bits(float_value(x >> shift, of) + float_value(y >> shift, of), of) << shift;
    return sum;
}

/* atom and red, of scalars or of vectors. */
void run_atomic(block *b, thread *t)
{
    const instruction *in = t->at;
    int results = in->op == OP_atom ? in->destinations : 0;
    int count = in->mode == MODE_cas ? 1 : in->count - results - 1;
    size_t width = width_of(in->type);
    if (in->type.kind >= IEEE && in->mode != MODE_add)
        fault(b, t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "of floating atomics, only addition is simulated");
    char *bytes = access_memory(b, t, in->space, value_of(t, results), count * width, UPDATE, NULL);
    for (int i = 0; i < count; i++, bytes += width) {
        uint64_t old = load(bytes, width), given = value_of(t, results + 1 + i), updated;
        if (in->mode == MODE_cas)
            updated = old == low_bits(given, in->type.bits) ? value_of(t, results + 2) : old;
        else if (in->type.kind >= IEEE)
            updated = add_floats(old, given, in->type);
        else
            updated = combine_integers(in->mode, in->type, old, given);
        move(bytes, &updated, width);
        if (results > 0)
            set_operand(t, i, old);
    }
}

/* The destination holds poison from the start of a copy until the thread waits for it. */
static void start_copy(block *b, thread *t)
{
    pending_copy copy = {.address = value_of(t, 0), .size = value_of(t, 2), .group = t->copy_groups};
    uint32_t present = t->at->count > 3 ? (uint32_t)value_of(t, 3) : copy.size;
    uint64_t source = value_of(t, 1);
    if (present > copy.size || copy.size > sizeof copy.bytes)
        fault(b, t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "cp.async reads %u bytes into %u", present, copy.size);
    if (present > 0 && source % copy.size != 0)
        refuse_access(b, t, CUDA_ERROR_MISALIGNED_ADDRESS, GLOBAL, source, copy.size, READ);
    for (uint32_t i = 0; i < present; i++)
        copy.bytes[i] = *access_memory(b, t, GLOBAL, source + i, 1, READ, NULL);
    char poison[sizeof copy.bytes];
    memset(poison, POISON, sizeof poison);
    memcpy(access_memory(b, t, SHARED, copy.address, copy.size, WRITE, poison), poison, copy.size);
    *APPEND(t->copies, t->copy_count) = copy;
}

static void finish_copies(block *b, thread *t, uint32_t groups_left_pending)
{
    uint32_t kept = 0;
    for (const pending_copy *copy = t->copies; copy < t->copies + t->copy_count; copy++) {
        if (copy->group + groups_left_pending < t->copy_groups)
            memcpy(access_memory(b, t, SHARED, copy->address, copy->size, WRITE, copy->bytes), copy->bytes,
                   copy->size);
        else
            t->copies[kept++] = *copy;
    }
    t->copy_count = kept;
}

void run_asynchronous_copy(block *b, thread *t)
{
    mode step = t->at->mode;
    if (step == NO_MODE)
        start_copy(b, t);
    if (step == MODE_commit_group || step == MODE_wait_all)
        t->copy_groups++;
    if (step == MODE_wait_group || step == MODE_wait_all)
        finish_copies(b, t, value_of(t, 0));
}

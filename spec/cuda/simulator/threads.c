/* The interpreter's loop: control flow and the commonest instructions. */
#include "machine.h"

#include <math.h>

void enter_function(block *b, thread *t, CUfunction function, uint64_t *registers, uint64_t frame)
{
    if ((size_t)(registers - t->stack) + function->register_count > b->stack_registers ||
        frame + function->local_bytes > b->stack_bytes)
        fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "recursion has overflowed the stack");
    if (function->local_bytes > 0)
        memset(t->local + frame, POISON, function->local_bytes);
    registers[ZERO] = 0;
    registers[FRAME] = frame;
    t->registers = registers;
    t->function = function;
    t->at = function->code;
}

static void call(block *b, thread *t)
{
    const thread caller = *t;
    int named_at = caller.at->destinations;
    CUfunction callee = as_pointer(value_of(t, named_at));
    uint64_t frame = caller.registers[FRAME] + caller.function->local_bytes;
    enter_function(b, t, callee, caller.registers + caller.function->register_count, frame);
    t->registers[CALL] = (uintptr_t)caller.at;
    t->registers[CALLER] = (uintptr_t)caller.function;
    for (int i = 0; i < (int)callee->parameter_count; i++)
        memcpy(t->local + frame + callee->parameters[i].offset,
               t->local + value_of(&caller, named_at + 1 + i), callee->parameters[i].size);
}

static void return_to_caller(thread *t)
{
    slot result = t->function->result;
    const char *returned = t->local + t->registers[FRAME] + result.offset;
    t->at = as_pointer(t->registers[CALL]);
    t->function = as_pointer(t->registers[CALLER]);
    t->registers -= t->function->register_count;
    if (t->at->destinations > 0)
        memcpy(t->local + value_of(t, 0), returned, result.size);
    t->at++;
}

static uint32_t special_value(const block *b, const thread *t, special_register which)
{
    if (which < LANEID) {
        const uint32_t *vectors[] = {t->position, b->launch->block, b->position, b->launch->grid};
        return vectors[which / 3][which % 3];
    }
    uint32_t lane = t->index % WARP_SIZE, own = 1u << lane, below = own - 1;
    const uint32_t scalars[] = {lane,        t->index / WARP_SIZE, own,    below,
                                below | own, ~(below | own),       ~below, b->launch->dynamic_shared_bytes};
    return scalars[which - LANEID];
}

static uint64_t window_of(space in)
{
    return in == GLOBAL ? 0 : (uint64_t)in << WINDOW_SHIFT;
}

static void pack(thread *t)
{
    int parts = t->at->count - 1, width = t->at->type.bits / parts;
    uint64_t whole = 0;
    for (int i = 0; i < parts; i++)
        whole |= low_bits(value_of(t, 1 + i), width) << i * width;
    set_operand(t, 0, whole);
}

static void unpack(thread *t)
{
    int parts = t->at->destinations, width = t->at->type.bits / parts;
    uint64_t whole = value_of(t, parts);
    for (int i = 0; i < parts; i++)
        set_operand(t, i, whole >> i * width);
}

/* Runs an instruction that may move the thread or stop it. */
static void run_control(block *b, thread *t)
{
    switch (t->at->op) {
    case OP_brx: {
        const instruction *targets = &t->function->code[value_of(t, 1)];
        uint32_t index = value_of(t, 0);
        if (index >= targets->count)
            fault(b, t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no branch target %u", index);
        t->at = &t->function->code[targets->operands[index].constant];
        return;
    }
    case OP_call:
        return call(b, t);
    case OP_ret:
    case OP_exit:
        if (t->at->op == OP_ret && !t->function->is_kernel)
            return return_to_caller(t);
        t->state = EXITED;
        return;
    case OP_trap:
        fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "trap");
    default:
        t->state = t->at->op == OP_bar ? AT_BARRIER : AT_WARP;
    }
}

#define OPERAND(index) (registers[operands[index].reg] + operands[index].constant)
#define X OPERAND(1)
#define Y OPERAND(2)
#define Z OPERAND(3)

/* clang-format off */
void run_thread(block *b, thread *t)
{
    uint64_t *registers = t->registers;
    for (instruction *next = t->at;;) {
        instruction *in = next++;
        if (!((registers[in->guard.reg] + in->guard.constant) & 1))
            continue;
        const operand *operands = in->operands;
        uint64_t *result = &registers[operands[0].reg];
        t->at = in;
        switch (in->op) {
        case OP_nop:          break;
        case OP_bra:          next = &t->function->code[operands[0].constant]; break;
        case OP_mov:          *result = X; break;
        case OP_selp:         *result = Z & 1 ? X : Y; break;
        case OP_special:      *result = special_value(b, t, X); break;
        case OP_and:          *result = X & Y; break;
        case OP_or:           *result = X | Y; break;
        case OP_xor:          *result = X ^ Y; break;
        case OP_not:          *result = ~X; break;
        case OP_shl:          *result = (uint32_t)Y < 64 ? X << (uint32_t)Y : 0; break;
        case OP_add_integer:  *result = X + Y; break;
        case OP_sub_integer:  *result = X - Y; break;
        case OP_mad_low:      *result = X * Y + Z; break;
        case OP_mad_wide:     *result = extend(X, in->type) * extend(Y, in->type) + Z; break;
        case OP_cvt_integer:  *result = extend(extend(X, in->source_type), in->type); break;
        case OP_add_f32:      *result = bits_of_f32(as_f32(X) + as_f32(Y)); break;
        case OP_sub_f32:      *result = bits_of_f32(as_f32(X) - as_f32(Y)); break;
        case OP_mul_f32:      *result = bits_of_f32(as_f32(X) * as_f32(Y)); break;
        case OP_fma_f32:      *result = bits_of_f32(fmaf(as_f32(X), as_f32(Y), as_f32(Z))); break;
        case OP_isspacep:     *result = X >> WINDOW_SHIFT << WINDOW_SHIFT == window_of(in->space); break;
        case OP_cvta:         *result = X + (in->mode == MODE_to ? -1 : 1) * window_of(in->space); break;
        case OP_pack:         pack(t); break;
        case OP_unpack:       unpack(t); break;
        case OP_ld:           run_load(b, t); break;
        case OP_st:           run_store(b, t); break;
        case OP_atom:
        case OP_red:          run_atomic(b, t); break;
        case OP_cp:           run_asynchronous_copy(b, t); break;
        case OP_float:        run_float(t); break;
        case OP_cvt:          run_conversion(t); break;
        case OP_testp:        run_classification(t); break;
        case OP_set:
        case OP_setp:         run_comparison(t); break;
        case OP_setp_integer:
            *result = (orderings_accepted[in->mode] &
                       order_integers(extend(X, in->type), extend(Y, in->type), in->type)) != 0;
            break;
        case OP_brx: case OP_call: case OP_ret: case OP_exit: case OP_trap: case OP_bar: case OP_bar_warp:
        case OP_shfl: case OP_vote: case OP_match: case OP_redux: case OP_activemask: case OP_ldmatrix:
        case OP_mma:
            run_control(b, t);
            if (t->state != READY)
                return;
            next = t->at;
            registers = t->registers;
            break;
        default:              run_integer(b, t);
        }
    }
}
/* clang-format on */

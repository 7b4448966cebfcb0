/* PTX, decoded. */
#pragma once

#include "driver.h"

/* clang-format off */
#define OPCODES(X) \
    X(abs) X(activemask) X(add) X(addc) X(and) X(atom) X(bar) X(bfe) X(bfi) X(bfind) X(bra) X(brev) X(brx) \
    X(call) X(clz) X(copysign) X(cos) X(cp) X(cvt) X(cvta) X(div) X(ex2) X(exit) X(fma) X(isspacep) X(ld) \
    X(ldmatrix) X(lg2) X(lop3) X(mad) X(mad24) X(madc) X(match) X(max) X(min) X(mma) X(mov) X(mul) X(mul24) \
    X(neg) X(nop) X(not) X(or) X(popc) X(prmt) X(rcp) X(red) X(redux) X(rem) X(ret) X(rsqrt) X(sad) X(selp) \
    X(set) X(setp) X(shf) X(shfl) X(shl) X(shr) X(sin) X(sqrt) X(st) X(sub) X(subc) X(tanh) X(testp) \
    X(trap) X(vote) X(xor)

/* Modifiers that choose what an instruction does. */
#define MODES(X) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan) \
    X(lo) X(ls) X(hi) X(hs) X(wide) X(l) X(r) X(to) \
    X(and) X(or) X(xor) X(add) X(min) X(max) X(inc) X(dec) X(cas) X(exch) X(popc) \
    X(up) X(down) X(bfly) X(idx) X(all) X(any) X(uni) X(ballot) \
    X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal) \
    X(commit_group) X(wait_group) X(wait_all)

/* Modifiers that adjust it. */
#define FLAGS(X) \
    X(ftz) X(sat) X(satfinite) X(relu) X(NaN) X(approx) X(cc) X(clamp) X(shiftamt) X(warp) X(trans) X(nc) \
    X(m16n8k16) X(integral)

#define AS_OPCODE(name) OP_##name,
#define AS_MODE(name) MODE_##name,
#define AS_FLAG(name) FLAG_##name,

typedef enum {
    OPCODES(AS_OPCODE)
    /* Forms that the decoder tells apart, the common ones for speed. */
    OP_pack, OP_unpack, OP_special, OP_bar_warp, OP_float, OP_cvt_integer, OP_setp_integer,
    OP_add_integer, OP_sub_integer, OP_mad_low, OP_mad_wide, OP_add_f32, OP_sub_f32, OP_mul_f32, OP_fma_f32,
} opcode;

typedef enum { NO_MODE, MODES(AS_MODE) } mode;
typedef enum { FLAGS(AS_FLAG) } flag;

typedef enum { TID, NTID = 3, CTAID = 6, NCTAID = 9, LANEID = 12, WARPID, LANEMASK_EQ, LANEMASK_LT,
               LANEMASK_LE, LANEMASK_GT, LANEMASK_GE, DYNAMIC_SMEM_SIZE } special_register;
/* clang-format on */

#define HAS(instruction, name) ((instruction)->flags >> FLAG_##name & 1)

typedef enum { UNSIGNED, SIGNED, IEEE, BFLOAT } type_kind;

typedef struct {
    uint8_t kind, bits, lanes; /* f16x2 has 16 bits and 2 lanes */
} type;

/* Constants live in global memory. Another space's generic addresses have its number in their top byte. */
typedef enum { GENERIC, SHARED, LOCAL, PARAM, GLOBAL } space;

enum {
    WINDOW_SHIFT = 56,
    STATIC_SHARED_START = 1024,
    DYNAMIC_SHARED_START = 64 << 10,
};

/* Every frame begins with these. FRAME holds the local address of its variables, and CALL the instruction
 * that made it. */
enum { ZERO, SINK, FRAME, CALL, CALLER, FIRST_REGISTER };

/* Its value is the register's plus the constant, which covers immediates, addresses and labels. A predicate
 * is the lowest bit, so adding 1 negates it. Bits above a type's width mean nothing. */
typedef struct {
    uint64_t constant;
    uint32_t reg;
} operand;

typedef struct {
    uint8_t op, base_op; /* as it is run, and as it is written */
    uint8_t mode, second_mode, space;
    type type, source_type;
    uint16_t count, destinations; /* operands, with vectors flattened, and how many the first stands for */
    int rounding, line;
    uint32_t flags;
    operand guard, *operands;
    size_t hint; /* for find_allocation */
} instruction;

typedef struct {
    uint32_t offset, size;
} slot;

/* A kernel's parameters lie in their own space, and a function's in its frame. */
struct CUfunc_st {
    CUmodule module;
    const char *name;
    bool is_kernel;
    instruction *code;
    size_t length;
    slot *parameters, result;
    size_t parameter_count;
    uint32_t parameter_bytes, register_count, local_bytes, shared_bytes, max_dynamic_shared_bytes;
    uint32_t max_threads, required_block[3];
};

typedef struct {
    const char *name;
    CUdeviceptr address;
    size_t size;
} variable;

struct CUmod_st {
    CUcontext context;
    CUfunction *functions;
    variable *variables;
    void **blocks; /* names and operands */
    size_t function_count, variable_count, block_count;
};

/* parser.c. Reports what it cannot read; the module must be freed either way. */
bool parse_module(CUmodule module, const char *text);

/* decoder.c. A mnemonic is decoded before its operands are read, and specialised after. */
bool decode_type(type *out, const char *name);
bool decode_special_register(special_register *out, const char *name);
bool decode_mnemonic(instruction *out, const char *mnemonic);
void specialise(instruction *in, bool in_kernel);

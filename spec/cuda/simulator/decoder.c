/* From mnemonics to instructions. */
#include "program.h"

#include <fenv.h>

#define AS_TEXT(name) #name,
#define FIND(word, names) find(word, names, COUNT(names))

static const char *const opcodes[] = {OPCODES(AS_TEXT)};
static const char *const modes[] = {"", MODES(AS_TEXT)};
static const char *const flags[] = {FLAGS(AS_TEXT)};
static const char *const spaces[] = {"", "shared", "local", "param", "global", "const"};
static const char *const roundings[] = {"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"};
static const int rounding_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

/* With one thread running at a time and no caches, these change nothing. */
static const char *const idle_opcodes[] = {"membar", "fence", "nanosleep", "prefetch"};
static const char *const idle_modifiers[] = {
    "sync", "aligned", "volatile", "weak", "relaxed", "acquire", "release", "acq_rel", "sc",
    "cta",  "gpu",     "sys",      "gl",   "ca",      "cg",      "cs",      "lu",      "cv",
    "wb",   "wt",      "L1",       "L2",   "full",    "noftz",   "wrap",    "red",     "async",
    "row",  "col",     "m8n8",     "v2",   "v4",      "x1",      "x2",      "x4"};

static int find(const char *word, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (word[0] == names[i][0] && strcmp(word, names[i]) == 0)
            return (int)i;
    return -1;
}

bool decode_type(type *out, const char *name)
{
    static const char *const names[] = {"b8",  "b16",   "b32",  "b64",    "u8",  "u16", "u32",
                                        "u64", "s8",    "s16",  "s32",    "s64", "f16", "f32",
                                        "f64", "f16x2", "bf16", "bf16x2", "pred"};
    if (FIND(name, names) < 0)
        return false;
    out->kind = name[0] == 's' ? SIGNED : name[0] == 'f' ? IEEE : name[1] == 'f' ? BFLOAT : UNSIGNED;
    out->bits = name[0] == 'p' ? 1 : strtol(strpbrk(name, "1368"), NULL, 10);
    out->lanes = strchr(name, 'x') ? 2 : 1;
    return true;
}

bool decode_special_register(special_register *out, const char *name)
{
    static const char *const names[] = {"%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",
                                        "%ntid.y",      "%ntid.z",      "%ctaid.x",     "%ctaid.y",
                                        "%ctaid.z",     "%nctaid.x",    "%nctaid.y",    "%nctaid.z",
                                        "%laneid",      "%warpid",      "%lanemask_eq", "%lanemask_lt",
                                        "%lanemask_le", "%lanemask_gt", "%lanemask_ge", "%dynamic_smem_size"};
    int found = FIND(name, names);
    *out = (special_register)found;
    return found >= 0;
}

static bool decode_modifier(instruction *in, const char *word)
{
    type named;
    if (decode_type(&named, word)) {
        if (!in->type.bits)
            in->type = in->source_type = named;
        else if (in->op != OP_mma || named.bits == 16)
            in->source_type = named;
        return true;
    }
    int mode_index = FIND(word, modes), flag_index = FIND(word, flags);
    int space_index = FIND(word, spaces), rounding_index = FIND(word, roundings);
    if (mode_index > 0) {
        *(in->mode ? &in->second_mode : &in->mode) = mode_index;
    } else if (flag_index >= 0) {
        in->flags |= 1u << flag_index;
    } else if (space_index > 0) {
        in->space = MIN(space_index, GLOBAL);
    } else if (rounding_index >= 0) {
        in->rounding = rounding_modes[rounding_index % 4];
        in->flags |= (uint32_t)(rounding_index >= 4) << FLAG_integral;
    } else {
        return FIND(word, idle_modifiers) >= 0;
    }
    return true;
}

bool decode_mnemonic(instruction *out, const char *mnemonic)
{
    char text[128], *rest = text;
    snprintf(text, sizeof text, "%s", mnemonic);
    const char *name = strsep(&rest, ".");
    int op = FIND(strcmp(name, "barrier") == 0 ? "bar" : name, opcodes);
    if (op < 0 && FIND(name, idle_opcodes) < 0)
        return false;
    out->op = out->base_op = op < 0 ? OP_nop : op;
    out->rounding = FE_TONEAREST;
    for (char *word; (word = strsep(&rest, "."));) {
        word[strcspn(word, ":")] = '\0'; /* shared::cta, L2::128B */
        if (!decode_modifier(out, word))
            return false;
    }
    return out->op != OP_mma || (HAS(out, m16n8k16) && out->source_type.bits == 16);
}

static opcode floating_form(const instruction *in)
{
    bool plain = in->type.bits == 32 && in->flags == 0 && in->rounding == FE_TONEAREST;
    switch (in->op) {
    case OP_add:
        return plain ? OP_add_f32 : OP_float;
    case OP_sub:
        return plain ? OP_sub_f32 : OP_float;
    case OP_mul:
        return plain ? OP_mul_f32 : OP_float;
    case OP_fma:
    case OP_mad:
        return plain ? OP_fma_f32 : OP_float;
    case OP_abs:
    case OP_neg:
    case OP_min:
    case OP_max:
    case OP_div:
    case OP_rcp:
    case OP_sqrt:
    case OP_rsqrt:
    case OP_sin:
    case OP_cos:
    case OP_tanh:
    case OP_ex2:
    case OP_lg2:
    case OP_copysign:
        return OP_float;
    default:
        return in->op;
    }
}

static opcode integer_form(const instruction *in)
{
    bool plain = in->flags == 0 && in->source_type.kind < IEEE;
    switch (plain ? in->op : OP_nop) {
    case OP_add:
        return OP_add_integer;
    case OP_sub:
        return OP_sub_integer;
    case OP_mul: /* its missing addend reads as zero */
    case OP_mad:
        return in->mode == MODE_lo ? OP_mad_low : in->mode == MODE_wide ? OP_mad_wide : in->op;
    case OP_cvt:
        return OP_cvt_integer;
    case OP_setp:
        return in->count == 3 ? OP_setp_integer : in->op;
    default:
        return in->op;
    }
}

void specialise(instruction *in, bool in_kernel)
{
    if ((in->op == OP_ld || in->op == OP_st) && in->space == PARAM) {
        const operand *address = &in->operands[in->op == OP_ld ? in->destinations : 0];
        if (!in_kernel || address->reg == FRAME)
            in->space = LOCAL;
    }
    if (in->op == OP_mov && in->count > 2)
        in->op = in->destinations > 1 ? OP_unpack : OP_pack;
    else if (in->op == OP_bar && HAS(in, warp))
        in->op = OP_bar_warp;
    else
        in->op = in->type.kind >= IEEE ? floating_form(in) : integer_form(in);
}

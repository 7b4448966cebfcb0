/* The less common integer instructions. */
#include "machine.h"

const uint8_t orderings_accepted[] = {
    [MODE_eq] = EQUAL,
    [MODE_ne] = LESS | GREATER,
    [MODE_lt] = LESS,
    [MODE_le] = LESS | EQUAL,
    [MODE_gt] = GREATER,
    [MODE_ge] = GREATER | EQUAL,
    [MODE_lo] = LESS,
    [MODE_ls] = LESS | EQUAL,
    [MODE_hi] = GREATER,
    [MODE_hs] = GREATER | EQUAL,
    [MODE_equ] = UNORDERED | EQUAL,
    [MODE_neu] = UNORDERED | LESS | GREATER,
    [MODE_ltu] = UNORDERED | LESS,
    [MODE_leu] = UNORDERED | LESS | EQUAL,
    [MODE_gtu] = UNORDERED | GREATER,
    [MODE_geu] = UNORDERED | GREATER | EQUAL,
    [MODE_num] = LESS | EQUAL | GREATER,
    [MODE_nan] = UNORDERED,
};

uint64_t combine_integers(mode how, type of, uint64_t x, uint64_t y)
{
    x = extend(x, of);
    y = extend(y, of);
    switch (how) {
    case MODE_and:
        return x & y;
    case MODE_or:
        return x | y;
    case MODE_xor:
        return x ^ y;
    case MODE_add:
        return x + y;
    case MODE_min:
        return order_integers(x, y, of) == LESS ? x : y;
    case MODE_max:
        return order_integers(x, y, of) == LESS ? y : x;
    case MODE_inc:
        return x >= y ? 0 : x + 1;
    case MODE_dec:
        return x == 0 || x > y ? y : x - 1;
    default:
        return y;
    }
}

static __int128 widen(uint64_t extended, type of)
{
    return of.kind == SIGNED ? (__int128)(int64_t)extended : (__int128)extended;
}

/* The half that the instruction asks for, of a product of `bits`-wide factors. */
static uint64_t product(const instruction *in, uint64_t x, uint64_t y, int bits)
{
    type of = {in->type.kind, bits, 1};
    unsigned __int128 whole = (unsigned __int128)widen(extend(x, of), of) * widen(extend(y, of), of);
    return in->mode != MODE_hi ? whole : whole >> (bits == 24 ? 16 : bits);
}

/* For a subtraction, the carry is the borrow. */
static uint64_t sum(thread *t, uint64_t x, uint64_t y, int sign, bool carries_in)
{
    const instruction *in = t->at;
    if (HAS(in, sat))
        return MAX(INT32_MIN, MIN(INT32_MAX, (int64_t)(int32_t)x + sign * (int64_t)(int32_t)y));
    int bits = in->type.bits;
    __int128 total = low_bits(x, bits) + sign * ((__int128)low_bits(y, bits) + (carries_in && t->carry));
    if (HAS(in, cc))
        t->carry = total >> bits != 0;
    return total;
}

/* The hardware does not trap on a zero divisor, and its result is unspecified. */
static uint64_t divide(uint64_t x, uint64_t y, type of, bool wants_remainder)
{
    if (y == 0)
        return UINT64_MAX;
    if (of.kind != SIGNED)
        return wants_remainder ? x % y : x / y;
    if (y == UINT64_MAX)
        return wants_remainder ? 0 : -x;
    return wants_remainder ? (int64_t)x % (int64_t)y : (int64_t)x / (int64_t)y;
}

static uint64_t extract_field(uint64_t x, uint8_t start, uint8_t length, type of)
{
    if (length == 0)
        return 0;
    uint64_t shifted = widen(x, of) >> MIN(start, 64);
    return extend(shifted, (type){of.kind, MIN(length, 64), 1});
}

static uint64_t insert_field(uint64_t field, uint64_t into, uint8_t start, uint8_t length)
{
    if (length == 0 || start >= 64)
        return into;
    uint64_t mask = low_bits(UINT64_MAX, MIN(length, 64)) << start;
    return (into & ~mask) | (field << start & mask);
}

static int significant_bits(uint64_t x)
{
    return x ? 64 - __builtin_clzll(x) : 0;
}

static uint64_t find_leading_bit(const instruction *in, uint64_t x)
{
    int position = significant_bits(widen(x, in->type) < 0 ? ~x : x) - 1;
    return HAS(in, shiftamt) && position >= 0 ? in->type.bits - 1 - position : position;
}

static uint64_t reverse_bits(uint64_t x, int bits)
{
    uint64_t reversed = 0;
    for (int i = 0; i < bits; i++)
        reversed = reversed << 1 | (x >> i & 1);
    return reversed;
}

static uint64_t permute_bytes(uint64_t bytes, uint64_t selectors)
{
    uint64_t permuted = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        uint8_t chosen = bytes >> (selectors & 7) * 8;
        permuted |= (uint64_t)(selectors & 8 ? (chosen >> 7) * 0xff : chosen) << i * 8;
    }
    return permuted;
}

static uint64_t funnel_shift(const instruction *in, uint64_t pair, uint32_t count)
{
    count = HAS(in, clamp) ? MIN(count, 32) : count % 32;
    return in->mode == MODE_l ? pair << count >> 32 : pair >> count;
}

static uint64_t apply_truth_table(uint64_t x, uint64_t y, uint64_t z, uint64_t table)
{
    uint64_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
    return result;
}

/* clang-format off */
static uint64_t calculate(block *b, thread *t)
{
    const instruction *in = t->at;
    type of = in->type;
    uint64_t x = extend(value_of(t, 1), of), y = extend(value_of(t, 2), of), z = value_of(t, 3);
    switch (in->op) {
    case OP_add:   return sum(t, x, y, 1, false);
    case OP_addc:  return sum(t, x, y, 1, true);
    case OP_sub:   return sum(t, x, y, -1, false);
    case OP_subc:  return sum(t, x, y, -1, true);
    case OP_mul:   return product(in, x, y, of.bits);
    case OP_mad:   return sum(t, product(in, x, y, of.bits), z, 1, false);
    case OP_madc:  return sum(t, product(in, x, y, of.bits), z, 1, true);
    case OP_mul24: return product(in, x, y, 24);
    case OP_mad24: return sum(t, product(in, x, y, 24), z, 1, false);
    case OP_div:   return divide(x, y, of, false);
    case OP_rem:   return divide(x, y, of, true);
    case OP_neg:   return -x;
    case OP_abs:   return (int64_t)x < 0 ? -x : x;
    case OP_sad:   return z + (order_integers(x, y, of) == LESS ? y - x : x - y);
    case OP_min:   return combine_integers(MODE_min, of, x, y);
    case OP_max:   return combine_integers(MODE_max, of, x, y);
    case OP_shr:   return widen(x, of) >> MIN((uint32_t)value_of(t, 2), 64);
    case OP_shf:   return funnel_shift(in, y << 32 | x, z);
    case OP_prmt:  return permute_bytes(y << 32 | x, z);
    case OP_popc:  return __builtin_popcountll(x);
    case OP_clz:   return of.bits - significant_bits(x);
    case OP_bfind: return find_leading_bit(in, x);
    case OP_brev:  return reverse_bits(x, of.bits);
    case OP_bfe:   return extract_field(x, y, z, of);
    case OP_bfi:   return insert_field(x, y, z, value_of(t, 4));
    case OP_lop3:  return apply_truth_table(x, y, z, value_of(t, 4));
    default:       fault(b, t, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the instruction has no integer form");
    }
}
/* clang-format on */

void run_integer(block *b, thread *t)
{
    set_operand(t, 0, calculate(b, t));
}

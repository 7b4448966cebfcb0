#include "backends/cpu/truths.h"

#define DEFINE_LOOP(isa, target, name, operands, expression) \
    TIDE_DEFINE_LOOP(isa, target, uint8_t, name, operands, expression)
#define LIST_LOOP(isa, target, name) [isa] = name##_##isa##_uint8_t,

#define TRUTH_LOOPS(name, operands, expression) \
    TIDE_EACH_ISA(DEFINE_LOOP, name, operands, expression) \
    static tide_loop *const name[TIDE_ISA_COUNT] = {TIDE_EACH_ISA(LIST_LOOP, name)}

TRUTH_LOOPS(both, (x, y), (x != 0) & (y != 0));
TRUTH_LOOPS(either, (x, y), (x != 0) | (y != 0));
TRUTH_LOOPS(differ, (x, y), (x != 0) != (y != 0));
TRUTH_LOOPS(agree, (x, y), (x != 0) == (y != 0));
TRUTH_LOOPS(opposite, (x), x == 0);

tide_loop *tide_truth_loop(const tide_call *call)
{
    if (call->promoted != TIDE_BOOL)
        return NULL;
    const struct {
        const tide_op *op;
        tide_loop *const *loops;
    } forms[] = {
        {TIDE_OP_REF(bitwise_and), both},   {TIDE_OP_REF(logical_and), both},
        {TIDE_OP_REF(mul), both},           {TIDE_OP_REF(bitwise_or), either},
        {TIDE_OP_REF(logical_or), either},  {TIDE_OP_REF(bitwise_xor), differ},
        {TIDE_OP_REF(logical_xor), differ}, {TIDE_OP_REF(ne), differ},
        {TIDE_OP_REF(eq), agree},           {TIDE_OP_REF(logical_not), opposite},
    };
    for (size_t i = 0; i < TIDE_COUNT_OF(forms); i++)
        if (forms[i].op == call->op)
            return forms[i].loops[tide_get_isa()];
    return NULL;
}

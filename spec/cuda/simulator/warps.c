/* Instructions that the lanes of a warp run together. */
#include "machine.h"

#define EACH_LANE(lane, mask) \
    for (uint32_t lane##_rest = (mask), lane; lane##_rest && (lane = __builtin_ctz(lane##_rest), true); \
         lane##_rest &= lane##_rest - 1)

typedef struct {
    uint64_t value;
    bool predicate;
} outcome;

static uint32_t mask_of(const thread *t)
{
    return t->at->op == OP_mma || t->at->op == OP_ldmatrix ? UINT32_MAX : value_of(t, t->at->count - 1);
}

static uint64_t offered_by(const thread *t)
{
    return extend(value_of(t, t->at->destinations), t->at->type);
}

static outcome shuffle(block *b, const thread *lanes, int lane, uint32_t members)
{
    const thread *t = &lanes[lane];
    mode direction = t->at->mode;
    int distance = value_of(t, t->at->destinations + 1) & 31;
    uint32_t bounds = value_of(t, t->at->destinations + 2);
    int segment = bounds >> 8 & 31, limit = (lane & segment) | (bounds & 31 & ~segment);
    int source = direction == MODE_up     ? lane - distance
                 : direction == MODE_down ? lane + distance
                 : direction == MODE_bfly ? lane ^ distance
                                          : (lane & segment) | (distance & ~segment);
    bool in_range = direction == MODE_up ? source >= limit : source <= limit;
    if (members != mask_of(t))
        fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "the shuffle's mask %#x names the exited or absent lanes %#x",
              mask_of(t), mask_of(t) & ~members);
    source = in_range ? source : lane;
    return (outcome){members >> source & 1 ? offered_by(&lanes[source]) : UINT64_MAX, in_range};
}

static outcome poll(const thread *lanes, const thread *t, uint32_t members)
{
    const instruction *in = t->at;
    uint32_t agreeing = 0;
    EACH_LANE (lane, members) {
        uint64_t offered = offered_by(&lanes[lane]);
        agreeing |= (uint32_t)(in->op == OP_vote ? offered & 1 : offered == offered_by(t)) << lane;
    }
    bool all = agreeing == members;
    if (in->op == OP_match)
        return (outcome){in->mode == MODE_any || all ? agreeing : 0, all};
    if (in->mode == MODE_ballot)
        return (outcome){.value = agreeing};
    return (outcome){.value =
                         in->mode == MODE_any ? agreeing != 0 : all || (in->mode == MODE_uni && !agreeing)};
}

static outcome reduce(const thread *lanes, const instruction *in, uint32_t members)
{
    uint64_t total = offered_by(&lanes[__builtin_ctz(members)]);
    EACH_LANE (lane, members & (members - 1))
        total = combine_integers(in->mode, in->type, total, offered_by(&lanes[lane]));
    return (outcome){.value = total};
}

static void exchange(block *b, thread *lanes, uint32_t members)
{
    outcome outcomes[WARP_SIZE];
    EACH_LANE (lane, members) {
        const instruction *in = lanes[lane].at;
        outcomes[lane] = in->op == OP_activemask ? (outcome){.value = members}
                         : in->op == OP_shfl     ? shuffle(b, lanes, (int)lane, members)
                         : in->op == OP_redux    ? reduce(lanes, in, members)
                                                 : poll(lanes, &lanes[lane], members);
    }
    EACH_LANE (lane, members) {
        set_operand(&lanes[lane], 0, outcomes[lane].value);
        if (lanes[lane].at->destinations == 2)
            set_operand(&lanes[lane], 1, outcomes[lane].predicate);
    }
}

static void complete(block *b, thread *lanes, uint32_t members)
{
    const thread *first = &lanes[__builtin_ctz(members)];
    opcode op = first->at->op;
    if ((op == OP_mma || op == OP_ldmatrix) && members != UINT32_MAX)
        fault(b, first, CUDA_ERROR_LAUNCH_FAILED, "a matrix instruction lacks the lanes %#x", ~members);
    if (op == OP_bar_warp)
        b->warp_synchronised[first->index / WARP_SIZE] = ++b->clock;
    else if (op == OP_mma)
        multiply_matrices(lanes);
    else if (op == OP_ldmatrix)
        load_matrices(b, lanes);
    else
        exchange(b, lanes, members);
    EACH_LANE (lane, members) {
        lanes[lane].at++;
        lanes[lane].state = READY;
    }
}

/* Lanes with a mask may meet at different instructions of one kind. */
static bool meets(const thread *t, const thread *other)
{
    opcode op = t->at->op;
    if (op == OP_activemask || op == OP_mma || op == OP_ldmatrix)
        return other->at == t->at;
    return other->at->op == op && other->at->mode == t->at->mode && mask_of(other) == mask_of(t);
}

bool resolve_warp(block *b, thread *lanes, int lane_count)
{
    uint32_t alive = 0, waiting = 0;
    for (int lane = 0; lane < lane_count; lane++) {
        alive |= (uint32_t)(lanes[lane].state != EXITED) << lane;
        waiting |= (uint32_t)(lanes[lane].state == AT_WARP) << lane;
    }
    EACH_LANE (leader, waiting) {
        const thread *t = &lanes[leader];
        uint32_t met = 0;
        EACH_LANE (lane, waiting)
            met |= (uint32_t)meets(t, &lanes[lane]) << lane;
        uint32_t members = t->at->op == OP_activemask ? met : mask_of(t) & alive;
        if (!(members >> leader & 1))
            fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "the mask %#x leaves out the lane itself", mask_of(t));
        if ((met & members) == members) {
            complete(b, lanes, members);
            return true;
        }
    }
    if (waiting) {
        const thread *t = &lanes[__builtin_ctz(waiting)];
        fault(b, t, CUDA_ERROR_LAUNCH_FAILED, "divergent warp: some lanes of the mask %#x wait elsewhere",
              mask_of(t));
    }
    return false;
}

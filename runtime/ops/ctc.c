/* Connectionist temporal classification: the probability of a label sequence, summed over its alignments.
 * Only the forward recursion is written here, and the tape gives the backward one. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ops/copies.h"
#include "ops/losses.h"
#include "ops/padding.h"

enum { LOG_PROBS, TARGETS, INPUT_LENGTHS, TARGET_LENGTHS, BLANK, REDUCTION, ZERO_INFINITY };

/* The log of a probability of 0. Minus infinity would fill the gradient with NaN. */
static const double never = -1e30;

typedef struct problem {
    tide_tensor *log_probs;                      /* (T, N, C) */
    tide_tensor *input_lengths, *target_lengths; /* (N) */
    tide_tensor *labels;                         /* (N, S + 1): a blank, the target, and blanks after it */
    int64_t steps, batch, classes, blank;
} problem;

static void require_within(tide_builder *b, tide_tensor *integers, int64_t low, int64_t high,
                           const char *what)
{
    tide_text rule;
    snprintf(rule.text, sizeof rule.text, "%s must be in " TIDE_I64 ".." TIDE_I64, what, low, high);
    TIDE_CALL_ALL(b, require_within, TIDE_CALL(b, to_dtype, integers, TIDE_FLOAT64), low, high,
                  &rule.text[0]);
}

static tide_status read_lengths(tide_tensor **out, tide_builder *b, const tide_call *call, int i,
                                int64_t batch, int64_t most)
{
    const char *name = call->op->schema.params[i].name;
    tide_tensor *given = call->args[i].tensor;
    TIDE_REQUIRE(TIDE_INTEGERS & TIDE_ONLY(given->dtype) && given->numel == batch,
                 "%s must hold an integer for each of the " TIDE_I64 " samples, but is %s", name, batch,
                 TIDE_SHOW(given));
    *out = TIDE_CALL(b, flatten, TIDE_CALL(b, to_device, given, call->device, TIDE_INT64));
    require_within(b, *out, 0, most, name);
    return b->status;
}

/* Where each sample's labels start among all the elements of `targets`, from 0. */
static tide_status find_starts(tide_tensor **out, tide_builder *b, const problem *p,
                               const tide_tensor *targets)
{
    if (targets->shape.rank == 2) {
        tide_tensor *rows = TIDE_CALL(b, arange, p->batch, TIDE_INT64, targets->device);
        *out = TIDE_CALL(b, mul, rows, targets->shape.dims[1]);
        return b->status;
    }
    tide_tensor *ends = TIDE_CALL(b, cumsum, p->target_lengths, 0);
    int64_t total;
    TIDE_TRY(tide_longest_of(&total, b, ends));
    TIDE_REQUIRE(total == targets->numel || p->batch == 1,
                 "target_lengths add up to " TIDE_I64 ", which is not the length of targets, %s", total,
                 TIDE_SHOW(targets));
    *out = TIDE_CALL(b, sub, ends, p->target_lengths);
    return b->status;
}

static tide_status read_labels(problem *p, tide_builder *b, tide_tensor *targets)
{
    int64_t longest;
    tide_tensor *starts;
    TIDE_TRY(tide_longest_of(&longest, b, p->target_lengths));
    TIDE_TRY(find_starts(&starts, b, p, targets));
    tide_tensor *places = TIDE_CALL(b, arange, longest, TIDE_INT64, targets->device);
    tide_tensor *is_label = TIDE_CALL(b, lt, places, TIDE_CALL(b, unsqueeze, p->target_lengths, 1));
    places = TIDE_CALL(b, add, places, TIDE_CALL(b, unsqueeze, starts, 1));
    places = TIDE_CALL(b, add, TIDE_CALL(b, where, is_label, places, 0), TIDE_INDEX_BASE);
    tide_tensor *labels = TIDE_CALL(b, take, TIDE_CALL(b, to_dtype, targets, TIDE_INT64), places);
    labels = TIDE_CALL(b, where, is_label, labels, p->blank);
    require_within(b, labels, TIDE_INDEX_BASE, p->classes, "labels");
    p->labels = TIDE_CALL(b, pad, labels, TIDE_INTS(1, 0), TIDE_PAD_CONSTANT, p->blank);
    return b->status;
}

static tide_status describe(problem *p, tide_builder *b, const tide_call *call)
{
    tide_tensor *x = call->args[LOG_PROBS].tensor, *targets = call->args[TARGETS].tensor;
    TIDE_REQUIRE(x->shape.rank == 2 || x->shape.rank == 3, "log_probs must be (T, N, C) or (T, C), not %s",
                 TIDE_SHOW(x));
    p->log_probs = tide_widened(b, x->shape.rank == 2 ? TIDE_CALL(b, unsqueeze, x, 1) : x);
    TIDE_TRY(b->status);
    const int64_t *dims = p->log_probs->shape.dims;
    p->steps = dims[0], p->batch = dims[1], p->classes = dims[2], p->blank = call->args[BLANK].integer;
    TIDE_REQUIRE(p->blank >= TIDE_INDEX_BASE && p->blank <= p->classes,
                 "blank is " TIDE_I64 "\n  classes count from 1, so it must be in 1.." TIDE_I64, p->blank,
                 p->classes);
    int rank = targets->shape.rank;
    TIDE_REQUIRE(
        TIDE_INTEGERS & TIDE_ONLY(targets->dtype) &&
            (rank == 1 || (rank == 2 && targets->shape.dims[0] == p->batch)),
        "targets %s do not fit log_probs %s\n  they must be integers: a padded row for each sample, or "
        "all of them in one vector",
        TIDE_SHOW(targets), TIDE_SHOW(x));
    TIDE_TRY(read_lengths(&p->input_lengths, b, call, INPUT_LENGTHS, p->batch, p->steps));
    TIDE_TRY(
        read_lengths(&p->target_lengths, b, call, TARGET_LENGTHS, p->batch, targets->shape.dims[rank - 1]));
    targets = TIDE_CALL(b, to_device, targets, call->device);
    TIDE_TRY(b->status);
    return read_labels(p, b, targets);
}

/* (T, N, S + 1): the log-probability of each of `labels` at each step. Padded steps may hold anything. */
static tide_tensor *emissions(tide_builder *b, const problem *p)
{
    tide_tensor *index = TIDE_CALL(b, expand, p->labels, TIDE_INTS(p->steps, -1, -1));
    tide_tensor *steps = TIDE_CALL(b, arange, p->steps, TIDE_INT64, index->device);
    steps = TIDE_CALL(b, view, steps, TIDE_INTS(p->steps, 1, 1));
    tide_tensor *is_used = TIDE_CALL(b, lt, steps, TIDE_CALL(b, unsqueeze, p->input_lengths, 1));
    tide_tensor *picked = TIDE_CALL(b, where, is_used, TIDE_CALL(b, gather, p->log_probs, 2, index), 0);
    return TIDE_CALL(b, clamp_min, picked, never);
}

/* (T + 1, N, S + 1): the log-probability that t steps spell the first s labels. A path that does so ends in a
 * blank or in label s, and only the first kind may go on to the same label again. */
static tide_tensor *prefix_likelihoods(tide_builder *b, const problem *p)
{
    tide_tensor *all = emissions(b, p), *of_blanks = TIDE_CALL(b, slice, all, 2, 0, 1);
    tide_tensor *places = TIDE_CALL(b, arange, p->labels->shape.dims[1], TIDE_INT64, all->device);
    tide_tensor *is_start = TIDE_CALL(b, eq, places, 0);
    tide_tensor *of_labels = TIDE_CALL(b, where, is_start, never, all);
    tide_tensor *next_labels = TIDE_CALL(b, roll, p->labels, TIDE_INTS(-1), TIDE_INTS(1));
    tide_tensor *is_repeated = TIDE_CALL(b, eq, p->labels, next_labels);

    tide_tensor *by_label = TIDE_CALL(b, full, &p->labels->shape, never, all->dtype, all->device);
    tide_tensor *by_blank = TIDE_CALL(b, where, is_start, 0, by_label), *by_either = by_blank;
    tide_tensors history = tide_builder_list(b, (size_t)p->steps + 1);
    for (size_t t = 0; t < history.count && b->status == TIDE_OK; t++) {
        history.items[t] = by_either;
        if (t + 1 == history.count)
            break;
        tide_tensor *onward = TIDE_CALL(b, where, is_repeated, by_blank, by_either);
        by_label = TIDE_CALL(b, logaddexp, by_label, TIDE_CALL(b, roll, onward, TIDE_INTS(1), TIDE_INTS(1)));
        by_label = TIDE_CALL(b, add, by_label, TIDE_CALL(b, select, of_labels, 0, (int64_t)t));
        by_blank = TIDE_CALL(b, add, by_either, TIDE_CALL(b, select, of_blanks, 0, (int64_t)t));
        by_either = TIDE_CALL(b, logaddexp, by_blank, by_label);
    }
    return TIDE_CALL(b, stack, history, 0);
}

static tide_status ctc_loss(tide_builder *b, tide_call *call)
{
    problem p;
    TIDE_TRY(describe(&p, b, call));
    tide_tensor *samples = TIDE_CALL(b, arange, p.batch, TIDE_INT64, call->device);
    tide_tensors ends = TIDE_TENSORS(p.input_lengths, samples, p.target_lengths);
    for (size_t i = 0; i < ends.count; i++)
        ends.items[i] = TIDE_CALL(b, add, ends.items[i], TIDE_INDEX_BASE);
    tide_tensor *likelihoods = TIDE_CALL(b, take_at, prefix_likelihoods(b, &p), ends, false);

    double if_impossible = call->args[ZERO_INFINITY].integer ? 0 : HUGE_VAL;
    tide_tensor *is_impossible = TIDE_CALL(b, lt, likelihoods, never / 2);
    tide_tensor *losses = TIDE_CALL(b, where, is_impossible, if_impossible, TIDE_CALL(b, neg, likelihoods));
    if (call->args[REDUCTION].integer == TIDE_LOSS_MEAN)
        losses = TIDE_CALL(b, div, losses, TIDE_CALL(b, clamp_min, p.target_lengths, 1));
    if (call->args[LOG_PROBS].tensor->shape.rank == 2)
        losses = TIDE_CALL(b, squeeze, losses);
    return tide_return_loss(b, call, losses, call->args[REDUCTION].integer);
}

#define SIGNATURE(Lengths) \
    "ctc_loss(Tensor log_probs, Tensor targets, " Lengths " input_lengths, " Lengths " target_lengths, " \
    "int blank=1, " TIDE_LOSS_REDUCTION "=mean, bool zero_infinity=false) -> Tensor"

TIDE_OP(ctc_loss, SIGNATURE("Tensor"),
    .doc = "Minus the log-probability that the steps of log_probs, (T, N, C), spell the targets once repeats and "
           "then blanks are removed. The mean is per label. A target that cannot be spelled has no gradient.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .traits = TIDE_ANY_DEVICES, .compose = ctc_loss,
    .samples = "f[5,n,c+1], i(c)[n,3], i(5)[n], i(3)[n], c+1, zero_infinity=true",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

static tide_status ctc_loss_listed(tide_builder *b, tide_call *call)
{
    tide_value args[ZERO_INFINITY + 1];
    memcpy(args, call->args, sizeof args);
    for (int i = INPUT_LENGTHS; i <= TARGET_LENGTHS; i++) {
        tide_tensor *lengths;
        TIDE_TRY(tide_tensor_from_host(&lengths, args[i].ints.items, TIDE_SHAPE((int64_t)args[i].ints.count),
                                       TIDE_INT64, call->device));
        TIDE_TRY(tide_pool_add(&b->owned, lengths));
        args[i] = TIDE_VALUE(lengths);
    }
    return tide_return_all(call, tide_build(b, TIDE_OP_REF(ctc_loss), args, TIDE_COUNT_OF(args)));
}

TIDE_OP(ctc_loss_listed, SIGNATURE("int[]"),
    .doc = "The same, with the lengths in arrays.",
    .scope = TIDE_SCOPE_FUNCTIONAL, .dtypes = TIDE_FLOATS, .traits = TIDE_ANY_DEVICES, .compose = ctc_loss_listed,
    .samples = "f[6,2,c+1], i(c)[5], {6,4}, {3,2}, c+1, 'none'; f[4,c+1], i(c)[2], {4}, {2}, c+1",
    TIDE_AUTOCAST(FLOAT32, FLOAT32));

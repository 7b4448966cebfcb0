/* Sums of products in Einstein's notation, as a series of matrix products. */
#include <math.h>
#include <string.h>

#include "dispatch/apply.h"
#include "dispatch/builder.h"

/* A label is a letter, in the order that an implicit result has them, or one of the dims that "..."
 * stands for, which line up from the last. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof letters - 1, LABELS = LETTERS + TIDE_MAX_DIMS };

typedef uint64_t label_set;
_Static_assert(LABELS <= 64, "a set has a bit for each label");

#define ONLY(label) ((label_set)1 << (label))

/* A tensor and the label of each dim. There is room for those of two tensors. */
typedef struct term {
    tide_tensor *tensor;
    int rank;
    uint8_t labels[2 * TIDE_MAX_DIMS];
} term;

typedef struct problem {
    term *terms, result;
    size_t count;
    int64_t sizes[LABELS];
    size_t uses[LABELS]; /* by the terms and the result */
} problem;

static label_set labels_of(const term *t)
{
    label_set set = 0;
    for (int dim = 0; dim < t->rank; dim++)
        set |= ONLY(t->labels[dim]);
    return set;
}

/* The first dim with `label`, or -1. */
static int dim_of(const term *t, int label)
{
    const uint8_t *found = memchr(t->labels, label, (size_t)t->rank);
    return found ? (int)(found - t->labels) : -1;
}

/* Appends those of `from`'s labels that are in `set`, and returns `to`. */
static term *append(term *to, const term *from, label_set set)
{
    for (int dim = 0; dim < from->rank; dim++)
        if (set & ONLY(from->labels[dim]))
            to->labels[to->rank++] = from->labels[dim];
    return to;
}

static void keep_labels(term *t, label_set set)
{
    term kept = {.tensor = t->tensor};
    *t = *append(&kept, t, set);
}

static void count_uses(problem *p, const term *t, int change)
{
    for (int dim = 0; dim < t->rank; dim++)
        p->uses[t->labels[dim]] += (size_t)change;
}

/* Reading the equation ---------------------------------------------------------------------- */

/* Reads up to a comma, an arrow or the end. `*dots` is where "..." stood, or -1. */
static tide_status read_letters(term *t, int *dots, const char **text)
{
    *dots = -1;
    for (; **text && **text != ',' && strncmp(*text, "->", 2) != 0; ++*text) {
        const char *letter = strchr(letters, **text);
        if (letter) {
            TIDE_REQUIRE(t->rank < TIDE_MAX_DIMS, "a tensor has at most %d dims to label", TIDE_MAX_DIMS);
            t->labels[t->rank++] = (uint8_t)(letter - letters);
        } else if (strncmp(*text, "...", 3) == 0 && *dots < 0) {
            *dots = t->rank;
            *text += 2;
        } else {
            TIDE_REQUIRE(**text == ' ',
                         "cannot read the equation from \"%s\"\n"
                         "  each tensor gets letters, and \"...\" at most once",
                         *text);
        }
    }
    return TIDE_OK;
}

static void expand_dots(term *t, int at, int count)
{
    memmove(&t->labels[at + count], &t->labels[at], (size_t)(t->rank - at));
    for (int i = 0; i < count; i++)
        t->labels[at + i] = (uint8_t)(LABELS - count + i);
    t->rank += count;
}

static tide_status read_terms(problem *p, const char **text, tide_tensors operands)
{
    for (size_t i = 0; i < p->count; i++) {
        TIDE_REQUIRE(i == 0 || *(*text)++ == ',', "the equation labels %zu tensors, but got %zu", i,
                     p->count);
        term *t = &p->terms[i];
        *t = (term){.tensor = operands.items[i]};
        int dots, rank = t->tensor->shape.rank;
        TIDE_TRY(read_letters(t, &dots, text));
        TIDE_REQUIRE(dots < 0 ? t->rank == rank : t->rank <= rank,
                     "the equation has %d letters for tensor %zu, %s", t->rank, i + 1, TIDE_SHOW(t->tensor));
        if (dots >= 0)
            expand_dots(t, dots, rank - t->rank);
        count_uses(p, t, 1);
    }
    TIDE_REQUIRE(**text != ',', "the equation labels more tensors than the %zu given", p->count);
    return TIDE_OK;
}

#define TOO_MANY_DIMS "a result would have more than %d dims", TIDE_MAX_DIMS

/* Without an arrow, the result has the dims of "..." and then the letters that appear once. */
static tide_status read_result(problem *p, const char *text)
{
    term *t = &p->result;
    int dots = 0, dotted = 0;
    for (int label = LETTERS; label < LABELS; label++)
        dotted += p->uses[label] > 0;
    if (*text) {
        text += strlen("->");
        TIDE_TRY(read_letters(t, &dots, &text));
        TIDE_REQUIRE(!*text, "the equation goes on after its result, with \"%s\"", text);
    } else {
        for (int label = 0; label < LETTERS; label++) {
            TIDE_REQUIRE(p->uses[label] != 1 || t->rank < TIDE_MAX_DIMS, TOO_MANY_DIMS);
            if (p->uses[label] == 1)
                t->labels[t->rank++] = (uint8_t)label;
        }
    }
    for (int dim = 0; dim < t->rank; dim++) {
        int label = t->labels[dim];
        TIDE_REQUIRE(p->uses[label] > 0, "the result has the label %c, which no tensor has", letters[label]);
        TIDE_REQUIRE(dim_of(t, label) == dim, "the result has the label %c twice", letters[label]);
    }
    if (dots >= 0)
        expand_dots(t, dots, dotted);
    TIDE_REQUIRE(t->rank <= TIDE_MAX_DIMS, TOO_MANY_DIMS);
    return TIDE_OK;
}

static tide_status find_sizes(problem *p)
{
    for (int label = 0; label < LABELS; label++)
        p->sizes[label] = 1;
    for (const term *t = p->terms; t < p->terms + p->count; t++) {
        for (int dim = 0; dim < t->rank; dim++) {
            int label = t->labels[dim];
            int64_t size = t->tensor->shape.dims[dim], first = t->tensor->shape.dims[dim_of(t, label)];
            bool fits = size == first && (size == 1 || p->sizes[label] == 1 || size == p->sizes[label]);
            TIDE_REQUIRE(fits, "%s has the size " TIDE_I64 " in dim %d of %s, but " TIDE_I64 " before that",
                         label < LETTERS ? (const char[2]){letters[label]} : "...", size, dim + 1,
                         TIDE_SHOW(t->tensor), size == first ? p->sizes[label] : first);
            p->sizes[label] = size == 1 ? p->sizes[label] : size;
        }
    }
    return TIDE_OK;
}

/* One term ---------------------------------------------------------------------------------- */

static tide_ints dims_of(int64_t *dims, const term *t, const term *listed)
{
    for (int i = 0; i < listed->rank; i++)
        dims[i] = dim_of(t, listed->labels[i]);
    return (tide_ints){dims, (size_t)listed->rank};
}

/* Afterwards each label appears once, with its full size: one that broadcasts is dropped. */
static void simplify(tide_builder *b, const problem *p, term *t)
{
    for (int dim = t->rank - 1; dim >= 0 && b->status == TIDE_OK; dim--) {
        int label = t->labels[dim], first = dim_of(t, label);
        if (first < dim)
            t->tensor = TIDE_CALL(b, movedim, TIDE_CALL(b, diagonal, t->tensor, 0, first, dim), TIDE_INTS(-1),
                                  TIDE_INTS(first));
        else if (t->tensor->shape.dims[dim] != p->sizes[label])
            t->tensor = TIDE_CALL(b, squeeze, t->tensor, TIDE_INTS(dim));
        else
            continue;
        t->rank--;
        memmove(&t->labels[dim], &t->labels[dim + 1], (size_t)(t->rank - dim));
    }
}

static void sum_down_to(tide_builder *b, term *t, label_set kept)
{
    int64_t dims[TIDE_MAX_DIMS];
    tide_ints summed = dims_of(dims, t, append(&(term){0}, t, ~kept));
    if (summed.count > 0)
        t->tensor = TIDE_CALL(b, sum, t->tensor, summed);
    keep_labels(t, kept);
}

/* With its dims in the order that `model` has their labels. */
static tide_tensor *ordered_like(tide_builder *b, const term *t, const term *model)
{
    int64_t dims[TIDE_MAX_DIMS];
    return TIDE_CALL(b, permute, t->tensor, dims_of(dims, t, append(&(term){0}, model, labels_of(t))));
}

/* Two terms --------------------------------------------------------------------------------- */

/* The sizes of `t`'s labels, but 1 for those outside `present`. */
static tide_shape shape_of(const problem *p, const term *t, label_set present)
{
    tide_shape shape = {t->rank, {0}};
    for (int dim = 0; dim < t->rank; dim++)
        shape.dims[dim] = present & ONLY(t->labels[dim]) ? p->sizes[t->labels[dim]] : 1;
    return shape;
}

static double elements_in(const problem *p, label_set set)
{
    double count = 1;
    for (; set; set &= set - 1)
        count *= (double)p->sizes[__builtin_ctzll(set)];
    return count;
}

/* The labels of two terms that something else needs. */
static label_set labels_left_by(const problem *p, const term *x, const term *y)
{
    label_set in_x = labels_of(x), in_y = labels_of(y), needed = 0;
    for (label_set set = in_x | in_y; set; set &= set - 1) {
        int label = __builtin_ctzll(set);
        if (p->uses[label] > (in_x >> label & 1) + (in_y >> label & 1))
            needed |= ONLY(label);
    }
    return needed;
}

/* As a stack of matrices. Three terms list the labels of the stack, the rows and the columns. */
static tide_tensor *as_matrices(tide_builder *b, const problem *p, const term *t, const term *stack,
                                const term *rows, const term *columns)
{
    term order = *stack;
    append(append(&order, rows, labels_of(t)), columns, labels_of(t));
    tide_shape whole = shape_of(p, &order, labels_of(t)), shape = shape_of(p, stack, labels_of(t));
    int first_column = stack->rank + rows->rank;
    tide_builder_check(
        b, tide_shape_insert(&shape, shape.rank, tide_shape_product(&whole, stack->rank, first_column)));
    tide_builder_check(
        b, tide_shape_insert(&shape, shape.rank, tide_shape_product(&whole, first_column, whole.rank)));
    return TIDE_CALL(b, reshape, ordered_like(b, t, &order), &shape);
}

static tide_tensor *spread_over(tide_builder *b, const problem *p, const term *t, const term *model)
{
    tide_shape shape = shape_of(p, model, labels_of(t));
    return TIDE_CALL(b, view, ordered_like(b, t, model), &shape);
}

static tide_status contract(term *out, tide_builder *b, const problem *p, term x, term y)
{
    label_set needed = labels_left_by(p, &x, &y), shared = labels_of(&x) & labels_of(&y);
    TIDE_REQUIRE(__builtin_popcountll(needed) <= TIDE_MAX_DIMS, TOO_MANY_DIMS);
    sum_down_to(b, &x, needed | shared);
    sum_down_to(b, &y, needed | shared);
    tide_dtype dtype = tide_dtype_promote(x.tensor->dtype, y.tensor->dtype);
    x.tensor = TIDE_CALL(b, to_dtype, x.tensor, dtype);
    y.tensor = TIDE_CALL(b, to_dtype, y.tensor, dtype);

    term stack = {0}, rows = {0}, inner = {0}, columns = {0};
    append(&stack, &x, shared & needed);
    append(&rows, &x, ~shared);
    append(&inner, &x, shared & ~needed);
    append(&columns, &y, ~shared);
    /* A stack of dot products is too fine-grained for matrix products, but they alone keep 16-bit floats'
     * precision. */
    bool is_dots = stack.rank > 0 && rows.rank + columns.rank == 0 && dtype == tide_dtype_for_math(dtype);
    bool is_product = inner.rank > 0 && !is_dots;
    term result = is_product ? stack : (term){0};
    append(append(&result, &x, is_product ? ~shared : labels_of(&x)), &columns, needed);
    if (is_product) {
        tide_tensor *left = as_matrices(b, p, &x, &stack, &rows, &inner);
        tide_tensor *right = as_matrices(b, p, &y, &stack, &inner, &columns);
        tide_shape shape = shape_of(p, &result, needed);
        result.tensor = TIDE_CALL(b, view, TIDE_CALL(b, product, left, right), &shape);
    } else {
        result.tensor = TIDE_CALL(b, mul, spread_over(b, p, &x, &result), spread_over(b, p, &y, &result));
        sum_down_to(b, &result, needed);
    }
    *out = result;
    return b->status;
}

/* Greedily, the pair that shrinks the data most. Looking at only the last few keeps this linear. */
static tide_status contract_best_pair(tide_builder *b, problem *p)
{
    enum { CANDIDATES = 16 };
    term *end = p->terms + p->count, *start = end - tide_min((int64_t)p->count, CANDIDATES);
    term *first = start, *second = start + 1;
    double least = INFINITY;
    for (term *x = start; x < end; x++) {
        for (term *y = x + 1; y < end; y++) {
            double growth =
                elements_in(p, labels_left_by(p, x, y)) - (double)x->tensor->numel - (double)y->tensor->numel;
            if (growth < least) {
                least = growth;
                first = x;
                second = y;
            }
        }
    }
    term result;
    TIDE_TRY(contract(&result, b, p, *first, *second));
    count_uses(p, first, -1);
    count_uses(p, second, -1);
    count_uses(p, &result, 1);
    *first = result;
    memmove(second, second + 1, (size_t)(end - second - 1) * sizeof *second);
    p->count--;
    return TIDE_OK;
}

static tide_status einsum(tide_builder *b, tide_call *call)
{
    const char *text = call->args[0].string;
    tide_tensors operands = call->args[1].tensors;
    TIDE_REQUIRE(operands.count > 0, "needs at least one tensor");
    if (operands.count == 1) /* the result may be a view */
        TIDE_TRY(tide_settle_layout(operands.items[0]));
    problem p = {.terms = tide_pool_scratch(&b->owned, (int64_t)operands.count, sizeof(term)),
                 .count = operands.count};
    if (!p.terms)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(read_terms(&p, &text, operands));
    TIDE_TRY(read_result(&p, text));
    TIDE_TRY(find_sizes(&p));

    count_uses(&p, &p.result, 1);
    for (term *t = p.terms; t < p.terms + p.count; t++) {
        count_uses(&p, t, -1);
        simplify(b, &p, t);
        count_uses(&p, t, 1);
    }
    TIDE_TRY(b->status);
    while (p.count > 1)
        TIDE_TRY(contract_best_pair(b, &p));
    sum_down_to(b, p.terms, labels_of(&p.result));
    return tide_return(call, ordered_like(b, p.terms, &p.result));
}

TIDE_OP(einsum, "einsum(string equation, Tensor... operands) -> Tensor",
    .doc = "Multiplies tensors whose dims the equation labels, and sums over the labels that its result lacks.",
    .compose = einsum,
    .samples = "'...ij,jk,ki->...', {f[m,n,k], f[k,j], f[j,n]}; 'iij', {f[n,n,k]}; 'bi,bj->jib', {f[m,n], f[1,k]}",
    TIDE_AUTOCAST(LOWER, LOWER));

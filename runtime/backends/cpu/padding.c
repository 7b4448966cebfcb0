/* Padding in one pass: each margin is copied from the part of the result that was just written. */
#include "ops/padding.h"

#include <string.h>

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"

/* A dim, in the order of memory. Steps are in bytes. */
typedef struct level {
    int64_t size, in_step, out_step;
    tide_margins margins;
} level;

typedef struct padding {
    tide_pad_mode mode;
    int count; /* of levels. The last has whole steps in common with the input */
    level levels[TIDE_MAX_DIMS + 1];
    tide_dtype dtype;
    int64_t item_size;
    const char *in, *constant;
    char *out;
} padding;

/* Most blocks are one float, which is not worth a call. */
static inline void copy_block(char *target, const char *source, int64_t size)
{
    if (size == sizeof(float))
        memcpy(target, source, sizeof(float));
    else
        memcpy(target, source, (size_t)size);
}

/* Repeats the block at `source` over `total` bytes, doubling what each copy moves. */
static void repeat_block(char *target, int64_t total, const char *source, int64_t size)
{
    if (total > 0)
        copy_block(target, source, size);
    for (int64_t done = size; done < total; done *= 2)
        copy_block(target + done, target, tide_min(done, total - done));
}

static inline void fill_with_constant(const padding *p, char *target, int64_t total)
{
    if (total == p->item_size)
        copy_block(target, p->constant, total);
    else if (total > 0)
        tide_convert(target, p->dtype, p->item_size, p->constant, p->dtype, 0, total / p->item_size);
}

/* `first` is where the input's first position of the level went. */
static void fill_margins(const padding *p, const level *l, char *first)
{
    const int64_t step = l->out_step, before = l->margins.before * step, after = l->margins.after * step;
    char *end = first + l->size * step;
    switch (p->mode) {
    case TIDE_PAD_CONSTANT:
        fill_with_constant(p, first - before, before);
        fill_with_constant(p, end, after);
        break;
    case TIDE_PAD_REPLICATE:
        repeat_block(first - before, before, first, step);
        repeat_block(end, after, end - step, step);
        break;
    case TIDE_PAD_CIRCULAR:
        copy_block(first - before, end - before, before);
        copy_block(end, first, after);
        break;
    case TIDE_PAD_REFLECT:
        for (int64_t distance = step; distance <= before; distance += step)
            copy_block(first - distance, first + distance, step);
        for (int64_t distance = step; distance <= after; distance += step)
            copy_block(end - step + distance, end - step - distance, step);
        break;
    }
}

/* Pads positions [begin, end) of a level, whose first ones are at `out` and `in`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a tensor has dims
static void pad_level(const padding *p, int depth, char *out, const char *in, int64_t begin, int64_t end)
{
    const level *l = &p->levels[depth], *inner = l + 1;
    if (depth == p->count - 1) {
        memcpy(out + begin * l->in_step, in + begin * l->in_step, (size_t)((end - begin) * l->in_step));
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        char *first = out + i * l->out_step + inner->margins.before * inner->out_step;
        pad_level(p, depth + 1, first, in + i * l->in_step, 0, inner->size);
        fill_margins(p, inner, first);
    }
}

static void pad_some(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const padding *p = context;
    pad_level(p, 0, p->out + p->levels[0].margins.before * p->levels[0].out_step, p->in, begin, end);
}

static bool has_margins(const level *l)
{
    return l->margins.before + l->margins.after > 0;
}

/* Leaves out dims of one position, and merges neighbours that have no margins. */
static void describe_levels(padding *p, const tide_shape *shape, tide_ints pad, tide_memory_format format)
{
    p->levels[0] = (level){.size = 1};
    p->count = 1;
    for (int i = 0; i < shape->rank; i++) {
        int dim = format == TIDE_ROW_MAJOR || i == 0 ? i : i == shape->rank - 1 ? 1 : i + 1;
        level next = {.size = shape->dims[dim], .margins = tide_margins_of(pad, shape->rank, dim)};
        level *last = &p->levels[p->count - 1];
        if (!has_margins(last) && !has_margins(&next))
            last->size *= next.size;
        else if (!has_margins(last) && last->size == 1)
            *last = next;
        else
            p->levels[p->count++] = next;
    }
    int64_t in_step = p->item_size, out_step = p->item_size;
    for (int depth = p->count; depth-- > 0;) {
        level *l = &p->levels[depth];
        l->in_step = in_step;
        l->out_step = out_step;
        in_step *= l->size;
        out_step *= l->margins.before + l->size + l->margins.after;
    }
    p->count -= p->count > 1 && !has_margins(&p->levels[p->count - 1]);
}

static tide_status add_margins(tide_call *call, tide_pool *pool)
{
    tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0], *out = result, *constant;
    tide_memory_format format = tide_tensor_nearest_format(result);
    TIDE_TRY(tide_cpu_require(&x, pool, x->dtype, format));
    TIDE_TRY(tide_cpu_stage(&out, pool, x->dtype, format));
    TIDE_TRY(tide_tensor_empty(&constant, TIDE_SCALAR_SHAPE, x->dtype, TIDE_CPU));
    TIDE_TRY(tide_pool_add(pool, constant));
    if (x->numel == 0) {
        tide_cpu_fill(result, call->args[3]);
        return TIDE_OK;
    }
    tide_cpu_fill(constant, call->args[3]);

    padding p = {.mode = (tide_pad_mode)call->args[2].integer,
                 .dtype = x->dtype,
                 .item_size = (int64_t)tide_dtype_size(x->dtype),
                 .in = tide_tensor_data(x),
                 .constant = tide_tensor_data(constant),
                 .out = tide_tensor_data(out)};
    describe_levels(&p, &x->shape, call->args[1].ints, format);
    const level *top = &p.levels[0];
    tide_parallel_for(top->size, tide_ceil_div(TIDE_GRAIN * p.item_size, top->out_step), pad_some, &p);
    fill_margins(&p, top, p.out + top->margins.before * top->out_step);
    tide_cpu_copy(result, out);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(add_margins, add_margins);

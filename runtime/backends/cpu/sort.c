/* Sorting and selecting.
 *
 * Every dtype becomes unsigned keys with the same order, and one stable radix sort, from the most
 * significant bit that differs, serves them all. It descends only into the buckets that hold wanted
 * ranks, so topk and kthvalue take linear time, and no input makes it quadratic. */
#include <string.h>

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/sort_keys.h"
#include "core/isa.h"
#include "core/walk.h"

enum { FEW_ITEMS = 24, MAX_DIGIT_BITS = 10, SORT_GRAIN = TIDE_GRAIN / 8 };

/* Keys --------------------------------------------------------------------------------------- */

#define DEFINE_KEYS_OF_REALS(isa, target, ...) \
    target static void keys_of_reals_##isa(uint64_t *restrict keys, const double *items, int64_t count) \
    { \
        for (int64_t i = 0; i < count; i++) \
            keys[i] = key_of_real(items[i]); \
    }
#define LIST_KEYS_OF_REALS(isa, ...) [isa] = keys_of_reals_##isa,

TIDE_EACH_ISA(DEFINE_KEYS_OF_REALS, )

static void (*const keys_of_reals[TIDE_ISA_COUNT])(uint64_t *, const double *,
                                                   int64_t) = {TIDE_EACH_ISA(LIST_KEYS_OF_REALS, )};

/* At most a tile of them. */
static void load_keys(uint64_t *keys, const char *source, tide_dtype dtype, int64_t step, int64_t count)
{
    tide_tile tile;
    if (tide_dtype_is_floating(dtype)) {
        keys_of_reals[tide_get_isa()](keys, tide_load_tile(&tile, TIDE_FLOAT64, source, dtype, step, count),
                                      count);
    } else {
        const int64_t *items = tide_load_tile(&tile, TIDE_INT64, source, dtype, step, count);
        for (int64_t i = 0; i < count; i++)
            keys[i] = (uint64_t)items[i] ^ SIGN_BIT;
    }
}

/* The radix sort ----------------------------------------------------------------------------- */

typedef struct item {
    uint64_t key;
    int64_t offset;
} item;

/* `target` may be `source`. */
static void insert_all(item *target, const item *source, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        item next = source[i];
        int64_t place = i;
        for (; place > 0 && target[place - 1].key > next.key; place--)
            target[place] = target[place - 1];
        target[place] = next;
    }
}

static int bit_width(uint64_t x)
{
    return 64 - __builtin_clzll(x | 1);
}

/* Gives ranks [first, end) of `items` their final places in `home`, which is `items` or `spare`. The
 * other places are left with anything. Each level takes at least five bits off the keys' range. */
static void sort_ranks(item *home, item *items, item *spare, int64_t count, int64_t first, int64_t end)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (int64_t i = 0; count > FEW_ITEMS && i < count; i++) {
        lowest = items[i].key < lowest ? items[i].key : lowest;
        highest = items[i].key > highest ? items[i].key : highest;
    }
    if (lowest >= highest) {
        insert_all(home, items, count);
        return;
    }

    int64_t shift =
        tide_max(bit_width(highest - lowest) - tide_min(bit_width((uint64_t)count), MAX_DIGIT_BITS), 0);
    int64_t places[1 << MAX_DIGIT_BITS], buckets = (int64_t)((highest - lowest) >> shift) + 1;
    memset(places, 0, (size_t)buckets * sizeof *places);
    for (int64_t i = 0; i < count; i++)
        places[(items[i].key - lowest) >> shift]++;
    for (int64_t bucket = 0, start = 0; bucket < buckets; bucket++) {
        int64_t size = places[bucket];
        places[bucket] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++)
        spare[places[(items[i].key - lowest) >> shift]++] = items[i];

    /* Neighbouring small buckets are finished by one insertion sort, which moves nothing far. */
    int64_t done = 0, start = 0;
    for (int64_t bucket = 0; bucket < buckets && start < end; start = places[bucket++]) {
        int64_t stop = places[bucket];
        if (stop <= first) {
            done = stop;
        } else if (stop - start > FEW_ITEMS) {
            insert_all(home + done, spare + done, start - done);
            sort_ranks(home + start, spare + start, items + start, stop - start, first - start, end - start);
            done = stop;
        }
    }
    insert_all(home + done, spare + done, start - done);
}

/* Lines of a tensor -------------------------------------------------------------------------- */

enum { VALUES, POSITIONS, SOURCE, ARRAYS };

typedef struct sorter {
    tide_walk lines;
    int64_t steps[ARRAYS]; /* along a line, in bytes */
    tide_dtype dtype;
    uint64_t flip; /* all ones to descend */
    int64_t length, first, end;
    int64_t capacity; /* a worker has twice as many items */
    item *items;
} sorter;

/* When few ranks are wanted, the candidates are thinned whenever they fill the buffer, and after that
 * most elements lose one comparison to the worst of those kept. */
static int64_t gather_candidates(const sorter *s, const char *line)
{
    uint64_t keys[TIDE_TILE], worst = UINT64_MAX, flip = s->flip;
    item *items = s->items;
    int64_t held = 0, capacity = s->capacity;
    for (int64_t done = 0; done < s->length; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, s->length - done);
        load_keys(keys, line + done * s->steps[SOURCE], s->dtype, s->steps[SOURCE], count);
        for (int64_t i = 0; i < count; i++) {
            if ((keys[i] ^ flip) > worst)
                continue;
            if (held == capacity) {
                sort_ranks(items, items, items + capacity, held, 0, s->end);
                held = s->end;
                worst = items[held - 1].key;
            }
            items[held++] = (item){keys[i] ^ flip, done + i};
        }
    }
    return held;
}

/* A handful of ranks is simply kept in order, so that the worst of them is always known. */
static void keep_best(const sorter *s, const char *line)
{
    uint64_t keys[TIDE_TILE], worst = UINT64_MAX, flip = s->flip;
    item *items = s->items;
    int64_t held = 0, wanted = s->end;
    for (int64_t done = 0; done < s->length; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, s->length - done);
        load_keys(keys, line + done * s->steps[SOURCE], s->dtype, s->steps[SOURCE], count);
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = keys[i] ^ flip;
            if (key >= worst && held == wanted)
                continue;
            held += held < wanted;
            int64_t place = held - 1;
            for (; place > 0 && items[place - 1].key > key; place--)
                items[place] = items[place - 1];
            items[place] = (item){key, done + i};
            worst = items[held - 1].key;
        }
    }
}

static inline void write_items(const sorter *s, char *const *line, int64_t first, int64_t end,
                               size_t item_size)
{
    const item *ranked = s->items + first;
    const int64_t count = end - first;
    const int64_t steps[ARRAYS] = {s->steps[VALUES], s->steps[POSITIONS], s->steps[SOURCE]};
    char *values = line[VALUES] + (first - s->first) * steps[VALUES];
    char *positions = line[POSITIONS] + (first - s->first) * steps[POSITIONS], *source = line[SOURCE];
    for (int64_t i = 0; i < count; i++)
        *(int64_t *)(positions + i * steps[POSITIONS]) = ranked[i].offset + TIDE_INDEX_BASE;
    for (int64_t i = 0; i < count; i++)
        memcpy(values + i * steps[VALUES], source + ranked[i].offset * steps[SOURCE], item_size);
}

/* A constant size makes each copy one instruction. */
static void write_ranks(const sorter *s, char *const *line, int64_t first, int64_t end)
{
    size_t item_size = tide_dtype_size(s->dtype);
    if (item_size == 4)
        write_items(s, line, first, end, 4);
    else if (item_size == 8)
        write_items(s, line, first, end, 8);
    else
        write_items(s, line, first, end, item_size);
}

static void sort_lines(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    const sorter *s = context;
    for (int64_t i = 0; i < count; i++) {
        char *line[ARRAYS];
        for (int array = 0; array < ARRAYS; array++)
            line[array] = data[array] + i * steps[array];
        if (s->end <= FEW_ITEMS)
            keep_best(s, line[SOURCE]);
        else
            sort_ranks(s->items, s->items, s->items + s->capacity, gather_candidates(s, line[SOURCE]),
                       s->first, s->end);
        write_ranks(s, line, s->first, s->end);
    }
}

static void sort_share(void *context, int64_t begin, int64_t end, int worker)
{
    sorter own = *(const sorter *)context;
    own.items += 2 * own.capacity * worker;
    tide_walk_range(&own.lines, begin, end, sort_lines, &own);
}

/* Sharing one long line -------------------------------------------------------------------------
 *
 * The workers make the first level of the sort together, each from its part of the line, and then take whole
 * buckets. */

enum { BUCKETS = 1 << MAX_DIGIT_BITS };

typedef struct line_part {
    uint64_t lowest, highest;
    int64_t places[BUCKETS]; /* its number of items in each bucket, and then where the next of them goes */
} line_part;

typedef struct long_line {
    const sorter *sorter;
    char *line[ARRAYS];
    int workers;
    line_part *parts;
    enum { MEASURING, COUNTING, DEALING } pass;
    uint64_t lowest;
    int64_t shift, starts[BUCKETS + 1];
} long_line;

static void pass_over_part(void *context, int64_t begin, int64_t end, int worker)
{
    const long_line *l = context;
    const sorter *s = l->sorter;
    const uint64_t flip = s->flip, base = l->lowest, shift = (uint64_t)l->shift;
    line_part *part = &l->parts[worker];
    uint64_t keys[TIDE_TILE], lowest = UINT64_MAX, highest = 0;
    for (int64_t done = begin; done < end; done += TIDE_TILE) {
        int64_t count = tide_min(TIDE_TILE, end - done);
        load_keys(keys, l->line[SOURCE] + done * s->steps[SOURCE], s->dtype, s->steps[SOURCE], count);
        if (l->pass == MEASURING) {
            for (int64_t i = 0; i < count; i++) {
                lowest = (keys[i] ^ flip) < lowest ? keys[i] ^ flip : lowest;
                highest = (keys[i] ^ flip) > highest ? keys[i] ^ flip : highest;
            }
        } else if (l->pass == COUNTING) {
            for (int64_t i = 0; i < count; i++)
                part->places[((keys[i] ^ flip) - base) >> shift]++;
        } else {
            for (int64_t i = 0; i < count; i++)
                s->items[part->places[((keys[i] ^ flip) - base) >> shift]++] =
                    (item){keys[i] ^ flip, done + i};
        }
    }
    part->lowest = lowest;
    part->highest = highest;
}

/* Those that start in [begin, end). */
static void sort_buckets(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const long_line *l = context;
    const sorter *s = l->sorter;
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        const int64_t start = l->starts[bucket], stop = l->starts[bucket + 1];
        const int64_t first = tide_max(start, s->first), last = tide_min(stop, s->end);
        if (start < begin || start >= end || first >= last)
            continue;
        item *items = s->items + start;
        if (l->shift > 0)
            sort_ranks(items, items, items + s->capacity, stop - start, first - start, last - start);
        write_ranks(s, l->line, first, last);
    }
}

static void sort_long_line(long_line *l)
{
    const int64_t length = l->sorter->length;
    memset(l->parts, 0, (size_t)l->workers * sizeof *l->parts);
    l->pass = MEASURING;
    tide_run_workers(l->workers, length, pass_over_part, l);
    uint64_t highest = 0;
    l->lowest = UINT64_MAX;
    for (const line_part *part = l->parts; part < l->parts + l->workers; part++) {
        l->lowest = part->lowest < l->lowest ? part->lowest : l->lowest;
        highest = part->highest > highest ? part->highest : highest;
    }
    l->shift = tide_max(bit_width(highest - l->lowest) - MAX_DIGIT_BITS, 0);

    l->pass = COUNTING;
    tide_run_workers(l->workers, length, pass_over_part, l);
    for (int64_t bucket = 0, start = 0; bucket < BUCKETS; l->starts[++bucket] = start) {
        for (line_part *part = l->parts; part < l->parts + l->workers; part++) {
            int64_t size = part->places[bucket];
            part->places[bucket] = start;
            start += size;
        }
    }
    l->pass = DEALING;
    tide_run_workers(l->workers, length, pass_over_part, l);
    tide_run_workers(l->workers, length, sort_buckets, l);
}

static tide_status sort_long_lines(sorter *s, tide_pool *pool, int workers)
{
    long_line l = {.sorter = s, .workers = workers};
    l.parts = tide_pool_scratch(pool, workers, sizeof *l.parts);
    s->items = tide_pool_scratch(pool, s->capacity, 2 * sizeof(item));
    if (!l.parts || !s->items)
        return TIDE_OUT_OF_MEMORY;
    for (int64_t index = 0; index < s->lines.numel; index++) {
        tide_walk_locate(l.line, &s->lines, index);
        sort_long_line(&l);
    }
    return TIDE_OK;
}

static tide_status order(tide_call *call, tide_pool *pool)
{
    const tide_tensor *x = call->args[0].tensor;
    const tide_tensor *arrays[ARRAYS] = {call->results.tensors[0], call->results.tensors[1], x};
    int64_t dim = call->args[1].integer;
    sorter s = {
        .dtype = x->dtype,
        .flip = call->args[2].integer ? UINT64_MAX : 0,
        .length = x->shape.dims[dim],
        .first = call->args[3].integer,
        .end = call->args[3].integer + call->args[4].integer,
    };
    s.capacity = tide_min(s.length, 2 * s.end + FEW_ITEMS);

    tide_shape starts = x->shape;
    starts.dims[dim] = 1;
    tide_walk_begin(&s.lines, &starts);
    for (int array = 0; array < ARRAYS; array++) {
        size_t item_size = tide_dtype_size(arrays[array]->dtype);
        tide_walk_add(&s.lines, tide_tensor_data(arrays[array]), arrays[array]->strides, item_size);
        s.steps[array] = arrays[array]->strides[dim] * (int64_t)item_size;
    }
    tide_walk_optimise(&s.lines);

    int workers = tide_workers_for(s.lines.numel, tide_ceil_div(SORT_GRAIN, s.length));
    int sharers = tide_workers_for(s.length, 2 * SORT_GRAIN);
    if (s.capacity == s.length && sharers >= 2 * workers)
        return sort_long_lines(&s, pool, sharers);
    s.items = tide_pool_scratch(pool, s.capacity * workers, 2 * sizeof(item));
    if (!s.items)
        return TIDE_OUT_OF_MEMORY;
    tide_run_workers(workers, s.lines.numel, sort_share, &s);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(order, order);

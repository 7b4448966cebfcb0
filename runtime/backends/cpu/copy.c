/* Copying, filling and joining. */
#include <string.h>

#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/quads.h"
#include "core/walk.h"

typedef struct dtypes {
    tide_dtype target, source;
} dtypes;

static void copy_row(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    const dtypes *types = context;
    tide_convert(data[0], types->target, steps[0], data[1], types->source, steps[1], count);
}

/* Transposing ---------------------------------------------------------------------------------
 *
 * Where the two sides are contiguous along different dims, a row at a time would fetch a cache line
 * for every element. Bands as wide as a line use all of each line that they fetch. */

enum { BAND = 16 };

typedef struct transposition {
    tide_walk planes;
    int64_t rows, columns; /* of the target, whose rows are contiguous */
    int64_t target_step, source_step, item_size;
} transposition;

/* A constant size makes each copy one instruction. */
static inline void transpose_items(transposition t, char *target, const char *source, int64_t rows,
                                   int64_t size)
{
    for (int64_t first = 0; first < t.columns; first += BAND / 2)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = first; column < tide_min(first + BAND / 2, t.columns); column++)
                memcpy(target + row * t.target_step + column * size,
                       source + column * t.source_step + row * size, (size_t)size);
}

static void transpose_words(const transposition *t, char *target, const char *source, int64_t rows)
{
    int64_t whole_rows = rows & ~3, whole_columns = t->columns & ~3;
    for (int64_t column = 0; column < whole_columns; column += 4)
        for (int64_t row = 0; row < whole_rows; row += 4)
            tide_transpose_quads(target + row * t->target_step + column * 4, t->target_step,
                                 source + column * t->source_step + row * 4, t->source_step);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = row < whole_rows ? whole_columns : 0; column < t->columns; column++)
            memcpy(target + row * t->target_step + column * 4, source + column * t->source_step + row * 4, 4);
}

static void transpose_bands(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const transposition *t = context;
    int64_t bands = tide_ceil_div(t->rows, BAND);
    for (int64_t band = begin; band < end; band++) {
        char *data[2];
        tide_walk_locate(data, &t->planes, band / bands);
        int64_t row = band % bands * BAND;
        int64_t rows = tide_min(BAND, t->rows - row);
        char *target = data[0] + row * t->target_step, *source = data[1] + row * t->item_size;
        if (t->item_size == 4)
            transpose_words(t, target, source, rows);
        else if (t->item_size == 8)
            transpose_items(*t, target, source, rows, 8);
        else
            transpose_items(*t, target, source, rows, 2);
    }
}

/* For elements of two bytes or more. Returns false if the walk is no transposition. */
static bool transpose(const tide_walk *walk, int64_t size)
{
    int across = 1;
    while (across < walk->rank && walk->steps[across][1] != size)
        across++;
    if (walk->steps[0][0] != size || walk->steps[0][1] <= size || across == walk->rank || walk->sizes[0] < 4)
        return false;

    transposition t = {*walk, walk->sizes[across], walk->sizes[0], walk->steps[across][0], walk->steps[0][1],
                       size};
    tide_walk_remove(&t.planes, across);
    tide_walk_remove(&t.planes, 0);
    tide_parallel_for(t.planes.numel * tide_ceil_div(t.rows, BAND),
                      tide_ceil_div(TIDE_GRAIN, BAND * t.columns), transpose_bands, &t);
    return true;
}

/* Short rows ----------------------------------------------------------------------------------
 *
 * A call for each would cost more than its elements, so a tile of rows goes a column at a time. */

enum { SHORT_ROW = 8 };

typedef struct columns {
    dtypes types;
    int64_t count, target_step, source_step;
} columns;

static void copy_columns(void *context, char *const *data, const int64_t *steps, int64_t rows)
{
    const columns *c = context;
    for (int64_t row = 0; row < rows; row += TIDE_TILE)
        tide_convert_rows((tide_rows){data[0] + row * steps[0], c->types.target, c->target_step, steps[0]},
                          (tide_rows){data[1] + row * steps[1], c->types.source, c->source_step, steps[1]},
                          tide_min(TIDE_TILE, rows - row), c->count);
}

static void copy_walk(tide_walk *walk, dtypes types)
{
    if (walk->rank < 2 || walk->sizes[0] > SHORT_ROW || walk->sizes[1] < 2 * walk->sizes[0]) {
        tide_walk_parallel(walk, copy_row, &types);
        return;
    }
    columns c = {types, walk->sizes[0], walk->steps[0][0], walk->steps[0][1]};
    tide_walk_remove(walk, 0);
    tide_walk_parallel(walk, copy_columns, &c);
}

/* Helpers for kernels ------------------------------------------------------------------------ */

void tide_cpu_copy(tide_tensor *target, const tide_tensor *source)
{
    if (target->numel == 0 || tide_tensor_data(target) == tide_tensor_data(source))
        return;
    tide_walk walk;
    tide_walk_begin(&walk, &target->shape);
    tide_walk_add_tensor(&walk, target);
    tide_walk_add_tensor(&walk, source);
    tide_walk_optimise(&walk);
    int64_t size = (int64_t)tide_dtype_size(target->dtype);
    if (target->dtype != source->dtype || size == 1 || !transpose(&walk, size))
        copy_walk(&walk, (dtypes){target->dtype, source->dtype});
}

/* The C library clears memory without first reading it into the cache. */
static void clear_row(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    (void)context;
    memset(data[0], 0, (size_t)(count * steps[0]));
}

void tide_cpu_fill(tide_tensor *target, tide_value scalar)
{
    static const int64_t repeated[TIDE_MAX_DIMS];
    tide_tile value;
    tide_convert_scalar(&value, target->dtype, scalar, 1);
    tide_walk walk;
    tide_walk_begin(&walk, &target->shape);
    tide_walk_add_tensor(&walk, target);
    tide_walk_add(&walk, &value, repeated, 0);
    tide_walk_optimise(&walk);
    size_t size = tide_dtype_size(target->dtype);
    bool clears = walk.steps[0][0] == (int64_t)size && memcmp(&value, &(uint64_t){0}, size) == 0;
    tide_walk_parallel(&walk, clears ? clear_row : copy_row, &(dtypes){target->dtype, target->dtype});
}

tide_status tide_cpu_stage(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype, tide_memory_format format)
{
    const tide_tensor *original = *tensor;
    if (!original || (original->dtype == dtype && tide_tensor_is_contiguous(original, format)))
        return TIDE_OK;
    int64_t strides[TIDE_MAX_DIMS];
    tide_strides_for(strides, &original->shape, format);
    TIDE_TRY(tide_tensor_empty_strided(tensor, &original->shape, strides, dtype, TIDE_CPU));
    return tide_pool_add(pool, *tensor);
}

tide_status tide_cpu_require(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                             tide_memory_format format)
{
    const tide_tensor *original = *tensor;
    TIDE_TRY(tide_cpu_stage(tensor, pool, dtype, format));
    if (original)
        tide_cpu_copy(*tensor, original);
    return TIDE_OK;
}

/* Kernels ------------------------------------------------------------------------------------ */

static tide_status store(tide_tensor *result, tide_value source)
{
    if (source.kind == TIDE_VALUE_TENSOR)
        tide_cpu_copy(result, source.tensor);
    else
        tide_cpu_fill(result, source);
    return TIDE_OK;
}

static tide_status store_first(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return store(call->results.tensors[0], call->args[0]);
}

static tide_status store_second(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return store(call->results.tensors[0], call->args[1]);
}

static tide_status store_zero(tide_call *call, tide_pool *pool)
{
    (void)pool;
    return store(call->results.tensors[0], (tide_value){TIDE_VALUE_INT, .integer = 0});
}

static tide_status join(tide_call *call, tide_pool *pool)
{
    tide_tensors pieces = call->args[0].tensors;
    int64_t dim = call->args[1].integer;
    tide_tensor *window;
    TIDE_TRY(tide_tensor_alias(&window, call->results.tensors[0]));
    TIDE_TRY(tide_pool_add(pool, window));
    for (size_t i = 0; i < pieces.count; i++) {
        window->shape.dims[dim] = pieces.items[i]->shape.dims[dim];
        window->numel = pieces.items[i]->numel;
        tide_cpu_copy(window, pieces.items[i]);
        window->offset += window->shape.dims[dim] * window->strides[dim];
    }
    return TIDE_OK;
}

/* Copies from the far end of the flipped dims, with strides that lead back. */
static tide_status flip(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_tensor *x = call->args[0].tensor;
    tide_ints dims = call->args[1].ints;
    int64_t strides[TIDE_MAX_DIMS], far_end = 0;
    memcpy(strides, x->strides, (size_t)x->shape.rank * sizeof *strides);
    for (size_t i = 0; x->shape.rank > 0 && i < dims.count; i++) {
        int64_t dim = dims.items[i];
        far_end += (x->shape.dims[dim] - 1) * x->strides[dim];
        strides[dim] = -x->strides[dim];
    }
    size_t item_size = tide_dtype_size(x->dtype);
    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    tide_walk_add_tensor(&walk, call->results.tensors[0]);
    tide_walk_add(&walk, (char *)tide_tensor_data(x) + far_end * (int64_t)item_size, strides, item_size);
    tide_walk_optimise(&walk);
    copy_walk(&walk, (dtypes){x->dtype, x->dtype});
    return TIDE_OK;
}

/* The arguments of _triangle, and a walk over the starts of the matrices. */
typedef struct triangle {
    const tide_value *args;
    tide_walk starts;
} triangle;

static void copy_triangle_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const triangle *t = context;
    const tide_tensor *x = t->args[0].tensor;
    int last = x->shape.rank - 1;
    int64_t rows = x->shape.dims[last - 1], length = x->shape.dims[last];
    int64_t item = (int64_t)tide_dtype_size(x->dtype), step = x->strides[last] * item;
    int64_t offset = tide_max(-rows, tide_min(t->args[1].integer, length));
    bool is_upper = t->args[2].integer;
    char *matrix[2] = {0};
    for (int64_t i = begin, row = begin % rows; i < end; i++, row = row + 1 < rows ? row + 1 : 0) {
        if (i == begin || row == 0)
            tide_walk_locate(matrix, &t->starts, i / rows);
        char *target = matrix[0] + row * length * item,
             *source = matrix[1] + row * x->strides[last - 1] * item;
        int64_t edge = tide_max(0, tide_min(row + offset + !is_upper, length));
        int64_t first = is_upper ? edge : 0, kept = is_upper ? length - edge : edge;
        memset(target + (is_upper ? 0 : edge) * item, 0, (size_t)((length - kept) * item));
        if (kept > 0)
            tide_convert(target + first * item, x->dtype, item, source + first * step, x->dtype, step, kept);
    }
}

static tide_status copy_triangle(tide_call *call, tide_pool *pool)
{
    (void)pool;
    const tide_tensor *x = call->args[0].tensor, *result = call->results.tensors[0];
    triangle t = {.args = call->args};
    tide_walk_begin(&t.starts, &x->shape);
    tide_walk_add_tensor(&t.starts, result);
    tide_walk_add_tensor(&t.starts, x);
    int64_t length = t.starts.sizes[0];
    tide_walk_remove(&t.starts, 0);
    tide_walk_remove(&t.starts, 0);
    tide_parallel_for(x->numel / length, tide_ceil_div(TIDE_GRAIN, length), copy_triangle_rows, &t);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(triangle, copy_triangle);
TIDE_CPU_KERNEL(flip, flip);
TIDE_CPU_KERNEL(cast, store_first);
TIDE_CPU_KERNEL(copy, store_second);
TIDE_CPU_KERNEL(fill, store_second);
TIDE_CPU_KERNEL(zero, store_zero);
TIDE_CPU_KERNEL(join, join);

void *tide_cpu_packing_space(bool *is_filled, tide_tensor **kept, tide_pool *pool, int64_t count, size_t size)
{
    *is_filled = kept && *kept;
    if (!kept)
        return tide_pool_scratch(pool, count, size);
    if (!*kept && tide_tensor_empty(kept, TIDE_SHAPE(count, (int64_t)size), TIDE_UINT8, TIDE_CPU) != TIDE_OK)
        return NULL;
    return tide_tensor_data(*kept);
}

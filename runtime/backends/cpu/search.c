/* Finding where values belong in sorted rows. */
#include "backends/cpu/convert.h"
#include "backends/cpu/cpu.h"
#include "backends/cpu/sort_keys.h"

typedef struct search {
    int64_t *out;
    const char *sorted, *values;
    tide_dtype dtype;
    int64_t length, values_per_row;
    bool right;
} search;

static inline uint64_t key_at(const char *items, tide_dtype dtype, int64_t i)
{
    if (dtype == TIDE_INT64)
        return ((const uint64_t *)items)[i] ^ SIGN_BIT;
    return key_of_real(dtype == TIDE_FLOAT32 ? (double)((const float *)items)[i]
                                             : ((const double *)items)[i]);
}

/* Several searches halve their ranges in step and without branches, so that their loads overlap. */
static inline void search_together(const search *s, tide_dtype dtype, int64_t first, int64_t count)
{
    uint64_t keys[TIDE_TILE];
    int64_t *places = s->out + first, row = first / s->values_per_row * s->length;
    bool right = s->right;
    for (int64_t i = 0; i < count; i++) {
        keys[i] = key_at(s->values, dtype, first + i);
        places[i] = row;
    }
    for (int64_t gaps = s->length + 1; gaps > 1; gaps -= gaps / 2) {
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = key_at(s->sorted, dtype, places[i] + gaps / 2 - 1);
            places[i] += gaps / 2 * ((key < keys[i]) | (right & (key == keys[i])));
        }
    }
    for (int64_t i = 0; i < count; i++)
        places[i] += TIDE_INDEX_BASE - row;
}

static void search_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const search *s = context;
    for (int64_t count; begin < end; begin += count) {
        count = tide_min(tide_min(TIDE_TILE, end - begin), s->values_per_row - begin % s->values_per_row);
        search_together(s, s->dtype, begin, count);
    }
}

static tide_status insertion_points(tide_call *call, tide_pool *pool)
{
    tide_tensor *sorted = call->args[0].tensor, *values = call->args[1].tensor;
    tide_dtype dtype = tide_dtype_for_math(sorted->dtype);
    TIDE_TRY(tide_cpu_require(&sorted, pool, dtype, TIDE_ROW_MAJOR));
    TIDE_TRY(tide_cpu_require(&values, pool, dtype, TIDE_ROW_MAJOR));
    int last = sorted->shape.rank - 1;
    search s = {
        .out = tide_tensor_data(call->results.tensors[0]),
        .sorted = tide_tensor_data(sorted),
        .values = tide_tensor_data(values),
        .dtype = dtype,
        .length = sorted->shape.dims[last],
        .values_per_row = last == 0 ? values->numel : values->shape.dims[last],
        .right = call->args[2].integer,
    };
    tide_parallel_for(values->numel, TIDE_GRAIN / 8, search_share, &s);
    return TIDE_OK;
}

TIDE_CPU_KERNEL(insertion_points, insertion_points);

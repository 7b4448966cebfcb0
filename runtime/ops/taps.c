#include "ops/taps.h"

static tide_status allocate(tide_taps *taps, tide_pool *pool, int64_t rows, int64_t width)
{
    taps->spans = tide_pool_scratch(pool, taps->outputs, sizeof *taps->spans);
    taps->weights = tide_pool_scratch(pool, rows, (size_t)width * sizeof *taps->weights);
    return taps->spans && taps->weights ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status fill(tide_taps *taps, tide_pool *pool, const tide_sampling *s)
{
    TIDE_TRY(allocate(taps, pool, taps->outputs, tide_widest_span(s, taps->inputs)));
    for (int64_t output = 0; output < taps->outputs; output++) {
        tide_span *span = &taps->spans[output];
        span->offset = taps->weight_count;
        tide_fill_span(span, taps->weights + span->offset, s, output, taps->inputs);
        taps->weight_count += span->count;
    }
    return TIDE_OK;
}

/* Neither end of a span ever moves back, so the rows that hold a column are a run too. */
static tide_status transpose(tide_taps *out, tide_pool *pool, const tide_taps *taps)
{
    *out = (tide_taps){.inputs = taps->outputs, .outputs = taps->inputs};
    TIDE_TRY(allocate(out, pool, taps->weight_count + 1, 1));
    const tide_span *rows = taps->spans;
    for (int64_t column = 0, first = 0; column < taps->inputs; column++) {
        while (first < taps->outputs && rows[first].first + rows[first].count <= column)
            first++;
        int64_t row = first, offset = out->weight_count;
        for (; row < taps->outputs && rows[row].first <= column; row++)
            out->weights[out->weight_count++] = taps->weights[rows[row].offset + column - rows[row].first];
        out->spans[column] = (tide_span){row > first ? first : 0, row - first, offset};
    }
    return TIDE_OK;
}

tide_status tide_taps_of(tide_taps *out, tide_pool *pool, const tide_value *args)
{
    tide_sampling s = tide_sampling_of(args);
    int64_t given = args[TIDE_RESAMPLE_INPUT].tensor->shape.dims[args[TIDE_RESAMPLE_DIM].integer];
    int64_t wanted = args[TIDE_RESAMPLE_SIZE].integer;
    if (!args[TIDE_RESAMPLE_TRANSPOSED].integer) {
        *out = (tide_taps){.inputs = given, .outputs = wanted};
        return fill(out, pool, &s);
    }
    tide_taps forward = {.inputs = wanted, .outputs = given};
    TIDE_TRY(fill(&forward, pool, &s));
    return transpose(out, pool, &forward);
}

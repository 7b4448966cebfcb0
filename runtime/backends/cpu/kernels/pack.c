/* Rearranging a right operand so that the tile reads it from front to back. */
#include "backends/cpu/kernels/tile.h"

TIDE_INLINE int64_t place_of(const int64_t *places, int64_t k)
{
    return places ? places[k] : k;
}

static void copy_rows(real *panels, int64_t panel_step, int64_t pitch, const int64_t *places, tide_matrix m)
{
    for (int64_t k = 0; k < m.depth; k++) {
        const real *source = m.data + m.offsets[k];
        real *target = panels + place_of(places, k) * pitch;
        int64_t rest = m.columns;
        for (; rest >= PANEL; rest -= PANEL, source += PANEL, target += panel_step)
            for (int j = 0; j < PANEL; j += LANES)
                vec_store(target + j, vec_load(source + j));
        for (int64_t j = 0; j < rest; j += LANES)
            vec_store(target + j, vec_load_first(source + j, tide_min(LANES, rest - j)));
    }
}

/* Transposing ------------------------------------------------------------------------------- */

/* The lanes of two vectors in turn, from lane `at` of each. */
#define ZIP_2(at) (at), (at) + LANES
#define ZIP_4(at) ZIP_2(at), ZIP_2((at) + 1)
#define ZIP_8(at) ZIP_4(at), ZIP_4((at) + 2)
#define ZIP_16(at) ZIP_8(at), ZIP_8((at) + 4)
#if VECTOR_BYTES == 64
#define ZIP ZIP_16
#elif VECTOR_BYTES == 32
#define ZIP ZIP_8
#elif !defined(TIDE_REAL_IS_DOUBLE)
#define ZIP ZIP_4
#else
#define ZIP ZIP_2
#endif

#define EVERY_LANE _Pragma("GCC unroll 16")

/* Each round rotates the bits of an element's row and lane by one place. */
TIDE_INLINE void transpose_square(vec *square)
{
    EVERY_LANE
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec zipped[LANES];
        EVERY_LANE
        for (int i = 0; i < LANES / 2; i++) {
            vec upper = square[i], lower = square[i + LANES / 2];
            zipped[2 * i] = __builtin_shufflevector(upper, lower, ZIP(0));
            zipped[2 * i + 1] = __builtin_shufflevector(upper, lower, ZIP(LANES / 2));
        }
        EVERY_LANE
        for (int i = 0; i < LANES; i++)
            square[i] = zipped[i];
    }
}

/* The transpose of `rows` by `columns` elements, neither over LANES, in a square of zeros. */
TIDE_INLINE void load_transposed(vec *square, const real *source, int64_t step, int64_t rows, int64_t columns)
{
    EVERY_LANE
    for (int i = 0; i < LANES; i++, source = tide_opaque(source + step))
        square[i] = i < rows ? vec_load_first(source, columns) : (vec){0};
    transpose_square(square);
}

/* How many of the matrix's rows from `k`, up to LANES, are neighbours in memory. */
static int64_t run_length(const tide_matrix *m, int64_t k)
{
    const int64_t *offsets = m->offsets + k, most = tide_min(LANES, m->depth - k);
    if (most == LANES && tide_offsets_are_contiguous(offsets, LANES))
        return LANES;
    int64_t length = 1;
    while (length < most && offsets[length] == offsets[0] + length)
        length++;
    return length;
}

TIDE_INLINE void gather_run(real *panel, int64_t pitch, const int64_t *places, const tide_matrix *m,
                            int64_t k, int64_t run, int64_t lanes)
{
    vec square[LANES];
    load_transposed(square, m->data + m->offsets[k], m->column_step, lanes, run);
    EVERY_LANE
    for (int i = 0; i < LANES; i++)
        if (i < run)
            vec_store(panel + place_of(places, k + i) * pitch, square[i]);
}

/* Fills one vector of each row from the first `lanes` columns of `m`. */
static void gather_vectors(real *panel, int64_t pitch, const int64_t *places, tide_matrix m, int64_t lanes)
{
    for (int64_t k = 0, run; k < m.depth; k += run) {
        run = run_length(&m, k);
        if (run == LANES && lanes == LANES) {
            gather_run(panel, pitch, places, &m, k, LANES, LANES);
        } else if (run > 1) {
            gather_run(panel, pitch, places, &m, k, run, lanes);
        } else {
            real *target = panel + place_of(places, k) * pitch;
            vec_store(target, (vec){0});
            for (int64_t j = 0; j < lanes; j++)
                target[j] = m.data[m.offsets[k] + j * m.column_step];
        }
    }
}

void tide_pack_rows(real *panels, int64_t panel_step, int64_t pitch, const int64_t *places,
                    tide_matrix source)
{
    if (source.column_step == 1) {
        copy_rows(panels, panel_step, pitch, places, source);
        return;
    }
    for (int64_t j = 0; j < source.columns; j += LANES, source.data += LANES * source.column_step)
        gather_vectors(panels + j / PANEL * panel_step + j % PANEL, pitch, places, source,
                       tide_min(LANES, source.columns - j));
}

void tide_unpack_panel(real *data, tide_matrix layout, const real *panel, int64_t pitch)
{
    for (int64_t j = 0; j < layout.columns; j += LANES) {
        const int64_t lanes = tide_min(LANES, layout.columns - j);
        for (int64_t k = 0, run; k < layout.depth; k += run) {
            run = run_length(&layout, k);
            vec square[LANES];
            load_transposed(square, panel + k * pitch + j, pitch, run, lanes);
            EVERY_LANE
            for (int i = 0; i < LANES; i++)
                if (i < lanes)
                    vec_store_first(data + layout.offsets[k] + (j + i) * layout.column_step, square[i], run);
        }
    }
}

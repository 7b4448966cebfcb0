/* Rearranging a right operand so that the tile reads it from front to back. */
#include "backends/cpu/kernels/tile.h"
#include "backends/cpu/quads.h"

static void copy_rows(real *panels, int64_t panel_step, int64_t pitch, tide_matrix m)
{
    for (int64_t k = 0; k < m.depth; k++) {
        const real *source = m.data + m.offsets[k];
        real *target = panels + k * pitch;
        int64_t rest = m.columns;
        for (; rest >= PANEL; rest -= PANEL, source += PANEL, target += panel_step)
            for (int j = 0; j < PANEL; j += LANES)
                vec_store(target + j, vec_load(source + j));
        for (int64_t j = 0; j < rest; j += LANES)
            vec_store(target + j, vec_load_first(source + j, tide_min(LANES, rest - j)));
    }
}

/* The first `depth` rows and `columns` columns of `m`, both multiples of 4. */
static void transpose_squares(real *panel, int64_t pitch, tide_matrix m, int64_t depth, int64_t columns)
{
    const int64_t size = sizeof(real);
    for (int64_t j = 0; j < columns; j += 4) {
        const real *source = m.data + m.offsets[0] + j * m.column_step;
        for (int64_t k = 0; k < depth; k += 4)
            tide_transpose_quads((char *)(panel + k * pitch + j), pitch * size, (const char *)(source + k),
                                 m.column_step * size);
    }
}

static void gather_panel(real *panel, int64_t pitch, tide_matrix m, bool has_contiguous_columns)
{
    if (m.columns % LANES != 0)
        for (int64_t k = 0; k < m.depth; k++)
            vec_store(panel + k * pitch + m.columns / LANES * LANES, (vec){0});

    bool by_squares = has_contiguous_columns && sizeof(real) == 4;
    int64_t depth = by_squares ? m.depth & ~3 : 0, columns = m.columns & ~3;
    transpose_squares(panel, pitch, m, depth, columns);
    for (int64_t j = depth == m.depth ? columns : 0; j < m.columns; j++)
        for (int64_t k = j < columns ? depth : 0; k < m.depth; k++)
            panel[k * pitch + j] = m.data[m.offsets[k] + j * m.column_step];
}

void tide_pack_panels(real *panels, int64_t panel_step, int64_t pitch, tide_matrix source)
{
    if (source.column_step == 1) {
        copy_rows(panels, panel_step, pitch, source);
        return;
    }
    bool has_contiguous_columns = tide_offsets_are_contiguous(source.offsets, source.depth);
    for (int64_t column = 0; column < source.columns; column += PANEL, panels += panel_step) {
        tide_matrix part = source;
        part.data += column * source.column_step;
        part.columns = tide_min(PANEL, source.columns - column);
        gather_panel(panels, pitch, part, has_contiguous_columns);
    }
}

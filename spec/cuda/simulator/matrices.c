/* ldmatrix and mma.m16n8k16. Both deal in tiles of 8 x 8 halves, of which a register of lane 4r + c holds
 * the columns 2c and 2c + 1 of row r. */
#include "machine.h"

void load_matrices(block *b, thread *lanes)
{
    const instruction *in = lanes->at;
    uint16_t tiles[4][8][8] = {0};
    for (int row = 0; row < 8 * in->destinations; row++) {
        thread *t = &lanes[row];
        const char *bytes = access_memory(b, t, in->space, value_of(t, in->destinations), 16, READ, NULL);
        memcpy(tiles[row / 8][row % 8], bytes, 16);
    }
    for (int i = 0; i < in->destinations; i++) {
        for (int lane = 0; lane < WARP_SIZE; lane++) {
            int row = lane / 4, column = lane % 4 * 2;
            uint32_t low = HAS(in, trans) ? tiles[i][column][row] : tiles[i][row][column];
            uint32_t high = HAS(in, trans) ? tiles[i][column + 1][row] : tiles[i][row][column + 1];
            set_operand(&lanes[lane], i, high << 16 | low);
        }
    }
}

static double element(const thread *lanes, int tile_operand, int row, int column)
{
    uint64_t pair = value_of(&lanes[row % 8 * 4 + column % 8 / 2], tile_operand);
    return float_value(pair >> column % 2 * 16, lanes->at->source_type);
}

/* A's four tiles go down and then across. B's two hold its transpose. A lane has four elements of C and D:
 * its pair in the upper tile and then in the lower, in four registers if they are f32, or else in two. */
void multiply_matrices(thread *lanes)
{
    const instruction *in = lanes->at;
    int first_a = in->destinations, first_b = first_a + 4, first_c = first_b + 2;
    double a[16][16], b_transposed[8][16];
    for (int k = 0; k < 16; k++) {
        for (int row = 0; row < 16; row++)
            a[row][k] = element(lanes, first_a + row / 8 + k / 8 * 2, row, k);
        for (int column = 0; column < 8; column++)
            b_transposed[column][k] = element(lanes, first_b + k / 8, column, k);
    }
    int per_register = 4 / in->destinations;
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        uint64_t results[4] = {0};
        for (int i = 0; i < 4; i++) {
            int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2, shift = i % per_register * 16;
            double sum = float_value(value_of(&lanes[lane], first_c + i / per_register) >> shift, in->type);
            for (int k = 0; k < 16; k++)
                sum += a[row][k] * b_transposed[column][k];
            results[i / per_register] |= float_bits(sum, in->type) << shift;
        }
        for (int i = 0; i < in->destinations; i++)
            set_operand(&lanes[lane], i, results[i]);
    }
}

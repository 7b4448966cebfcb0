#include "backends/cpu/convert.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/half.h"
#include "core/isa.h"

/* C leaves an out-of-range conversion undefined; this gives what x86 does, as PyTorch would. */
TIDE_INLINE int64_t truncate_real(double x)
{
    return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN;
}

#define AS_INT64(x) \
    _Generic((x), float : truncate_real((double)(x)), double : truncate_real((double)(x)), default : (x))

/* Likewise for narrower integers. These vectorise, which a conversion through int64 does not. */
TIDE_INLINE int32_t truncate_float_to_int32(float x)
{
    return (int32_t)(fabsf(x) < 0x1p31f ? x : -0x1p31f);
}

TIDE_INLINE int32_t truncate_double_to_int32(double x)
{
    return (int32_t)(fabs(x) < 0x1p31 ? x : -0x1p31);
}

/* clang-format off */
#define AS_INT32(x) _Generic((x), \
    float: truncate_float_to_int32((float)(x)), \
    double: truncate_double_to_int32((double)(x)), \
    default: (x))
/* clang-format on */

#define SAME(x) (x)
#define AS_TRUTH(x) ((x) != 0)
#define AS_FLOAT16(x) tide_float_to_float16((float)(x))
#define AS_BFLOAT16(x) tide_float_to_bfloat16((float)(x))

/* M(dtype, its C type, how to make an element from a number, ...) */
#define EACH_DTYPE(M, ...) \
    M(TIDE_BOOL, uint8_t, AS_TRUTH, __VA_ARGS__) \
    M(TIDE_UINT8, uint8_t, AS_INT32, __VA_ARGS__) \
    M(TIDE_INT8, int8_t, AS_INT32, __VA_ARGS__) \
    M(TIDE_INT16, int16_t, AS_INT32, __VA_ARGS__) \
    M(TIDE_INT32, int32_t, AS_INT32, __VA_ARGS__) \
    M(TIDE_INT64, int64_t, AS_INT64, __VA_ARGS__) \
    M(TIDE_FLOAT16, uint16_t, AS_FLOAT16, __VA_ARGS__) \
    M(TIDE_BFLOAT16, uint16_t, AS_BFLOAT16, __VA_ARGS__) \
    M(TIDE_FLOAT32, float, SAME, __VA_ARGS__) \
    M(TIDE_FLOAT64, double, SAME, __VA_ARGS__)

typedef struct run {
    char *target;
    const char *source;
    int64_t target_step, source_step, count;
} run;

/* Between dtypes ----------------------------------------------------------------------------- */

/* Both sides are contiguous. */
typedef void converter(void *target, tide_dtype target_dtype, const void *source, int64_t count);

/* M(dtype, its C type, how to read a number from an element, ...) */
#define EACH_SOURCE(M, ...) \
    M(TIDE_UINT8, uint8_t, SAME, __VA_ARGS__) \
    M(TIDE_INT8, int8_t, SAME, __VA_ARGS__) \
    M(TIDE_INT16, int16_t, SAME, __VA_ARGS__) \
    M(TIDE_INT32, int32_t, SAME, __VA_ARGS__) \
    M(TIDE_INT64, int64_t, SAME, __VA_ARGS__) \
    M(TIDE_FLOAT16, uint16_t, tide_float16_to_float, __VA_ARGS__) \
    M(TIDE_BFLOAT16, uint16_t, tide_bfloat16_to_float, __VA_ARGS__) \
    M(TIDE_FLOAT32, float, SAME, __VA_ARGS__) \
    M(TIDE_FLOAT64, double, SAME, __VA_ARGS__)

#define CASE_TO(dtype, To, make, From, read) \
    case dtype: \
        for (int64_t i = 0; i < count; i++) \
            ((To *)target)[i] = (To)make(read(((const From *)source)[i])); \
        break;

#define DEFINE_CONVERTER(dtype, From, read, isa, attributes) \
    attributes static void from_##dtype##_##isa(void *restrict target, tide_dtype target_dtype, \
                                                const void *source, int64_t count) \
    { \
        switch (target_dtype) { \
            EACH_DTYPE(CASE_TO, From, read) \
        } \
    }

#define DEFINE_CONVERTERS(isa, attributes, ...) EACH_SOURCE(DEFINE_CONVERTER, isa, attributes)
#define LIST_CONVERTER(dtype, From, read, isa) [dtype] = from_##dtype##_##isa,
#define LIST_CONVERTERS(isa, ...) \
    [isa] = {[TIDE_BOOL] = from_TIDE_UINT8_##isa, EACH_SOURCE(LIST_CONVERTER, isa)},

TIDE_EACH_ISA(DEFINE_CONVERTERS, )

static converter *const converters[TIDE_ISA_COUNT][TIDE_DTYPE_COUNT] = {TIDE_EACH_ISA(LIST_CONVERTERS, )};

#ifdef __x86_64__
/* Converts whole vectors where AVX2 has an instruction for it, and returns how many elements that was. */
TIDE_TARGET_AVX2 static int64_t convert_halves(run r, tide_dtype to, tide_dtype from)
{
    enum { LANES = 8 };
    int64_t whole = r.count - r.count % LANES, i = 0;
    for (; from == TIDE_FLOAT32 && to == TIDE_FLOAT16 && i < whole; i += LANES) {
        __m128i halves =
            _mm256_cvtps_ph(_mm256_loadu_ps((const float *)r.source + i), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((void *)((uint16_t *)r.target + i), halves);
    }
    for (; from == TIDE_FLOAT16 && to == TIDE_FLOAT32 && i < whole; i += LANES) {
        __m128i halves = _mm_loadu_si128((const void *)((const uint16_t *)r.source + i));
        _mm256_storeu_ps((float *)r.target + i, _mm256_cvtph_ps(halves));
    }
    return i;
}
#endif

TIDE_INLINE void convert_contiguous(run r, tide_dtype to, tide_dtype from)
{
    tide_isa isa = tide_get_isa();
#ifdef __x86_64__
    int64_t done = isa >= TIDE_ISA_AVX2 && (from == TIDE_FLOAT16 || to == TIDE_FLOAT16)
                       ? convert_halves(r, to, from)
                       : 0;
    r.target += done * r.target_step;
    r.source += done * r.source_step;
    r.count -= done;
#endif
    converters[isa][from](r.target, to, r.source, r.count);
}

/* Within a dtype ------------------------------------------------------------------------------
 *
 * A copy keeps every bit, even of a NaN, so it needs only the size. */

typedef void mover(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t count);

#define MOVE_EVERY(step) \
    for (int64_t i = 0; i < count; i++) \
    target[i] = source[i * (step)]

/* A step that is known when compiling lets whole vectors be loaded and shuffled. */
#define DEFINE_MOVER(isa, attributes, Item) \
    attributes static void move_##isa##_##Item(void *restrict to, int64_t to_step, \
                                               const void *restrict from, int64_t from_step, int64_t count) \
    { \
        typedef Item __attribute__((may_alias)) item; \
        item *target = to; \
        const item *source = from; \
        const int64_t size = sizeof(item), target_step = to_step / size, step = from_step / size; \
        if (target_step != 1) \
            _Pragma("GCC unroll 4") \
        for (int64_t i = 0; i < count; i++) \
            target[i * target_step] = source[i * step]; \
        else if (step == 0) MOVE_EVERY(0); \
        else if (step == -1) MOVE_EVERY(-1); \
        else if (step == 2) MOVE_EVERY(2); \
        else _Pragma("GCC unroll 4") \
        MOVE_EVERY(step); \
    }

#define DEFINE_MOVERS(isa, target, ...) \
    DEFINE_MOVER(isa, target, uint8_t) \
    DEFINE_MOVER(isa, target, uint16_t) \
    DEFINE_MOVER(isa, target, uint32_t) \
    DEFINE_MOVER(isa, target, uint64_t)

#define LIST_MOVERS(isa, ...) \
    [isa] = {[1] = move_##isa##_uint8_t, \
             [2] = move_##isa##_uint16_t, \
             [4] = move_##isa##_uint32_t, \
             [8] = move_##isa##_uint64_t},

TIDE_EACH_ISA(DEFINE_MOVERS, )

TIDE_INLINE void move(run r, int64_t size)
{
    static mover *const movers[TIDE_ISA_COUNT][sizeof(uint64_t) + 1] = { TIDE_EACH_ISA(LIST_MOVERS, ) };
    movers[tide_get_isa()][size](r.target, r.target_step, r.source, r.source_step, r.count);
}

/* Both at once ------------------------------------------------------------------------------- */

/* A side that is strided passes through a tile, so that the conversion itself still takes whole vectors. */
static void convert_strided(run r, tide_dtype to, tide_dtype from)
{
    int64_t to_size = (int64_t)tide_dtype_size(to), from_size = (int64_t)tide_dtype_size(from);
    tide_tile in, out;
    if (r.source_step == 0) {
        convert_contiguous((run){(char *)&out, r.source, to_size, from_size, 1}, to, from);
        move((run){r.target, (const char *)&out, r.target_step, 0, r.count}, to_size);
        return;
    }
    for (int64_t done = 0; done < r.count; done += TIDE_TILE) {
        char *target = r.target + done * r.target_step;
        run part = {r.target_step == to_size ? target : (char *)&out, r.source + done * r.source_step,
                    to_size, from_size, tide_min(TIDE_TILE, r.count - done)};
        if (r.source_step != from_size) {
            move((run){(char *)&in, part.source, from_size, r.source_step, part.count}, from_size);
            part.source = (const char *)&in;
        }
        convert_contiguous(part, to, from);
        if (part.target != target)
            move((run){target, part.target, r.target_step, to_size, part.count}, to_size);
    }
}

void tide_convert(void *target, tide_dtype target_dtype, int64_t target_step, const void *source,
                  tide_dtype source_dtype, int64_t source_step, int64_t count)
{
    int64_t size = (int64_t)tide_dtype_size(target_dtype);
    bool is_contiguous =
        count == 1 || (target_step == size && source_step == (int64_t)tide_dtype_size(source_dtype));
    run r = {target, source, target_step, source_step, count};
    if (target_dtype == source_dtype && is_contiguous)
        memcpy(target, source, (size_t)(count * size));
    else if (target_dtype == source_dtype)
        move(r, size);
    else if (is_contiguous)
        convert_contiguous(r, target_dtype, source_dtype);
    else if (count > 0)
        convert_strided(r, target_dtype, source_dtype);
}

enum { PIECE_BYTES = 16 };

/* Rows of at least a piece. The last piece of each may overlap the one before it. */
static void copy_in_pieces(tide_rows target, tide_rows source, int64_t rows, int64_t bytes)
{
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        const int64_t at = tide_min(done, bytes - PIECE_BYTES);
#pragma GCC unroll 4
        for (int64_t row = 0; row < rows; row++)
            memcpy(target.data + row * target.row_step + at, source.data + row * source.row_step + at,
                   PIECE_BYTES);
    }
}

void tide_convert_rows(tide_rows target, tide_rows source, int64_t rows, int64_t width)
{
    if (target.row_step == width * target.step && source.row_step == width * source.step) {
        tide_convert(target.data, target.dtype, target.step, source.data, source.dtype, source.step,
                     rows * width);
        return;
    }
    const int64_t size = (int64_t)tide_dtype_size(target.dtype);
    if (target.dtype == source.dtype && target.step == size && source.step == size &&
        width * size >= PIECE_BYTES) {
        copy_in_pieces(target, source, rows, width * size);
        return;
    }
    for (int64_t i = 0; i < width; i++)
        tide_convert(target.data + i * target.step, target.dtype, target.row_step,
                     source.data + i * source.step, source.dtype, source.row_step, rows);
}

void tide_convert_scalar(void *target, tide_dtype dtype, tide_value scalar, int64_t count)
{
    int64_t size = (int64_t)tide_dtype_size(dtype);
    if (scalar.kind == TIDE_VALUE_FLOAT)
        tide_convert(target, dtype, size, &scalar.real, TIDE_FLOAT64, 0, count);
    else
        tide_convert(target, dtype, size, &scalar.integer, TIDE_INT64, 0, count);
}

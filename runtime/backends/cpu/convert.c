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

/* The first two loops vectorise. */
#define CONVERT(To, make, From, read) \
    if (r.target_step == sizeof(To) && r.source_step == sizeof(From)) { \
        for (int64_t i = 0; i < r.count; i++) \
            ((To *)r.target)[i] = (To)make(read(((const From *)r.source)[i])); \
    } else if (r.target_step == sizeof(To) && r.source_step == 0) { \
        To value = (To)make(read(*(const From *)r.source)); \
        for (int64_t i = 0; i < r.count; i++) \
            ((To *)r.target)[i] = value; \
    } else { \
        for (int64_t i = 0; i < r.count; i++, r.target += r.target_step, r.source += r.source_step) \
            *(To *)r.target = (To)make(read(*(const From *)r.source)); \
    }

#define CASE_TO(dtype, To, make, From, read) \
    case dtype: \
        CONVERT(To, make, From, read) \
        break;

#define DEFINE_FROM(name, From, read) \
    static void from_##name(run r, tide_dtype target_dtype) \
    { \
        switch (target_dtype) { \
            EACH_DTYPE(CASE_TO, From, read) \
        } \
    }

DEFINE_FROM(uint8, uint8_t, SAME)
DEFINE_FROM(int8, int8_t, SAME)
DEFINE_FROM(int16, int16_t, SAME)
DEFINE_FROM(int32, int32_t, SAME)
DEFINE_FROM(int64, int64_t, SAME)
DEFINE_FROM(float16, uint16_t, tide_float16_to_float)
DEFINE_FROM(bfloat16, uint16_t, tide_bfloat16_to_float)
DEFINE_FROM(float32, float, SAME)
DEFINE_FROM(float64, double, SAME)

#ifdef __x86_64__
/* Converts whole vectors where AVX2 has an instruction for it, and returns how many elements that was. */
TIDE_TARGET_AVX2 static int64_t convert_vectors(run r, tide_dtype to, tide_dtype from)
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
    for (; from == TIDE_FLOAT32 && to == TIDE_INT32 && i < whole; i += LANES) {
        __m256i integers = _mm256_cvttps_epi32(_mm256_loadu_ps((const float *)r.source + i));
        _mm256_storeu_si256((void *)((int32_t *)r.target + i), integers);
    }
    return i;
}

/* Mixed precision passes most elements through these two loops, so they get the widest vectors. */
#define DEFINE_BFLOAT16(isa, attributes, name) \
    attributes static void name##_##isa(run r, bool widens) \
    { \
        for (int64_t i = 0; i < (widens ? r.count : 0); i++) \
            ((float *)r.target)[i] = tide_bfloat16_to_float(((const uint16_t *)r.source)[i]); \
        for (int64_t i = 0; i < (widens ? 0 : r.count); i++) \
            ((uint16_t *)r.target)[i] = tide_float_to_bfloat16(((const float *)r.source)[i]); \
    }

DEFINE_BFLOAT16(avx2, TIDE_TARGET_AVX2, convert_bfloat16)
DEFINE_BFLOAT16(avx512, TIDE_TARGET_AVX512, convert_bfloat16)
#endif

void tide_convert(void *target, tide_dtype target_dtype, int64_t target_step, const void *source,
                  tide_dtype source_dtype, int64_t source_step, int64_t count)
{
    static void (*const from[TIDE_DTYPE_COUNT])(run, tide_dtype) = {
        [TIDE_BOOL] = from_uint8,        [TIDE_UINT8] = from_uint8,     [TIDE_INT8] = from_int8,
        [TIDE_INT16] = from_int16,       [TIDE_INT32] = from_int32,     [TIDE_INT64] = from_int64,
        [TIDE_FLOAT16] = from_float16,   [TIDE_FLOAT32] = from_float32, [TIDE_FLOAT64] = from_float64,
        [TIDE_BFLOAT16] = from_bfloat16,
    };
    int64_t size = (int64_t)tide_dtype_size(target_dtype);
    if (target_dtype == source_dtype && target_step == size && source_step == size) {
        memcpy(target, source, (size_t)(count * size));
        return;
    }
    /* A copy keeps every bit, even of a NaN. */
    if (target_dtype == source_dtype && size == 2)
        target_dtype = source_dtype = TIDE_INT16;
    run r = {target, source, target_step, source_step, count};
#ifdef __x86_64__
    if (target_step == size && source_step == (int64_t)tide_dtype_size(source_dtype) &&
        tide_get_isa() >= TIDE_ISA_AVX2) {
        bool widens = source_dtype == TIDE_BFLOAT16 && target_dtype == TIDE_FLOAT32;
        if (widens || (source_dtype == TIDE_FLOAT32 && target_dtype == TIDE_BFLOAT16)) {
            (tide_get_isa() == TIDE_ISA_AVX2 ? convert_bfloat16_avx2 : convert_bfloat16_avx512)(r, widens);
            return;
        }
        int64_t done = convert_vectors(r, target_dtype, source_dtype);
        r = (run){r.target + done * target_step, r.source + done * source_step, target_step, source_step,
                  count - done};
    }
#endif
    from[source_dtype](r, target_dtype);
}

void tide_convert_scalar(void *target, tide_dtype dtype, tide_value scalar, int64_t count)
{
    int64_t size = (int64_t)tide_dtype_size(dtype);
    if (scalar.kind == TIDE_VALUE_FLOAT)
        tide_convert(target, dtype, size, &scalar.real, TIDE_FLOAT64, 0, count);
    else
        tide_convert(target, dtype, size, &scalar.integer, TIDE_INT64, 0, count);
}

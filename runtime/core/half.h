/* The two 16-bit floats, held as their bits. Narrowing rounds to nearest, ties to even. */
#pragma once

#include "core/scalar_math.h"

TIDE_INLINE float tide_bfloat16_to_float(uint16_t bits)
{
    return tide_bits_float((uint32_t)bits << 16);
}

TIDE_INLINE uint16_t tide_float_to_bfloat16(float x)
{
    uint32_t bits = tide_float_bits(x);
    return (uint16_t)(s_isnan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

TIDE_INLINE float tide_float16_to_float(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, size = bits & 0x7FFFu;
    uint32_t rebias = (size >= 0x7C00 ? 255u - 31 : 127u - 15) << 23;
    uint32_t subnormal = tide_float_bits((float)(int32_t)size * 0x1p-24f);
    return tide_bits_float(sign | (size < 0x400 ? subnormal : (size << 13) + rebias));
}

TIDE_INLINE uint16_t tide_float_to_float16(float x)
{
    float size = fabsf(x);
    uint32_t bits = tide_float_bits(size);
    uint32_t normal = (bits - ((127u - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    /* Beside 0.5 a float's last place is 2^-24, so the addition does the rounding. */
    uint32_t subnormal = tide_float_bits(size + 0.5f) - tide_float_bits(0.5f);
    uint32_t result = size < 0x1p-14f ? subnormal : normal;
    result = size >= 65520.0f ? 0x7C00 : result;
    result = s_isnan(x) ? 0x7E00 : result;
    return (uint16_t)(result | (tide_float_bits(x) >> 16 & 0x8000));
}

#include "core/isa.h"

#include <stdatomic.h>

static _Atomic tide_isa current;

const char *tide_isa_name(tide_isa isa)
{
    static const char *const names[TIDE_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return (unsigned)isa < TIDE_ISA_COUNT ? names[isa] : "unknown";
}

bool tide_isa_is_available(tide_isa isa)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == TIDE_ISA_AVX2)
        return avx2;
    if (isa == TIDE_ISA_AVX512)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
    return isa == TIDE_ISA_BASELINE;
}

__attribute__((constructor)) static void choose_isa(void)
{
    for (int isa = 0; isa < TIDE_ISA_COUNT; isa++)
        if (tide_isa_is_available((tide_isa)isa))
            current = (tide_isa)isa;
}

tide_isa tide_get_isa(void)
{
    return atomic_load_explicit(&current, memory_order_relaxed);
}

bool tide_has_bfloat16_products(void)
{
#ifdef __x86_64__
    return tide_get_isa() == TIDE_ISA_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

tide_status tide_set_isa(tide_isa isa)
{
    if (!tide_isa_is_available(isa))
        return TIDE_FAIL(TIDE_UNSUPPORTED, "this processor lacks the instruction set %s", tide_isa_name(isa));
    current = isa;
    return TIDE_OK;
}

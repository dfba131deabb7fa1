// Included ahead of sets/avx512.c, this makes its intrinsics SIMDe's, which run on AVX2.
#ifndef STC_TESTS_EMULATED_AVX512_H
#define STC_TESTS_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks the masked load and store. Like the instructions, these touch no masked lane.
static inline simde__m512 load_masked(uint16_t lanes, const float *from) {
    simde__m512 x = {0};
    for (int i = 0; i < 16; i++)
        if (lanes >> i & 1)
            x[i] = from[i];
    return x;
}

static inline void store_masked(float *to, uint16_t lanes, simde__m512 x) {
    for (int i = 0; i < 16; i++)
        if (lanes >> i & 1)
            to[i] = x[i];
}

#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_maskz_loadu_ps load_masked
#define _mm512_mask_storeu_ps store_masked

#endif

// Included ahead of sets/avx512.c, this makes its intrinsics SIMDe's, which run on AVX2.
#ifndef STC_TESTS_EMULATED_AVX512_H
#define STC_TESTS_EMULATED_AVX512_H

#pragma GCC target("f16c")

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

// It lacks the conversions of f16 too, which are F16C's at twice the width.
static inline simde__m512 widen_halves(simde__m256i x) {
    __m256 parts[2] = {_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))};
    return simde_mm512_loadu_ps(parts);
}

#define NARROW_HALVES(x, rounding)                                                                 \
    _mm256_set_m128i(_mm256_cvtps_ph(_mm256_loadu_ps((const float *)&(x) + 8), rounding),          \
                     _mm256_cvtps_ph(_mm256_loadu_ps((const float *)&(x)), rounding))

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps widen_halves
#define _mm512_cvtps_ph NARROW_HALVES
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_maskz_loadu_ps load_masked
#define _mm512_mask_storeu_ps store_masked

#endif

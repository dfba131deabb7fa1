// Included ahead of bf16/avx512.c, as avx512.h is ahead of its set. SIMDe 0.7 lacks all of these.
#ifndef STC_TESTS_EMULATED_AVX512_BF16_H
#define STC_TESTS_EMULATED_AVX512_BF16_H

#include "device/cpu/kernels/emulated/avx512.h"

#include <math.h>
#include <string.h>

typedef uint16_t halves_16 __attribute__((vector_size(32)));
typedef uint32_t words_16 __attribute__((vector_size(64)));

// Copies the elements that have a bit in `lanes`, and returns `to`.
static inline void *copy_masked(void *to, uint32_t lanes, const void *from) {
    for (int i = 0; i < 32; i++)
        if (lanes >> i & 1)
            memcpy((uint16_t *)to + i, (const uint16_t *)from + i, sizeof(uint16_t));
    return to;
}

static inline simde__m512i load_32_masked(simde__m512i x, uint32_t lanes, const void *from) {
    return *(simde__m512i *)copy_masked(&x, lanes, from);
}

static inline simde__m256i load_16_masked(uint16_t lanes, const void *from) {
    return *(simde__m256i *)copy_masked(&(simde__m256i){0}, lanes, from);
}

static inline void store_16_masked(void *to, uint16_t lanes, simde__m256i x) {
    copy_masked(to, lanes, &x);
}

static inline float flushed(float x) {
    return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x;
}

// The upper halves go first.
static inline simde__m512 add_products(simde__m512 sum, words_16 a, words_16 b) {
    for (int shift = 0; shift <= 16; shift += 16) {
        simde__m512 x = (simde__m512)(a << shift & 0xffff0000);
        simde__m512 y = (simde__m512)(b << shift & 0xffff0000);
        for (int i = 0; i < 16; i++)
            sum[i] = flushed(fmaf(flushed(x[i]), flushed(y[i]), flushed(sum[i])));
    }
    return sum;
}

static inline simde__m256i narrow(simde__m512 x) {
    for (int i = 0; i < 16; i++)
        x[i] = isnan(x[i]) ? NAN : flushed(x[i]);
    words_16 bits = (words_16)x;
    return (simde__m256i) __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16,
                                                  halves_16);
}

#define ADD_PRODUCTS(sum, a, b) ((sum) = add_products(sum, (words_16)(a), (words_16)(b)))

#undef _mm512_mask_loadu_epi16
#undef _mm256_maskz_loadu_epi16
#undef _mm256_mask_storeu_epi16
#undef _mm512_cvtepu16_epi32
#undef _mm512_rol_epi32
#undef _mm512_maskz_loadu_epi16
#undef _mm512_cvtepi32_epi16
#define _mm512_mask_loadu_epi16 load_32_masked
#define _mm512_maskz_loadu_epi16(lanes, from) load_32_masked((simde__m512i){0}, lanes, from)
#define _mm512_cvtepi32_epi16(x) ((simde__m256i) __builtin_convertvector((words_16)(x), halves_16))
#define _mm256_maskz_loadu_epi16 load_16_masked
#define _mm256_mask_storeu_epi16 store_16_masked
#define _mm512_cvtepu16_epi32(x) ((simde__m512i) __builtin_convertvector((halves_16)(x), words_16))
#define _mm512_rol_epi32(x, n) ((simde__m512i)((words_16)(x) << (n) | (words_16)(x) >> (32 - (n))))

#endif

// The transposition that AVX2 and AVX-512 share. Memory bounds it, so a wider one would gain
// little.
#ifndef STC_DEVICE_CPU_KERNELS_SETS_X86_TRANSPOSE_H
#define STC_DEVICE_CPU_KERNELS_SETS_X86_TRANSPOSE_H

#include <immintrin.h>
#include <stdint.h>

#define SQUARE 8

// Four floats of a row, beside those of the row four below. Loading them so spares every shuffle
// that would cross the halves of a register.
static inline __m256 load_halves(const float *from, int64_t stride) {
    __m256 low = _mm256_castps128_ps256(_mm_loadu_ps(from));
    return _mm256_insertf128_ps(low, _mm_loadu_ps(from + 4 * stride), 1);
}

static inline void transpose_four_columns(const float *from, int64_t from_stride, float *to,
                                          int64_t to_stride) {
    __m256 a = load_halves(from, from_stride);
    __m256 b = load_halves(from + from_stride, from_stride);
    __m256 c = load_halves(from + 2 * from_stride, from_stride);
    __m256 d = load_halves(from + 3 * from_stride, from_stride);
    __m256 ac_low = _mm256_unpacklo_ps(a, c), ac_high = _mm256_unpackhi_ps(a, c);
    __m256 bd_low = _mm256_unpacklo_ps(b, d), bd_high = _mm256_unpackhi_ps(b, d);
    _mm256_storeu_ps(to, _mm256_unpacklo_ps(ac_low, bd_low));
    _mm256_storeu_ps(to + to_stride, _mm256_unpackhi_ps(ac_low, bd_low));
    _mm256_storeu_ps(to + 2 * to_stride, _mm256_unpacklo_ps(ac_high, bd_high));
    _mm256_storeu_ps(to + 3 * to_stride, _mm256_unpackhi_ps(ac_high, bd_high));
}

static inline void transpose_square(const float *from, int64_t from_stride, float *to,
                                    int64_t to_stride) {
    transpose_four_columns(from, from_stride, to, to_stride);
    transpose_four_columns(from + 4, from_stride, to + 4 * to_stride, to_stride);
}

#endif

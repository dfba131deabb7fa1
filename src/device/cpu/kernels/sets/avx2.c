// AVX2 with FMA and F16C: 16 registers of 8 floats. generic/vector.h states what a set must define.
#if defined(__x86_64__) // linters read this file on any machine

#include "device/cpu/kernels/sets/x86_transpose.h"

#include <immintrin.h>
#include <stdint.h>

#define ISA stc_isa_avx2
#define ISA_NAME "avx2"
#define FUSED 1
#define LANES 8
#define TILE_ROWS 6
#define TILE_PANELS 1
#define PANEL_VECTORS 2
#define STEPS_PER_PREFETCH 8 // with 4, the matmul is 2 to 6% slower on Zen 3

typedef float vector __attribute__((vector_size(32)));
typedef uint16_t halves __attribute__((vector_size(16)));

static inline vector splat(float x) {
    return _mm256_set1_ps(x);
}

static inline vector multiply_add(vector a, vector b, vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

// The tile needs 15 of the 16 registers. Left to choose among the three forms of the instruction,
// GCC moves sums between registers and spills one, which costs a tenth of the speed.
#define ACCUMULATE(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))

// The fourth bit of an index, moved up to the sign, picks the half of the table.
#define LOOK_UP(table, indices)                                                                    \
    _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)(indices)),         \
                     _mm256_permutevar8x32_ps(_mm256_loadu_ps((table) + 8), (__m256i)(indices)),   \
                     (vector)((indices) << 28))

// GCC would convert each half of a register by itself.
#define EXTEND_HALVES(x) _mm256_cvtepu16_epi32((__m128i)(x))

static inline vector square_root(vector x) {
    return _mm256_sqrt_ps(x);
}

static inline vector at_least(vector bound, vector x) {
    return _mm256_max_ps(bound, x);
}

static inline float sum_lanes(vector x) {
    __m128 four = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

static inline __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline vector load_first(const float *from, int count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}

static inline void store_first(float *to, int count, vector x) {
    _mm256_maskstore_ps(to, first_lanes(count), x);
}

// F16C's two instructions are spelled out, so that the file needs no flags but AVX2's and FMA's.
static inline vector widen_f16(halves x) {
    vector wide;
    __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "xm"(x));
    return wide;
}

static inline halves narrow_f16(vector x) {
    halves narrow;
    __asm__("vcvtps2ph %2, %1, %0" : "=x"(narrow) : "x"(x), "i"(_MM_FROUND_TO_NEAREST_INT));
    return narrow;
}

#include "device/cpu/kernels/generic/table.h"

#endif

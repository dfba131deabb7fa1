// AVX-512F: 32 registers of 16 floats. generic/vector.h states what a set must define.
#if defined(__x86_64__) // linters read this file on any machine

#include "device/cpu/kernels/sets/x86_transpose.h"

#include <immintrin.h>
#include <stdint.h>

#define ISA stc_isa_avx512
#define ISA_NAME "avx512"
#define FUSED 1
#define LANES 16

// A step is 24 multiply-adds for 10 loads. That keeps up best when the core's other hardware thread
// takes half of the issue slots. A wider panel would not fit a head of 32.
#define TILE_ROWS 6
#define TILE_PANELS 2
#define PANEL_VECTORS 2
#define STEPS_PER_PREFETCH 4

// A Xeon does not bring b from its second cache fast enough unasked. Zen 5 does, and loses 1 to 3%
// by being asked.
#define TILE_PREFETCHES_B (!__builtin_cpu_is("amd"))

// These cores have a second cache of 1 MiB or more. Their tile is over so quickly that loading and
// storing its sums shows, unless it is deep.
#define MOST_DEPTH 576
#define BLOCK_FLOATS ((int64_t)MOST_DEPTH * 128)

typedef float vector __attribute__((vector_size(64)));
typedef uint16_t halves __attribute__((vector_size(32)));

static inline vector splat(float x) {
    return _mm512_set1_ps(x);
}

static inline vector multiply_add(vector a, vector b, vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

// Left to choose among the three forms of the instruction, GCC moves sums between registers and
// spills some.
#if defined(__AVX512F__) // and not an emulation of it
#define ACCUMULATE(sum, a, b) __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

// GCC would convert each half of a register by itself.
#if defined(__AVX512F__)
#define EXTEND_HALVES(x) _mm512_cvtepu16_epi32((__m256i)(x))
#define TRUNCATE_WORDS(x) _mm512_cvtepi32_epi16((__m512i)(x))
#endif

#define LOOK_UP(table, indices) _mm512_permutexvar_ps((__m512i)(indices), _mm512_loadu_ps(table))

static inline vector square_root(vector x) {
    return _mm512_sqrt_ps(x);
}

static inline vector at_least(vector bound, vector x) {
    return _mm512_max_ps(bound, x);
}

static inline float sum_lanes(vector x) {
    __m128 four = (_mm512_extractf32x4_ps(x, 0) + _mm512_extractf32x4_ps(x, 2)) +
                  (_mm512_extractf32x4_ps(x, 1) + _mm512_extractf32x4_ps(x, 3));
    return (four[0] + four[2]) + (four[1] + four[3]);
}

static inline uint16_t first_lanes(int count) {
    return (uint16_t)((1U << count) - 1);
}

static inline vector load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

static inline void store_first(float *to, int count, vector x) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

static inline vector widen_f16(halves x) {
    return _mm512_cvtph_ps((__m256i)x);
}

static inline halves narrow_f16(vector x) {
    return (halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
}

#include "device/cpu/kernels/generic/table.h"

#endif

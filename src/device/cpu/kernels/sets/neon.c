// NEON on AArch64: 32 registers of 4 floats. generic/vector.h states what a set must define.
#if defined(__aarch64__) // linters read this file on any machine

#include <arm_neon.h>
#include <stdint.h>

#define ISA stc_isa_neon
#define ISA_NAME "neon"
#define FUSED 1
#define LANES 4
#define TILE_ROWS 5
#define TILE_PANELS 1
#define PANEL_VECTORS 4
#define STEPS_PER_PREFETCH 4
#define SQUARE 4

typedef float32x4_t vector;
typedef uint16x4_t halves;

static inline vector splat(float x) {
    return vdupq_n_f32(x);
}

static inline vector multiply_add(vector a, vector b, vector c) {
    return vfmaq_f32(c, a, b);
}

static inline vector square_root(vector x) {
    return vsqrtq_f32(x);
}

static inline vector at_least(vector bound, vector x) {
    return vmaxq_f32(bound, x);
}

static inline float sum_lanes(vector x) {
    return vaddvq_f32(x);
}

static inline vector widen_f16(halves x) {
    return vcvt_f32_f16(vreinterpret_f16_u16(x));
}

static inline halves narrow_f16(vector x) {
    return vreinterpret_u16_f16(vcvt_f16_f32(x));
}

static inline void transpose_square(const float *from, int64_t from_stride, float *to,
                                    int64_t to_stride) {
    float32x4x2_t ac = vzipq_f32(vld1q_f32(from), vld1q_f32(from + 2 * from_stride));
    float32x4x2_t bd = vzipq_f32(vld1q_f32(from + from_stride), vld1q_f32(from + 3 * from_stride));
    vst1q_f32(to, vzip1q_f32(ac.val[0], bd.val[0]));
    vst1q_f32(to + to_stride, vzip2q_f32(ac.val[0], bd.val[0]));
    vst1q_f32(to + 2 * to_stride, vzip1q_f32(ac.val[1], bd.val[1]));
    vst1q_f32(to + 3 * to_stride, vzip2q_f32(ac.val[1], bd.val[1]));
}

#include "device/cpu/kernels/sets/unmasked.h"

#include "device/cpu/kernels/generic/table.h"

#endif

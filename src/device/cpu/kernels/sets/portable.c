// Any processor: vectors of 4 floats, which the compiler maps to whatever the target always has.
// generic/vector.h states what a set must define.
#include <math.h>
#include <stdint.h>

#define ISA stc_isa_portable
#define ISA_NAME "portable"
#define LANES 4
#define TILE_ROWS 4
#define TILE_PANELS 1
#define PANEL_VECTORS 2
#define STEPS_PER_PREFETCH 4
#define SQUARE 4

// Without the instruction, fmaf is emulated at many times the cost. So there, as on baseline
// x86-64, a multiply-add rounds twice. The order of operations is the same.
#if defined(FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define FUSED 1
#else
#define FUSED 0
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint16_t halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

static inline vector splat(float x) {
    return (vector){x, x, x, x};
}

static inline vector multiply_add(vector a, vector b, vector c) {
    if (!FUSED)
        return a * b + c;
    for (int i = 0; i < LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

static inline vector square_root(vector x) {
    return (vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

static inline vector at_least(vector bound, vector x) {
    for (int i = 0; i < LANES; i++)
        x[i] = bound[i] > x[i] ? bound[i] : x[i];
    return x;
}

static inline float sum_lanes(vector x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

static inline void transpose_square(const float *from, int64_t from_stride, float *to,
                                    int64_t to_stride) {
    for (int i = 0; i < SQUARE; i++)
        for (int j = 0; j < SQUARE; j++)
            to[i * to_stride + j] = from[j * from_stride + i];
}

#include "device/cpu/kernels/sets/unmasked.h"

#include "device/cpu/kernels/sets/software_f16.h"

#include "device/cpu/kernels/generic/table.h"

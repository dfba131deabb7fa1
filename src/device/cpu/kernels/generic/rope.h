// Rotary position embedding. A token's sines and cosines are made once, and serve all of its heads.
#ifndef STC_DEVICE_CPU_KERNELS_GENERIC_ROPE_H
#define STC_DEVICE_CPU_KERNELS_GENERIC_ROPE_H

#include "device/cpu/kernels/generic/functions.h"

typedef struct rotation {
    vector cosine, sine;
} rotation;

// Each within 2e-7 of its value for any angle below 1e8.
INLINE rotation rotation_by(vector angle) {
    typedef double doubles __attribute__((vector_size(2 * sizeof(vector))));
    typedef uint64_t long_words __attribute__((vector_size(sizeof(doubles))));
    // Taylor's series, in the square of an angle of at most an eighth of a turn.
    static const float sine_series[] = {1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880};
    static const float cosine_series[] = {1,           -1.0F / 2,    1.0F / 24,
                                          -1.0F / 720, 1.0F / 40320, -1.0F / 3628800};

    // angle = n quarter turns + r. Far into a row that cancels more digits than a float has. Adding
    // 1.5 * 2^52 rounds n to an integer, and leaves it in the low bits.
    const double quarter_turn = 1.5707963267948966, rounder = 0x1.8p52;
    doubles wide = __builtin_convertvector(angle, doubles);
    doubles shifted = wide * (1 / quarter_turn) + rounder;
    vector r = __builtin_convertvector(wide - (shifted - rounder) * quarter_turn, vector);
    words n = __builtin_convertvector((long_words)shifted, words);

    vector sine = r * evaluate(sine_series, 5, r * r), cosine = evaluate(cosine_series, 6, r * r);
    mask is_odd = (n & 1) != 0;
    return (rotation){(vector)((words)choose(is_odd, sine, cosine) ^ ((n + 1) & 2) << 30),
                      (vector)((words)choose(is_odd, cosine, sine) ^ (n & 2) << 30)};
}

static void rope_kernel(const void *context, stc_range range, float *workspace) {
    (void)workspace;
    const stc_cpu_rope *rope = context;
    const int64_t half = rope->head_size / 2, columns = rope->heads * rope->head_size;
    for (int64_t token = range.begin; token < range.end; token++) {
        vector position = splat((float)rope->positions[token % rope->period]);
        for (int64_t i = 0; i < half; i += LANES) {
            rotation turn = rotation_by(position * load_before(rope->frequencies, i, half));
            for (int64_t at = token * columns; at < (token + 1) * columns; at += 2 * half) {
                vector low = load_before(rope->x + at, i, half);
                vector high = load_before(rope->x + at + half, i, half);
                store_before(rope->y + at, i, half, low * turn.cosine - high * turn.sine);
                store_before(rope->y + at + half, i, half, high * turn.cosine + low * turn.sine);
            }
        }
    }
}

#endif

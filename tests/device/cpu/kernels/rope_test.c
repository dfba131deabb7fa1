#include "device/cpu/kernels/rig.h"

// Tokens, heads, D, and the period of the positions.
static const int64_t shapes[][4] = {{0, 2, 4, 0},   {1, 1, 2, 1},   {6, 3, 10, 3},
                                    {35, 2, 64, 7}, {9, 1, 134, 9}, {300, 3, 48, 300}};

// Positions reach 2^24, and frequencies have either sign, as those of the gradient do.
static stc_cpu_rope make_rope(test_rig *rig, const int64_t size[4]) {
    stc_cpu_rope rope = {size[0], size[1], size[2], .period = size[3]};
    int32_t *positions = (int32_t *)blank_floats(rig, rope.period);
    const float *exponents = random_floats(rig, rope.period, 0, 24);
    for (int64_t t = 0; t < rope.period; t++)
        positions[t] = (int32_t)exp2f(exponents[t]) - 1;
    rope.positions = positions;
    rope.frequencies = random_floats(rig, rope.head_size / 2, -1, 1);
    rope.x = random_floats(rig, rope.tokens * rope.heads * rope.head_size, -1, 1);
    rope.y = blank_floats(rig, rope.tokens * rope.heads * rope.head_size);
    return rope;
}

static void check_rotation(test_rig *rig) {
    stc_cpu_rope rope = make_rope(rig, shapes[rig->index]);
    stc_cpu_rotate(&rig->cpu, &rope);
    int64_t half = rope.head_size / 2, count = rope.tokens * rope.heads * rope.head_size;
    for (int64_t at = 0; at < count && rig->threads == 1; at++) {
        int32_t position = rope.positions[at / rope.head_size / rope.heads % rope.period];
        double angle = (float)position * rope.frequencies[at % half];
        double other = at % rope.head_size < half ? -rope.x[at + half] : rope.x[at - half];
        expect_near(rig, "y", at, rope.y[at], rope.x[at] * cos(angle) + other * sin(angle), 3e-7);
    }

    stc_cpu_rope in_place = rope;
    in_place.x = in_place.y = copied_floats(rig, count, rope.x);
    stc_cpu_rotate(&rig->cpu, &in_place);
    expect_same_bits(rig, "y over x", count, in_place.y, rope.y);
}

Test(rope, agrees_with_double_precision_at_any_angle_and_runs_in_place) {
    on_every_cpu(COUNT_OF(shapes), check_rotation);
}

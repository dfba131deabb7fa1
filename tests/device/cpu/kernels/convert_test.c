#include "device/cpu/kernels/halves.h"
#include "device/cpu/kernels/rig.h"

#include <float.h>
#include <string.h>

static ladder rungs;

static stc_cpu_array floats(float *data) {
    return (stc_cpu_array){STC_CPU_F32, data};
}

// The case picks the format. `count` is even, because the rig counts in floats.
static stc_cpu_array blank_halves(test_rig *rig, int64_t count) {
    build_ladder(&rungs, rig->index % 2);
    return (stc_cpu_array){rig->index % 2 ? STC_CPU_F16 : STC_CPU_BF16,
                           blank_floats(rig, count / 2)};
}

static double half_at(stc_cpu_array array, int64_t index) {
    return value_of(&rungs, ((const uint16_t *)array.data)[index]);
}

static void expect_number(const test_rig *rig, int64_t at, double actual, double expected) {
    if (!is_same_number(actual, expected))
        cr_assert_fail("%s, case %d: element %lld is %a, not %a", stc_isa_name(rig->cpu.isa),
                       rig->index, (long long)at, actual, expected);
}

static void check_patterns(test_rig *rig) {
    stc_cpu_array x = blank_halves(rig, PATTERNS), back = blank_halves(rig, PATTERNS);
    float *wide = blank_floats(rig, PATTERNS);
    for (int i = 0; i < PATTERNS; i++)
        ((uint16_t *)x.data)[i] = (uint16_t)i;
    stc_cpu_convert(&rig->cpu, PATTERNS, x, floats(wide));
    stc_cpu_convert(&rig->cpu, PATTERNS, floats(wide), back);
    for (int i = 0; i < PATTERNS; i++) {
        expect_number(rig, i, wide[i], value_of(&rungs, i));
        expect_number(rig, i, half_at(back, i), value_of(&rungs, i));
    }
}

Test(convert, every_pattern_widens_to_its_value_and_narrows_back) {
    on_every_cpu(2, check_patterns);
}

static void check_ties(test_rig *rig) {
    int side = rig->index / 2 - 1; // of the tie: towards zero, on it, or away from zero
    stc_cpu_array y = blank_halves(rig, PATTERNS);
    float *x = random_floats(rig, PATTERNS, 0, 0);
    for (int i = 0; i < PATTERNS; i++) {
        float tie = i % NEGATIVE < rungs.infinity ? (float)tie_after(&rungs, i) : 0;
        x[i] = side ? nextafterf(tie, side < 0 ? 0 : copysignf(INFINITY, tie)) : tie;
    }
    stc_cpu_convert(&rig->cpu, PATTERNS, floats(x), y);
    for (int i = 0; i < PATTERNS; i++)
        if (i % NEGATIVE < rungs.infinity)
            expect_number(rig, i, half_at(y, i), value_of(&rungs, i + (side ? side > 0 : i % 2)));
}

Test(convert, every_tie_goes_to_the_even_side_and_its_neighbours_to_the_nearer) {
    on_every_cpu(2 * 3, check_ties);
}

static void check_extremes(test_rig *rig) {
    static const uint32_t nans[] = {0x7f800001, 0x7fffffff, 0xff800001, 0xffffffff};
    float x[8] = {FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, -FLT_TRUE_MIN};
    const double expected[8] = {INFINITY, -INFINITY, 0.0, -0.0, NAN, NAN, NAN, NAN};
    memcpy(x + 4, nans, sizeof nans);
    stc_cpu_array y = blank_halves(rig, 8);
    stc_cpu_convert(&rig->cpu, 8, floats(x), y);
    for (int i = 0; i < 8; i++)
        expect_number(rig, i, half_at(y, i), expected[i]);
}

Test(convert, the_ends_of_f32_overflow_and_vanish_and_no_nan_becomes_a_number) {
    on_every_cpu(2, check_extremes);
}

static const int64_t counts[] = {0, 2, 6, 14, 38, 70002};

static void check_accumulate(test_rig *rig) {
    int64_t count = counts[rig->index / 2];
    stc_cpu_array x = blank_halves(rig, count), narrow = blank_halves(rig, count);
    stc_cpu_array rounded = blank_halves(rig, count);
    float *start = random_floats(rig, count, -9, 9), *wide = copied_floats(rig, count, start);
    stc_cpu_convert(&rig->cpu, count, floats(random_floats(rig, count, -1, 1)), x);
    stc_cpu_accumulate(&rig->cpu, count, x, floats(wide));
    for (int64_t i = 0; i < count; i++)
        expect_number(rig, i, wide[i], start[i] + (float)half_at(x, i));

    stc_cpu_convert(&rig->cpu, count, floats(start), narrow);
    for (int64_t i = 0; i < count; i++)
        wide[i] = (float)(half_at(narrow, i) + half_at(x, i));
    stc_cpu_convert(&rig->cpu, count, floats(wide), rounded);
    stc_cpu_accumulate(&rig->cpu, count, x, narrow);
    for (int64_t i = 0; i < count; i++)
        expect_number(rig, i, half_at(narrow, i), half_at(rounded, i));
}

Test(convert, a_total_of_either_width_takes_16_bit_terms_with_one_rounding) {
    on_every_cpu(2 * COUNT_OF(counts), check_accumulate);
}

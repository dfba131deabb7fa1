#include "support/expect.h"

#include "base/random.h"

#include <math.h>

enum { DRAWS = 1 << 16 };

// Five standard deviations of a mean of DRAWS numbers of variance 1.
static const double chance = 5.0 / 256;

Test(random, normal_numbers_have_the_moments_of_a_normal) {
    double moments[5] = {0};
    for (uint64_t i = 0; i < DRAWS; i++)
        for (int power = 1; power <= 4; power++)
            moments[power] += pow(stc_random_normal(7, i), power) / DRAWS;
    cr_assert_float_eq(moments[1], 0, chance);
    cr_assert_float_eq(moments[2], 1, chance * sqrt(2));
    cr_assert_float_eq(moments[3], 0, chance * sqrt(15));
    cr_assert_float_eq(moments[4], 3, chance * sqrt(96));
}

Test(random, normal_numbers_are_box_and_mullers_whether_they_come_singly_or_in_a_run) {
    enum { FIRST = 77, COUNT = DRAWS + 3 };
    static float run[COUNT];
    stc_random_normals(7, FIRST, COUNT, run);
    double worst = 0;
    int different = 0;
    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t bits = stc_random_derive(7, FIRST + i);
        float uniform = (float)((bits >> 32) + 1) * 0x1p-32F;
        double radius = sqrt(-2 * log((double)uniform));
        double exact = radius * cos(2 * M_PI * (double)(bits & 0xffffff) * 0x1p-24);
        worst = fmax(worst, fabs(run[i] - exact) / radius);
        different += !(run[i] == stc_random_normal(7, FIRST + i));
    }
    cr_assert_lt(worst, 4e-7);
    cr_assert_eq(different, 0);
}

static double sign(uint32_t bits, int bit) {
    return bits >> bit & 1 ? 1 : -1;
}

Test(random, bits_are_even_and_unrelated_between_neighbouring_indices_and_keys) {
    uint64_t key = stc_random_derive(0, 0);
    uint64_t next_key = stc_random_derive(0, 1);
    for (int bit = 0; bit < 32; bit++) {
        double mean = 0, by_index = 0, by_key = 0;
        for (uint32_t i = 0; i < DRAWS; i++) {
            double own = sign(stc_random_bits(key, i), bit) / DRAWS;
            mean += own;
            by_index += own * sign(stc_random_bits(key, i + 1), bit);
            by_key += own * sign(stc_random_bits(next_key, i), bit);
        }
        cr_assert(fabs(mean) < chance && fabs(by_index) < chance && fabs(by_key) < chance, "bit %d",
                  bit);
    }
}

Test(random, a_name_is_more_than_its_letters) {
    cr_assert_neq(stc_random_derive_name(1, "h.12"), stc_random_derive_name(1, "h.21"));
    cr_assert_neq(stc_random_derive_name(1, "h.12"), stc_random_derive_name(2, "h.12"));
}

#include "support/expect.h"

#include "ops/update/exact_sum.h"

#include <float.h>
#include <math.h>

Test(exact_sum, terms_too_small_for_a_double_sum_still_count) {
    stc_exact_sum sum = {0};
    stc_exact_sum_add(&sum, 0x1p60);
    for (int i = 0; i < 1024; i++)
        stc_exact_sum_add(&sum, 1);
    cr_assert_eq(stc_exact_sum_value(&sum), 0x1p60 + 1024);
}

Test(exact_sum, one_term_comes_back_as_it_was_at_any_magnitude) {
    const double terms[] = {0, DBL_TRUE_MIN, DBL_MIN, 0.1, 1, 3e38, DBL_MAX};
    for (int i = 0; i < STC_COUNT(terms); i++) {
        stc_exact_sum sum = {0};
        stc_exact_sum_add(&sum, terms[i]);
        cr_assert_eq(stc_exact_sum_value(&sum), terms[i]);
    }
}

Test(exact_sum, order_and_grouping_change_nothing) {
    stc_exact_sum whole = {0};
    stc_exact_sum parts[3] = {0};
    for (uint64_t i = 0; i < 999; i++) {
        stc_exact_sum_add(&whole, exp(5.0 * stc_random_normal(1, i)));
        stc_exact_sum_add(&parts[i % 3], exp(5.0 * stc_random_normal(1, 998 - i)));
    }
    stc_exact_sum_merge(&parts[2], &parts[0]);
    stc_exact_sum_merge(&parts[2], &parts[1]);
    cr_assert_eq(stc_exact_sum_value(&parts[2]), stc_exact_sum_value(&whole));

    stc_exact_sum_add(&parts[0], INFINITY);
    stc_exact_sum_merge(&whole, &parts[0]);
    cr_assert(isnan(stc_exact_sum_value(&whole)));
}

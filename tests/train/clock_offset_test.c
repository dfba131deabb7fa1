#include "train/tracing/clock_offset.h"

#include <criterion/criterion.h>
#include <math.h>

// Rank 0 and another enter a barrier at true times, and hear of each other after some delays.
static stc_time_range meet(double first_enters, double own_enters, double delay_to_first,
                           double delay_to_own, double offset) {
    stc_time_range first = {first_enters, fmax(first_enters, own_enters + delay_to_first)};
    stc_time_range own = {own_enters + offset,
                          fmax(own_enters, first_enters + delay_to_own) + offset};
    return stc_clock_offset_bounds(own, first);
}

Test(clock_offset, the_true_offset_is_within_the_uncertainty_however_lopsided_the_delays) {
    const double offsets[] = {-4096, -0.25, 0, 0.25, 86400};
    for (int variant = 0; variant < 5 * 16; variant++) {
        double offset = offsets[variant % 5];
        stc_rank_clock clock = stc_clock_offset_estimate(
            meet(variant & 1, variant & 2, variant & 4 ? 8 : 0.5, variant & 8 ? 16 : 0.5, offset));
        cr_expect_leq(fabs(clock.offset - offset), clock.uncertainty);
        cr_expect(offset != 0 || clock.offset == 0);
    }
}

Test(clock_offset, the_quickest_message_each_way_sets_the_uncertainty) {
    stc_time_range bounds =
        stc_clock_offset_intersect(meet(0, 0, 1, 64, 1000), meet(100, 100, 32, 3, 1000));
    stc_rank_clock clock = stc_clock_offset_estimate(bounds);
    cr_expect(clock.offset == 1001 && clock.uncertainty == 2);
}

Test(clock_offset, drift_widens_the_uncertainty_and_leaves_the_offset) {
    stc_rank_clock clock = stc_clock_offset_estimate(meet(0, 0, 1, 1, 1000));
    stc_clock_offset_widen(&clock, meet(500, 500, 1, 1, 995));
    cr_expect(clock.offset == 1000 && clock.uncertainty == 6);
}

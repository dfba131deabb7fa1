// The rule by which a run stops for its time limit, on a clock that the test moves.
#include "run/time_limit.h"

#include <criterion/criterion.h>

// Gives when the command ends, if it saves in the background half way and then stops as it must.
static double simulate(double seconds, double step_seconds, double save_seconds) {
    stc_time_limit limit = {.began = 1000, .seconds = seconds, .longest_step = step_seconds};
    double now = limit.began + step_seconds;
    while (stc_time_limit_allows_a_step(&limit, false, now)) {
        now += step_seconds;
        if (now > limit.began + seconds / 2)
            limit.longest_save = save_seconds;
    }
    return now + 2 * save_seconds - limit.began;
}

Test(time_limit, the_last_step_and_the_saves_fit_and_little_is_wasted) {
    static const double runs[][3] = {
        {14400, 30, 600}, {14400, 0.1, 1}, {600, 20, 5}, {20, 0.1, 0.1}};
    for (size_t index = 0; index < sizeof runs / sizeof runs[0]; index++) {
        double ended = simulate(runs[index][0], runs[index][1], runs[index][2]);
        cr_expect(ended < runs[index][0] && ended > 0.9 * runs[index][0], "%g", ended);
    }
}

Test(time_limit, a_save_that_was_never_timed_is_guessed_but_leaves_most_of_the_time) {
    stc_time_limit limit = {.seconds = 14400, .saved_bytes = INT64_C(10000000000)};
    cr_expect_eq(stc_time_limit_last_moment(&limit, false), 14400 - 2 * 100 - 30);
    cr_expect_eq(stc_time_limit_last_moment(&limit, true), 14400 - 3 * 100 - 30);
    limit.saved_bytes *= 1000;
    cr_expect_gt(stc_time_limit_last_moment(&limit, true), 14400 / 2.0);
    cr_expect(stc_time_limit_allows_a_step(&(stc_time_limit){.longest_step = 1e9}, true, 1e9));
}

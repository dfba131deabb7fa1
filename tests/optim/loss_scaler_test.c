#include "optim/loss_scaler.h"

#include <criterion/criterion.h>
#include <math.h>

static const stc_precision f16 = {.parameters = STC_F16, .loss_scale = 4, .growth_steps = 2};

Test(loss_scaler, it_doubles_after_enough_good_steps_in_a_row_and_halves_at_an_overflow) {
    stc_loss_scaler scaler = stc_loss_scaler_of(&f16);
    const double norms[] = {1, INFINITY, 1, 1, NAN}, scales[] = {4, 2, 2, 4, 2};
    for (int i = 0; i < 5; i++) {
        cr_assert_eq(stc_loss_scaler_update(&scaler, norms[i]), !isfinite(norms[i]));
        cr_assert_eq(scaler.scale, scales[i]);
    }
}

Test(loss_scaler, a_scale_of_1_is_not_to_blame_for_an_overflow) {
    stc_loss_scaler scaler = stc_loss_scaler_of(&f16);
    stc_loss_scaler_restore(&scaler, 1, 0);
    cr_assert(!stc_loss_scaler_update(&scaler, INFINITY) && scaler.scale == 1);
}

Test(loss_scaler, a_resumed_count_past_the_growth_steps_still_leads_to_growth) {
    stc_loss_scaler scaler = stc_loss_scaler_of(&f16);
    stc_loss_scaler_restore(&scaler, 8, 100);
    cr_assert(!stc_loss_scaler_update(&scaler, 1) && scaler.scale == 16);
}

Test(loss_scaler, without_f16_the_scale_stays_1_whatever_was_saved) {
    stc_loss_scaler scaler = stc_loss_scaler_of(
        &(stc_precision){.parameters = STC_BF16, .loss_scale = 4, .growth_steps = 1});
    stc_loss_scaler_restore(&scaler, 8, 0);
    cr_assert(!stc_loss_scaler_update(&scaler, 1) && scaler.scale == 1);
}

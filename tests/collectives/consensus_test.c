#include "collectives/conformance.h"
#include "support/expect.h"

#include <string.h>
#include <unistd.h>

static stc_status find_each_maximum(stc_group *world, void *context) {
    (void)context;
    for (int holder = 0; holder < stc_group_size(world); holder++) {
        int64_t value = stc_group_rank(world) == holder ? -1 : -2 - stc_group_rank(world);
        STC_TRY(stc_group_maximum(world, "a vote", &value));
        CHECK(value == -1, "rank %d's maximum was lost", holder);
    }
    return STC_OK;
}

Test(consensus, a_maximum_reaches_every_rank_from_every_rank) {
    for (int ranks = 1; ranks <= 7; ranks++)
        EXPECT_OK(stc_run_ranks(ranks, 60, find_each_maximum, NULL));
}

static stc_status fail_on_ranks_2_and_3(stc_group *world, void *context) {
    (void)context;
    int rank = stc_group_rank(world);
    stc_status own = rank >= 2 ? stc_fail(STC_IO_FAILED, "disk %d is full", rank) : STC_OK;
    stc_status shared = stc_group_settle(world, own);
    bool right = stc_status_code(shared) == STC_IO_FAILED &&
                 strcmp(stc_status_message(shared), "rank 2: disk 2 is full") == 0;
    stc_status_free(shared);
    CHECK(right, "the ranks got another error");
    return stc_group_settle(world, STC_OK);
}

Test(consensus, every_rank_gets_the_lowest_ranks_error_and_the_group_goes_on) {
    EXPECT_OK(stc_run_ranks(4, 60, fail_on_ranks_2_and_3, NULL));
}

static stc_status fill_a_disk_slowly(void *context) {
    (void)context;
    usleep(2500000);
    return stc_fail(STC_IO_FAILED, "the disk is full");
}

static stc_status keep_rank_1_busy(stc_group *world, void *context) {
    bool busy = stc_group_rank(world) == 1;
    stc_status shared =
        stc_group_run_patiently(world, "a save", busy ? fill_a_disk_slowly : NULL, context);
    if (strcmp(stc_status_message(shared), "rank 1: the disk is full") != 0)
        return shared ? shared : stc_fail(STC_INVALID, "the error was lost");
    stc_status_free(shared);
    return stc_group_barrier(world);
}

Test(consensus, a_rank_at_slow_work_is_not_silent_and_all_get_its_result) {
    EXPECT_OK(stc_run_ranks(3, 2, keep_rank_1_busy, NULL));
}

static stc_status work_until_called_off(void *world) {
    while (!stc_group_has_failed(world))
        usleep(1000);
    return STC_OK;
}

static stc_status give_up_on_rank_2(stc_group *world, void *context) {
    (void)context;
    if (stc_group_rank(world) == 2)
        return stc_fail(STC_IO_FAILED, "no data");
    return stc_group_run_patiently(world, "a save", work_until_called_off, world);
}

Test(consensus, slow_work_learns_that_another_rank_has_failed, .timeout = 60) {
    EXPECT_ERROR(stc_run_ranks(3, 3600, give_up_on_rank_2, NULL), STC_IO_FAILED, "rank 2: no data");
}

#include "collectives/conformance.h"
#include "support/expect.h"

#include <string.h>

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
    stc_status settled = stc_group_settle(world, own);
    bool right = stc_status_code(settled) == STC_IO_FAILED &&
                 strcmp(stc_status_message(settled), "rank 2: disk 2 is full") == 0;
    stc_status_free(settled);
    CHECK(right, "another error was settled on");
    return stc_group_settle(world, STC_OK);
}

Test(consensus, every_rank_gets_the_lowest_ranks_error_and_the_group_goes_on) {
    EXPECT_OK(stc_run_ranks(4, 60, fail_on_ranks_2_and_3, NULL));
}

// Whichever allocation fails while records are packed, opening says so and keeps nothing.
#include "faults/inject.h"
#include "io/scratch.h"

SCRATCH_SUITE(dataset);

// Gives the count of allocations.
static long open_failing(long nth) {
    stc_dataset_options options = {.row_length = 4, .pack = true};
    stc_dataset *dataset = NULL;
    holdings before = count_holdings();
    fault_arm(FAULT_ALLOCATION, nth);
    stc_status status = stc_dataset_open(&(const char *){"a.jsonl"}, 1, &options, &dataset);
    fault_tally tally = fault_disarm();
    if (status)
        cr_expect_eq(stc_status_code(status), STC_OUT_OF_MEMORY, "%s", stc_status_message(status));
    else
        cr_expect_eq(stc_dataset_describe(dataset).rows, 2, "with allocation %ld failing", nth);
    stc_status_free(status);
    stc_dataset_close(dataset);
    cr_expect_eq(count_holdings().blocks, before.blocks, "with allocation %ld failing", nth);
    return tally.count;
}

Test(dataset, every_allocation_of_packing_may_fail) {
    put_text("a.jsonl", "{\"input_ids\": [1, 2]}\n{\"input_ids\": [3, 4, 5]}\n"
                        "{\"input_ids\": [1, 2, 3, 4], \"seq_lengths\": [2, 2]}\n");
    long count = open_failing(0);
    cr_assert_gt(count, 0);
    for (long nth = 1; nth <= count; nth++)
        open_failing(nth);
}

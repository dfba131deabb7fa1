// Whichever allocation fails while records are packed or cached, opening says so and keeps nothing.
#include "base/folder.h"
#include "faults/inject.h"
#include "io/scratch.h"
#include "support/grid.h"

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

// Gives the count of calls. Any data set that it gets has the right tokens, and so does the next.
static long open_cached(fault_kind kind, long nth, bool is_warm) {
    stc_dataset_options options = {.cache_folder = "cache"};
    fault_tally tally = {0};
    if (!is_warm)
        must_succeed(stc_path_remove("cache"));
    for (int round = 0; round < 2; round++) {
        stc_dataset *dataset = NULL;
        int32_t ids[3] = {0};
        holdings before = count_holdings();
        fault_arm(round ? FAULT_NONE : kind, nth);
        stc_status status = stc_dataset_open(&(const char *){"a.jsonl"}, 1, &options, &dataset);
        tally = round ? tally : fault_disarm();
        bool may_fail = !round && kind != FAULT_WRITE && kind != FAULT_RENAME;
        cr_expect(!status || may_fail, "%s", stc_status_message(status));
        if (!status)
            must_succeed(stc_dataset_read_tokens(dataset, 0, 3, ids));
        cr_expect(status || (ids[0] == 1 && ids[2] == 3));
        stc_status_free(status);
        stc_dataset_close(dataset);
        holdings after = count_holdings();
        cr_expect(after.blocks == before.blocks && after.descriptors == before.descriptors,
                  "with %s %ld failing", fault_descriptions[kind].name, nth);
    }
    return tally.count;
}

Test(dataset, every_call_of_the_cache_may_fail) {
    static const fault_kind kinds[] = {FAULT_ALLOCATION, FAULT_OPEN, FAULT_READ, FAULT_WRITE,
                                       FAULT_RENAME};
    put_text("a.jsonl", "{\"input_ids\": [1, 2, 3], \"id\": 1}\n%*s", 1 << 20, "");
    for (int index = 0; index < 2 * STC_COUNT(kinds); index++) {
        fault_kind kind = kinds[index / 2];
        long count = open_cached(kind, 0, index % 2);
        cr_assert(count > 0 || index % 2);
        for (long nth = 1; nth <= count; nth = grid_next((int)nth))
            open_cached(kind, nth, index % 2);
    }
}

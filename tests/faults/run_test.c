// Whichever call fails in a run, it says so, leaks nothing, and can be resumed to the byte.
#include "run/toy_run.h"

#include "base/folder.h"
#include "faults/inject.h"
#include "faults/sweep.h"

SCRATCH_SUITE(run);

// The fault strikes in a start that resumes a stopped run, and so meets all that a run does.
static long try_fault(fault_kind kind, long nth) {
    must_succeed(stc_path_remove("run"));
    toy_run toy = toy_run_in("run");
    toy.stop_after = 3;
    must_succeed(toy_run_start(&toy));

    toy = toy_run_resuming("run");
    holdings before = count_holdings();
    fault_arm(kind, nth);
    stc_status status = toy_run_start(&toy);
    fault_tally tally = fault_disarm();
    cr_expect(!status || (tally.victim &&
                          strstr(stc_status_message(status), fault_descriptions[kind].symptom)),
              "%s %ld: %s", fault_descriptions[kind].name, nth, stc_status_message(status));
    bool failed = status;
    stc_status_free(status);
    holdings after = count_holdings();
    cr_expect(memcmp(&before, &after, sizeof before) == 0, "%s %ld leaks %ld blocks and %ld files",
              fault_descriptions[kind].name, nth, after.blocks - before.blocks,
              after.descriptors - before.descriptors);

    toy = toy_run_resuming("run");
    if (failed)
        must_succeed(toy_run_start(&toy));
    expect_same_as_whole("run");
    cr_expect(exists("run/report.html") && exists("run/summary.json"));
    scratch_forget();
    return tally.count;
}

static void sweep_faults(fault_kind kind, long quick) {
    long calls = try_fault(kind, 0);
    cr_assert_gt(calls, 0);
    for (sweep s = sweep_begin(calls, sweep_size(quick, EVERY_CALL)); sweep_next(&s);)
        if (sweep_owns(s.made))
            try_fault(kind, s.nth);
    cr_log_info("%s, a run: %ld calls", fault_descriptions[kind].name, calls);
}

Test(run, a_run_ends_cleanly_whichever_allocation_fails) {
    toy_run_whole();
    sweep_faults(FAULT_ALLOCATION, 30);
    sweep_faults(FAULT_JSON_ALLOCATION, 30);
}

Test(run, a_run_ends_cleanly_whichever_write_sync_or_rename_fails) {
    toy_run_whole();
    sweep_faults(FAULT_WRITE, 8);
    sweep_faults(FAULT_SYNC, 8);
    sweep_faults(FAULT_RENAME, 8);
}

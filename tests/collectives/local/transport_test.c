// The cases of check_ranks, through shared memory.
#include "collectives/conformance.h"
#include "collectives/local/job.h"

SCRATCH_SUITE(local);

static void expect_to_pass(const char *name, int ranks) {
    job_must_pass(LAUNCH(ranks, STC_RANK, (char *)name), ranks, name);
}

Test(local, conforms_on_4_ranks_and_a_subgroup_then_on_1_and_3) {
    expect_to_pass("conform", 4);
    expect_to_pass("conform", 1);
    expect_to_pass("conform", 3);
}

Test(local, every_rank_learns_of_each_kind_of_fault) {
    for (int index = 0; index < conformance_fault_count; index++)
        expect_to_pass(conformance_faults[index].name, 3);
}

Test(local, serves_several_threads_allocates_nothing_and_sleeps_through_a_long_wait) {
    expect_to_pass("trainer", 4);
}

Test(local, no_channel_holds_up_another_however_many_there_are) {
    expect_to_pass("flood", 2);
}

Test(local, a_rank_that_is_working_is_not_silent) {
    expect_to_pass("working", 4);
}

Test(local, time_for_which_a_rank_was_stopped_does_not_count_against_the_others) {
    expect_to_pass("stopped", 2);
}

Test(local, a_chain_of_waits_names_the_silent_rank_at_its_end_and_a_circle_ends_too) {
    expect_to_pass("chain", 3);
    expect_to_pass("circle", 2);
    expect_to_pass("circle", 3);
}

Test(local, a_trainer_that_is_stuck_is_located_and_one_that_loads_is_waited_for) {
    expect_to_pass("stuck", 3);
    expect_to_pass("loading", 3);
}

Test(local, a_program_may_exit_without_leaving_or_destroying_its_groups) {
    expect_to_pass("exit", 3);
}

Test(local, the_others_learn_at_once_that_a_rank_was_killed, .timeout = 60) {
    job_outcome outcome = LAUNCH(3, STC_RANK, "killed");
    cr_expect(outcome.exit_status == 128 + 9 && outcome.passed == 2, "%s", outcome.printed);
    cr_expect_str_eq(outcome.error, "rank 1 was killed by signal 9 (Killed)");
}

Test(local, and_that_one_has_exited_without_a_word, .timeout = 60) {
    job_outcome outcome = LAUNCH(3, STC_RANK, "vanished");
    cr_expect(outcome.passed == 2, "%s", outcome.printed);
}

Test(local, one_that_was_stopped_is_named_at_the_deadline, .timeout = 60) {
    expect_to_pass("frozen", 3);
}

Test(local, a_slot_is_taken_once_and_only_at_a_real_launcher) {
    job_outcome twice = LAUNCH(1, "sh", "-c", "\"$0\" conform && \"$0\" conform", STC_RANK);
    cr_expect(twice.passed == 1 && strstr(twice.printed, "already joined this job as rank 0"));
    job_outcome beyond = LAUNCH(1, "env", "STAGECOACH_RANK=1", STC_RANK, "conform");
    cr_expect(strstr(beyond.printed, "STAGECOACH_RANK is 1, but the launcher started 1"));

    stc_group *world = NULL;
    setenv("STAGECOACH_BOARD", "other", true);
    must_refuse(stc_launcher_join(0, &world), "if there is none, unset STAGECOACH_BOARD");
    put_text("other", "%100s", "something else");
    must_refuse(stc_launcher_join(0, &world), "other is not from a launcher of Stagecoach");
}

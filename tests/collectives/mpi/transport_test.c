// Starts the cases of check_ranks under mpirun.
#include "collectives/conformance.h"
#include "support/expect.h"

#include <stdio.h>
#include <string.h>

static void require_mpi(void) {
    if (!stc_launcher_has_mpi())
        cr_skip_test("this build has no MPI");
}

// A rank whose group has failed leaves MPI unfinished, and the others must still have their say.
static const char unfinished[] = "--mca orte_allowed_exit_without_sync 1";

static void expect_to_pass(const char *name, int ranks, const char *options) {
    require_mpi();
    char line[2048];
    snprintf(line, sizeof line, "'%s' -n %d %s '%s' %s 2>&1", STC_MPIRUN, ranks, options, STC_RANK,
             name);
    FILE *job = popen(line, "r");
    cr_assert(job);
    char printed[8192] = "";
    size_t size = fread(printed, 1, sizeof printed - 1, job);
    int passed = 0;
    for (const char *at = printed; (at = strstr(at, "ok\n")); at++)
        passed += at == printed || at[-1] == '\n';
    cr_expect(pclose(job) == 0 && passed == ranks, "%s on %d ranks: %.*s", name, ranks, (int)size,
              printed);
}

Test(mpi, conforms_on_4_ranks_and_a_subgroup_then_on_1_and_3) {
    expect_to_pass("conform", 4, "");
    expect_to_pass("conform", 1, "");
    expect_to_pass("conform", 3, "");
}

Test(mpi, every_rank_learns_of_each_kind_of_fault) {
    for (int index = 0; index < conformance_fault_count; index++)
        expect_to_pass(conformance_faults[index].name, 3, unfinished);
}

Test(mpi, serves_several_threads_allocates_nothing_and_sleeps_through_a_long_wait) {
    expect_to_pass("trainer", 4, "");
}

Test(mpi, ranks_on_cores_of_their_own_are_no_neighbours) {
    stc_machine machine;
    EXPECT_OK(stc_machine_describe(&machine));
    if (machine.cores < 2)
        cr_skip_test("there is only one core");
    expect_to_pass("bound", 2, "--bind-to core");
}

Test(mpi, a_message_may_be_larger_than_2_GiB) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("its shadow memory would take too long");
#endif
    expect_to_pass("huge", 2, "");
}

Test(mpi, a_rank_that_is_working_is_not_silent) {
    expect_to_pass("working", 4, "");
}

Test(mpi, time_for_which_a_rank_was_stopped_does_not_count_against_the_others) {
    expect_to_pass("stopped", 2, "");
}

Test(mpi, a_chain_of_waits_names_the_silent_rank_at_its_end) {
    expect_to_pass("chain", 3, unfinished);
}

Test(mpi, ranks_that_wait_for_each_other_time_out_however_short_the_timeout) {
    expect_to_pass("circle", 2, unfinished);
    expect_to_pass("circle", 3, unfinished);
}

Test(mpi, a_trainer_that_is_stuck_is_located_and_one_that_loads_is_waited_for) {
    expect_to_pass("stuck", 3, unfinished);
    expect_to_pass("loading", 3, "");
}

Test(mpi, a_program_may_exit_without_leaving_or_destroying_its_groups) {
    expect_to_pass("exit", 3, "");
}

// NCCL between processes, with each side channel, and as the checks on a real machine start it.
#include "collectives/conformance.h"
#include "collectives/local/job.h"

SCRATCH_SUITE(nccl_processes);

static void expect_to_pass(const char *name, int ranks) {
    job_must_pass(LAUNCH(ranks, STC_RANK, "--gpu", (char *)name), ranks, name);
}

Test(nccl_processes, conform_over_shared_memory_and_learn_of_faults) {
    setenv("STANDIN_SEED", "1", true);
    expect_to_pass("conform", 2);
    expect_to_pass("shape", 3);
    expect_to_pass("failure", 3);
}

Test(nccl_processes, may_exit_with_their_communicators_alive) {
    expect_to_pass("exit", 3);
}

Test(nccl_processes, share_a_gpu_only_as_different_hosts) {
    setenv("STANDIN_GPUS", "1", true);
    job_outcome refused = LAUNCH(3, STC_RANK, "--gpu", "splits");
    cr_expect(refused.exit_status == 1 && strstr(refused.printed, "ranks 0 and 1 are both on"),
              "%s", refused.printed);
    static char share[] = STC_SCRIPTS "/ranks/share-gpu";
    job_must_pass(LAUNCH(3, share, STC_RANK, "--gpu", "splits"), 3, "splits");
}

// The test launches mpirun as its one rank, only to have its output.
static job_outcome under_mpirun(char *script) {
    static char mpirun[] = STC_SCRIPTS "/mpi/mpirun";
    if (!stc_launcher_has_mpi())
        cr_skip_test("this build has no MPI");
    setenv("OMPI_MCA_orte_allowed_exit_without_sync", "1", true);
    return LAUNCH(1, "env", "-u", "STAGECOACH_BOARD", mpirun, "-n", "3", "sh", "-c", script,
                  STC_RANK);
}

Test(nccl_processes, take_gpus_by_local_rank_under_mpirun) {
    job_must_pass(under_mpirun("exec \"$0\" --gpu conform"), 3, "conform");
}

Test(nccl_processes, or_each_the_only_one_that_it_sees) {
    job_must_pass(
        under_mpirun("CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK exec \"$0\" --gpu failure"),
        3, "failure");
}

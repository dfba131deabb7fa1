// What other programs do to the environment and the signals of the processes that they start.
#include "cli/runs.h"

#include <signal.h>

COMMAND_SUITE(launchers);

#define RUN TRAIN "--steps 1 --threads 1 --out run "
#define TORCHRUN "TORCHELASTIC_RUN_ID=none RANK=1 WORLD_SIZE=4 "

static outcome with_variables(const char *line) {
    return stagecoach_wait(program_start("/usr/bin/env", line, NULL));
}

Test(launchers, torchruns_tasks_are_refused_wherever_it_runs) {
    must_fail(with_variables(TORCHRUN "stagecoach " RUN), 2, "WORLD_SIZE is 4, as under torchrun");
    must_fail(with_variables("RANK=0 WORLD_SIZE=2 stagecoach " RUN), 2, "WORLD_SIZE is 2");
    must_fail(with_variables(TORCHRUN "SLURM_STEP_NUM_TASKS=1 stagecoach " RUN), 2, "torchrun");
    must_fail(with_variables(TORCHRUN "SLURM_STEP_NUM_TASKS=2 stagecoach " RUN), 2, "torchrun");
    cr_expect_not(exists("run"));
}

Test(launchers, pytorchs_variables_are_passed_over_where_they_mean_no_copies) {
    cr_expect_eq(with_variables("WORLD_SIZE=4 stagecoach " RUN).status, 0);
    cr_expect_eq(with_variables("RANK= WORLD_SIZE=4 stagecoach " RUN "--overwrite").status, 0);
    cr_expect_eq(with_variables("RANK=0 WORLD_SIZE=1 stagecoach " RUN "--overwrite").status, 0);
    cr_expect_eq(mpirun("-n 2 env RANK=0 WORLD_SIZE=8 stagecoach " RUN "--overwrite").status, 0);
}

Test(launchers, launch_is_refused_as_one_of_several_tasks) {
    must_fail(with_variables(TORCHRUN "stagecoach launch -n 2 touch run"), 2, "unset WORLD_SIZE");
    must_fail(with_variables("SLURM_STEP_NUM_TASKS=2 stagecoach launch -n 2 touch run"), 2,
              "unset SLURM_STEP_NUM_TASKS");
    cr_expect_not(exists("run"));
    cr_expect_eq(with_variables("SLURM_STEP_NUM_TASKS=1 stagecoach launch -n 2 true").status, 0);
}

// With no module beside it, the command starts no MPI.
Test(launchers, a_task_of_any_mpi_launcher_does_not_run_alone) {
    static const char *const variables[] = {"MV2_COMM_WORLD_SIZE", "PMI_ID", "PALS_RANKID",
                                            "ALPS_APP_PE"};
    must_run("install", "-D stagecoach far/from/the/module");
    for (int index = 0; index < STC_COUNT(variables); index++) {
        setenv(variables[index], "2", true);
        must_fail(stagecoach_wait(program_start("far/from/the/module", RUN, NULL)), 2,
                  "several tasks");
        unsetenv(variables[index]);
    }
}

// Open MPI loads UCX, where that is installed, to see whether it is of use. Debian's settings
// leave it out.
static void expect_to_stop_and_save(int number) {
    signal(number, SIG_DFL);
    setenv("OMPI_MCA_osc", "^pt2pt", true);
    put_text("noted", "echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec \"$@\"\n");
    pid_t job = mpirun_start("-n 2 sh noted stagecoach " RUN "--steps 1000000000 --time-limit 30s");
    cr_assert(await_a_step(), "%s", contents_of(".stderr", NULL));
    kill((pid_t)strtol(contents_of("pid.1", NULL), NULL, 10), number);
    cr_expect_eq(stagecoach_wait(job).status, 128 + number);
    cr_expect_gt(newest_step_of("run"), 0);
}

Test(launchers, a_hangup_stops_and_saves_under_mpi_though_ucx_wants_it) {
    expect_to_stop_and_save(SIGHUP);
}

Test(launchers, a_handler_that_mpis_libraries_replace_is_put_back) {
    setenv("UCX_DEBUG_SIGNO", "SIGTERM", true);
    expect_to_stop_and_save(SIGTERM);
}

// What the environment says, with no launcher running. Each test is a process of its own.
#include "collectives/launch/tasks.h"
#include "support/expect.h"

#include <stdlib.h>

static void expect_no_world(void) {
    stc_group *world = NULL;
    EXPECT_OK(stc_launcher_join(0, &world));
    cr_expect_null(world);
    EXPECT_OK(stc_launcher_leave(world));
}

Test(launcher, a_plain_process_a_batch_script_and_a_step_of_one_task_have_none) {
    expect_no_world();
    setenv("SLURM_NTASKS", "4", true);
    expect_no_world();
    setenv("SLURM_STEP_NUM_TASKS", "1", true);
    expect_no_world();
}

Test(launcher, tasks_of_an_srun_without_pmix_are_told_to_use_it) {
    if (!stc_launcher_has_mpi())
        cr_skip_test("this build has no MPI");
    setenv("SLURM_STEP_NUM_TASKS", "4", true);
    stc_group *world = NULL;
    EXPECT_ERROR(stc_launcher_join(0, &world), STC_INVALID,
                 "4 tasks, but they cannot find each other; use srun --mpi=pmix");
}

Test(launcher, tasks_of_an_srun_with_another_mpi_are_told_to_use_pmi2) {
    setenv("SLURM_STEP_NUM_TASKS", "4", true);
    EXPECT_ERROR(stc_tasks_refuse(stc_tasks_read(), false), STC_INVALID, "use srun --mpi=pmi2");
}

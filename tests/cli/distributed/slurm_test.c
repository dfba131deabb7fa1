// Slurm's ways, acted out. scripts/check-slurm tries them on a real one.
#include "cli/runs.h"

COMMAND_SUITE(slurm);

static outcome run_script(const char *name) {
    return stagecoach_wait(program_start("/bin/bash", name, NULL));
}

Test(slurm, the_manuals_job_requeues_itself_unless_the_run_has_finished_or_failed) {
    static const struct {
        int status;
        bool finished, requeues;
    } ends[] = {{0, false, true},  {0, true, false},  {143, false, true},
                {143, true, true}, {1, false, false}, {2, false, false}};
    const char *job = stagecoach_wait(program_start(STC_MANUALS_JOB, "", NULL)).out;
    for (int index = 0; index < STC_COUNT(ends); index++) {
        int status = ends[index].status;
        put_text("runs/large/summary.json", "{\"finished\": %s}",
                 ends[index].finished ? "true" : "false");
        put_text("job", "SLURM_JOB_ID=7; srun() { return %d; }; scontrol() { echo \"$@\"; }\n%s",
                 status, job);
        outcome ended = run_script("job");
        cr_expect_str_eq(ended.out, ends[index].requeues ? "requeue 7\n" : "", "case %d", index);
        cr_expect_eq(ended.status, ends[index].requeues ? 0 : status, "case %d", index);
    }
}

#define STEP "export SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 SLURM_TASK_PID=$$; "
#define RUN STC_COMMAND " " TRAIN "--steps 1 --out run"

// As task 0 of `srun --pty`: a shell that leads a session with a terminal.
static int run_in_a_terminal(const char *line) {
    put_text("task", STEP "%s; exit $?\n", line);
    put_text("terminal",
             "SHELL=/bin/bash exec script -qec 'exec bash task' /dev/null </dev/null\n");
    return run_script("terminal").status;
}

Test(slurm, a_command_typed_under_srun_pty_runs_alone_and_a_task_does_not) {
    cr_expect_eq(run_in_a_terminal(RUN), 2);
    put_text("nested", STEP "set -m; " RUN "; exit $?\n"); // of an srun typed into that shell
    cr_expect_eq(stagecoach_wait(program_start("/usr/bin/setsid", "-w bash nested", NULL)).status,
                 2);
    cr_expect_not(exists("run"));

    cr_expect_eq(run_in_a_terminal("set -m; PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.0 " RUN), 0);
    cr_expect(exists("run/model/config.json"));
}

Test(slurm, a_batch_script_that_was_submitted_from_a_step_runs_alone) {
    put_text("script", STEP RUN "; exit $?\n");
    put_text("daemon", "exec -a 'slurmstepd: [7.batch]' bash -c 'bash script; exit $?'\n");
    outcome ended = run_script("daemon");
    cr_expect_eq(ended.status, 0, "%s", ended.err);
}

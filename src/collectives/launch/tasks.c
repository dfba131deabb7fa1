#include "collectives/launch/tasks.h"

#include "base/status.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long stc_read_count(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

// ---- Slurm ----

// Under `srun --pty`, only task 0 has a terminal. If that task is an interactive shell, it starts
// each command in a process group of its own, which a script does not.
static bool was_typed_into_a_tasks_shell(void) {
    if (!getenv("SLURM_PTY_PORT") || stc_read_count("SLURM_TASK_PID") == getpgrp())
        return false;
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

// The start of a file under /proc, or "".
static void read_about(long process, const char *name, char *out_text, int size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/%s", process, name);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(out_text, size, file))
        out_text[0] = '\0';
    if (file)
        fclose(file);
}

// sbatch passes on the variables of a step from which it is called, but for a few such as the
// task's pid. The task's parent tells better, by its title: "slurmstepd: [JOB.batch]".
static bool is_in_a_batch_script(void) {
    char text[128];
    read_about(stc_read_count("SLURM_TASK_PID"), "stat", text, sizeof text);
    const char *name_end = strrchr(text, ')'); // as "56 (bash) S 52", where 52 is the parent
    if (!name_end || strlen(name_end) < strlen(") S "))
        return false;
    read_about(strtol(name_end + strlen(") S "), NULL, 10), "cmdline", text, sizeof text);
    return fnmatch("slurmstepd: \\[*.batch\\]*", text, 0) == 0;
}

// A step of one task is the usual way to run any program on a node, and is no launcher.
static stc_launcher_tasks read_step(long count) {
    bool is_one_of_several =
        count > 1 && !was_typed_into_a_tasks_shell() && !is_in_a_batch_script();
    return is_one_of_several ? (stc_launcher_tasks){STC_BY_SRUN, count} : (stc_launcher_tasks){0};
}

// ---- All of them ----

static bool has_pmix_that_is_not_slurms(void) {
    const char *job = getenv("PMIX_NAMESPACE");
    return getenv("PMIX_RANK") &&
           (job ? strncmp(job, "slurm.", strlen("slurm.")) != 0 : !getenv("SLURM_STEP_NUM_TASKS"));
}

// An mpirun inside a Slurm job starts its daemons with srun, so its own variables count first.
// SLURM_NTASKS would not do: a batch script has it too, and runs once.
static stc_launcher_tasks read_mpi_launcher(void) {
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"};
    static const char *const ranks[] = {"PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"};
    for (int index = 0; index < STC_COUNT(sizes); index++)
        if (stc_read_count(sizes[index]) > 0)
            return (stc_launcher_tasks){STC_BY_MPIRUN, stc_read_count(sizes[index])};

    // Both srun and MPICH's mpiexec set PMI_SIZE, but only the second sets MPI_LOCALNRANKS.
    long by_pmi = stc_read_count("PMI_SIZE");
    long by_srun = stc_read_count("SLURM_STEP_NUM_TASKS");
    if (by_pmi > 0 && (by_pmi != by_srun || getenv("MPI_LOCALNRANKS")))
        return (stc_launcher_tasks){STC_BY_MPIRUN, by_pmi};
    long pmix_rank = stc_read_count("PMIX_RANK");
    if (has_pmix_that_is_not_slurms())
        return (stc_launcher_tasks){STC_BY_MPIRUN, pmix_rank ? pmix_rank + 1 : 0};
    if (by_srun > 0)
        return read_step(by_srun);
    for (int index = 0; index < STC_COUNT(ranks); index++)
        if (getenv(ranks[index]))
            return (stc_launcher_tasks){STC_BY_MPIRUN, stc_read_count(ranks[index]) + 1};
    return (stc_launcher_tasks){0};
}

// Batch scripts often export WORLD_SIZE for PyTorch's sake, so it counts only beside a RANK, and
// only if MPI would not join those tasks.
stc_launcher_tasks stc_tasks_read(void) {
    stc_launcher_tasks by_mpi = read_mpi_launcher();
    const char *rank = getenv("RANK");
    long by_torchrun = rank && *rank ? stc_read_count("WORLD_SIZE") : 0;
    bool is_torchruns = getenv("TORCHELASTIC_RUN_ID");
    bool joins =
        by_mpi.launcher && (is_torchruns ? by_mpi.count == by_torchrun : by_mpi.count != 1);
    return by_torchrun > 1 && !joins ? (stc_launcher_tasks){STC_BY_TORCHRUN, by_torchrun} : by_mpi;
}

stc_status stc_tasks_refuse(stc_launcher_tasks tasks, bool needs_pmix) {
    if (tasks.launcher == STC_BY_TORCHRUN)
        return stc_fail(
            STC_INVALID,
            "WORLD_SIZE is %ld, as under torchrun, whose tasks would each run a copy of "
            "the job; start it with `stagecoach launch`, mpirun or srun, or unset "
            "WORLD_SIZE for a run of its own",
            tasks.count);
    if (tasks.launcher == STC_BY_SRUN)
        return stc_fail(STC_INVALID,
                        "the launcher started %ld tasks, but they cannot find each other; use srun "
                        "--mpi=%s, or unset SLURM_STEP_NUM_TASKS for a run of its own",
                        tasks.count, needs_pmix ? "pmix" : "pmi2");
    return stc_fail(STC_INVALID, "the launcher started several tasks, but they cannot find each "
                                 "other; use the mpirun of the MPI that Stagecoach was built with");
}

stc_status stc_tasks_require_one(void) {
    stc_launcher_tasks tasks = stc_tasks_read();
    STC_REQUIRE(tasks.count <= 1,
                "this is one of several tasks of another launcher, and each would start a copy of "
                "the job; let mpirun or srun start the program itself, or unset %s for a job of "
                "its own",
                tasks.launcher == STC_BY_TORCHRUN ? "WORLD_SIZE"
                : tasks.launcher == STC_BY_SRUN   ? "SLURM_STEP_NUM_TASKS"
                                                  : "that launcher's variables");
    return STC_OK;
}

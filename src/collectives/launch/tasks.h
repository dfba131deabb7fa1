// What the environment says of the launcher that started this process, if that is not our own.
#ifndef STC_COLLECTIVES_LAUNCH_TASKS_H
#define STC_COLLECTIVES_LAUNCH_TASKS_H

#include <stagecoach/status.h>

#include <stdbool.h>

typedef enum stc_launcher_kind {
    STC_NO_LAUNCHER,
    STC_BY_MPIRUN, // or another that starts MPI programs
    STC_BY_SRUN,
    STC_BY_TORCHRUN, // or another whose tasks meet by PyTorch's means, which we do not have
} stc_launcher_kind;

typedef struct stc_launcher_tasks {
    stc_launcher_kind launcher;
    long count; // or the fewest that there can be; 0 if nothing says
} stc_launcher_tasks;

stc_launcher_tasks stc_tasks_read(void);

// A variable as a number, or 0.
long stc_read_count(const char *variable);

// Says why this process does not run, and how to start it. `needs_pmix` is the MPI module's.
STC_MUST_USE stc_status stc_tasks_refuse(stc_launcher_tasks tasks, bool needs_pmix);

// Fails if this process is one of several tasks, each of which would launch ranks of its own.
STC_MUST_USE stc_status stc_tasks_require_one(void);

#endif

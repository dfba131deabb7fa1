// Ranks as processes. Those of mpirun and srun are joined over MPI, which lives in a module that is
// loaded only then, so a program that uses this header still starts where there is none. Those of
// stc_launch_ranks and `stagecoach launch` are joined through shared memory.
#ifndef STAGECOACH_LAUNCHER_H
#define STAGECOACH_LAUNCHER_H

#include <stagecoach/group.h>

#include <stdbool.h>

STC_BEGIN_DECLARATIONS

#define STC_MAX_LAUNCHED_RANKS 256

// Starts `ranks` processes on this machine and waits for them all. `words` are the program, which
// is looked for on the PATH, its arguments, and NULL. Each process finds STAGECOACH_RANK and
// STAGECOACH_RANKS in its environment, and only rank 0 gets the standard input.
//
// SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are passed on, so other threads must block
// them. In a job's first 10 seconds, SIGUSR1 is held back from a rank until it has joined.
// SIGCHLD has its default action meanwhile. When a rank fails, the others' waits end at once,
// SIGTERM follows after 2 seconds, and SIGKILL after 10. No rank outlives the calling thread.
//
// The exit status is that of the first rank to fail, with 128 + N for signal N, or else 0. If the
// program could not be started, or died of a signal that was not passed on or sent from here, the
// result is also an error that says so. One of several tasks of another launcher is refused, since
// each would start a copy of the job.
STC_MUST_USE stc_status stc_launch_ranks(int ranks, char *const *words, int *out_exit_status);

// Whether a launcher has started this process. It loads nothing.
bool stc_launcher_is_present(void);

// Joins the launcher's job, and gives its ranks as a group, or NULL if there is no launcher.
// Several tasks that cannot reach each other, as torchrun's, are STC_INVALID. A process joins at
// most once, and makes no MPI calls of its own. It keeps its handlers of SIGHUP, SIGINT, SIGTERM,
// SIGUSR1 and SIGUSR2.
//
// A wait fails once the awaited rank has been silent for `timeout` seconds; 0 stands for 600.
// Joining and leaving get as long, and at least 30 seconds.
STC_MUST_USE stc_status stc_launcher_join(double timeout, stc_group **out_world);

// Waits for every rank to leave, and destroys the world, which may be NULL. Whatever was made from
// it must be gone. If the group has failed, this gives the first cause at once and leaves MPI
// unfinished: exit with a status other than 0, and the launcher ends the other ranks.
//
// A process that exits with 0 and has not left does so then, and loses only the status.
STC_MUST_USE stc_status stc_launcher_leave(stc_group *world);

// Whether the MPI module lies beside this program or library. It loads nothing.
bool stc_launcher_has_mpi(void);

// Whether this build can use NCCL, and finds one that is new enough. It loads it.
bool stc_launcher_has_nccl(void);

// What carries host memory in the job that this process has joined: "mpi" or "shared-memory". NULL
// if there is none.
const char *stc_launcher_transport(void);

STC_END_DECLARATIONS

#endif

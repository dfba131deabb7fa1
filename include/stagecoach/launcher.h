// Ranks as processes, started by mpirun or srun and joined over MPI. MPI lives in a module that is
// loaded only under a launcher, so a program that uses this header still starts where there is
// none.
#ifndef STAGECOACH_LAUNCHER_H
#define STAGECOACH_LAUNCHER_H

#include <stagecoach/group.h>

#include <stdbool.h>

STC_BEGIN_DECLARATIONS

// Joins the launcher's job, and gives its ranks as a group, or NULL if there is no launcher.
// Several tasks that cannot reach each other are STC_INVALID. A process joins at most once, and
// makes no MPI calls of its own.
//
// A wait fails once the awaited rank has been silent for `timeout` seconds; 0 stands for 600.
// Joining and leaving get as long, and at least 30 seconds.
STC_MUST_USE stc_status stc_launcher_join(double timeout, stc_group **out_world);

// Waits for every rank to leave, and destroys the world, which may be NULL. Whatever was made from
// it must be gone. If the group has failed, this gives the first cause at once and leaves MPI
// unfinished: exit with a status other than 0, and the launcher ends the other ranks.
STC_MUST_USE stc_status stc_launcher_leave(stc_group *world);

// Whether the MPI module lies beside this program or library. It loads nothing.
bool stc_launcher_has_mpi(void);

STC_END_DECLARATIONS

#endif

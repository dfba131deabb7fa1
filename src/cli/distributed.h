// The processes of a launcher's job as one command. All run the same code in step, and only rank 0
// prints and writes. The world is NULL for a process on its own.
//
// Whatever may go otherwise on one rank than on the rest is shared, by the calls of
// <stagecoach/consensus.h>, before the ranks next act together.
#ifndef STC_CLI_DISTRIBUTED_H
#define STC_CLI_DISTRIBUTED_H

#include <stagecoach/group.h>

// Silences every rank but rank 0.
STC_MUST_USE stc_status ranks_join(double timeout, stc_group **out_world);

// Takes the command's status, has it reported once, leaves the job and gives the exit status.
int ranks_finish(stc_group *world, stc_status status);

#endif

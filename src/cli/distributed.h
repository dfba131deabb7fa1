// The processes of a launcher's job as one command. All run the same code in step, and only the
// leader, rank 0, prints and writes. Each function takes a NULL world for a process on its own.
//
// Whatever may go otherwise on one rank than on the rest is settled, or put to a vote, before the
// ranks next act together.
#ifndef STC_CLI_DISTRIBUTED_H
#define STC_CLI_DISTRIBUTED_H

#include <stagecoach/group.h>

#include <stdbool.h>

// Silences every rank but the leader.
STC_MUST_USE stc_status ranks_join(double timeout, stc_group **out_world);

// Takes the command's status, has it reported once, leaves the job and gives the exit status.
int ranks_finish(stc_group *world, stc_status status);

bool is_rank_0(const stc_group *world);

// Takes this rank's status. Every rank gets an error if any has one.
STC_MUST_USE stc_status ranks_share_status(stc_group *world, stc_status status);

// The leader does `work`, for as long as its disk takes, and every rank gets the outcome. `what`
// names the work in errors. With a NULL `work`, the leader has nothing to do either.
STC_MUST_USE stc_status ranks_run_on_first(stc_group *world, const char *what,
                                           stc_status (*work)(void *context), void *context);

// Makes `*wish` true on every rank if it is on any.
STC_MUST_USE stc_status ranks_any(stc_group *world, const char *what, bool *wish);

// In the order of their weight.
typedef enum team_wish {
    WISH_TO_GO_ON,
    WISH_TO_SAVE,
    WISH_TO_SAVE_AND_SAY_SO,
    WISH_TO_STOP,
} team_wish;

// Gives every rank the weightiest wish of any. A signal that a rank has noted is a wish to stop,
// and all have noted it afterwards.
STC_MUST_USE stc_status team_decide(stc_group *world, team_wish *wish);

#endif

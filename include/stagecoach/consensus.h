// Decisions that all the ranks of a group must take alike, though each sees only its own clock,
// signals and files. Every rank makes the same calls in the same order.
//
// A NULL group is one rank on its own, so a program needs no second path for that.
#ifndef STAGECOACH_CONSENSUS_H
#define STAGECOACH_CONSENSUS_H

#include <stagecoach/group.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Replaces `*value` with the largest that any rank has. `what` names it in errors. It allocates
// nothing.
STC_MUST_USE stc_status stc_group_maximum(stc_group *group, const char *what, int64_t *value);

// Makes `*value` true on every rank if it is on any.
STC_MUST_USE stc_status stc_group_any(stc_group *group, const char *what, bool *value);

// Gives every rank the `bytes` that rank 0 has at `data`. `what` names them in errors.
STC_MUST_USE stc_status stc_group_share(stc_group *group, const char *what, void *data,
                                        int64_t bytes);

// Takes this rank's status, and gives every rank that of the lowest rank that failed, with its
// number in front unless that is 0. Unlike stc_group_fail, it leaves the group fit for more.
STC_MUST_USE stc_status stc_group_settle(stc_group *group, stc_status status);

// Runs `work`, which may take far longer than the timeout, as reading and writing files can. The
// ranks stay in touch meanwhile, so none counts as silent unless it has stopped or died. It returns
// once every rank's work has, with what stc_group_settle makes of the results.
//
// `work` runs on a thread of its own, and may call nothing on the group but stc_group_has_failed. A
// rank with nothing to do gives NULL. `what` names the work in errors, as "saving step 20". If
// `group` is NULL, this only calls `work`.
STC_MUST_USE stc_status stc_group_run_patiently(stc_group *group, const char *what,
                                                stc_status (*work)(void *context), void *context);

// The same, where only rank 0 has work.
STC_MUST_USE stc_status stc_group_run_on_rank_0(stc_group *group, const char *what,
                                                stc_status (*work)(void *context), void *context);

STC_END_DECLARATIONS

#endif

// Decisions that all the ranks of a group must take alike, though each sees only its own clock,
// signals and files. Every rank makes the same calls in the same order.
#ifndef STAGECOACH_CONSENSUS_H
#define STAGECOACH_CONSENSUS_H

#include <stagecoach/group.h>

#include <stdint.h>

STC_BEGIN_DECLARATIONS

// Replaces `*value` with the largest that any rank has. `what` names it in errors. It allocates
// nothing.
STC_MUST_USE stc_status stc_group_maximum(stc_group *group, const char *what, int64_t *value);

// Takes this rank's status, and gives every rank that of the lowest rank that failed, with its
// number in front unless that is 0. Unlike stc_group_fail, it leaves the group fit for more.
STC_MUST_USE stc_status stc_group_settle(stc_group *group, stc_status status);

STC_END_DECLARATIONS

#endif

// The collectives on host memory that a training step adds to those of group.h. Like those, they
// return when they are complete and allocate nothing, and `what` names them in the label.
#ifndef STC_COLLECTIVES_HOST_COLLECTIVES_H
#define STC_COLLECTIVES_HOST_COLLECTIVES_H

#include "collectives/group.h"

// So many values take one all-reduce.
enum { STC_SUMMED_AT_A_TIME = 12 };

// Replaces each value with the sum of all ranks', modulo 2^64.
STC_MUST_USE stc_status stc_group_sum(stc_group *group, const char *what, uint64_t *values,
                                      int count);

// An all-gather in place, of pieces that may differ in size or be empty. Rank r's lies from
// `offsets[r]` to `offsets[r + 1]`. It also makes `*any` true on every rank if it is on any.
STC_MUST_USE stc_status stc_group_gather_pieces(stc_group *group, const char *what, void *all,
                                                const int64_t *offsets, bool *any);

// Takes the bytes of rank `origin` to rank 0. Those of the ranks on the way are overwritten.
STC_MUST_USE stc_status stc_group_send_to_rank_0(stc_group *group, const char *what, int origin,
                                                 void *data, int64_t bytes);

#endif

#include <stagecoach/consensus.h>

#include "base/integer.h"
#include "base/status.h"
#include "collectives/group.h"

#include <stdio.h>

// Each round doubles the ranks that a value has heard from. Hearing from one twice does no harm.
stc_status stc_group_maximum(stc_group *group, const char *what, int64_t *value) {
    for (int distance = 1; group && distance < group->size; distance *= 2) {
        int64_t heard = 0;
        int ahead = stc_group_member(group, (group->rank + distance) % group->size);
        int behind = stc_group_member(group, (group->rank + group->size - distance) % group->size);
        stc_transfer transfers[] = {{behind, false, &heard, sizeof heard, {0}},
                                    {ahead, true, value, sizeof *value, {0}}};
        stc_exchange exchange = {.channel = group->channel,
                                 .label = stc_label_make(STC_ALL_REDUCE, STC_I64, "%s", what),
                                 .transfers = transfers,
                                 .count = STC_COUNT(transfers)};
        STC_TRY(stc_group_complete(group, &exchange));
        *value = stc_max(*value, heard);
    }
    return STC_OK;
}

stc_status stc_group_any(stc_group *group, const char *what, bool *value) {
    int64_t any = *value;
    STC_TRY(stc_group_maximum(group, what, &any));
    *value = any;
    return STC_OK;
}

stc_status stc_group_run_on_rank_0(stc_group *group, const char *what,
                                   stc_status (*work)(void *context), void *context) {
    return stc_group_run_patiently(group, what, stc_group_rank(group) == 0 ? work : NULL, context);
}

stc_status stc_group_share(stc_group *group, const char *what, void *data, int64_t bytes) {
    return group ? stc_group_broadcast_bytes(group, what, 0, data, bytes) : STC_OK;
}

static stc_status broadcast_error(stc_group *group, int rank, stc_status own) {
    struct {
        stc_code code;
        char message[2048];
    } error = {.code = stc_status_code(own)};
    snprintf(error.message, sizeof error.message, "%s", stc_status_message(own));
    STC_TRY(stc_group_broadcast_bytes(group, "a report of an error", rank, &error, sizeof error));
    return rank ? stc_fail(error.code, "rank %d: %s", rank, error.message)
                : stc_fail(error.code, "%s", error.message);
}

stc_status stc_group_settle(stc_group *group, stc_status status) {
    if (!group)
        return status;
    int64_t from_the_end = status ? group->size - group->rank : 0;
    stc_status broken = stc_group_maximum(group, "a check for errors", &from_the_end);
    if (broken || !from_the_end) {
        stc_keep_first(&status, broken);
        return status;
    }
    stc_status first = broadcast_error(group, group->size - (int)from_the_end, status);
    stc_status_free(status);
    return first;
}

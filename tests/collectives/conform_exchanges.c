// The transport's own contract.
#include "collectives/conformance.h"

#include "collectives/group.h"

#include <stdlib.h>
#include <string.h>

typedef struct message {
    stc_exchange exchange;
    stc_transfer transfer;
    int number;
} message;

static stc_status start_message(stc_group *group, message *p, uint64_t channel, int peer,
                                bool sending) {
    p->transfer =
        (stc_transfer){stc_group_member(group, peer), sending, &p->number, sizeof p->number, {0}};
    p->exchange =
        (stc_exchange){group->channel + channel, {.text = "a parcel"}, &p->transfer, .count = 1};
    return stc_group_start(group, &p->exchange);
}

// Rank 0 sends 10 and 11 on one channel, then 12 on another, which rank 1 asks for first.
static stc_status check_matching(stc_group *group) {
    static const int order[2][3] = {{0, 1, 2}, {2, 0, 1}};
    if (group->size < 2 || group->rank >= 2)
        return STC_OK;
    message messages[3];
    stc_status status = STC_OK;
    for (int i = 0; !status && i < 3; i++) {
        int n = order[group->rank][i];
        messages[n].number = group->rank == 0 ? 10 + n : 0;
        status = start_message(group, &messages[n], n == 2, 1 - group->rank, group->rank == 0);
    }
    for (int n = 2; !status && n >= 0; n--)
        status = stc_group_wait(group, &messages[n].exchange);
    stc_group_fail(group, stc_status_copy(status));
    STC_TRY(status);
    for (int n = 0; n < 3; n++)
        CHECK(messages[n].number == 10 + n, "parcel %d holds %d", n, messages[n].number);
    return STC_OK;
}

// Far too much for any transport to buffer, from every rank to every other at once.
static stc_status check_large_exchange(stc_group *group) {
    const int64_t bytes = 3 << 20;
    unsigned char *all = calloc((size_t)group->size, (size_t)bytes);
    CHECK(all, "no memory");
    memset(all + group->rank * bytes, group->rank + 1, (size_t)bytes);
    stc_status status = stc_group_gather_bytes(group, "a large gather", all, bytes);
    bool intact = true;
    for (int64_t i = 0; i < group->size * bytes; i += 4095)
        intact &= all[i] == i / bytes + 1;
    free(all);
    STC_TRY(status);
    CHECK(intact, "a large gather lost bytes");
    return STC_OK;
}

// All the ranks are on one machine, so they share a clock.
static stc_status check_barrier(stc_group *group) {
    int last = group->size - 1;
    for (double until = stc_clock_seconds() + 0.02;
         group->rank == last && stc_clock_seconds() < until;)
        continue;
    double entered = stc_clock_seconds();
    STC_TRY(stc_group_barrier(group));
    double left = stc_clock_seconds();
    STC_TRY(stc_group_broadcast_bytes(group, "a time", last, &entered, sizeof entered));
    CHECK(left >= entered, "a rank left the barrier before the last had entered it");
    return STC_OK;
}

stc_status conform_exchanges(stc_group *group) {
    STC_TRY(check_matching(group));
    STC_TRY(check_large_exchange(group));
    return check_barrier(group);
}

stc_status conform(stc_group *world) {
    STC_TRY(conform_exchanges(world));
    STC_TRY(conform_collectives(world));
    if (stc_group_size(world) < 4)
        return STC_OK;
    stc_group *subgroup = NULL;
    STC_TRY(stc_group_select(world, (int[]){3, 0, 2}, 3, &subgroup));
    stc_status status = subgroup ? conform_exchanges(subgroup) : STC_OK;
    if (subgroup && !status)
        status = conform_collectives(subgroup);
    stc_group_destroy(subgroup);
    return status ? status : stc_group_barrier(world);
}

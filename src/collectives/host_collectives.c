// Collectives on host memory. They go in rounds, each with a few peers, so that their transfers fit
// on the stack however large the group is.
#include "collectives/group.h"

enum { ROUND_PEERS = 64 };

static void add(const stc_group *group, stc_exchange *exchange, int peer, bool sending, void *data,
                int64_t bytes) {
    exchange->transfers[exchange->count++] =
        (stc_transfer){stc_group_member(group, peer), sending, data, bytes, {0}};
}

stc_status stc_group_complete(stc_group *group, stc_exchange *exchange) {
    stc_status status = stc_group_start(group, exchange);
    if (!status)
        status = stc_group_wait(group, exchange);
    stc_group_fail(group, stc_status_copy(status));
    return status;
}

void stc_group_route_gather(const stc_group *group, stc_exchange *exchange, char *all,
                            int64_t bytes, int distance, int most) {
    for (int end = distance + most; distance < end && distance < group->size; distance++) {
        int behind = (group->rank + group->size - distance) % group->size;
        add(group, exchange, (group->rank + distance) % group->size, true,
            all + group->rank * bytes, bytes);
        add(group, exchange, behind, false, all + behind * bytes, bytes);
    }
}

static stc_status gather(stc_group *group, stc_label label, char *all, int64_t bytes) {
    stc_transfer transfers[2 * ROUND_PEERS];
    int distance = 1;
    do {
        stc_exchange round = {.channel = group->channel, .label = label, .transfers = transfers};
        stc_group_route_gather(group, &round, all, bytes, distance, ROUND_PEERS);
        STC_TRY(stc_group_complete(group, &round));
        distance += ROUND_PEERS;
    } while (distance < group->size);
    return STC_OK;
}

stc_status stc_group_gather_bytes(stc_group *group, const char *what, void *all, int64_t bytes) {
    return gather(group, stc_label_make(STC_ALL_GATHER, STC_U8, "%s", what), all, bytes);
}

stc_status stc_group_barrier(stc_group *group) {
    char nothing = 0;
    return gather(group, stc_label_make(STC_BARRIER, STC_U8, "a barrier"), &nothing, 0);
}

stc_status stc_group_broadcast_bytes(stc_group *group, const char *what, int root, void *data,
                                     int64_t bytes) {
    stc_transfer transfers[ROUND_PEERS];
    stc_exchange round = {.channel = group->channel,
                          .label = stc_label_make(STC_BROADCAST, STC_U8, "%s", what),
                          .transfers = transfers};
    if (group->rank != root)
        add(group, &round, root, false, data, bytes);
    for (int peer = 0; group->rank == root && peer < group->size; peer++) {
        if (round.count == ROUND_PEERS) {
            STC_TRY(stc_group_complete(group, &round));
            round.count = 0;
        }
        if (peer != root)
            add(group, &round, peer, true, data, bytes);
    }
    return stc_group_complete(group, &round);
}

// Collectives on host memory. Among n ranks each takes at most log2(n) rounds, rounded up, and a
// rank's peers are a power of two ahead or behind. So it has the same few in all of them.
#include "collectives/host_collectives.h"

#include "base/integer.h"

#include <string.h>

static void add(const stc_group *group, stc_exchange *exchange, int peer, bool sending, void *data,
                int64_t bytes) {
    exchange->transfers[exchange->count++] =
        (stc_transfer){stc_group_member(group, peer), sending, data, bytes, {0}};
}

// The rank so far ahead of this one around the ring, or behind it.
static int rank_at_distance(const stc_group *group, int distance) {
    return (group->rank + group->size + distance) % group->size;
}

stc_status stc_group_complete(stc_group *group, stc_exchange *exchange) {
    stc_status status = stc_group_start(group, exchange);
    if (!status)
        status = stc_group_wait(group, exchange);
    stc_group_fail(group, stc_status_copy(status));
    return status;
}

// ---- Gathering, after Bruck ----

typedef struct pieces {
    char *all;
    int64_t bytes;          // of each, unless there are offsets
    const int64_t *offsets; // where each begins
} pieces;

static int64_t offset_of(const pieces *p, int rank) {
    return p->offsets ? p->offsets[rank] : rank * p->bytes;
}

static void add_pieces(const stc_group *group, stc_exchange *round, int peer, bool sending,
                       const pieces *p, int first, int end) {
    int64_t bytes = offset_of(p, end) - offset_of(p, first);
    if (bytes || !p->offsets)
        add(group, round, peer, sending, p->all + offset_of(p, first), bytes);
}

// The pieces of rank `last` and of those before it, `count` in all. They may wrap around.
static void add_window(const stc_group *group, stc_exchange *round, int peer, bool sending,
                       const pieces *p, int last, int count) {
    int first = last + 1 - count;
    add_pieces(group, round, peer, sending, p, (int)stc_max(first, 0), last + 1);
    if (first < 0 && (p->bytes || p->offsets))
        add_pieces(group, round, peer, sending, p, group->size + first, group->size);
}

// Each round doubles the ranks behind it whose pieces a rank has. `any` may be NULL.
static stc_status gather(stc_group *group, stc_label label, const pieces *p, bool *any) {
    for (int distance = 1; distance < group->size; distance *= 2) {
        int ahead = rank_at_distance(group, distance), behind = rank_at_distance(group, -distance);
        int count = (int)stc_min(distance, group->size - distance);
        bool heard = false;
        stc_transfer transfers[6];
        stc_exchange round = {.channel = group->channel, .label = label, .transfers = transfers};
        if (any) {
            add(group, &round, ahead, true, any, sizeof *any);
            add(group, &round, behind, false, &heard, sizeof heard);
        }
        add_window(group, &round, ahead, true, p, group->rank, count);
        add_window(group, &round, behind, false, p, behind, count);
        STC_TRY(stc_group_complete(group, &round));
        if (any)
            *any |= heard;
    }
    return STC_OK;
}

stc_status stc_group_gather_bytes(stc_group *group, const char *what, void *all, int64_t bytes) {
    return gather(group, stc_label_make(STC_ALL_GATHER, STC_U8, "%s", what),
                  &(pieces){.all = all, .bytes = bytes}, NULL);
}

stc_status stc_group_gather_pieces(stc_group *group, const char *what, void *all,
                                   const int64_t *offsets, bool *any) {
    return gather(group, stc_label_make(STC_ALL_GATHER, STC_U8, "%s", what),
                  &(pieces){.all = all, .offsets = offsets}, any);
}

stc_status stc_group_barrier(stc_group *group) {
    char nothing = 0;
    return gather(group, stc_label_make(STC_BARRIER, STC_U8, "a barrier"),
                  &(pieces){.all = &nothing}, NULL);
}

// ---- Summing ----

// Before the round at a distance, `window` covers so many ranks up to this one, and `rest` covers
// size % distance of them. The two make up the group exactly, so no rank is counted twice.
typedef struct partial_sums {
    uint64_t window[STC_SUMMED_AT_A_TIME];
    uint64_t rest[STC_SUMMED_AT_A_TIME];
} partial_sums;

static stc_status sum_a_few(stc_group *group, stc_label label, uint64_t *values, int count) {
    partial_sums own = {0}, heard;
    memcpy(own.window, values, (size_t)count * sizeof *values);
    int distance = 1;
    for (; distance < group->size; distance *= 2) {
        stc_transfer transfers[2];
        stc_exchange round = {.channel = group->channel, .label = label, .transfers = transfers};
        add(group, &round, rank_at_distance(group, -distance), false, &heard, sizeof heard);
        add(group, &round, rank_at_distance(group, distance), true, &own, sizeof own);
        STC_TRY(stc_group_complete(group, &round));
        for (int i = 0; i < count; i++) {
            if (group->size & distance)
                own.rest[i] = own.window[i] + heard.rest[i];
            own.window[i] += heard.window[i];
        }
    }
    memcpy(values, distance == group->size ? own.window : own.rest, (size_t)count * sizeof *values);
    return STC_OK;
}

stc_status stc_group_sum(stc_group *group, const char *what, uint64_t *values, int count) {
    stc_label label = stc_label_make(STC_ALL_REDUCE, STC_I64, "%s", what);
    for (int first = 0; first < count; first += STC_SUMMED_AT_A_TIME)
        STC_TRY(sum_a_few(group, label, values + first,
                          (int)stc_min(count - first, STC_SUMMED_AT_A_TIME)));
    return STC_OK;
}

// ---- Along a binomial tree ----

// Places count from the root. A place's parent lacks its lowest bit, and its subtree has this many.
static int subtree_size(const stc_group *group, int place) {
    return place ? (int)stc_min(place & -place, group->size - place) : group->size;
}

static stc_status transfer(stc_group *group, stc_label label, int distance, bool sending,
                           void *data, int64_t bytes) {
    stc_transfer only;
    stc_exchange exchange = {.channel = group->channel, .label = label, .transfers = &only};
    add(group, &exchange, rank_at_distance(group, distance), sending, data, bytes);
    return stc_group_complete(group, &exchange);
}

stc_status stc_group_broadcast_bytes(stc_group *group, const char *what, int root, void *data,
                                     int64_t bytes) {
    stc_label label = stc_label_make(STC_BROADCAST, STC_U8, "%s", what);
    int place = rank_at_distance(group, -root);
    if (place)
        STC_TRY(transfer(group, label, -(place & -place), false, data, bytes));
    stc_transfer transfers[32];
    stc_exchange onward = {.channel = group->channel, .label = label, .transfers = transfers};
    for (int distance = 1; distance < subtree_size(group, place); distance *= 2)
        add(group, &onward, rank_at_distance(group, distance), true, data, bytes);
    return stc_group_complete(group, &onward);
}

stc_status stc_group_send_to_rank_0(stc_group *group, const char *what, int origin, void *data,
                                    int64_t bytes) {
    int rank = group->rank, child = 1;
    if (origin < rank || origin - rank >= subtree_size(group, rank))
        return STC_OK;
    stc_label label = stc_label_make(STC_POINT_TO_POINT, STC_U8, "%s", what);
    while (2 * child <= origin - rank)
        child *= 2;
    if (origin != rank)
        STC_TRY(transfer(group, label, child, false, data, bytes));
    return rank ? transfer(group, label, -(rank & -rank), true, data, bytes) : STC_OK;
}

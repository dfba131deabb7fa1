#include "collectives/conformance.h"
#include "collectives/host_collectives.h"
#include "support/expect.h"
#include "support/spy.h"

#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 13, VALUES = STC_SUMMED_AT_A_TIME + 1 };

static stc_status check_sum(stc_group *world) {
    uint64_t values[VALUES];
    for (int i = 0; i < VALUES; i++)
        values[i] = (uint64_t)(i + 1) << (4 * world->rank);
    STC_TRY(stc_group_sum(world, "a sum", values, VALUES));
    for (int i = 0; i < VALUES; i++)
        for (int rank = 0; rank < 16; rank++)
            CHECK((int)(values[i] >> (4 * rank) & 15) == (rank < world->size ? i + 1 : 0),
                  "value %d does not have rank %d's once", i, rank);
    return STC_OK;
}

// Rank r has r % 3 bytes.
static stc_status check_pieces(stc_group *world) {
    int64_t offsets[MOST_RANKS + 1] = {0};
    char all[2 * MOST_RANKS] = {0}, expected[sizeof all] = {0};
    for (int rank = 0; rank < world->size; rank++) {
        offsets[rank + 1] = offsets[rank] + rank % 3;
        memset(expected + offsets[rank], rank, (size_t)(rank % 3));
    }
    for (int voter = -1; voter < world->size; voter++) {
        bool any = world->rank == voter;
        memset(all, 0, sizeof all);
        memset(all + offsets[world->rank], world->rank, (size_t)(world->rank % 3));
        STC_TRY(stc_group_gather_pieces(world, "pieces", all, offsets, &any));
        CHECK(any == (voter >= 0) && memcmp(all, expected, sizeof all) == 0,
              "a piece or the vote of rank %d was lost", voter);
    }
    return STC_OK;
}

static stc_status check_trees(stc_group *world) {
    for (int origin = 0; origin < world->size; origin++) {
        int spread = world->rank, sent = world->rank;
        STC_TRY(stc_group_broadcast_bytes(world, "a rank", origin, &spread, sizeof spread));
        STC_TRY(stc_group_send_to_rank_0(world, "a rank", origin, &sent, sizeof sent));
        CHECK(spread == origin && (world->rank || sent == origin), "rank %d's was lost", origin);
    }
    return STC_OK;
}

static stc_status check_all(stc_group *world, spy *s, void *context) {
    (void)context;
    int rounds = 0, ranks[MOST_RANKS];
    while (1 << rounds < world->size)
        rounds++;
    ranks[world->rank] = world->rank;
    STC_TRY(stc_group_gather_bytes(world, "the ranks", ranks, sizeof *ranks));
    for (int rank = 0; rank < world->size; rank++)
        CHECK(ranks[rank] == rank, "rank %d's piece was lost", rank);
    STC_TRY(stc_group_barrier(world));
    STC_TRY(check_sum(world));
    STC_TRY(check_pieces(world));
    STC_TRY(check_trees(world));
    CHECK(spy_count(s, STC_ALL_GATHER, "the ranks") == rounds &&
              spy_count(s, STC_BARRIER, "") == rounds &&
              spy_count(s, STC_ALL_REDUCE, "") == 2 * rounds,
          "%d ranks did not take %d rounds", world->size, rounds);
    uint64_t peers = 0;
    for (int i = 0; i < s->count; i++)
        peers |= s->events[i].peers;
    CHECK(__builtin_popcountll(peers) <= 2 * rounds, "a rank has %d peers",
          __builtin_popcountll(peers));
    return STC_OK;
}

Test(host_collectives, each_is_right_for_any_count_of_ranks_in_few_rounds_with_few_peers) {
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++)
        EXPECT_OK(run_spied_ranks(ranks, check_all, NULL));
}

static stc_status keep_rank_5_out(stc_group *world, void *context) {
    (void)context;
    while (world->rank == 5 && !stc_group_has_failed(world))
        usleep(10000);
    return stc_group_sum(world, "a sum", &(uint64_t){1}, 1);
}

Test(host_collectives, a_silent_rank_is_named_though_most_ranks_never_talk_to_it) {
    EXPECT_ERROR(stc_run_ranks(16, 1, keep_rank_5_out, NULL), STC_TIMED_OUT,
                 "Rank 5 has been silent");
}

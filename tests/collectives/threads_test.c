#include "collectives/group.h"
#include "collectives/ranks/cases.h"
#include "support/expect.h"

#include <stdatomic.h>

static stc_status run_conformance(stc_group *world, void *context) {
    (void)context;
    return conform(world);
}

Test(threads, they_conform_on_4_ranks_and_a_subgroup_then_on_1_and_3) {
    EXPECT_OK(stc_run_ranks(4, 60, run_conformance, NULL));
    EXPECT_OK(stc_run_ranks(1, 60, run_conformance, NULL));
    EXPECT_OK(stc_run_ranks(3, 60, run_conformance, NULL));
}

enum { CROWD = 150 };

static stc_status gather_and_broadcast(stc_group *world, void *context) {
    (void)context;
    int all[CROWD] = {0};
    all[world->rank] = world->rank + 1;
    STC_TRY(stc_group_gather_bytes(world, "the ranks", all, sizeof all[0]));
    for (int rank = 0; rank < CROWD; rank++)
        CHECK(all[rank] == rank + 1, "rank %d's piece is %d", rank, all[rank]);
    int word = world->rank;
    STC_TRY(stc_group_broadcast_bytes(world, "a word", 64, &word, sizeof word));
    CHECK(word == 64, "the word is %d", word);
    return STC_OK;
}

Test(threads, bytes_reach_a_group_that_takes_several_rounds) {
    EXPECT_OK(stc_run_ranks(CROWD, 60, gather_and_broadcast, NULL));
}

typedef struct fault_run {
    const conformance_fault *fault;
    stc_status statuses[3];
    atomic_int finished;
} fault_run;

static stc_status run_fault(stc_group *world, void *context) {
    fault_run *run = context;
    run->statuses[stc_group_rank(world)] = run->fault->run(world);
    atomic_fetch_add(&run->finished, 1);
    return STC_OK;
}

static void expect_all_to_learn(const conformance_fault *fault) {
    fault_run run = {.fault = fault};
    stc_status first = stc_run_ranks(3, fault->timeout, run_fault, &run);
    cr_assert(first && atomic_load(&run.finished) == 3, "%s", fault->name);
    stc_status_free(first);
    for (int rank = 0; rank < 3; rank++)
        EXPECT_OK(run.statuses[rank]);
}

Test(threads, every_rank_learns_of_each_kind_of_fault) {
    for (int i = 0; i < conformance_fault_count; i++)
        expect_all_to_learn(&conformance_faults[i]);
}

static stc_status load_slowly(stc_group *world, void *context) {
    (void)context;
    return outwait_a_trainer_that_loads(world);
}

Test(threads, a_trainer_that_is_stuck_is_located_and_one_that_loads_is_waited_for) {
    expect_all_to_learn(&(conformance_fault){"stuck", find_a_stuck_trainer, 2});
    EXPECT_OK(stc_run_ranks(3, 2, load_slowly, NULL));
}

static stc_status give_up_on_rank_1(stc_group *world, void *context) {
    (void)context;
    return stc_group_rank(world) == 1 ? stc_fail(STC_IO_FAILED, "no data")
                                      : stc_group_barrier(world);
}

Test(threads, a_rank_that_returns_an_error_ends_the_waits_of_the_others, .timeout = 60) {
    EXPECT_ERROR(stc_run_ranks(3, 3600, give_up_on_rank_1, NULL), STC_IO_FAILED, "rank 1: no data");
}

// The simulator, against figures that were worked out from the schedules.
#include "support/expect.h"

#include "pipe/schedule/simulate.h"

static stc_simulation simulate(const char *name, int micro_batches, stc_stage_cost cost,
                               stc_recompute recompute) {
    enum { RANKS = 3 };
    stc_schedule *schedule = NULL;
    stc_simulation simulation;
    EXPECT_OK(stc_schedule_create(stc_scheduler_find(name), RANKS, micro_batches, &schedule));
    EXPECT_OK(stc_simulation_prepare(schedule, &schedule->heap, &simulation));
    cost.recompute = recompute;
    cost.recomputation = cost.phases[STC_PHASE_FORWARD];
    stc_simulate(&simulation, (stc_stage_cost[RANKS]){cost, cost, cost});
    stc_rank_usage *usage = lasting(RANKS * sizeof *usage);
    for (int rank = 0; rank < RANKS; rank++)
        usage[rank] = simulation.ranks[rank];
    simulation.ranks = usage;
    stc_schedule_destroy(schedule);
    return simulation;
}

Test(simulate, a_transfer_delays_each_hop_of_the_way_there_and_back) {
    stc_stage_cost cost = {.phases = {1, 2, 4}, .transfer = 0.25};
    stc_simulation s = simulate("gpipe", 5, cost, STC_RECOMPUTE_NEVER);
    cr_assert_eq(s.makespan, (5 + 2) * 7 + 4 * 0.25);
    cr_assert_float_eq(s.bubble, 1 - 5 * 7 / s.makespan, 1e-15);
}

Test(simulate, recomputation_costs_a_forward_and_the_first_hides_in_the_wait_for_its_gradient) {
    stc_stage_cost cost = {.phases = {1, 1, 1}, .saved_for_weight = 100, .checkpoint = 1};
    stc_simulation s = simulate("gpipe", 5, cost, STC_RECOMPUTE_ALWAYS);
    cr_assert(s.makespan == 7 + 5 * 3 + 2 * 2 && s.ranks[0].busy == 5 * 4);
    cr_assert_eq(s.ranks[0].peak_memory, 100 + 4);
    s = simulate("gpipe", 5, cost, STC_RECOMPUTE_EXCEPT_LAST);
    cr_assert_eq(s.ranks[0].busy, 5 * 4 - 1);
}

Test(simulate, memory_is_held_until_the_phase_that_reads_it) {
    stc_stage_cost cost = {
        .phases = {1, 1, 1}, .saved_for_input = 100, .saved_for_weight = 10, .left_for_weight = 1};
    stc_simulation s = simulate("1f1b", 8, cost, STC_RECOMPUTE_NEVER);
    cr_assert(s.ranks[0].peak_memory == 3 * 110 && s.ranks[2].peak_memory == 110);
    s = simulate("zb1p", 8, cost, STC_RECOMPUTE_NEVER);
    cr_assert_eq(s.ranks[2].peak_memory, 110 + 2 * 11);
}

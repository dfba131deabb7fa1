// Simulating a schedule with no model: every rank has an equal share, which its stages divide.
#include "base/memory.h"
#include "pipe/schedule/simulate.h"

#include <math.h>

static const double most_cost = 1e100; // so that no sum of them overflows

static stc_status check_costs(stc_schedule_costs costs) {
    const double all[] = {costs.forward, costs.input_gradient, costs.weight_gradient,
                          costs.transfer};
    for (int i = 0; i < STC_COUNT(all); i++)
        STC_REQUIRE(all[i] >= 0 && all[i] <= most_cost, "a cost is %g; it must be from 0 to %g",
                    all[i], most_cost);
    STC_REQUIRE(all[0] + all[1] + all[2] > 0,
                "the costs of F, I and W are all 0; make one of them positive");
    return STC_OK;
}

// The stages' costs are multiplied by `*out_scale`, the most stages that a rank has. Whole costs
// then stay whole, and their sums exact.
static stc_status divide_costs(const stc_schedule *schedule, stc_schedule_costs costs,
                               stc_heap *heap, stc_stage_cost **out_stage_costs,
                               double *out_scale) {
    int *chunks = STC_NEW(heap, int, schedule->ranks);
    stc_stage_cost *stage_costs = *out_stage_costs =
        STC_NEW(heap, stc_stage_cost, schedule->stages);
    if (!chunks || !stage_costs)
        return stc_out_of_memory();
    for (int stage = 0; stage < schedule->stages; stage++)
        *out_scale = fmax(*out_scale, ++chunks[schedule->rank_of_stage[stage]]);
    for (int stage = 0; stage < schedule->stages; stage++) {
        double share = *out_scale / chunks[schedule->rank_of_stage[stage]];
        stage_costs[stage] = (stc_stage_cost){
            .phases = {share * costs.forward, share * costs.input_gradient,
                       share * costs.weight_gradient},
            .transfer = *out_scale * costs.transfer,
            .saved_for_weight = share,
        };
    }
    return STC_OK;
}

static stc_span span_of(const stc_schedule *schedule, stc_timed_action timed, double scale) {
    static const stc_span_kind kinds[] = {
        [STC_FORWARD] = STC_SPAN_FORWARD,
        [STC_INPUT_GRADIENT] = STC_SPAN_INPUT_GRADIENT,
        [STC_WEIGHT_GRADIENT] = STC_SPAN_WEIGHT_GRADIENT,
        [STC_BACKWARD] = STC_SPAN_BACKWARD,
    };
    stc_action action = schedule->actions[timed.rank].items[timed.position];
    return (stc_span){.kind = kinds[action.kind],
                      .rank = timed.rank,
                      .stage = action.stage,
                      .micro_batch = action.micro_batch,
                      .peer = -1,
                      .step = 1,
                      .start = timed.start / scale,
                      .end = timed.end / scale};
}

static stc_status simulate(stc_schedule *schedule, stc_schedule_costs costs, stc_heap *heap,
                           stc_schedule_outcome *out_outcome) {
    stc_stage_cost *stage_costs = NULL;
    double scale = 1;
    stc_simulation simulation;
    STC_TRY(divide_costs(schedule, costs, heap, &stage_costs, &scale));
    STC_TRY(stc_simulation_prepare(schedule, heap, &simulation));
    stc_simulate(&simulation, stage_costs);
    int count = simulation.order.count;
    const stc_timed_action *actions = stc_list_actions(&simulation, heap);
    if (!schedule->spans)
        schedule->spans = stc_allocate(count, sizeof(stc_span));
    int *data_order = STC_NEW(heap, int, schedule->micro_batches);
    if (!actions || !schedule->spans || !data_order)
        return stc_out_of_memory();

    for (int i = 0; i < count; i++)
        schedule->spans[i] = span_of(schedule, actions[i], scale);
    double peak = 0;
    for (int rank = 0; rank < schedule->ranks; rank++)
        peak = fmax(peak, simulation.ranks[rank].peak_memory);
    *out_outcome = (stc_schedule_outcome){
        .makespan = simulation.makespan / scale,
        .bubble = simulation.bubble,
        .peak_activations = peak / scale,
        .same_bits = stc_schedule_bind_data(schedule, data_order),
        .timeline = {.spans = schedule->spans, .count = count},
    };
    return STC_OK;
}

stc_status stc_schedule_simulate(stc_schedule *schedule, stc_schedule_costs costs,
                                 stc_schedule_outcome *out_outcome) {
    STC_TRY(check_costs(costs));
    stc_heap heap = {0};
    stc_status status = simulate(schedule, costs, &heap, out_outcome);
    stc_heap_clear(&heap);
    return status;
}

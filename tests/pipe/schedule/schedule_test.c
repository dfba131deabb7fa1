#include "support/samples.h"

#include "pipe/schedule/schedule.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect_actions(const char *name, int ranks, int micro_batches, int rank,
                           const char *expected) {
    stc_schedule *schedule = NULL;
    EXPECT_OK(stc_schedule_create(stc_scheduler_find(name), ranks, micro_batches, &schedule));
    int count = 0;
    const stc_action *actions = stc_schedule_actions(schedule, rank, &count);
    char text[256] = "";
    for (int i = 0; i < count; i++)
        snprintf(text + strlen(text), 16, "%s%.8s", i ? " " : "",
                 stc_action_describe(actions[i]).text);
    cr_assert_str_eq(text, expected);
    stc_schedule_destroy(schedule);
}

Test(schedule, the_edges_of_gpipe_put_every_stages_backwards_last_first) {
    expect_actions("gpipe", 3, 4, 0, "0F0 0F1 0F2 0F3 0B3 0B2 0B1 0B0");
    expect_actions("gpipe", 3, 4, 1, "1F0 1F1 1F2 1F3 1B3 1B2 1B1 1B0");
    expect_actions("gpipe", 3, 4, 2, "2F0 2F1 2F2 2F3 2B3 2B2 2B1 2B0");
    expect_actions("gpipe", 5, 2, 3, "3F0 3F1 3B1 3B0");
    expect_actions("gpipe", 4, 2, 3, "3F0 3F1 3B1 3B0");
}

Test(schedule, one_forward_one_backward_warms_up_and_then_alternates) {
    expect_actions("1f1b", 3, 4, 0, "0F0 0F1 0F2 0B0 0F3 0B1 0B2 0B3");
    expect_actions("1f1b", 3, 4, 2, "2F0 2B0 2F1 2B1 2F2 2B2 2F3 2B3");
    expect_actions("1f1b", 4, 2, 0, "0F0 0F1 0B0 0B1");
}

Test(schedule, those_with_two_stages_on_a_rank_are_as_their_sources_draw_them) {
    expect_actions("interleaved", 2, 4, 0,
                   "0F0 0F1 2F0 2F1 0F2 2B0 0F3 2B1 2F2 0B0 2F3 0B1 2B2 2B3 0B2 0B3");
    expect_actions("interleaved", 2, 4, 1,
                   "1F0 1F1 3F0 3B0 3F1 3B1 1F2 1B0 1F3 1B1 3F2 3B2 3F3 3B3 1B2 1B3");
    expect_actions("zbv", 2, 3, 0, "0F0 0F1 0F2 3F0 3I0 3W0 3F1 3I1 3W1 0B0 3F2 3I2 3W2 0B1 0B2");
    expect_actions("zbv", 2, 3, 1,
                   "1F0 2F0 1F1 2F1 2I0 2W0 1F2 1I0 1W0 2F2 2I1 2W1 1I1 2I2 1I2 1W1 2W2 1W2");
}

static const char *script;

static stc_status follow_script(stc_schedule *schedule, int ranks, int micro_batches) {
    (void)ranks, (void)micro_batches;
    const char *kinds = "FIWB";
    for (size_t at = 0; at < strlen(script); at += 4) {
        stc_action_kind kind = (stc_action_kind)(strchr(kinds, script[at + 1]) - kinds);
        stc_schedule_append(schedule, (stc_action){script[at] - '0', kind, script[at + 2] - '0'});
    }
    return STC_OK;
}

static const stc_scheduler scripted = {.name = "mine", .generate = follow_script};

Test(schedule, a_faulty_one_is_refused_with_the_action_at_fault) {
    const char *faults[][2] = {
        {"0F0 0F1 0B0 0B1 1F0 1B0 1F1", "schedule 'mine': 1I1 is missing"},
        {"0F0 0F1 0B0 0I1 1F0 1B0 1F1 1B1", "0W1 is missing"},
        {"0F0 0F0", "0F0 repeats work"},
        {"0F0 0I0 0B0", "0B0 repeats work"},
        {"0F0 0W0", "0W0 comes before 0I0"},
        {"0F2", "0F2 is no action of 2 stages and 2 micro-batches"},
        {"0F0 0B0 0F1 0B1 1F0 1F1 1B0 1B1", "deadlock: rank 0 waits at 0B0 for stage 1 on rank 1; "
                                            "rank 1 waits at 1F1 for stage 0 on rank 0"},
    };
    for (int i = 0; i < STC_COUNT(faults); i++) {
        stc_schedule *schedule = NULL;
        script = faults[i][0];
        EXPECT_ERROR(stc_schedule_create(&scripted, 2, 2, &schedule), STC_INVALID, faults[i][1]);
    }
}

Test(schedule, stages_that_add_gradients_in_different_orders_are_right_but_reported) {
    script = "0F0 0F1 0B1 0B0 1F1 1F0 1B0 1B1";
    net *n = transformer(STC_F64, 1);
    stc_batch batch = token_batch(2, 4, 1);
    stc_trainer_options options = {.ranks = 2, .scheduler = &scripted};
    expect_equals_plain(n, &batch, 1, options);
    stc_trainer *trainer = net_trainer(n, batch, options);
    cr_assert_not(stc_trainer_layout(trainer).same_bits);
    stc_trainer_destroy(trainer);
}

// Rank 1 runs F0 B0 F1 B1 with no pause, and each transfer to or from it takes 0.5.
Test(schedule, a_simulation_gives_the_times_that_were_worked_out_on_paper) {
    stc_schedule *schedule = NULL;
    stc_schedule_outcome outcome;
    EXPECT_OK(stc_schedule_create(&stc_one_forward_one_backward, 2, 2, &schedule));
    EXPECT_OK(stc_schedule_simulate(
        schedule,
        (stc_schedule_costs){
            .forward = 1, .input_gradient = 2, .weight_gradient = 3, .transfer = 0.5},
        &outcome));
    cr_assert(outcome.makespan == 19 && outcome.peak_activations == 2 && outcome.same_bits);
    cr_assert_float_eq(outcome.bubble, 7.0 / 19, 1e-15);
    const double starts[2][4] = {{0, 1, 8, 14}, {1.5, 2.5, 7.5, 8.5}};
    int seen[2] = {0};
    cr_assert_eq(outcome.timeline.count, 8);
    for (const stc_span *span = outcome.timeline.spans; span < outcome.timeline.spans + 8; span++)
        cr_assert_eq(span->start, starts[span->rank][seen[span->rank]++]);

    EXPECT_ERROR(
        stc_schedule_simulate(
            schedule,
            (stc_schedule_costs){.forward = 1, .input_gradient = NAN, .weight_gradient = 1},
            &outcome),
        STC_INVALID, "a cost is nan");
    EXPECT_ERROR(stc_schedule_simulate(
                     schedule,
                     (stc_schedule_costs){
                         .forward = 0, .input_gradient = 0, .weight_gradient = 0, .transfer = 1},
                     &outcome),
                 STC_INVALID, "are all 0");
    stc_schedule_destroy(schedule);
}

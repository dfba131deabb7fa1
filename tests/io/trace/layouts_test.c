// Whatever the trainer does must pass the audit.
#include "io/trace/recorded.h"
#include "support/grid.h"

#include <stdio.h>

SCRATCH_SUITE(audited);

static void record_two_steps(const net *n, stc_batch full, stc_batch smaller,
                             stc_trainer_options options) {
    options.threads = 1;
    stc_trainer *trainer = net_trainer(n, full, options);
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, full, NULL));
    EXPECT_OK(stc_trainer_step(trainer, smaller, NULL));
    save_trace(trainer);
}

// Skips, ties and frozen layers, and batches that leave some replicas without rows.
Test(audited, every_schedule_sharding_prefetch_and_recomputation_passes) {
    for (int variant = 0; variant < 84; variant = grid_next(variant)) {
        stc_strategy strategy =
            variant % 4 == 1 ? STC_SHARD_FULL : STC_SHARD_NONE + variant / 4 % 4;
        stc_trainer_options options = {
            .ranks = 1 + variant % 5 % 3,
            .replicas = 2,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = STC_RECOMPUTE_NEVER + variant / 3 % 4,
            .sharding = {.strategy = strategy,
                         .shard_size = strategy == STC_SHARD_HYBRID ? 2 : 0,
                         .exact = variant % 11 == 0,
                         .wrap = variant % 13 % 2 ? STC_WRAP_SIZE : STC_WRAP_LAYERS,
                         .unit_bytes = variant % 13 % 2 ? 1000 : 0,
                         .backward_prefetch = variant % 3,
                         .no_forward_prefetch = variant % 5 == 0,
                         .prefetch_limit = 1 + variant / 2 % 2},
        };
        record_two_steps(tangled_net(STC_F32, variant), vector_batch(STC_F32, 7, 1),
                         vector_batch(STC_F32, 1 + variant % 3, 2), options);
        char what[32];
        snprintf(what, sizeof what, "variant %d", variant);
        expect_clean(what);
    }
}

Test(audited, a_step_of_several_batches_has_a_pass_for_each) {
    stc_batch batches[] = {token_batch(4, 3, 1), token_batch(1, 3, 2), token_batch(4, 3, 3)};
    stc_trainer *trainer = net_trainer(
        transformer(STC_F32, 1), batches[0],
        (stc_trainer_options){.ranks = 2, .replicas = 2, .sharding.strategy = STC_SHARD_GRAD_OP});
    stc_trainer_record(trainer, true);
    for (int i = 0; i < 3; i++)
        EXPECT_OK(stc_trainer_announce(trainer, batches[i]));
    for (int i = 0; i < 3; i++)
        EXPECT_OK(stc_trainer_backward(trainer, batches[i], NULL));
    EXPECT_OK(stc_trainer_update(trainer, NULL));

    stc_timeline timeline = stc_trainer_timeline(trainer);
    cr_assert_eq(timeline.pass_count, 3);
    cr_expect(!timeline.passes[1].updated && timeline.passes[2].updated);
    cr_expect(timeline.passes[1].micro_batches == 1 && timeline.passes[1].last_replicas == 1);
    int gathers[3] = {0};
    for (int64_t i = 0; i < timeline.count; i++)
        gathers[timeline.spans[i].pass] += timeline.spans[i].kind == STC_SPAN_GATHER;
    cr_expect(gathers[0] > 0 && gathers[1] == 0 && gathers[2] == 0, "weights stay gathered");
    save_trace(trainer);
    expect_clean("three batches");
}

Test(audited, a_frozen_stage_waits_for_no_gradient_and_recomputes_nothing) {
    net *n = dense_net(STC_F32, 2);
    n->options[0].frozen = true;
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    record_two_steps(n, batch, batch,
                     (stc_trainer_options){.layers_per_stage = (int[]){2, 2},
                                           .stage_count = 2,
                                           .ranks = 2,
                                           .scheduler = stc_scheduler_find("1f1b"),
                                           .recompute = STC_RECOMPUTE_ALWAYS});
    cr_expect(strstr(contents_of(TRACE_FILE, NULL), "\"links\":\"0>1\",\"has_backward\":\"01\""));
    expect_clean("frozen");
}

Test(audited, frozen_units_that_stay_gathered_keep_their_place_in_the_order_of_prefetching) {
    net *n = dense_net(STC_F32, 4);
    n->options[1].frozen = n->options[2].frozen = true;
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    record_two_steps(n, batch, batch,
                     (stc_trainer_options){.replicas = 2, .sharding.strategy = STC_SHARD_GRAD_OP});
    expect_clean("frozen units");
}

// Under bf16 the trained units are cast by an all-gather, and the frozen ones only copied.
Test(audited, offloaded_units_that_are_only_copied_hold_up_no_prefetched_all_gather) {
    net *n = dense_net(STC_F32, 6);
    n->options[1].frozen = n->options[3].frozen = n->options[4].frozen = true;
    stc_batch batch = vector_batch(STC_F32, 4, 1);
    for (int variant = 0; variant < 6; variant++) {
        record_two_steps(
            n, batch, batch,
            (stc_trainer_options){
                .ranks = 1,
                .replicas = 1,
                .recompute = variant % 2 ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER,
                .sharding = {.strategy = STC_SHARD_FULL, .backward_prefetch = variant / 2},
                .offload = STC_OFFLOAD_PARAMETERS,
                .precision.parameters = STC_BF16});
        expect_clean("copied units");
    }
}

Test(audited, the_peak_of_activations_is_the_schedules) {
    const struct {
        const char *name;
        int peak;
    } cases[] = {{"gpipe", 8}, {"1f1b", 4}, {"zb1p", 4}, {"zbv", 8}, {"vhalf", 6}};
    for (int i = 0; i < STC_COUNT(cases); i++) {
        record_dense(
            8, 8,
            (stc_trainer_options){.ranks = 4, .scheduler = stc_scheduler_find(cases[i].name)});
        cr_expect_eq(expect_clean(cases[i].name).peak_activations, cases[i].peak, "%s",
                     cases[i].name);
    }
}

Test(audited, a_users_scheduler_is_not_held_to_the_rules_of_its_namesake) {
    stc_scheduler impostor = *stc_scheduler_find("1f1b");
    impostor.name = "gpipe";
    record_dense(2, 4, (stc_trainer_options){.ranks = 2, .scheduler = &impostor});
    expect_clean("an impostor");
}

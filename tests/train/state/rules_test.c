// Optimizers that are written as rules: the same bits in any layout, saved and resumed.
#include "io/saved/step.h"
#include "optim/rules.h"
#include "train/state/placed_net.h"

SCRATCH_SUITE(saved_rules);

// The net's fused, padded and ignored weights are trained too.
static void use_the_rest(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = tuple->values[0];
    stc_value fused = stc_matmul(g, stc_slice(g, x, 1, 0, 7), net_use(c, FUSED), STC_ABSENT);
    stc_value padded = stc_linear(g, stc_slice(g, stc_tanh(g, fused), 1, 700, 104),
                                  net_use(c, PADDED), STC_ABSENT);
    tuple->values[0] = stc_add(g, x, stc_slice(g, padded, 1, 20, WIDTH));
    fit_y(c, tuple);
}

static net *trained_net(void) {
    net *n = placed_net();
    n->layers[n->layer_count - 1].forward = use_the_rest;
    return n;
}

Test(saved_rules, a_run_that_changes_its_mesh_at_every_step_ends_on_the_same_bits) {
    for (int first = 0; first < 4; first++) {
        net *n = trained_net();
        stc_trainer_options options = mesh_number(0);
        mix_optimizers(n, first, &options);
        stc_trainer *alone = net_trainer(n, vectors_of(1), options);
        for (int step = 1; step < MESHES; step++) {
            options = mesh_number(step);
            options.offload = (step + first) % 2 ? ALL_OFFLOADS : 0;
            mix_optimizers(n, first, &options);
            stc_trainer *trainer = NULL;
            EXPECT_OK(resume_net(n, options, &trainer));
            EXPECT_OK(train_on_vectors(trainer, step, step));
            EXPECT_OK(stc_trainer_save(trainer, "steps", &(stc_save_options){.keep = 1}));
            EXPECT_OK(train_on_vectors(alone, step, step));
            expect_same_state(trainer, alone);
            stc_trainer_destroy(trainer);
        }
        stc_trainer_destroy(alone);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

Test(saved_rules, stages_schedules_threads_and_units_change_no_bit) {
    net *n = transformer(STC_F32, 2);
    stc_trainer *trainers[2] = {0};
    for (int variant = 0; variant <= SCHEDULERS; variant++) {
        stc_trainer_options options = {.ranks = variant ? 2 : 1,
                                       .replicas = 2,
                                       .threads = 1 + variant % 2,
                                       .scheduler = scheduler_number(variant % SCHEDULERS),
                                       .sharding = sharding_number(variant % STRATEGIES, 2),
                                       .offload = variant % 3 == 2 ? ALL_OFFLOADS : 0};
        options.sharding.exact = true;
        options.sharding.wrap = variant % 2 ? STC_WRAP_HAND : STC_WRAP_LAYERS;
        mix_optimizers(n, 3, &options); // the tied embedding has Muon
        stc_trainer *trainer = trainers[variant > 0] =
            net_trainer(n, token_batch(8, 3, 1), options);
        for (uint64_t step = 1; step <= 2; step++)
            EXPECT_OK(stc_trainer_step(trainer, token_batch(8, 3, step), NULL));
        if (!variant)
            continue;
        expect_same_state(trainer, trainers[0]);
        stc_trainer_destroy(trainer);
    }
    stc_trainer_destroy(trainers[0]);
}

// A step of two dense layers, of which the second is in a group with this optimizer.
static stc_status try_second_with(stc_optimizer optimizer, bool fresh, int *out_version) {
    net *n = dense_net(STC_F32, 2);
    n->options[1].group = 1;
    stc_trainer_options options = {.ranks = 1,
                                   .optimizer = stc_adamw(0.01),
                                   .groups = &(stc_optimizer_group){1, 0, optimizer},
                                   .group_count = 1,
                                   .fresh_optimizer = fresh};
    stc_trainer *trainer = NULL;
    STC_TRY(resume_net(n, options, &trainer));
    cr_assert(!fresh || stc_trainer_updates(trainer, (stc_parameter){2}) == 0);
    int64_t step = stc_trainer_next_step(trainer);
    EXPECT_OK(train_on_vectors(trainer, step, step));
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    stc_trainer_destroy(trainer);
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_find("steps", NULL, &saved));
    *out_version = stc_manifest_version(&saved->manifest);
    stc_saved_close(saved);
    return STC_OK;
}

Test(saved_rules, another_optimizer_is_refused_by_name_and_only_rules_need_the_new_format) {
    int version = 0;
    EXPECT_OK(try_second_with(stc_adamw(0), false, &version));
    cr_assert_eq(version, 2);
    EXPECT_ERROR(try_second_with(blend(0), false, &version), STC_INVALID,
                 "with adamw, not blend; to change the optimizer, set fresh_optimizer");
    EXPECT_OK(try_second_with(blend(0), true, &version));
    cr_assert_eq(version, 4);
    EXPECT_ERROR(try_second_with((stc_optimizer){0}, false, &version), STC_INVALID,
                 "with blend, not adamw");

    stc_optimizer_rule renamed = *blend(0).rule;
    renamed.states[1] = "older";
    EXPECT_ERROR(try_second_with(stc_optimizer_with(&renamed, 0), false, &version), STC_INVALID,
                 "a blend whose states were 'mean', 'last_weight', not 'mean', 'older'");

    EXPECT_OK(try_second_with(stc_sgd(0), true, &version)); // which has no state
    EXPECT_OK(try_second_with(stc_sgd(0), false, &version));
    EXPECT_ERROR(try_second_with(stc_adamw(0), false, &version), STC_INVALID,
                 "with sgd, not adamw");
}

// A resumed trainer against one that was left alone.
#include "support/grid.h"
#include "train/state/saving.h"

#include <math.h>

SCRATCH_SUITE(resume);

static stc_batch tokens_of(int64_t step) {
    return token_batch(6, 5, (uint64_t)step);
}

typedef stc_batch batch_maker(int64_t step);

static void expect_same_steps(stc_trainer *actual, stc_trainer *expected, batch_maker *batch_of,
                              int first, int last) {
    for (int step = first; step <= last; step++) {
        stc_result one, other;
        EXPECT_OK(stc_trainer_step(actual, batch_of(step), &one));
        EXPECT_OK(stc_trainer_step(expected, batch_of(step), &other));
        cr_assert(one.step == other.step && one.loss == other.loss &&
                  one.loss_scale == other.loss_scale && one.overflowed == other.overflowed);
    }
    expect_same_state(actual, expected);
}

static stc_status try_resuming(const net *n, stc_batch example, stc_trainer_options options,
                               stc_trainer **out_trainer) {
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_find("steps", NULL, &saved));
    cr_assert(saved);
    options.resume = saved;
    stc_status status = net_try_trainer(n, example, options, out_trainer);
    stc_saved_close(saved);
    return status;
}

static stc_trainer *resumed(const net *n, stc_batch example, stc_trainer_options options) {
    stc_trainer *trainer = NULL;
    EXPECT_OK(try_resuming(n, example, options, &trainer));
    return trainer;
}

// Three steps under `before`, and then three in that trainer and in one resumed under `after`.
static void expect_resumes(const net *n, batch_maker *batch_of, stc_trainer_options before,
                           stc_trainer_options after, bool in_background) {
    stc_trainer *alone = net_trainer(n, batch_of(1), before);
    for (int step = 1; step <= 3; step++)
        EXPECT_OK(stc_trainer_step(alone, batch_of(step), NULL));
    EXPECT_OK(
        stc_trainer_save(alone, "steps", &(stc_save_options){.in_background = in_background}));
    EXPECT_OK(stc_trainer_finish_save(alone));
    stc_trainer *again = resumed(n, batch_of(1), after);
    expect_same_state(again, alone);
    expect_same_steps(again, alone, batch_of, 4, 6);
    stc_trainer_destroy(again);
    stc_trainer_destroy(alone);
    EXPECT_OK(stc_saved_remove("steps"));
}

Test(resume, saved_at_four_stages_and_resumed_at_two_by_two_the_next_steps_match) {
    net *n = transformer(STC_F32, 2);
    n->dropout = 0.2;
    stc_trainer_options before = {
        .ranks = 4, .seed = 7, .optimizer = stc_adamw(0.01), .sharding.exact = true};
    stc_trainer_options after = before;
    after.ranks = after.replicas = 2;
    expect_resumes(n, tokens_of, before, after, false);
}

Test(resume, any_layout_goes_on_from_any_other_to_the_bit) {
    static const int meshes[][2] = {{1, 1}, {2, 2}, {1, 4}, {3, 1}, {2, 3}};
    enum { MESHES = STC_COUNT(meshes) };
    for (int variant = 0; variant < MESHES * STRATEGIES; variant = grid_next(variant)) {
        net *n = variant % 3 ? tangled_net(STC_F32, variant) : deep_net(5);
        stc_trainer_options options[2];
        for (int side = 0; side < 2; side++) {
            const int *mesh = meshes[(variant + side * (1 + variant / MESHES)) % MESHES];
            options[side] = (stc_trainer_options){
                .ranks = mesh[0],
                .replicas = mesh[1],
                .scheduler = scheduler_number((variant + side) % SCHEDULERS),
                .sharding = sharding_number((variant + side) % STRATEGIES, mesh[1]),
                .offload = (variant + side) % 3 ? 0 : ALL_OFFLOADS,
                .optimizer = variant % 4 ? stc_adamw(0.01) : stc_sgd(0.01)};
            options[side].optimizer.momentum = 0.9;
            options[side].sharding.exact = true;
            options[side].sharding.broadcast = variant % 2;
        }
        expect_resumes(n, vectors_of, options[0], options[1], variant % 2);
    }
}

Test(resume, in_bf16_three_steps_a_reload_and_three_more_are_six) {
    stc_trainer_options options = {
        .ranks = 2, .optimizer = stc_adamw(0.01), .precision.parameters = STC_BF16};
    expect_resumes(transformer(STC_F32, 1), tokens_of, options, options, true);
}

static stc_batch doubles_of(int64_t step) {
    return vector_batch(STC_F64, 3, (uint64_t)step);
}

static stc_batch halves_of(int64_t step) {
    return vector_batch(STC_F16, 3, (uint64_t)step);
}

Test(resume, parameters_of_other_dtypes_come_back_as_they_were) {
    stc_trainer_options options = {.replicas = 2, .optimizer = stc_adamw(0.01)};
    expect_resumes(dense_net(STC_F64, 2), doubles_of, options, options, false);
    expect_resumes(dense_net(STC_F16, 2), halves_of, options, options, false);
}

Test(resume, a_file_of_many_windows_has_the_bytes_of_a_snapshot) {
    net *n = dense_net(STC_F32, 2);
    net_add_parameter(n, 1101, 1003);
    stc_trainer *trainer = net_trainer(n, vectors_of(1), (stc_trainer_options){.ranks = 1});
    EXPECT_OK(stc_trainer_save(trainer, "steps", NULL));
    EXPECT_OK(stc_trainer_save(trainer, "other", &(stc_save_options){.in_background = true}));
    stc_trainer_destroy(trainer);
    cr_assert(same_contents("steps/step-0/rank-00000.safetensors",
                            "other/step-0/rank-00000.safetensors"));
    cr_assert(same_contents("steps/step-0/manifest.json", "other/step-0/manifest.json"));
    stc_tensor expected = lasting_copy(&n->weights[2]);
    memset(n->weights[2].data, 0, (size_t)stc_type_bytes(expected.type));
    trainer = resumed(n, vectors_of(1), (stc_trainer_options){.replicas = 3});
    stc_tensor actual = trainer_weights(trainer, 2);
    expect_close(&actual, &expected, 0, "the large weight");
    stc_trainer_destroy(trainer);
}

Test(resume, the_loss_scale_goes_on_shrinking_and_growing_as_it_would_have) {
    for (int overflowing = 0; overflowing < 2; overflowing++) {
        stc_trainer_options options = {.ranks = 2,
                                       .optimizer = stc_adamw(0.01),
                                       .precision = {.parameters = STC_F16,
                                                     .loss_scale = overflowing ? 0x1p20 : 2,
                                                     .growth_steps = 2}};
        expect_resumes(dense_net(STC_F32, 2), vectors_of, options, options, false);
    }
}

static void scaled(stc_graph *g, const void *data, stc_tuple *tuple) {
    const stc_parameter *p = data;
    stc_running_moments running = {.mean = p[2], .variance = p[3]};
    stc_value x = stc_batch_norm(g, stc_batch_input(g, "x"), stc_use(g, p[0]), stc_use(g, p[1]),
                                 running, 1e-3);
    x = stc_graph_variant(g) ? stc_tanh(g, x) : x;
    stc_value sum = stc_multiply(g, stc_sum(g, stc_multiply(g, x, stc_batch_input(g, "y"))),
                                 stc_use_scalar(g, "weight", STC_F32));
    stc_add_loss(g, "loss", sum, STC_PER_ROW, NULL);
    tuple->count = 0;
}

static stc_trainer *normed_trainer(const stc_saved *resume) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_parameter p[4];
    for (int i = 0; i < 4; i++)
        p[i] =
            stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH),
                                    (stc_parameter_options){.mean = 1, .buffer = i >= 2}, "p%d", i);
    stc_model_add_scalar(model, "weight", 1);
    stc_model_add_scalar(model, "best loss", 0);
    stc_model_add_layer(model, scaled, p, sizeof p, "scaled");
    stc_trainer_options options = {
        .variants = 2, .micro_batch_rows = 3, .optimizer = stc_adamw(0.01), .resume = resume};
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &trainer));
    stc_model_destroy(model);
    return trainer;
}

Test(resume, buffers_and_all_that_the_loop_has_set_come_back) {
    stc_trainer *alone = normed_trainer(NULL);
    EXPECT_OK(train_on_vectors(alone, 1, 2));
    EXPECT_OK(stc_trainer_set_scalar(alone, "weight", -0.1));
    EXPECT_OK(stc_trainer_set_scalar(alone, "best loss", INFINITY));
    EXPECT_OK(stc_trainer_set_learning_rate(alone, 1.0 / 3));
    EXPECT_OK(stc_trainer_set_variant(alone, 1));
    EXPECT_OK(stc_trainer_freeze(alone, (stc_parameter){2}, true));
    EXPECT_OK(stc_trainer_save(alone, "steps", &(stc_save_options){.notes = "row 12 \"é\"\n"}));

    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-2", NULL, &saved));
    cr_assert_str_eq(stc_saved_notes(saved), "row 12 \"é\"\n");
    stc_trainer *again = normed_trainer(saved);
    stc_saved_close(saved);
    expect_same_steps(again, alone, vectors_of, 3, 4);
    stc_trainer_destroy(again);
    stc_trainer_destroy(alone);
}

static stc_tensor own_weights(stc_trainer *trainer, int rank) {
    stc_tensor own = lasting_tensor(STC_TYPE(STC_F32, WIDTH, WIDTH));
    EXPECT_OK(stc_trainer_read_shard(trainer, STC_WEIGHTS, (stc_parameter){1}, rank, own.data));
    return own;
}

Test(resume, each_replica_gets_its_own_ignored_parameters_and_new_ones_take_turns) {
    net *n = dense_net(STC_F32, 2);
    n->options[0].ignored = true;
    stc_trainer_options options = {.replicas = 2, .optimizer = stc_adamw(0.01)};
    stc_trainer *first = net_trainer(n, vectors_of(1), options);
    EXPECT_OK(train_on_vectors(first, 1, 2));
    EXPECT_OK(stc_trainer_save(first, "steps", NULL));
    cr_assert_eq(stc_trainer_saved_bytes(first), (int64_t)sizeof(float) * 3 * 3 * WIDTH * WIDTH);
    stc_tensor expected[] = {own_weights(first, 0), own_weights(first, 1)};
    cr_assert_neq(stc_tensor_get(&expected[0], 0), stc_tensor_get(&expected[1], 0));
    options.replicas = 3;
    stc_trainer *second = resumed(n, vectors_of(1), options);
    for (int rank = 0; rank < 3; rank++) {
        stc_tensor actual = own_weights(second, rank);
        expect_close(&actual, &expected[rank % 2], 0, "a replica's own");
    }
    stc_trainer_destroy(second);
    stc_trainer_destroy(first);
}

static void remembering(stc_graph *g, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_value x = stc_batch_input(g, "x");
    stc_store_rows(g, stc_use(g, (stc_parameter){1}), stc_range(g, 1), x);
    stc_add_loss(g, "loss", stc_sum(g, stc_multiply(g, x, stc_use(g, (stc_parameter){2}))),
                 STC_PER_ROW, NULL);
    tuple->count = 0;
}

Test(resume, each_replica_gets_what_a_layer_has_stored_in_its_own_buffer) {
    stc_model *model = NULL;
    EXPECT_OK(stc_model_create(&model));
    stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH, WIDTH),
                            (stc_parameter_options){.buffer = true}, "last row");
    stc_model_add_parameter(model, STC_TYPE(STC_F32, 1, WIDTH), (stc_parameter_options){0}, "gain");
    stc_model_add_layer(model, remembering, NULL, 0, "remembering");
    stc_trainer_options options = {.replicas = 2, .optimizer = stc_adamw(0.01)};
    stc_trainer *first = NULL, *second = NULL;
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &first));
    EXPECT_OK(train_on_vectors(first, 1, 1));
    EXPECT_OK(stc_trainer_save(first, "steps", NULL));
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-1", NULL, &saved));
    options.resume = saved;
    EXPECT_OK(stc_trainer_create(model, vectors_of(1), &options, &second));
    stc_tensor expected[] = {own_weights(first, 0), own_weights(first, 1)};
    cr_assert_neq(stc_tensor_get(&expected[0], 0), stc_tensor_get(&expected[1], 0));
    for (int rank = 0; rank < 2; rank++) {
        stc_tensor actual = own_weights(second, rank);
        expect_close(&actual, &expected[rank], 0, "a replica's own");
    }
    stc_saved_close(saved);
    stc_trainer_destroy(second);
    stc_trainer_destroy(first);
    stc_model_destroy(model);
}

Test(resume, another_optimizer_must_be_asked_for_and_then_starts_afresh) {
    save_steps("steps", 2, 1);
    net *n = dense_net(STC_F32, 2);
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_sgd(0.5)};
    options.optimizer.momentum = 0.9;
    EXPECT_ERROR(try_resuming(n, vectors_of(1), options, &trainer), STC_INVALID,
                 "trained with adamw, not sgd");
    options.fresh_optimizer = true;
    trainer = resumed(n, vectors_of(1), options);

    for (int i = 0; i < 2; i++)
        n->weights[i] = trainer_weights(trainer, i);
    options.first_step = 3;
    stc_trainer *fresh = net_trainer(n, vectors_of(1), options);
    expect_same_steps(trainer, fresh, vectors_of, 3, 4);
    stc_trainer_destroy(fresh);
    stc_trainer_destroy(trainer);
}

Test(resume, a_trainer_that_only_evaluates_takes_the_weights) {
    stc_trainer *trained = small_trainer(NULL);
    EXPECT_OK(train_on_vectors(trained, 1, 2));
    EXPECT_OK(stc_trainer_save(trained, "steps", NULL));
    stc_trainer *evaluator = resumed(dense_net(STC_F32, 2), vectors_of(1),
                                     (stc_trainer_options){.purpose = STC_EVALUATE});
    stc_result one, other;
    EXPECT_OK(stc_trainer_evaluate(evaluator, vectors_of(9), &one));
    EXPECT_OK(stc_trainer_evaluate(trained, vectors_of(9), &other));
    cr_assert_eq(one.loss, other.loss);
    stc_trainer_destroy(evaluator);
    stc_trainer_destroy(trained);
}

Test(resume, a_step_of_another_model_is_refused_by_name) {
    save_steps("steps", 1, 1);
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_adamw(0.01)};
    EXPECT_ERROR(try_resuming(dense_net(STC_F32, 3), vectors_of(1), options, &trainer), STC_INVALID,
                 "has no parameter 'p2'");
    EXPECT_ERROR(try_resuming(dense_net(STC_F32, 1), vectors_of(1), options, &trainer), STC_INVALID,
                 "has a parameter 'p1' that the model lacks");
    EXPECT_ERROR(try_resuming(deep_net(1), vectors_of(1), options, &trainer), STC_INVALID,
                 "has 'p0' as f32[12, 12], but the model needs f32[1000, 12]");
}

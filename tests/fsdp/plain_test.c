// Sharding changes only rounding, and when it is exact, nothing.
#include "support/grid.h"
#include "support/tangle.h"
#include "support/world.h"

// The second block is a unit with its MLP as another inside it. The rest is the root.
static net *wrapped_transformer(stc_dtype dtype) {
    net *n = transformer(dtype, 2);
    n->units_begun[1] = n->units_ended[4] = 1;
    n->units_begun[9] = n->units_begun[13] = 1;
    n->units_ended[16] = 2;
    return n;
}

Test(fsdp, every_strategy_equals_plain_however_it_is_wrapped_recomputed_or_offloaded) {
    // Neither 7 nor 2 rows divide among the replicas, and 2 leave some with none.
    stc_batch batches[] = {token_batch(7, 3, 1), token_batch(2, 3, 2)};
    for (int variant = 0; variant < STRATEGIES * 4 * 3; variant = grid_next(variant)) {
        stc_trainer_options options = {
            .ranks = 1 + variant % 7 % 2,
            .replicas = 2 + variant % 5 % 3,
            .recompute = variant % 3 ? STC_RECOMPUTE_NEVER : STC_RECOMPUTE_ALWAYS,
            .offload = variant / 16 == 1 ? ALL_OFFLOADS : 0,
            .scheduler = scheduler_number(variant % 11 % SCHEDULERS),
        };
        int wrap = variant / STRATEGIES % 4; // the fourth is by hand with no units: all is the root
        options.sharding = sharding_number(variant % STRATEGIES, options.replicas);
        options.sharding.wrap = wrap < 3 ? (stc_wrap)wrap : STC_WRAP_HAND;
        options.sharding.unit_bytes = options.sharding.bucket_bytes = 6000;
        stc_dtype dtype = variant / 16 == 2 ? STC_F64 : STC_F32;
        expect_equals_plain(wrap < 3 ? wrapped_transformer(dtype) : transformer(dtype, 2), batches,
                            2, options);
    }
}

// These have tuples, checkpoints inside their layers, and shared, frozen and unused parameters.
Test(fsdp, random_models_equal_plain_under_random_shardings) {
    for (int seed = 0; seed < 60; seed = grid_next(seed)) {
        tangle dice = {.seed = (uint64_t)seed + 1000};
        stc_trainer_options options = {.ranks = 1 + tangle_draw(&dice, 3)};
        options.replicas = 1 + tangle_draw(&dice, 4);
        options.sharding = sharding_number(tangle_draw(&dice, STRATEGIES), options.replicas);
        options.sharding.exact = tangle_draw(&dice, 4) == 0;
        options.sharding.wrap = tangle_draw(&dice, 3);
        options.sharding.backward_prefetch = tangle_draw(&dice, 3);
        options.sharding.prefetch_limit = tangle_draw(&dice, 4);
        options.offload = tangle_draw(&dice, ALL_OFFLOADS + 1);
        options.scheduler = scheduler_number(tangle_draw(&dice, SCHEDULERS));
        options.recompute = STC_RECOMPUTE_NEVER + tangle_draw(&dice, 4);
        stc_batch batches[] = {vector_batch(STC_F64, 1 + tangle_draw(&dice, 9), 1),
                               vector_batch(STC_F64, 3, 2)};
        expect_equals_plain(tangled_net(STC_F64, seed), batches, 2, options);
    }
}

// Its parameters are several blocks long, so shards and pieces cut through them.
static net *wide_net(void) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < 3; i++) {
        net_add_layer(n, mlp, net_add_parameter(n, 431, WIDTH));
        net_add_parameter(n, 431, WIDTH);
    }
    net_add_layer(n, mlp, 0); // tied
    net_add_layer(n, fit_y, 0);
    n->options[3].frozen = true;
    return n;
}

static const stc_tensor *train(const net *n, stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.optimizer.clip = 0.01;
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 11, 0), options);
    stc_tensor *ending = lasting(NET_PARAMETERS * sizeof *ending);
    ending[n->parameter_count] = lasting_tensor(STC_TYPE(STC_F64, 3, 2));
    for (int64_t step = 0; step < 3; step++) {
        stc_result result;
        EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 11, (uint64_t)step), &result));
        stc_tensor_set(&ending[n->parameter_count], 2 * step, result.loss);
        stc_tensor_set(&ending[n->parameter_count], 2 * step + 1, result.gradient_norm);
    }
    for (int i = 0; i < n->parameter_count; i++)
        ending[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return ending;
}

static void expect_same_ending(const net *n, const stc_tensor *actual, const stc_tensor *expected) {
    for (int i = 0; i <= n->parameter_count; i++)
        expect_close(&actual[i], &expected[i], 0,
                     i < n->parameter_count ? "a weight" : "the losses and norms");
}

Test(fsdp, parameters_that_span_several_shards_equal_plain) {
    stc_batch batches[] = {vector_batch(STC_F32, 5, 1), vector_batch(STC_F32, 5, 2)};
    for (int variant = 0; variant < 2 * STRATEGIES; variant++) {
        stc_trainer_options options = {
            .ranks = 2, .replicas = 4, .sharding = sharding_number(variant / 2, 4)};
        options.sharding.exact = variant % 2;
        expect_equals_plain(wide_net(), batches, 2, options);
    }
}

Test(exact, every_mesh_of_up_to_8_ranks_and_every_strategy_gives_the_same_bits) {
    const net *n = wide_net();
    const stc_tensor *expected =
        train(n, (stc_trainer_options){.ranks = 1, .sharding.exact = true});
    for (int ranks = 1; ranks <= 6; ranks++) {
        for (int variant = 0; variant < 8 / ranks * STRATEGIES; variant = grid_next(variant)) {
            stc_trainer_options options = {.ranks = ranks,
                                           .replicas = 1 + variant / STRATEGIES,
                                           .scheduler = scheduler_number(variant % 3),
                                           .offload = variant % 7};
            options.sharding = sharding_number(variant % STRATEGIES, options.replicas);
            options.sharding.exact = true;
            expect_same_ending(n, train(n, options), expected);
        }
    }
}

Test(exact, without_it_the_pipeline_still_changes_no_bit) {
    const net *n = wide_net();
    for (int index = 0; index < STRATEGIES; index = grid_next(index)) {
        stc_trainer_options options = {.ranks = 1, .replicas = index < 3 ? 3 : 4};
        options.sharding = sharding_number(index, options.replicas);
        const stc_tensor *expected = train(n, options);
        for (options.ranks = 2; options.ranks <= 3; options.ranks++) {
            options.scheduler = scheduler_number(options.ranks % 2 * 3);
            expect_same_ending(n, train(n, options), expected);
        }
    }
}

static stc_batch rows_of(stc_batch batch, int64_t first, int64_t count) {
    stc_batch_tensor *tensors = lasting(2 * sizeof *tensors);
    for (int i = 0; i < 2; i++) {
        tensors[i] = batch.tensors[i];
        tensors[i].data = (const char *)tensors[i].data +
                          stc_type_bytes(tensors[i].type) / tensors[i].type.shape[0] * first;
        tensors[i].type.shape[0] = count;
    }
    return (stc_batch){tensors, 2};
}

// A step of 8 rows as rounds of `size`. Bit i of `synchronized` is for round i.
static stc_trainer *accumulate(const net *n, stc_batch batch, stc_trainer_options options,
                               int64_t size, int synchronized) {
    stc_trainer *trainer = net_trainer(n, rows_of(batch, 0, size), options);
    for (int64_t first = 0; first < 8; first += size)
        EXPECT_OK(stc_trainer_announce(trainer, rows_of(batch, first, size)));
    for (int64_t first = 0; first < 8; first += size, synchronized >>= 1) {
        if (first)
            EXPECT_ERROR(stc_trainer_update(trainer, NULL), STC_INVALID, "of its");
        stc_trainer_synchronize(trainer, synchronized & 1);
        EXPECT_OK(stc_trainer_backward(trainer, rows_of(batch, first, size), NULL));
    }
    return trainer;
}

Test(accumulation, two_rounds_of_4_are_one_round_of_8_to_the_bit) {
    net *n = transformer(STC_F32, 1);
    n->dropout = 0.2;
    stc_batch batch = token_batch(8, 5, 1);
    stc_trainer *trainers[2];
    stc_result results[2];
    for (int i = 0; i < 2; i++) {
        trainers[i] = accumulate(
            n, batch, (stc_trainer_options){.ranks = 2, .optimizer = stc_sgd(1)}, 8 >> i, 3);
        EXPECT_OK(stc_trainer_update(trainers[i], &results[i]));
    }
    cr_assert(results[0].loss == results[1].loss &&
              results[0].gradient_norm == results[1].gradient_norm);
    for (int i = 0; i < n->parameter_count; i++) {
        stc_tensor whole = trainer_weights(trainers[0], i),
                   halves = trainer_weights(trainers[1], i);
        expect_close(&halves, &whole, 0, "a weight");
    }
    stc_trainer_destroy(trainers[0]);
    stc_trainer_destroy(trainers[1]);
}

Test(accumulation, rounds_with_and_without_synchronization_mix_in_any_order) {
    const net *n = wrapped_transformer(STC_F32);
    stc_batch batch = token_batch(8, 3, 1);
    const outcome *plain = net_run_plain(n, n->weights, batch);
    for (int variant = 0; variant < STRATEGIES * 16; variant = grid_next(variant)) {
        stc_trainer_options options = {.ranks = 1 + variant % 5 % 2,
                                       .replicas = variant % STRATEGIES < 3 ? 2 : 4,
                                       .offload = variant % 7 % 2 * ALL_OFFLOADS,
                                       .optimizer = stc_sgd(1)};
        options.sharding = sharding_number(variant % STRATEGIES, options.replicas);
        options.sharding.wrap = STC_WRAP_HAND;
        options.sharding.backward_prefetch = variant % 3;
        stc_trainer *trainer = accumulate(n, batch, options, 2, variant / STRATEGIES);
        EXPECT_OK(stc_trainer_update(trainer, NULL));
        for (int i = 0; i < n->parameter_count; i++) {
            stc_tensor step = trainer_weights(trainer, i);
            for (int64_t e = 0; e < stc_type_elements(step.type); e++)
                stc_tensor_set(&step, e,
                               stc_tensor_get(&n->weights[i], e) - stc_tensor_get(&step, e));
            expect_close(&step, &plain->gradients[i], rounding_of(STC_F32), "a step");
        }
        stc_trainer_destroy(trainer);
    }
}

// In variant 1 the two dense layers trade weights, and the third is left out.
static void either_way(net_context *c, stc_tuple *tuple) {
    int variant = c->plain ? c->net->plain_variant : stc_graph_variant(c->graph);
    if (variant == 1 && c->argument == 2)
        return;
    c->argument = variant == 1 ? 1 - c->argument : c->argument;
    dense(c, tuple);
}

Test(fsdp, a_change_of_path_that_all_ranks_share_keeps_training) {
    for (int index = 0; index < STRATEGIES; index++) {
        net *n = dense_net(STC_F64, 3);
        for (int i = 1; i <= 3; i++)
            n->layers[i].forward = either_way;
        stc_batch batch = vector_batch(STC_F64, 4, 1);
        stc_trainer_options options = {.ranks = 1 + index % 2,
                                       .replicas = 2,
                                       .variants = 2,
                                       .sharding = sharding_number(index, 2),
                                       .optimizer = stc_adamw(0.1)};
        stc_trainer *trainer = net_trainer(n, batch, options);
        for (int step = 0; step < 3; step++) {
            stc_tensor before[3];
            for (int i = 0; i < 3; i++)
                before[i] = trainer_weights(trainer, i);
            n->plain_variant = step % 2;
            const outcome *plain = net_run_plain(n, before, batch);
            EXPECT_OK(stc_trainer_set_variant(trainer, step % 2));
            EXPECT_OK(stc_trainer_backward(trainer, batch, NULL));
            for (int i = 0; i < 3 - step % 2; i++) {
                stc_tensor gradient = trainer_gradient(trainer, i);
                expect_close(&gradient, &plain->gradients[i], rounding_of(STC_F64), "a gradient");
            }
            EXPECT_OK(stc_trainer_update(trainer, NULL));
            stc_tensor third = trainer_weights(trainer, 2);
            if (step == 1) // its momentum must not move it
                expect_close(&third, &before[2], 0, "the weight that was left out");
        }
        cr_assert(stc_trainer_updates(trainer, (stc_parameter){1}) == 3 &&
                  stc_trainer_updates(trainer, (stc_parameter){3}) == 2);
        stc_trainer_destroy(trainer);
    }
}

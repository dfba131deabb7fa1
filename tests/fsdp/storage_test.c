// Frozen weights in storage formats, against the same values in plain f32.
#include "support/world.h"

#include <math.h>

enum { FORMATS = STC_STORAGE_INT8 + 1 };

// All but every third parameter, so that layers have both kinds. The tied table is among them.
static bool is_stored(int parameter) {
    return parameter % 3 != 2;
}

static net *stored(net *n, stc_storage_format format) {
    for (int i = 0; i < n->parameter_count; i++)
        if (is_stored(i))
            n->options[i] = (stc_parameter_options){.frozen = true, .storage = format};
    return n;
}

// The same values as ordinary parameters.
static net *rounded(net *n, stc_storage_format format) {
    for (int i = 0; i < n->parameter_count; i++)
        if (is_stored(i))
            EXPECT_OK(stc_storage_round(format, n->weights[i].data,
                                        stc_type_elements(n->weights[i].type)));
    return n;
}

Test(storage, gradients_are_those_of_the_plain_model_on_the_rounded_weights) {
    stc_batch batch = token_batch(3, 5, 1);
    for (stc_storage_format format = 0; stc_storage_format_name(format); format++)
        expect_equals_plain(stored(rounded(transformer(STC_F32, 1), format), format), &batch, 1,
                            (stc_trainer_options){.ranks = 2, .optimizer = stc_sgd(0.1)});
}

static void expect_same_run(const net *actual, stc_trainer_options options, const net *expected,
                            stc_batch batch) {
    options.optimizer = stc_adamw(0.01);
    options.sharding.exact = true;
    stc_trainer *trainers[] = {net_trainer(actual, batch, options),
                               net_trainer(expected, batch,
                                           (stc_trainer_options){.ranks = 1,
                                                                 .replicas = 1,
                                                                 .optimizer = options.optimizer,
                                                                 .precision = options.precision,
                                                                 .sharding.exact = true})};
    for (int i = 0; i < expected->parameter_count; i++)
        if (is_stored(i))
            EXPECT_OK(stc_trainer_freeze(trainers[1], (stc_parameter){i + 1}, true));
    for (int step = 0; step < 2; step++) {
        stc_result results[2];
        for (int which = 0; which < 2; which++)
            EXPECT_OK(stc_trainer_step(trainers[which], batch, &results[which]));
        cr_assert(results[0].loss == results[1].loss && !results[0].skipped);
    }
    for (int i = 0; i < expected->parameter_count; i++) {
        stc_tensor weights[] = {trainer_weights(trainers[0], i), trainer_weights(trainers[1], i)};
        expect_close(&weights[0], &weights[1], 0, "a weight");
    }
    stc_trainer_destroy(trainers[0]);
    stc_trainer_destroy(trainers[1]);
}

// Rows of 3 tokens take the thin matmul, and rows of 10 the packed one.
Test(storage, no_layout_or_precision_changes_a_bit_from_the_same_values_in_f32) {
    const stc_recompute modes[] = {STC_RECOMPUTE_NEVER, STC_RECOMPUTE_ALWAYS,
                                   STC_RECOMPUTE_SELECTIVE};
    const stc_dtype precisions[] = {STC_F32, STC_BF16, STC_F16};
    for (int variant = 0; variant < 3 * STRATEGIES * FORMATS; variant++) {
        stc_storage_format format = variant % FORMATS;
        int replicas = 1 + variant / 7 % 3;
        stc_trainer_options options = {
            .ranks = 1 + variant / 4 % 2,
            .replicas = replicas,
            .scheduler = scheduler_number(variant / 2 % 3),
            .recompute = modes[variant / 8 % 3],
            .sharding = sharding_number(variant % STRATEGIES, replicas),
            .offload = variant / 3 % 3 ? 0 : ALL_OFFLOADS,
            .precision = {.parameters = precisions[variant % 3], .loss_scale = 64}};
        options.sharding.wrap = variant / 5 % 3;
        options.sharding.broadcast = variant / 11 % 2;
        expect_same_run(stored(transformer(STC_F32, 1), format), options,
                        rounded(transformer(STC_F32, 1), format),
                        token_batch(3, variant / 6 % 2 ? 3 : 10, 1));
    }
}

Test(storage, shards_and_any_range_read_as_the_rounded_values) {
    enum { ELEMENTS = HIDDEN * WIDTH, REPLICAS = 3 };
    for (stc_storage_format format = 0; stc_storage_format_name(format); format++) {
        stc_trainer *trainer = net_trainer(
            stored(deep_net(2), format), vector_batch(STC_F32, REPLICAS, 1),
            (stc_trainer_options){.replicas = REPLICAS, .sharding.strategy = STC_SHARD_FULL});
        const float *expected = rounded(deep_net(2), format)->weights[1].data;
        stc_parameter second = {2};
        float *actual = lasting(ELEMENTS * sizeof(float));
        for (int rank = 0; rank < REPLICAS; rank++)
            EXPECT_OK(stc_trainer_read_shard(
                trainer, STC_WEIGHTS, second, rank,
                actual + stc_trainer_shard(trainer, STC_WEIGHTS, second, rank).first));
        cr_expect_arr_eq(actual, expected, ELEMENTS * sizeof(float));
        const stc_shard ranges[] = {{63, 2}, {ELEMENTS - 1, 1}, {1001, 9000}, {70, 0}};
        for (const stc_shard *range = ranges; range < ranges + STC_COUNT(ranges); range++) {
            EXPECT_OK(
                stc_trainer_read(trainer, STC_WEIGHTS, second, range->first, range->count, actual));
            cr_expect_arr_eq(actual, expected + range->first, (size_t)range->count * sizeof(float));
        }
        stc_trainer_destroy(trainer);
    }
}

Test(storage, what_is_written_is_rounded_and_used_and_a_refused_write_changes_nothing) {
    enum { ELEMENTS = HIDDEN * WIDTH, SPLIT = 6400 };
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer_options options = {.replicas = 2, .sharding.strategy = STC_SHARD_GRAD_OP};
    net *other = stored(deep_net(2), STC_STORAGE_NF4);
    other->weights[1] = random_tensor(other->weights[1].type, 99);
    float *values = other->weights[1].data;
    stc_trainer *expected = net_trainer(other, batch, options);
    stc_trainer *trainer = net_trainer(stored(deep_net(2), STC_STORAGE_NF4), batch, options);
    stc_parameter second = {2};
    stc_result before, after, wanted;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &before));
    EXPECT_OK(stc_trainer_write(trainer, STC_WEIGHTS, second, 0, SPLIT, values));
    EXPECT_OK(
        stc_trainer_write(trainer, STC_WEIGHTS, second, SPLIT, ELEMENTS - SPLIT, values + SPLIT));

    EXPECT_ERROR(stc_trainer_write(trainer, STC_WEIGHTS, second, 0, 65, values + 1), STC_INVALID,
                 "parameter 'p1' is stored as nf4, so write it in whole blocks of 64");
    values[0] = 9;
    values[ELEMENTS - 1] = NAN;
    EXPECT_ERROR(stc_trainer_write(trainer, STC_WEIGHTS, second, 0, ELEMENTS, values),
                 STC_NOT_FINITE, "parameter 'p1': a value that is not finite");
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &after));
    EXPECT_OK(stc_trainer_evaluate(expected, batch, &wanted));
    cr_expect(after.loss == wanted.loss && after.loss != before.loss);
    stc_trainer_destroy(trainer);
    stc_trainer_destroy(expected);

    trainer = NULL;
    EXPECT_ERROR(net_try_trainer(other, batch, options, &trainer), STC_NOT_FINITE,
                 "parameter 'p1': a value that is not finite cannot be stored as nf4");
}

// As `mlp`, with one weight behind a view, and both taken long before they are read.
static void mlp_in_a_checkpoint(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value up = net_use(c, c->argument), down = net_use(c, c->argument + 1);
    up = stc_reshape(g, stc_detach(g, up), stc_value_type(g, up));
    stc_checkpoint_begin(g);
    stc_value h = stc_tanh(g, stc_linear(g, tuple->values[0], up, STC_ABSENT));
    stc_checkpoint_end(g);
    tuple->values[0] = stc_scale(g, stc_matmul(g, h, down, STC_ABSENT), 0.1);
}

// The first layer of `mlp` stays, and its first weight is trained.
static net *frozen_net(int layers, net_layer *forward, stc_storage_format format) {
    net *n = deep_net(layers);
    for (int layer = 2; layer <= layers; layer++)
        n->layers[layer].forward = forward;
    for (int i = 1; i < n->parameter_count; i++)
        n->options[i] = (stc_parameter_options){.frozen = true, .storage = format};
    return n;
}

Test(storage, views_and_checkpoints_of_a_stored_weight_give_the_plain_models_gradients) {
    net *n = frozen_net(3, mlp_in_a_checkpoint, STC_STORAGE_NF4);
    for (int i = 1; i < n->parameter_count; i++)
        EXPECT_OK(stc_storage_round(STC_STORAGE_NF4, n->weights[i].data,
                                    stc_type_elements(n->weights[i].type)));
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    expect_equals_plain(n, &batch, 1, (stc_trainer_options){.optimizer = stc_sgd(0.1)});
}

static stc_rank_memory memory_of(const net *n, stc_dtype precision) {
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 1, 1),
                                       (stc_trainer_options){.ranks = 1,
                                                             .replicas = 1,
                                                             .recompute = STC_RECOMPUTE_NEVER,
                                                             .precision.parameters = precision});
    EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 1, 1), NULL));
    stc_rank_memory memory = stc_trainer_memory(trainer, 0);
    cr_expect_leq(memory.peak_bytes, memory.planned_bytes);
    stc_trainer_destroy(trainer);
    return memory;
}

Test(storage, one_more_layer_takes_its_stored_bytes_and_keeps_no_decoded_weight) {
    enum { PADDED = 2 * 12 * 1024 }; // a layer's elements, each weight's rounded up to 1,024
    const double bytes[FORMATS] = {4, 2, 2, 4.5 / 8, 8.5 / 8};
    for (int variant = 0; variant < 4 * FORMATS; variant++) {
        stc_storage_format format = variant % FORMATS;
        stc_dtype precision = variant % 2 ? STC_BF16 : STC_F32;
        net_layer *forward = variant / 2 % 2 ? mlp_in_a_checkpoint : mlp;
        stc_rank_memory less = memory_of(frozen_net(3, forward, format), precision);
        stc_rank_memory more = memory_of(frozen_net(4, forward, format), precision);
        cr_expect_eq(more.weight_bytes - less.weight_bytes, bytes[format] * PADDED);
        cr_expect(more.pack_bytes == less.pack_bytes || !format);
        cr_expect_lt(more.activation_bytes - less.activation_bytes, (int64_t)HIDDEN * WIDTH);
    }
}

Test(storage, a_frozen_f32_weight_that_is_sharded_is_gathered_in_the_layers_precision) {
    enum { PADDED = 2 * 12 * 1024, REPLICAS = 4 };
    for (stc_strategy strategy = STC_SHARD_NONE; strategy <= STC_SHARD_GRAD_OP; strategy++) {
        int64_t bytes[2];
        for (int more = 0; more < 2; more++) {
            stc_trainer *trainer = net_trainer(
                frozen_net(3 + more, mlp, STC_STORAGE_DECLARED), vector_batch(STC_F32, REPLICAS, 1),
                (stc_trainer_options){.ranks = 1,
                                      .replicas = REPLICAS,
                                      .sharding.strategy = strategy,
                                      .precision.parameters = STC_BF16});
            bytes[more] = stc_trainer_memory(trainer, 0).weight_bytes;
            stc_trainer_destroy(trainer);
        }
        cr_expect_eq((bytes[1] - bytes[0]) / PADDED,
                     strategy == STC_SHARD_NONE ? 4 : 4 / REPLICAS + 2);
    }
}

Test(storage, only_a_frozen_f32_parameter_that_is_no_buffer_may_have_a_format) {
    const struct {
        stc_dtype dtype;
        stc_parameter_options options;
        const char *refusal;
    } cases[] = {
        {STC_F32, {.storage = STC_STORAGE_NF4}, "'w' is trained, so it cannot be stored as nf4"},
        {STC_F32, {.buffer = true, .storage = STC_STORAGE_F16}, "buffer 'w' cannot be stored"},
        {STC_BF16, {.frozen = true, .storage = STC_STORAGE_INT8}, "only an f32 one can be stored"},
        {STC_F32, {.frozen = true, .storage = STC_STORAGE_INT8 + 1}, "no known storage format"},
    };
    for (int variant = 0; variant < 2 * STC_COUNT(cases); variant++) {
        stc_parameter_options options = cases[variant / 2].options;
        options.storage = variant % 2 ? options.storage : STC_STORAGE_DECLARED;
        stc_model *model = NULL;
        EXPECT_OK(stc_model_create(&model));
        stc_parameter w =
            stc_model_add_parameter(model, STC_TYPE(cases[variant / 2].dtype, 64), options, "w");
        if (variant % 2 == 0)
            stc_model_set_storage(model, w, cases[variant / 2].options.storage);
        EXPECT_ERROR(stc_model_status(model), STC_INVALID, cases[variant / 2].refusal);
        stc_model_destroy(model);
    }
}

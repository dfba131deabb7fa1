// The layout does not change the result.
#include "support/grid.h"
#include "support/samples.h"

typedef struct ending {
    stc_result results[3];
    stc_tensor weights[NET_PARAMETERS];
} ending;

static ending *train(const net *n, const stc_batch *batches, stc_trainer_options options) {
    options.optimizer = stc_adamw(0.01);
    options.optimizer.clip = 0.05;
    options.optimizer.weight_decay = 0.1;
    options.micro_batch_rows = 2;
    ending *end = lasting(sizeof *end);
    stc_trainer *trainer = net_trainer(n, batches[0], options);
    for (int step = 0; step < 3; step++)
        EXPECT_OK(stc_trainer_step(trainer, batches[step], &end->results[step]));
    for (int i = 0; i < n->parameter_count; i++)
        end->weights[i] = trainer_weights(trainer, i);
    cr_assert(stc_trainer_layout(trainer).same_bits);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_same_ending(const net *n, const ending *actual, const ending *expected) {
    for (int step = 0; step < 3; step++)
        cr_assert(actual->results[step].loss == expected->results[step].loss &&
                  actual->results[step].gradient_norm == expected->results[step].gradient_norm);
    for (int i = 0; i < n->parameter_count; i++)
        expect_close(&actual->weights[i], &expected->weights[i], 0, "a weight");
}

static stc_trainer_options layout_number(int variant) {
    return (stc_trainer_options){
        .ranks = 1 + variant % 4,
        .scheduler = scheduler_number(variant % SCHEDULERS),
        .recompute = STC_RECOMPUTE_NEVER + variant % 3,
        .threads = 1 + variant % 5 % 3,
    };
}

Test(same_bits, with_dropout_tied_weights_and_clipping_under_every_layout) {
    net *n = transformer(STC_F32, 3);
    n->dropout = 0.2;
    stc_batch batches[] = {token_batch(9, 7, 1), token_batch(9, 7, 2), token_batch(3, 5, 3)};
    const ending *expected = train(n, batches, (stc_trainer_options){.ranks = 1});
    cr_assert_gt(expected->results[0].gradient_norm, 0.05, "nothing was clipped");
    for (int variant = 0; variant < 6 * SCHEDULERS; variant = grid_next(variant))
        expect_same_ending(n, train(n, batches, layout_number(variant)), expected);
    stc_trainer_options by_hand = {.layers_per_stage = (int[]){1, 6, 1}, .stage_count = 3};
    expect_same_ending(n, train(n, batches, by_hand), expected);
    cr_assert_neq(train(n, batches, (stc_trainer_options){.seed = 1})->results[0].loss,
                  expected->results[0].loss);
}

// The table takes its gradient in W. A bias that is made from the layer's input takes it in I.
static void attend_with_biases(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = tuple->values[0];
    const int64_t rows = stc_value_type(g, x).shape[0], tokens = stc_value_type(g, x).shape[1];
    stc_attention_options options = {2, .dropout = c->net->dropout, .soft_cap = 3, .window = 4};
    stc_attention_bias table = {.by_distance = net_use(c, c->argument)};
    stc_attention_bias own = {.scores = stc_reshape(g, stc_slice(g, x, 2, 0, tokens),
                                                    STC_TYPE(STC_F32, rows, 1, tokens, tokens))};
    stc_value y = stc_biased_attention(g, x, x, x, table, (stc_attention_rows){0}, options);
    y = stc_biased_attention(g, y, x, x, own, (stc_attention_rows){0}, options);
    tuple->values[0] = stc_add(g, x, y);
}

Test(same_bits, with_biases_of_attention_under_every_layout) {
    net *n = transformer(STC_F32, 2);
    net_layer *head = n->layers[--n->layer_count].forward;
    int gain = n->layers[n->layer_count].argument, table = net_add_parameter(n, 5, 2);
    net_add_layer(n, attend_with_biases, table);
    net_add_layer(n, attend_with_biases, table);
    net_add_layer(n, head, gain);
    stc_batch batches[] = {token_batch(9, 7, 1), token_batch(9, 7, 2), token_batch(3, 5, 3)};
    expect_equals_plain(n, batches, 3, (stc_trainer_options){.ranks = 2});
    n->dropout = 0.2;
    const ending *expected = train(n, batches, (stc_trainer_options){.ranks = 1});
    for (int variant = 0; variant < 3 * SCHEDULERS; variant = grid_next(variant))
        expect_same_ending(n, train(n, batches, layout_number(variant)), expected);
}

Test(same_bits, for_random_models_with_skips_and_many_ties) {
    stc_batch batches[] = {vector_batch(STC_F32, 7, 1), vector_batch(STC_F32, 7, 2),
                           vector_batch(STC_F32, 2, 3)};
    for (int seed = 0; seed < 72; seed = grid_next(seed)) {
        net *n = tangled_net(STC_F32, seed);
        n->dropout = 0.2;
        expect_same_ending(n, train(n, batches, layout_number(seed)),
                           train(n, batches, (stc_trainer_options){.ranks = 1}));
    }
}

Test(same_bits, when_a_memory_limit_takes_the_prepacked_weights_away) {
    net *n = transformer(STC_F32, 2);
    stc_batch batches[] = {token_batch(32, 7, 1), token_batch(32, 7, 2), token_batch(32, 7, 3)};
    stc_trainer_options options = {.ranks = 1, .micro_batch_rows = 2, .optimizer = stc_adamw(1)};
    options.recompute = STC_RECOMPUTE_NEVER; // or a recomputed layer would make the room
    stc_trainer *roomy = net_trainer(n, batches[0], options);
    options.memory_limit = stc_trainer_memory(roomy, 0).planned_bytes - 1;
    stc_trainer *tight = net_trainer(n, batches[0], options);
    cr_assert(stc_trainer_memory(roomy, 0).pack_bytes > 0 &&
              stc_trainer_memory(tight, 0).pack_bytes == 0);
    const ending *unpacked = train(n, batches, options);
    for (int variant = 0; variant < 2 * SCHEDULERS; variant = grid_next(variant)) {
        stc_trainer_options layout = layout_number(variant);
        layout.ranks = 1 + variant % 2;
        expect_same_ending(n, train(n, batches, layout), unpacked);
    }
    stc_trainer_destroy(roomy);
    stc_trainer_destroy(tight);
}

// Permutations, gathers, scatters, constants and batched matmuls under a trainer.
#include "support/moving_net.h"

Test(indexing, a_pipeline_of_replicas_learns_what_the_plain_model_does) {
    stc_batch batches[] = {vector_batch(STC_F32, 9, 1), vector_batch(STC_F32, 5, 2)};
    expect_equals_plain(moving_net(), batches, 2,
                        (stc_trainer_options){.ranks = 2,
                                              .replicas = 2,
                                              .micro_batch_rows = 2,
                                              .scheduler = stc_scheduler_find("zb1p")});
}

static const stc_tensor *train(const net *n, stc_trainer_options options, stc_dtype dtype) {
    options.optimizer = stc_adamw(0.01);
    options.micro_batch_rows = 2;
    options.sharding.exact = true;
    options.precision.parameters = dtype;
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 9, 1), options);
    for (uint64_t step = 1; step <= 2; step++)
        EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 9, step), NULL));
    stc_tensor *weights = lasting(MOVING_LAYERS * sizeof *weights);
    for (int i = 0; i < MOVING_LAYERS; i++)
        weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return weights;
}

Test(indexing, no_bit_depends_on_the_layout_or_on_what_is_recomputed) {
    const stc_trainer_options *layouts[] = {
        &(stc_trainer_options){.ranks = 3, .scheduler = stc_scheduler_find("zb1p"), .threads = 2},
        &(stc_trainer_options){.ranks = 2, .recompute = STC_RECOMPUTE_SELECTIVE},
        &(stc_trainer_options){.ranks = 2, .replicas = 2, .recompute = STC_RECOMPUTE_ALWAYS},
        &(stc_trainer_options){
            .ranks = 1, .context_parallel = 2, .recompute = STC_RECOMPUTE_SELECTIVE},
        &(stc_trainer_options){.ranks = 2, .tensor_parallel = 2},
    };
    net *n = moving_net();
    n->dropout = 0.2;
    n->options[0].placement = (stc_parameter_placement){.mesh_axis = STC_AXIS_TP};
    for (int narrow = 0; narrow < 2; narrow++) {
        stc_dtype dtype = narrow ? STC_BF16 : STC_F32;
        const stc_tensor *expected = train(n, (stc_trainer_options){.ranks = 1}, dtype);
        for (int layout = 0; layout < STC_COUNT(layouts); layout++) {
            const stc_tensor *actual = train(n, *layouts[layout], dtype);
            for (int i = 0; i < MOVING_LAYERS; i++)
                expect_close(&actual[i], &expected[i], 0, "a weight");
        }
    }
}

// The first layer's x takes no gradient, which spares it one matmul by the weights.
Test(indexing, batched_matmuls_count_as_model_flops) {
    enum { ROWS = 6, T = MOVING_TOKENS, C = MOVING_CHANNELS };
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    stc_trainer *trainer =
        net_trainer(moving_net(), batch, (stc_trainer_options){.micro_batch_rows = 2});
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    double by_weights = 2 * ROWS * T * C * C, by_tokens = 2 * 2 * ROWS * T * T * C;
    cr_assert_eq(result.model_flops, 3 * MOVING_LAYERS * (by_weights + by_tokens) - by_weights);
    stc_trainer_destroy(trainer);
}

// ---- Mistakes that are found before anything runs ----

static stc_status try_layer(net_layer *layer, int argument, stc_batch batch, int64_t rows) {
    net *n = net_create(STC_F32);
    net_add_layer(n, layer, argument);
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.micro_batch_rows = rows};
    stc_status status = net_try_trainer(n, batch, options, &trainer);
    if (!status)
        status = stc_trainer_evaluate(trainer, batch, NULL);
    stc_trainer_destroy(trainer);
    return status;
}

static void drop_after_swapping(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value x = stc_reshape(g, net_input(c, "x"), STC_TYPE(STC_F32, -1, 2, WIDTH / 2));
    x = stc_dropout(g, stc_transpose(g, x, c->argument, 1), 0.5);
    net_loss(c, "sum", stc_sum(g, x), STC_PER_ROW, NULL);
}

Test(indexing, dropout_is_refused_once_a_permutation_has_moved_the_rows_from_axis_0) {
    for (int rows = 1; rows <= 2; rows++) {
        stc_batch batch = vector_batch(STC_F32, 4, 1);
        EXPECT_ERROR(try_layer(drop_after_swapping, 0, batch, rows), STC_INVALID,
                     "the first axis of dropout's input must run over the batch's rows");
        EXPECT_OK(try_layer(drop_after_swapping, 2, batch, rows));
    }
}

// Of a row's four indices, only the first and the third are read.
static void pick(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value at = stc_transpose(g, net_input(c, "at"), 1, 2);
    int64_t rows = stc_value_type(g, at).shape[0];
    at = stc_slice(g, stc_broadcast_to(g, at, STC_TYPE(STC_I32, 3, rows, 2, 2)), 2, 0, 1);
    stc_value x = stc_fill(g, STC_TYPE(STC_F32, 3, rows, 1, 5), 1);
    x = c->argument ? stc_scatter_add(g, x, -1, at, x) : stc_gather(g, x, -1, at);
    net_loss(c, "sum", stc_sum(g, x), STC_PER_ROW, NULL);
}

Test(indexing, a_batch_with_an_index_outside_the_axis_is_refused) {
    int32_t at[2][4] = {{0, 9, 4, 9}, {1, -1, 2, 9}};
    stc_batch batch = {&(stc_batch_tensor){"at", STC_TYPE(STC_I32, 2, 2, 2), at, 0}, 1};
    EXPECT_OK(try_layer(pick, 0, batch, 2));
    at[1][2] = 5;
    EXPECT_ERROR(try_layer(pick, 0, batch, 2), STC_INVALID,
                 "'at'[1][1][0] is 5, outside 0 to 4, which is what gather takes");
    EXPECT_ERROR(try_layer(pick, 1, batch, 2), STC_INVALID, "which is what scatter_add takes");
}

static void pick_by_constant(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_graph *g = c->graph;
    stc_value at = stc_constant(g, STC_TYPE(STC_I64, 1, 2), (int64_t[]){0, c->argument});
    net_loss(c, "sum", stc_sum(g, stc_gather(g, net_input(c, "x"), 1, at)), STC_PER_ROW, NULL);
}

Test(indexing, so_is_a_model_that_has_one_in_a_constant) {
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    EXPECT_OK(try_layer(pick_by_constant, WIDTH - 1, batch, 1));
    EXPECT_ERROR(try_layer(pick_by_constant, WIDTH, batch, 1), STC_INVALID,
                 "gather is given the index 12 by element 1 of a constant, but takes only 0 to 11");
}

// A pipeline equals the plain model: in its loss, in every gradient and in every weight.
#include "support/grid.h"
#include "support/samples.h"
#include "support/tangle.h"

Test(plain, a_transformer_with_tied_weights_under_every_layout) {
    // With 3 rows there are fewer micro-batches than 4 ranks have stages.
    stc_batch batches[] = {token_batch(5, 4, 1), token_batch(3, 4, 2)};
    for (int variant = 0; variant < 6 * SCHEDULERS; variant = grid_next(variant)) {
        stc_trainer_options options = {
            .ranks = 1 + variant % 4,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = STC_RECOMPUTE_NEVER + variant % 3,
        };
        expect_equals_plain(transformer(variant % 5 ? STC_F32 : STC_F64, 3), batches, 2, options);
    }
}

Test(plain, uneven_micro_batches_and_lengths_that_change_from_step_to_step) {
    stc_batch batches[] = {token_batch(8, 5, 1), token_batch(1, 9, 2), token_batch(7, 3, 3),
                           token_batch(8, 12, 4), token_batch(8, 5, 5)};
    for (int index = 0; index < SCHEDULERS; index++)
        expect_equals_plain(transformer(STC_F64, 1), batches, STC_COUNT(batches),
                            (stc_trainer_options){.ranks = 2,
                                                  .micro_batch_rows = 3,
                                                  .scheduler = scheduler_number(index)});
}

Test(plain, a_micro_batch_with_no_target_counts_for_nothing) {
    stc_batch batch = token_batch(3, 4, 1);
    for (int i = 4; i < 8; i++)
        ((int64_t *)batch.tensors[1].data)[i] = STC_IGNORE;
    expect_equals_plain(transformer(STC_F32, 1), &batch, 1, (stc_trainer_options){.ranks = 2});
}

static void squash(net_context *c, stc_tuple *tuple) {
    tuple->values[0] = stc_silu(c->graph, tuple->values[0]);
}

Test(plain, stages_that_are_frozen_or_have_no_parameters_and_a_parameter_that_is_unused) {
    stc_batch batches[] = {vector_batch(STC_F32, 4, 1), vector_batch(STC_F32, 4, 2)};
    for (int frozen = 0; frozen < 2; frozen++) {
        net *n = net_create(STC_F32);
        net_add_layer(n, read_x, 0);
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, squash, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, fit_y, 0);
        n->options[frozen].frozen = true;
        expect_equals_plain(n, batches, 2,
                            (stc_trainer_options){.layers_per_stage = (int[]){2, 1, 2},
                                                  .stage_count = 3,
                                                  .optimizer.weight_decay = 0.1,
                                                  .recompute = STC_RECOMPUTE_ALWAYS});
    }
}

static void three_losses(net_context *c, stc_tuple *tuple) {
    stc_value weight = net_use(c, c->argument);
    net_loss(c, "rows", stc_sum(c->graph, stc_sigmoid(c->graph, tuple->values[0])), STC_PER_ROW,
             NULL);
    net_loss(c, "penalty", stc_sum(c->graph, stc_multiply(c->graph, weight, weight)), STC_PER_STEP,
             NULL);
}

Test(plain, each_loss_term_has_its_own_divisor_and_a_penalty_counts_once) {
    net *n = net_create(STC_F64);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < 2; i++) {
        net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
        net_add_layer(n, three_losses, i);
    }
    net_add_layer(n, fit_y, 0);
    stc_batch batch = vector_batch(STC_F64, 5, 1);
    expect_equals_plain(n, &batch, 1, (stc_trainer_options){.ranks = 3, .micro_batch_rows = 2});
}

static void leave_extras(net_context *c, stc_tuple *tuple) {
    stc_value x = tuple->values[0];
    *tuple =
        (stc_tuple){5,
                    {x, stc_range(c->graph, WIDTH), stc_fill(c->graph, STC_TYPE(STC_F64, WIDTH), 2),
                     stc_gelu(c->graph, x), STC_ABSENT}};
}

// It ignores the fourth value.
static void use_extras(net_context *c, stc_tuple *tuple) {
    stc_value weight = stc_embedding(c->graph, net_use(c, 0), tuple->values[1]);
    *tuple = (stc_tuple){1, {stc_matmul(c->graph, tuple->values[0], weight, tuple->values[2])}};
}

Test(plain, integers_constants_and_ignored_values_cross_boundaries) {
    net *n = net_create(STC_F64);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, leave_extras, 0);
    net_add_layer(n, squash, 0);
    net_add_layer(n, use_extras, 0);
    net_add_layer(n, fit_y, 0);
    stc_batch batch = vector_batch(STC_F64, 4, 1);
    expect_equals_plain(n, &batch, 1, (stc_trainer_options){.ranks = 6});
}

static void read_transposed(net_context *c, stc_tuple *tuple) {
    stc_value x = net_input(c, "x"); // (2, rows, WIDTH)
    stc_value sum = stc_add(c->graph, stc_slice(c->graph, x, 0, 0, 1),
                            stc_tanh(c->graph, stc_slice(c->graph, x, 0, 1, 1)));
    stc_type type = STC_TYPE(STC_F64, stc_value_type(c->graph, x).shape[1], WIDTH);
    *tuple = (stc_tuple){
        1, {stc_multiply(c->graph, stc_reshape(c->graph, sum, type), net_input(c, "gain"))}};
}

Test(plain, a_batch_may_be_split_along_any_axis_or_not_at_all) {
    net *n = net_create(STC_F64);
    net_add_layer(n, read_transposed, 0);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fit_y, 0);
    stc_batch batches[2];
    for (uint64_t step = 0; step < 2; step++) {
        stc_tensor x = random_tensor(STC_TYPE(STC_F64, 2, 5, WIDTH), step);
        stc_tensor gain = random_tensor(STC_SCALAR(STC_F64), 10 + step); // each step sees its own
        stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
        tensors[0] = (stc_batch_tensor){"x", x.type, x.data, 1};
        tensors[1] = vector_batch(STC_F64, 5, step).tensors[1];
        tensors[2] = (stc_batch_tensor){"gain", gain.type, gain.data, STC_UNSPLIT};
        batches[step] = (stc_batch){tensors, 3};
    }
    expect_equals_plain(n, batches, 2, (stc_trainer_options){.ranks = 2, .micro_batch_rows = 2});
}

Test(plain, random_models_under_random_layouts) {
    for (int seed = 0; seed < 150; seed = grid_next(seed)) {
        tangle dice = {.seed = (uint64_t)seed};
        net *n = tangled_net(STC_F64, seed);
        stc_batch batches[] = {vector_batch(STC_F64, 1 + tangle_draw(&dice, 7), 1),
                               vector_batch(STC_F64, 3, 2)};
        stc_trainer_options options = {.micro_batch_rows = 1 + tangle_draw(&dice, 3)};
        options.ranks = 1 + tangle_draw(&dice, 4);
        options.scheduler = scheduler_number(tangle_draw(&dice, SCHEDULERS));
        options.recompute = STC_RECOMPUTE_NEVER + tangle_draw(&dice, 4);
        expect_equals_plain(n, batches, 2, options);
    }
}

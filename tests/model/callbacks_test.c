// Layers that are given as plain functions, and the check of a gradient rule.
#include "support/samples.h"

#include <math.h>

// y = tanh(W x), with a count of the rows as a second output. It saves 1 - y², and reads that back.
static stc_status describe(stc_callback_call *call) {
    call->output_count = 2;
    call->outputs[1].type = STC_SCALAR(STC_I32);
    call->saved.type = call->inputs[0].type;
    return STC_OK;
}

static stc_status forward(const stc_callback_call *call) {
    int64_t rows = call->inputs[0].type.shape[0];
    for (int64_t at = 0; at < rows * WIDTH; at++) {
        double sum = 0;
        for (int k = 0; k < WIDTH; k++)
            sum += stc_tensor_get(&call->inputs[0], at / WIDTH * WIDTH + k) *
                   stc_tensor_get(&call->parameters[0], at % WIDTH * WIDTH + k);
        stc_tensor_set(&call->outputs[0], at, tanh(sum));
        stc_tensor_set(&call->saved, at, 1 - tanh(sum) * tanh(sum));
    }
    stc_tensor_set(&call->outputs[1], 0, (double)rows);
    return STC_OK;
}

static void add_to(const stc_tensor *gradient, int64_t at, double more) {
    if (gradient->data)
        stc_tensor_set(gradient, at, stc_tensor_get(gradient, at) + more);
}

// The context is a factor by which the weight's gradient is wrong.
static stc_status backward(const stc_callback_call *call) {
    for (int64_t at = 0; at < (int64_t)stc_tensor_get(&call->outputs[1], 0) * WIDTH; at++) {
        double d =
            stc_tensor_get(&call->output_gradients[0], at) * stc_tensor_get(&call->saved, at);
        for (int k = 0; k < WIDTH; k++) {
            int64_t x = at / WIDTH * WIDTH + k, w = at % WIDTH * WIDTH + k;
            add_to(&call->input_gradients[0], x, d * stc_tensor_get(&call->parameters[0], w));
            add_to(&call->parameter_gradients[0], w,
                   d * stc_tensor_get(&call->inputs[0], x) * *(const double *)call->context);
        }
    }
    return STC_OK;
}

static double factor = 1;
static stc_callbacks dense_callbacks = {describe, forward, backward, .context = &factor};

// The plain model has the built-in ops in its place.
static void dense_by_callbacks(net_context *c, stc_tuple *tuple) {
    if (c->plain) {
        dense(c, tuple);
        return;
    }
    *tuple = stc_apply_callbacks(c->graph, &dense_callbacks, (stc_tuple){1, {tuple->values[0]}},
                                 (stc_tuple){1, {net_use(c, c->argument)}});
}

Test(callbacks, they_equal_the_built_in_ops_under_every_schedule_and_recomputation) {
    net *n = dense_net(STC_F64, 4);
    n->options[2].frozen = true;
    for (int layer = 1; layer <= 4; layer++)
        n->layers[layer].forward = dense_by_callbacks;
    stc_batch batches[] = {vector_batch(STC_F64, 7, 1), vector_batch(STC_F64, 3, 2)};
    for (int index = 0; index < SCHEDULERS; index++)
        expect_equals_plain(n, batches, 2,
                            (stc_trainer_options){.ranks = 2,
                                                  .replicas = 1 + index % 2,
                                                  .micro_batch_rows = 2,
                                                  .scheduler = scheduler_number(index),
                                                  .recompute = STC_RECOMPUTE_NEVER + index % 4});
}

static void give_x(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data;
    *tuple = (stc_tuple){1, {stc_batch_input(graph, "x")}};
}

static void add_up(stc_graph *graph, const void *data, stc_tuple *tuple) {
    (void)data;
    stc_add_loss(graph, "sum", stc_sum(graph, tuple->values[0]), STC_PER_ROW, NULL);
}

static stc_status step_a_layer(stc_callbacks callbacks, stc_result *out_result) {
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    STC_TRY(stc_model_create(&model));
    callbacks.parameters[0] = stc_model_add_parameter(model, STC_TYPE(STC_F32, WIDTH, WIDTH),
                                                      (stc_parameter_options){0}, "w");
    stc_model_add_layer(model, give_x, NULL, 0, "x");
    stc_model_add_callback_layer(model, callbacks, "mine");
    stc_model_add_layer(model, add_up, NULL, 0, "sum");
    stc_status status = stc_trainer_create(
        model, batch, &(stc_trainer_options){.ranks = 3, .optimizer = stc_sgd(0)}, &trainer);
    if (!status)
        status = stc_trainer_step(trainer, batch, out_result);
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return status;
}

static stc_status give_up(const stc_callback_call *call) {
    (void)call;
    return stc_fail(STC_FAILED, "no luck");
}

Test(callbacks, a_whole_layer_trains_and_its_faults_are_named) {
    stc_result result = {0};
    EXPECT_OK(step_a_layer(dense_callbacks, &result));
    const float *x = vector_batch(STC_F32, 2, 1).tensors[0].data;
    double squares = 0; // at zero weights, every row of the gradient is the mean of x
    for (int k = 0; k < WIDTH; k++)
        squares += WIDTH * pow((x[k] + x[WIDTH + k]) / 2.0, 2);
    cr_assert_float_eq(result.gradient_norm, sqrt(squares), 1e-5);

    stc_callbacks faulty = dense_callbacks;
    faulty.backward = give_up;
    EXPECT_ERROR(step_a_layer(faulty, NULL), STC_FAILED, "backward of layer 'mine'");
    faulty.backward = NULL;
    EXPECT_ERROR(step_a_layer(faulty, NULL), STC_INVALID, "callbacks that have no backward");
    faulty.forward = NULL;
    EXPECT_ERROR(step_a_layer(faulty, NULL), STC_INVALID, "callbacks need a forward");
}

static stc_value apply_dense(stc_graph *graph, const stc_value *inputs, void *context) {
    return stc_apply_callbacks(graph, context, (stc_tuple){1, {inputs[0]}},
                               (stc_tuple){1, {inputs[1]}})
        .values[0];
}

static stc_value lose_the_gradient(stc_graph *graph, const stc_value *inputs, void *context) {
    (void)context;
    return stc_linear(graph, stc_detach(graph, inputs[0]), inputs[1], STC_ABSENT);
}

Test(check_gradient, it_passes_a_right_rule_and_names_the_input_of_one_that_is_slightly_off) {
    stc_tensor inputs[] = {random_tensor(STC_TYPE(STC_F64, 30, WIDTH), 1),
                           random_tensor(STC_TYPE(STC_F64, WIDTH, WIDTH), 2)};
    EXPECT_OK(stc_check_gradient(apply_dense, &dense_callbacks, inputs, 2));
    factor = 1.0001;
    EXPECT_ERROR(stc_check_gradient(apply_dense, &dense_callbacks, inputs, 2), STC_FAILED,
                 "of input 1 is");
    EXPECT_ERROR(stc_check_gradient(lose_the_gradient, NULL, inputs, 2), STC_FAILED,
                 "element 0 of input 0 is 0 by the rule");
    inputs[0] = random_tensor(STC_TYPE(STC_F32, 3, WIDTH), 1);
    EXPECT_ERROR(stc_check_gradient(apply_dense, &dense_callbacks, inputs, 2), STC_INVALID,
                 "the dtype f64");
}

// Its rule is wrong wherever the second input is not 0.
static stc_value lose_some_of_it(stc_graph *graph, const stc_value *inputs, void *context) {
    (void)context;
    return stc_add(graph, inputs[0], stc_multiply(graph, stc_detach(graph, inputs[0]), inputs[1]));
}

Test(check_gradient, it_finds_a_rule_that_is_wrong_in_any_one_column_of_a_large_input) {
    enum { ROWS = 256, COLUMNS = 4 };
    stc_type type = STC_TYPE(STC_F64, ROWS, COLUMNS);
    stc_tensor inputs[] = {random_tensor(type, 1), random_tensor(type, 2)};
    for (int column = 0; column < COLUMNS; column++) {
        for (int i = 0; i < ROWS * COLUMNS; i++)
            stc_tensor_set(&inputs[1], i, i % COLUMNS == column);
        EXPECT_ERROR(stc_check_gradient(lose_some_of_it, NULL, inputs, 2), STC_FAILED,
                     "of input 0 is");
    }
}

// What padding rows hold, and that nothing counts them.
#include "support/probe.h"
#include "support/samples.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

static const stc_trainer_options three_replicas = {
    .ranks = 1, .replicas = 3, .micro_batch_rows = 2};

static stc_value sum_over_replicas(stc_graph *g, stc_value x) {
    return stc_all_reduce(g, stc_mesh_group(g, STC_AXIS_DP), x, STC_SUM);
}

// Adds the count of the round's real rows to each element. With the argument 0 it takes no mask.
static void add_round_rows(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value own =
        c->argument ? stc_sum(g, stc_batch_row_mask(g)) : stc_fill(g, STC_SCALAR(STC_F32), 2);
    tuple->values[0] = stc_add(g, tuple->values[0], sum_over_replicas(g, own));
}

static void add_sum_as_loss(net_context *c, stc_tuple *tuple) {
    net_loss(c, "sum", stc_sum(c->graph, tuple->values[0]), STC_PER_ROW, NULL);
}

// `more` takes the index of its first parameter, and may be NULL.
static net *counting_net(bool masked, net_layer *more) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    if (more)
        net_add_layer(n, more, 1);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, add_round_rows, masked);
    net_add_layer(n, add_sum_as_loss, 0);
    return n;
}

Test(padding_rows, predictions_have_only_the_real_ones) {
    enum { ROWS = 9, UNTOUCHED = 77 };
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    net *n = counting_net(true, NULL);
    stc_tensor padded = lasting_tensor(STC_TYPE(STC_F32, ROWS + ROWS, WIDTH));
    stc_tensor alone = lasting_tensor(STC_TYPE(STC_F32, ROWS, WIDTH));
    for (int i = 0; i < 2 * ROWS * WIDTH; i++)
        stc_tensor_set(&padded, i, UNTOUCHED);
    stc_trainer *trainer = net_trainer(n, batch, three_replicas);
    EXPECT_OK(stc_trainer_predict(trainer, batch, &(stc_tensor){alone.type, padded.data}, 1));
    stc_trainer_destroy(trainer);
    n->layer_count = 2;
    trainer = net_trainer(n, batch, (stc_trainer_options){.ranks = 1, .purpose = STC_PREDICT});
    EXPECT_OK(stc_trainer_predict(trainer, batch, &alone, 1));
    stc_trainer_destroy(trainer);
    for (int i = 0; i < 2 * ROWS * WIDTH; i++) {
        double expected =
            i >= ROWS * WIDTH ? UNTOUCHED : stc_tensor_get(&alone, i) + (i < 6 * WIDTH ? 6 : 3);
        cr_assert_float_eq(stc_tensor_get(&padded, i), expected, 1e-5, "element %d", i);
    }
}

static void count_event(void *context, const stc_hook_event *event) {
    atomic_int *by_first_row = context;
    by_first_row[event->first_row] += event->layer == 1;
}

Test(padding_rows, hooks_and_the_models_flops_leave_them_out) {
    atomic_int events[12] = {0};
    stc_trainer_options options = three_replicas;
    options.hook = (stc_hook){count_event, events};
    stc_trainer *trainer =
        net_trainer(counting_net(true, NULL), vector_batch(STC_F32, 12, 1), options);
    stc_result short_step, full_step;
    EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 7, 1), &short_step));
    for (int row = 0; row < 12; row++)
        cr_expect_eq(events[row], row < 7 && row % 2 == 0 ? 2 : 0, "row %d", row);
    EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 12, 1), &full_step));
    cr_expect(full_step.model_flops > 0 &&
              short_step.model_flops * 12 == full_step.model_flops * 7);
    stc_trainer_destroy(trainer);
}

// ---- What they hold ----

static int32_t seen[2][3][2 * 3]; // by tensor and replica

static stc_status note_tensor(const probe *self, const stc_call *call) {
    const int32_t *gathered = call->inputs[0].data;
    if (!atomic_exchange((atomic_bool *)self->context, true))
        memcpy(seen[self->name[0] == 't'], gathered, sizeof seen[0]);
    return STC_OK;
}

// Its tensors are (3, rows), so a row's elements lie apart.
static void look_up(net_context *c, stc_tuple *tuple) {
    static atomic_bool noted[2];
    stc_graph *g = c->graph;
    stc_group *replicas = stc_mesh_group(g, STC_AXIS_DP);
    stc_value inputs[] = {net_input(c, "indices"), net_input(c, "targets")};
    stc_value logits = stc_embedding(g, net_use(c, 0), inputs[0]);
    net_loss(c, "own", stc_cross_entropy(g, logits, inputs[1]), STC_PER_TARGET, "targets");
    for (int i = 0; i < 2; i++)
        inputs[i] = apply_probe(
            g,
            (probe){.notify = note_tensor, .context = &noted[i], .name = i ? "targets" : "indices"},
            stc_all_gather(g, replicas, inputs[i], 0));
    logits = stc_embedding(g, net_use(c, 0), inputs[0]);
    net_loss(c, "all", stc_cross_entropy(g, logits, inputs[1]), STC_PER_STEP, NULL);
    stc_batch_row_mask(g);
    tuple->count = 0;
}

Test(padding_rows, hold_zeros_and_ignored_targets_along_any_axis_and_spoil_no_check_of_indices) {
    enum { I = STC_IGNORE };
    int32_t indices[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
    stc_batch_tensor tensors[] = {{"indices", STC_TYPE(STC_I32, 3, 3), indices, 1},
                                  {"targets", STC_TYPE(STC_I32, 3, 3), indices, 1}};
    stc_batch batch = {tensors, 2};
    net *n = net_create(STC_F32);
    net_add_layer(n, look_up, net_add_parameter(n, WIDTH, WIDTH));
    stc_trainer *trainer = net_trainer(n, batch, three_replicas);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    const int32_t expected[2][3][2 * 3] = {
        {{1, 2, 4, 5, 7, 8}, {3, 0, 6, 0, 9, 0}, {0}},
        {{1, 2, 4, 5, 7, 8}, {3, I, 6, I, 9, I}, {I, I, I, I, I, I}}};
    cr_expect_arr_eq(seen, expected, sizeof seen);
    indices[2][2] = WIDTH;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID,
                 "[2][2] is 12, outside 0 to 11, which is what embedding takes in layer 'layer0'");
    stc_trainer_destroy(trainer);
}

// ---- Losses and moments ----

static stc_status spoil_if_empty(const probe *self, const stc_call *call) {
    if (!self->backward && stc_tensor_get(&call->inputs[0], 0) == 0)
        stc_tensor_set(&call->outputs[0], 0, NAN);
    return STC_OK;
}

static void add_rows_as_loss(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_value rows = stc_sum(c->graph, stc_batch_row_mask(c->graph));
    net_loss(c, "rows", apply_probe(c->graph, (probe){.notify = spoil_if_empty}, rows),
             STC_PER_STEP, NULL);
}

Test(padding_rows, a_loss_that_is_not_finite_in_an_empty_micro_batch_stops_no_step) {
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer = net_trainer(counting_net(true, add_rows_as_loss), batch, three_replicas);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_expect(result.terms[0].sum == 3 && result.terms[0].count == 2);
    stc_trainer_destroy(trainer);
}

static stc_running_moments running_of(net_context *c) {
    return (stc_running_moments){net_parameter(c, 1), net_parameter(c, 2), .momentum = 1,
                                 .deferred = true};
}

// Each row has `argument` samples. Their mean is the count of real rows, and none strays from it.
static void track_rows(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value zeros = stc_fill(g, STC_TYPE(STC_F32, WIDTH), 0);
    stc_value mean = stc_add(g, zeros, stc_sum(g, stc_batch_row_mask(g)));
    stc_track_moments(g, running_of(c), mean, zeros,
                      c->argument * stc_value_type(g, tuple->values[0]).shape[0]);
}

static void normalize(net_context *c, stc_tuple *tuple) {
    stc_value gain = stc_fill(c->graph, STC_TYPE(STC_F32, WIDTH), 1);
    tuple->values[0] =
        stc_batch_norm(c->graph, tuple->values[0], gain, STC_ABSENT, running_of(c), 1e-5);
}

static net *net_with_moments(net_layer *layer, int argument) {
    net *n = counting_net(true, layer);
    n->layers[1].argument = argument;
    for (int i = 0; i < 2; i++)
        n->options[net_add_parameter(n, 0, WIDTH)].buffer = true;
    return n;
}

Test(padding_rows, running_moments_weigh_only_the_real_ones) {
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer = net_trainer(net_with_moments(track_rows, 4), batch, three_replicas);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    stc_tensor mean = trainer_weights(trainer, 1);
    cr_expect_float_eq(stc_tensor_get(&mean, 0), (2 * 2 + 1 * 1) / 3.0, 1e-6);
    stc_trainer_destroy(trainer);
}

// ---- Refusals ----

static void expect_refusal(const net *n, int64_t good_rows, int64_t bad_rows, const char *words) {
    stc_batch good = vector_batch(STC_F32, good_rows, 1), bad = vector_batch(STC_F32, bad_rows, 1);
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, bad, three_replicas, &trainer), STC_INVALID, words);
    trainer = net_trainer(n, good, three_replicas);
    EXPECT_ERROR(stc_trainer_step(trainer, bad, NULL), STC_INVALID, words);
    EXPECT_OK(stc_trainer_step(trainer, good, NULL));
    stc_trainer_destroy(trainer);
}

Test(padding_rows, are_refused_where_no_layer_has_the_mask) {
    expect_refusal(
        counting_net(false, NULL), 6, 11,
        "all 3 replicas run micro-batches of 2 rows, and a batch of 11 needs padding rows: no "
        "layer "
        "leaves them out; use stc_batch_row_mask, or make the batch's rows a multiple of 6");
    expect_refusal(counting_net(false, NULL), 12, 8, "stc_batch_row_mask");
}

Test(padding_rows, are_refused_beside_real_ones_where_moments_cannot_leave_them_out) {
    expect_refusal(net_with_moments(normalize, 0), 4, 5,
                   "batch norm in layer 'layer1' would take them in");
    expect_refusal(net_with_moments(track_rows, 1), 4, 5,
                   "the running moments of layer 'layer1' would have fewer than 2");
}

static void ask_for_replicas(net_context *c, stc_tuple *tuple) {
    int replicas = stc_group_size(stc_mesh_group(c->graph, STC_AXIS_DP));
    tuple->values[0] = stc_scale(c->graph, tuple->values[0], replicas);
}

Test(padding_rows, are_not_needed_by_layers_that_only_ask_about_the_replicas) {
    net *n = counting_net(false, NULL);
    n->layers[2].forward = ask_for_replicas;
    stc_batch batch = vector_batch(STC_F32, 3, 1);
    stc_trainer *trainer = net_trainer(n, batch, three_replicas);
    stc_trainer_record(trainer, true);
    EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
    cr_expect_eq(stc_trainer_timeline(trainer).passes[0].last_replicas, 2);
    stc_trainer_destroy(trainer);
}

static void add_round_rows_unless_training(net_context *c, stc_tuple *tuple) {
    if (stc_graph_mode(c->graph) != STC_TRAIN)
        add_round_rows(c, tuple);
}

// The trainer is set up from the layers as they are in training.
Test(padding_rows, are_left_out_of_a_collective_that_only_evaluation_has) {
    enum { REPLICAS = 8, ROWS = 2 * REPLICAS - 2 };
    stc_batch batch = vector_batch(STC_F32, ROWS, 1);
    net *n = counting_net(true, NULL);
    n->layers[2].forward = add_round_rows_unless_training;
    stc_trainer_options options = three_replicas;
    options.replicas = REPLICAS;
    stc_trainer *trainer = net_trainer(n, batch, options);
    stc_result evaluated, trained;
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &evaluated));
    EXPECT_OK(stc_trainer_step(trainer, batch, &trained));
    cr_expect_float_eq(evaluated.loss, trained.loss + ROWS * WIDTH, 1e-3);
    stc_trainer_destroy(trainer);
}

// detect_anomaly: naming the op that gave the first NaN.
#include "support/grid.h"
#include "support/world.h"
#include "train/trapped_net.h"

#include <math.h>
#include <string.h>

static const stc_trainer_options detecting = {.ranks = 2, .threads = 1, .detect_anomaly = true};

Test(anomaly, every_layout_names_the_same_op_and_keeps_its_bits) {
    for (int variant = 0; variant < 3 * SCHEDULERS; variant = grid_next(variant)) {
        int replicas = 1 + variant / 2 % 2;
        expect_traps_named((stc_trainer_options){
            .ranks = 1 + variant % 3,
            .replicas = replicas,
            .threads = 1,
            .scheduler = scheduler_number(variant % SCHEDULERS),
            .recompute = STC_RECOMPUTE_NEVER + variant % 4,
            .sharding = sharding_number(variant / 4 % STRATEGIES, replicas),
            .precision.parameters = variant % 5 == 4 ? STC_BF16 : STC_F32,
        });
    }
}

Test(anomaly, without_it_the_message_points_to_it) {
    stc_trainer *trainer = trapped_trainer((stc_trainer_options){.ranks = 1});
    stc_batch batch = with_value(trapped_batch(), "a", 0, -1);
    stc_result result;
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE,
                 "detect_anomaly (--detect-anomaly) names the op");
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
    cr_expect(isnan(result.loss));
    stc_trainer_destroy(trainer);
}

Test(anomaly, an_evaluation_and_a_prediction_name_it_too) {
    stc_trainer *trainer = trapped_trainer(detecting);
    stc_tensor output = lasting_tensor(STC_TYPE(STC_F32, TRAPPED_ROWS, WIDTH));
    stc_batch bad = with_value(trapped_batch(), "b", 6, -1);
    EXPECT_ERROR(stc_trainer_evaluate(trainer, bad, NULL), STC_NOT_FINITE,
                 "the evaluation's loss is NaN; the first NaN came from sqrt, in the forward of "
                 "layer 'layer4'");
    EXPECT_ERROR(stc_trainer_predict(trainer, bad, &output, 1), STC_NOT_FINITE,
                 "result 0 of the prediction holds a NaN; the first NaN came from sqrt, in the "
                 "forward of layer 'layer4'");
    EXPECT_OK(stc_trainer_evaluate(trainer, trapped_batch(), NULL));
    EXPECT_OK(stc_trainer_predict(trainer, trapped_batch(), &output, 1));
    stc_trainer_destroy(trainer);
}

Test(anomaly, a_step_of_several_batches_counts_on_and_outlasts_an_evaluation) {
    stc_trainer *trainer = trapped_trainer(detecting);
    stc_batch batches[] = {trapped_batch(), with_value(trapped_batch(), "b", 2, 0),
                           trapped_batch()};
    for (int i = 0; i < STC_COUNT(batches); i++)
        EXPECT_OK(stc_trainer_announce(trainer, batches[i]));
    for (int i = 0; i < STC_COUNT(batches); i++)
        EXPECT_OK(stc_trainer_backward(trainer, batches[i], NULL));
    EXPECT_OK(stc_trainer_evaluate(trainer, batches[0], NULL));
    EXPECT_ERROR(stc_trainer_update(trainer, NULL), STC_NOT_FINITE, "micro-batch 5 from row 2)");
    stc_trainer_destroy(trainer);
}

// ---- Other ways to it ----

enum { MASKS_LOG, MASKS_LOG_IN_CHECKPOINT, OVERFLOWS };

static void last_layer(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = net_input(c, "x"), weight = net_use(c, 0), zero = stc_scalar_like(g, x, 0);
    stc_value h = stc_linear(g, x, weight, STC_ABSENT);
    if (c->argument == MASKS_LOG_IN_CHECKPOINT)
        stc_checkpoint_begin(g);
    if (c->argument <= MASKS_LOG_IN_CHECKPOINT)
        h = stc_where(g, stc_greater(g, x, zero), stc_multiply(g, h, stc_log(g, x)), zero);
    if (c->argument == MASKS_LOG_IN_CHECKPOINT)
        stc_checkpoint_end(g);
    if (c->argument == OVERFLOWS)
        h = stc_exp(g, stc_scale(g, h, 1000));
    net_loss(c, "sum", stc_sum(g, h), STC_PER_ROW, NULL);
    (void)tuple;
}

static void expect_step_to_say(int way, const char *words) {
    net *n = net_create(STC_F32);
    net_add_parameter(n, WIDTH, WIDTH);
    net_add_layer(n, last_layer, way);
    stc_batch batch = vector_batch(STC_F32, 2, 1);
    stc_trainer *trainer =
        net_trainer(n, batch, (stc_trainer_options){.ranks = 1, .detect_anomaly = true});
    EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE, words);
    stc_trainer_destroy(trainer);
}

Test(anomaly, a_nan_that_the_forward_masks_is_named_if_it_spoils_a_gradient) {
    for (int way = MASKS_LOG; way <= MASKS_LOG_IN_CHECKPOINT; way++)
        expect_step_to_say(way, "the gradient norm is NaN, so the weights were left as they were; "
                                "the first NaN came from log, in the forward");
}

Test(anomaly, with_no_nan_it_names_the_first_infinity) {
    expect_step_to_say(OVERFLOWS, "the loss is infinite, so the weights were left as they were; "
                                  "the first infinity came from exp, in the forward");
}

static void large_head(net_context *c, stc_tuple *tuple) {
    stc_value losses = stc_linear_cross_entropy(c->graph, net_input(c, "x"), net_use(c, 0),
                                                STC_ABSENT, net_input(c, "targets"), 0);
    net_loss(c, "tokens", stc_sum(c->graph, losses), STC_PER_TARGET, "targets");
    (void)tuple;
}

// With so many logits, one kernel in the backward gives both the loss and its gradients.
Test(anomaly, a_large_head_goes_by_its_own_name) {
    enum { TOKENS = 513, CLASSES = 1 << 14 };
    stc_tensor x = random_tensor(STC_TYPE(STC_F32, 1, TOKENS, 2), 1);
    stc_tensor targets = random_indices(STC_TYPE(STC_I32, 1, TOKENS), CLASSES, 2);
    stc_tensor_set(&x, 0, INFINITY);
    stc_batch batch = {
        (stc_batch_tensor[]){{"x", x.type, x.data, 0}, {"targets", targets.type, targets.data, 0}},
        2};
    net *n = net_create(STC_F32);
    net_add_layer(n, large_head, net_add_parameter(n, CLASSES, 2));
    stc_trainer *trainer =
        net_trainer(n, batch, (stc_trainer_options){.ranks = 1, .detect_anomaly = true});
    EXPECT_ERROR(
        stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE,
        "NaN came from linear_cross_entropy with 'p0', in the forward of layer 'layer0' (stage 0, "
        "rank 0, micro-batch 0 from row 0), which got an infinity from the batch's tensor 'x'");
    stc_trainer_destroy(trainer);
}

Test(anomaly, f16_gradients_that_overflow_only_lower_the_scale) {
    stc_trainer_options options = detecting;
    options.precision = (stc_precision){.parameters = STC_F16, .loss_scale = 0x1p24};
    stc_trainer *trainer = trapped_trainer(options);
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, trapped_batch(), &result));
    cr_expect(result.overflowed);
    EXPECT_ERROR(stc_trainer_step(trainer, with_value(trapped_batch(), "b", 0, -1), NULL),
                 STC_NOT_FINITE, "the first NaN came from sqrt, in the forward");
    stc_trainer_destroy(trainer);
}

// ---- Parameters, on a mesh ----

// Parameter 6 is the first weight of the first MLP, which tp divides. Its last element is the last
// rank's.
static net *poisoned_transformer(void) {
    net *n = transformer(STC_F32, 2);
    for (int i = 6; i <= 7; i++)
        n->options[i].placement = (stc_parameter_placement){STC_AXIS_TP, .axis = i == 6};
    stc_tensor_set(&n->weights[6], stc_type_elements(n->weights[6].type) - 1, NAN);
    return n;
}

Test(anomaly, a_parameter_is_named_under_tp_cp_and_exact_sums) {
    for (int mesh = 0; mesh < 6; mesh = grid_next(mesh)) {
        stc_trainer_options options = detecting;
        options.tensor_parallel = 1 + (mesh % 3 == 1);
        options.context_parallel = 1 + (mesh % 3 == 2);
        options.sharding.exact = mesh / 3;
        stc_batch batch = token_batch(2, 8, 1);
        stc_trainer *trainer = net_trainer(poisoned_transformer(), batch, options);
        EXPECT_ERROR(
            stc_trainer_step(trainer, batch, NULL), STC_NOT_FINITE,
            "came from parameter 'p6', as read by matmul, in the forward of layer 'layer2'");
        stc_trainer_destroy(trainer);
    }
}

Test(anomaly, a_frozen_weight_in_16_bits_is_named) {
    net *n = trapped_net();
    n->options[1] = (stc_parameter_options){.frozen = true, .storage = STC_STORAGE_BF16};
    stc_tensor_set(&n->weights[1], 5, NAN);
    stc_trainer *trainer = net_trainer(n, trapped_batch(), detecting);
    EXPECT_ERROR(stc_trainer_step(trainer, trapped_batch(), NULL), STC_NOT_FINITE,
                 "came from parameter 'p1'");
    stc_trainer_destroy(trainer);
}

// ---- In a world ----

static stc_status hear_of_log(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank, (void)s;
    stc_status status = stc_trainer_step(trainer, *(const stc_batch *)run->context, NULL);
    if (!strstr(stc_status_message(status), "from log, in the forward of layer 'layer2' (stage 0, "
                                            "rank 1, micro-batch 3 from row 6)"))
        return status ? status : stc_fail(STC_FAILED, "the step succeeded");
    stc_status_free(status);
    return stc_trainer_step(trainer, run->batch, NULL);
}

Test(anomaly, every_process_of_a_world_gets_the_message_and_goes_on) {
    stc_batch bad = with_value(with_value(trapped_batch(), "b", 0, -1), "a", 6, -1);
    world_run run = {.net = trapped_net(),
                     .batch = trapped_batch(),
                     .options = detecting,
                     .drive = hear_of_log,
                     .context = &bad};
    run.options.replicas = run.options.stage_count = 2;
    run.options.layers_per_stage = (const int[]){3, 4};
    run.options.micro_batch_rows = 2;
    EXPECT_OK(run_world(&run, 4));
}

// Ranks of a world whose calls and shapes agree, but not their numbers.
#include "support/world.h"

#include <string.h>

TestSuite(values, .timeout = 120);

// It gives success if the call was refused in those words.
static stc_status require_refusal(stc_status status, const char *words) {
    bool refused =
        stc_status_code(status) == STC_INVALID && strstr(stc_status_message(status), words);
    stc_status outcome =
        refused ? STC_OK : stc_fail(STC_FAILED, "the call gave '%s'", stc_status_message(status));
    stc_status_free(status);
    return outcome;
}

static stc_status pass_own_batch(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)s;
    stc_batch own = rank ? *(const stc_batch *)run->context : run->batch;
    STC_TRY(require_refusal(stc_trainer_step(trainer, own, NULL), "the same whole batch"));
    STC_TRY(
        require_refusal(stc_trainer_evaluate(trainer, own, NULL), "rank 1 has \"'y' with values"));
    return stc_trainer_step(trainer, run->batch, NULL);
}

Test(values, a_batch_that_differs_in_one_number_is_refused_on_every_rank_and_the_run_goes_on) {
    stc_batch other = vector_batch(STC_F32, 4, 1);
    ((float *)other.tensors[1].data)[4 * WIDTH - 1] += 1;
    world_run run = {.net = dense_net(STC_F32, 2),
                     .batch = vector_batch(STC_F32, 4, 1),
                     .options = {.replicas = 2, .optimizer = stc_sgd(0.1)},
                     .drive = pass_own_batch,
                     .context = &other};
    EXPECT_OK(run_world(&run, 2));
}

enum {
    DROPOUT,
    SCALE,
    EPSILON,
    ACTIVATION,
    SLICE,
    CONSTANT_DATA,
    ATTENTION,
    DIVISOR,
    IN_EVALUATION,
    SETTINGS
};
static int setting;

// The argument is 1 on one rank alone.
static void configured(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    int odd = c->argument ? setting : -1;
    stc_value x = stc_dropout(g, tuple->values[0], odd == DROPOUT ? 0.2 : 0.1);
    x = stc_scale(
        g, x, odd == SCALE || (odd == IN_EVALUATION && stc_graph_mode(g) == STC_EVALUATE) ? 2 : 3);
    x = stc_rms_norm(g, x, stc_fill(g, STC_TYPE(STC_F32, WIDTH), 1), odd == EPSILON ? 1e-5 : 1e-6);
    float shifts[WIDTH] = {[WIDTH - 1] = (float)(odd == CONSTANT_DATA)};
    x = stc_add(g, x, stc_constant(g, STC_TYPE(STC_F32, WIDTH), shifts));
    x = odd == ACTIVATION ? stc_relu(g, x) : stc_gelu(g, x);
    stc_value part =
        stc_reshape(g, stc_slice(g, x, 1, odd == SLICE, 4), STC_TYPE(STC_F32, 1, 2, 2));
    part = stc_attention(g, part, part, part,
                         (stc_attention_options){.heads = 1, .causal = odd == ATTENTION});
    net_loss(c, "extra", stc_sum(g, part), odd == DIVISOR ? STC_PER_STEP : STC_PER_ROW, NULL);
}

static void configure_rank_1(int rank, const net **n, stc_trainer_options *options) {
    (void)options;
    static net other;
    if (rank == 1) {
        other = **n;
        other.layers[2].argument = 1;
        *n = &other;
    }
}

static stc_status evaluate(world_run *run, stc_trainer *trainer, int rank, spy *s) {
    (void)rank, (void)s;
    return stc_trainer_evaluate(trainer, run->batch, NULL);
}

Test(values, ops_that_differ_only_in_their_attributes_are_refused) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    net_add_layer(n, dense, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, configured, 0);
    world_run run = {.net = n,
                     .batch = vector_batch(STC_F32, 2, 1),
                     .adjust = configure_rank_1,
                     .drive = evaluate};
    for (setting = 0; setting < SETTINGS; setting++)
        EXPECT_ERROR(run_world(&run, 2), STC_INVALID,
                     setting == DIVISOR ? "rank 1 has \"loss 'extra'"
                                        : "rank 1 has \"layer 'layer2'");
    EXPECT_OK(run_world(&run, 2));
}

static const net *nudged;

static void nudge_rank_3(int rank, const net **n, stc_trainer_options *options) {
    (void)options;
    if (rank == 3)
        *n = nudged;
}

Test(values, so_are_replicas_whose_weight_sources_differ) {
    net *other = dense_net(STC_F32, 2);
    ((float *)other->weights[1].data)[WIDTH * WIDTH - 1] += 1;
    nudged = other;
    world_run run = {.net = dense_net(STC_F32, 2),
                     .batch = vector_batch(STC_F32, 4, 1),
                     .options = {.replicas = 4, .sharding.strategy = STC_SHARD_NONE},
                     .adjust = nudge_rank_3};
    EXPECT_ERROR(run_world(&run, 4), STC_INVALID, "gave rank 3 other weights than rank 0");
    run.options.sharding.broadcast = true;
    EXPECT_OK(run_world(&run, 4));
}

// Elementwise ops that broadcast, under a trainer.
#include "support/samples.h"

enum { GROUPS = 3, LAYERS = 3 };

// Each group of channels is divided by a function of its first, and gated by a weight of its own.
static void gate_groups(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_type flat = stc_value_type(g, tuple->values[0]);
    stc_value weight = net_use(c, c->argument);
    stc_value x = stc_reshape(g, stc_linear(g, tuple->values[0], weight, STC_ABSENT),
                              STC_TYPE(flat.dtype, -1, GROUPS, WIDTH / GROUPS));
    stc_value gate = stc_slice(g, stc_slice(g, weight, 0, 0, GROUPS), -1, 0, 1);
    stc_value size = stc_power(g, stc_slice(g, x, -1, 0, 1), 2);
    x = stc_divide(g, x, stc_sqrt(g, stc_add(g, stc_scalar_like(g, x, 1), size)));
    x = stc_where(g, stc_greater(g, x, gate), stc_multiply(g, stc_exp(g, gate), x),
                  stc_log_sigmoid(g, x));
    tuple->values[0] = stc_reshape(g, stc_clamp(g, x, -1, 2), flat);
}

static net *gated_net(void) {
    net *n = net_create(STC_F32);
    net_add_layer(n, read_x, 0);
    for (int i = 0; i < LAYERS; i++)
        net_add_layer(n, gate_groups, net_add_parameter(n, WIDTH, WIDTH));
    net_add_layer(n, fit_y, 0);
    return n;
}

Test(elementwise, a_pipeline_of_replicas_learns_what_the_plain_model_does) {
    stc_batch batches[] = {vector_batch(STC_F32, 9, 1), vector_batch(STC_F32, 5, 2)};
    expect_equals_plain(gated_net(), batches, 2,
                        (stc_trainer_options){.ranks = 2,
                                              .replicas = 2,
                                              .micro_batch_rows = 2,
                                              .recompute = STC_RECOMPUTE_SELECTIVE,
                                              .scheduler = stc_scheduler_find("zb1p")});
}

static stc_tensor first_weight(const net *n, stc_trainer_options options, stc_dtype dtype) {
    options.optimizer = stc_adamw(0.01);
    options.micro_batch_rows = 8;
    options.sharding.exact = true;
    options.precision = (stc_precision){dtype, .loss_scale = 1};
    stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 17, 1), options);
    for (uint64_t step = 1; step <= 3; step++)
        EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 17, step), NULL));
    stc_tensor weight = trainer_weights(trainer, 0);
    stc_trainer_destroy(trainer);
    return weight;
}

Test(elementwise, no_bit_depends_on_the_layout_or_on_what_is_recomputed) {
    const stc_dtype dtypes[] = {STC_F32, STC_BF16, STC_F16};
    const stc_trainer_options *layouts[] = {
        &(stc_trainer_options){.ranks = 3, .scheduler = stc_scheduler_find("zb1p"), .threads = 2},
        &(stc_trainer_options){.ranks = 2, .replicas = 2, .recompute = STC_RECOMPUTE_ALWAYS},
        &(stc_trainer_options){
            .ranks = 1, .context_parallel = 2, .recompute = STC_RECOMPUTE_SELECTIVE},
        &(stc_trainer_options){.ranks = 1, .tensor_parallel = 2},
    };
    net *n = gated_net();
    n->options[0].placement = (stc_parameter_placement){.mesh_axis = STC_AXIS_TP};
    for (int i = 0; i < STC_COUNT(dtypes); i++) {
        stc_tensor expected = first_weight(n, (stc_trainer_options){.ranks = 1}, dtypes[i]);
        for (int layout = 0; layout < STC_COUNT(layouts); layout++) {
            stc_tensor actual = first_weight(n, *layouts[layout], dtypes[i]);
            expect_close(&actual, &expected, 0, "the first weight");
        }
    }
}

// With one row, a row that is still to be broadcast has the batch's shape by chance.
static void drop_a_row(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = tuple->values[0], row = stc_fill(g, STC_TYPE(STC_F32, 1, WIDTH), 1);
    row = c->argument ? stc_broadcast_to(g, row, stc_value_type(g, x)) : row;
    tuple->values[0] = stc_maximum(g, x, stc_dropout(g, row, 0.5));
}

Test(elementwise, dropout_takes_a_row_only_once_it_is_broadcast_over_the_batch) {
    for (int broadcasts = 0; broadcasts < 2; broadcasts++) {
        net *n = gated_net();
        n->layers[2].forward = drop_a_row;
        n->layers[2].argument = broadcasts;
        n->options[1].frozen = true;
        stc_trainer *trainer = NULL;
        stc_status status = net_try_trainer(n, vector_batch(STC_F32, 4, 1),
                                            (stc_trainer_options){.micro_batch_rows = 1}, &trainer);
        if (broadcasts)
            EXPECT_OK(status);
        else
            EXPECT_ERROR(status, STC_INVALID, "must run over the batch's rows");
        stc_trainer_destroy(trainer);
    }
}

// Convolutions, pools and batch norm as a trainer plans and replays them on a GPU.
#include "train/gpu/run.h"

enum { CHANNELS = 5 };
enum { FILTER, ENLARGE, GAIN, MEAN, VARIANCE, PARAMETERS };

static stc_value use_as(net_context *c, int parameter, stc_type type) {
    return stc_reshape(c->graph, net_use(c, parameter), type);
}

static void shrink(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value x = net_input(c, "x");
    x = stc_reshape(g, x, STC_TYPE(STC_F32, stc_value_type(g, x).shape[0], 1, WIDTH, 1));
    x = stc_convolution(g, x, use_as(c, FILTER, STC_TYPE(STC_F32, CHANNELS, 2, 3, 1)), STC_ABSENT,
                        (stc_window){.padding = {1, 1}});
    stc_running_moments running = {net_parameter(c, MEAN), net_parameter(c, VARIANCE),
                                   .deferred = true};
    x = stc_batch_norm(g, x, net_use(c, GAIN), STC_ABSENT, running, 1e-3);
    *tuple = (stc_tuple){1, {stc_max_pool(g, x, (stc_window){.size = {2, 2}})}};
}

static void enlarge(net_context *c, stc_tuple *tuple) {
    stc_graph *g = c->graph;
    stc_value weight = use_as(c, ENLARGE, STC_TYPE(STC_F32, CHANNELS, 2, 3, 1));
    stc_value y = stc_transposed_convolution(g, tuple->values[0], weight, STC_ABSENT,
                                             (stc_window){.stride = {2, 2}});
    y = stc_average_pool(g, y, (stc_window){.size = {2, 2}});
    net_loss(c, "size", stc_sum(g, stc_multiply(g, y, y)), STC_PER_ROW, NULL);
}

Test(gpu_images, weights_and_running_moments_come_out_as_on_the_cpu) {
    net *n = net_create(STC_F32);
    net_add_layer(n, shrink, 0);
    net_add_layer(n, enlarge, 0);
    for (int i = 0; i < PARAMETERS; i++)
        n->options[net_add_parameter(n, i < GAIN ? 6 : 0, CHANNELS)].buffer = i >= MEAN;
    stc_tensor weights[2][PARAMETERS];
    standin_reset((standin_options){.seed = 1});
    for (int gpu = 0; gpu < 2; gpu++) {
        stc_trainer *trainer = net_trainer(n, vector_batch(STC_F32, 5, 1),
                                           (stc_trainer_options){
                                               .ranks = 2,
                                               .micro_batch_rows = 2,
                                               .scheduler = stc_scheduler_find("zb1p"),
                                               .optimizer = stc_sgd(0.1),
                                               .device = gpu ? STC_CUDA : STC_CPU,
                                           });
        for (uint64_t step = 1; step <= RUN_STEPS; step++)
            EXPECT_OK(stc_trainer_step(trainer, vector_batch(STC_F32, 5, step), NULL));
        for (int i = 0; i < PARAMETERS; i++)
            weights[gpu][i] = trainer_weights(trainer, i);
        stc_trainer_destroy(trainer);
    }
    cr_assert_null(standin_violation());
    for (int i = 0; i < PARAMETERS; i++)
        expect_close(&weights[1][i], &weights[0][i], rounding_of(STC_F32), "a parameter");
}

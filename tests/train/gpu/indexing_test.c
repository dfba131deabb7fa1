// Permutations, gathers, scatters, constants and batched matmuls as a trainer replays them on a
// GPU.
#include "train/gpu/run.h"

#include "planner/plan.h"
#include "support/moving_net.h"

Test(gpu_indexing, weights_come_out_as_on_the_cpu) {
    net *n = moving_net();
    n->dropout = 0.2;
    stc_tensor weights[2][MOVING_LAYERS];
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
        for (int i = 0; i < MOVING_LAYERS; i++)
            weights[gpu][i] = trainer_weights(trainer, i);
        stc_trainer_destroy(trainer);
    }
    cr_assert_null(standin_violation());
    for (int i = 0; i < MOVING_LAYERS; i++)
        expect_close(&weights[1][i], &weights[0][i], rounding_of(STC_F32), "a weight");
}

// The argument is how many numbers the constant has: 0, 1, 2, ...
static void sum_a_constant(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    stc_tensor numbers = lasting_tensor(STC_TYPE(STC_F32, c->argument));
    for (int i = 0; i < c->argument; i++)
        stc_tensor_set(&numbers, i, i);
    stc_value constant = stc_constant(c->graph, numbers.type, numbers.data);
    net_loss(c, "sum", stc_sum(c->graph, constant), STC_PER_STEP, NULL);
}

// Gives the bytes that the plan has for its graphs.
static int64_t evaluate_constant(int count) {
    net *n = net_create(STC_F32);
    net_add_layer(n, sum_a_constant, count);
    stc_batch batch = vector_batch(STC_F32, 1, 1);
    stc_trainer *trainer =
        net_trainer(n, batch, (stc_trainer_options){.purpose = STC_EVALUATE, .device = STC_CUDA});
    for (int run = 0; run < 2; run++) {
        stc_result result;
        EXPECT_OK(stc_trainer_evaluate(trainer, batch, &result));
        cr_assert_eq(result.loss, count * (count - 1.0) / 2);
    }
    int64_t bytes = stc_trainer_memory(trainer, 0).graph_bytes;
    stc_trainer_destroy(trainer);
    return bytes;
}

Test(gpu_indexing, a_constant_of_several_kernels_is_replayed_and_they_are_in_the_plan) {
    standin_reset((standin_options){.seed = 1});
    cr_assert_eq(evaluate_constant(4500) - evaluate_constant(500),
                 stc_capture_bytes((stc_captures){.steps = 4}));
    cr_assert_null(standin_violation());
}

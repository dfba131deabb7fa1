// detect_anomaly, where the host must fetch each value from the GPU while transfers are in flight.
#include "train/gpu/run.h"
#include "train/trapped_net.h"

TestSuite(gpu_anomaly, .timeout = 500);

Test(gpu_anomaly, the_same_ops_are_named_and_the_bits_stay) {
    for (int variant = 0; variant < 2; variant++)
        expect_traps_named((stc_trainer_options){
            .device = STC_CUDA,
            .ranks = 2,
            .replicas = 1 + variant,
            .sharding.strategy = variant ? STC_SHARD_FULL : STC_SHARD_NONE,
            .recompute = variant ? STC_RECOMPUTE_ALWAYS : STC_RECOMPUTE_NEVER,
            .offload = variant ? 0 : STC_OFFLOAD_ACTIVATIONS,
        });
}

static void sum_logs(net_context *c, stc_tuple *tuple) {
    (void)tuple;
    net_loss(c, "logs", stc_sum(c->graph, stc_log(c->graph, net_input(c, "x"))), STC_PER_ROW, NULL);
}

Test(gpu_anomaly, a_value_is_seen_to_its_end_when_it_comes_in_pieces) {
    stc_tensor x = lasting_tensor(STC_TYPE(STC_F32, 1, (1 << 18) + 1));
    stc_tensor_set(&x, 1 << 18, -1);
    stc_batch batch = {&(stc_batch_tensor){"x", x.type, x.data, 0}, 1};
    net *n = net_create(STC_F32);
    net_add_layer(n, sum_logs, 0);
    stc_trainer *trainer = net_trainer(
        n, batch,
        (stc_trainer_options){
            .purpose = STC_EVALUATE, .device = STC_CUDA, .ranks = 1, .detect_anomaly = true});
    EXPECT_ERROR(stc_trainer_evaluate(trainer, batch, NULL), STC_NOT_FINITE,
                 "the first NaN came from log,");
    stc_trainer_destroy(trainer);
}

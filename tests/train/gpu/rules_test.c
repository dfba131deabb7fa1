// Optimizers that are written as rules, on the stand-ins.
#include "optim/rules.h"
#include "train/gpu/run.h"

// With `first` 2 and 3 the tied embedding has blend and Muon.
static run mixed_run(stc_device_kind device, bool apart, int first) {
    run r = sharded_run(device, apart);
    net *n = lasting(sizeof *n);
    *n = *r.net;
    mix_optimizers(n, first, &r.options);
    r.net = n;
    return r;
}

Test(gpu_rules, agree_with_the_cpu) {
    run runs[] = {mixed_run(STC_CUDA, false, 2), mixed_run(STC_CPU, false, 2)};
    for (int i = 0; i < STC_COUNT(runs); i++) {
        // Adam would magnify the rounding of a gradient whose true value is 0.
        runs[i].options.optimizer = stc_sgd(0.01);
        EXPECT_OK(train(&runs[i]));
    }
    expect_same_results(&runs[0], &runs[1], 1e-3);
}

Test(gpu_rules, give_the_same_bits_over_nccl_and_offloaded) {
    run together = mixed_run(STC_CUDA, false, 3), apart = mixed_run(STC_CUDA, true, 3);
    apart.options.offload = STC_OFFLOAD_OPTIMIZER | STC_OFFLOAD_PARAMETERS;
    EXPECT_OK(train(&together));
    EXPECT_OK(train(&apart));
    expect_same_results(&apart, &together, 0);
}

// However the streams interleave, a GPU gives the CPU's results, and its own bits in any layout.
#include "collectives/nccl/standin.h"
#include "support/grid.h"
#include "train/gpu/run.h"

TestSuite(gpu_results, .timeout = 500);

static run trained(run r, uint64_t seed) {
    standin_reset((standin_options){.seed = seed});
    EXPECT_OK(train(&r));
    cr_assert_null(standin_violation());
    cr_assert_eq(standin_count().objects, 0);
    return r;
}

static void expect_the_cpus_results_from_any_seed(bool apart) {
    run cpu = trained(sharded_run(STC_CPU, false), 0);
    run first = trained(sharded_run(STC_CUDA, false), 0);
    expect_same_results(&first, &cpu, rounding_of(STC_F32));
    for (int seed = 1; seed <= 12; seed = grid_next(seed)) {
        run other = trained(sharded_run(STC_CUDA, apart), (uint64_t)seed);
        expect_same_results(&other, &first, 0);
    }
}

Test(gpu_results, two_stages_of_two_shards_on_one_gpu_match_the_cpu_over_many_seeds) {
    expect_the_cpus_results_from_any_seed(false);
}

Test(gpu_results, and_so_they_do_on_four_gpus_over_nccl) {
    expect_the_cpus_results_from_any_seed(true);
}

static run with_frozen(run r, stc_storage_format format) {
    net *n = transformer(STC_F32, 1);
    for (int i = 0; i < n->parameter_count; i++)
        if (n->weights[i].type.axes == 2)
            n->options[i] = (stc_parameter_options){.frozen = true, .storage = format};
    r.net = n;
    return r;
}

Test(gpu_results, frozen_weights_are_gathered_and_decoded_as_on_the_cpu_in_every_format) {
    for (stc_storage_format format = STC_STORAGE_BF16; stc_storage_format_name(format); format++) {
        run cpu = trained(with_frozen(sharded_run(STC_CPU, false), format), 0);
        run r = with_frozen(sharded_run(STC_CUDA, format % 2), format);
        r.options.offload = format > STC_STORAGE_F16 ? STC_OFFLOAD_PARAMETERS : 0;
        run gpu = trained(r, format);
        expect_same_results(&gpu, &cpu, rounding_of(STC_F32));
    }
}

Test(gpu_results, with_exact_sharding_no_layout_or_offload_changes_a_bit) {
    for (int narrow = 0; narrow < 2; narrow++) {
        run plain = sharded_run(STC_CUDA, false);
        plain.options.ranks = plain.options.replicas = 1;
        plain.options.sharding.exact = true;
        plain.options.optimizer = stc_adamw(0.01);
        plain.options.precision.parameters = narrow ? STC_BF16 : STC_F32;
        run expected = trained(plain, 0);
        for (int variant = 0; variant < 4; variant = grid_next(variant)) {
            int turn = variant + narrow;
            run r = plain;
            r.apart = turn % 2;
            r.options.ranks = variant == 3 ? 1 : 2;
            r.options.replicas = variant == 3 ? 4 : variant + 1;
            r.options.sharding.strategy = STC_SHARD_NONE + variant;
            r.options.sharding.shard_size = variant == 3 ? 2 : 0;
            r.options.scheduler = scheduler_number(turn % SCHEDULERS);
            r.options.recompute = STC_RECOMPUTE_NEVER + turn % 4;
            r.options.offload = turn % 4 < 2 ? 7 : 0;
            r = trained(r, (uint64_t)variant);
            expect_same_results(&r, &expected, 0);
        }
    }
}

static int64_t connections_at_the_start;

static void count_connections(int rank, int step) {
    if (rank == 0 && step == 0)
        connections_at_the_start = standin_nccl_count().connections;
}

Test(gpu_results, every_schedule_runs_over_nccl_and_connects_nothing_in_a_step) {
    run plain = sharded_run(STC_CUDA, false);
    plain.net = transformer(STC_F32, 2);
    plain.options.ranks = plain.options.replicas = 1;
    run expected = trained(plain, 0);
    for (int index = 0; index < SCHEDULERS; index = grid_next(index)) {
        run r = plain;
        r.apart = true;
        r.options.ranks = 3;
        r.options.scheduler = scheduler_number(index);
        r.interlude = count_connections;
        r = trained(r, (uint64_t)index);
        expect_same_results(&r, &expected, 0);
        cr_assert(connections_at_the_start > 0 &&
                  standin_nccl_count().connections == connections_at_the_start);
    }
}

Test(gpu_results, hybrid_sharding_reduces_in_two_steps_over_nccl) {
    run runs[] = {sharded_run(STC_CPU, false), sharded_run(STC_CUDA, true)};
    for (int i = 0; i < 2; i++) {
        runs[i].options.ranks = 1;
        runs[i].options.replicas = 4;
        runs[i].options.sharding = (stc_sharding){.strategy = STC_SHARD_HYBRID, .shard_size = 2};
        runs[i] = trained(runs[i], 1);
    }
    expect_same_results(&runs[1], &runs[0], rounding_of(STC_F32));
}

Test(gpu_results, random_models_equal_plain) {
    for (int seed = 0; seed < 4; seed++) {
        standin_reset((standin_options){.seed = (uint64_t)seed});
        stc_batch batches[] = {vector_batch(STC_F32, 3, 1), vector_batch(STC_F32, 5, 2)};
        expect_equals_plain(tangled_net(STC_F32, seed), batches, 2,
                            (stc_trainer_options){.device = STC_CUDA,
                                                  .ranks = 1 + seed % 3,
                                                  .micro_batch_rows = 2,
                                                  .offload = (unsigned)seed * 2 + 1});
    }
}

static stc_tensor prediction(stc_device_kind device) {
    stc_tensor logits = lasting_tensor(STC_TYPE(STC_F32, 5, 3, VOCABULARY));
    stc_trainer *trainer = net_trainer(
        transformer(STC_F32, 1), run_batch(0),
        (stc_trainer_options){.device = device, .ranks = 2, .replicas = 2, .micro_batch_rows = 2});
    EXPECT_OK(stc_trainer_predict(trainer, run_batch(0), &logits, 1));
    stc_trainer_destroy(trainer);
    return logits;
}

Test(gpu_results, a_prediction_comes_back_to_the_callers_memory) {
    stc_tensor actual = prediction(STC_CUDA), expected = prediction(STC_CPU);
    expect_close(&actual, &expected, rounding_of(STC_F32), "the logits");
}

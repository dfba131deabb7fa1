// A saved step belongs to no device and no layout.
#include "io/scratch.h"
#include "train/gpu/run.h"

TestSuite(gpu_saved, .init = scratch_enter, .fini = scratch_leave, .timeout = 500);

enum { LAST_STEP = 6 };

// A part of a run. It goes on from the folder's newest step, if there is one, and saves its last.
typedef struct action {
    run run; // only its net, its options and `apart`
    const char *folder;
    int last_step;
    stc_batch batches[LAST_STEP];
} action;

static stc_status train_and_save(const action *l, stc_trainer *trainer, int64_t steps_taken) {
    for (int64_t step = steps_taken; step < l->last_step; step++)
        STC_TRY(stc_trainer_step(trainer, l->batches[step], NULL));
    STC_TRY(stc_trainer_save(trainer, l->folder, &(stc_save_options){.in_background = true}));

    // The save must not see this one.
    STC_TRY(stc_trainer_step(trainer, l->batches[0], NULL));
    return stc_trainer_finish_save(trainer);
}

static stc_status run_as_rank(stc_group *world, void *context) {
    const action *l = context;
    stc_saved *saved = NULL;
    STC_TRY(stc_saved_find(l->folder, &(stc_find_options){.world = world}, &saved));
    stc_trainer_options options = l->run.options;
    options.world = world;
    options.resume = saved;
    stc_trainer *trainer = NULL;
    stc_status status = net_try_trainer(l->run.net, l->batches[0], options, &trainer);
    if (!status)
        status = train_and_save(l, trainer, saved ? stc_saved_step(saved) : 0);
    stc_trainer_destroy(trainer);
    stc_saved_close(saved);
    return status;
}

static void run_until(run r, const char *folder, int last_step) {
    action l = {.run = r, .folder = folder, .last_step = last_step};
    for (int step = 0; step < LAST_STEP; step++)
        l.batches[step] = run_batch(step);
    standin_reset((standin_options){.seed = (uint64_t)last_step});
    int ranks = r.options.ranks * r.options.replicas;
    ranks *= r.options.tensor_parallel ? r.options.tensor_parallel : 1;
    EXPECT_OK(r.apart ? stc_run_ranks(ranks, 120, run_as_rank, &l) : run_as_rank(NULL, &l));
    cr_assert_null(standin_violation());
    cr_assert_eq(standin_count().replays > 0, r.options.device == STC_CUDA);
}

static stc_trainer *open_on_cpu(run r, const char *folder, int64_t step) {
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_find(folder, NULL, &saved));
    cr_assert(saved && stc_saved_step(saved) == step);
    stc_trainer *trainer = net_trainer(
        r.net, run_batch(0),
        (stc_trainer_options){
            .ranks = 1, .replicas = 1, .optimizer = r.options.optimizer, .resume = saved});
    stc_saved_close(saved);
    return trainer;
}

static void expect_same_steps(run r, int64_t step, double tolerance) {
    stc_trainer *actual = open_on_cpu(r, "broken", step), *expected = open_on_cpu(r, "whole", step);
    stc_state last = r.options.optimizer.kind == STC_ADAMW ? STC_SECOND_MOMENT : STC_FIRST_MOMENT;
    for (int i = 0; i < r.net->parameter_count; i++) {
        for (stc_state state = STC_WEIGHTS; state <= last; state++) {
            stc_tensor found = trainer_state(actual, state, i);
            stc_tensor wanted = trainer_state(expected, state, i);
            expect_close(&found, &wanted, tolerance, "the state");
        }
        cr_assert_eq(stc_trainer_updates(actual, (stc_parameter){i + 1}), step);
    }
    stc_trainer_destroy(actual);
    stc_trainer_destroy(expected);
}

Test(gpu_saved, a_step_goes_from_the_cpu_to_gpus_and_back_at_other_layouts) {
    run cpu = sharded_run(STC_CPU, false), gpu = sharded_run(STC_CUDA, true);
    gpu.options.ranks = 3;
    gpu.options.replicas = 1;
    gpu.options.offload = STC_OFFLOAD_OPTIMIZER;
    run_until(cpu, "whole", 1);
    run_until(cpu, "broken", 1);

    // With no step on the GPUs, no bit may change.
    run_until(gpu, "broken", 1);
    expect_same_steps(cpu, 1, 0);

    run_until(cpu, "whole", 3);
    run_until(gpu, "broken", 2);
    cpu.options.ranks = 1;
    run_until(cpu, "broken", 3);
    expect_same_steps(cpu, 3, rounding_of(STC_F32));
}

Test(gpu_saved, so_does_one_whose_columns_are_sliced_among_tp_ranks) {
    enum { UP = 6, BIAS, DOWN };
    net *n = transformer(STC_F32, 1);
    for (int index = UP; index <= DOWN; index++)
        n->options[index].placement = (stc_parameter_placement){STC_AXIS_TP, .axis = index != BIAS};
    run cpu = sharded_run(STC_CPU, false), gpu = sharded_run(STC_CUDA, true);
    cpu.net = gpu.net = n;
    gpu.options.ranks = 1;
    gpu.options.tensor_parallel = 2;
    run_until(cpu, "whole", 1);
    run_until(cpu, "broken", 1);
    run_until(gpu, "broken", 1);
    expect_same_steps(cpu, 1, 0);

    run_until(cpu, "whole", 2);
    run_until(gpu, "broken", 2);
    expect_same_steps(cpu, 2, rounding_of(STC_F32));
}

Test(gpu_saved, in_bf16_three_steps_a_reload_and_three_more_have_the_bits_of_six) {
    run r = sharded_run(STC_CUDA, true);
    r.options.optimizer = stc_adamw(0.01);
    r.options.precision.parameters = STC_BF16;
    r.options.sharding.exact = true;
    run_until(r, "broken", LAST_STEP / 2);
    r.apart = false;
    r.options.replicas = 1;
    r.options.offload = STC_OFFLOAD_PARAMETERS;
    run_until(r, "broken", LAST_STEP);
    r.options.ranks = 1;
    r.options.offload = 0;
    run_until(r, "whole", LAST_STEP);
    expect_same_steps(r, LAST_STEP, 0);
}

// What a trainer chooses, refuses and allocates.
#include "support/samples.h"

static int64_t activation_bytes(const char *schedule, stc_recompute recompute, int64_t rows,
                                int rank) {
    stc_trainer *trainer = net_trainer(
        transformer(STC_F32, 8), token_batch(rows, 32, 1),
        (stc_trainer_options){
            .ranks = 2, .scheduler = stc_scheduler_find(schedule), .recompute = recompute});
    stc_rank_memory memory = stc_trainer_memory(trainer, rank);
    cr_assert_eq(memory.peak_bytes, memory.planned_bytes);
    stc_trainer_destroy(trainer);
    return memory.activation_bytes;
}

Test(memory, under_1f1b_activations_do_not_grow_with_the_micro_batches) {
    for (int rank = 0; rank < 2; rank++) {
        int64_t few = activation_bytes("1f1b", STC_RECOMPUTE_NEVER, 8, rank);
        cr_assert_eq(activation_bytes("1f1b", STC_RECOMPUTE_NEVER, 64, rank), few);
        cr_assert_eq(activation_bytes("1f1b", STC_RECOMPUTE_NEVER, 512, rank), few);
    }
}

Test(memory, nor_do_those_of_an_evaluation_whose_first_stage_is_cheap) {
    int64_t bytes[2];
    for (int i = 0; i < 2; i++) {
        stc_trainer_options options = {
            .purpose = STC_EVALUATE, .layers_per_stage = (int[]){1, 5}, .stage_count = 2};
        stc_trainer *trainer =
            net_trainer(transformer(STC_F32, 2), token_batch(i ? 256 : 8, 8, 1), options);
        bytes[i] = stc_trainer_memory(trainer, 0).activation_bytes +
                   stc_trainer_memory(trainer, 1).activation_bytes;
        stc_trainer_destroy(trainer);
    }
    cr_assert_eq(bytes[1], bytes[0]);
}

Test(memory, under_gpipe_they_do_and_recomputation_shrinks_them_fourfold) {
    for (int rank = 0; rank < 2; rank++) {
        int64_t kept = activation_bytes("gpipe", STC_RECOMPUTE_NEVER, 8, rank);
        cr_assert_gt(activation_bytes("gpipe", STC_RECOMPUTE_NEVER, 64, rank), 7 * kept);
        cr_assert_gt(kept, 4 * activation_bytes("gpipe", STC_RECOMPUTE_ALWAYS, 8, rank));
        cr_assert_gt(kept, 4 * activation_bytes("gpipe", STC_RECOMPUTE_EXCEPT_LAST, 8, rank));
    }
}

Test(memory, recomputation_is_chosen_when_nothing_less_fits_and_beyond_that_the_run_is_refused) {
    const net *n = transformer(STC_F32, 4);
    stc_batch batch = token_batch(16, 32, 1);
    stc_trainer_options options = {.ranks = 1, .scheduler = stc_scheduler_find("gpipe")};
    stc_trainer *trainer = net_trainer(n, batch, options);
    cr_assert_eq(stc_trainer_layout(trainer).recompute, STC_RECOMPUTE_NEVER);
    options.memory_limit = stc_trainer_memory(trainer, 0).planned_bytes / 2;
    stc_trainer_destroy(trainer);

    trainer = net_trainer(n, batch, options);
    cr_assert_eq(stc_trainer_layout(trainer).recompute, STC_RECOMPUTE_EXCEPT_LAST);
    stc_result result;
    EXPECT_ERROR(stc_trainer_step(trainer, token_batch(1, 4096, 1), &result), STC_INVALID,
                 "its memory limit is");
    EXPECT_OK(stc_trainer_step(trainer, batch, &result));
    cr_assert_leq(stc_trainer_memory(trainer, 0).peak_bytes, options.memory_limit);
    stc_trainer_destroy(trainer);

    options.memory_limit = 10000;
    EXPECT_ERROR(net_try_trainer(n, batch, options, &trainer), STC_INVALID, "rank 0 needs");
}

Test(memory, on_the_cpu_the_programs_are_part_of_the_plan_and_count_against_the_limit) {
    const net *n = transformer(STC_F32, 1);
    stc_batch batch = token_batch(4096, 2, 1);
    stc_trainer_options options = {.ranks = 1, .replicas = 1, .threads = 1, .purpose = STC_PREDICT};
    stc_trainer *trainer = net_trainer(n, batch, options);
    stc_rank_memory m = stc_trainer_memory(trainer, 0);
    stc_trainer_destroy(trainer);
    cr_assert_gt(m.program_bytes, 4096 * (int64_t)sizeof(int64_t));
    cr_assert_eq(m.planned_bytes,
                 m.weight_bytes + m.activation_bytes + m.workspace_bytes + m.program_bytes);
    options.memory_limit = m.planned_bytes - 1;
    EXPECT_ERROR(net_try_trainer(n, batch, options, &trainer), STC_INVALID, "rank 0 needs");
}

Test(memory, a_run_that_just_fits_may_still_evaluate_and_take_a_shorter_batch) {
    const net *n = transformer(STC_F32, 2);
    stc_batch batch = token_batch(8, 4, 1);
    stc_trainer_options options = {.ranks = 1, .replicas = 1, .threads = 1};
    stc_trainer *trainer = net_trainer(n, batch, options);
    stc_rank_memory before = stc_trainer_memory(trainer, 0);
    stc_trainer_destroy(trainer);
    options.memory_limit = before.planned_bytes;
    trainer = net_trainer(n, batch, options);
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, NULL));
    cr_assert_eq(stc_trainer_memory(trainer, 0).peak_bytes, before.planned_bytes);
    EXPECT_OK(stc_trainer_step(trainer, token_batch(5, 4, 1), NULL));
    cr_assert_gt(stc_trainer_memory(trainer, 0).program_bytes, before.program_bytes);
    stc_trainer_destroy(trainer);
}

Test(memory, a_run_larger_than_the_machine_is_refused_before_it_is_allocated) {
    net *n = transformer(STC_F32, 1);
    n->weights[0].type.shape[0] = INT32_MAX; // never read
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, token_batch(1, 1024, 1), (stc_trainer_options){0}, &trainer),
                 STC_INVALID, "but this machine has");
}

Test(layout, bad_options_are_refused_with_the_cause) {
    const struct {
        stc_trainer_options options;
        const char *words;
    } refusals[] = {
        {{.ranks = 5}, ".ranks 5 needs at least 5 layers, but this model has 4"},
        {{.ranks = 3, .scheduler = &folded},
         "6 stages on 3 ranks, but this model has only 4 layers"},
        {{.ranks = -1}, "ranks is -1"},
        {{.threads = -1}, "threads is -1"},
        {{.micro_batch_rows = -1}, "micro_batch_rows is -1"},
        {{.timeout = -1}, "timeout is -1"},
        {{.group_count = 2}, "group_count is 2, but there is no list"},
        {{.balance = 9}, "9 is no kind of balance"},
        {{.recompute = 9}, "9 is not a recompute mode"},
        {{.layers_per_stage = (int[]){1, 2}, .stage_count = 2}, "adds up to 3 layers"},
        {{.layers_per_stage = (int[]){4, 0}, .stage_count = 2}, "stage 1 is given 0 layers"},
        {{.layers_per_stage = (int[]){2, 2}, .stage_count = 2, .ranks = 3}, "lists 2 stages"},
        {{.optimizer = stc_sgd(-1)}, "learning rate is -1"},
        {{.optimizer = {.kind = STC_ADAMW, .betas = {0.9, 1}}}, "second beta is 1"},
    };
    for (int i = 0; i < STC_COUNT(refusals); i++) {
        stc_trainer *trainer = NULL;
        EXPECT_ERROR(net_try_trainer(transformer(STC_F32, 1), token_batch(2, 2, 1),
                                     refusals[i].options, &trainer),
                     STC_INVALID, refusals[i].words);
    }
}

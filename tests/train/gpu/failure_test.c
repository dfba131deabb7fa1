// On GPUs too, a run is refused before it starts or ends on every rank with the cause.
#include "train/gpu/run.h"

#include <string.h>

TestSuite(gpu_failure, .timeout = 500);

Test(gpu_failure, too_little_memory_is_refused_by_the_plan_with_what_to_change) {
    for (int apart = 0; apart < 2; apart++) {
        standin_reset((standin_options){.memory_bytes = (apart ? 160 : 320) << 20});
        run r = sharded_run(STC_CUDA, apart);
        net *n = transformer(STC_F32, 1);
        n->weights[0].type.shape[0] = 1 << 20; // never read
        r.net = n;
        r.options.micro_batch_rows = 5;
        EXPECT_ERROR(train(&r), STC_INVALID, "but the GPU has room for");
        cr_assert(strstr(r.errors[0], apart ? "No one change" : "It would fit with 4 GPUs"), "%s",
                  r.errors[0]);
        cr_assert_eq(standin_count().allocations, 0);
    }
}

Test(gpu_failure, so_is_too_little_once_nccl_has_taken_its_buffers) {
    standin_reset((standin_options){.left_by_nccl = 160 << 20});
    run r = sharded_run(STC_CUDA, true);
    net *n = transformer(STC_F32, 1);
    n->weights[0].type.shape[0] = 1 << 20; // never read
    r.net = n;
    r.options.micro_batch_rows = 5;
    EXPECT_ERROR(train(&r), STC_INVALID, "but the GPU has room for");
    for (int rank = 0; rank < 4; rank++)
        cr_assert(strstr(r.errors[rank], "NCCL took more memory"), "%s", r.errors[rank]);
    cr_assert_eq(standin_count().objects, 0);
}

Test(gpu_failure, a_gpu_that_is_missing_or_shared_by_two_processes_is_named) {
    standin_reset((standin_options){.gpus = 2});
    run r = sharded_run(STC_CUDA, true);
    EXPECT_ERROR(train(&r), STC_INVALID, "ranks 0 and 2 are both on the GPU");
    r.options.gpus = (int[]){2};
    r.options.gpu_count = 1;
    EXPECT_ERROR(train(&r), STC_INVALID, "there is no GPU 2; this process sees GPUs 0 to 1");
    standin_reset((standin_options){.driver = -1});
    EXPECT_ERROR(train(&r), STC_INVALID, "driver");
}

static const char *doomed_call;
static int doomed_turn;

static void doom_a_call(int rank, int step) {
    if (rank == 0 && step == 1)
        standin_fail_call(doomed_call, doomed_turn);
}

// Gives whether the call was a stage's. The update belongs to none.
static bool expect_all_to_be_told(bool apart, uint64_t seed) {
    standin_reset((standin_options){.seed = seed});
    run r = sharded_run(STC_CUDA, apart);
    r.interlude = doom_a_call;
    EXPECT_ERROR(train(&r), STC_FAILED, doomed_call);
    bool in_update = strstr(r.errors[0], "the update: ");
    for (int rank = 0; rank < (apart ? 4 : 1); rank++)
        cr_assert(strstr(r.errors[rank], doomed_call) && strstr(r.errors[rank], "rank ") &&
                      strstr(r.errors[rank], in_update ? "the update: " : "stage "),
                  "rank %d was told: %s", rank, r.errors[rank]);
    cr_assert_null(standin_violation());
    return !in_update;
}

// Which call is the Nth depends on the ranks' threads.
Test(gpu_failure, an_error_names_the_rank_the_stage_and_the_call_and_ends_every_rank) {
    const char *const calls[] = {"cudaGraphLaunch", "cudaGraphLaunch", "ncclSend"};
    for (int i = 0; i < STC_COUNT(calls); i++) {
        doomed_call = calls[i];
        for (doomed_turn = 20; !expect_all_to_be_told(i > 0, (uint64_t)i); doomed_turn -= 3)
            cr_assert_gt(doomed_turn, 3, "no %s failed in a stage", doomed_call);
    }
}

Test(gpu_failure, a_token_or_a_label_outside_the_vocabulary_is_refused_and_the_run_goes_on) {
    run r = sharded_run(STC_CUDA, false);
    stc_trainer *trainer = net_trainer(r.net, run_batch(0), r.options);
    for (int tensor = 0; tensor < 2; tensor++) {
        stc_batch batch = run_batch(0);
        stc_tensor_set(
            &(stc_tensor){batch.tensors[tensor].type, (void *)batch.tensors[tensor].data}, 4,
            VOCABULARY);
        EXPECT_ERROR(stc_trainer_step(trainer, batch, NULL), STC_INVALID,
                     "[1][1] is 19, outside 0 to 18");
        EXPECT_ERROR(stc_trainer_evaluate(trainer, batch, NULL), STC_INVALID, "is 19");
    }
    stc_result result;
    EXPECT_OK(stc_trainer_step(trainer, run_batch(0), &result));
    stc_trainer_destroy(trainer);
    EXPECT_OK(train(&r));
    cr_assert_eq(result.loss, r.losses[0]);
    cr_assert_null(standin_violation());
}

static int64_t dropped_wait;

static void drop_a_wait(int rank, int step) {
    if (rank == 0 && step == 1)
        standin_drop_wait(dropped_wait);
}

// Some waits are implied by others, and which one is the Nth depends on the ranks' threads.
Test(gpu_failure, the_stand_ins_catch_a_step_that_lacks_one_event_wait) {
    for (int apart = 0; apart < 2; apart++) {
        int caught = 0;
        for (dropped_wait = 20; !caught && dropped_wait <= 200; dropped_wait += 3) {
            standin_reset((standin_options){.quiet = true});
            run r = sharded_run(STC_CUDA, apart);
            r.interlude = drop_a_wait;
            stc_status status = train(&r);
            cr_assert_eq(standin_count().injected, 1);
            cr_assert_eq(status != STC_OK, standin_violation() != NULL);
            caught += status && strstr(standin_violation(), "race");
            stc_status_free(status);
        }
        cr_assert_gt(caught, 0);
    }
}

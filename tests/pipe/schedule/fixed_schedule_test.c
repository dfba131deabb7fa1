// Training under a schedule that comes from a file.
#include "io/scratch.h"
#include "support/samples.h"

SCRATCH_SUITE(fixed_schedule);

// Rank 1 has the first stage and the last, and rank 0 only the one between them.
static const char uneven[] = "1F0,1F1,1I0,1F2,1I1,1I2,1W0,1W1,1W2\n"
                             "0F0,0F1,2F0,2B0,0F2,2F1,2B1,0B0,2F2,2B2,0B1,0B2\n";

static stc_schedule *read_uneven(void) {
    stc_schedule *schedule = NULL;
    put_text("uneven.csv", "%s", uneven);
    EXPECT_OK(stc_schedule_read("uneven.csv", &schedule));
    return schedule;
}

Test(fixed_schedule, ranks_with_unequal_numbers_of_stages_equal_plain_on_smaller_batches_too) {
    stc_schedule *schedule = read_uneven();
    stc_scheduler scheduler = {.name = "mine", .fixed = schedule};
    stc_batch batches[] = {token_batch(6, 4, 1), token_batch(2, 4, 2), token_batch(5, 4, 3)};
    for (int replicas = 1; replicas <= 2; replicas++)
        expect_equals_plain(transformer(STC_F64, 2), batches, STC_COUNT(batches),
                            (stc_trainer_options){.scheduler = &scheduler,
                                                  .replicas = replicas,
                                                  .micro_batch_rows = 3 - replicas});
    stc_schedule_destroy(schedule);
}

Test(fixed_schedule, other_counts_of_ranks_or_micro_batches_are_refused) {
    stc_schedule *schedule = read_uneven();
    stc_scheduler scheduler = {.name = "mine", .fixed = schedule};
    const net *n = transformer(STC_F32, 2);
    stc_trainer_options options = {.scheduler = &scheduler, .optimizer = stc_sgd(0.1)};
    stc_trainer *trainer = NULL;
    EXPECT_ERROR(net_try_trainer(n, token_batch(2, 4, 1), options, &trainer), STC_INVALID,
                 "mine fixes the micro-batches at 3, but a batch of 2 makes 2; use a batch of 3");

    trainer = net_trainer(n, token_batch(3, 4, 1), options);
    cr_assert(stc_trainer_layout(trainer).ranks == 2 && stc_trainer_layout(trainer).stages == 3);
    EXPECT_ERROR(stc_trainer_step(trainer, token_batch(4, 4, 1), NULL), STC_INVALID,
                 "fixes the micro-batches at 3, but the batch gives each replica 4");
    stc_result result;
    EXPECT_OK(stc_trainer_evaluate(trainer, token_batch(4, 4, 1), &result)); // it has no backward
    EXPECT_OK(stc_trainer_step(trainer, token_batch(3, 4, 1), NULL));
    stc_trainer_destroy(trainer);

    options.ranks = 3;
    EXPECT_ERROR(net_try_trainer(n, token_batch(3, 4, 1), options, &trainer), STC_INVALID,
                 "mine has rows for 2 ranks, but .ranks is 3; leave .ranks out");
    stc_schedule *copy = NULL;
    EXPECT_ERROR(stc_schedule_create(&scheduler, 3, 3, &copy), STC_INVALID,
                 "'mine' fixes the pipeline ranks at 2, but there are 3");
    stc_schedule_destroy(schedule);
}

Test(fixed_schedule, a_rank_divides_its_share_among_the_stages_that_it_has) {
    stc_schedule *schedule = read_uneven();
    stc_schedule_outcome outcome;
    EXPECT_OK(stc_schedule_simulate(
        schedule, (stc_schedule_costs){.forward = 2, .input_gradient = 4, .weight_gradient = 6},
        &outcome));
    const double whole[] = {[STC_SPAN_FORWARD] = 2,
                            [STC_SPAN_INPUT_GRADIENT] = 4,
                            [STC_SPAN_WEIGHT_GRADIENT] = 6,
                            [STC_SPAN_BACKWARD] = 10};
    cr_assert_eq(outcome.timeline.count, 21);
    for (const stc_span *span = outcome.timeline.spans; span < outcome.timeline.spans + 21; span++)
        cr_assert_eq(span->end - span->start, whole[span->kind] / (span->rank ? 2 : 1));
    cr_assert_eq(outcome.peak_activations, 3);
    stc_schedule_destroy(schedule);
}

// The files are PyTorch's and TorchTitan's, so they are no part of this repository.
Test(fixed_schedule, pytorchs_own_files_run_and_equal_plain) {
    const struct {
        const char *name;
        stc_schedule_shape shape;
    } files[] = {
        {"dualpipev_4rank_10mb.csv",
         {.ranks = 4,
          .stages = 8,
          .micro_batches = 10,
          .rank_of_stage = (int[]){0, 1, 2, 3, 3, 2, 1, 0}}},
        {"torchtitan_custom_schedule.csv",
         {.ranks = 2, .stages = 4, .micro_batches = 8, .rank_of_stage = (int[]){0, 1, 0, 1}}},
        {"zb1p_2rank_2stagep_compute.csv",
         {.ranks = 2, .stages = 4, .micro_batches = 8, .rank_of_stage = (int[]){0, 1, 0, 1}}}};
    for (int i = 0; i < STC_COUNT(files); i++) {
        stc_path path;
        EXPECT_OK(stc_path_join(STC_PYTORCH_SCHEDULES, files[i].name, &path));
        if (!exists(path.text))
            cr_skip_test("%s is not there; see docs/development/testing.md", path.text);
        stc_schedule *schedule = NULL;
        EXPECT_OK(stc_schedule_read(path.text, &schedule));
        stc_schedule_shape shape = stc_schedule_get_shape(schedule), expected = files[i].shape;
        cr_assert(shape.ranks == expected.ranks && shape.stages == expected.stages &&
                  shape.micro_batches == expected.micro_batches);
        cr_assert_arr_eq(shape.rank_of_stage, expected.rank_of_stage,
                         (size_t)shape.stages * sizeof(int));
        stc_batch batches[] = {token_batch(shape.micro_batches, 4, 1),
                               token_batch(shape.micro_batches, 4, 2)};
        stc_scheduler scheduler = {.name = files[i].name, .fixed = schedule};
        expect_equals_plain(transformer(STC_F64, 3), batches, 2,
                            (stc_trainer_options){.scheduler = &scheduler});
        stc_schedule_destroy(schedule);
    }
}

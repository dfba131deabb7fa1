// Saving and resuming among ranks that share only a transport and a folder.
#include "train/state/saving.h"

#include <stdatomic.h>
#include <unistd.h>

SCRATCH_SUITE(saved_world);

enum { RANKS = 4 };

typedef struct trial {
    const net *net;
    stc_batch batches[5];
    stc_trainer_options options;
    stc_save_options saving;
    atomic_int warnings;
    atomic_int failures;
} trial;

static trial *trial_of(int ranks, int strategy) {
    trial *t = lasting(sizeof *t);
    t->net = deep_net(3);
    for (int step = 1; step < STC_COUNT(t->batches); step++)
        t->batches[step] = vectors_of(step);
    t->options = (stc_trainer_options){.ranks = ranks,
                                       .replicas = RANKS / ranks,
                                       .sharding = sharding_number(strategy, RANKS / ranks),
                                       .optimizer = stc_adamw(0.01)};
    t->options.sharding.exact = true;
    return t;
}

static void count_warning(void *context, const char *message) {
    ((trial *)context)->warnings += strstr(message, "rank-00002.safetensors is cut short") != NULL;
}

static stc_status start(stc_group *world, trial *t, stc_trainer **out_trainer) {
    stc_find_options finding = {
        .world = world, .set_aside = true, .warn = count_warning, .context = t};
    stc_saved *saved = NULL;
    STC_TRY(stc_saved_find("steps", &finding, &saved));
    stc_trainer_options options = t->options;
    options.world = world;
    options.resume = saved;
    stc_status status = net_try_trainer(t->net, t->batches[1], options, out_trainer);
    stc_saved_close(saved);
    return status;
}

static stc_status take_two_steps_and_save(stc_group *world, void *context) {
    trial *t = context;
    stc_trainer *trainer = NULL;
    stc_result result = {0};
    stc_status status = start(world, t, &trainer);
    if (!status)
        status = stc_trainer_evaluate(trainer, t->batches[1], &result);
    for (int64_t step = result.step; !status && step < result.step + 2; step++)
        status = stc_trainer_step(trainer, t->batches[step], NULL);
    if (!status)
        status = stc_trainer_save(trainer, "steps", &t->saving);
    while (!status && stc_trainer_is_saving(trainer)) // steps alone must bring it to its end
        status = stc_trainer_step(trainer, t->batches[1], NULL);
    if (!status)
        status = stc_trainer_finish_save(trainer);
    t->failures += status != STC_OK;
    stc_status going_on = trainer ? stc_trainer_step(trainer, t->batches[1], NULL) : STC_OK;
    stc_trainer_destroy(trainer);
    stc_status_free(going_on ? status : NULL);
    return going_on ? going_on : stc_group_settle(world, status);
}

static void expect_four_steps_saved(const trial *t) {
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-4", NULL, &saved));
    stc_trainer_options options = {
        .ranks = 1, .optimizer = stc_adamw(0.01), .sharding.exact = true};
    stc_trainer *alone = net_trainer(t->net, vectors_of(1), options);
    EXPECT_OK(train_on_vectors(alone, 1, 4));
    options.resume = saved;
    stc_trainer *again = net_trainer(t->net, vectors_of(1), options);
    expect_same_state(again, alone);
    stc_saved_close(saved);
    stc_trainer_destroy(again);
    stc_trainer_destroy(alone);
}

Test(saved_world, each_rank_writes_its_share_and_another_layout_goes_on_from_them) {
    for (int strategy = 0; strategy < STRATEGIES; strategy++) {
        trial *first = trial_of(1, strategy), *second = trial_of(2, (strategy + 1) % STRATEGIES);
        first->saving.in_background = strategy % 2;
        second->saving.in_background = strategy / 2;
        EXPECT_OK(stc_run_ranks(RANKS, 60, take_two_steps_and_save, first));
        int64_t state_bytes = (int64_t)sizeof(float) * 3 * 6 * HIDDEN * WIDTH;
        for (int rank = 0; rank < RANKS; rank++) {
            stc_path path;
            size_t size = 0;
            EXPECT_OK(stc_path_format(&path, "steps/step-2/rank-%05d.safetensors", rank));
            contents_of(path.text, &size);
            cr_assert_lt((int64_t)size, state_bytes / 3);
        }
        EXPECT_OK(stc_run_ranks(RANKS, 60, take_two_steps_and_save, second));
        cr_assert_str_eq(names_in("steps"), "step-2 step-4");
        expect_four_steps_saved(second);
        EXPECT_OK(stc_saved_remove("steps"));
    }
}

Test(saved_world, damage_that_one_rank_finds_sends_all_to_the_step_before) {
    trial *t = trial_of(2, 2);
    for (int run = 0; run < 2; run++)
        EXPECT_OK(stc_run_ranks(RANKS, 60, take_two_steps_and_save, t));
    cr_assert_eq(truncate("steps/step-4/rank-00002.safetensors", 100), 0);
    EXPECT_OK(stc_run_ranks(RANKS, 60, take_two_steps_and_save, t));
    cr_assert_eq(t->warnings, RANKS);
    cr_assert_str_eq(names_in("steps"), "step-2 step-4 step-4.damaged");
    expect_four_steps_saved(t);
}

static stc_status find_on_own_disk(stc_group *world, void *context) {
    (void)context;
    stc_saved *saved = NULL;
    stc_status status = stc_saved_find(stc_group_rank(world) ? "own" : "steps",
                                       &(stc_find_options){.world = world}, &saved);
    stc_saved_close(saved);
    return status;
}

Test(saved_world, a_folder_that_a_rank_cannot_see_is_not_called_damaged) {
    save_steps("steps", 1, 1);
    EXPECT_ERROR(stc_run_ranks(2, 60, find_on_own_disk, NULL), STC_INVALID,
                 "rank 1: there is no step at own/step-1; use a folder that all ranks share");
}

static stc_status refuse(void *context, const char *folder) {
    (void)context, (void)folder;
    return stc_fail(STC_IO_FAILED, "the quota is used up");
}

Test(saved_world, a_save_that_fails_on_one_rank_fails_on_all_and_they_train_on) {
    trial *t = trial_of(2, 0);
    EXPECT_OK(stc_run_ranks(RANKS, 60, take_two_steps_and_save, t));
    for (int background = 0; background < 2; background++) {
        t->saving = (stc_save_options){.keep = 1, .in_background = background, .attach = refuse};
        t->failures = 0;
        EXPECT_ERROR(stc_run_ranks(RANKS, 60, take_two_steps_and_save, t), STC_IO_FAILED,
                     "saving step 4: the quota is used up");
        cr_assert_eq(t->failures, RANKS);
        cr_assert_str_eq(names_in("steps"), "step-2");
    }
}

enum { TIMEOUT_SECONDS = 2, PIECES = 6, PIECE_MICROSECONDS = 500 * 1000 };

static stc_status read_slowly(void *slow, const stc_parameter_info *parameter, int64_t first,
                              int64_t count, void *out_data) {
    (void)parameter, (void)first;
    usleep(slow ? PIECE_MICROSECONDS : 0);
    memset(out_data, 0, (size_t)count * sizeof(float));
    return STC_OK;
}

static stc_status attach_slowly(void *context, const char *folder) {
    (void)context, (void)folder;
    usleep(PIECES * PIECE_MICROSECONDS);
    return STC_OK;
}

static stc_status load_and_save_slowly(stc_group *world, void *context) {
    trial *t = context;
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {
        .world = world,
        .replicas = 2,
        .timeout = TIMEOUT_SECONDS,
        .weights = {.read = read_slowly, .context = stc_group_rank(world) ? t : NULL}};
    stc_status status = net_model(t->net, &model);
    if (!status)
        status = stc_trainer_create(model, t->batches[1], &options, &trainer);
    if (!status)
        status = stc_trainer_save(trainer, "steps", &(stc_save_options){.attach = attach_slowly});
    stc_trainer_destroy(trainer);
    stc_model_destroy(model);
    return status;
}

Test(saved_world, a_rank_with_a_slow_disk_does_not_count_as_silent) {
    trial *t = trial_of(1, 0);
    cr_assert_eq(t->net->parameter_count, PIECES);
    EXPECT_OK(stc_run_ranks(2, TIMEOUT_SECONDS, load_and_save_slowly, t));
    cr_assert_eq(newest_step("steps", (stc_find_options){0}), 0);
}

// A folder of steps: what is published, kept, found and set aside.
#include "train/state/saving.h"

#include <math.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

SCRATCH_SUITE(directory);

static char warnings[4096];

static void note(void *context, const char *message) {
    (void)context;
    size_t length = strlen(warnings);
    snprintf(warnings + length, sizeof warnings - length, "%s\n", message);
}

static const stc_find_options looking = {.warn = note};
static const stc_find_options tidying = {.set_aside = true, .warn = note};

Test(directory, only_the_newest_are_kept_and_nothing_else_is_touched) {
    cr_assert_eq(newest_step("a/steps", looking), -1);
    put_text("a/steps/step-1.txt", "mine");
    put_text("a/steps/step-01/notes", "mine");
    cr_assert_eq(newest_step("a/steps", looking), -1);
    save_steps("a/steps", 11, 3);
    cr_assert_str_eq(names_in("a/steps"), "step-01 step-1.txt step-10 step-11 step-9");
    cr_assert_str_eq(names_in("a/steps/step-9"),
                     "manifest.json rank-00000.safetensors rank-00001.safetensors");
    cr_assert_eq(newest_step("a/steps", looking), 11);
    EXPECT_OK(stc_saved_remove("a/steps"));
    cr_assert_str_eq(names_in("a/steps"), "step-01 step-1.txt");
    save_steps("all", 3, 0);
    cr_assert_str_eq(names_in("all"), "step-1 step-2 step-3");
}

static void flip_a_bit(const char *path, size_t from_the_end) {
    size_t size = 0;
    char *bytes = contents_of(path, &size);
    bytes[size - from_the_end] ^= 1;
    put_bytes(path, bytes, size);
}

static const char *damage(int kind) {
    static const char shard[] = "steps/step-3/rank-00001.safetensors";
    static const char manifest[] = "steps/step-3/manifest.json";
    switch (kind) {
    case 0:
        cr_assert_eq(truncate(shard, 1000), 0);
        return "steps/step-3/rank-00001.safetensors is cut short: it has 1000 bytes";
    case 1:
        flip_a_bit(shard, 5);
        return "steps/step-3/rank-00001.safetensors does not match its checksum";
    case 2:
        cr_assert_eq(unlink(shard), 0);
        return "steps/step-3/rank-00001.safetensors is missing";
    case 3:
        flip_a_bit(manifest, 9);
        return "steps/step-3/manifest.json does not match its checksum";
    case 4:
        cr_assert_eq(truncate(manifest, 0), 0);
        return "steps/step-3/manifest.json has 0 bytes";
    default:
        cr_assert_eq(unlink(manifest), 0);
        return "steps/step-3/manifest.json is missing";
    }
}

Test(directory, a_damaged_step_is_named_and_set_aside_and_the_one_before_is_used) {
    save_steps("steps", 2, 0);
    for (int kind = 0; kind < 6; kind++) {
        stc_saved *saved = NULL;
        EXPECT_OK(stc_saved_open("steps/step-2", NULL, &saved));
        stc_trainer *trainer = small_trainer(saved);
        stc_saved_close(saved);
        EXPECT_OK(train_on_vectors(trainer, 3, 3));
        EXPECT_OK(stc_trainer_save(trainer, "steps", &(stc_save_options){.keep = 2}));
        stc_trainer_destroy(trainer);

        const char *words = damage(kind);
        EXPECT_ERROR(stc_saved_open("steps/step-3", NULL, &saved), STC_DAMAGED, words);
        cr_assert_eq(newest_step("steps", (stc_find_options){.unchecked = true}), kind < 3 ? 3 : 2);
        cr_assert(newest_step("steps", looking) == 2 && exists("steps/step-3"));
        warnings[0] = '\0';
        cr_assert_eq(newest_step("steps", tidying), 2);
        cr_assert(strstr(warnings, words) && strstr(warnings, "it is now steps/step-3.damaged"),
                  "%s", warnings);
    }
    EXPECT_OK(stc_saved_remove("steps"));
    cr_assert_str_eq(names_in("steps"), "step-3.damaged step-3.damaged-2 step-3.damaged-3 "
                                        "step-3.damaged-4 step-3.damaged-5 step-3.damaged-6");
    stc_saved *saved = NULL;
    EXPECT_ERROR(stc_saved_find("steps", NULL, &saved), STC_DAMAGED, "holds only damaged steps");
}

Test(directory, with_no_whole_step_the_search_fails_and_changes_nothing) {
    save_steps("steps", 3, 2);
    damage(0);
    flip_a_bit("steps/step-2/rank-00000.safetensors", 1);
    stc_saved *saved = NULL;
    EXPECT_ERROR(stc_saved_find("steps", &tidying, &saved), STC_DAMAGED,
                 "no step in steps is whole; of the newest, steps/step-3/rank-00001");
    cr_assert_str_eq(names_in("steps"), "step-2 step-3");
}

static stc_status attach_one(void *context, const char *folder) {
    stc_path path;
    STC_TRY(stc_path_join(folder, "vocabulary.txt", &path));
    return stc_file_write(path.text, context, strlen(context));
}

Test(directory, attached_files_are_checked_too) {
    stc_trainer *trainer = small_trainer(NULL);
    EXPECT_OK(stc_trainer_save(trainer, "steps",
                               &(stc_save_options){.attach = attach_one, .context = "a b c"}));
    stc_trainer_destroy(trainer);
    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_open("steps/step-0", NULL, &saved));
    cr_assert_str_eq(stc_saved_attachments(saved), "steps/step-0/attached");
    stc_saved_close(saved);
    cr_assert_str_eq(contents_of("steps/step-0/attached/vocabulary.txt", NULL), "a b c");
    put_text("steps/step-0/attached/vocabulary.txt", "a b d");
    EXPECT_ERROR(stc_saved_open("steps/step-0", NULL, &saved), STC_DAMAGED, "vocabulary.txt");
}

static stc_status die(void *context, const char *folder) {
    (void)context, (void)folder;
    raise(SIGKILL);
    return STC_OK;
}

Test(directory, killed_during_the_second_save_the_first_loads_and_the_next_clears_up) {
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer lets no thread start after a fork");
#endif
    pid_t child = fork();
    if (!child) {
        stc_trainer *trainer = small_trainer(NULL);
        for (int step = 1; step <= 2; step++) {
            stc_save_options options = {.keep = 1, .attach = step == 2 ? die : NULL};
            if (train_on_vectors(trainer, step, step) ||
                stc_trainer_save(trainer, "steps", &options))
                _exit(1);
        }
        _exit(0);
    }
    int outcome = 0;
    cr_assert(waitpid(child, &outcome, 0) == child && WTERMSIG(outcome) == SIGKILL);
    cr_assert(strstr(names_in("steps"), ".step-2."));

    stc_saved *saved = NULL;
    EXPECT_OK(stc_saved_find("steps", &tidying, &saved));
    stc_trainer *again = small_trainer(saved), *alone = small_trainer(NULL);
    stc_saved_close(saved);
    EXPECT_OK(train_on_vectors(again, 2, 3));
    EXPECT_OK(train_on_vectors(alone, 1, 3));
    expect_same_state(again, alone);
    EXPECT_OK(stc_trainer_save(again, "steps", NULL));
    cr_assert_str_eq(names_in("steps"), "step-1 step-3");
    cr_assert_str_empty(warnings);
    stc_trainer_destroy(again);
    stc_trainer_destroy(alone);
}

Test(directory, a_step_is_replaced_by_one_of_its_number_and_serves_until_that_is_there) {
    save_steps("steps", 1, 0);
    cr_assert_eq(rename("steps/step-1", "steps/step-1.old"), 0); // as a kill would leave it
    cr_assert_eq(newest_step("steps", tidying), 1);
    stc_trainer *trainer = small_trainer(NULL);
    EXPECT_OK(train_on_vectors(trainer, 1, 1));
    EXPECT_OK(stc_trainer_save(trainer, "steps", &(stc_save_options){.notes = "first"}));
    EXPECT_OK(stc_trainer_save(trainer, "steps", &(stc_save_options){.notes = "second"}));
    stc_trainer_destroy(trainer);
    cr_assert_str_eq(names_in("steps"), "step-1");
    cr_assert(strstr(contents_of("steps/step-1/manifest.json", NULL), "second"));
}

Test(directory, a_save_that_is_refused_changes_nothing_and_training_goes_on) {
    save_steps("steps", 2, 1);
    stc_trainer *trainer = small_trainer(NULL);
    stc_save_options options = {.keep = 1};
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &options), STC_INVALID,
                 "saving step 0: steps holds the later step 2");
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    EXPECT_OK(stc_trainer_backward(trainer, vectors_of(3), NULL));
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &options), STC_INVALID, "step 3 has begun");
    EXPECT_OK(stc_trainer_update(trainer, NULL));
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &(stc_save_options){.notes = "\xff"}),
                 STC_INVALID, "UTF-8");
    EXPECT_ERROR(stc_trainer_save(trainer, "steps/step-2/manifest.json", NULL), STC_IO_FAILED,
                 "Not a directory");
    EXPECT_OK(train_on_vectors(trainer, 4, 4));

    EXPECT_OK(
        stc_trainer_write(trainer, STC_WEIGHTS, (stc_parameter){2}, 5, 1, &(float){INFINITY}));
    EXPECT_ERROR(stc_trainer_save(trainer, "steps", &options), STC_NOT_FINITE, "p1 holds values");
    options.in_background = true;
    EXPECT_OK(stc_trainer_save(trainer, "steps", &options));
    EXPECT_ERROR(stc_trainer_finish_save(trainer), STC_NOT_FINITE, "saving step 4: p1");
    EXPECT_OK(stc_trainer_finish_save(trainer));
    stc_trainer_destroy(trainer);
    cr_assert_str_eq(names_in("steps"), "step-2");
}

static stc_status wait_for_leave(void *leave, const char *folder) {
    (void)folder;
    sem_wait(leave);
    return STC_OK;
}

Test(directory, training_goes_on_during_a_save_and_changes_nothing_of_it) {
    sem_t leave;
    sem_init(&leave, 0, 0);
    save_steps("steps", 1, 1);
    save_steps("alone", 2, 1);
    stc_trainer *trainer = small_trainer(NULL), *rival = small_trainer(NULL);
    EXPECT_OK(train_on_vectors(trainer, 1, 2));
    stc_save_options options = {
        .keep = 1, .in_background = true, .attach = wait_for_leave, .context = &leave};
    EXPECT_OK(stc_trainer_save(trainer, "steps", &options));
    EXPECT_OK(train_on_vectors(trainer, 3, 5));
    cr_assert(stc_trainer_is_saving(trainer));
    cr_assert_eq(newest_step("steps", looking), 1);
    EXPECT_ERROR(stc_trainer_save(rival, "steps", NULL), STC_IO_FAILED, "is writing steps");

    sem_post(&leave);
    while (stc_trainer_is_saving(trainer))
        usleep(1000);
    cr_assert_str_eq(names_in("steps"), "step-2");
    cr_assert(same_contents("steps/step-2/manifest.json", "alone/step-2/manifest.json"));
    EXPECT_OK(stc_trainer_finish_save(trainer));
    stc_trainer_destroy(rival);
    stc_trainer_destroy(trainer);
}

Test(directory, with_no_room_for_a_copy_the_save_is_made_at_once) {
    const net *n = deep_net(2);
    stc_trainer_options options = {.ranks = 1, .optimizer = stc_adamw(0.01)};
    stc_trainer *trainer = net_trainer(n, vectors_of(1), options);
    options.memory_limit =
        stc_trainer_memory(trainer, 0).planned_bytes + stc_trainer_saved_bytes(trainer) / 2;
    stc_trainer_destroy(trainer);
    trainer = net_trainer(n, vectors_of(1), options);
    stc_save_options saving = {.in_background = true, .attach = attach_one, .context = ""};
    EXPECT_OK(stc_trainer_save(trainer, "steps", &saving));
    cr_assert(!stc_trainer_is_saving(trainer) && exists("steps/step-0/attached/vocabulary.txt"));
    stc_trainer_destroy(trainer);
}

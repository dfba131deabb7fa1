// Whichever call fails in a trainer's life, every rank gets an error that names the cause, nothing
// is left open or running, and every step that was published is whole.
#include "faults/inject.h"
#include "faults/life.h"
#include "faults/sweep.h"
#include "io/scratch.h"
#include "support/expect.h"
#include "support/toy.h"

#include "base/folder.h"

#include <glob.h>
#include <pthread.h>
#include <stdio.h>

SCRATCH_SUITE(life);

typedef struct trial {
    fault_kind kind;
    long nth;
    int ranks; // that each live a life: those of a world, or 1
    bool sliced;
    life lives[LIFE_RANKS];
    pthread_barrier_t meeting;
    fault_tally tally;
    char name[128];
} trial;

// The world's own threads and memory are no part of the trial.
static stc_status live_in_world(stc_group *world, void *context) {
    trial *t = context;
    int rank = stc_group_rank(world);
    pthread_barrier_wait(&t->meeting);
    if (rank == 0)
        fault_arm(t->kind, t->nth);
    pthread_barrier_wait(&t->meeting);
    t->lives[rank].world = world;
    live(&t->lives[rank]);
    pthread_barrier_wait(&t->meeting);
    if (rank == 0)
        t->tally = fault_disarm();
    pthread_barrier_wait(&t->meeting);

    // A rank that was through before the last transfer failed learns of it when it leaves.
    if (!t->lives[rank].status && t->kind == FAULT_TRANSFER && t->tally.victim)
        t->lives[rank].status = stc_group_barrier(world);
    return STC_OK;
}

static void run_trial(trial *t) {
    EXPECT_OK(stc_path_remove("saves"));
    EXPECT_OK(stc_path_remove("model"));
    for (int rank = 0; rank < t->ranks; rank++)
        t->lives[rank].sliced = t->sliced;
    if (t->ranks == 1) {
        fault_arm(t->kind, t->nth);
        live(&t->lives[0]);
        t->tally = fault_disarm();
    } else {
        pthread_barrier_init(&t->meeting, NULL, LIFE_RANKS);
        stc_status_free(stc_run_ranks(LIFE_RANKS, LIFE_TIMEOUT, live_in_world, t));
        pthread_barrier_destroy(&t->meeting);
    }
    snprintf(t->name, sizeof t->name, "%s %ld%s (%s, in %s)", fault_descriptions[t->kind].name,
             t->nth, t->sliced ? " under tp" : "",
             t->tally.victim ? t->tally.victim : "not reached",
             t->lives[0].stricken ? t->lives[0].stricken : "nothing");
}

// A save does without its copy of the state, without its thread, and without the step before.
static bool may_be_survived(const trial *t) {
    if (!t->tally.victim || t->kind == FAULT_HICCUPS)
        return true;
    bool in_a_save = false;
    for (const life *l = t->lives; l < t->lives + t->ranks; l++)
        in_a_save |= l->stricken && strstr(l->stricken, "a save");
    return in_a_save && (t->kind == FAULT_THREAD || t->lives[0].rewrote_frozen ||
                         strcmp(t->tally.victim, "posix_memalign") == 0);
}

static void expect_clear_ending(const trial *t, double right_loss) {
    bool failed = t->lives[0].status;
    cr_expect(failed ? t->tally.victim && t->kind != FAULT_HICCUPS : may_be_survived(t),
              "%s gave '%s'", t->name, stc_status_message(t->lives[0].status));
    for (int rank = 0; rank < t->ranks; rank++) {
        const life *l = &t->lives[rank];
        const char *message = stc_status_message(l->status);
        if (failed ? !strstr(message, fault_descriptions[t->kind].symptom)
                   : l->status || l->loss != right_loss)
            cr_expect_fail("%s gave rank %d a loss of %g and '%s'", t->name, rank, l->loss,
                           message);
    }
}

static void expect_whole_files(const trial *t) {
    glob_t steps = {0};
    glob("saves/step-*", 0, NULL, &steps);
    int64_t newest = 0;
    for (size_t index = 0; index < steps.gl_pathc; index++) {
        stc_saved *saved = NULL;
        stc_status status = stc_saved_open(steps.gl_pathv[index], NULL, &saved);
        cr_assert(!status, "after %s: %s", t->name, stc_status_message(status));
        newest = stc_saved_step(saved); // they are in order
        stc_saved_close(saved);
    }
    globfree(&steps);
    for (int rank = 0; rank < t->ranks; rank++)
        cr_assert_geq(newest, t->lives[rank].published, "%s lost a step", t->name);
    if (!t->lives[0].status || exists("model/config.json"))
        cr_expect(same_contents("model/model.safetensors", "right/model.safetensors") &&
                      same_contents("model/config.json", "right/config.json"),
                  "%s spoilt the model", t->name);
    if (!glob("{saves/*.damaged,{saves,saves/step-*,saves/step-*/*,model}/*.partial}",
              GLOB_BRACE | GLOB_PERIOD, NULL, &steps))
        cr_expect_fail("%s left %s behind", t->name, steps.gl_pathv[0]);
    globfree(&steps);
}

static void try_fault(trial t, double right_loss) {
    scratch_forget();
    holdings before = count_holdings();
    run_trial(&t);
    expect_clear_ending(&t, right_loss);
    expect_whole_files(&t);
    for (int rank = 0; rank < t.ranks; rank++)
        stc_status_free(t.lives[rank].status);
    scratch_forget();
    holdings after = count_holdings();
    if (memcmp(&before, &after, sizeof before) != 0)
        cr_expect_fail("%s left %ld blocks, %ld threads, %ld mappings and %ld descriptors", t.name,
                       after.blocks - before.blocks, after.threads - before.threads,
                       after.mappings - before.mappings, after.descriptors - before.descriptors);
}

// Its model is kept in right/.
static trial live_unharmed(fault_kind kind, int ranks, bool sliced) {
    setenv("HWLOC_SYNTHETIC", "pu:1", true); // reading the real machine would take most of the time
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 10, \"n_positions\": 2, "
                            "\"n_embd\": 4, \"n_head\": 4, \"n_layer\": 1}");
    trial t = {.kind = kind, .ranks = ranks, .sliced = sliced};
    run_trial(&t);
    for (int rank = 0; rank < ranks; rank++)
        EXPECT_OK(t.lives[rank].status);
    EXPECT_OK(stc_path_remove("right"));
    EXPECT_OK(stc_path_rename("model", "right"));
    return t;
}

static void sweep_lives(fault_kind kind, long quick, long thorough) {
    for (int variant = 0; variant < 4; variant++) {
        int ranks = variant % 2 ? LIFE_RANKS : 1;
        bool sliced = variant / 2;
        trial unharmed = live_unharmed(kind, ranks, sliced);
        cr_assert_gt(unharmed.tally.count, 0, "no call is counted");
        sweep s =
            sweep_begin(unharmed.tally.count, sweep_size(sliced ? quick / 3 : quick, thorough));
        while (sweep_next(&s))
            if (sweep_owns(s.made))
                try_fault((trial){.kind = kind, .nth = s.nth, .ranks = ranks, .sliced = sliced},
                          unharmed.lives[0].loss);
        cr_log_info("%s, %s%s: %ld trials of %ld", fault_descriptions[kind].name,
                    ranks == 1 ? "threads" : "a world", sliced ? " under tp" : "", s.trials,
                    s.total);
    }
}

Test(life, ends_cleanly_whichever_allocation_fails) {
    sweep_lives(FAULT_ALLOCATION, 15, EVERY_CALL);
}

static stc_status create_with_no_memory_on_one_rank(stc_group *world, void *context) {
    trial *t = context;
    stc_model *model = NULL;
    stc_trainer *trainer = NULL;
    STC_TRY(toy_model(t->ranks, &model));
    stc_batch batch = toy_batch(TOY_ROWS);
    if (pthread_barrier_wait(&t->meeting))
        fault_arm(FAULT_ALLOCATION, 1);
    pthread_barrier_wait(&t->meeting);
    t->lives[stc_group_rank(world)].status =
        stc_trainer_create(model, batch, &(stc_trainer_options){.world = world}, &trainer);
    stc_model_destroy(model);
    return STC_OK;
}

// It comes before the ranks have met, and a sample would seldom hit it.
Test(life, never_begins_on_any_rank_if_a_trainers_first_allocation_fails) {
    trial t = {.ranks = 2};
    pthread_barrier_init(&t.meeting, NULL, 2);
    EXPECT_OK(stc_run_ranks(2, LIFE_TIMEOUT, create_with_no_memory_on_one_rank, &t));
    pthread_barrier_destroy(&t.meeting);
    for (int rank = 0; rank < 2; rank++)
        EXPECT_ERROR(t.lives[rank].status, STC_OUT_OF_MEMORY, "out of memory");
}

Test(life, ends_cleanly_wherever_memory_runs_out_for_good) {
    sweep_lives(FAULT_EXHAUSTION, 8, 1000);
}

Test(life, ends_cleanly_whichever_allocation_of_janssons_fails) {
    sweep_lives(FAULT_JSON_ALLOCATION, 6, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_thread_cannot_start) {
    sweep_lives(FAULT_THREAD, 6, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_file_cannot_be_opened_or_read) {
    sweep_lives(FAULT_OPEN, 6, EVERY_CALL);
    sweep_lives(FAULT_READ, 4, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_write_fails) {
    sweep_lives(FAULT_WRITE, 10, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_sync_fails) {
    sweep_lives(FAULT_SYNC, 12, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_rename_fails) {
    sweep_lives(FAULT_RENAME, 14, EVERY_CALL);
}

Test(life, ends_cleanly_whichever_transfer_fails) {
    sweep_lives(FAULT_TRANSFER, 12, EVERY_CALL);
}

Test(life, ends_cleanly_wherever_the_disk_fills_up) {
    sweep_lives(FAULT_FULL_DISK, 5, 500);
}

Test(life, is_the_same_when_reads_and_writes_are_short_and_interrupted) {
    trial unharmed = live_unharmed(FAULT_NONE, 1, false);
    for (long bytes = 7; bytes < 5000; bytes *= 25)
        try_fault((trial){.kind = FAULT_HICCUPS, .nth = bytes, .ranks = 1}, unharmed.lives[0].loss);
    cr_expect(fault_has_struck());
}

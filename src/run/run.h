// The parts of a run. Every rank makes each call that gives a status, and gets the same outcome.
#ifndef STC_RUN_RUN_H
#define STC_RUN_RUN_H

#include "run/folder/folder.h"
#include "run/loss_monitor.h"
#include "run/options.h"
#include "run/time_limit.h"
#include "train/loop_calls.h"

#include <stagecoach/machine.h>

#include <jansson.h>

struct stc_run {
    stc_run_options options;
    stc_run_state state;
    stc_run_files folder;
    double opened_at;

    stc_saved *resumed;
    json_t *settings, *resumed_settings; // each name with its value, as a string
    double optimizer_rate;               // of the trainer, if the run has made it

    bool is_rank_0;       // which has the metrics and writes the results
    bool has_lost_folder; // so nothing more may be written
    bool has_made_trainer;

    // From stc_run_train on.
    bool sets_rate, checks_last_update;
    bool has_skipped, evaluation_was_interrupted;
    bool must_not_save; // a save has failed, or the weights are no longer the last step's
    stc_trainer *trainer;
    stc_loop_options loop;
    stc_rate_schedule rates;
    int64_t batch_rows;
    stc_loss_monitor monitor;
    stc_time_limit time_limit;
    double step_began, last_evaluated;
    double report_due;
    double save_began; // the last one, or else the steps
    char *summary;
};

static inline int64_t stc_last_step(const stc_run *run) {
    return run->state.totals.last.step;
}

static inline bool stc_is_out_of_patience(const stc_run *run) {
    int64_t patience = run->loop.early_stopping_patience;
    return patience && run->monitor.evaluations_without_gain >= patience;
}

static inline bool stc_has_no_steps_left(const stc_run *run) {
    return stc_last_step(run) == run->loop.steps || stc_is_out_of_patience(run);
}

// ---- run.c ----

// Brings the state up to date, and tells the program.
void stc_run_notify(stc_run *run, stc_run_event event);

// ---- resume_checks.c ----

// Opens the newest whole step, and sets damaged ones aside. A folder that has any is locked.
STC_MUST_USE stc_status stc_find_resumed_step(stc_run *run);

STC_MUST_USE stc_status stc_check_rate_schedule(stc_run *run);

// Refuses a setting that the resumed step has, and that this start has not declared.
STC_MUST_USE stc_status stc_check_dropped_settings(const stc_run *run);

// ---- evaluation.c ----

STC_MUST_USE stc_status stc_get_batch(const stc_batch_source *source, stc_group *world,
                                      int64_t number, stc_batch *out_batch);

// A rank that does not know its veto to be unanimous asks for the batch all the same, as others may
// be doing, since a source may communicate.
typedef enum stc_veto { STC_NO_VETO, STC_OWN_VETO, STC_UNANIMOUS_VETO } stc_veto;

// A veto, or else the batch or the error that the source gives this rank.
stc_proposal stc_proposal_of(const stc_batch_source *source, int64_t number, stc_veto veto);

// Only its shapes count.
STC_MUST_USE stc_status stc_example_batch(const stc_batch_source *source, stc_group *world,
                                          int64_t number, stc_batch *out_batch);

// ---- validation/validation.c ----

// Compiles for the held-out data, if there is any.
STC_MUST_USE stc_status stc_prepare_validation(stc_run *run);

// Scores the weights before step 1, if the run starts there and is to. It writes nothing.
STC_MUST_USE stc_status stc_validate_on_start(stc_run *run);

bool stc_is_due_to_validate(const stc_run *run);

// Scores the last step. A request to stop or the deadline interrupts it, and the resumed run then
// makes up for it.
STC_MUST_USE stc_status stc_validate(stc_run *run, double deadline);

// ---- validation/best_step.c ----

// Whether the last step is the best so far, in a run that exports that one.
bool stc_must_save_as_best(const stc_run *run);

// The step that model/ is to hold, once the last one is saved.
int64_t stc_step_to_export(const stc_run *run);

// Gives the trainer the weights of an earlier step of the run.
STC_MUST_USE stc_status stc_load_weights(stc_run *run, const stc_saved *saved);

// Warns if the best step that is exported is no better than the model that the run began with.
void stc_warn_if_nothing_was_gained(const stc_run *run);

// ---- loop.c ----

// Compiles for the first step, and for the evaluations that the run will make.
STC_MUST_USE stc_status stc_prepare_loop(stc_run *run);

// Makes the metrics agree with the step that the run starts from, and takes steps until the last,
// an early stop, a request to stop or the time limit. A trace that cannot be written is no reason
// to stop, so its error is only kept.
STC_MUST_USE stc_status stc_take_steps(stc_run *run, stc_status *out_trace_status);

// Fails if the last update has made the run diverge, which no step's loss shows.
STC_MUST_USE stc_status stc_check_last_update(stc_run *run);

// ---- saving.c ----

// By `save_every` and this rank's own clock.
bool stc_is_due_to_save(const stc_run *run);

// Begins to save the last step in the background.
STC_MUST_USE stc_status stc_begin_save(stc_run *run, bool on_request);

// Gives the outcome of a save that has ended. It does not wait.
STC_MUST_USE stc_status stc_poll_save(stc_run *run);

// Waits for the save in the background, if there is one.
STC_MUST_USE stc_status stc_await_save(stc_run *run);

// Returns once the last step is saved, unless the run saves none.
STC_MUST_USE stc_status stc_save_now(stc_run *run);

// Removes the saved steps beyond `keep`, but for the best, the last good one, and the last one on
// the former data.
STC_MUST_USE stc_status stc_prune_saved_steps(stc_run *run);

// Writes model/, unless that holds a later step.
STC_MUST_USE stc_status stc_write_model(stc_run *run);

// ---- finish.c ----

// Takes the outcome of the steps. It saves what can be saved, writes the results, and gives the
// run's outcome.
STC_MUST_USE stc_status stc_finish_run(stc_run *run, stc_status status);

// ---- folder/disk_space.c ----

// For rank 0. It refuses a run that is sure to fill the disk, and warns of one that will if it
// lasts long enough to save all the steps that it keeps.
STC_MUST_USE stc_status stc_check_disk_space(const stc_run *run);

#endif

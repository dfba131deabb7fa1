// The subcommand train: a language model and its data sets on the library's run. Every rank makes
// each call, and gets the same outcome.
#ifndef STC_CLI_COMMANDS_TRAIN_TRAINING_H
#define STC_CLI_COMMANDS_TRAIN_TRAINING_H

#include "cli/commands/train/resume_checks.h"
#include "cli/commands/train/run_config.h"
#include "cli/commands/train/short_batch.h"
#include "cli/inputs/batches.h"
#include "cli/inputs/reference.h"
#include "cli/output/paths.h"
#include "cli/output/progress.h"

typedef struct training {
    settings *settings;
    engine engine;
    stc_run *run;
    const stc_run_state *state;
    resumption resumed;
    run_config config;

    // What the run's options point to.
    const char *allowed_changes[MOST_OPTIONS + 1];
    model_files model_files;
    stc_rate_schedule rates;
    stc_short_text unit, no_targets; // the task's, once the model is open
    stc_path folder;                 // that the run has made, if there was no --out

    stc_dataset *data;
    batches held_out;          // with no data set if there is no --val-data
    fingerprints fingerprints; // those of rank 0 count
    data_digest data_digest, digest_of_all;
    int64_t first_row; // of the data, for the first step of this start
    int64_t end_row;   // where --epochs ends the run; 0 if --steps does
    short_batch last_batch;
    references references;
    uint64_t scores_key; // of what decides the reference's scores, the same on all ranks
    bool was_cut_short;  // by --time-limit, while the reference scored; its scores are kept

    progress progress, evaluation_progress; // the second is zero between evaluations
    double save_began;                      // the last one, or else the steps
    int64_t announced_step;                 // whose save is to be told of
    double export_val_loss; // of a model/ that is narrower than the weights; otherwise NaN
    char *json;             // that a callback gave last
    bool has_started, has_seen_other_data, has_written_model;
} training;

// ---- setup.c ----

// Opens the run, the model and the data, resolves the options, and starts the trainer.
STC_MUST_USE stc_status training_prepare(training *t);

// ---- fingerprints.c ----

// Of the --model of any open engine. It communicates nothing.
STC_MUST_USE stc_status fingerprint_source(const engine *e, const settings *s,
                                           uint64_t *out_digest);

// Once the engine is open.
STC_MUST_USE stc_status training_fingerprint_model(training *t);

// Once the data is open. It does not wait.
void training_begin_fingerprints(training *t);

// Each waits for those that a step needs. The second also carries on what the resumed step knew.
STC_MUST_USE stc_status training_await_fingerprints(training *t);
STC_MUST_USE stc_status training_resume_fingerprints(training *t);

// ---- reference.c ----

// Once the run's length is known, and before its engine starts. It leaves a resumed run with all
// the scores that it needs.
STC_MUST_USE stc_status training_open_references(training *t);

// Removes the scores that were kept for another start. Call it once a saved step has them.
void training_remove_kept_scores(const training *t);

// Ends a start that `was_cut_short`.
STC_MUST_USE stc_status training_end_before_steps(training *t);

// ---- callbacks.c ----

// All that the loop needs. It points into `t`.
stc_loop_options training_loop_options(training *t);

// The rows that the run will have taken at its end, those of earlier starts included.
int64_t training_rows(const training *t);

// ---- events.c ----

// Shows on the terminal what the run does.
void training_show_event(void *context, stc_run_event event, const stc_run_state *state);
void training_show_progress(void *context, const stc_progress *at);

// Names the steps that --overwrite has set aside, if any.
void training_show_replaced_steps(const training *t);

// ---- export_loss.c ----

// Sets `export_val_loss`. It leaves the trainer's weights rounded as those of model/ are.
STC_MUST_USE stc_status training_evaluate_export(training *t);

#endif

// A run of the subcommand train, whose parts are in the files train*.c. Every rank makes each call,
// and gets the same outcome.
#ifndef STC_CLI_COMMANDS_TRAIN_TRAINING_H
#define STC_CLI_COMMANDS_TRAIN_TRAINING_H

#include "cli/commands/train/resume_checks.h"
#include "cli/commands/train/short_batch.h"
#include "cli/inputs/engine.h"
#include "cli/output/progress.h"
#include "cli/run/loss_monitor.h"
#include "cli/run/run_folder.h"
#include "cli/run/time_limit.h"

typedef struct saving {
    int64_t published; // the newest step that is whole; 0 for none
    int64_t pending;   // the step that is being written; 0 for none
    double began;      // the last save, or else the steps
    bool announced;    // whether the pending one is to be told of
    bool has_failed;
    bool has_seen_other_data;
} saving;

typedef struct training {
    settings *settings;
    engine engine;
    bool writes; // of all ranks, one has the run's log and results
    run_folder folder;
    resumption resumed;

    stc_dataset *data;
    stc_dataset *held_out;     // NULL without --val-data
    fingerprints fingerprints; // the leader's count
    data_digest data_digest, digest_of_all;
    short_batch last_batch;
    stc_rate_schedule rates;

    int64_t first_step; // of this start
    int64_t model_step; // that model/ holds; 0 for none
    run_totals totals;
    loss_monitor monitor;
    progress progress;
    saving saving;
    time_limit time_limit;
    bool checks_last_update;
    bool has_lost_folder; // so nothing more may be written
    bool has_skipped;
    bool scoring_was_cut_short;
    double step_began;
    double last_scored;
} training;

// ---- train_setup.c ----

// Everything that can refuse the run happens here. It ends with the folder made and locked, and
// has changed nothing of an earlier run's but the names of damaged steps.
STC_MUST_USE stc_status training_prepare(training *t);

// ---- train_fingerprints.c ----

// Once the job is open.
STC_MUST_USE stc_status training_fingerprint_model(training *t);

// Once the data is open. It does not wait.
void training_begin_fingerprints(training *t);

// Each waits for those that a step needs. The second also carries on what the resumed step knew.
STC_MUST_USE stc_status training_await_fingerprints(training *t);
STC_MUST_USE stc_status training_resume_fingerprints(training *t);

// ---- train_steps.c ----

// Makes the log agree with the step that the run starts from, and takes steps until the last, a
// signal or the time limit. A trace that cannot be written is no reason to stop, so its error is
// only kept.
STC_MUST_USE stc_status training_take_steps(training *t, stc_status *out_trace_status);

// Fails if the last update has made the run diverge, which no step's loss shows.
STC_MUST_USE stc_status training_check_last_update(training *t);

// ---- train_saving.c ----

// By --save-every and this rank's own clock.
bool training_is_due_to_save(const training *t);

// Begins to save the last step in the background.
STC_MUST_USE stc_status training_begin_save(training *t, bool on_request);

// Takes note of a save that has ended, and gives its outcome. It does not wait.
STC_MUST_USE stc_status training_tend_save(training *t);

// Returns once the last step is saved, unless the run saves none.
STC_MUST_USE stc_status training_save_now(training *t);

// Removes the saved steps beyond --keep, but for the best, the last good one, and the last one on
// the former --data.
STC_MUST_USE stc_status training_prune(training *t);

// Names the steps that --overwrite has set aside, if any.
void training_tell_of_replaced_steps(const training *t);

// Takes the cause of a run's failure, saves what can be saved, and adds where the run can go on.
STC_MUST_USE stc_status training_rescue(training *t, stc_status cause);

// Writes model/, unless that holds a later step.
STC_MUST_USE stc_status training_write_model(training *t);

#endif

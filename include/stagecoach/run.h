// A training run: the loop over a trainer, and the folder that it writes.
//
//     stc_run_open             checks the folder, and finds the step to resume
//     stc_run_create_trainer   makes a trainer that goes on from there
//     stc_run_train            takes steps, evaluates, saves, and writes the model and the report
//     stc_trainer_destroy, and then stc_run_close
//
// One thread at a time may use a run, and callbacks come on that thread unless they say otherwise.
// In a world every rank makes the calls that give a status, in the same order, and gets the same
// outcome. STC_INVALID and STC_DAMAGED mean that no step was taken and nothing was replaced.
#ifndef STAGECOACH_RUN_H
#define STAGECOACH_RUN_H

#include <stagecoach/evaluation.h>
#include <stagecoach/file.h>
#include <stagecoach/format.h>
#include <stagecoach/saved.h>

#include <stdio.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_run stc_run;

// The folder of the saved steps, within a run's.
#define STC_CHECKPOINTS_NAME "checkpoints"

// ---- Opening ----

// What messages call things, for a program whose users know them as flags, such as "--out". By
// default they name the fields of this header, such as ".folder".
typedef struct stc_run_wording {
    const char *folder, *resume, *overwrite, *allow_change, *trace;
    const char *steps, *learning_rate, *eval_data, *no_checkpoints, *keep;
    const char *length;         // what `steps` was worked out from; the same
    const char *setting_prefix; // goes before a setting's name; ""
    const char *save_request;   // "a request"
    const char *unit;           // what the first loss term counts; "target"
    const char *no_targets;     // the error of an evaluation that counted none
    const char *eval_every;     // ".eval_every"
} stc_run_wording;

// Whatever these point to must outlive the run.
typedef struct stc_run_options {
    const char *folder; // a new one under runs/, named by the date
    stc_group *world;   // NULL if all ranks are threads

    // A folder that holds a run is refused without one of these. The first goes on from the newest
    // whole step, or starts afresh if none was ever saved. The second sets the earlier steps aside
    // until this run has finished.
    bool resume, overwrite;

    // The settings that may differ from those of the resumed step. The last name is NULL.
    const char *const *allow_change;

    const char *trace; // a file for the timeline of some steps; none

    // The files in model/ that `write_model` may replace, and then NULL. The first is there only
    // beside a whole model. "model.safetensors"
    const char *const *model_files;

    // Names the option through which the program reads a file that the run would replace, which is
    // then refused, or gives NULL. It runs on rank 0, on any thread.
    const char *(*reader_of)(void *context, const char *path);

    // Hears of warnings on rank 0, on any thread. Without it each is a line on stderr.
    void (*warn)(void *context, const char *warning);
    void *context;

    stc_run_wording wording;
} stc_run_options;

// Refuses a folder that cannot be written, that another run is using, or in which a file that no
// run wrote would be replaced. It locks a folder that holds a run, and reads all of the step to
// resume. It changes nothing but the names of damaged steps. `options` may be NULL.
STC_MUST_USE stc_status stc_run_open(const stc_run_options *options, stc_run **out_run);

// Destroy the trainer first, since it may be writing until then. `run` may be NULL.
void stc_run_close(stc_run *run);

// ---- Resume checks ----

// Declares something of yours that decides the result, such as the data's version. Its value is
// saved with each step and listed in the summary. Another value than the resumed step's is refused,
// and so, by stc_run_train, is a setting that is no longer declared.
STC_MUST_USE stc_status stc_run_check_setting(stc_run *run, const char *name, const char *format,
                                              ...) STC_PRINTF(3);

// For a change that you have found yourself: the same refusal, unless `allow_change` has the name.
// It communicates nothing, and any thread may call it.
STC_MUST_USE stc_status stc_run_check_change(const stc_run *run, const char *name,
                                             const char *before, const char *now);

// Refuses a length that the run or its model/ is past already. stc_run_train does so too; this is
// for a program that would know before it loads a large model.
STC_MUST_USE stc_status stc_run_check_steps(const stc_run *run, int64_t steps);

// stc_trainer_create in the run's world and from the resumed step. The options that decide the
// result, the parameters that are frozen or in groups, the example's shapes and later the loop's
// `rates` become settings. A program that calls stc_trainer_create itself gives it `resumed` of the
// run's state, and takes on those checks.
STC_MUST_USE stc_status stc_run_create_trainer(stc_run *run, stc_model *model, stc_batch example,
                                               const stc_trainer_options *options,
                                               stc_trainer **out_trainer);

// ---- Where a run stands ----

// A line of metrics.jsonl.
typedef struct stc_step_metrics {
    int64_t step;   // 0 before the first
    int64_t tokens; // the count of the first loss term
    double loss, grad_norm, lr, seconds;
    double val_loss; // NaN where it was not measured
    double loss_scale;
    double ideal_seconds; // for its model FLOPs at the GPUs' peak; 0 if that is not known
    bool overflowed, skipped;
    int64_t input_tokens;    // from `count_input_tokens`; -1 if it is not known
    stc_metrics metrics;     // of stc_add_metric
    stc_metrics val_metrics; // none where `val_loss` was not measured
} stc_step_metrics;

// Of the whole run, with the parts before it was resumed.
typedef struct stc_run_totals {
    stc_step_metrics last;
    int64_t tokens;
    double seconds;
    int64_t input_tokens; // -1 unless it is known of every step
} stc_run_totals;

// A step of 0 is none.
typedef struct stc_run_state {
    const stc_saved *resumed; // NULL if the run starts afresh
    int64_t first_step;       // of this start
    stc_run_totals totals;

    int64_t saved_step;  // the newest that is whole
    int64_t saving_step; // that is being written
    int64_t model_step;  // that model/ holds
    int64_t best_step;   // of the saved steps, the one with the least `val_loss`
    double best_val_loss;

    double deadline; // that the time limit gave the last evaluation; 0 for none
    bool finished;   // it has taken and evaluated its last step, or has stopped early

    bool stopped_early; // by `early_stopping_patience`, before its last step

    // Once the steps have ended.
    double mfu;          // on rank 0; 0 if it is not known
    const char *summary; // as JSON, once summary.json has been written; NULL until then

    // The held-out score before step 1, also in a resumed run. The loss is NaN if there is none.
    double initial_val_loss;
    stc_metrics initial_val_metrics;
} stc_run_state;

// It lasts as long as the run, and changes as that goes on.
const stc_run_state *stc_run_get_state(const stc_run *run);

// Where the folder is now, since it may be moved while the run writes to it.
stc_path stc_run_folder(const stc_run *run);

// The folders within checkpoints/ that hold the steps of overwritten runs, with commas between.
stc_short_text stc_run_replaced_steps(const stc_run *run);

// What a run recorded in one of its saved steps. A step that no run saved is STC_INVALID.
STC_MUST_USE stc_status stc_run_read_totals(const stc_saved *saved, stc_run_totals *out_totals);

// The `best_step` of the run in `folder`, or 0. `eval_data_since` is as in its loop's options.
STC_MUST_USE stc_status stc_run_find_best_step(const char *folder, int64_t eval_data_since,
                                               int64_t *out_step);

// ---- Training ----

// Set at most one.
typedef struct stc_interval {
    int64_t steps;
    double seconds;
    bool epoch; // after each step that the loop's `ends_epoch` holds for
} stc_interval;

// A later version may add events, so ignore those that you do not know.
typedef enum stc_run_event {
    STC_RUN_STARTED,        // nothing can refuse the run any more, and it has its folder
    STC_RUN_STEPS_BEGIN,    // the metrics agree with the resumed step
    STC_RUN_STEPPED,        // `totals.last` is new
    STC_RUN_EVALUATED,      // it has its `val_loss` and `val_metrics`
    STC_RUN_SAVE_DUE,       // `saving_step` is about to be written in the background
    STC_RUN_SAVE_REQUESTED, // likewise, on request
    STC_RUN_SAVED,          // `saved_step` is new
    STC_RUN_STOPPED,        // by a request or the time limit, and is about to save
    STC_RUN_START_SCORED,   // `initial_val_loss` is new; it comes before STC_RUN_STEPS_BEGIN
    STC_RUN_STOPPED_EARLY,  // its patience has run out, and it is about to save
} stc_run_event;

// Only `steps` and `data` are needed.
typedef struct stc_loop_options {
    int64_t steps;         // of the whole run; a resumed one may be given more
    stc_batch_source data; // step N trains on batch N

    // By default its `total_steps` are `steps`, and its `peak` is the rate that the optimizer gave
    // stc_run_create_trainer. Without it the rate stays the optimizer's.
    const stc_rate_schedule *rates;

    stc_batch_source eval_data;
    int64_t eval_batches;    // none
    stc_interval eval_every; // only after the last step

    stc_interval save_every; // 30 minutes, and always at the end
    int keep;                // the newest saved steps, beside the best and the last good one; 3
    bool no_checkpoints;     // no step is ever saved, so the run cannot be resumed

    stc_requests *requests;
    double time_limit; // seconds within which the run has saved and ended; none
    double started_at; // from when those count, on stc_clock_seconds; stc_run_open

    // A run has diverged, and fails, once its loss stays above both this and twice its first loss.
    // By default it is the first loss plus 2. INFINITY lets any finite loss pass.
    double loss_limit;

    // The first step with today's data, where earlier ones had other data, so that their losses
    // are not compared. Those of rank 0 count.
    int64_t data_since, eval_data_since;

    int64_t trace_first, trace_last; // the second to the fourth step of this start
    const char *description;         // a line under the report's heading
    const char *options_json; // an object of values and lists, for the report; the run's settings

    // For the check that the disk has room.
    int64_t model_bytes;      // of model/; the parameters in f32
    int64_t attachment_bytes; // that `attach` adds to each step

    // ---- Callbacks, which come on every rank and may each be NULL ----

    // The folders that they are given lead through /proc/self, so that they follow a run that is
    // moved. For another process, give them to realpath first.

    void *context;

    // It may make requests, and call this header's functions that take a const run.
    void (*on_event)(void *context, stc_run_event event, const stc_run_state *state);

    // Each gives a JSON object as text that stays valid until the next callback. The members of the
    // first join the run's own in the notes of the step that is about to be saved. Those of the
    // second join or replace the run's own in summary.json, and it may still use the trainer.
    stc_status (*checkpoint_metadata)(void *context, const char **out_json);
    stc_status (*summarize)(void *context, const char **out_json);

    // As in stc_save_options: on rank 0 alone, and on a thread of its own.
    stc_status (*attach)(void *context, const char *folder);

    // Makes and fills `folder`, which is model/, when the run ends or stops. `saved` holds the same
    // weights as the trainer, or is NULL. By default stc_trainer_save_weights writes them.
    stc_status (*write_model)(void *context, const char *folder, const stc_saved *saved);

    // The real tokens of a step's batch, scored or not, for `input_tokens` in the metrics.
    int64_t (*count_input_tokens)(void *context, int64_t step, stc_batch batch);

    // Whether a step takes the last row of an epoch, for an interval with `epoch`. It is also asked
    // of the resumed step, and all ranks must answer alike.
    bool (*ends_epoch)(void *context, int64_t step);

    // For long work that the steps need, such as stc_reference_score. It follows STC_RUN_STARTED,
    // so no refusal can waste it, and it may use the trainer. Its error ends the run.
    stc_status (*before_steps)(void *context);

    // Hears about four times a second while a step or a batch of an evaluation lasts, and after
    // each such batch. It may make requests, and must not use the trainer.
    void (*on_progress)(void *context, const stc_progress *progress);

    // ---- Held-out scores ----

    // Ends the run once so many evaluations in a row have not lowered the least `val_loss` by more
    // than the threshold. It needs `eval_every` in steps or epochs, as `export_best` does.
    int64_t early_stopping_patience; // never
    double early_stopping_threshold;

    // Saves each step that is the best so far. When the run ends or stops, the trainer gets the
    // weights of `best_step`, and they become model/. It cannot go with `no_checkpoints`.
    bool export_best;

    // Scores `eval_data` before step 1, after `before_steps`. It is given up on a request to stop,
    // or once it has used half of the time that `time_limit` leaves.
    bool eval_on_start;

    bool no_tensorboard; // no event files are written
} stc_loop_options;

// Blocks until the last step, a request to stop or the time limit, each of which is a success:
// `finished` in the state tells them apart. After a failure it saves the weights if they are sound,
// writes the report, and names the step to resume from. A run trains once.
STC_MUST_USE stc_status stc_run_train(stc_run *run, stc_trainer *trainer,
                                      const stc_loop_options *options);

// Prints a JSON object with the members of summary.json that tell of a trainer: its layout, its
// ranks' memory and its kernels. The trainer may be only planned, and `world` may be NULL.
STC_MUST_USE stc_status stc_trainer_print_summary(const stc_trainer *trainer,
                                                  const stc_group *world, FILE *stream);

STC_END_DECLARATIONS

#endif

// All that comes before a run's first step.
#include "cli/commands/export.h"
#include "cli/commands/train/training.h"
#include "cli/distributed.h"
#include "cli/inputs/data.h"
#include "cli/inputs/vocabulary.h"
#include "cli/options/allowed_changes.h"
#include "cli/options/resumed_options.h"
#include "cli/output/number_format.h"
#include "cli/run/disk_space.h"
#include "cli/run/score.h"

#include <stagecoach/consensus.h>

#include <inttypes.h>
#include <math.h>
#include <string.h>

// ---- Options ----

static stc_status check_combinations(const settings *s) {
    if (GIVEN(s, steps) && GIVEN(s, epochs))
        return stc_fail(STC_INVALID, "--steps and --epochs both set the run's length; give one");
    if (GIVEN(s, eval_every) && !s->val_data.count)
        return stc_fail(STC_INVALID, "--eval-every has nothing to score; add --val-data");
    if (GIVEN(s, trace_steps) && !s->trace)
        return stc_fail(STC_INVALID, "--trace-steps has nowhere to write; add --trace FILE");
    if (s->resume && s->overwrite)
        return stc_fail(STC_INVALID,
                        "--resume goes on with a run and --overwrite replaces it; give one");
    if (s->out)
        STC_TRY(export_check_name(s->out));
    return allowed_changes_check(s);
}

static stc_status count_steps_of_epochs(training *t) {
    settings *s = t->settings;
    if (!GIVEN(s, epochs))
        s->epochs = 1;
    // Rounding to whole rows first keeps 1.1 epochs of 10 rows from being a little more than 11.
    double rows = fmax(1, round(s->epochs * (double)stc_dataset_describe(t->data).rows));
    double steps =
        (double)t->totals.last.step + ceil((rows - (double)t->totals.rows) / (double)s->batch_size);
    if (steps > 1e12)
        return stc_fail(STC_INVALID, "--epochs %g makes %g steps, which is too many; use fewer",
                        s->epochs, steps);
    s->steps = (int64_t)fmax(steps, 1);
    t->totals.end_row = (int64_t)fmin(rows, 9e18);
    return STC_OK;
}

static stc_status resolve_length(training *t) {
    const settings *s = t->settings;
    if (t->resumed.saved && metadata_differ(&t->resumed.metadata, OPTION_OF(steps), s))
        t->totals.end_row = 0;
    if (!s->steps)
        STC_TRY(count_steps_of_epochs(t));
    if (s->steps >= t->totals.last.step)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "%s would end the run after step %" PRId64 ", but %s has taken %" PRId64
                    "; it counts the whole run, so raise it",
                    GIVEN(s, epochs) ? "--epochs" : "--steps", s->steps, s->out,
                    t->totals.last.step);
}

// model/ is ahead of the saved steps if the run went on under --save-every never, or has lost some.
static stc_status check_not_behind_model(training *t) {
    const settings *s = t->settings;
    if (!t->resumed.saved)
        return STC_OK;
    t->model_step = t->writes ? run_folder_model_step(&t->folder) : 0;
    if (t->engine.world)
        STC_TRY(stc_group_maximum(t->engine.world, "the step of the model", &t->model_step));
    if (t->model_step <= s->steps)
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "cannot resume %s: it would end after step %" PRId64
                    ", but %s holds step %" PRId64 "; give --steps %" PRId64
                    " or more to take the steps after %" PRId64 " again, or move that model away",
                    s->out, s->steps, t->folder.model_path.text, t->model_step, t->model_step,
                    t->totals.last.step);
}

// By default the trace leaves out the first step, which pays for page faults.
static stc_status resolve_trace_steps(settings *s, int64_t first_step) {
    step_range *traced = &s->trace_steps;
    if (s->trace && !GIVEN(s, trace_steps))
        *traced = (step_range){first_step + (s->steps > first_step), first_step + 3};
    if (TYPED(s, trace_steps) && traced->first > s->steps)
        return stc_fail(STC_INVALID,
                        "--trace-steps starts at step %" PRId64 ", but the run has only %s; trace "
                        "earlier steps",
                        traced->first, format_amount(s->steps, "step").text);
    if (traced->last > s->steps && traced->first <= s->steps)
        traced->last = s->steps;
    return STC_OK;
}

static double default_rate(const stc_language_model *model) {
    if (model->weights.read)
        return 2e-5;
    return model->preset && strcmp(model->preset, "tiny") == 0 ? 1e-3 : 6e-4;
}

static stc_status resolve_rates(training *t) {
    settings *s = t->settings;
    if (!GIVEN(s, lr) && !RESUMED(s, lr))
        s->lr = default_rate(&t->engine.language_model);
    if (s->min_lr > s->lr)
        return stc_fail(STC_INVALID, "--min-lr %g is above --lr %g; lower it, or raise --lr",
                        s->min_lr, s->lr);
    stc_decay decay = strcmp(s->lr_schedule, "cosine") == 0   ? STC_DECAY_COSINE
                      : strcmp(s->lr_schedule, "linear") == 0 ? STC_DECAY_LINEAR
                                                              : STC_DECAY_CONSTANT;
    t->rates = (stc_rate_schedule){.decay = decay,
                                   .peak = s->lr,
                                   .minimum = s->min_lr,
                                   .warmup_steps = s->warmup_steps,
                                   .total_steps = s->steps};
    return STC_OK;
}

// ---- Where the run stands ----

static stc_status check_fresh_start(const training *t) {
    const settings *s = t->settings;
    if (t->writes)
        STC_TRY(run_folder_check_never_saved(&t->folder));
    if (s->data.count)
        return STC_OK;
    training_tell_of_replaced_steps(t);
    return stc_fail(STC_INVALID,
                    "--data is missing, and %s holds no saved step to take the options from; "
                    "correct --out, or give all the options to start afresh",
                    s->out);
}

static stc_status find_starting_point(training *t) {
    stc_group *world = t->engine.world;
    t->first_step = 1;
    if (!t->settings->resume)
        return STC_OK;
    STC_TRY(resumption_find(&t->resumed, world, t->folder.checkpoints_path.text));
    if (!t->resumed.saved)
        return ranks_share_status(world, check_fresh_start(t));
    t->totals = t->resumed.metadata.totals;
    t->saving.published = t->totals.last.step;
    t->first_step += t->totals.last.step;
    if (world)
        resumed_options_fit_to_ranks(t->settings, stc_group_size(world));
    return STC_OK;
}

// ---- The model and the data ----

static stc_status open_model(training *t) {
    settings *s = t->settings;
    STC_TRY(resume_check_model(&t->resumed, s, &t->engine, &t->fingerprints.model));
    STC_TRY(engine_open(&t->engine, s, (stc_language_model_options){0}));
    STC_TRY(resume_check_tokenizer(&t->resumed, s, &t->engine));
    STC_TRY(engine_fix_chat_date(&t->engine, s, t->resumed.metadata.chat_date));
    return training_fingerprint_model(t);
}

// Without --seq-len it has a row length of its own, also once the run's has been resolved.
static stc_status open_held_out(training *t) {
    const settings *s = t->settings;
    stc_dataset_options options = data_options(&t->engine, s);
    options.held_out = true;
    if (!GIVEN(s, seq_len))
        options.row_length = 0;
    return data_open_with(&t->engine, "--val-data", s->val_data, options, &t->held_out);
}

static stc_status open_data(training *t) {
    settings *s = t->settings;
    STC_TRY(data_open(&t->engine, s, "--data", s->data, !s->no_shuffle, &t->data));
    training_begin_fingerprints(t);
    if (s->val_data.count)
        STC_TRY(open_held_out(t));
    data_adopt(&t->engine, s, t->data);
    if (stc_dataset_describe(t->data).has_chats && !t->engine.language_model.masked)
        STC_TRY(ranks_share_status(t->engine.world, vocabulary_check_end_of_turn(&t->engine, s)));
    if (!t->resumed.saved)
        return STC_OK;
    STC_TRY(training_resume_fingerprints(t));
    stc_status refusal = resume_check_data(&t->resumed, s, &t->engine, t->fingerprints);
    if (refusal) // what was left out of a folder may be the change
        data_warn("--data", s, t->data);
    return refusal;
}

// ---- The whole ----

// The check costs a forward pass and its plan, so a run that has nothing to lose goes without.
static stc_status prepare_last_check(training *t) {
    const settings *s = t->settings;
    if (t->totals.last.step == s->steps && t->model_step == s->steps)
        return STC_OK;
    bool replaces_weights = (s->keep == 1 && settings_save_steps(s)) ||
                            (t->writes && s->out && run_folder_holds_weights(&t->folder));
    STC_TRY(ranks_any(t->engine.world, "a look for earlier weights", &replaces_weights));
    return replaces_weights ? score_prepare_if_it_fits(t->engine.trainer, t->data, s->batch_size,
                                                       &t->checks_last_update)
                            : STC_OK;
}

static stc_status start_trainer(training *t) {
    settings *s = t->settings;
    STC_TRY(engine_start(&t->engine, s, STC_TRAIN, stc_dataset_example(t->data, s->batch_size)));
    t->time_limit = (time_limit){.began = s->began,
                                 .seconds = s->time_limit,
                                 .saved_bytes = stc_trainer_saved_bytes(t->engine.trainer)};
    return t->held_out ? score_prepare(t->engine.trainer, t->held_out, s->batch_size) : STC_OK;
}

stc_status training_prepare(training *t) {
    settings *s = t->settings;
    stc_group *world = t->engine.world;
    STC_TRY(check_combinations(s));
    STC_TRY(run_folder_check(&t->folder, s, world));
    STC_TRY(find_starting_point(t));
    STC_TRY(data_check_paths(&t->engine, s));
    STC_TRY(open_model(t));
    STC_TRY(open_data(t));

    int64_t taken = t->totals.last.step;
    STC_TRY(resolve_length(t));
    STC_TRY(check_not_behind_model(t));
    STC_TRY(data_check_start(&t->engine, "--data", t->data, t->totals.rows, s->batch_size,
                             s->steps - taken));
    STC_TRY(resolve_trace_steps(s, t->first_step));
    STC_TRY(resolve_rates(t));
    STC_TRY(start_trainer(t));
    STC_TRY(prepare_last_check(t));
    STC_TRY(ranks_share_status(world, t->writes ? disk_space_check(&t->engine, s, taken) : STC_OK));
    return run_folder_claim(&t->folder, s, world);
}

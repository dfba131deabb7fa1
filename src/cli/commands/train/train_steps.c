// A run's steps, and what happens between them.
#include "cli/commands/train/training.h"
#include "cli/distributed.h"
#include "cli/output/console.h"
#include "cli/run/score.h"
#include "cli/signals.h"

#include <stagecoach/consensus.h>

#include <inttypes.h>
#include <math.h>

// ---- One step ----

static bool is_traced(const settings *s, int64_t step) {
    return step >= s->trace_steps.first && step <= s->trace_steps.last;
}

// Without a trace, the report still needs one step. The first pays for page faults.
static bool is_recorded(const training *t, int64_t step) {
    const settings *s = t->settings;
    if (s->trace && s->trace_steps.last >= t->first_step)
        return is_traced(s, step);
    return step == t->first_step + (s->steps > t->first_step);
}

// The last step of --epochs takes only the rows that are left.
static stc_status next_batch(training *t, stc_batch *out_batch, int64_t *out_rows) {
    const settings *s = t->settings;
    int64_t left = t->totals.end_row - t->totals.rows;
    bool is_short = t->totals.last.step + 1 == s->steps && left > 0 && left < s->batch_size;
    *out_rows = is_short ? left : s->batch_size;
    STC_TRY(stc_dataset_batch(t->data, t->totals.rows, s->batch_size, out_batch));
    return is_short ? short_batch_make(&t->last_batch, left, out_batch) : STC_OK;
}

static stc_status update_weights(training *t) {
    stc_trainer *trainer = t->engine.trainer;
    int64_t step = t->totals.last.step + 1;
    double rate = stc_rate_at(&t->rates, step);
    int64_t rows = 0;
    stc_batch batch;
    stc_result result;
    stc_trainer_record(trainer, is_recorded(t, step));
    STC_TRY(ranks_share_status(t->engine.world, next_batch(t, &batch, &rows)));
    STC_TRY(stc_trainer_set_learning_rate(trainer, rate));
    STC_TRY(stc_trainer_step(trainer, batch, &result));
    double peak = stc_trainer_layout(trainer).peak_flops;
    t->totals.last = (step_metrics){.step = step,
                                    .tokens = result.terms[0].count,
                                    .loss = result.loss,
                                    .grad_norm = result.gradient_norm,
                                    .lr = rate,
                                    .val_loss = NAN,
                                    .loss_scale = result.loss_scale,
                                    .ideal_seconds = peak > 0 ? result.model_flops / peak : 0,
                                    .overflowed = result.overflowed,
                                    .skipped = result.skipped};
    t->progress.ideal_seconds += t->totals.last.ideal_seconds;
    t->totals.rows += rows;
    t->totals.tokens += t->totals.last.tokens;
    if (result.skipped && !t->has_skipped)
        console_warn("step %" PRId64 " has no token to score, and so changes no weight", step);
    t->has_skipped |= result.skipped;
    loss_monitor_add(&t->monitor, step, result.skipped ? NAN : result.loss);
    return STC_OK;
}

static bool is_due_to_score(const training *t) {
    int64_t step = t->totals.last.step;
    return t->held_out && (step == t->settings->steps ||
                           interval_is_due(t->settings->eval_every, step, t->last_scored));
}

// A signal or the time `stop_at` cuts it short, and the resumed run then makes up for it.
static stc_status score_held_out(training *t, double stop_at) {
    step_metrics *metrics = &t->totals.last;
    score scored;
    t->engine.stop_at = stop_at;
    STC_TRY(stc_status_wrap(
        score_dataset(&t->engine, t->held_out, t->settings->batch_size, false, &scored),
        "--val-data after step %" PRId64, metrics->step));
    t->last_scored = stc_clock_seconds();
    t->scoring_was_cut_short = !scored.tokens;
    if (scored.tokens) {
        metrics->val_loss = scored.loss;
        console_note("step %" PRId64 "  val_loss %.4f", metrics->step, scored.loss);
    }
    return STC_OK;
}

// Each step's time runs from the end of the one before, so the steps add up to the whole run.
static void charge_time(training *t) {
    double now = stc_clock_seconds();
    t->totals.last.seconds += now - t->step_began;
    t->totals.seconds += now - t->step_began;
    t->step_began = now;
}

static stc_status write_line(training *t) {
    stc_status lost = run_lock_confirm(&t->folder.lock);
    t->has_lost_folder = lost != STC_OK;
    return lost ? lost : metrics_append(&t->folder.metrics, &t->totals.last);
}

// Rows that are unlike all others have a high loss under sound weights too. So the weights are
// judged on a batch that earlier ones did well on.
static stc_status check_divergence(training *t) {
    int64_t step = t->totals.last.step, size = t->settings->batch_size;
    bool fits = false;
    STC_TRY(score_prepare_if_it_fits(t->engine.trainer, t->data, size, &fits));
    if (!fits)
        return loss_monitor_judge(&t->monitor, step, t->totals.last.loss);
    int64_t first = t->totals.rows - (step - t->monitor.reference_step + 1) * size;
    stc_batch batch;
    stc_result result;
    STC_TRY(ranks_share_status(t->engine.world,
                               stc_dataset_batch(t->data, first > 0 ? first : 0, size, &batch)));
    STC_TRY(stc_trainer_evaluate(t->engine.trainer, batch, &result));
    return result.terms[0].count ? loss_monitor_judge(&t->monitor, step, result.loss) : STC_OK;
}

static stc_status take_step(training *t) {
    double began = stc_clock_seconds();
    STC_TRY(update_weights(t));
    charge_time(t);
    t->time_limit.longest_step = fmax(t->time_limit.longest_step, t->step_began - began);
    progress_advance(&t->progress, t->totals.last.loss, t->totals.last.tokens);

    bool due = is_due_to_score(t);
    if (t->settings->eval_every.seconds > 0)
        STC_TRY(ranks_any(t->engine.world, "a check of the time", &due));
    if (due)
        STC_TRY(score_held_out(t, time_limit_last_moment(&t->time_limit, t->saving.pending)));
    charge_time(t);
    STC_TRY(ranks_share_status(t->engine.world, t->writes ? write_line(t) : STC_OK));
    return loss_monitor_suspects(&t->monitor, t->totals.last.step) ? check_divergence(t) : STC_OK;
}

// ---- Taking up the log ----

typedef struct reopening {
    training *training;
    bool has_work; // so the results of an earlier end no longer hold
    bool rescored;
} reopening;

// model/ stays until this start has caught up with it, and the lines that led to it stay for good.
static stc_status keep_log_of_model(const training *t) {
    stc_path copy;
    const char *log = t->folder.metrics.path.text;
    STC_TRY(stc_path_format(&copy, "%s.step-%" PRId64, log, t->model_step));
    bool is_needed =
        stc_path_look(log) == STC_PATH_FILE && stc_path_look(copy.text) == STC_PATH_MISSING;
    return is_needed ? stc_file_copy(log, copy.text) : STC_OK;
}

static stc_status reopen_log(void *context) {
    const reopening *asked = context;
    training *t = asked->training;
    metrics_log *log = &t->folder.metrics;
    int64_t step = t->totals.last.step;
    if (t->model_step)
        STC_TRY(run_folder_note_a_model(&t->folder, t->model_step));
    if (t->model_step > step)
        STC_TRY(keep_log_of_model(t));
    if (asked->has_work || asked->rescored)
        STC_TRY(run_folder_remove_results(&t->folder));
    if (!step)
        return run_folder_start_afresh(&t->folder);
    STC_TRY(run_folder_note_a_save(&t->folder));
    STC_TRY(metrics_open(log, step, !asked->rescored));
    if (log->last_step < step)
        STC_TRY(metrics_append(log, &t->totals.last));
    return loss_monitor_read(&t->monitor, log->path.text, t->folder.checkpoints_path.text);
}

// The saved step may have been left before its scoring, or its line. The time limit does not cut
// this scoring short, or one that is longer than the limit would hold the run at its step for ever.
static stc_status catch_up(training *t) {
    const settings *s = t->settings;
    const step_metrics *last = &t->totals.last;
    bool owes_a_score =
        last->step && isnan(last->val_loss) && t->held_out &&
        (last->step == s->steps || (s->eval_every.steps && last->step % s->eval_every.steps == 0));
    if (owes_a_score)
        STC_TRY(score_held_out(t, INFINITY));
    stc_group *world = t->engine.world;
    t->monitor = loss_monitor_start(t->engine.language_model.vocabulary, t->fingerprints);
    STC_TRY(ranks_run_on_first(world, "opening the metrics", reopen_log,
                               &(reopening){t, last->step < s->steps, owes_a_score}));
    return world ? stc_group_share(world, "the losses so far", &t->monitor, sizeof t->monitor)
                 : STC_OK;
}

// ---- Between steps ----

static stc_status decide_what_is_next(training *t, team_wish *out_wish) {
    *out_wish = training_is_due_to_save(t) ? WISH_TO_SAVE : WISH_TO_GO_ON;
    if (signals_take_request_to_save())
        *out_wish = WISH_TO_SAVE_AND_SAY_SO;
    bool will_be_saving = t->saving.pending || *out_wish != WISH_TO_GO_ON;
    if (t->totals.last.step == t->settings->steps || t->scoring_was_cut_short ||
        !time_limit_allows_a_step(&t->time_limit, will_be_saving, stc_clock_seconds()))
        *out_wish = WISH_TO_STOP;
    return team_decide(t->engine.world, out_wish);
}

static stc_status write_trace(const training *t) {
    stc_timeline timeline = stc_trainer_timeline(t->engine.trainer);
    stc_layout layout = stc_trainer_layout(t->engine.trainer);
    return t->writes ? stc_trace_write(t->folder.trace_path.text, timeline, layout) : STC_OK;
}

stc_status training_take_steps(training *t, stc_status *out_trace_status) {
    const settings *s = t->settings;
    STC_TRY(catch_up(t));
    bool has_none = t->totals.last.step == s->steps || t->scoring_was_cut_short;
    team_wish wish = has_none ? WISH_TO_STOP : WISH_TO_GO_ON;

    t->progress = progress_start("step", t->totals.last.step, s->steps);
    t->step_began = t->last_scored = t->saving.began = stc_clock_seconds();
    while (wish != WISH_TO_STOP) {
        STC_TRY(take_step(t));
        STC_TRY(training_tend_save(t));
        STC_TRY(decide_what_is_next(t, &wish));
        int64_t step = t->totals.last.step;
        if (is_traced(s, step) && (wish == WISH_TO_STOP || step == s->trace_steps.last))
            *out_trace_status = write_trace(t);
        if (wish == WISH_TO_SAVE || wish == WISH_TO_SAVE_AND_SAY_SO)
            STC_TRY(training_begin_save(t, wish == WISH_TO_SAVE_AND_SAY_SO));
    }
    t->totals.mfu = metrics_mfu(&t->folder.metrics);
    return STC_OK;
}

stc_status training_check_last_update(training *t) {
    return t->checks_last_update || t->monitor.above_since ? check_divergence(t) : STC_OK;
}

// When a run saves its steps, and what it says of them.
#include "cli/commands/export.h"
#include "cli/commands/train/training.h"
#include "cli/distributed.h"
#include "cli/failure.h"
#include "cli/inputs/data.h"
#include "cli/output/console.h"
#include "cli/report/summary.h"
#include "cli/run/checkpoints.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Saves that follow each other more closely than this pass in silence.
static const double seconds_between_notes = 5;

// Weights that may have diverged would only push good ones out.
bool training_is_due_to_save(const training *t) {
    return !t->monitor.above_since &&
           interval_is_due(t->settings->save_every, t->totals.last.step, t->saving.began);
}

// ---- Older steps ----

static stc_status prune(void *context) {
    const training *t = context;
    const int64_t spared[] = {t->monitor.good_step, t->monitor.best_step,
                              t->monitor.former_best_step, t->monitor.data_since - 1};
    return stc_saved_prune(t->folder.checkpoints_path.text, (int)t->settings->keep, spared,
                           STC_COUNT(spared));
}

stc_status training_prune(training *t) {
    bool has_saved = t->saving.published >= t->first_step;
    return has_saved ? ranks_run_on_first(t->engine.world, "removing old steps", prune, t) : STC_OK;
}

void training_tell_of_replaced_steps(const training *t) {
    short_text names = checkpoints_retired(t->folder.checkpoints_path.text);
    if (names.text[0])
        console_note("kept    the steps from before --overwrite, until this run has finished, in "
                     "%s/" CHECKPOINTS_NAME "/%s",
                     run_folder_name(&t->folder).text, names.text);
}

// ---- One save ----

static stc_status attach_model_files(void *context, const char *folder) {
    const training *t = context;
    stc_export_options options = {.tokenizer = t->engine.tokenizer,
                                  .chat_template = t->settings->chat_template};
    return stc_language_model_attach(&t->engine.language_model, folder, &options);
}

static stc_status note_a_save(void *context) {
    return run_folder_note_a_save(&((training *)context)->folder);
}

// Takes the outcome of the pending save.
static stc_status conclude(training *t, stc_status outcome) {
    saving *state = &t->saving;
    int64_t step = state->pending;
    state->pending = 0;
    state->has_failed |= outcome != STC_OK;
    STC_TRY(outcome);
    bool is_first = state->published < t->first_step;
    state->published = step;
    t->time_limit.longest_save =
        fmax(t->time_limit.longest_save, stc_clock_seconds() - state->began);
    if (state->announced)
        console_note("saved   step %" PRId64, step);
    return is_first ? ranks_run_on_first(t->engine.world, "noting the save", note_a_save, t)
                    : STC_OK;
}

// Older steps go only now, when the next step's loss has shown whether this one is any good.
static stc_status finish_pending(training *t) {
    if (!t->saving.pending)
        return STC_OK;
    STC_TRY(conclude(t, stc_trainer_finish_save(t->engine.trainer)));
    return training_prune(t);
}

// No power cut may leave a saved step without the lines that lead up to it.
static stc_status sync_metrics(void *context) {
    const training *t = context;
    return metrics_sync(&t->folder.metrics);
}

static stc_status save(training *t, bool in_background, bool announce) {
    STC_TRY(finish_pending(t));
    if (!settings_save_steps(t->settings) || t->saving.published == t->totals.last.step)
        return STC_OK;
    if (t->writes && !t->saving.has_seen_other_data)
        t->saving.has_seen_other_data = data_warn_of_change(t->data);
    STC_TRY(training_await_fingerprints(t));
    t->saving.began = stc_clock_seconds();
    STC_TRY(ranks_run_on_first(t->engine.world, "syncing the metrics", sync_metrics, t));

    char *metadata =
        metadata_compose(t->settings, t->fingerprints, engine_chat_date(&t->engine), &t->totals);
    stc_save_options options = {.in_background = in_background,
                                .notes = metadata,
                                .attach = attach_model_files,
                                .context = t};
    loss_monitor_add_save(&t->monitor, t->totals.last.step, t->totals.last.val_loss);
    t->saving.pending = t->totals.last.step;
    t->saving.announced = announce;
    stc_status status =
        ranks_share_status(t->engine.world, metadata ? STC_OK : failure_no_memory());
    if (!status)
        status = stc_trainer_save(t->engine.trainer, t->folder.checkpoints_path.text, &options);
    free(metadata);
    return status || !in_background ? conclude(t, status) : STC_OK;
}

// ---- The occasions ----

stc_status training_begin_save(training *t, bool on_request) {
    if (on_request && !settings_save_steps(t->settings))
        console_warn("SIGUSR1 asks for a save, but this run has --save-every never");
    bool announce = on_request || stc_clock_seconds() - t->saving.began >= seconds_between_notes;
    return save(t, true, announce);
}

stc_status training_tend_save(training *t) {
    return stc_trainer_is_saving(t->engine.trainer) ? STC_OK : finish_pending(t);
}

stc_status training_save_now(training *t) {
    return save(t, false, false);
}

// Ranks that have stopped refuse a save with the cause again, which needs no telling twice.
static bool repeats(stc_status one, stc_status other) {
    return strstr(stc_status_message(one), stc_status_message(other)) ||
           strstr(stc_status_message(other), stc_status_message(one));
}

// The weights may be what went wrong, so this save removes no earlier one.
static void save_what_is_sound(training *t, stc_status cause) {
    stc_status obstacle = t->monitor.above_since ? finish_pending(t) : save(t, false, false);
    obstacle = run_folder_name_paths(&t->folder, obstacle);
    if (obstacle && !repeats(cause, obstacle))
        console_warn("%s", stc_status_message(obstacle));
    stc_status_free(obstacle);
}

static stc_status add_saved_steps(const training *t, stc_status cause) {
    stc_code code = stc_status_code(cause);
    const char *message = stc_status_message(cause);
    const char *folder = t->folder.checkpoints_path.text;
    int64_t newest = t->saving.published, good = t->monitor.good_step;
    bool doubts_weights = t->monitor.above_since || code == STC_NOT_FINITE;
    if (!newest)
        return stc_fail(code, "%s; no step was saved", message);
    if (!doubts_weights || !good || good >= newest)
        return stc_fail(code, "%s; step %" PRId64 " is saved in %s, for --resume", message, newest,
                        folder);
    return stc_fail(code,
                    "%s; step %" PRId64 " is saved in %s, but the last good one is step %" PRId64
                    ": to --resume from that, move the later ones away",
                    message, newest, folder, good);
}

stc_status training_rescue(training *t, stc_status cause) {
    cause = run_folder_name_paths(&t->folder, cause);
    stc_status_free(ranks_any(t->engine.world, "a check of the folder", &t->has_lost_folder));
    if (!t->totals.last.step || !settings_save_steps(t->settings) || t->has_lost_folder)
        return cause;
    if (!t->saving.has_failed)
        save_what_is_sound(t, cause);
    stc_status status = add_saved_steps(t, cause);
    stc_status_free(cause);
    return run_folder_name_paths(&t->folder, status);
}

// ---- The model ----

// From the saved step where there is one, since the other ranks can then wait for the leader's disk
// as long as it takes.
static stc_status export_last_step(const training *t) {
    const char *folder = t->folder.model_path.text;
    int64_t step = t->totals.last.step;
    if (t->saving.published != step)
        return engine_save(&t->engine, t->settings, folder);
    if (step < t->first_step)
        return export_step(t->engine.world, t->resumed.saved, t->settings, folder);
    stc_path path;
    stc_saved *saved = NULL;
    STC_TRY(stc_path_format(&path, "%s/step-%" PRId64, t->folder.checkpoints_path.text, step));
    STC_TRY(stc_saved_open(path.text, t->engine.world, &saved));
    stc_status status = export_step(t->engine.world, saved, t->settings, folder);
    stc_saved_close(saved);
    return status;
}

// Only a run that has finished takes the place of those that --overwrite set aside.
static stc_status note_the_model(void *context) {
    const training *t = context;
    STC_TRY(run_folder_note_a_model(&t->folder, t->model_step));
    return summary_is_finished(t->settings, &t->totals)
               ? checkpoints_discard_retired(t->folder.checkpoints_path.text)
               : STC_OK;
}

stc_status training_write_model(training *t) {
    if (t->model_step > t->totals.last.step)
        return STC_OK;
    STC_TRY(export_last_step(t));
    t->model_step = t->totals.last.step;
    return ranks_run_on_first(t->engine.world, "noting the model", note_the_model, t);
}

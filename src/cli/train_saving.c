// When a run saves its steps, and what it says of them.
#include "checkpoints.h"
#include "console.h"
#include "export.h"
#include "failure.h"
#include "team.h"
#include "training.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Saves that follow each other more closely than this pass in silence.
static const double seconds_between_notes = 5;

bool training_is_due_to_save(const training *t) {
    return interval_is_due(t->settings->save_every, t->totals.last.step, t->saving.began);
}

// The new run has weights of its own, so those of one that it replaced may go.
static stc_status establish_run(void *context) {
    const training *t = context;
    if (t->saving.published)
        STC_TRY(run_folder_note_a_save(&t->folder));
    return checkpoints_discard_retired(t->folder.checkpoints_path.text);
}

// ---- One save ----

static stc_status attach_model_files(void *context, const char *folder) {
    const training *t = context;
    stc_export_options options = {.tokenizer = t->job.tokenizer,
                                  .chat_template = t->settings->chat_template};
    return stc_language_model_attach(&t->job.language_model, folder, &options);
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
    return is_first ? team_leave_to_leader(t->job.world, "removing old steps", establish_run, t)
                    : STC_OK;
}

static stc_status finish_pending(training *t) {
    return t->saving.pending ? conclude(t, stc_trainer_finish_save(t->job.trainer)) : STC_OK;
}

// No power cut may leave a saved step without the lines that lead up to it.
static stc_status sync_metrics(void *context) {
    const training *t = context;
    return metrics_sync(&t->folder.metrics);
}

static stc_status save(training *t, stc_save_options options, bool announce) {
    STC_TRY(finish_pending(t));
    if (!settings_save_steps(t->settings) || t->saving.published == t->totals.last.step)
        return STC_OK;
    STC_TRY(training_await_fingerprints(t));
    t->saving.began = stc_clock_seconds();
    STC_TRY(team_leave_to_leader(t->job.world, "syncing the metrics", sync_metrics, t));

    char *notes = notes_compose(t->settings, t->fingerprints, job_chat_date(&t->job), &t->totals);
    options.notes = notes;
    options.attach = attach_model_files;
    options.context = t;
    t->saving.pending = t->totals.last.step;
    t->saving.announced = announce;
    stc_status status = team_settle(t->job.world, notes ? STC_OK : failure_no_memory());
    if (!status)
        status = stc_trainer_save(t->job.trainer, t->folder.checkpoints_path.text, &options);
    free(notes);
    return status || !options.in_background ? conclude(t, status) : STC_OK;
}

// ---- The occasions ----

stc_status training_begin_save(training *t, bool on_request) {
    if (on_request && !settings_save_steps(t->settings))
        console_warn("SIGUSR1 asks for a save, but this run has --save-every never");
    bool announce = on_request || stc_clock_seconds() - t->saving.began >= seconds_between_notes;
    return save(t, (stc_save_options){.keep = (int)t->settings->keep, .in_background = true},
                announce);
}

stc_status training_tend_save(training *t) {
    return stc_trainer_is_saving(t->job.trainer) ? STC_OK : finish_pending(t);
}

stc_status training_save_now(training *t) {
    return save(t, (stc_save_options){.keep = (int)t->settings->keep}, false);
}

// Ranks that have stopped refuse a save with the cause again, which needs no telling twice.
static bool repeats(stc_status one, stc_status other) {
    return strstr(stc_status_message(one), stc_status_message(other)) ||
           strstr(stc_status_message(other), stc_status_message(one));
}

// The weights may be what went wrong, so this save removes no earlier one.
stc_status training_rescue(training *t, stc_status cause) {
    if (!t->totals.last.step || !settings_save_steps(t->settings))
        return cause;
    stc_status obstacle = t->saving.has_failed ? STC_OK : save(t, (stc_save_options){0}, false);
    if (obstacle && !repeats(cause, obstacle))
        console_warn("%s", stc_status_message(obstacle));
    stc_status_free(obstacle);

    const char *message = stc_status_message(cause);
    stc_status status =
        t->saving.published
            ? stc_fail(stc_status_code(cause), "%s; step %" PRId64 " is saved in %s, for --resume",
                       message, t->saving.published, t->folder.checkpoints_path.text)
            : stc_fail(stc_status_code(cause), "%s; no step was saved", message);
    stc_status_free(cause);
    return status;
}

// From the saved step where there is one, since the other ranks can then wait for the leader's disk
// as long as it takes.
stc_status training_write_model(training *t) {
    const char *folder = t->folder.model_path.text;
    int64_t step = t->totals.last.step;
    if (t->saving.published != step) {
        STC_TRY(job_save(&t->job, t->settings, folder));
        return team_leave_to_leader(t->job.world, "removing old steps", establish_run, t);
    }
    if (step < t->first_step)
        return export_step(t->job.world, t->resumed.saved, t->settings, folder);
    stc_path path;
    stc_saved *saved = NULL;
    STC_TRY(stc_path_format(&path, "%s/step-%" PRId64, t->folder.checkpoints_path.text, step));
    STC_TRY(stc_saved_open(path.text, t->job.world, &saved));
    stc_status status = export_step(t->job.world, saved, t->settings, folder);
    stc_saved_close(saved);
    return status;
}

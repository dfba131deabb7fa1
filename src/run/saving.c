// The saving policy: when a run saves a step, which steps it keeps, and its model/.
#include "run/run.h"

#include "base/memory.h"
#include "run/checkpoint_metadata.h"
#include "run/folder/checkpoints.h"

#include <inttypes.h>
#include <math.h>

// Weights that may have diverged would only push good ones out.
bool stc_is_due_to_save(const stc_run *run) {
    return !run->monitor.above_since && stc_interval_is_due(&run->loop, run->loop.save_every,
                                                            stc_last_step(run), run->save_began);
}

// ---- Older steps ----

static stc_status prune(void *context) {
    const stc_run *run = context;
    const stc_loss_monitor *monitor = &run->monitor;
    const int64_t spared[] = {monitor->good_step, monitor->best_step, monitor->former_best_step,
                              monitor->data_since - 1};
    return stc_saved_prune(run->folder.checkpoints_path.text, run->loop.keep, spared,
                           STC_COUNT(spared));
}

stc_status stc_prune_saved_steps(stc_run *run) {
    if (run->state.saved_step < run->state.first_step)
        return STC_OK;
    return stc_group_run_on_rank_0(run->options.world, "removing old steps", prune, run);
}

// ---- One save ----

static stc_status mark_saved(void *folder) {
    return stc_run_files_mark_saved(folder);
}

// Takes the outcome of the save that was under way.
static stc_status end_save(stc_run *run, stc_status outcome) {
    stc_run_state *state = &run->state;
    int64_t step = state->saving_step;
    state->saving_step = 0;
    run->must_not_save |= outcome != STC_OK;
    STC_TRY(outcome);

    bool is_first = state->saved_step < state->first_step;
    state->saved_step = step;
    run->time_limit.longest_save =
        fmax(run->time_limit.longest_save, stc_clock_seconds() - run->save_began);
    stc_run_notify(run, STC_RUN_SAVED);
    if (!is_first)
        return STC_OK;
    return stc_group_run_on_rank_0(run->options.world, "noting the save", mark_saved, &run->folder);
}

// Older steps go only now, when the next step's loss has shown whether this one is any good.
stc_status stc_await_save(stc_run *run) {
    if (!run->state.saving_step)
        return STC_OK;
    STC_TRY(end_save(run, stc_trainer_finish_save(run->trainer)));
    return stc_prune_saved_steps(run);
}

stc_status stc_poll_save(stc_run *run) {
    return stc_trainer_is_saving(run->trainer) ? STC_OK : stc_await_save(run);
}

// No power cut may leave a saved step without the lines that lead up to it.
static stc_status sync_metrics(void *log) {
    return stc_metrics_sync(log);
}

static stc_status print_metadata(stc_run *run, char **out_text) {
    const char *own = NULL;
    if (run->loop.checkpoint_metadata)
        STC_TRY(run->loop.checkpoint_metadata(run->loop.context, &own));
    return stc_metadata_print(&run->state, run->settings, own, out_text);
}

// `event` tells of a save in the background. Without one, this waits for the save.
static stc_status write_step(stc_run *run, const char *metadata, const stc_run_event *event) {
    run->save_began = stc_clock_seconds();
    STC_TRY(stc_group_run_on_rank_0(run->options.world, "syncing the metrics", sync_metrics,
                                    &run->folder.metrics));
    stc_loss_monitor_add_save(&run->monitor, stc_last_step(run), run->state.totals.last.val_loss);
    run->state.saving_step = stc_last_step(run);
    if (event)
        stc_run_notify(run, *event);
    stc_save_options options = {.in_background = event != NULL,
                                .notes = metadata,
                                .attach = run->loop.attach,
                                .context = run->loop.context};
    stc_status status = stc_trainer_save(run->trainer, run->folder.checkpoints_path.text, &options);
    return status || !event ? end_save(run, status) : STC_OK;
}

static stc_status save(stc_run *run, const stc_run_event *event) {
    STC_TRY(stc_await_save(run));
    if (run->loop.no_checkpoints || run->state.saved_step == stc_last_step(run))
        return STC_OK;
    char *metadata = NULL;
    stc_status status = stc_group_settle(run->options.world, print_metadata(run, &metadata));
    if (!status)
        status = write_step(run, metadata, event);
    stc_free(metadata);
    return status;
}

stc_status stc_begin_save(stc_run *run, bool on_request) {
    const stc_run_wording *wording = &run->options.wording;
    if (on_request && run->loop.no_checkpoints)
        stc_run_warn(&run->options, "%s asks for a save, but this run has %s",
                     wording->save_request, wording->no_checkpoints);
    return save(run, &(stc_run_event){on_request ? STC_RUN_SAVE_REQUESTED : STC_RUN_SAVE_DUE});
}

stc_status stc_save_now(stc_run *run) {
    return save(run, NULL);
}

// ---- The model ----

static stc_status write_weights(const stc_run *run) {
    const char *folder = run->folder.model_path.text;
    stc_path path;
    stc_status status = stc_path_join(folder, run->options.model_files[0], &path);
    if (!status && run->is_rank_0)
        status = stc_folder_create(folder);
    STC_TRY(stc_group_settle(run->options.world, status));
    return stc_trainer_save_weights(run->trainer, path.text);
}

static stc_status have_program_write(const stc_run *run, const stc_saved *saved) {
    return stc_group_settle(
        run->options.world,
        run->loop.write_model(run->loop.context, run->folder.model_path.text, saved));
}

static stc_status open_step(const stc_run *run, int64_t step, stc_saved **out_saved) {
    stc_path path;
    STC_TRY(stc_path_format(&path, "%s/step-%" PRId64, run->folder.checkpoints_path.text, step));
    return stc_saved_open(path.text, run->options.world, out_saved);
}

// A program is given the saved step where there is one, since the other ranks can then wait for
// rank 0's disk as long as it takes.
static stc_status write_last_step(const stc_run *run) {
    int64_t step = stc_last_step(run);
    if (!run->loop.write_model)
        return write_weights(run);
    if (run->state.saved_step != step)
        return have_program_write(run, NULL);
    if (step < run->state.first_step)
        return have_program_write(run, run->resumed);

    stc_saved *saved = NULL;
    STC_TRY(open_step(run, step, &saved));
    stc_status status = have_program_write(run, saved);
    stc_saved_close(saved);
    return status;
}

// Once its checkpoint has been removed or damaged, model/ is all that is left of a step.
static stc_status write_best_step(stc_run *run, int64_t step) {
    stc_saved *saved = NULL;
    stc_status status = open_step(run, step, &saved);
    stc_code code = stc_status_code(status);
    if (step == run->state.model_step && (code == STC_INVALID || code == STC_DAMAGED)) {
        stc_status_free(status);
        stc_run_warn(&run->options,
                     "the checkpoint of step %" PRId64
                     ", the best, cannot be read; model/ holds that step, and stays as it is",
                     step);
        return STC_OK;
    }
    if (code == STC_DAMAGED)
        return stc_status_append(status, "; that was the best step, so move it away to export the "
                                         "best of the others");
    if (!status)
        status = stc_load_weights(run, saved);
    if (!status)
        status = run->loop.write_model ? have_program_write(run, saved) : write_weights(run);
    stc_saved_close(saved);
    return status;
}

// Only a run that has finished takes the place of those that it overwrites.
static stc_status mark_model(void *context) {
    const stc_run *run = context;
    STC_TRY(stc_run_files_mark_model(&run->folder, run->state.model_step));
    return run->state.finished ? stc_checkpoints_discard_replaced(run->folder.checkpoints_path.text)
                               : STC_OK;
}

stc_status stc_write_model(stc_run *run) {
    if (run->state.model_step > stc_last_step(run))
        return STC_OK;
    int64_t step = stc_step_to_export(run);
    STC_TRY(step == stc_last_step(run) ? write_last_step(run) : write_best_step(run, step));
    run->state.model_step = step;
    return stc_group_run_on_rank_0(run->options.world, "noting the model", mark_model, run);
}

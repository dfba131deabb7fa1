// How a run ends: with its results, or with a failure and whatever can still be saved.
#include "run/run.h"

#include "run/json_values.h"
#include "run/report/report.h"

#include <inttypes.h>
#include <string.h>

// ---- After a failure ----

// Ranks that have stopped refuse a save with the cause again, which needs no telling twice.
static bool repeats(stc_status one, stc_status other) {
    return strstr(stc_status_message(one), stc_status_message(other)) ||
           strstr(stc_status_message(other), stc_status_message(one));
}

// The weights may be what went wrong, so this save removes no earlier one.
static void save_what_is_sound(stc_run *run, stc_status cause) {
    stc_status obstacle = run->monitor.above_since ? stc_await_save(run) : stc_save_now(run);
    obstacle = stc_run_files_name_paths(&run->folder, obstacle);
    if (obstacle && !repeats(cause, obstacle))
        stc_run_warn(&run->options, "%s", stc_status_message(obstacle));
    stc_status_free(obstacle);
}

static stc_status name_saved_steps(const stc_run *run, stc_status cause) {
    const char *folder = run->folder.checkpoints_path.text, *resume = run->options.wording.resume;
    int64_t newest = run->state.saved_step, good = run->monitor.good_step;
    bool doubts_weights = run->monitor.above_since || stc_status_code(cause) == STC_NOT_FINITE;
    if (!newest)
        return stc_status_append(cause, "; no step was saved");
    if (!doubts_weights || !good || good >= newest)
        return stc_status_append(cause, "; step %" PRId64 " is saved in %s, for %s", newest, folder,
                                 resume);
    return stc_status_append(cause,
                             "; step %" PRId64
                             " is saved in %s, but the last good one is step %" PRId64
                             ": to %s from that, move the later ones away",
                             newest, folder, good, resume);
}

// Takes the cause, and gives it back with where the run can go on. A report that cannot be written
// adds nothing to it.
static stc_status fail(stc_run *run, stc_status cause) {
    cause = stc_run_files_name_paths(&run->folder, cause);
    stc_status_free(
        stc_group_any(run->options.world, "a check of the folder", &run->has_lost_folder));
    if (run->has_lost_folder)
        return cause;
    if (stc_last_step(run) && !run->loop.no_checkpoints) {
        if (!run->must_not_save)
            save_what_is_sound(run, cause);
        cause = stc_run_files_name_paths(&run->folder, name_saved_steps(run, cause));
    }
    if (run->is_rank_0 && stc_last_step(run) >= run->state.first_step)
        stc_status_free(stc_write_report(run, stc_status_message(cause)));
    return cause;
}

// ---- The results ----

// If a finished run cannot save its last step, the disk may still take the model, which is smaller.
static stc_status save_last_step(stc_run *run) {
    stc_status unsaved = stc_save_now(run);
    if (unsaved && run->state.finished)
        stc_status_free(stc_write_model(run));
    return unsaved;
}

// After a stop the saved step comes first, since whoever asked for it may not wait for more.
static stc_status save_weights(stc_run *run) {
    if (!run->state.finished) {
        stc_run_notify(run, STC_RUN_STOPPED);
        STC_TRY(stc_save_now(run));
    }
    if (run->state.stopped_early)
        stc_run_notify(run, STC_RUN_STOPPED_EARLY);
    if (stc_step_to_export(run) == stc_last_step(run))
        STC_TRY(stc_check_last_update(run));
    STC_TRY(save_last_step(run));
    STC_TRY(stc_prune_saved_steps(run));
    stc_warn_if_nothing_was_gained(run);
    return stc_write_model(run);
}

static stc_status summarize(stc_run *run) {
    const char *own = NULL;
    if (run->loop.summarize)
        STC_TRY(run->loop.summarize(run->loop.context, &own));
    return stc_print_summary(run, own, &run->summary);
}

// The summary is written last, so beside a finished one the report is final, unless model/ is now
// another step. That is kept, since a start with no steps could not draw its timeline again.
static stc_status write_results(void *context) {
    const stc_run *run = context;
    json_t *earlier = NULL;
    STC_TRY(stc_json_read_if_valid(run->folder.summary_path.text, &earlier));
    int64_t model_step = json_integer_value(json_object_get(earlier, "model_step"));
    bool has_final_report = json_is_true(json_object_get(earlier, "finished")) &&
                            (!model_step || model_step == run->state.model_step) &&
                            stc_path_look(run->folder.report_path.text) == STC_PATH_FILE;
    json_decref(earlier);
    if (!has_final_report)
        STC_TRY(stc_write_report(run, NULL));
    return stc_write_summary(run);
}

stc_status stc_finish_run(stc_run *run, stc_status status) {
    stc_group *world = run->options.world;
    if (!status)
        status = save_weights(run);
    if (!status)
        status = stc_group_settle(world, summarize(run));
    if (status)
        return fail(run, status);
    STC_TRY(stc_group_run_on_rank_0(world, "writing the report", write_results, run));
    run->state.summary = run->summary;
    return STC_OK;
}

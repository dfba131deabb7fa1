#include "run/folder/folder.h"

#include "base/folder.h"
#include "base/path.h"
#include "run/folder/checkpoints.h"
#include "run/json_values.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static stc_status locate(stc_run_files *folder, const char *root) {
    STC_TRY(stc_path_join(root, STC_METRICS_NAME, &folder->metrics.path));
    STC_TRY(stc_path_join(root, STC_SUMMARY_NAME, &folder->summary_path));
    STC_TRY(stc_path_join(root, STC_REPORT_NAME, &folder->report_path));
    STC_TRY(stc_path_join(root, ".saved", &folder->saved_marker_path));
    STC_TRY(stc_path_join(root, ".model-step", &folder->model_step_path));
    STC_TRY(stc_path_join(root, STC_MODEL_NAME, &folder->model_path));
    return stc_path_join(root, STC_CHECKPOINTS_NAME, &folder->checkpoints_path);
}

bool stc_run_files_hold_a_run(const stc_run_files *folder) {
    return stc_path_look(folder->metrics.path.text) != STC_PATH_MISSING ||
           stc_checkpoints_count(folder->checkpoints_path.text, true);
}

// `work` may wait for the lock.
static stc_status run_on_rank_0(stc_run_files *folder, const char *verb,
                                stc_status (*work)(void *folder)) {
    stc_short_text what;
    snprintf(what.text, sizeof what.text, "%s %s", verb, folder->options->wording.folder);
    return stc_group_run_on_rank_0(folder->options->world, what.text, work, folder);
}

// ---- Checks ----

static stc_status check_and_lock(void *context) {
    stc_run_files *folder = context;
    STC_TRY(stc_run_files_check_paths(folder));
    return folder->options->folder && stc_run_files_hold_a_run(folder)
               ? stc_run_lock_take(&folder->lock, folder->path.text, folder->options)
               : STC_OK;
}

stc_status stc_run_files_check(stc_run_files *folder, const stc_run_options *options) {
    const char *name = options->folder;
    folder->options = folder->metrics.options = options;
    stc_status too_long = name ? stc_path_join("", name, &folder->path) : STC_OK;
    STC_TRY(stc_group_settle(options->world, too_long || !name ? too_long : locate(folder, name)));
    return run_on_rank_0(folder, "checking", check_and_lock);
}

stc_status stc_run_files_check_never_saved(const stc_run_files *folder) {
    const stc_run_wording *wording = &folder->options->wording;
    int64_t model_step = 0;
    STC_TRY(stc_run_files_model_step(folder, &model_step));
    bool has_saved = stc_path_look(folder->saved_marker_path.text) != STC_PATH_MISSING;
    bool has_ended = stc_path_look(folder->summary_path.text) != STC_PATH_MISSING || model_step;
    STC_REQUIRE(!stc_run_files_hold_a_run(folder) || (!has_saved && !has_ended),
                "cannot resume %s: its run has %s, but %s holds no step; bring the steps back, "
                "or start afresh with %s in place of %s",
                folder->path.text, has_saved ? "saved before" : "ended",
                folder->checkpoints_path.text, wording->overwrite, wording->resume);
    return STC_OK;
}

// ---- Claiming ----

// mkdir fails on a folder that exists, so runs that start in the same second each get their own.
static stc_status create_dated_folder(stc_path *out_path) {
    STC_TRY(stc_folder_create(STC_RUNS_FOLDER));
    char date[32];
    struct tm local;
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    STC_TRY(stc_path_join(STC_RUNS_FOLDER, date, out_path));
    for (int attempt = 2; mkdir(out_path->text, 0777); attempt++) {
        if (errno != EEXIST)
            return stc_file_refusal("make the folder", out_path->text);
        snprintf(out_path->text, sizeof out_path->text, "%s/%s-%d", STC_RUNS_FOLDER, date, attempt);
    }
    return STC_OK;
}

static stc_status make_and_lock(void *context) {
    stc_run_files *folder = context;
    const stc_run_options *options = folder->options;
    const char *path = folder->path.text;
    if (options->trace)
        STC_TRY(stc_folder_create(stc_path_parent(options->trace).text));
    if (folder->lock.held) {
        STC_REQUIRE(stc_path_is_same_place(path, folder->lock.path.text),
                    "%s %s was moved while the run was starting; start it again",
                    options->wording.folder, path);
        return STC_OK;
    }
    STC_TRY(options->folder ? stc_folder_create(path) : create_dated_folder(&folder->path));
    STC_TRY(stc_run_lock_take(&folder->lock, path, options));
    STC_REQUIRE(!options->folder || options->overwrite || !stc_run_files_hold_a_run(folder),
                "%s %s was taken by another run while this one was starting; start it again, or "
                "choose another folder",
                options->wording.folder, path);
    return STC_OK;
}

// One that lies within the folder goes where that goes.
static stc_status locate_trace(stc_run_files *folder, const char *trace) {
    stc_path root, parent;
    if (!realpath(stc_path_parent(trace).text, parent.text) ||
        !realpath(folder->path.text, root.text) || !stc_path_lies_within(parent.text, root.text))
        return stc_path_join("", trace, &folder->trace_path);
    return stc_path_format(&folder->trace_path, "%s%s/%s", folder->lock.path.text,
                           parent.text + strlen(root.text), stc_path_name(trace));
}

static stc_status enter(stc_run_files *folder, bool saves_steps) {
    const stc_run_options *options = folder->options;
    const char *path = folder->path.text;
    bool is_rank_0 = stc_group_rank(options->world) == 0;
    if (!is_rank_0 && saves_steps)
        STC_TRY(stc_run_lock_join(&folder->lock, path, options));
    if (is_rank_0 && options->trace)
        STC_TRY(locate_trace(folder, options->trace));
    STC_TRY(stc_path_join(path, STC_METRICS_NAME, &folder->metrics.name));
    return locate(folder, folder->lock.held ? folder->lock.path.text : path);
}

stc_status stc_run_files_claim(stc_run_files *folder, bool saves_steps) {
    stc_group *world = folder->options->world;
    STC_TRY(run_on_rank_0(folder, "opening", make_and_lock));
    if (!folder->options->folder)
        STC_TRY(stc_group_share(world, "the run's folder", &folder->path, sizeof folder->path));
    return stc_group_settle(world, enter(folder, saves_steps));
}

stc_path stc_run_files_name(const stc_run_files *folder) {
    const stc_run_lock *lock = &folder->lock;
    stc_path moved;
    bool has_moved = lock->held && !stc_path_is_same_place(folder->path.text, lock->path.text) &&
                     realpath(lock->path.text, moved.text);
    return has_moved ? moved : folder->path;
}

stc_status stc_run_files_name_paths(const stc_run_files *folder, stc_status status) {
    stc_path name = stc_run_files_name(folder);
    for (size_t length = strlen(name.text); length > 1 && name.text[length - 1] == '/';)
        name.text[--length] = '\0';
    return stc_run_lock_name_paths(status, name.text);
}

void stc_run_files_close(stc_run_files *folder) {
    stc_tensorboard_close(&folder->tensorboard);
    stc_metrics_close(&folder->metrics);
    stc_run_lock_release(&folder->lock);
}

// ---- Contents ----

stc_status stc_run_files_mark_saved(const stc_run_files *folder) {
    const char *path = folder->saved_marker_path.text;
    return stc_path_look(path) == STC_PATH_MISSING ? stc_file_write(path, "", 0) : STC_OK;
}

bool stc_run_files_hold_weights(const stc_run_files *folder) {
    const char *steps = folder->checkpoints_path.text;
    return stc_path_look(folder->model_path.text) == STC_PATH_FOLDER ||
           stc_checkpoints_count(steps, false) || stc_checkpoints_replaced(steps).text[0];
}

// The summary says the same for as long as it stands, and some saved runs have nothing else.
stc_status stc_run_files_model_step(const stc_run_files *folder, int64_t *out_step) {
    json_t *marked = NULL, *summary = NULL;
    *out_step = 0;
    if (!stc_path_holds(folder->model_path.text, folder->options->model_files[0]))
        return STC_OK;
    STC_TRY(stc_json_read_if_valid(folder->model_step_path.text, &marked));
    if (!marked)
        STC_TRY(stc_json_read_if_valid(folder->summary_path.text, &summary));
    *out_step = json_integer_value(marked ? marked : json_object_get(summary, "steps"));
    json_decref(marked);
    json_decref(summary);
    return STC_OK;
}

stc_status stc_run_files_mark_model(const stc_run_files *folder, int64_t step) {
    char text[32];
    int length = snprintf(text, sizeof text, "%" PRId64 "\n", step);
    return stc_file_write(folder->model_step_path.text, text, (size_t)length);
}

stc_status stc_run_files_keep_metrics_of_model(const stc_run_files *folder, int64_t step) {
    stc_path copy;
    const char *log = folder->metrics.path.text;
    STC_TRY(stc_path_format(&copy, "%s.step-%" PRId64, log, step));
    bool is_needed =
        stc_path_look(log) == STC_PATH_FILE && stc_path_look(copy.text) == STC_PATH_MISSING;
    return is_needed ? stc_file_copy(log, copy.text) : STC_OK;
}

stc_status stc_run_files_remove_results(const stc_run_files *folder) {
    STC_TRY(stc_file_remove(folder->summary_path.text));
    return stc_file_remove(folder->report_path.text);
}

// The log is emptied and not removed, so that at no moment is there a model/ without its marker.
stc_status stc_run_files_start_afresh(stc_run_files *folder) {
    STC_TRY(stc_file_remove(folder->saved_marker_path.text));
    STC_TRY(
        stc_checkpoints_move_to_replaced(folder->checkpoints_path.text, folder->metrics.path.text));
    STC_TRY(stc_file_remove(folder->model_step_path.text));
    if (stc_path_is_link(folder->metrics.path.text))
        STC_TRY(stc_file_remove(folder->metrics.path.text));
    return stc_metrics_open(&folder->metrics, 0, false);
}

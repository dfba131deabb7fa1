#include "cli/run/run_folder.h"

#include "cli/distributed.h"
#include "cli/failure.h"
#include "cli/output/paths.h"
#include "cli/run/checkpoints.h"
#include "cli/run/run_paths.h"

#include <jansson.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static stc_status locate(run_folder *folder, const char *root) {
    STC_TRY(stc_path_join(root, METRICS_NAME, &folder->metrics.path));
    STC_TRY(stc_path_join(root, "summary.json", &folder->summary_path));
    STC_TRY(stc_path_join(root, "report.html", &folder->report_path));
    STC_TRY(stc_path_join(root, ".saved", &folder->witness_path));
    STC_TRY(stc_path_join(root, ".model-step", &folder->model_step_path));
    STC_TRY(stc_path_join(root, "model", &folder->model_path));
    return stc_path_join(root, CHECKPOINTS_NAME, &folder->checkpoints_path);
}

bool run_folder_holds_a_run(const run_folder *folder) {
    return stc_path_look(folder->metrics.path.text) != STC_PATH_MISSING ||
           checkpoints_count(folder->checkpoints_path.text, true);
}

// The leader's part of a call that all ranks make. It may wait for the lock.
typedef struct errand {
    run_folder *folder;
    const settings *settings;
} errand;

// ---- Checks ----

static stc_status check_and_lock(void *context) {
    run_folder *folder = ((errand *)context)->folder;
    const settings *s = ((errand *)context)->settings;
    STC_TRY(run_paths_check(folder, s));
    return s->out && run_folder_holds_a_run(folder) ? run_lock_take(&folder->lock, s->out) : STC_OK;
}

stc_status run_folder_check(run_folder *folder, const settings *s, stc_group *world) {
    stc_status too_long = s->out ? stc_path_join("", s->out, &folder->path) : STC_OK;
    STC_TRY(ranks_share_status(world, too_long || !s->out ? too_long : locate(folder, s->out)));
    return ranks_run_on_first(world, "checking --out", check_and_lock, &(errand){folder, s});
}

stc_status run_folder_check_never_saved(const run_folder *folder) {
    bool has_saved = stc_path_look(folder->witness_path.text) != STC_PATH_MISSING;
    bool has_ended = stc_path_look(folder->summary_path.text) != STC_PATH_MISSING ||
                     run_folder_model_step(folder);
    if (!run_folder_holds_a_run(folder) || (!has_saved && !has_ended))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "cannot resume %s: its run has %s, but %s holds no step; bring the steps back, "
                    "or start afresh with --overwrite in place of --resume",
                    folder->path.text, has_saved ? "saved before" : "ended",
                    folder->checkpoints_path.text);
}

// ---- Writing ----

// mkdir fails on a folder that exists, so runs that start in the same second each get their own.
static stc_status create_dated_folder(stc_path *out_path) {
    STC_TRY(stc_folder_create(RUNS_FOLDER));
    char date[32];
    struct tm local;
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    STC_TRY(stc_path_join(RUNS_FOLDER, date, out_path));
    for (int attempt = 2; mkdir(out_path->text, 0777); attempt++) {
        if (errno != EEXIST)
            return failure_to("make the folder", out_path->text);
        snprintf(out_path->text, sizeof out_path->text, "%s/%s-%d", RUNS_FOLDER, date, attempt);
    }
    return STC_OK;
}

static stc_status make_and_lock(void *context) {
    run_folder *folder = ((errand *)context)->folder;
    const settings *s = ((errand *)context)->settings;
    if (s->trace)
        STC_TRY(stc_folder_create(path_parent(s->trace).text));
    if (folder->lock.held && !path_is_same_place(s->out, folder->lock.path.text))
        return stc_fail(STC_INVALID,
                        "--out %s was moved while the run was starting; start it again", s->out);
    if (folder->lock.held)
        return STC_OK;
    STC_TRY(s->out ? stc_folder_create(s->out) : create_dated_folder(&folder->path));
    STC_TRY(run_lock_take(&folder->lock, folder->path.text));
    if (s->out && !s->overwrite && run_folder_holds_a_run(folder))
        return stc_fail(STC_INVALID,
                        "--out %s was taken by another run while this one was starting; start it "
                        "again, or choose another folder",
                        s->out);
    return STC_OK;
}

// One that lies within the folder goes where that goes.
static stc_status locate_trace(run_folder *folder, const char *trace) {
    stc_path root, parent;
    if (!realpath(path_parent(trace).text, parent.text) ||
        !realpath(folder->path.text, root.text) || !path_lies_within(parent.text, root.text))
        return stc_path_join("", trace, &folder->trace_path);
    return stc_path_format(&folder->trace_path, "%s%s/%s", folder->lock.path.text,
                           parent.text + strlen(root.text), path_last_name(trace).text);
}

static stc_status enter(run_folder *folder, const settings *s, bool leads) {
    if (!leads && settings_save_steps(s))
        STC_TRY(run_lock_join(&folder->lock, s->out));
    if (leads && s->trace)
        STC_TRY(locate_trace(folder, s->trace));
    STC_TRY(stc_path_join(s->out, METRICS_NAME, &folder->metrics.name));
    return locate(folder, folder->lock.held ? folder->lock.path.text : s->out);
}

stc_status run_folder_claim(run_folder *folder, settings *s, stc_group *world) {
    STC_TRY(ranks_run_on_first(world, "opening --out", make_and_lock, &(errand){folder, s}));
    if (world && !s->out)
        STC_TRY(stc_group_share(world, "the run's folder", &folder->path, sizeof folder->path));
    s->out = folder->path.text;
    return ranks_share_status(world, enter(folder, s, is_rank_0(world)));
}

stc_path run_folder_name(const run_folder *folder) {
    const run_lock *lock = &folder->lock;
    stc_path moved;
    bool has_moved = lock->held && !path_is_same_place(folder->path.text, lock->path.text) &&
                     realpath(lock->path.text, moved.text);
    return has_moved ? moved : folder->path;
}

stc_status run_folder_name_paths(const run_folder *folder, stc_status status) {
    stc_path name = run_folder_name(folder);
    for (size_t length = strlen(name.text); length > 1 && name.text[length - 1] == '/';)
        name.text[--length] = '\0';
    return run_lock_name_paths(status, name.text);
}

stc_status run_folder_note_a_save(const run_folder *folder) {
    const char *path = folder->witness_path.text;
    return stc_path_look(path) == STC_PATH_MISSING ? stc_file_write(path, "", 0) : STC_OK;
}

bool run_folder_holds_weights(const run_folder *folder) {
    const char *steps = folder->checkpoints_path.text;
    return stc_path_look(folder->model_path.text) == STC_PATH_FOLDER ||
           checkpoints_count(steps, false) || checkpoints_retired(steps).text[0];
}

// The summary says the same for as long as it stands, and the first release wrote nothing else.
int64_t run_folder_model_step(const run_folder *folder) {
    if (!path_holds(folder->model_path.text, "config.json"))
        return 0;
    json_t *noted = json_load_file(folder->model_step_path.text, JSON_DECODE_ANY, NULL);
    json_t *summary = noted ? NULL : json_load_file(folder->summary_path.text, 0, NULL);
    int64_t step = json_integer_value(noted ? noted : json_object_get(summary, "steps"));
    json_decref(noted);
    json_decref(summary);
    return step;
}

stc_status run_folder_note_a_model(const run_folder *folder, int64_t step) {
    char text[32];
    int length = snprintf(text, sizeof text, "%" PRId64 "\n", step);
    return stc_file_write(folder->model_step_path.text, text, (size_t)length);
}

stc_status run_folder_remove_results(const run_folder *folder) {
    STC_TRY(path_remove_file(folder->summary_path.text));
    return path_remove_file(folder->report_path.text);
}

// The log is cut and not removed, so that at no moment is there a model/ without its marker.
stc_status run_folder_start_afresh(run_folder *folder) {
    STC_TRY(path_remove_file(folder->witness_path.text));
    STC_TRY(checkpoints_retire(folder->checkpoints_path.text, folder->metrics.path.text));
    STC_TRY(path_remove_file(folder->model_step_path.text));
    if (path_is_link(folder->metrics.path.text))
        STC_TRY(path_remove_file(folder->metrics.path.text));
    return metrics_open(&folder->metrics, 0, false);
}

void run_folder_close(run_folder *folder) {
    metrics_close(&folder->metrics);
    run_lock_release(&folder->lock);
}

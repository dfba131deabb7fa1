#include "run_folder.h"

#include "checkpoints.h"
#include "failure.h"
#include "output.h"
#include "paths.h"
#include "team.h"

#include <jansson.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char runs_folder[] = "runs";

// A run makes this file before the others, so it marks a folder as a run's.
static const char marker_file[] = "metrics.jsonl";

// Calls `check` with the name, within the run's folder, of each file that a run may write.
static stc_status check_own_files(const settings *s,
                                  stc_status (*check)(const settings *s, const char *name)) {
    STC_TRY(check(s, marker_file));
    STC_TRY(check(s, "summary.json"));
    STC_TRY(check(s, "report.html"));
    for (int index = 0; path_model_file(index); index++) {
        stc_path name;
        STC_TRY(stc_path_join("model", path_model_file(index), &name));
        STC_TRY(check(s, name.text));
    }
    return STC_OK;
}

static stc_status locate(run_folder *folder, const char *root) {
    STC_TRY(stc_path_join(root, marker_file, &folder->metrics.path));
    STC_TRY(stc_path_join(root, "summary.json", &folder->summary_path));
    STC_TRY(stc_path_join(root, "report.html", &folder->report_path));
    STC_TRY(stc_path_join(root, ".saved", &folder->witness_path));
    STC_TRY(stc_path_join(root, ".model-step", &folder->model_step_path));
    STC_TRY(stc_path_join(root, "model", &folder->model_path));
    return stc_path_join(root, CHECKPOINTS_NAME, &folder->checkpoints_path);
}

static bool holds_a_run(const run_folder *folder) {
    return stc_path_look(folder->metrics.path.text) != STC_PATH_MISSING ||
           checkpoints_count(folder->checkpoints_path.text, true);
}

// The leader's part of a call that all ranks make. It may wait for the lock.
typedef struct errand {
    run_folder *folder;
    const settings *settings;
} errand;

// ---- Checks ----

// Saved steps vouch for a folder only to --resume, which reads them: other trainers have a
// checkpoints/ too.
static bool is_marked(const settings *s) {
    stc_path marker, steps;
    stc_status too_long = stc_path_join(s->out, marker_file, &marker);
    if (!too_long)
        too_long = stc_path_join(s->out, CHECKPOINTS_NAME, &steps);
    stc_status_free(too_long);
    return !too_long && (stc_path_look(marker.text) == STC_PATH_FILE ||
                         (s->resume && checkpoints_count(steps.text, true)));
}

static stc_status refuse_to_replace(const settings *s, const char *path, const char *reader) {
    if (reader)
        return stc_fail(STC_INVALID,
                        "--out %s would replace %s, which %s reads; choose another folder", s->out,
                        path, reader);
    return stc_fail(STC_INVALID,
                    "--out %s would replace %s, which no run wrote; move it, or choose another "
                    "folder",
                    s->out, path);
}

static stc_status check_replaceable(const settings *s, const char *name) {
    stc_path path;
    STC_TRY(stc_path_join(s->out, name, &path));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return STC_OK;
    const char *reader = path_reader(path.text, s);
    if (reader || !is_marked(s) || stc_path_look(path.text) != STC_PATH_FILE ||
        (strchr(name, '/') && path_is_link(path_parent(path.text).text)))
        return refuse_to_replace(s, path.text, reader);
    return STC_OK;
}

static stc_status check_steps_replaceable(const settings *s, const char *steps) {
    if (TYPED(s, model) && path_lies_within(s->model, steps))
        return refuse_to_replace(s, s->model, "--model");
    return checkpoints_count(steps, true) && !is_marked(s) ? refuse_to_replace(s, steps, NULL)
                                                           : STC_OK;
}

// Other trainers resume from the path of a step. Here that would start a new run inside the step.
static stc_status check_not_a_part(const run_folder *folder, const settings *s) {
    if (!s->resume || holds_a_run(folder))
        return STC_OK;
    bool is_step = stc_saved_is_step(s->out);
    if (!is_step && !checkpoints_count(s->out, true))
        return STC_OK;
    return stc_fail(STC_INVALID,
                    "--out %s is %s, and not a run's folder; give the one that holds checkpoints/",
                    s->out, is_step ? "a saved step" : "a folder of saved steps");
}

static stc_status check_out(const run_folder *folder, const settings *s) {
    if (!s->out)
        return path_check_folder("--out", runs_folder, runs_folder);
    STC_TRY(check_not_a_part(folder, s));
    STC_TRY(path_check_folder("--out", s->out, folder->model_path.text));
    STC_TRY(path_check_folder("--out", s->out, folder->checkpoints_path.text));
    STC_TRY(check_own_files(s, check_replaceable));
    STC_TRY(check_steps_replaceable(s, folder->checkpoints_path.text));
    if (holds_a_run(folder) && !s->overwrite && !s->resume)
        return stc_fail(STC_INVALID,
                        "--out %s already holds a run; add --resume to go on with it, add "
                        "--overwrite to replace it, or choose another folder",
                        s->out);
    return STC_OK;
}

static stc_status check_trace_is_apart(const settings *s, const char *name) {
    stc_path path;
    STC_TRY(stc_path_join(s->out, name, &path));
    if (path_is_same_place(s->trace, path.text) ||
        path_is_same_place(s->trace, path_parent(path.text).text))
        return stc_fail(STC_INVALID, "--trace %s is one of the run's own paths; choose another",
                        s->trace);
    return STC_OK;
}

static stc_status check_trace(const settings *s) {
    if (s->out) {
        STC_TRY(check_trace_is_apart(s, CHECKPOINTS_NAME));
        STC_TRY(check_own_files(s, check_trace_is_apart));
    }
    return output_check("--trace", s->trace, OUTPUT_TRACE, s);
}

static stc_status check_and_lock(void *context) {
    run_folder *folder = ((errand *)context)->folder;
    const settings *s = ((errand *)context)->settings;
    STC_TRY(check_out(folder, s));
    if (s->trace)
        STC_TRY(check_trace(s));
    return s->out && holds_a_run(folder) ? run_lock_take(&folder->lock, s->out) : STC_OK;
}

stc_status run_folder_check(run_folder *folder, const settings *s, stc_group *world) {
    stc_status too_long = s->out ? stc_path_join("", s->out, &folder->path) : STC_OK;
    STC_TRY(team_settle(world, too_long || !s->out ? too_long : locate(folder, s->out)));
    return team_leave_to_leader(world, "checking --out", check_and_lock, &(errand){folder, s});
}

stc_status run_folder_check_never_saved(const run_folder *folder) {
    bool has_saved = stc_path_look(folder->witness_path.text) != STC_PATH_MISSING;
    bool has_ended = stc_path_look(folder->summary_path.text) != STC_PATH_MISSING ||
                     run_folder_model_step(folder);
    if (!holds_a_run(folder) || (!has_saved && !has_ended))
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
    STC_TRY(stc_folder_create(runs_folder));
    char date[32];
    struct tm local;
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    STC_TRY(stc_path_join(runs_folder, date, out_path));
    for (int attempt = 2; mkdir(out_path->text, 0777); attempt++) {
        if (errno != EEXIST)
            return failure_to("make the folder", out_path->text);
        snprintf(out_path->text, sizeof out_path->text, "%s/%s-%d", runs_folder, date, attempt);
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
    if (s->out && !s->overwrite && holds_a_run(folder))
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
    STC_TRY(stc_path_join(s->out, marker_file, &folder->metrics.name));
    return locate(folder, folder->lock.held ? folder->lock.path.text : s->out);
}

stc_status run_folder_claim(run_folder *folder, settings *s, stc_group *world) {
    STC_TRY(team_leave_to_leader(world, "opening --out", make_and_lock, &(errand){folder, s}));
    if (world && !s->out)
        STC_TRY(stc_group_share(world, "the run's folder", &folder->path, sizeof folder->path));
    s->out = folder->path.text;
    return team_settle(world, enter(folder, s, team_leads(world)));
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
    stc_path config;
    stc_status too_long = stc_path_join(folder->model_path.text, "config.json", &config);
    stc_status_free(too_long);
    if (too_long || stc_path_look(config.text) == STC_PATH_MISSING)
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

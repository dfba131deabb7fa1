#include "cli/run/run_paths.h"

#include "cli/output/output_file.h"
#include "cli/output/paths.h"
#include "cli/run/checkpoints.h"

#include <string.h>

// Calls `check` with the name, within the run's folder, of each file that a run may write.
static stc_status check_own_files(const settings *s,
                                  stc_status (*check)(const settings *s, const char *name)) {
    STC_TRY(check(s, METRICS_NAME));
    STC_TRY(check(s, "summary.json"));
    STC_TRY(check(s, "report.html"));
    for (int index = 0; path_model_file(index); index++) {
        stc_path name;
        STC_TRY(stc_path_join("model", path_model_file(index), &name));
        STC_TRY(check(s, name.text));
    }
    return STC_OK;
}

// Saved steps vouch for a folder only to --resume, which reads them: other trainers have a
// checkpoints/ too.
static bool is_marked(const settings *s) {
    stc_path marker, steps;
    stc_status too_long = stc_path_join(s->out, METRICS_NAME, &marker);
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
    if (!s->resume || run_folder_holds_a_run(folder))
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
        return path_check_folder("--out", RUNS_FOLDER, RUNS_FOLDER);
    STC_TRY(check_not_a_part(folder, s));
    STC_TRY(path_check_folder("--out", s->out, folder->model_path.text));
    STC_TRY(path_check_folder("--out", s->out, folder->checkpoints_path.text));
    STC_TRY(check_own_files(s, check_replaceable));
    STC_TRY(check_steps_replaceable(s, folder->checkpoints_path.text));
    if (run_folder_holds_a_run(folder) && !s->overwrite && !s->resume)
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

stc_status run_paths_check(const run_folder *folder, const settings *s) {
    STC_TRY(check_out(folder, s));
    return s->trace ? check_trace(s) : STC_OK;
}

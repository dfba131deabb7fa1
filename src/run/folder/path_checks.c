// Whether a run may write where its options point.
#include "run/folder/folder.h"

#include "base/file.h"
#include "base/path.h"
#include "run/folder/checkpoints.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// ---- Any path ----

// What is written there would damage the step, or be removed with it.
static stc_status check_outside_steps(const char *option, const char *value, const char *path) {
    stc_path above;
    if (!realpath(path, above.text))
        return STC_OK;
    for (; strcmp(above.text, "/") != 0; above = stc_path_parent(above.text))
        STC_REQUIRE(fnmatch("step-[0-9]*", stc_path_name(above.text), 0) != 0 ||
                        !stc_saved_is_step(above.text),
                    "%s %s lies within the step %s; choose another path", option, value,
                    above.text);
    return STC_OK;
}

stc_status stc_path_check_writable(const char *option, const char *value, const char *path,
                                   stc_path_kind kind) {
    stc_path nearest;
    if (kind == STC_PATH_FILE)
        STC_TRY(check_outside_steps(option, value, path)); // a link may lead there
    STC_TRY(stc_path_join("", kind == STC_PATH_FILE ? stc_path_parent(path).text : path, &nearest));
    nearest = stc_path_nearest(nearest.text);
    STC_REQUIRE(stc_path_look(nearest.text) != STC_PATH_MISSING,
                "%s %s: %s is a link that leads nowhere; restore its target, or remove it", option,
                value, nearest.text);
    STC_REQUIRE(stc_path_look(nearest.text) == STC_PATH_FOLDER,
                "%s %s: %s is not a folder; choose another path", option, value, nearest.text);
    STC_REQUIRE(access(nearest.text, W_OK | X_OK) == 0,
                "%s %s: cannot write in %s: %s; choose another path", option, value, nearest.text,
                strerror(errno));
    return check_outside_steps(option, value, nearest.text);
}

// ---- The folder ----

typedef stc_status file_check(const stc_run_files *folder, const char *path, bool is_in_model);

// Calls `check` with each file that a run may write.
static stc_status check_own_files(const stc_run_files *folder, file_check *check) {
    STC_TRY(check(folder, folder->metrics.path.text, false));
    STC_TRY(check(folder, folder->summary_path.text, false));
    STC_TRY(check(folder, folder->report_path.text, false));
    for (const char *const *name = folder->options->model_files; *name; name++) {
        stc_path path;
        STC_TRY(stc_path_join(folder->model_path.text, *name, &path));
        STC_TRY(check(folder, path.text, true));
    }
    return STC_OK;
}

// Saved steps mark a folder as a run's only for a run that resumes, which reads them: other
// trainers have a checkpoints/ too.
static bool is_marked(const stc_run_files *folder) {
    return stc_path_look(folder->metrics.path.text) == STC_PATH_FILE ||
           (folder->options->resume && stc_checkpoints_count(folder->checkpoints_path.text, true));
}

static stc_status refuse_foreign(const stc_run_files *folder, const char *path) {
    return stc_fail(STC_INVALID,
                    "%s %s would replace %s, which no run wrote; move it, or choose another folder",
                    folder->options->wording.folder, folder->path.text, path);
}

static stc_status check_replaceable(const stc_run_files *folder, const char *path,
                                    bool is_in_model) {
    const stc_run_options *options = folder->options;
    if (stc_path_look(path) == STC_PATH_MISSING)
        return STC_OK;
    const char *reader = options->reader_of ? options->reader_of(options->context, path) : NULL;
    STC_REQUIRE(!reader, "%s %s would replace %s, which %s reads; choose another folder",
                options->wording.folder, folder->path.text, path, reader);
    bool is_ours = is_marked(folder) && stc_path_look(path) == STC_PATH_FILE &&
                   !(is_in_model && stc_path_is_link(folder->model_path.text));
    return is_ours ? STC_OK : refuse_foreign(folder, path);
}

// Other trainers resume from the path of a step. Here that would start a new run inside the step.
static stc_status check_not_a_part(const stc_run_files *folder) {
    const char *path = folder->path.text;
    if (!folder->options->resume || stc_run_files_hold_a_run(folder))
        return STC_OK;
    bool is_step = stc_saved_is_step(path);
    STC_REQUIRE(!is_step && !stc_checkpoints_count(path, true),
                "%s %s is %s, and not a run's folder; give the one that holds checkpoints/",
                folder->options->wording.folder, path,
                is_step ? "a saved step" : "a folder of saved steps");
    return STC_OK;
}

static stc_status check_folder(const stc_run_files *folder) {
    const stc_run_options *options = folder->options;
    const char *option = options->wording.folder, *steps = folder->checkpoints_path.text;
    if (!options->folder)
        return stc_path_check_writable(option, STC_RUNS_FOLDER, STC_RUNS_FOLDER, STC_PATH_FOLDER);
    STC_TRY(check_not_a_part(folder));
    STC_TRY(
        stc_path_check_writable(option, options->folder, folder->model_path.text, STC_PATH_FOLDER));
    STC_TRY(stc_path_check_writable(option, options->folder, steps, STC_PATH_FOLDER));
    STC_TRY(check_own_files(folder, check_replaceable));
    if (stc_checkpoints_count(steps, true) && !is_marked(folder))
        return refuse_foreign(folder, steps);
    STC_REQUIRE(!stc_run_files_hold_a_run(folder) || options->overwrite || options->resume,
                "%s %s already holds a run; add %s to go on with it, add %s to replace it, or "
                "choose another folder",
                option, options->folder, options->wording.resume, options->wording.overwrite);
    return STC_OK;
}

// ---- The trace ----

static stc_status check_trace_is_apart(const stc_run_files *folder, const char *path,
                                       bool is_in_model) {
    const char *trace = folder->options->trace;
    STC_REQUIRE(!stc_path_is_same_place(trace, path) &&
                    !stc_path_is_same_place(trace, is_in_model ? folder->model_path.text
                                                               : folder->path.text),
                "%s %s is one of the run's own paths; choose another",
                folder->options->wording.trace, trace);
    return STC_OK;
}

stc_status stc_run_files_check_paths(const stc_run_files *folder) {
    const stc_run_options *options = folder->options;
    STC_TRY(check_folder(folder));
    if (!options->trace)
        return STC_OK;
    if (options->folder) {
        STC_TRY(check_trace_is_apart(folder, folder->checkpoints_path.text, false));
        STC_TRY(check_own_files(folder, check_trace_is_apart));
    }
    return stc_path_check_writable(options->wording.trace, options->trace, options->trace,
                                   STC_PATH_FILE);
}

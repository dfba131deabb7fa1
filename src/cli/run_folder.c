#include "run_folder.h"

#include "failure.h"
#include "paths.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char runs_folder[] = "runs";

// A run makes this file before the others, so it marks a folder as a run's.
static const char marker_file[] = "metrics.jsonl";

// The files of a model's folder, but for the parts that an index names. NULL past the last.
static const char *model_file(int index) {
    static const char *const files[] = {"config.json", "generation_config.json",
                                        "model.safetensors", "model.safetensors.index.json"};
    return index < STC_COUNT(files) ? files[index]
                                    : stc_tokenizer_files()[index - STC_COUNT(files)];
}

// Calls `check` with the name, within the run's folder, of each file that a run may write.
static stc_status check_own_files(const settings *s,
                                  stc_status (*check)(const settings *s, const char *name)) {
    static const char *const folders[] = {"model", "rescued"};
    STC_TRY(check(s, marker_file));
    STC_TRY(check(s, "summary.json"));
    STC_TRY(check(s, "report.html"));
    for (int folder = 0; folder < STC_COUNT(folders); folder++) {
        for (int index = 0; model_file(index); index++) {
            stc_path name;
            STC_TRY(stc_path_join(folders[folder], model_file(index), &name));
            STC_TRY(check(s, name.text));
        }
    }
    return STC_OK;
}

// ---- Checks ----

static bool is_link(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
}

static stc_status check_replaceable(const settings *s, const char *name) {
    stc_path path, marker;
    STC_TRY(stc_path_join(s->out, name, &path));
    STC_TRY(stc_path_join(s->out, marker_file, &marker));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return STC_OK;
    const char *reader = path_reader(path.text, s);
    if (reader)
        return stc_fail(STC_INVALID,
                        "--out %s would replace %s, which %s reads; choose another folder", s->out,
                        path.text, reader);
    if (stc_path_look(marker.text) != STC_PATH_FILE || stc_path_look(path.text) != STC_PATH_FILE ||
        (strchr(name, '/') && is_link(path_parent(path.text).text)))
        return stc_fail(STC_INVALID,
                        "--out %s would replace %s, which no run wrote; move it, or choose "
                        "another folder",
                        s->out, path.text);
    return STC_OK;
}

static stc_status check_out(const settings *s) {
    if (!s->out)
        return path_check_folder("--out", runs_folder, runs_folder);
    stc_path path;
    STC_TRY(stc_path_join(s->out, "model", &path));
    STC_TRY(path_check_folder("--out", s->out, path.text));
    STC_TRY(check_own_files(s, check_replaceable));
    STC_TRY(stc_path_join(s->out, marker_file, &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING && !s->overwrite)
        return stc_fail(STC_INVALID,
                        "--out %s already holds a run; add --overwrite to replace it, or choose "
                        "another folder",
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

stc_status run_folder_check(const settings *s) {
    STC_TRY(check_out(s));
    if (!s->trace)
        return STC_OK;
    STC_TRY(path_check_file("--trace", s->trace, "trace.json", s));
    return s->out ? check_own_files(s, check_trace_is_apart) : STC_OK;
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

static stc_status remove_file(const char *path) {
    return unlink(path) && errno != ENOENT && errno != ENOTDIR ? failure_to("remove", path)
                                                               : STC_OK;
}

stc_status run_folder_open(run_folder *folder, settings *s) {
    STC_TRY(s->out ? stc_path_join("", s->out, &folder->path) : create_dated_folder(&folder->path));
    s->out = folder->path.text;
    STC_TRY(stc_path_join(s->out, marker_file, &folder->metrics_path));
    STC_TRY(stc_path_join(s->out, "summary.json", &folder->summary_path));
    STC_TRY(stc_path_join(s->out, "report.html", &folder->report_path));
    STC_TRY(stc_path_join(s->out, "model", &folder->model_path));
    STC_TRY(stc_path_join(s->out, "rescued", &folder->rescue_path));
    if (s->trace)
        STC_TRY(stc_folder_create(path_parent(s->trace).text));
    STC_TRY(stc_folder_create(s->out));
    if (s->overwrite) {
        STC_TRY(remove_file(folder->summary_path.text));
        STC_TRY(remove_file(folder->report_path.text));
        STC_TRY(remove_file(folder->metrics_path.text));
    }
    folder->metrics = fopen(folder->metrics_path.text, "wx");
    return folder->metrics ? STC_OK : failure_to("write", folder->metrics_path.text);
}

// With the fewest digits, from 15 on, that read back as the same number.
static void print_number(FILE *file, const char *key, double number) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    fprintf(file, ", \"%s\": %s", key, isfinite(number) ? text : "null");
}

// By hand, because jansson would allocate at every step.
stc_status run_folder_log(run_folder *folder, const step_metrics *metrics) {
    FILE *file = folder->metrics;
    fprintf(file, "{\"step\": %" PRId64, metrics->step);
    print_number(file, "loss", metrics->loss);
    print_number(file, "grad_norm", metrics->grad_norm);
    print_number(file, "lr", metrics->lr);
    fprintf(file, ", \"tokens\": %" PRId64, metrics->tokens);
    print_number(file, "seconds", metrics->seconds);
    print_number(file, "tokens_per_s", (double)metrics->tokens / metrics->seconds);
    if (!isnan(metrics->val_loss))
        print_number(file, "val_loss", metrics->val_loss);
    if (metrics->loss_scale != 1)
        print_number(file, "loss_scale", metrics->loss_scale);
    if (metrics->overflowed)
        fputs(", \"overflowed\": true", file);
    if (metrics->skipped)
        fputs(", \"skipped\": true", file);
    fputs("}\n", file);
    return fflush(file) ? failure_to("write", folder->metrics_path.text) : STC_OK;
}

static bool is_model_file(const char *name) {
    for (int index = 0; model_file(index); index++)
        if (strcmp(model_file(index), name) == 0)
            return true;
    return fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name, 0) == 0;
}

stc_status run_folder_discard_rescue(const run_folder *folder) {
    const char *rescued = folder->rescue_path.text;
    DIR *entries = is_link(rescued) ? NULL : opendir(rescued);
    if (!entries)
        return STC_OK;
    stc_status status = STC_OK;
    for (const struct dirent *entry; !status && (entry = readdir(entries));)
        if (is_model_file(entry->d_name) && unlinkat(dirfd(entries), entry->d_name, 0))
            status = failure_to("remove the model in", rescued);
    closedir(entries);
    rmdir(rescued); // it stays if it holds anything of the user's
    return status;
}

void run_folder_close(run_folder *folder) {
    if (folder->metrics)
        fclose(folder->metrics);
    folder->metrics = NULL;
}

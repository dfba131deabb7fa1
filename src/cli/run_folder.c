#include "run_folder.h"

#include "failure.h"

#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char runs_folder[] = "runs";

#define MODEL_FILES(folder)                                                                        \
    folder "/config.json", folder "/model.safetensors", folder "/tokenizer.json",                  \
        folder "/tokenizer_config.json"

// Everything that a run writes. It makes the first before the others, so that file marks a folder
// as a run's.
static const char *const own_files[] = {"metrics.jsonl", "summary.json", MODEL_FILES("model"),
                                        MODEL_FILES("rescued")};

// ---- Checks ----

static bool is_same_file(const char *one, const char *other) {
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

// dirname and basename may change their argument, and may return memory of their own.
static stc_path part_of(const char *path, char *(*take_part)(char *)) {
    stc_path copy;
    stc_path part;
    snprintf(copy.text, sizeof copy.text, "%s", path);
    snprintf(part.text, sizeof part.text, "%s", take_part(copy.text));
    return part;
}

static stc_path parent_of(const char *path) {
    return part_of(path, dirname);
}

// Whether `path` exists, and is `outer` or lies somewhere below it.
static bool lies_within(const char *path, const char *outer) {
    stc_path above;
    if (!realpath(path, above.text))
        return false;
    while (!is_same_file(above.text, outer) && strcmp(above.text, "/") != 0)
        above = parent_of(above.text);
    return is_same_file(above.text, outer);
}

static bool lies_within_any(const char *path, path_list outers) {
    for (int index = 0; index < outers.count; index++)
        if (lies_within(path, outers.items[index]))
            return true;
    return false;
}

// The option through which the run reads `path`, or NULL.
static const char *reader_of(const char *path, const settings *s) {
    if (lies_within_any(path, s->data))
        return "--data";
    if (lies_within_any(path, s->val_data))
        return "--val-data";
    // Of a model's folder, only the files right inside it are read.
    bool in_model =
        stc_path_look(path) == STC_PATH_FILE && is_same_file(parent_of(path).text, s->model);
    return in_model || is_same_file(path, s->model) ? "--model" : NULL;
}

// The folder need not exist, as long as the nearest one above it lets us in.
static stc_status check_writable(const char *flag, const char *value, const char *folder) {
    stc_path nearest;
    STC_TRY(stc_path_join("", folder, &nearest));
    while (stc_path_look(nearest.text) == STC_PATH_MISSING && strcmp(nearest.text, ".") != 0)
        nearest = parent_of(nearest.text);
    if (stc_path_look(nearest.text) != STC_PATH_FOLDER)
        return stc_fail(STC_INVALID, "%s %s: %s is not a folder; choose another path", flag, value,
                        nearest.text);
    if (access(nearest.text, W_OK | X_OK))
        return stc_fail(STC_INVALID, "%s %s: cannot write in %s: %s; choose another path", flag,
                        value, nearest.text, strerror(errno));
    return STC_OK;
}

static bool is_link(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
}

static stc_status check_replaceable(const settings *s, const char *name) {
    stc_path path, marker;
    STC_TRY(stc_path_join(s->out, name, &path));
    STC_TRY(stc_path_join(s->out, own_files[0], &marker));
    if (stc_path_look(path.text) == STC_PATH_MISSING)
        return STC_OK;
    const char *reader = reader_of(path.text, s);
    if (reader)
        return stc_fail(STC_INVALID,
                        "--out %s would replace %s, which %s reads; choose another folder", s->out,
                        path.text, reader);
    if (stc_path_look(marker.text) != STC_PATH_FILE || stc_path_look(path.text) != STC_PATH_FILE ||
        (strchr(name, '/') && is_link(parent_of(path.text).text)))
        return stc_fail(STC_INVALID,
                        "--out %s would replace %s, which no run wrote; move it, or choose "
                        "another folder",
                        s->out, path.text);
    return STC_OK;
}

static stc_status check_out(const settings *s) {
    if (!s->out)
        return check_writable("--out", runs_folder, runs_folder);
    stc_path path;
    STC_TRY(stc_path_join(s->out, "model", &path));
    STC_TRY(check_writable("--out", s->out, path.text));
    for (int index = 0; index < STC_COUNT(own_files); index++)
        STC_TRY(check_replaceable(s, own_files[index]));
    STC_TRY(stc_path_join(s->out, own_files[0], &path));
    if (stc_path_look(path.text) != STC_PATH_MISSING && !s->overwrite)
        return stc_fail(STC_INVALID,
                        "--out %s already holds a run; add --overwrite to replace it, or choose "
                        "another folder",
                        s->out);
    return STC_OK;
}

// Whether two paths lead to one place, even if it does not exist yet.
static bool is_same_place(const char *one, const char *other) {
    if (strcmp(one, other) == 0)
        return true;
    if (stc_path_look(one) != STC_PATH_MISSING || stc_path_look(other) != STC_PATH_MISSING)
        return is_same_file(one, other);
    return strcmp(part_of(one, basename).text, part_of(other, basename).text) == 0 &&
           is_same_place(parent_of(one).text, parent_of(other).text);
}

static stc_status check_trace_is_apart(const settings *s) {
    stc_path path;
    bool taken = false;
    for (int index = 0; index < STC_COUNT(own_files); index++) {
        STC_TRY(stc_path_join(s->out, own_files[index], &path));
        taken = taken || is_same_place(s->trace, path.text) ||
                is_same_place(s->trace, parent_of(path.text).text);
    }
    if (taken)
        return stc_fail(STC_INVALID, "--trace %s is one of the run's own paths; choose another",
                        s->trace);
    return STC_OK;
}

static stc_status check_trace(const settings *s) {
    stc_path_kind kind = stc_path_look(s->trace);
    if (kind == STC_PATH_FOLDER || kind == STC_PATH_SPECIAL ||
        s->trace[strlen(s->trace) - 1] == '/')
        return stc_fail(STC_INVALID, "--trace %s is not a file; name one, as trace.json", s->trace);
    if (s->out)
        STC_TRY(check_trace_is_apart(s));
    const char *reader = reader_of(s->trace, s);
    if (reader)
        return stc_fail(STC_INVALID, "--trace %s would replace what %s reads; choose another file",
                        s->trace, reader);
    return check_writable("--trace", s->trace, parent_of(s->trace).text);
}

stc_status run_folder_check(const settings *s) {
    STC_TRY(check_out(s));
    return s->trace ? check_trace(s) : STC_OK;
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
    STC_TRY(stc_path_join(s->out, "metrics.jsonl", &folder->metrics_path));
    STC_TRY(stc_path_join(s->out, "summary.json", &folder->summary_path));
    STC_TRY(stc_path_join(s->out, "model", &folder->model_path));
    STC_TRY(stc_path_join(s->out, "rescued", &folder->rescue_path));
    if (s->trace)
        STC_TRY(stc_folder_create(parent_of(s->trace).text));
    STC_TRY(stc_folder_create(s->out));
    if (s->overwrite) {
        STC_TRY(remove_file(folder->summary_path.text));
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
    fputs("}\n", file);
    return fflush(file) ? failure_to("write", folder->metrics_path.text) : STC_OK;
}

stc_status run_folder_discard_rescue(const run_folder *folder) {
    static const char *const files[] = {MODEL_FILES("rescued")};
    for (int index = 0; index < STC_COUNT(files); index++) {
        stc_path path;
        STC_TRY(stc_path_join(folder->path.text, files[index], &path));
        STC_TRY(remove_file(path.text));
    }
    rmdir(folder->rescue_path.text); // it stays if it holds anything of the user's
    return STC_OK;
}

void run_folder_close(run_folder *folder) {
    if (folder->metrics)
        fclose(folder->metrics);
    folder->metrics = NULL;
}

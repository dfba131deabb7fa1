#include "cli/output/paths.h"

#include "cli/failure.h"
#include "cli/output/own_files.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

stc_path path_parent(const char *path) {
    return part_of(path, dirname);
}

stc_path path_last_name(const char *path) {
    return part_of(path, basename);
}

bool path_holds(const char *folder, const char *name) {
    stc_path path;
    stc_status too_long = stc_path_join(folder, name, &path);
    stc_status_free(too_long);
    return !too_long && stc_path_look(path.text) != STC_PATH_MISSING;
}

bool path_is_link(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
}

stc_path path_nearest(const char *path) {
    stc_path nearest;
    snprintf(nearest.text, sizeof nearest.text, "%s", path);
    while (stc_path_look(nearest.text) == STC_PATH_MISSING && !path_is_link(nearest.text) &&
           strcmp(nearest.text, ".") != 0)
        nearest = path_parent(nearest.text);
    return nearest;
}

stc_status path_vacant(const char *path, stc_path *out_path) {
    STC_TRY(stc_path_join("", path, out_path));
    for (int copy = 2; stc_path_look(out_path->text) != STC_PATH_MISSING; copy++)
        STC_TRY(stc_path_format(out_path, "%s-%d", path, copy));
    return STC_OK;
}

stc_status path_remove_file(const char *path) {
    return unlink(path) && errno != ENOENT ? failure_to("remove", path) : STC_OK;
}

bool path_lies_within(const char *path, const char *outer) {
    stc_path above;
    if (!realpath(path, above.text))
        return false;
    while (!is_same_file(above.text, outer) && strcmp(above.text, "/") != 0)
        above = path_parent(above.text);
    return is_same_file(above.text, outer);
}

static bool lies_within_any(const char *path, path_list outers, const settings *s) {
    for (int index = 0; index < outers.count; index++)
        if (path_lies_within(path, outers.items[index]) &&
            !path_is_output_within(path, outers.items[index], s))
            return true;
    return false;
}

// Of a model's or a tokenizer's folder, only the files right inside it are read.
static bool belongs_to(const char *path, const char *source) {
    return is_same_file(path, source) ||
           (stc_path_look(path) == STC_PATH_FILE && is_same_file(path_parent(path).text, source));
}

const char *path_reader(const char *path, const settings *s) {
    if (lies_within_any(path, s->data, s))
        return "--data";
    if (lies_within_any(path, s->val_data, s))
        return "--val-data";
    if (!RESUMED(s, model) && belongs_to(path, s->model))
        return "--model";
    if (s->schedule_file && is_same_file(path, s->schedule))
        return s->operand ? "this command" : "--schedule";
    bool reads_tokenizer = s->tokenizer && !RESUMED(s, tokenizer);
    return reads_tokenizer && belongs_to(path, s->tokenizer) ? "--tokenizer" : NULL;
}

// What is written there would damage the step, or be removed with it.
static stc_status check_outside_steps(const char *flag, const char *value, const char *path) {
    stc_path above;
    if (!realpath(path, above.text))
        return STC_OK;
    for (; strcmp(above.text, "/") != 0; above = path_parent(above.text))
        if (fnmatch("step-[0-9]*", path_last_name(above.text).text, 0) == 0 &&
            stc_saved_is_step(above.text))
            return stc_fail(STC_INVALID, "%s %s lies within the step %s; choose another path", flag,
                            value, above.text);
    return STC_OK;
}

stc_status path_check_folder(const char *flag, const char *value, const char *folder) {
    stc_path nearest;
    STC_TRY(stc_path_join("", folder, &nearest));
    nearest = path_nearest(nearest.text);
    if (stc_path_look(nearest.text) == STC_PATH_MISSING)
        return stc_fail(STC_INVALID,
                        "%s %s: %s is a link that leads nowhere; restore its target, or remove it",
                        flag, value, nearest.text);
    if (stc_path_look(nearest.text) != STC_PATH_FOLDER)
        return stc_fail(STC_INVALID, "%s %s: %s is not a folder; choose another path", flag, value,
                        nearest.text);
    if (access(nearest.text, W_OK | X_OK))
        return stc_fail(STC_INVALID, "%s %s: cannot write in %s: %s; choose another path", flag,
                        value, nearest.text, strerror(errno));
    return check_outside_steps(flag, value, nearest.text);
}

bool path_is_same_place(const char *one, const char *other) {
    if (strcmp(one, other) == 0)
        return true;
    if (stc_path_look(one) != STC_PATH_MISSING || stc_path_look(other) != STC_PATH_MISSING)
        return is_same_file(one, other);
    return strcmp(path_last_name(one).text, path_last_name(other).text) == 0 &&
           path_is_same_place(path_parent(one).text, path_parent(other).text);
}

stc_status path_check_file(const char *flag, const char *path, const char *example,
                           const settings *s) {
    stc_path_kind kind = stc_path_look(path);
    if (kind == STC_PATH_FOLDER || kind == STC_PATH_SPECIAL || path[strlen(path) - 1] == '/')
        return stc_fail(STC_INVALID, "%s %s is not a file; name one, as %s", flag, path, example);
    const char *reader = path_reader(path, s);
    if (reader)
        return stc_fail(STC_INVALID, "%s %s would replace what %s reads; choose another file", flag,
                        path, reader);
    STC_TRY(check_outside_steps(flag, path, path)); // a link may lead there
    return path_check_folder(flag, path, path_parent(path).text);
}

const char *path_model_file(int index) {
    static const char *const files[] = {"config.json", "generation_config.json",
                                        "model.safetensors", "model.safetensors.index.json"};
    return index < STC_COUNT(files) ? files[index]
                                    : stc_tokenizer_files()[index - STC_COUNT(files)];
}

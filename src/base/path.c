#include "base/path.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

stc_path stc_path_parent(const char *path) {
    return part_of(path, dirname);
}

bool stc_path_holds(const char *folder, const char *name) {
    stc_path path;
    stc_status too_long = stc_path_join(folder, name, &path);
    stc_status_free(too_long);
    return !too_long && stc_path_look(path.text) != STC_PATH_MISSING;
}

bool stc_path_is_same_place(const char *one, const char *other) {
    if (strcmp(one, other) == 0)
        return true;
    if (stc_path_look(one) != STC_PATH_MISSING || stc_path_look(other) != STC_PATH_MISSING)
        return is_same_file(one, other);
    return strcmp(part_of(one, basename).text, part_of(other, basename).text) == 0 &&
           stc_path_is_same_place(stc_path_parent(one).text, stc_path_parent(other).text);
}

bool stc_path_lies_within(const char *path, const char *outer) {
    stc_path above;
    if (!realpath(path, above.text))
        return false;
    while (!is_same_file(above.text, outer) && strcmp(above.text, "/") != 0)
        above = stc_path_parent(above.text);
    return is_same_file(above.text, outer);
}

bool stc_path_is_link(const char *path) {
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
}

stc_path stc_path_nearest(const char *path) {
    stc_path nearest;
    snprintf(nearest.text, sizeof nearest.text, "%s", path);
    while (stc_path_look(nearest.text) == STC_PATH_MISSING && !stc_path_is_link(nearest.text) &&
           strcmp(nearest.text, ".") != 0)
        nearest = stc_path_parent(nearest.text);
    return nearest;
}

stc_status stc_path_vacant(const char *path, stc_path *out_path) {
    STC_TRY(stc_path_join("", path, out_path));
    for (int copy = 2; stc_path_look(out_path->text) != STC_PATH_MISSING; copy++)
        STC_TRY(stc_path_format(out_path, "%s-%d", path, copy));
    return STC_OK;
}

// Checks that the command can write somewhere, and would lose nothing that it reads by doing so.
// Only path_remove_file changes anything.
#ifndef STC_CLI_OUTPUT_PATHS_H
#define STC_CLI_OUTPUT_PATHS_H

#include "cli/options/options.h"

stc_path path_parent(const char *path);
stc_path path_last_name(const char *path);

// Whether a folder has an entry of that name.
bool path_holds(const char *folder, const char *name);

bool path_is_link(const char *path);

// The path if it exists, if only as a broken link, and otherwise the nearest above it that does.
stc_path path_nearest(const char *path);

// The path if nothing has that name, and otherwise the first free one of PATH-2, PATH-3 and so on.
STC_MUST_USE stc_status path_vacant(const char *path, stc_path *out_path);

// One that is not there is no error.
STC_MUST_USE stc_status path_remove_file(const char *path);

// Whether `path` exists, and is `outer` or lies somewhere below it.
bool path_lies_within(const char *path, const char *outer);

// The files of a model's folder, but for the parts that an index names. NULL past the last.
const char *path_model_file(int index);

// Whether two paths lead to one place, even if it does not exist yet.
bool path_is_same_place(const char *one, const char *other);

// The option through which the command reads `path`, or NULL.
const char *path_reader(const char *path, const settings *s);

// The folder need not exist, as long as the nearest one above it lets us in and is no part of a
// saved step. Errors start with `flag` and `value`.
STC_MUST_USE stc_status path_check_folder(const char *flag, const char *value, const char *folder);

// For the file that an option names. `example` is a name that would do.
STC_MUST_USE stc_status path_check_file(const char *flag, const char *path, const char *example,
                                        const settings *s);

#endif

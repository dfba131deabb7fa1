// Questions about paths, for a program that must not write over what it reads. None changes
// anything.
#ifndef STAGECOACH_PATH_H
#define STAGECOACH_PATH_H

#include <stagecoach/file.h>

STC_BEGIN_DECLARATIONS

// As dirname gives it.
stc_path stc_path_parent(const char *path);

// Whether a folder has an entry of that name.
bool stc_path_holds(const char *folder, const char *name);

// Whether two paths lead to one place, even if it does not exist yet.
bool stc_path_is_same_place(const char *one, const char *other);

// Whether `path` exists, and is `outer` or lies somewhere below it.
bool stc_path_lies_within(const char *path, const char *outer);

// Refuses to have a file or a folder, as `kind` says, at `path` unless the nearest folder above it
// that exists lets us in and is no part of a saved step. Errors start with `option` and `value`.
STC_MUST_USE stc_status stc_path_check_writable(const char *option, const char *value,
                                                const char *path, stc_path_kind kind);

STC_END_DECLARATIONS

#endif

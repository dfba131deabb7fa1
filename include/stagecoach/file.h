// Paths, folders, and files that appear whole or not at all.
#ifndef STAGECOACH_FILE_H
#define STAGECOACH_FILE_H

#include <stagecoach/status.h>

#include <stdbool.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_path {
    char text[4096];
} stc_path;

// "folder/name", or whatever a format gives. Each fails only if that is too long.
STC_MUST_USE stc_status stc_path_join(const char *folder, const char *name, stc_path *out_path);
STC_MUST_USE stc_status stc_path_format(stc_path *out_path, const char *format, ...) STC_PRINTF(2);

typedef enum stc_path_kind {
    STC_PATH_MISSING, // or out of this user's reach
    STC_PATH_FILE,
    STC_PATH_FOLDER,
    STC_PATH_SPECIAL, // a pipe, a socket or a device
} stc_path_kind;

// What is at a path, after following links. Where the disk fails it is taken for a file, so that
// opening it reports the failure, and no optional file is left out in silence.
stc_path_kind stc_path_look(const char *path);

// For a system call that has just failed: STC_IO_FAILED, as "cannot VERB PATH: " and what errno
// says.
STC_MUST_USE stc_status stc_file_refusal(const char *verb, const char *path);

// Makes a folder and those above it, where they are missing.
STC_MUST_USE stc_status stc_folder_create(const char *path);

// Writes a file beside `path`, syncs it and renames it, so no reader ever sees a part of it.
STC_MUST_USE stc_status stc_file_write(const char *path, const void *data, size_t size);
STC_MUST_USE stc_status stc_file_copy(const char *from, const char *to);

// Files that enter a folder as a set. The caller holds it, and writes them into `path`.
typedef struct stc_draft {
    stc_path path; // hidden in the folder
    stc_path folder;
    int lock;
    bool fresh; // the folder was made for it
} stc_draft;

// Makes the folder if need be. A folder has one draft at a time, and one that has begun must end.
STC_MUST_USE stc_status stc_draft_begin(const char *folder, stc_draft *out_draft);

// Removes the folder's files that match a `stale` glob, of which the last is NULL, and moves the
// draft's files in. The one named `marker` is the first to leave and the last to arrive, so the
// folder has it only beside a whole set.
STC_MUST_USE stc_status stc_draft_publish(const stc_draft *draft, const char *marker,
                                          const char *const *stale);

// Removes whatever was not published.
void stc_draft_end(stc_draft *draft);

STC_END_DECLARATIONS

#endif

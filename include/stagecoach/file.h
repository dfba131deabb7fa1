// Paths, folders, and files that appear whole or not at all.
#ifndef STAGECOACH_FILE_H
#define STAGECOACH_FILE_H

#include <stagecoach/status.h>

STC_BEGIN_DECLARATIONS

typedef struct stc_path {
    char text[4096];
} stc_path;

// "folder/name". It fails only if that is too long.
STC_MUST_USE stc_status stc_path_join(const char *folder, const char *name, stc_path *out_path);

typedef enum stc_path_kind {
    STC_PATH_MISSING, // or out of this user's reach
    STC_PATH_FILE,
    STC_PATH_FOLDER,
    STC_PATH_SPECIAL, // a pipe, a socket or a device
} stc_path_kind;

// What is at a path, after following links.
stc_path_kind stc_path_look(const char *path);

// Makes a folder and those above it, where they are missing.
STC_MUST_USE stc_status stc_folder_create(const char *path);

// Writes a file beside `path`, syncs it and renames it, so no reader ever sees a part of it.
STC_MUST_USE stc_status stc_file_write(const char *path, const void *data, size_t size);

STC_END_DECLARATIONS

#endif

// The cache's folder. It has a file for each entry, and a draft for each one in the making. Any
// other file there is left alone. A key reads as an MD5 sum does, by which other programs name
// their files, so the endings must be ours alone. files/selection.c keeps them from being taken for
// data.
//
// Whoever reads an entry holds a shared lock on it, and its time of access is that of its last use.
#ifndef STC_IO_DATA_CACHE_FOLDER_H
#define STC_IO_DATA_CACHE_FOLDER_H

#include "io/data/cache/key.h"

#define STC_CACHE_ENTRY ".stagecoach-tokens"
#define STC_CACHE_DRAFT ".stagecoach-partial"

typedef struct stc_cache_folder {
    const char *path;
    int64_t most_bytes;
} stc_cache_folder;

STC_MUST_USE stc_status stc_cache_folder_create(stc_cache_folder folder);

STC_MUST_USE stc_status stc_cache_path(stc_cache_folder folder, stc_cache_key key,
                                       const char *ending, stc_path *out_path);

// -1 unless it is a regular file of this user's, and no link. A new one is private.
int stc_cache_open_file(const char *path, int flags);

// Whether a path still leads to an open file.
bool stc_cache_file_is_at(int descriptor, const char *path);

// Removes a file unless it is locked, and gives whether it has gone.
bool stc_cache_remove_if_unused(const char *path);

// The most that it may hold now: its limit, and half of what the disk would have free without it.
int64_t stc_cache_folder_room(stc_cache_folder folder);

// Removes what killed writers left, and the entries that were used longest ago until `bytes` more
// fit. Gives whether they do.
bool stc_cache_folder_trim(stc_cache_folder folder, int64_t bytes);

#endif

// Folders' entries, and changes to them that must outlast a power cut.
#ifndef STC_BASE_FOLDER_H
#define STC_BASE_FOLDER_H

#include "base/file.h"
#include "base/names.h"

// The names of a folder's entries, sorted. They live in `heap`.
STC_MUST_USE stc_status stc_folder_list(const char *path, stc_heap *heap, stc_names *out_names);

// Whether there is surely nothing at a path. A folder that cannot be searched, or a link that leads
// nowhere, as to a disk that is not mounted, may well hide something.
bool stc_path_is_absent(const char *path);

// Makes a folder and those above it where they are missing, and returns once the disk has them.
STC_MUST_USE stc_status stc_folder_establish(const char *path);

// Returns once the disk has the folder's entries as they are now.
STC_MUST_USE stc_status stc_folder_sync(const char *path);

// Keeps other writers out until it is unlocked, or this process ends. A file system that has no
// locks keeps nobody out, and NFS only those on this machine. A failure leaves nothing to unlock.
STC_MUST_USE stc_status stc_folder_lock(const char *path, int *out_lock);
void stc_folder_unlock(int lock);

STC_MUST_USE stc_status stc_path_rename(const char *from, const char *to);

// Gives a file a second name, which must be new.
STC_MUST_USE stc_status stc_file_link(const char *from, const char *to);

// The first removes a file, and the second also a folder with all that is in it. Links are not
// followed, what is missing is no error, and what cannot be removed spares nothing else.
STC_MUST_USE stc_status stc_file_remove(const char *path);
STC_MUST_USE stc_status stc_path_remove(const char *path);

#endif

#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 8 };

static int compare_names(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static const struct dirent *next_entry(DIR *listing) {
    errno = 0; // only this tells an error from the end
    return readdir(listing);
}

stc_status stc_folder_list(const char *path, stc_heap *heap, stc_names *out_names) {
    *out_names = (stc_names){0};
    DIR *listing = opendir(path);
    if (!listing)
        return stc_file_refusal("list", path);
    for (const struct dirent *entry; (entry = next_entry(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            (void)STC_PUSH(heap, out_names, stc_heap_string(heap, entry->d_name));
    stc_status status = errno ? stc_file_refusal("list", path) : stc_heap_status(heap);
    closedir(listing);
    if (!status && out_names->count)
        qsort(out_names->items, (size_t)out_names->count, sizeof(const char *), compare_names);
    return status;
}

stc_status stc_folder_sync(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return stc_file_refusal("sync", path);
    // Some network file systems cannot sync a folder, and have no need to.
    stc_status status = fsync(folder) && errno != EINVAL ? stc_file_refusal("sync", path) : STC_OK;
    close(folder);
    return status;
}

stc_status stc_folder_lock(const char *path, int *out_lock) {
    *out_lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out_lock < 0)
        return stc_file_refusal("write", path);
    if (!flock(*out_lock, LOCK_EX | LOCK_NB) || errno != EWOULDBLOCK)
        return STC_OK;
    close(*out_lock);
    *out_lock = -1;
    return stc_fail(STC_IO_FAILED, "another process is writing %s; wait, or use another folder",
                    path);
}

stc_status stc_path_rename(const char *from, const char *to) {
    return rename(from, to) ? stc_file_refusal("write", to) : STC_OK;
}

stc_status stc_file_remove(const char *path) {
    return unlink(path) && errno != ENOENT ? stc_file_refusal("remove", path) : STC_OK;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path) && errno != ENOENT ? -1 : 0;
}

stc_status stc_path_remove(const char *path) {
    bool failed = nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) && errno != ENOENT;
    return failed ? stc_file_refusal("remove", path) : STC_OK;
}

#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 8 };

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
    if (!status)
        stc_sort_names(out_names->items, out_names->count);
    return status;
}

// Lengthens a prefix of a path by one name. False at the end.
static bool descend(const char *path, stc_path *prefix) {
    size_t length = strlen(prefix->text);
    length += strspn(path + length, "/");
    size_t name = strcspn(path + length, "/");
    if (!name || length + name >= sizeof prefix->text)
        return false;
    memcpy(prefix->text, path, length + name);
    prefix->text[length + name] = '\0';
    return true;
}

bool stc_path_is_absent(const char *path) {
    struct stat facts;
    for (stc_path prefix = {""}; descend(path, &prefix);)
        if (stat(prefix.text, &facts))
            return lstat(prefix.text, &facts) && errno == ENOENT;
    return false;
}

stc_status stc_folder_create(const char *path) {
    STC_REQUIRE(path[0], "a folder needs a name");
    STC_TRY(stc_path_join("", path, &(stc_path){""})); // refuses one that is too long
    for (stc_path prefix = {""}; descend(path, &prefix);) {
        int error = mkdir(prefix.text, 0777) ? errno : 0;
        if (error && stc_path_look(prefix.text) != STC_PATH_FOLDER) {
            errno = error;
            return stc_file_refusal("make the folder", prefix.text);
        }
    }
    return STC_OK;
}

stc_status stc_folder_establish(const char *path) {
    for (stc_path prefix = {""}; descend(path, &prefix);) {
        if (stc_path_look(prefix.text) != STC_PATH_MISSING)
            continue;
        stc_path parent;
        STC_TRY(stc_path_join(prefix.text, "..", &parent));
        STC_TRY(stc_folder_create(prefix.text));
        STC_TRY(stc_folder_sync(parent.text));
    }
    return STC_OK;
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

void stc_folder_unlock(int lock) {
    flock(lock, LOCK_UN); // closing is not enough where a forked child has a copy
    close(lock);
}

stc_status stc_path_rename(const char *from, const char *to) {
    return rename(from, to) ? stc_file_refusal("write", to) : STC_OK;
}

stc_status stc_file_link(const char *from, const char *to) {
    return link(from, to) ? stc_file_refusal("write", to) : STC_OK;
}

stc_status stc_file_remove(const char *path) {
    return unlink(path) && errno != ENOENT ? stc_file_refusal("remove", path) : STC_OK;
}

static _Thread_local int first_refusal; // an errno, since nftw passes no context

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    if (remove(path) && errno != ENOENT && !first_refusal)
        first_refusal = errno;
    return 0;
}

stc_status stc_path_remove(const char *path) {
    first_refusal = 0;
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) && errno != ENOENT)
        return stc_file_refusal("remove", path);
    errno = first_refusal;
    return first_refusal ? stc_file_refusal("remove", path) : STC_OK;
}

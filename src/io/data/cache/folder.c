#include "io/data/cache/folder.h"

#include "base/folder.h"
#include "base/integer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

enum { KEY_DIGITS = 32, ABANDONED_SECONDS = 60 };

stc_status stc_cache_folder_create(stc_cache_folder folder) {
    stc_path parent;
    STC_TRY(stc_path_join("", folder.path, &parent));
    size_t length = strlen(parent.text);
    while (length && parent.text[length - 1] == '/')
        length--;
    while (length && parent.text[length - 1] != '/')
        length--;
    parent.text[length] = '\0';
    STC_TRY(length ? stc_folder_create(parent.text) : STC_OK);
    return mkdir(folder.path, 0700) && errno != EEXIST
               ? stc_file_refusal("make the folder", folder.path)
               : STC_OK;
}

stc_status stc_cache_path(stc_cache_folder folder, stc_cache_key key, const char *ending,
                          stc_path *out_path) {
    return stc_path_format(out_path, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder.path, key.high,
                           key.low, ending);
}

// ---- One file ----

int stc_cache_open_file(const char *path, int flags) {
    int descriptor = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    struct stat facts;
    if (descriptor < 0 ||
        (!fstat(descriptor, &facts) && S_ISREG(facts.st_mode) && facts.st_uid == geteuid()))
        return descriptor;
    close(descriptor);
    errno = EACCES;
    return -1;
}

bool stc_cache_file_is_at(int descriptor, const char *path) {
    struct stat opened, named;
    return !fstat(descriptor, &opened) && !lstat(path, &named) && opened.st_ino == named.st_ino;
}

// Over NFS, removing a file would end a run on another machine that reads it, and an exclusive
// lock needs the file to be open for writing.
bool stc_cache_remove_if_unused(const char *path) {
    int descriptor = stc_cache_open_file(path, O_RDWR);
    bool is_used = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    bool has_gone = !is_used && (!unlink(path) || errno == ENOENT);
    if (descriptor >= 0)
        close(descriptor);
    return has_gone;
}

// ---- All of them ----

typedef struct cached_file {
    const char *path;
    int64_t bytes;
    struct timespec used;
    bool is_draft;
} cached_file;

typedef struct contents {
    stc_heap heap;
    STC_LIST(cached_file) files;
    int64_t bytes;
} contents;

static stc_status add_file(contents *c, stc_cache_folder folder, const char *name) {
    if (strspn(name, "0123456789abcdef") != KEY_DIGITS)
        return STC_OK;
    bool is_draft = strcmp(name + KEY_DIGITS, STC_CACHE_DRAFT) == 0;
    stc_path path;
    struct stat facts;
    STC_TRY(stc_path_join(folder.path, name, &path));
    if ((!is_draft && strcmp(name + KEY_DIGITS, STC_CACHE_ENTRY) != 0) ||
        lstat(path.text, &facts) || facts.st_uid != geteuid())
        return STC_OK;
    cached_file file = {stc_heap_string(&c->heap, path.text), facts.st_size,
                        is_draft ? facts.st_mtim : facts.st_atim, is_draft};
    c->bytes += file.bytes;
    (void)STC_PUSH(&c->heap, &c->files, file);
    return stc_heap_status(&c->heap);
}

static bool list_files(stc_cache_folder folder, contents *c) {
    stc_names names = {0};
    stc_status status = stc_folder_list(folder.path, &c->heap, &names);
    for (int index = 0; index < names.count && !status; index++)
        status = add_file(c, folder, names.items[index]);
    bool is_listed = !status;
    stc_status_free(status);
    return is_listed;
}

// Checkpoints may need the same disk.
static int64_t room_of(stc_cache_folder folder, const contents *c) {
    struct statvfs disk;
    if (statvfs(folder.path, &disk) || !disk.f_blocks)
        return folder.most_bytes;
    double unused = (double)disk.f_bavail * (double)disk.f_frsize + (double)c->bytes;
    return unused / 2 < (double)folder.most_bytes ? (int64_t)(unused / 2) : folder.most_bytes;
}

int64_t stc_cache_folder_room(stc_cache_folder folder) {
    contents c = {0};
    (void)list_files(folder, &c);
    int64_t room = room_of(folder, &c);
    stc_heap_clear(&c.heap);
    return room;
}

// Drafts come first.
static int compare_uses(const void *one, const void *other) {
    const cached_file *a = one, *b = other;
    if (a->is_draft != b->is_draft)
        return b->is_draft - a->is_draft;
    if (a->used.tv_sec != b->used.tv_sec)
        return a->used.tv_sec < b->used.tv_sec ? -1 : 1;
    return (a->used.tv_nsec > b->used.tv_nsec) - (a->used.tv_nsec < b->used.tv_nsec);
}

static bool trim(contents *c, int64_t most_bytes) {
    if (c->files.count)
        qsort(c->files.items, (size_t)c->files.count, sizeof(cached_file), compare_uses);
    for (int index = 0; index < c->files.count; index++) {
        const cached_file *file = &c->files.items[index];
        bool must_go = file->is_draft ? file->used.tv_sec < time(NULL) - ABANDONED_SECONDS
                                      : c->bytes > most_bytes && most_bytes >= 0;
        if (must_go && stc_cache_remove_if_unused(file->path))
            c->bytes -= file->bytes;
    }
    return c->bytes <= most_bytes;
}

bool stc_cache_folder_trim(stc_cache_folder folder, int64_t bytes) {
    contents c = {0};
    bool fits = list_files(folder, &c) && trim(&c, room_of(folder, &c) - bytes);
    stc_heap_clear(&c.heap);
    return fits;
}

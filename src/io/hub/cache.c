#include "io/hub/cache.h"

#include <stagecoach/machine.h>

#include "base/file.h"
#include "base/integer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// Another's download may stand still through all its attempts and pauses, and then be hashed.
enum { STALLS_TO_WAIT = 20 };

stc_status stc_cache_locate(const char *root, const stc_hub_name *name, stc_cache *out_cache) {
    stc_path own;
    STC_TRY(stc_path_format(&own, "models--%s%s%s", name->owner, name->owner[0] ? "--" : "",
                            name->model));
    STC_TRY(stc_path_join(root, own.text, &out_cache->folder));
    return stc_path_format(&out_cache->locks, "%s/.locks/%s", root, own.text);
}

bool stc_cache_is_read_only(const stc_cache *cache) {
    return access(cache->folder.text, W_OK) != 0 && errno != ENOENT;
}

static stc_status create_folder_of(const stc_path *path) {
    stc_path folder;
    STC_TRY(stc_path_format(&folder, "%.*s", (int)(stc_path_name(path->text) - path->text),
                            path->text));
    return stc_folder_create(folder.text);
}

// ---- Revisions ----

static stc_status read_commit(const stc_cache *cache, const char *revision, char *out_commit) {
    stc_path path;
    stc_reader reader;
    STC_TRY(stc_path_format(&path, "%s/refs/%s", cache->folder.text, revision));
    STC_TRY(stc_reader_open(path.text, &reader));
    stc_status status = stc_reader_read(&reader, 0, STC_COMMIT_DIGITS, out_commit);
    stc_reader_close(&reader);
    return status;
}

stc_http_word stc_cache_commit(const stc_cache *cache, const char *revision) {
    stc_http_word commit = {""};
    if (stc_is_hexadecimal(revision, STC_COMMIT_DIGITS))
        memcpy(commit.text, revision, STC_COMMIT_DIGITS);
    else
        stc_status_free(read_commit(cache, revision, commit.text));
    return stc_is_hexadecimal(commit.text, STC_COMMIT_DIGITS) ? commit : (stc_http_word){""};
}

stc_status stc_cache_set_commit(const stc_cache *cache, const char *revision, const char *commit) {
    // A cache that only others may write still serves what it has.
    if (strcmp(stc_cache_commit(cache, revision).text, commit) == 0 ||
        access(cache->folder.text, W_OK) != 0)
        return STC_OK;
    stc_path path;
    STC_TRY(stc_path_format(&path, "%s/refs/%s", cache->folder.text, revision));
    STC_TRY(create_folder_of(&path));
    return stc_file_write(path.text, commit, strlen(commit));
}

// ---- Files ----

static stc_status locate_file(const stc_cache *cache, const char *area, const char *commit,
                              const char *file, stc_path *out_path) {
    return stc_path_format(out_path, "%s/%s/%s/%s", cache->folder.text, area, commit, file);
}

static bool is_in(const stc_cache *cache, const char *area, const char *commit, const char *file) {
    stc_path path;
    stc_status status = locate_file(cache, area, commit, file, &path);
    bool found = !status && commit[0] && stc_path_look(path.text) == STC_PATH_FILE;
    stc_status_free(status);
    return found;
}

bool stc_cache_has(const stc_cache *cache, const char *commit, const char *file) {
    return is_in(cache, "snapshots", commit, file);
}

bool stc_cache_lacks(const stc_cache *cache, const char *commit, const char *file) {
    return is_in(cache, ".no_exist", commit, file);
}

static stc_status write_lack(const stc_cache *cache, const char *commit, const char *file) {
    stc_path path;
    STC_TRY(locate_file(cache, ".no_exist", commit, file, &path));
    STC_TRY(create_folder_of(&path));
    return stc_file_write(path.text, "", 0);
}

void stc_cache_note_lack(const stc_cache *cache, const char *commit, const char *file) {
    stc_status_free(write_lack(cache, commit, file));
}

stc_status stc_cache_link(const stc_cache *cache, const stc_blob_claim *claim, const char *commit,
                          const char *file) {
    stc_path path;
    stc_path target;
    STC_TRY(locate_file(cache, "snapshots", commit, file, &path));
    STC_TRY(stc_path_format(&target, "../../%sblobs/%s", strchr(file, '/') ? "../" : "",
                            stc_path_name(claim->blob.text)));
    STC_TRY(create_folder_of(&path));
    // Only a link that was there and leads nowhere goes, since another download may make one now.
    struct stat facts;
    if (lstat(path.text, &facts) == 0 && stc_path_look(path.text) == STC_PATH_MISSING)
        unlink(path.text);
    if (symlink(target.text, path.text) == 0 || errno == EEXIST)
        return STC_OK;
    bool no_links = errno == EPERM || errno == ENOSYS || errno == EOPNOTSUPP;
    return no_links && rename(claim->blob.text, path.text) == 0
               ? STC_OK
               : stc_file_refusal("write", path.text);
}

// ---- Claims ----

// How much of a blob has arrived. Partial blobs have a random part after the etag.
static int64_t bytes_arrived(const char *blobs, const char *etag) {
    int64_t bytes = 0;
    DIR *listing = opendir(blobs);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat facts;
        if (strncmp(entry->d_name, etag, strlen(etag)) == 0 &&
            fstatat(dirfd(listing), entry->d_name, &facts, 0) == 0)
            bytes += facts.st_size;
    }
    if (listing)
        closedir(listing);
    return bytes;
}

// Gives a `lock` of -1 if another holds it.
static stc_status try_lock(const char *path, stc_blob_claim *claim) {
    claim->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (claim->lock < 0)
        return stc_file_refusal("write", path);
    bool taken = flock(claim->lock, LOCK_EX | LOCK_NB) && (errno == EWOULDBLOCK || errno == EINTR);
    struct stat facts;
    // Some versions of Python's filelock remove the file as they let go of it.
    if (taken || (fstat(claim->lock, &facts) == 0 && facts.st_nlink == 0)) {
        close(claim->lock);
        claim->lock = -1;
    }
    return STC_OK;
}

static stc_status await_lock(const char *path, const char *blobs, const char *etag,
                             const stc_hub_settings *settings, stc_hub_progress progress,
                             stc_blob_claim *claim) {
    double most_idle_seconds = STALLS_TO_WAIT * settings->stall_seconds;
    double last_moved = stc_clock_seconds();
    int64_t last_bytes = 0;
    progress.activity = STC_HUB_WAITING;
    for (;;) {
        STC_TRY(try_lock(path, claim));
        if (claim->lock >= 0)
            return STC_OK;
        int64_t bytes = bytes_arrived(blobs, etag);
        if (bytes != last_bytes)
            last_moved = stc_clock_seconds();
        last_bytes = bytes;
        if (stc_clock_seconds() - last_moved > most_idle_seconds)
            return stc_fail(STC_TIMED_OUT,
                            "another process holds %s, and its download of %s has not moved for %g "
                            "seconds; stop it and try again",
                            path, progress.file, most_idle_seconds);
        progress.bytes = stc_min(bytes, progress.size);
        STC_TRY(stc_hub_pause(settings, 0.1, progress));
    }
}

stc_status stc_cache_claim(const stc_cache *cache, const char *etag,
                           const stc_hub_settings *settings, stc_hub_progress progress,
                           stc_blob_claim *out_claim) {
    stc_path blobs;
    stc_path lock;
    STC_TRY(stc_path_join(cache->folder.text, "blobs", &blobs));
    STC_TRY(stc_path_join(blobs.text, etag, &out_claim->blob));
    STC_TRY(stc_path_format(&lock, "%s/%s.lock", cache->locks.text, etag));
    STC_TRY(stc_folder_create(blobs.text));
    STC_TRY(stc_folder_create(cache->locks.text));
    return await_lock(lock.text, blobs.text, etag, settings, progress, out_claim);
}

void stc_cache_release(const stc_blob_claim *claim) {
    flock(claim->lock, LOCK_UN); // a child that another thread forked may hold it open
    close(claim->lock);
}

#include "io/hub/partial_blob.h"

#include "base/folder.h"
#include "base/integer.h"
#include "base/status.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUR_MARK ".stagecoach-"
#define ENDING ".incomplete"

// A partial blob that nobody has open. Whoever renames it has it, with no copy.
#define CLOSED_PARTIAL "%s" OUR_MARK "closed" ENDING

// ---- Other downloads' partial blobs ----

// Older Python clients append to ETAG.incomplete. Newer ones have partial blobs of their own, which
// may be filled in any order, and which they remove themselves.
static bool is_partial_of(const char *etag, const char *name) {
    size_t length = strlen(etag);
    return strncmp(name, etag, length) == 0 &&
           (strcmp(name + length, ENDING) == 0 ||
            strncmp(name + length, OUR_MARK, strlen(OUR_MARK)) == 0);
}

typedef void partial_callback(const char *path, const struct stat *facts, void *context);

// Whatever cannot be listed is only downloaded again, or removed later.
static void for_other_partials(const stc_partial_blob *own, partial_callback *callback,
                               void *context) {
    const char *etag = stc_path_name(own->blob);
    stc_heap heap = {0};
    stc_names names = {0};
    stc_path folder;
    stc_status status = stc_path_format(&folder, "%.*s", (int)(etag - own->blob), own->blob);
    if (!status)
        status = stc_folder_list(folder.text, &heap, &names);
    for (int index = 0; index < names.count && !status; index++) {
        const char *name = names.items[index];
        stc_path path;
        struct stat facts;
        if (!is_partial_of(etag, name) || strcmp(name, stc_path_name(own->path.text)) == 0)
            continue;
        status = stc_path_join(folder.text, name, &path);
        if (!status && stat(path.text, &facts) == 0)
            callback(path.text, &facts, context);
    }
    stc_status_free(status);
    stc_heap_clear(&heap);
}

typedef struct longest_partial {
    int64_t bytes, most_bytes;
    stc_path path;
} longest_partial;

static void keep_if_longer(const char *path, const struct stat *facts, void *context) {
    longest_partial *longest = context;
    if (facts->st_size <= longest->bytes || facts->st_size > longest->most_bytes)
        return;
    longest->bytes = facts->st_size;
    snprintf(longest->path.text, sizeof longest->path.text, "%s", path);
}

static void remove_if_older(const char *path, const struct stat *facts, void *time) {
    if ((double)facts->st_mtime < *(double *)time)
        unlink(path);
}

// ---- This one ----

// The source may shrink or go meanwhile, which only ends the copy early.
static stc_status append_from(const stc_partial_blob *partial, const char *source, int64_t first) {
    char buffer[1 << 16];
    stc_reader reader = {0};
    stc_status unread = stc_reader_open(source, &reader);
    stc_status unwritten = STC_OK;
    for (int64_t at = first; at < reader.size && !unread && !unwritten; at += STC_COUNT(buffer)) {
        int64_t count = stc_min(STC_COUNT(buffer), reader.size - at);
        unread = stc_reader_read(&reader, at, count, buffer);
        if (!unread)
            unwritten =
                stc_file_append(partial->descriptor, partial->path.text, buffer, (size_t)count);
    }
    stc_reader_close(&reader);
    stc_status_free(unread);
    return unwritten;
}

// A partial blob that was not closed is that of a process that was killed, or of one on another
// machine that is still at work. So it is copied, and removed only if it has long stood still.
static stc_status catch_up(const stc_partial_blob *partial, int64_t most_bytes,
                           double idle_seconds) {
    struct stat own; // its time is on the disk's clock, as the others' are
    if (futimens(partial->descriptor, NULL) || fstat(partial->descriptor, &own))
        return stc_file_refusal("write", partial->path.text);
    longest_partial longest = {.bytes = own.st_size, .most_bytes = most_bytes};
    for_other_partials(partial, keep_if_longer, &longest);
    if (longest.path.text[0])
        STC_TRY(append_from(partial, longest.path.text, own.st_size));
    for_other_partials(partial, remove_if_older, &(double){(double)own.st_mtime - idle_seconds});
    return STC_OK;
}

stc_status stc_partial_blob_begin(const char *blob, int64_t most_bytes,
                                  const stc_hub_settings *settings, stc_partial_blob *out_partial) {
    uint64_t unique = 0;
    stc_path closed;
    const char *path = out_partial->path.text;
    out_partial->blob = blob;
    if (getentropy(&unique, sizeof unique))
        return stc_file_refusal("name a partial download of", blob);
    STC_TRY(stc_path_format(&out_partial->path, "%s" OUR_MARK "%016" PRIx64 ENDING, blob, unique));
    STC_TRY(stc_path_format(&closed, CLOSED_PARTIAL, blob));
    if (access(closed.text, W_OK) == 0) // another user's can only be copied
        (void)rename(closed.text, path);
    out_partial->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (out_partial->descriptor < 0)
        return stc_file_refusal("write", path);
    stc_status status = catch_up(out_partial, most_bytes, settings->stall_seconds);
    if (status)
        stc_partial_blob_end(out_partial);
    return status;
}

stc_status stc_partial_blob_publish(const stc_partial_blob *partial) {
    if (fsync(partial->descriptor))
        return stc_file_refusal("write", partial->path.text);
    STC_TRY(stc_path_rename(partial->path.text, partial->blob));
    for_other_partials(partial, remove_if_older, &(double){INFINITY});
    return STC_OK;
}

bool stc_partial_blob_end(const stc_partial_blob *partial) {
    struct stat facts;
    stc_path closed;
    close(partial->descriptor);
    if (stat(partial->path.text, &facts))
        return true;
    stc_status too_long = stc_path_format(&closed, CLOSED_PARTIAL, partial->blob);
    if (too_long || !facts.st_size || rename(partial->path.text, closed.text))
        unlink(partial->path.text);
    stc_status_free(too_long);
    return false;
}

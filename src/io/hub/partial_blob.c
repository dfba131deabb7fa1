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

// A draft that nobody has open. Whoever renames it has it, with no copy.
#define CLOSED_DRAFT "%s" OUR_MARK "closed" ENDING

// ---- Other downloads' drafts ----

// Older Python clients append to ETAG.incomplete. Newer ones have drafts of their own, which may be
// filled in any order, and which they remove themselves.
static bool is_draft_of(const char *etag, const char *name) {
    size_t length = strlen(etag);
    return strncmp(name, etag, length) == 0 &&
           (strcmp(name + length, ENDING) == 0 ||
            strncmp(name + length, OUR_MARK, strlen(OUR_MARK)) == 0);
}

typedef void draft_visitor(const char *path, const struct stat *facts, void *context);

// Whatever cannot be listed is only downloaded again, or removed later.
static void visit_other_drafts(const stc_blob_draft *own, draft_visitor *visit, void *context) {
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
        if (!is_draft_of(etag, name) || strcmp(name, stc_path_name(own->path.text)) == 0)
            continue;
        status = stc_path_join(folder.text, name, &path);
        if (!status && stat(path.text, &facts) == 0)
            visit(path.text, &facts, context);
    }
    stc_status_free(status);
    stc_heap_clear(&heap);
}

typedef struct longest_draft {
    int64_t bytes, most_bytes;
    stc_path path;
} longest_draft;

static void keep_if_longer(const char *path, const struct stat *facts, void *context) {
    longest_draft *longest = context;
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
static stc_status append_from(const stc_blob_draft *draft, const char *source, int64_t first) {
    char buffer[1 << 16];
    stc_reader reader = {0};
    stc_status unread = stc_reader_open(source, &reader);
    stc_status unwritten = STC_OK;
    for (int64_t at = first; at < reader.size && !unread && !unwritten; at += STC_COUNT(buffer)) {
        int64_t count = stc_min(STC_COUNT(buffer), reader.size - at);
        unread = stc_reader_read(&reader, at, count, buffer);
        if (!unread)
            unwritten = stc_file_append(draft->descriptor, draft->path.text, buffer, (size_t)count);
    }
    stc_reader_close(&reader);
    stc_status_free(unread);
    return unwritten;
}

// A draft that was not closed is that of a process that was killed, or of one on another machine
// that is still at work. So it is copied, and removed only if it has long stood still.
static stc_status catch_up(const stc_blob_draft *draft, int64_t most_bytes, double idle_seconds) {
    struct stat own; // its time is on the disk's clock, as the others' are
    if (futimens(draft->descriptor, NULL) || fstat(draft->descriptor, &own))
        return stc_file_refusal("write", draft->path.text);
    longest_draft longest = {.bytes = own.st_size, .most_bytes = most_bytes};
    visit_other_drafts(draft, keep_if_longer, &longest);
    if (longest.path.text[0])
        STC_TRY(append_from(draft, longest.path.text, own.st_size));
    visit_other_drafts(draft, remove_if_older, &(double){(double)own.st_mtime - idle_seconds});
    return STC_OK;
}

stc_status stc_blob_draft_begin(const char *blob, int64_t most_bytes,
                                const stc_hub_settings *settings, stc_blob_draft *out_draft) {
    uint64_t unique = 0;
    stc_path closed;
    const char *path = out_draft->path.text;
    out_draft->blob = blob;
    if (getentropy(&unique, sizeof unique))
        return stc_file_refusal("name a draft of", blob);
    STC_TRY(stc_path_format(&out_draft->path, "%s" OUR_MARK "%016" PRIx64 ENDING, blob, unique));
    STC_TRY(stc_path_format(&closed, CLOSED_DRAFT, blob));
    if (access(closed.text, W_OK) == 0) // another user's can only be copied
        (void)rename(closed.text, path);
    out_draft->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (out_draft->descriptor < 0)
        return stc_file_refusal("write", path);
    stc_status status = catch_up(out_draft, most_bytes, settings->stall_seconds);
    if (status)
        stc_blob_draft_end(out_draft);
    return status;
}

stc_status stc_blob_draft_publish(const stc_blob_draft *draft) {
    if (fsync(draft->descriptor))
        return stc_file_refusal("write", draft->path.text);
    STC_TRY(stc_path_rename(draft->path.text, draft->blob));
    visit_other_drafts(draft, remove_if_older, &(double){INFINITY});
    return STC_OK;
}

bool stc_blob_draft_end(const stc_blob_draft *draft) {
    struct stat facts;
    stc_path closed;
    close(draft->descriptor);
    if (stat(draft->path.text, &facts))
        return true;
    stc_status too_long = stc_path_format(&closed, CLOSED_DRAFT, draft->blob);
    if (too_long || !facts.st_size || rename(draft->path.text, closed.text))
        unlink(draft->path.text);
    stc_status_free(too_long);
    return false;
}

#include "io/data/cache/claim.h"

#include <stagecoach/machine.h>

#include "base/integer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { SILENT_SECONDS = 10, LEAST_WATCHED_SECONDS = 1, POLL_MICROSECONDS = 20000 };

static const double seconds_between_beats = 0.1;

// ---- Holding ----

void stc_cache_claim_beat(stc_cache_claim *claim, int64_t done) {
    if (!claim->is_held || stc_clock_seconds() < claim->last_beat + seconds_between_beats)
        return;
    claim->last_beat = stc_clock_seconds();
    claim->heartbeat = (stc_cache_heartbeat){claim->heartbeat.count + 1, done};
    stc_cache_heartbeat heartbeat = claim->heartbeat;
    if (pwrite(claim->descriptor, &heartbeat, sizeof heartbeat, 0) > 0)
        futimens(claim->descriptor, NULL); // which makes NFS send the write
}

static void release(stc_cache_claim *claim) {
    flock(claim->descriptor, LOCK_UN); // closing is not enough where a forked child has a copy
    close(claim->descriptor);
    claim->is_held = false;
}

// One that was stopped for long has lost its draft's name to another.
static bool still_has_draft(const stc_cache_claim *claim) {
    return stc_cache_file_is_at(claim->descriptor, claim->path.text);
}

void stc_cache_claim_drop(stc_cache_claim *claim) {
    if (!claim->is_held)
        return;
    if (still_has_draft(claim))
        unlink(claim->path.text);
    release(claim);
}

void stc_cache_claim_publish(stc_cache_claim *claim, const char *path) {
    if (claim->is_held && still_has_draft(claim) && stc_cache_remove_if_unused(path) &&
        !rename(claim->path.text, path))
        release(claim);
    stc_cache_claim_drop(claim);
}

// ---- Taking ----

// Where the file system has no locks, the draft is its maker's.
static bool try_to_lock(stc_cache_claim *claim, int descriptor, bool is_new) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) && (errno == EWOULDBLOCK || !is_new))
        return false;
    claim->descriptor = descriptor;
    claim->is_held = still_has_draft(claim) && !ftruncate(descriptor, 0);
    return claim->is_held;
}

// Gives the draft if another process has it, and otherwise -1.
static int try_to_take(stc_cache_claim *claim) {
    int descriptor = stc_cache_open_file(claim->path.text, O_RDWR | O_CREAT | O_EXCL);
    bool is_new = descriptor >= 0;
    if (!is_new)
        descriptor = stc_cache_open_file(claim->path.text, O_RDWR);
    return descriptor < 0 || try_to_lock(claim, descriptor, is_new) ? -1 : descriptor;
}

typedef struct owner_state {
    stc_cache_heartbeat heartbeat;
    double since;
    bool is_silent;
} owner_state;

// Opening the draft anew makes NFS fetch it. Its time is on another clock, so an old one only
// shortens the wait.
static void look_at_owner(const stc_cache_claim *claim, owner_state *owner) {
    stc_cache_heartbeat now = owner->heartbeat;
    struct stat facts;
    bool is_old = false;
    int descriptor = stc_cache_open_file(claim->path.text, O_RDONLY);
    if (descriptor >= 0) {
        if (pread(descriptor, &now, sizeof now, 0) > 0 && now.count != owner->heartbeat.count)
            *owner = (owner_state){.heartbeat = now, .since = stc_clock_seconds()};
        is_old = !fstat(descriptor, &facts) && facts.st_mtime < time(NULL) - SILENT_SECONDS;
        close(descriptor);
    }
    owner->is_silent =
        stc_clock_seconds() > owner->since + (is_old ? LEAST_WATCHED_SECONDS : SILENT_SECONDS);
}

// It ends when the draft is published or dropped, or is ours since its owner has died.
static stc_status wait_for_owner(const stc_open_context *context, stc_cache_claim *claim,
                                 int draft) {
    owner_state owner = {.since = stc_clock_seconds()};
    while (stc_cache_file_is_at(draft, claim->path.text) && !try_to_lock(claim, draft, false)) {
        if (owner.is_silent) {
            unlink(claim->path.text);
            break;
        }
        int64_t done = stc_max(0, stc_min(owner.heartbeat.done, context->total_bytes));
        STC_TRY(stc_report_reading(context, done));
        usleep(POLL_MICROSECONDS);
        look_at_owner(claim, &owner);
    }
    return STC_OK;
}

// It waits only once. Data that cannot be cached would otherwise be read by one after another.
stc_status stc_cache_claim_take(const stc_open_context *context, stc_cache_folder folder,
                                stc_cache_key key, stc_cache_claim *out_claim) {
    *out_claim = (stc_cache_claim){0};
    STC_TRY(stc_cache_path(folder, key, STC_CACHE_DRAFT, &out_claim->path));
    int draft = try_to_take(out_claim);
    if (draft < 0)
        return STC_OK;
    stc_status status = wait_for_owner(context, out_claim, draft);
    if (out_claim->is_held)
        return status;
    close(draft);
    draft = status ? -1 : try_to_take(out_claim);
    if (draft >= 0)
        close(draft);
    return status;
}

#include "collectives/local/shared_segment.h"

#include <stagecoach/file.h>

#include <stagecoach/launcher.h>

#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The launcher and a user's program may have different builds of this file.
typedef struct identity {
    char version[32];
    int size;
} identity;

// The slots follow it, then the rings' counts, their bytes, and the heartbeats. Pages that nobody
// uses cost nothing.
struct stc_shared_segment_head {
    _Alignas(64) identity identity;
    atomic_int first_failure; // its slot, counted from 1
};

static size_t bytes_before_heartbeats(int size) {
    return sizeof(struct stc_shared_segment_head) + ((size_t)size + 1) * sizeof(stc_rank_slot) +
           (size_t)size * (size_t)size * (sizeof(stc_ring_counts) + STC_RING_BYTES);
}

static size_t bytes_of(int size) {
    return bytes_before_heartbeats(size) + (size_t)size * sizeof(stc_heartbeat);
}

stc_ring stc_shared_segment_ring(const stc_shared_segment *segment, int from, int to) {
    stc_ring_counts *counts = (stc_ring_counts *)(segment->slots + segment->size + 1);
    char *bytes = (char *)(counts + (ptrdiff_t)segment->size * segment->size);
    ptrdiff_t index = (ptrdiff_t)to * segment->size + from;
    return (stc_ring){counts + index, bytes + index * STC_RING_BYTES};
}

static stc_status refuse(const char *verb) {
    return stc_fail(STC_FAILED, "cannot %s the memory that the ranks share: %s", verb,
                    strerror(errno));
}

// A slot's process locks the file's byte of that number. The system drops the lock when it dies.
static struct flock lock_of(int slot) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
}

pid_t stc_shared_segment_slot_owner(const stc_shared_segment *segment, int slot) {
    struct flock lock = lock_of(slot);
    return fcntl(segment->file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

static stc_status claim_slot(stc_shared_segment *segment, int slot) {
    void *memory =
        mmap(NULL, bytes_of(segment->size), PROT_READ | PROT_WRITE, MAP_SHARED, segment->file, 0);
    if (memory == MAP_FAILED)
        return refuse("map");
    segment->head = memory;
    segment->slots = (stc_rank_slot *)(segment->head + 1);
    segment->heartbeats =
        (stc_heartbeat *)((char *)memory + bytes_before_heartbeats(segment->size));
    STC_REQUIRE(!atomic_exchange(&segment->slots[slot].taken, true),
                "a process has already joined this job as rank %d; launch each program on its own",
                slot);
    struct flock lock = lock_of(slot);
    return fcntl(segment->file, F_SETLK, &lock) ? refuse("lock") : STC_OK;
}

static stc_status create(stc_shared_segment *segment) {
    if (segment->file < 0 || ftruncate(segment->file, (off_t)bytes_of(segment->size)))
        return refuse("make");
    STC_TRY(claim_slot(segment, segment->size));
    segment->head->identity = (identity){STC_VERSION, segment->size};
    for (int slot = 0; slot < segment->size; slot++) {
        segment->slots[slot].wakeup.between_processes = true;
        stc_heartbeat_init(&segment->heartbeats[slot]);
    }
    return STC_OK;
}

stc_status stc_shared_segment_create(int size, stc_shared_segment *out_segment) {
    *out_segment =
        (stc_shared_segment){.file = memfd_create("stagecoach", MFD_CLOEXEC), .size = size};
    stc_status status = create(out_segment);
    if (status)
        stc_shared_segment_close(out_segment);
    return status;
}

static stc_status join(stc_shared_segment *segment, const char *path, int rank) {
    STC_REQUIRE(
        segment->file >= 0,
        "cannot reach the launcher at %s (%s); if there is none, unset " STC_SEGMENT_VARIABLE, path,
        strerror(errno));
    identity found;
    ssize_t count = pread(segment->file, &found, sizeof found, 0);
    if (count < 0)
        return stc_file_refusal("read", path);
    STC_REQUIRE(
        count == sizeof found && strncmp(found.version, STC_VERSION, sizeof found.version) == 0 &&
            found.size >= 1 && found.size <= STC_MAX_LAUNCHED_RANKS &&
            lseek(segment->file, 0, SEEK_END) == (off_t)bytes_of(found.size),
        "%s is not from a launcher of Stagecoach " STC_VERSION "; use that version's", path);
    STC_REQUIRE(rank >= 0 && rank < found.size,
                STC_RANK_VARIABLE " is %d, but the launcher started %d; leave it as it was set",
                rank, found.size);
    segment->size = found.size;
    return claim_slot(segment, rank);
}

stc_status stc_shared_segment_join(const char *path, int rank, stc_shared_segment *out_segment) {
    *out_segment = (stc_shared_segment){.file = open(path, O_RDWR | O_CLOEXEC)};
    stc_status status = join(out_segment, path, rank);
    if (status)
        stc_shared_segment_close(out_segment);
    return status;
}

void stc_shared_segment_close(stc_shared_segment *segment) {
    if (segment->head)
        munmap(segment->head, bytes_of(segment->size));
    if (segment->file >= 0)
        close(segment->file);
    *segment = (stc_shared_segment){.file = -1};
}

void stc_shared_segment_wake_all(const stc_shared_segment *segment) {
    for (int slot = 0; slot < segment->size; slot++)
        stc_event_count_notify(&segment->slots[slot].wakeup);
}

const stc_rank_slot *stc_shared_segment_failure(const stc_shared_segment *segment) {
    int first = atomic_load(&segment->head->first_failure);
    return first ? &segment->slots[first - 1] : NULL;
}

// The cause is whole before anyone is pointed to it, so a process may die at any point of this.
void stc_shared_segment_fail(const stc_shared_segment *segment, int slot, stc_status cause) {
    if (!cause || atomic_load(&segment->head->first_failure))
        return;
    stc_rank_slot *own = &segment->slots[slot];
    own->code = stc_status_code(cause);
    snprintf(own->message, sizeof own->message, "%s", stc_status_message(cause));
    int none = 0;
    atomic_compare_exchange_strong(&segment->head->first_failure, &none, slot + 1);
    stc_shared_segment_wake_all(segment);
}

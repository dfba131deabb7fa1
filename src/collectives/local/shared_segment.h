// The segment of memory that a launcher shares with the ranks it has started. It has no name in any
// file system, so nothing is left of it however the job ends.
//
// Each rank has a slot, and so has the launcher, after the last. Between any two ranks there is a
// ring buffer in each direction.
#ifndef STC_COLLECTIVES_LOCAL_SHARED_SEGMENT_H
#define STC_COLLECTIVES_LOCAL_SHARED_SEGMENT_H

#include <stagecoach/status.h>

#include "base/threads/event_count.h"
#include "collectives/health/heartbeat.h"

#include <sys/types.h>

#define STC_SEGMENT_VARIABLE "STAGECOACH_BOARD"
#define STC_RANK_VARIABLE "STAGECOACH_RANK"
#define STC_RANKS_VARIABLE "STAGECOACH_RANKS"

enum { STC_RING_BYTES = 1 << 17 };

typedef struct stc_rank_slot {
    _Alignas(64) stc_event_count wakeup; // notified of whatever its rank may be waiting for
    atomic_bool taken;
    atomic_bool left;   // it has met the others at the end of the job
    atomic_bool exited; // the launcher has seen its process end
    int start_error;    // the errno of a program that could not be started

    // Its cause of failure.
    stc_code code;
    char message[2048];
} stc_rank_slot;

// One process writes and one reads. Both counts only grow.
typedef struct stc_ring_counts {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) _Atomic uint64_t read;
} stc_ring_counts;

typedef struct stc_ring {
    stc_ring_counts *counts;
    char *bytes;
} stc_ring;

// One process's view of it.
typedef struct stc_shared_segment {
    int file;
    int size; // the ranks
    struct stc_shared_segment_head *head;
    stc_rank_slot *slots;
    stc_heartbeat *heartbeats; // by rank
} stc_shared_segment;

// Makes a shared segment, and takes the launcher's slot.
STC_MUST_USE stc_status stc_shared_segment_create(int size, stc_shared_segment *out_segment);

// Opens the shared segment at `path`, and takes a rank's slot, which only one process ever can.
STC_MUST_USE stc_status stc_shared_segment_join(const char *path, int rank,
                                                stc_shared_segment *out_segment);

void stc_shared_segment_close(stc_shared_segment *segment);

stc_ring stc_shared_segment_ring(const stc_shared_segment *segment, int from, int to);

// The living process that has taken a slot, other than this one, or 0.
pid_t stc_shared_segment_slot_owner(const stc_shared_segment *segment, int slot);

// Makes `cause` the job's failure if it is the first. One thread at a time calls it for a slot.
void stc_shared_segment_fail(const stc_shared_segment *segment, int slot, stc_status cause);

// The slot that has the first cause, or NULL.
const stc_rank_slot *stc_shared_segment_failure(const stc_shared_segment *segment);

void stc_shared_segment_wake_all(const stc_shared_segment *segment);

#endif

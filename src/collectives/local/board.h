// The memory that a launcher shares with the ranks it has started. It has no name in any file
// system, so nothing is left of it however the job ends.
//
// Each rank has a seat, and so has the launcher, after the last. Between any two ranks there is a
// ring in each direction.
#ifndef STC_COLLECTIVES_LOCAL_BOARD_H
#define STC_COLLECTIVES_LOCAL_BOARD_H

#include <stagecoach/status.h>

#include "base/event_count.h"
#include "collectives/beacon.h"

#include <sys/types.h>

#define STC_BOARD_VARIABLE "STAGECOACH_BOARD"
#define STC_RANK_VARIABLE "STAGECOACH_RANK"
#define STC_RANKS_VARIABLE "STAGECOACH_RANKS"

enum { STC_RING_BYTES = 1 << 17 };

typedef struct stc_board_seat {
    _Alignas(64) stc_event_count bell; // rung for whatever its rank may be waiting for
    atomic_bool taken;
    atomic_bool left;   // it has met the others at the end of the job
    atomic_bool exited; // the launcher has seen its process end
    int start_error;    // the errno of a program that could not be started

    // Its cause of failure.
    stc_code code;
    char message[2048];
} stc_board_seat;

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
typedef struct stc_board {
    int file;
    int size; // the ranks
    struct stc_board_head *head;
    stc_board_seat *seats;
    stc_beacon *beacons; // by rank
} stc_board;

// Makes a board, and takes the launcher's seat.
STC_MUST_USE stc_status stc_board_create(int size, stc_board *out_board);

// Opens the board at `path`, and takes a rank's seat, which only one process ever can.
STC_MUST_USE stc_status stc_board_join(const char *path, int rank, stc_board *out_board);

void stc_board_close(stc_board *board);

stc_ring stc_board_ring(const stc_board *board, int from, int to);

// The living process that has taken a seat, other than this one, or 0.
pid_t stc_board_occupant(const stc_board *board, int seat);

// Makes `cause` the job's failure if it is the first. One thread at a time calls it for a seat.
void stc_board_fail(const stc_board *board, int seat, stc_status cause);

// The seat that has the first cause, or NULL.
const stc_board_seat *stc_board_failure(const stc_board *board);

void stc_board_wake_all(const stc_board *board);

#endif

#include "collectives/local/board.h"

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

// The seats follow it, then the rings' counts, their bytes, and the beacons. Pages that nobody
// uses cost nothing.
struct stc_board_head {
    _Alignas(64) identity identity;
    atomic_int first_failure; // its seat, counted from 1
};

static size_t bytes_before_beacons(int size) {
    return sizeof(struct stc_board_head) + ((size_t)size + 1) * sizeof(stc_board_seat) +
           (size_t)size * (size_t)size * (sizeof(stc_ring_counts) + STC_RING_BYTES);
}

static size_t bytes_of(int size) {
    return bytes_before_beacons(size) + (size_t)size * sizeof(stc_beacon);
}

stc_ring stc_board_ring(const stc_board *board, int from, int to) {
    stc_ring_counts *counts = (stc_ring_counts *)(board->seats + board->size + 1);
    char *bytes = (char *)(counts + (ptrdiff_t)board->size * board->size);
    ptrdiff_t index = (ptrdiff_t)to * board->size + from;
    return (stc_ring){counts + index, bytes + index * STC_RING_BYTES};
}

static stc_status refuse(const char *verb) {
    return stc_fail(STC_FAILED, "cannot %s the memory that the ranks share: %s", verb,
                    strerror(errno));
}

// A seat's process locks the file's byte of that number. The system drops the lock when it dies.
static struct flock lock_of(int seat) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat, .l_len = 1};
}

pid_t stc_board_occupant(const stc_board *board, int seat) {
    struct flock lock = lock_of(seat);
    return fcntl(board->file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

static stc_status sit_down(stc_board *board, int seat) {
    void *memory =
        mmap(NULL, bytes_of(board->size), PROT_READ | PROT_WRITE, MAP_SHARED, board->file, 0);
    if (memory == MAP_FAILED)
        return refuse("map");
    board->head = memory;
    board->seats = (stc_board_seat *)(board->head + 1);
    board->beacons = (stc_beacon *)((char *)memory + bytes_before_beacons(board->size));
    STC_REQUIRE(!atomic_exchange(&board->seats[seat].taken, true),
                "a process has already joined this job as rank %d; launch each program on its own",
                seat);
    struct flock lock = lock_of(seat);
    return fcntl(board->file, F_SETLK, &lock) ? refuse("lock") : STC_OK;
}

static stc_status create(stc_board *board) {
    if (board->file < 0 || ftruncate(board->file, (off_t)bytes_of(board->size)))
        return refuse("make");
    STC_TRY(sit_down(board, board->size));
    board->head->identity = (identity){STC_VERSION, board->size};
    for (int seat = 0; seat < board->size; seat++) {
        board->seats[seat].bell.between_processes = true;
        stc_beacon_light(&board->beacons[seat]);
    }
    return STC_OK;
}

stc_status stc_board_create(int size, stc_board *out_board) {
    *out_board = (stc_board){.file = memfd_create("stagecoach", MFD_CLOEXEC), .size = size};
    stc_status status = create(out_board);
    if (status)
        stc_board_close(out_board);
    return status;
}

static stc_status join(stc_board *board, const char *path, int rank) {
    STC_REQUIRE(board->file >= 0,
                "cannot reach the launcher at %s (%s); if there is none, unset " STC_BOARD_VARIABLE,
                path, strerror(errno));
    identity found;
    STC_REQUIRE(pread(board->file, &found, sizeof found, 0) == sizeof found &&
                    strncmp(found.version, STC_VERSION, sizeof found.version) == 0 &&
                    found.size >= 1 && found.size <= STC_MAX_LAUNCHED_RANKS &&
                    lseek(board->file, 0, SEEK_END) == (off_t)bytes_of(found.size),
                "%s is not from a launcher of Stagecoach " STC_VERSION "; use that version's",
                path);
    STC_REQUIRE(rank >= 0 && rank < found.size,
                STC_RANK_VARIABLE " is %d, but the launcher started %d; leave it as it was set",
                rank, found.size);
    board->size = found.size;
    return sit_down(board, rank);
}

stc_status stc_board_join(const char *path, int rank, stc_board *out_board) {
    *out_board = (stc_board){.file = open(path, O_RDWR | O_CLOEXEC)};
    stc_status status = join(out_board, path, rank);
    if (status)
        stc_board_close(out_board);
    return status;
}

void stc_board_close(stc_board *board) {
    if (board->head)
        munmap(board->head, bytes_of(board->size));
    if (board->file >= 0)
        close(board->file);
    *board = (stc_board){.file = -1};
}

void stc_board_wake_all(const stc_board *board) {
    for (int seat = 0; seat < board->size; seat++)
        stc_event_count_notify(&board->seats[seat].bell);
}

const stc_board_seat *stc_board_failure(const stc_board *board) {
    int first = atomic_load(&board->head->first_failure);
    return first ? &board->seats[first - 1] : NULL;
}

// The cause is whole before anyone is pointed to it, so a process may die at any point of this.
void stc_board_fail(const stc_board *board, int seat, stc_status cause) {
    if (!cause || atomic_load(&board->head->first_failure))
        return;
    stc_board_seat *own = &board->seats[seat];
    own->code = stc_status_code(cause);
    snprintf(own->message, sizeof own->message, "%s", stc_status_message(cause));
    int none = 0;
    atomic_compare_exchange_strong(&board->head->first_failure, &none, seat + 1);
    stc_board_wake_all(board);
}

// What the files of NCCL's stand-in share. The lock of the runtime's stand-in guards all that is
// not atomic.
#ifndef STC_TESTS_NCCL_STANDIN_STATE_H
#define STC_TESTS_NCCL_STANDIN_STATE_H

#include "collectives/nccl/standin.h"
#include "device/cuda/standin/state.h"

#include <nccl.h>
#include <stdatomic.h>

enum { MOST_RANKS = 16, MOST_PIECES = 512, MOST_COLLECTIVES = 256, CHUNK_BYTES = 1 << 19 };

// One direction between two ranks. Collectives have edges of their own.
typedef struct edge {
    atomic_bool wanted[2]; // by its receiver, and by its sender
    int64_t uses[2];       // likewise
    atomic_bool full;
    size_t count; // of the whole transfer
    ncclDataType_t type;
    char chunk[CHUNK_BYTES];
} edge;

// The memory that a communicator's ranks share.
typedef struct clique {
    struct {
        atomic_bool taken;
        atomic_int collectives; // how many it has begun to connect
        char gpu[128];          // with its host
    } slots[MOST_RANKS];
    edge edges[2][MOST_RANKS][MOST_RANKS];
} clique;

// A send or a receive, or with no edge a copy within the GPU.
typedef struct piece {
    edge *edge;
    const char *from; // NULL in a receive
    char *to;         // NULL in a send
    size_t count, bytes, moved;
    ncclDataType_t type;
    bool adds; // a receive of a sum
    bool ended;
} piece;

// It is never freed, so that its use after an abort can be told.
struct ncclComm {
    ncclComm_t next;
    clique *clique;
    int file; // of the clique, if this process made it; else -1
    int rank, size, gpu;
    int ctas; // of each of its kernels
    ncclResult_t state;
    int polls_left;
    bool joined, aborted;
    int64_t queued, begun, ended; // operations
    struct {
        size_t bytes;
        bool sums;
    } collectives[MOST_COLLECTIVES];

    // The operation that is not yet on its stream.
    ncclComm_t next_in_group;
    bool grouped;
    size_t collective_bytes; // of each rank; 0 unless it is a gather or a sum
    bool sums;
    const char *call;
    cudaStream_t stream;
    int piece_count;
    piece pieces[MOST_PIECES];
};

extern standin_nccl_counts standin_nccl_counters;

// A rule, in a function that gives an ncclResult_t.
#define NCCL_RULE(condition, ...)                                                                  \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            standin_violate(__VA_ARGS__);                                                          \
            return ncclInvalidUsage;                                                               \
        }                                                                                          \
    } while (0)

#define NCCL_PASS_ON(call)                                                                         \
    do {                                                                                           \
        ncclResult_t passed = (call);                                                              \
        if (passed)                                                                                \
            return passed;                                                                         \
    } while (0)

// Counts a call, and gives its error if it must fail.
ncclResult_t standin_nccl_enter(const char *call);

// Puts the communicator's pieces on their stream, if their edges are connected. Gives its new
// state.
ncclResult_t standin_nccl_launch(ncclComm_t comm);

// The rule for starting an operation while others may be under way on its GPU.
ncclResult_t standin_nccl_check_order(ncclComm_t comm);

// Whether this thread is between ncclGroupStart and ncclGroupEnd.
bool standin_nccl_is_grouping(void);

// The rule for the end of an abort, or of a group that holds some.
ncclResult_t standin_nccl_finish_aborts(void);

#endif

// One rank's endpoint of the NCCL transport. It lies over a host transport, which carries host
// memory, NCCL's ids, the labels of device exchanges, and the first failure.
//
// attach.c puts an endpoint under a group, connect.c makes communicators, warm_up.c makes their
// first uses, comm.c calls NCCL on them, launch.c decides when, transport.c follows exchanges to
// their end, and abort.c cuts them short.
#ifndef STC_COLLECTIVES_NCCL_ENDPOINT_H
#define STC_COLLECTIVES_NCCL_ENDPOINT_H

#include "base/heap.h"
#include "base/library.h"
#include "collectives/group.h"
#include "collectives/health/deadline.h"
#include "device/cuda/context.h"

#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>

// clang-format off
#define STC_NCCL_FUNCTIONS(X)                                                                      \
    X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId)                                   \
    X(ncclCommInitRankConfig) X(ncclCommGetAsyncError) X(ncclCommAbort)                            \
    X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv) X(ncclAllGather) X(ncclAllReduce)
// clang-format on

typedef struct stc_nccl_library {
    STC_NCCL_FUNCTIONS(STC_LIBRARY_POINTER)
} stc_nccl_library;

// A gather or a sum, with the bytes that each rank gives.
typedef struct stc_nccl_collective {
    stc_exchange_kind kind;
    int64_t bytes;
} stc_nccl_collective;

// A channel's communicator, and the stream that it has to itself.
typedef struct stc_nccl_comm {
    struct stc_nccl_comm *next;
    uint64_t channel;
    ncclComm_t communicator;
    cudaStream_t stream;
    stc_group *group;      // it may be gone, except during a call of its own
    const char *last_call; // that queued work, to blame for an error that comes later
    stc_label last_label;
    bool spins; // as in stc_group_use
    int rank;
    int size;
    int *members;   // by rank of the communicator: the rank of the transport
    int *places;    // and the other way round, or -1
    uint8_t *edges; // by rank of the communicator, as in stc_group_use: those that are connected
    STC_LIST(stc_nccl_collective) collectives; // each that NCCL has seen
} stc_nccl_comm;

// An exchange, from its start until the host has seen it end. The caller's own may be gone by then.
typedef struct stc_nccl_operation {
    struct stc_nccl_operation *next;
    stc_nccl_comm *comm;
    cudaEvent_t event;
    int peer; // or -1 if it has several
    double timeout;
    bool spins; // it is a receive on such a communicator, and early ones stay held behind it
    stc_exchange checks; // on the host: a size for each transfer that is checked
    struct stc_nccl_size_check *sizes;
    int capacity;
} stc_nccl_operation;

enum { STC_NCCL_MOST_HELD = 64 };

// Early receives of one communicator that have started, and that NCCL has not been given yet.
typedef struct stc_nccl_held {
    int count;
    stc_nccl_operation *operations[STC_NCCL_MOST_HELD];
    stc_transfer transfers[STC_NCCL_MOST_HELD];
    stc_label label; // of the last
    int spinning;    // operations that spin, and have not been waited for
} stc_nccl_held;

typedef struct stc_nccl_endpoint {
    stc_transport transport;
    stc_transport *host;
    stc_nccl_library nccl;
    int gpu;
    stc_heap heap; // of communicators and operations

    // Any thread may abort, so the rank holds `calling` around each call that takes a communicator.
    pthread_mutex_t calling;
    pthread_mutex_t aborting;
    atomic_bool aborted;
    _Atomic(stc_nccl_comm *) comms;

    STC_LIST(stc_nccl_operation *) operations; // all of them
    stc_nccl_operation *unused;
    stc_nccl_operation *oldest,
        *newest; // a queue of those that were waited for and may not be done
    int queued;
    stc_deadline deadline; // with the oldest
    stc_nccl_held held;
} stc_nccl_endpoint;

// Lets other threads run, for a small part of the time that nothing has moved.
void stc_nccl_pause(double quiet_seconds);

// Whether a query found that work has not ended. The runtime may keep that as the thread's last
// error, for which the op that is running would be blamed, so this clears it.
bool stc_nccl_is_pending(cudaError_t queried);

// ---- Communicators ----

// A group's `connect`: makes the channel's communicator if it has none, and warms it up.
STC_MUST_USE stc_status stc_nccl_connect(stc_group *group, const stc_group_use *use);

// The communicator of a channel, or NULL.
stc_nccl_comm *stc_nccl_find_comm(stc_nccl_endpoint *endpoint, uint64_t channel);

// The error for what a call of NCCL gave, or success, which ncclInProgress is too.
STC_MUST_USE stc_status stc_nccl_status(const stc_nccl_endpoint *endpoint, ncclResult_t result,
                                        const char *call, const stc_label *label);

// Takes the lock `calling`, unless it fails because the endpoint has been aborted.
STC_MUST_USE stc_status stc_nccl_enter(stc_nccl_endpoint *endpoint);

// Waits until NCCL has acted on the communicator's last call and, with `for_stream`, until the GPU
// has too.
STC_MUST_USE stc_status stc_nccl_wait_for_comm(stc_nccl_endpoint *endpoint,
                                               const stc_nccl_comm *comm, bool for_stream,
                                               double timeout);

// Puts an exchange on the communicator's stream, as one group of NCCL's.
STC_MUST_USE stc_status stc_nccl_queue(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                       const stc_exchange *exchange, stc_exchange_kind kind);

// The host's failure, or else an error that NCCL has met on any communicator.
STC_MUST_USE stc_status stc_nccl_check(stc_nccl_endpoint *endpoint);

// The error for a wait on a communicator that has run out. `peer` is -1 if it may be for any of its
// ranks.
STC_MUST_USE stc_status stc_nccl_fail_waiting(const stc_nccl_comm *comm, const stc_label *label,
                                              int peer, double timeout);

// Ends every operation and frees every communicator. Any thread may call it, more than once.
void stc_nccl_abort(stc_nccl_endpoint *endpoint);

// ---- First uses ----

// Runs what NCCL has not yet seen of a use on the communicator.
STC_MUST_USE stc_status stc_nccl_warm_up(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                         const stc_group_use *use);

// Whether NCCL has not seen it on the communicator, and so may connect something for it.
bool stc_nccl_is_new(const stc_nccl_comm *comm, stc_nccl_collective collective);

// Comes before such a one is queued. It waits until no communicator has work on the GPU.
STC_MUST_USE stc_status stc_nccl_prepare_new(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                             stc_nccl_collective collective);

// ---- Launches ----

// Has the exchange run after the work that is on its device's stream now. The operation's event
// marks its end, from now on or for an early receive once that has been released.
STC_MUST_USE stc_status stc_nccl_launch(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation,
                                        const stc_exchange *exchange, stc_exchange_kind kind);

// Comes before the operation's event is waited for.
STC_MUST_USE stc_status stc_nccl_release(stc_nccl_endpoint *endpoint,
                                         const stc_nccl_operation *operation);

// ---- The endpoint ----

STC_MUST_USE stc_status stc_nccl_endpoint_create(stc_transport *host, int gpu,
                                                 const stc_nccl_library *nccl,
                                                 stc_nccl_endpoint **out_endpoint);

// A group's `start_as`.
STC_MUST_USE stc_status stc_nccl_start(stc_transport *transport, stc_exchange *exchange,
                                       stc_exchange_kind kind);

// Waits until the GPU has finished every exchange that was waited for.
STC_MUST_USE stc_status stc_nccl_wait_all(stc_nccl_endpoint *endpoint);

void stc_nccl_endpoint_destroy(stc_nccl_endpoint *endpoint);

#endif

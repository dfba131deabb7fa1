// A transport carries buffers between ranks. Each rank has one endpoint of it, and one thread at a
// time uses an endpoint. Every collective is built from its one primitive, the exchange, so a
// transport of your own is four functions.
#ifndef STAGECOACH_EXT_TRANSPORT_H
#define STAGECOACH_EXT_TRANSPORT_H

#include <stagecoach/gpu.h>
#include <stagecoach/status.h>
#include <stagecoach/tensor.h>

STC_BEGIN_DECLARATIONS

typedef enum stc_collective {
    STC_POINT_TO_POINT,
    STC_BARRIER,
    STC_BROADCAST,
    STC_REDUCE,
    STC_ALL_GATHER,
    STC_REDUCE_SCATTER,
    STC_ALL_REDUCE, // two exchanges: the pieces go to their owners, and the sums come back
    STC_ALL_TO_ALL,
} stc_collective;

// What an exchange is part of. Ranks that agree have equal labels, to the byte.
typedef struct stc_label {
    stc_collective collective;
    stc_dtype dtype; // of its first tensor
    char text[184];  // as "an all-gather of f32[2, 3] along axis 1"
} stc_label;

typedef struct stc_transfer {
    int peer; // a rank of the transport, and never this one
    bool sending;
    void *data;
    int64_t bytes;  // may be 0; it is matched all the same
    void *state[5]; // the transport's
} stc_transfer;

// Transfers that make progress together. Sends are not buffered and have no tags: on one channel,
// the n-th send from one rank to another meets the n-th receive that the other has started from it.
// A transport may also run all of a rank's exchanges on a channel one after another, as NCCL does.
typedef struct stc_exchange {
    uint64_t channel;
    stc_label label;
    stc_transfer *transfers;
    int count;
    stc_device *device; // the GPU whose memory the buffers are in; NULL for host memory

    // Set if the transfers are exactly an all-gather of equal pieces. It has a piece for each rank
    // of the group, in order, and this rank's is in place. A transport may ignore it.
    void *gathered;

    void *state[2]; // the transport's
} stc_exchange;

typedef enum stc_rank_state {
    STC_RANK_UNKNOWN,
    STC_RANK_WAITING, // it is alive, and in a wait for another rank
    STC_RANK_BUSY,    // it has worked within half the timeout
    STC_RANK_SILENT,
    STC_RANK_DONE, // it has nothing left to do
    STC_RANK_GONE, // its process has ended
} stc_rank_state;

// What is known of a rank, for the error of a wait that has run out.
typedef struct stc_rank_health {
    stc_rank_state state;
    double quiet_seconds; // since its last work; 0 if that is not known
    int awaited;          // the rank that it is or was last seen waiting for, or -1
    bool sending;         // to that rank
    char exchange[184];   // the text of that exchange's label
    char location[256];   // as it last reported them
} stc_rank_health;

typedef struct stc_transport stc_transport;

// Put this first in a struct of your own.
struct stc_transport {
    int rank;
    int size;

    // Starts an exchange, after all the work that the rank has queued on its device, and does not
    // wait for any other rank. The exchange and its buffers are the transport's until it has been
    // waited for. It may then be started again.
    stc_status (*start)(stc_transport *transport, stc_exchange *exchange);

    // Holds the rank's later work back until the exchange is complete. It fails after `timeout`
    // seconds, if the two sides of a transfer disagree, or as soon as any rank has failed.
    stc_status (*wait)(stc_transport *transport, stc_exchange *exchange, double timeout);

    // Takes `cause`, and fails every rank's waits with the first cause that any rank has given.
    // Once it returns, the transport touches none of this rank's exchanges or buffers. Whoever gets
    // an error from `start` or `wait` calls it next. Any thread may call it.
    void (*fail)(stc_transport *transport, stc_status cause);

    // Gives the first cause, which stays the transport's, or success if none is known. It is cheap,
    // and any thread may call it.
    stc_status (*failure)(stc_transport *transport);

    // On a GPU, `wait` holds back the stream and not the host, which calls this again and again
    // while it waits for the device, and once more before it trusts a result. It fails as `wait`
    // does. It may be NULL.
    stc_status (*poll)(stc_transport *transport);

    // Without this it is never given an exchange that has a device.
    bool carries_device_memory;

    // A trainer calls this from another thread while its rank works, with where the rank is, which
    // may be empty. A rank that has `progressed` is not silent. It may be NULL.
    void (*report)(stc_transport *transport, const char *location, bool progressed);

    // Once a wait has run out, stores what is known of each rank, this one too, over zeros. It
    // takes a second at most, and any thread may call it. It may be NULL.
    void (*query_health)(stc_transport *transport, double timeout, stc_rank_health *out_health);
};

// The error for the two sides of a transfer if they disagree, and otherwise success.
STC_MUST_USE stc_status stc_check_agreement(int sender, const stc_label *sent, int64_t sent_bytes,
                                            int receiver, const stc_label *expected,
                                            int64_t expected_bytes);

// The error for a wait that has run out, on a transfer that is not complete.
STC_MUST_USE stc_status stc_fail_waiting(const stc_exchange *exchange, const stc_transfer *transfer,
                                         double timeout);

// The transport between threads of one process. Whoever first waits for a transfer makes its one
// copy, so it needs no threads of its own. It carries device memory between ranks on one GPU.
typedef struct stc_thread_hub stc_thread_hub;

// A waiting rank polls for `spin` seconds before it sleeps. Give 0 unless each has its own core.
STC_MUST_USE stc_status stc_thread_hub_create(int ranks, double spin, stc_thread_hub **out_hub);

// Only once every rank has stopped.
void stc_thread_hub_destroy(stc_thread_hub *hub);

stc_transport *stc_thread_hub_end(stc_thread_hub *hub, int rank);

STC_END_DECLARATIONS

#endif

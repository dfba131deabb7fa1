// A transport carries buffers between ranks. Each rank has one end of it.
//
// Callers may assume no more than NCCL gives. A send is not buffered, so it completes only when it
// is received. Transfers have no tags: those between two ranks match in the order of posting. And
// all of a rank's transfers may run one after another, in that order.
#ifndef STC_COLLECTIVES_TRANSPORT_H
#define STC_COLLECTIVES_TRANSPORT_H

#include <stagecoach/status.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// One side of a transfer. It and its buffer are the transport's from `post` until `wait` succeeds,
// or, after a failure, until every rank has stopped.
typedef struct stc_request {
    bool sending;
    int peer;
    void *data;
    int64_t bytes; // the two sides must agree

    double posted; // set by the transport, on the clock of stc_clock_seconds
    double completed;

    atomic_bool done; // the transport's own
    struct stc_request *next;
} stc_request;

typedef struct stc_transport stc_transport;

// The start of each transport's own struct. None of these allocates unless it fails.
struct stc_transport {
    // Starts a transfer, after all the work that the rank has queued on its device.
    stc_status (*post)(stc_transport *transport, stc_request *request);

    // Holds the rank's later work back until the transfer is complete. It fails after `timeout`
    // seconds, or as soon as any rank has failed.
    stc_status (*wait)(stc_transport *transport, stc_request *request, double timeout);

    // The side channel, which any thread may use. `fail` takes the status, and makes it the cause
    // if it is the first. `failure` lends the cause, or gives success.
    void (*fail)(stc_transport *transport, stc_status cause);
    stc_status (*failure)(stc_transport *transport);
};

#endif

// One rank's endpoint of the MPI transport. transport.c moves the data, and control.c is the
// control channel.
//
// MPI cannot take a message back, but it touches memory only inside its calls. So once an endpoint
// has failed and has told the others, it never calls MPI again, and its buffers are free.
#ifndef STC_COLLECTIVES_MPI_ENDPOINT_H
#define STC_COLLECTIVES_MPI_ENDPOINT_H

#include <stagecoach/ext/transport.h>

#include "collectives/health/heartbeat.h"
#include "collectives/mpi/session.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct stc_mpi_control stc_mpi_control;
typedef struct stc_mpi_operation stc_mpi_operation;

// Requests with numbers below the count of ranks belong to the control channel, and the rest to
// operations.
typedef struct stc_mpi_endpoint {
    stc_transport transport;
    const stc_mpi_module *module;
    stc_mpi_session *session; // its owner's
    stc_mpi_place place;
    _Atomic(stc_status) failure;
    stc_heartbeat heartbeat; // what it answers to questions

    pthread_mutex_t lock; // guards MPI, and all that follows
    stc_mpi_control *control;
    stc_mpi_operation **operations;
    int operation_count;
    int operation_capacity;
    stc_mpi_operation *unused;
    int next_tag;
    double last_poll;
    stc_deadline
        deadline;        // its last progress is this rank's, or that of one that it is waiting for
    int progressed_rank; // the rank that made that progress
} stc_mpi_endpoint;

STC_MUST_USE stc_status stc_mpi_endpoint_create(const stc_mpi_module *module, stc_mpi_place place,
                                                stc_mpi_endpoint **out_endpoint);

// Only once MPI will not be called again.
void stc_mpi_endpoint_destroy(stc_mpi_endpoint *endpoint);

// The error for what a call of the module gave, or success.
STC_MUST_USE static inline stc_status stc_mpi_check(const char *problem) {
    return problem ? stc_fail(STC_FAILED, "MPI failed: %s", problem) : STC_OK;
}

// ---- The control channel. The caller holds the lock. ----

STC_MUST_USE stc_status stc_mpi_control_open(stc_mpi_endpoint *endpoint);

// Acts on the control message that has come, under the request with this rank's own number.
STC_MUST_USE stc_status stc_mpi_control_read(stc_mpi_endpoint *endpoint);

// Asks a rank for its health, unless it has yet to answer the last question. The answer of the
// awaited rank may put `deadline` off.
STC_MUST_USE stc_status stc_mpi_control_ask(stc_mpi_endpoint *endpoint, int rank, double timeout);

// What a rank has answered to the last question, or NULL if nothing yet.
const stc_rank_health *stc_mpi_control_answer(const stc_mpi_endpoint *endpoint, int rank);

// Takes `cause`, which may be success. If it is the first, it tells every other rank and fails the
// endpoint.
void stc_mpi_broadcast_failure(stc_mpi_endpoint *endpoint, stc_status cause);

#endif

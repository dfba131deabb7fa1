// One rank's end of the MPI transport. transport.c moves the data, and notes.c is the side channel.
//
// MPI cannot take a message back, but it touches memory only inside its calls. So once an end has
// failed and has told the others, it never calls MPI again, and its buffers are free.
#ifndef STC_COLLECTIVES_MPI_END_H
#define STC_COLLECTIVES_MPI_END_H

#include <stagecoach/ext/transport.h>

#include "collectives/beacon.h"
#include "collectives/mpi/session.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct stc_mpi_notes stc_mpi_notes;
typedef struct stc_mpi_flight stc_mpi_flight;

// Requests with numbers below the count of ranks belong to the notes, and the rest to flights.
typedef struct stc_mpi_end {
    stc_transport transport;
    const stc_mpi_module *module;
    stc_mpi_session *session; // its owner's
    stc_mpi_place place;
    _Atomic(stc_status) failure;
    stc_beacon beacon; // what it answers to questions

    pthread_mutex_t lock; // guards MPI, and all that follows
    stc_mpi_notes *notes;
    stc_mpi_flight **flights;
    int flight_count;
    int flight_capacity;
    stc_mpi_flight *unused;
    int next_tag;
    double last_poll;
    stc_patience patience; // its last work is this rank's, or that of one that it is waiting for
    int worker;            // the rank that did that work
} stc_mpi_end;

STC_MUST_USE stc_status stc_mpi_end_create(const stc_mpi_module *module, stc_mpi_place place,
                                           stc_mpi_end **out_end);

// Only once MPI will not be called again.
void stc_mpi_end_destroy(stc_mpi_end *end);

// The error for what a call of the module gave, or success.
STC_MUST_USE static inline stc_status stc_mpi_check(const char *problem) {
    return problem ? stc_fail(STC_FAILED, "MPI failed: %s", problem) : STC_OK;
}

// ---- Notes. The caller holds the lock. ----

STC_MUST_USE stc_status stc_mpi_notes_open(stc_mpi_end *end);

// Acts on the note that has come, under the request with this rank's own number.
STC_MUST_USE stc_status stc_mpi_notes_read(stc_mpi_end *end);

// Asks a rank how it stands, unless it has yet to answer the last question. The answer of the
// awaited rank may move the last work of `patience` on.
STC_MUST_USE stc_status stc_mpi_notes_ask(stc_mpi_end *end, int rank, double timeout);

// What a rank has answered to the last question, or NULL if nothing yet.
const stc_standing *stc_mpi_notes_answer(const stc_mpi_end *end, int rank);

// Takes `cause`, which may be success. If it is the first, it tells every other rank and fails the
// end.
void stc_mpi_notes_announce(stc_mpi_end *end, stc_status cause);

#endif

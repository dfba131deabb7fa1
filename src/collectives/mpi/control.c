// The control channel. It carries the first failure, and lets a rank that has waited long ask
// whether the others are working or silent. Every rank always has one receive posted for it, from
// anyone.
#include "collectives/mpi/endpoint.h"

#include <stagecoach/machine.h>

#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

// How long a rank that fails tries to get its messages out. A rank that has stopped may never take
// one.
static const double broadcast_seconds = 1;

typedef struct control_header {
    enum { QUESTION, ANSWER, FAILURE } kind;
    int sender;
    double timeout;      // in a question: the sender's
    double idle_seconds; // in an answer: since the last progress that the sender knows of
    int progressed_rank; // and whose that was
    stc_rank_health health;
} control_header;

// Small enough for MPI to send without waiting for the receiver.
typedef struct control_message {
    control_header header;
    stc_code code;
    char message[2048];
} control_message;

// A rank asks again only once it has its answer, so each header has left before it is rewritten.
typedef struct peer_state {
    control_header question, answer;
    bool owes_an_answer;
    stc_rank_health health; // as it last answered
} peer_state;

struct stc_mpi_control {
    control_message incoming, outgoing;
    peer_state ranks[];
};

static stc_status post(stc_mpi_endpoint *endpoint, int request, int peer, void *data, int bytes) {
    stc_mpi_message message = {STC_MPI_CONTROL, peer != STC_MPI_ANY_PEER, peer, 0, data, bytes};
    return stc_mpi_check(endpoint->module->post(request, message));
}

static stc_status listen_for_one(stc_mpi_endpoint *endpoint) {
    return post(endpoint, endpoint->place.rank, STC_MPI_ANY_PEER, &endpoint->control->incoming,
                sizeof(control_message));
}

stc_status stc_mpi_control_open(stc_mpi_endpoint *endpoint) {
    endpoint->control = stc_allocate(1, sizeof *endpoint->control +
                                            (size_t)endpoint->place.size * sizeof(peer_state));
    if (!endpoint->control)
        return stc_out_of_memory();
    STC_TRY(stc_mpi_check(endpoint->module->reserve(endpoint->place.size)));
    return listen_for_one(endpoint);
}

stc_status stc_mpi_control_ask(stc_mpi_endpoint *endpoint, int rank, double timeout) {
    peer_state *other = &endpoint->control->ranks[rank];
    if (other->owes_an_answer)
        return STC_OK;
    other->owes_an_answer = true;
    other->question =
        (control_header){QUESTION, .sender = endpoint->place.rank, .timeout = timeout};
    return post(endpoint, STC_MPI_UNTRACKED, rank, &other->question, sizeof(control_header));
}

const stc_rank_health *stc_mpi_control_answer(const stc_mpi_endpoint *endpoint, int rank) {
    const peer_state *other = &endpoint->control->ranks[rank];
    return other->owes_an_answer ? NULL : &other->health;
}

static control_header answer_to(const stc_mpi_endpoint *endpoint, const control_header *question,
                                double now) {
    control_header answer = {ANSWER, endpoint->place.rank,
                             .idle_seconds = now - endpoint->deadline.last_progress,
                             .progressed_rank = endpoint->progressed_rank,
                             .health = stc_heartbeat_read(&endpoint->heartbeat, question->timeout)};
    if (answer.health.quiet_seconds < answer.idle_seconds) {
        answer.idle_seconds = answer.health.quiet_seconds;
        answer.progressed_rank = endpoint->place.rank;
    }
    return answer;
}

// News gets a little younger at each rank that passes it on. Among ranks that wait for each other
// it would stay young for ever, so it ends when it comes back to the one that made the progress.
static void learn_of_progress(stc_mpi_endpoint *endpoint, const control_header *answer,
                              double now) {
    double progressed = now - fmax(0, answer->idle_seconds - STC_HEAD_START_SECONDS);
    if (answer->progressed_rank != endpoint->place.rank &&
        progressed > endpoint->deadline.last_progress) {
        endpoint->deadline.last_progress = progressed;
        endpoint->progressed_rank = answer->progressed_rank;
    }
}

stc_status stc_mpi_control_read(stc_mpi_endpoint *endpoint) {
    const control_message *incoming = &endpoint->control->incoming;
    int sender = incoming->header.sender;
    peer_state *other = &endpoint->control->ranks[sender];
    double now = stc_clock_seconds();
    switch (incoming->header.kind) {
    case QUESTION:
        other->answer = answer_to(endpoint, &incoming->header, now);
        STC_TRY(post(endpoint, STC_MPI_UNTRACKED, sender, &other->answer, sizeof(control_header)));
        break;
    case ANSWER:
        other->owes_an_answer = false;
        other->health = incoming->header.health;
        if (sender == atomic_load(&endpoint->heartbeat.awaited))
            learn_of_progress(endpoint, &incoming->header, now);
        break;
    case FAILURE:
        atomic_store(&endpoint->failure, stc_fail(incoming->code, "%s", incoming->message));
        return STC_OK;
    }
    return listen_for_one(endpoint);
}

// Gives how many messages are on their way, each under the request with its receiver's number.
static int tell_everyone(stc_mpi_endpoint *endpoint, stc_status cause) {
    control_message *outgoing = &endpoint->control->outgoing;
    *outgoing = (control_message){.header = {FAILURE, .sender = endpoint->place.rank},
                                  .code = stc_status_code(cause)};
    snprintf(outgoing->message, sizeof outgoing->message, "%s", stc_status_message(cause));
    int posted = 0;
    for (int peer = 0; peer < endpoint->place.size; peer++) {
        if (peer == endpoint->place.rank)
            continue;
        stc_status status = post(endpoint, peer, peer, outgoing, sizeof *outgoing);
        posted += !status;
        stc_status_free(status);
    }
    return posted;
}

void stc_mpi_broadcast_failure(stc_mpi_endpoint *endpoint, stc_status cause) {
    if (!cause || atomic_load(&endpoint->failure)) {
        stc_status_free(cause);
        return;
    }
    double deadline = stc_clock_seconds() + broadcast_seconds;
    for (int unsent = tell_everyone(endpoint, cause); unsent && stc_clock_seconds() < deadline;) {
        const int *ended = NULL;
        int count = 0;
        if (endpoint->module->poll(&ended, &count))
            break;
        for (int index = 0; index < count; index++)
            unsent -= ended[index] < endpoint->place.size && ended[index] != endpoint->place.rank;
        sched_yield();
    }
    atomic_store(&endpoint->failure, cause);
}

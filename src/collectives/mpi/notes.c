// The side channel. It carries the first failure, and lets a rank that has waited long ask whether
// the others are working or silent. Every rank always has one receive posted for it, from anyone.
#include "collectives/mpi/end.h"

#include <stagecoach/machine.h>

#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

// How long a rank that fails tries to get its notes out. A rank that has stopped may never take
// one.
static const double announcing_seconds = 1;

typedef struct brief {
    enum { QUESTION, ANSWER, FAILURE } kind;
    int sender;
    double timeout;      // in a question: the sender's
    double idle_seconds; // in an answer: since the last work that the sender knows of
    int worker;          // and whose that was
    stc_standing standing;
} brief;

// Small enough for MPI to send without waiting for the receiver.
typedef struct note {
    brief brief;
    stc_code code;
    char message[2048];
} note;

// A rank asks again only once it has its answer, so each brief has left before it is rewritten.
typedef struct correspondent {
    brief question, answer;
    bool owes_an_answer;
    stc_standing standing; // as it last answered
} correspondent;

struct stc_mpi_notes {
    note incoming, outgoing;
    correspondent ranks[];
};

static stc_status post(stc_mpi_end *end, int request, int peer, void *data, int bytes) {
    stc_mpi_message message = {STC_MPI_NOTES, peer != STC_MPI_ANY_PEER, peer, 0, data, bytes};
    return stc_mpi_check(end->module->post(request, message));
}

static stc_status listen_for_one(stc_mpi_end *end) {
    return post(end, end->place.rank, STC_MPI_ANY_PEER, &end->notes->incoming, sizeof(note));
}

stc_status stc_mpi_notes_open(stc_mpi_end *end) {
    end->notes =
        stc_allocate(1, sizeof *end->notes + (size_t)end->place.size * sizeof(correspondent));
    if (!end->notes)
        return stc_out_of_memory();
    STC_TRY(stc_mpi_check(end->module->reserve(end->place.size)));
    return listen_for_one(end);
}

stc_status stc_mpi_notes_ask(stc_mpi_end *end, int rank, double timeout) {
    correspondent *other = &end->notes->ranks[rank];
    if (other->owes_an_answer)
        return STC_OK;
    other->owes_an_answer = true;
    other->question = (brief){QUESTION, .sender = end->place.rank, .timeout = timeout};
    return post(end, STC_MPI_UNTRACKED, rank, &other->question, sizeof(brief));
}

const stc_standing *stc_mpi_notes_answer(const stc_mpi_end *end, int rank) {
    const correspondent *other = &end->notes->ranks[rank];
    return other->owes_an_answer ? NULL : &other->standing;
}

static brief answer_to(const stc_mpi_end *end, const brief *question, double now) {
    brief answer = {ANSWER, end->place.rank, .idle_seconds = now - end->patience.last_work,
                    .worker = end->worker,
                    .standing = stc_beacon_read(&end->beacon, question->timeout)};
    if (answer.standing.quiet_seconds < answer.idle_seconds) {
        answer.idle_seconds = answer.standing.quiet_seconds;
        answer.worker = end->place.rank;
    }
    return answer;
}

// News gets a little younger at each rank that passes it on. Among ranks that wait for each other
// it would stay young for ever, so it ends when it comes back to the one that did the work.
static void hear_of_work(stc_mpi_end *end, const brief *answer, double now) {
    double worked = now - fmax(0, answer->idle_seconds - STC_HEAD_START_SECONDS);
    if (answer->worker != end->place.rank && worked > end->patience.last_work) {
        end->patience.last_work = worked;
        end->worker = answer->worker;
    }
}

stc_status stc_mpi_notes_read(stc_mpi_end *end) {
    const note *incoming = &end->notes->incoming;
    int sender = incoming->brief.sender;
    correspondent *other = &end->notes->ranks[sender];
    double now = stc_clock_seconds();
    switch (incoming->brief.kind) {
    case QUESTION:
        other->answer = answer_to(end, &incoming->brief, now);
        STC_TRY(post(end, STC_MPI_UNTRACKED, sender, &other->answer, sizeof(brief)));
        break;
    case ANSWER:
        other->owes_an_answer = false;
        other->standing = incoming->brief.standing;
        if (sender == atomic_load(&end->beacon.awaited))
            hear_of_work(end, &incoming->brief, now);
        break;
    case FAILURE:
        atomic_store(&end->failure, stc_fail(incoming->code, "%s", incoming->message));
        return STC_OK;
    }
    return listen_for_one(end);
}

// Gives how many notes are on their way, each under the request with its receiver's number.
static int tell_everyone(stc_mpi_end *end, stc_status cause) {
    note *outgoing = &end->notes->outgoing;
    *outgoing =
        (note){.brief = {FAILURE, .sender = end->place.rank}, .code = stc_status_code(cause)};
    snprintf(outgoing->message, sizeof outgoing->message, "%s", stc_status_message(cause));
    int posted = 0;
    for (int peer = 0; peer < end->place.size; peer++) {
        if (peer == end->place.rank)
            continue;
        stc_status status = post(end, peer, peer, outgoing, sizeof *outgoing);
        posted += !status;
        stc_status_free(status);
    }
    return posted;
}

void stc_mpi_notes_announce(stc_mpi_end *end, stc_status cause) {
    if (!cause || atomic_load(&end->failure)) {
        stc_status_free(cause);
        return;
    }
    double deadline = stc_clock_seconds() + announcing_seconds;
    for (int unsent = tell_everyone(end, cause); unsent && stc_clock_seconds() < deadline;) {
        const int *ended = NULL;
        int count = 0;
        if (end->module->poll(&ended, &count))
            break;
        for (int index = 0; index < count; index++)
            unsent -= ended[index] < end->place.size && ended[index] != end->place.rank;
        sched_yield();
    }
    atomic_store(&end->failure, cause);
}

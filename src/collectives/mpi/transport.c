// The transport over MPI. Both sides of a transfer send their label, and each checks the other's:
//
//     sender     start: label ──▶, data ┄┄▶                      ◀── label: check
//     receiver   start: ◀── label           ──▶ label: check, and only then receive the data
//
// MPI matches labels in order, under a tag made from the channel. The data travels under a tag of
// its own, which the sender's label gives, and goes from buffer to buffer with no copy of ours.
#include "collectives/mpi/end.h"

#include <stagecoach/machine.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <time.h>

enum { PIECE_BYTES = 1 << 30 }; // MPI counts in int

// The requests of a flight.
enum { OWN_LABEL, OTHER_LABEL, DATA, PARTS };

// Between the polls that `failure` makes, so that a short instruction does not pay for one.
static const double poll_interval = 50e-6;

// How long ranks get to answer a survey. A trainer that is computing answers within half of it.
static const double survey_seconds = 0.6;

typedef struct envelope {
    stc_label label;
    uint64_t channel;
    int64_t bytes;
    int data_tag;
} envelope;

// A transfer, from its start until it has been waited for. How many there are at once depends on
// the rank's own order of calls alone, so a step that repeats another allocates none.
struct stc_mpi_flight {
    int first_request;
    int unfinished_parts;
    int peer;
    bool sending;
    char *data;
    int64_t posted_bytes;
    envelope own, other;
    stc_mpi_flight *next_unused;
};

static void note_work(stc_mpi_end *end) {
    end->patience = stc_patience_begin();
    end->worker = end->place.rank;
    stc_beacon_note_work(&end->beacon);
}

// ---- Flights. The caller holds the lock. ----

static bool make_room(stc_mpi_end *end) {
    int capacity = 2 * end->flight_capacity + 8;
    if (end->module->reserve(end->place.size + PARTS * capacity))
        return false;
    stc_mpi_flight **flights = stc_allocate(capacity, sizeof *flights);
    if (!flights)
        return false;
    for (int index = 0; index < end->flight_count; index++)
        flights[index] = end->flights[index];
    stc_free(end->flights);
    end->flights = flights;
    end->flight_capacity = capacity;
    return true;
}

// NULL if there is no memory. Flights never move, because MPI holds pointers into them.
static stc_mpi_flight *take_flight(stc_mpi_end *end) {
    stc_mpi_flight *flight = end->unused;
    if (flight) {
        end->unused = flight->next_unused;
        return flight;
    }
    if (end->flight_count < end->flight_capacity || make_room(end))
        flight = stc_allocate(1, sizeof *flight);
    if (flight) {
        flight->first_request = end->place.size + PARTS * end->flight_count;
        end->flights[end->flight_count++] = flight;
    }
    return flight;
}

// Posts the next piece of the data, if there is one left.
static stc_status post_piece(stc_mpi_end *end, stc_mpi_flight *flight) {
    int bytes = (int)stc_min(PIECE_BYTES, flight->own.bytes - flight->posted_bytes);
    if (!bytes)
        return STC_OK;
    int tag = flight->sending ? flight->own.data_tag : flight->other.data_tag;
    stc_mpi_message piece = {
        STC_MPI_DATA, flight->sending, flight->peer, tag, flight->data + flight->posted_bytes,
        bytes};
    flight->posted_bytes += bytes;
    flight->unfinished_parts++;
    return stc_mpi_check(end->module->post(flight->first_request + DATA, piece));
}

// A sender's label has an odd tag, and a receiver's an even one.
static stc_status post_label(stc_mpi_end *end, stc_mpi_flight *flight, int part) {
    bool own = part == OWN_LABEL;
    int pair = (int)(flight->own.channel % (uint64_t)(end->place.largest_tag / 2));
    stc_mpi_message label = {STC_MPI_LABELS,
                             own,
                             flight->peer,
                             2 * pair + (flight->sending == own),
                             own ? &flight->own : &flight->other,
                             sizeof(envelope)};
    flight->unfinished_parts++;
    return stc_mpi_check(end->module->post(flight->first_request + part, label));
}

static stc_status take_off(stc_mpi_end *end, const stc_exchange *exchange, stc_transfer *transfer) {
    stc_mpi_flight *flight = transfer->state[0] = take_flight(end);
    if (!flight)
        return stc_out_of_memory();
    end->next_tag = (end->next_tag + 1) % end->place.largest_tag;
    *flight = (stc_mpi_flight){
        .first_request = flight->first_request,
        .peer = transfer->peer,
        .sending = transfer->sending,
        .data = transfer->data,
        .own = {exchange->label, exchange->channel, transfer->bytes, end->next_tag},
    };
    STC_TRY(post_label(end, flight, OTHER_LABEL));
    STC_TRY(post_label(end, flight, OWN_LABEL));
    return flight->sending ? post_piece(end, flight) : STC_OK;
}

static stc_status check_labels(const stc_mpi_end *end, const stc_mpi_flight *flight) {
    const envelope *sent = flight->sending ? &flight->own : &flight->other;
    const envelope *expected = flight->sending ? &flight->other : &flight->own;
    int sender = flight->sending ? end->place.rank : flight->peer;
    int receiver = flight->sending ? flight->peer : end->place.rank;
    if (sent->channel != expected->channel)
        return stc_fail(
            STC_FAILED,
            "two groups of ranks %d and %d have drawn the same MPI tag; make the groups "
            "in another order",
            sender, receiver);
    return stc_check_agreement(sender, &sent->label, sent->bytes, receiver, &expected->label,
                               expected->bytes);
}

static stc_status follow_up(stc_mpi_end *end, int request) {
    if (request < end->place.size)
        return stc_mpi_notes_read(end);
    stc_mpi_flight *flight = end->flights[(request - end->place.size) / PARTS];
    int part = request - flight->first_request;
    flight->unfinished_parts--;
    note_work(end);
    if (part == OTHER_LABEL)
        STC_TRY(check_labels(end, flight));
    bool data_is_due = part == DATA || (part == OTHER_LABEL && !flight->sending);
    return data_is_due ? post_piece(end, flight) : STC_OK;
}

// A poll may bring in messages that only the next one reports, so this stops after two empty ones.
// It has then also read the note of any rank that failed before its data was taken.
static void advance(stc_mpi_end *end) {
    end->last_poll = stc_clock_seconds();
    for (int empty = 0; empty < 2 && !atomic_load(&end->failure);) {
        const int *ended = NULL;
        int count = 0;
        stc_status status = stc_mpi_check(end->module->poll(&ended, &count));
        for (int index = 0; index < count && !status && !atomic_load(&end->failure); index++)
            status = follow_up(end, ended[index]);
        stc_mpi_notes_announce(end, status);
        empty = count ? 0 : empty + 1;
    }
}

// A transfer that is not complete, or NULL.
static const stc_transfer *find_pending(const stc_exchange *exchange) {
    for (int index = 0; index < exchange->count; index++)
        if (((const stc_mpi_flight *)exchange->transfers[index].state[0])->unfinished_parts)
            return &exchange->transfers[index];
    return NULL;
}

static void land(stc_mpi_end *end, const stc_exchange *exchange) {
    for (int index = 0; index < exchange->count; index++) {
        stc_mpi_flight *flight = exchange->transfers[index].state[0];
        flight->next_unused = end->unused;
        end->unused = flight;
    }
}

// MPI has no wait with a deadline, so ranks poll. One that has waited a while, or whose processor
// another rank needs, naps for a small part of the time that nothing has moved.
static void pause_polling(stc_mpi_end *end, double quiet_seconds) {
    bool crowded = end->place.neighbours > end->place.processors;
    pthread_mutex_unlock(&end->lock);
    if (quiet_seconds > (crowded ? 20e-6 : 20e-3))
        nanosleep(&(struct timespec){.tv_nsec = lround(fmin(quiet_seconds / 8, 1e-3) * 1e9)}, NULL);
    pthread_mutex_lock(&end->lock);
}

static stc_status await(stc_mpi_end *end, const stc_exchange *exchange, double timeout) {
    note_work(end);
    for (double asked = end->patience.last_look;;) {
        advance(end);
        STC_TRY(stc_status_copy(atomic_load(&end->failure)));
        const stc_transfer *pending = find_pending(exchange);
        if (!pending)
            return STC_OK;

        double quiet = stc_patience_look(&end->patience);
        double now = end->patience.last_look;
        stc_beacon_show_wait(&end->beacon, exchange, pending, INFINITY); // whoever answers is alive
        if (quiet > timeout)
            return stc_fail_waiting(exchange, pending, timeout);
        if (now - asked > timeout / 4) {
            asked = now;
            STC_TRY(stc_mpi_notes_ask(end, pending->peer, timeout));
        }
        pause_polling(end, quiet);
    }
}

// ---- The transport's calls ----

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    stc_mpi_end *end = (stc_mpi_end *)transport;
    pthread_mutex_lock(&end->lock);
    stc_status status = stc_status_copy(atomic_load(&end->failure));
    for (int index = 0; !status && index < exchange->count; index++)
        status = take_off(end, exchange, &exchange->transfers[index]);
    note_work(end);
    pthread_mutex_unlock(&end->lock);
    return status;
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    stc_mpi_end *end = (stc_mpi_end *)transport;
    pthread_mutex_lock(&end->lock);
    stc_status status = await(end, exchange, timeout);
    if (!status) {
        land(end, exchange);
        stc_beacon_end_wait(&end->beacon);
    }
    pthread_mutex_unlock(&end->lock);
    return status;
}

static void fail(stc_transport *transport, stc_status cause) {
    stc_mpi_end *end = (stc_mpi_end *)transport;
    pthread_mutex_lock(&end->lock);
    advance(end); // another rank's cause may have come first
    stc_mpi_notes_announce(end, cause);
    pthread_mutex_unlock(&end->lock);
}

// Transfers move only inside MPI's calls, and this is the one call that a computing rank makes.
static stc_status failure(stc_transport *transport) {
    stc_mpi_end *end = (stc_mpi_end *)transport;
    if (pthread_mutex_trylock(&end->lock) == 0) {
        if (stc_clock_seconds() - end->last_poll > poll_interval)
            advance(end);
        pthread_mutex_unlock(&end->lock);
    }
    return atomic_load(&end->failure);
}

// It also answers the questions that have come.
static void report(stc_transport *transport, const char *whereabouts, bool progressed) {
    stc_beacon_report(&((stc_mpi_end *)transport)->beacon, whereabouts, progressed);
    failure(transport);
}

static void ask_everyone(stc_mpi_end *end, double timeout) {
    const stc_mpi_place *place = &end->place;
    for (int rank = 0; rank < place->size && !atomic_load(&end->failure); rank++)
        if (rank != place->rank)
            stc_status_free(stc_mpi_notes_ask(end, rank, timeout)); // it then never answers
    stc_patience patience = stc_patience_begin();
    for (int rank = 0; rank < place->size; rank++)
        while (!stc_mpi_notes_answer(end, rank) && !atomic_load(&end->failure) &&
               stc_patience_look(&patience) < survey_seconds) {
            pause_polling(end, patience.last_look - patience.last_work);
            advance(end);
        }
}

// MPI cannot tell a process that is gone from one that is stopped, or is outside the library.
static void survey(stc_transport *transport, double timeout, stc_standing *out_standings) {
    static const stc_standing no_answer = {STC_RANK_SILENT, .awaited = -1};
    stc_mpi_end *end = (stc_mpi_end *)transport;
    pthread_mutex_lock(&end->lock);
    ask_everyone(end, timeout);
    for (int rank = 0; rank < transport->size && !atomic_load(&end->failure); rank++) {
        const stc_standing *answer = stc_mpi_notes_answer(end, rank);
        out_standings[rank] = answer ? *answer : no_answer;
    }
    out_standings[transport->rank] = stc_beacon_read(&end->beacon, timeout);
    pthread_mutex_unlock(&end->lock);
}

stc_status stc_mpi_end_create(const stc_mpi_module *module, stc_mpi_place place,
                              stc_mpi_end **out_end) {
    stc_mpi_end *end = stc_allocate(1, sizeof *end);
    if (!end)
        return stc_out_of_memory();
    *end = (stc_mpi_end){
        .transport = {place.rank, place.size, start, wait_for, fail, .failure = failure,
                      .report = report, .survey = survey},
        .module = module,
        .place = place,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .patience = stc_patience_begin(),
        .worker = place.rank,
    };
    stc_beacon_light(&end->beacon);
    stc_status status = stc_mpi_notes_open(end);
    if (status)
        stc_mpi_end_destroy(end);
    else
        *out_end = end;
    return status;
}

void stc_mpi_end_destroy(stc_mpi_end *end) {
    if (!end)
        return;
    for (int index = 0; index < end->flight_count; index++)
        stc_free(end->flights[index]);
    stc_free(end->flights);
    stc_free(end->notes);
    stc_status_free(atomic_load(&end->failure));
    pthread_mutex_destroy(&end->lock);
    stc_free(end);
}

// The transport over MPI. Both sides of a transfer send their label, and each checks the other's:
//
//     sender     start: label ──▶, data ┄┄▶                      ◀── label: check
//     receiver   start: ◀── label           ──▶ label: check, and only then receive the data
//
// MPI matches labels in order, under a tag made from the channel. The data travels under a tag of
// its own, which the sender's label gives, and goes from buffer to buffer with no copy of ours.
#include "collectives/mpi/endpoint.h"

#include <stagecoach/machine.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/status.h"

#include <math.h>
#include <time.h>

enum { PIECE_BYTES = 1 << 30 }; // MPI counts in int

// The requests of an operation.
enum { OWN_LABEL, OTHER_LABEL, DATA, PARTS };

// Between the polls that `failure` makes, so that a short instruction does not pay for one.
static const double poll_interval = 50e-6;

// How long ranks get to answer a query. A trainer that is computing answers within half of it.
static const double query_seconds = 0.6;

typedef struct envelope {
    stc_label label;
    uint64_t channel;
    int64_t bytes;
    int data_tag;
} envelope;

// A transfer, from its start until it has been waited for. How many there are at once depends on
// the rank's own order of calls alone, so a step that repeats another allocates none.
struct stc_mpi_operation {
    int first_request;
    int unfinished_parts;
    int peer;
    bool sending;
    char *data;
    int64_t posted_bytes;
    envelope own, other;
    stc_mpi_operation *next_unused;
};

static void record_progress(stc_mpi_endpoint *endpoint) {
    endpoint->deadline = stc_deadline_start();
    endpoint->progressed_rank = endpoint->place.rank;
    stc_heartbeat_record_progress(&endpoint->heartbeat);
}

// ---- Operations. The caller holds the lock. ----

static bool grow_operations(stc_mpi_endpoint *endpoint) {
    int capacity = 2 * endpoint->operation_capacity + 8;
    if (endpoint->module->reserve(endpoint->place.size + PARTS * capacity))
        return false;
    stc_mpi_operation **operations = stc_allocate(capacity, sizeof *operations);
    if (!operations)
        return false;
    for (int index = 0; index < endpoint->operation_count; index++)
        operations[index] = endpoint->operations[index];
    stc_free(endpoint->operations);
    endpoint->operations = operations;
    endpoint->operation_capacity = capacity;
    return true;
}

// NULL if there is no memory. Operations never move, because MPI holds pointers into them.
static stc_mpi_operation *take_operation(stc_mpi_endpoint *endpoint) {
    stc_mpi_operation *operation = endpoint->unused;
    if (operation) {
        endpoint->unused = operation->next_unused;
        return operation;
    }
    if (endpoint->operation_count < endpoint->operation_capacity || grow_operations(endpoint))
        operation = stc_allocate(1, sizeof *operation);
    if (operation) {
        operation->first_request = endpoint->place.size + PARTS * endpoint->operation_count;
        endpoint->operations[endpoint->operation_count++] = operation;
    }
    return operation;
}

// Posts the next piece of the data, if there is one left.
static stc_status post_piece(stc_mpi_endpoint *endpoint, stc_mpi_operation *operation) {
    int bytes = (int)stc_min(PIECE_BYTES, operation->own.bytes - operation->posted_bytes);
    if (!bytes)
        return STC_OK;
    int tag = operation->sending ? operation->own.data_tag : operation->other.data_tag;
    stc_mpi_message piece = {STC_MPI_DATA,
                             operation->sending,
                             operation->peer,
                             tag,
                             operation->data + operation->posted_bytes,
                             bytes};
    operation->posted_bytes += bytes;
    operation->unfinished_parts++;
    return stc_mpi_check(endpoint->module->post(operation->first_request + DATA, piece));
}

// A sender's label has an odd tag, and a receiver's an even one.
static stc_status post_label(stc_mpi_endpoint *endpoint, stc_mpi_operation *operation, int part) {
    bool own = part == OWN_LABEL;
    int pair = (int)(operation->own.channel % (uint64_t)(endpoint->place.largest_tag / 2));
    stc_mpi_message label = {STC_MPI_LABELS,
                             own,
                             operation->peer,
                             2 * pair + (operation->sending == own),
                             own ? &operation->own : &operation->other,
                             sizeof(envelope)};
    operation->unfinished_parts++;
    return stc_mpi_check(endpoint->module->post(operation->first_request + part, label));
}

static stc_status start_operation(stc_mpi_endpoint *endpoint, const stc_exchange *exchange,
                                  stc_transfer *transfer) {
    stc_mpi_operation *operation = transfer->state[0] = take_operation(endpoint);
    if (!operation)
        return stc_out_of_memory();
    endpoint->next_tag = (endpoint->next_tag + 1) % endpoint->place.largest_tag;
    *operation = (stc_mpi_operation){
        .first_request = operation->first_request,
        .peer = transfer->peer,
        .sending = transfer->sending,
        .data = transfer->data,
        .own = {exchange->label, exchange->channel, transfer->bytes, endpoint->next_tag},
    };
    STC_TRY(post_label(endpoint, operation, OTHER_LABEL));
    STC_TRY(post_label(endpoint, operation, OWN_LABEL));
    return operation->sending ? post_piece(endpoint, operation) : STC_OK;
}

static stc_status check_labels(const stc_mpi_endpoint *endpoint,
                               const stc_mpi_operation *operation) {
    const envelope *sent = operation->sending ? &operation->own : &operation->other;
    const envelope *expected = operation->sending ? &operation->other : &operation->own;
    int sender = operation->sending ? endpoint->place.rank : operation->peer;
    int receiver = operation->sending ? operation->peer : endpoint->place.rank;
    if (sent->channel != expected->channel)
        return stc_fail(
            STC_FAILED,
            "two groups of ranks %d and %d have drawn the same MPI tag; make the groups "
            "in another order",
            sender, receiver);
    return stc_check_agreement(sender, &sent->label, sent->bytes, receiver, &expected->label,
                               expected->bytes);
}

static stc_status handle_completion(stc_mpi_endpoint *endpoint, int request) {
    if (request < endpoint->place.size)
        return stc_mpi_control_read(endpoint);
    stc_mpi_operation *operation = endpoint->operations[(request - endpoint->place.size) / PARTS];
    int part = request - operation->first_request;
    operation->unfinished_parts--;
    record_progress(endpoint);
    if (part == OTHER_LABEL)
        STC_TRY(check_labels(endpoint, operation));
    bool data_is_due = part == DATA || (part == OTHER_LABEL && !operation->sending);
    return data_is_due ? post_piece(endpoint, operation) : STC_OK;
}

// A poll may bring in messages that only the next one reports, so this stops after two empty ones.
// It has then also read the control message of any rank that failed before its data was taken.
static void advance(stc_mpi_endpoint *endpoint) {
    endpoint->last_poll = stc_clock_seconds();
    for (int empty = 0; empty < 2 && !atomic_load(&endpoint->failure);) {
        const int *ended = NULL;
        int count = 0;
        stc_status status = stc_mpi_check(endpoint->module->poll(&ended, &count));
        for (int index = 0; index < count && !status && !atomic_load(&endpoint->failure); index++)
            status = handle_completion(endpoint, ended[index]);
        stc_mpi_broadcast_failure(endpoint, status);
        empty = count ? 0 : empty + 1;
    }
}

// A transfer that is not complete, or NULL.
static const stc_transfer *find_pending(const stc_exchange *exchange) {
    for (int index = 0; index < exchange->count; index++)
        if (((const stc_mpi_operation *)exchange->transfers[index].state[0])->unfinished_parts)
            return &exchange->transfers[index];
    return NULL;
}

static void release_operations(stc_mpi_endpoint *endpoint, const stc_exchange *exchange) {
    for (int index = 0; index < exchange->count; index++) {
        stc_mpi_operation *operation = exchange->transfers[index].state[0];
        operation->next_unused = endpoint->unused;
        endpoint->unused = operation;
    }
}

// MPI has no wait with a deadline, so ranks poll. One that has waited a while, or whose processor
// another rank needs, naps for a small part of the time that nothing has moved.
static void pause_polling(stc_mpi_endpoint *endpoint, double quiet_seconds) {
    bool crowded = endpoint->place.neighbours > endpoint->place.processors;
    pthread_mutex_unlock(&endpoint->lock);
    if (quiet_seconds > (crowded ? 20e-6 : 20e-3))
        nanosleep(&(struct timespec){.tv_nsec = lround(fmin(quiet_seconds / 8, 1e-3) * 1e9)}, NULL);
    pthread_mutex_lock(&endpoint->lock);
}

static stc_status await(stc_mpi_endpoint *endpoint, const stc_exchange *exchange, double timeout) {
    record_progress(endpoint);
    for (double asked = endpoint->deadline.last_check;;) {
        advance(endpoint);
        STC_TRY(stc_status_copy(atomic_load(&endpoint->failure)));
        const stc_transfer *pending = find_pending(exchange);
        if (!pending)
            return STC_OK;

        double quiet = stc_deadline_elapsed(&endpoint->deadline);
        double now = endpoint->deadline.last_check;
        stc_heartbeat_publish_wait(&endpoint->heartbeat, exchange, pending,
                                   INFINITY); // whoever answers is alive
        if (quiet > timeout)
            return stc_fail_waiting(exchange, pending, timeout);
        if (now - asked > timeout / 4) {
            asked = now;
            STC_TRY(stc_mpi_control_ask(endpoint, pending->peer, timeout));
        }
        pause_polling(endpoint, quiet);
    }
}

// ---- The transport's calls ----

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    pthread_mutex_lock(&endpoint->lock);
    stc_status status = stc_status_copy(atomic_load(&endpoint->failure));
    for (int index = 0; !status && index < exchange->count; index++)
        status = start_operation(endpoint, exchange, &exchange->transfers[index]);
    record_progress(endpoint);
    pthread_mutex_unlock(&endpoint->lock);
    return status;
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    pthread_mutex_lock(&endpoint->lock);
    stc_status status = await(endpoint, exchange, timeout);
    if (!status) {
        release_operations(endpoint, exchange);
        stc_heartbeat_end_wait(&endpoint->heartbeat);
    }
    pthread_mutex_unlock(&endpoint->lock);
    return status;
}

static void fail(stc_transport *transport, stc_status cause) {
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    pthread_mutex_lock(&endpoint->lock);
    advance(endpoint); // another rank's cause may have come first
    stc_mpi_broadcast_failure(endpoint, cause);
    pthread_mutex_unlock(&endpoint->lock);
}

// Transfers move only inside MPI's calls, and this is the one call that a computing rank makes.
static stc_status failure(stc_transport *transport) {
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    if (pthread_mutex_trylock(&endpoint->lock) == 0) {
        if (stc_clock_seconds() - endpoint->last_poll > poll_interval)
            advance(endpoint);
        pthread_mutex_unlock(&endpoint->lock);
    }
    return atomic_load(&endpoint->failure);
}

// It also answers the questions that have come.
static void report(stc_transport *transport, const char *location, bool progressed) {
    stc_heartbeat_report(&((stc_mpi_endpoint *)transport)->heartbeat, location, progressed);
    failure(transport);
}

static void ask_everyone(stc_mpi_endpoint *endpoint, double timeout) {
    const stc_mpi_place *place = &endpoint->place;
    for (int rank = 0; rank < place->size && !atomic_load(&endpoint->failure); rank++)
        if (rank != place->rank)
            stc_status_free(stc_mpi_control_ask(endpoint, rank, timeout)); // it then never answers
    stc_deadline deadline = stc_deadline_start();
    for (int rank = 0; rank < place->size; rank++)
        while (!stc_mpi_control_answer(endpoint, rank) && !atomic_load(&endpoint->failure) &&
               stc_deadline_elapsed(&deadline) < query_seconds) {
            pause_polling(endpoint, deadline.last_check - deadline.last_progress);
            advance(endpoint);
        }
}

// MPI cannot tell a process that is gone from one that is stopped, or is outside the library.
static void query_health(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    static const stc_rank_health no_answer = {STC_RANK_SILENT, .awaited = -1};
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    pthread_mutex_lock(&endpoint->lock);
    ask_everyone(endpoint, timeout);
    for (int rank = 0; rank < transport->size && !atomic_load(&endpoint->failure); rank++) {
        const stc_rank_health *answer = stc_mpi_control_answer(endpoint, rank);
        out_health[rank] = answer ? *answer : no_answer;
    }
    out_health[transport->rank] = stc_heartbeat_read(&endpoint->heartbeat, timeout);
    pthread_mutex_unlock(&endpoint->lock);
}

stc_status stc_mpi_endpoint_create(const stc_mpi_module *module, stc_mpi_place place,
                                   stc_mpi_endpoint **out_endpoint) {
    stc_mpi_endpoint *endpoint = stc_allocate(1, sizeof *endpoint);
    if (!endpoint)
        return stc_out_of_memory();
    *endpoint = (stc_mpi_endpoint){
        .transport = {place.rank, place.size, start, wait_for, fail, .failure = failure,
                      .report = report, .query_health = query_health},
        .module = module,
        .place = place,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .deadline = stc_deadline_start(),
        .progressed_rank = place.rank,
    };
    stc_heartbeat_init(&endpoint->heartbeat);
    stc_status status = stc_mpi_control_open(endpoint);
    if (status)
        stc_mpi_endpoint_destroy(endpoint);
    else
        *out_endpoint = endpoint;
    return status;
}

void stc_mpi_endpoint_destroy(stc_mpi_endpoint *endpoint) {
    if (!endpoint)
        return;
    for (int index = 0; index < endpoint->operation_count; index++)
        stc_free(endpoint->operations[index]);
    stc_free(endpoint->operations);
    stc_free(endpoint->control);
    stc_status_free(atomic_load(&endpoint->failure));
    pthread_mutex_destroy(&endpoint->lock);
    stc_free(endpoint);
}

#include "collectives/local/transport.h"

#include "base/memory.h"
#include "base/status.h"
#include "collectives/local/ring_buffer.h"

#include <pthread.h>
#include <sched.h>

// A rank with a processor to itself polls for this long before it sleeps.
static const double spin_seconds = 200e-6;

typedef struct endpoint {
    stc_transport transport;
    stc_shared_segment segment;
    stc_rank_slot *slot;
    stc_heartbeat *heartbeat;
    double spin;
    _Atomic(stc_status) failure; // this process's copy of the shared segment's

    pthread_mutex_t lock; // guards the rings, and all the buffers that they know
    stc_ring_buffers *rings;
    _Atomic uint32_t seen_epoch; // the slot's event count, as of the last advance
} endpoint;

static stc_status known_failure(endpoint *self) {
    const stc_rank_slot *first = stc_shared_segment_failure(&self->segment);
    if (first && !atomic_load(&self->failure)) {
        stc_status none = STC_OK;
        stc_status copy = stc_fail(first->code, "%s", first->message);
        if (!atomic_compare_exchange_strong(&self->failure, &none, copy))
            stc_status_free(copy);
    }
    return atomic_load(&self->failure);
}

// ---- The caller holds the lock. ----

static void publish_failure(endpoint *self, stc_status cause) {
    stc_shared_segment_fail(&self->segment, self->transport.rank, cause);
    stc_status_free(cause);
}

static void record_progress(endpoint *self) {
    stc_heartbeat_record_progress(self->heartbeat);
}

// Tells whether anything has moved.
static bool advance(endpoint *self) {
    bool moved = false;
    atomic_store(&self->seen_epoch, stc_event_count_read(&self->slot->wakeup));
    if (!known_failure(self))
        publish_failure(self, stc_ring_buffers_advance(self->rings, &moved));
    if (moved)
        record_progress(self);
    return moved;
}

// A rank that a script has started is no child of the launcher, and would not die with it.
static stc_status sleep_until(endpoint *self, uint32_t seen, double deadline) {
    pthread_mutex_unlock(&self->lock);
    bool notified = stc_event_count_wait(&self->slot->wakeup, seen, self->spin, deadline);
    pthread_mutex_lock(&self->lock);
    return notified || stc_shared_segment_slot_owner(&self->segment, self->segment.size)
               ? STC_OK
               : stc_fail(STC_FAILED, "the launcher has died");
}

static stc_status await(endpoint *self, const stc_exchange *exchange, double timeout) {
    record_progress(self);
    for (stc_deadline deadline = stc_deadline_start();;) {
        if (advance(self))
            deadline = stc_deadline_start();
        STC_TRY(stc_status_copy(known_failure(self)));
        const stc_transfer *pending = stc_ring_buffers_pending(exchange);
        if (!pending)
            return STC_OK;

        // What it wrote before it exited may have come since the last check.
        if (atomic_load(&self->segment.slots[pending->peer].exited)) {
            if (advance(self) || known_failure(self))
                continue;
            return stc_fail(STC_FAILED, "rank %d has exited, and never came to %s", pending->peer,
                            exchange->label.text);
        }
        double due = 0;
        STC_TRY(stc_heartbeat_check_deadline(self->segment.heartbeats, &self->transport, exchange,
                                             pending, timeout, &deadline, &due));
        STC_TRY(sleep_until(self, atomic_load(&self->seen_epoch), due));
    }
}

// ---- The transport's calls ----

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    endpoint *self = (endpoint *)transport;
    pthread_mutex_lock(&self->lock);
    if (!known_failure(self))
        publish_failure(self, stc_ring_buffers_start(self->rings, exchange));
    record_progress(self);
    advance(self);
    pthread_mutex_unlock(&self->lock);
    return stc_status_copy(known_failure(self));
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    endpoint *self = (endpoint *)transport;
    pthread_mutex_lock(&self->lock);
    stc_status status = await(self, exchange, timeout);
    if (!status)
        stc_heartbeat_end_wait(self->heartbeat);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void fail(stc_transport *transport, stc_status cause) {
    endpoint *self = (endpoint *)transport;
    pthread_mutex_lock(&self->lock);
    publish_failure(self, cause);
    pthread_mutex_unlock(&self->lock);
}

// Transfers move only inside these calls, and this is the one that a computing rank makes.
static stc_status failure(stc_transport *transport) {
    endpoint *self = (endpoint *)transport;
    if (stc_event_count_read(&self->slot->wakeup) != atomic_load(&self->seen_epoch) &&
        pthread_mutex_trylock(&self->lock) == 0) {
        advance(self);
        pthread_mutex_unlock(&self->lock);
    }
    return known_failure(self);
}

static void report(stc_transport *transport, const char *location, bool progressed) {
    stc_heartbeat_report(((endpoint *)transport)->heartbeat, location, progressed);
}

static void query_health(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    const stc_shared_segment *segment = &((endpoint *)transport)->segment;
    for (int rank = 0; rank < segment->size; rank++) {
        out_health[rank] = stc_heartbeat_read(&segment->heartbeats[rank], timeout);
        if (atomic_load(&segment->slots[rank].exited))
            out_health[rank].state = STC_RANK_GONE;
    }
}

static bool has_processors(int count) {
    cpu_set_t sets[8];
    return sched_getaffinity(0, sizeof sets, sets) == 0 && CPU_COUNT_S(sizeof sets, sets) >= count;
}

static stc_status prepare(endpoint *self, const char *path, int rank) {
    STC_TRY(stc_shared_segment_join(path, rank, &self->segment));
    self->transport = (stc_transport){rank,
                                      self->segment.size,
                                      start,
                                      wait_for,
                                      fail,
                                      .failure = failure,
                                      .report = report,
                                      .query_health = query_health};
    self->slot = &self->segment.slots[rank];
    self->heartbeat = &self->segment.heartbeats[rank];
    self->spin = has_processors(self->segment.size) ? spin_seconds : 0;
    self->rings = stc_ring_buffers_create(&self->segment, rank);
    return self->rings ? STC_OK : stc_out_of_memory();
}

stc_status stc_local_open(const char *path, int rank, stc_transport **out_transport) {
    endpoint *self = stc_allocate(1, sizeof *self);
    if (!self)
        return stc_out_of_memory();
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stc_status status = prepare(self, path, rank);
    if (status)
        stc_local_close(&self->transport, false);
    else
        *out_transport = &self->transport;
    return status;
}

bool stc_local_is_complete(const stc_transport *transport) {
    const stc_rank_slot *slots = ((const endpoint *)transport)->segment.slots;
    for (int rank = 0; rank < transport->size; rank++)
        if (!atomic_load(&slots[rank].taken))
            return false;
    return true;
}

void stc_local_close(stc_transport *transport, bool orderly) {
    endpoint *self = (endpoint *)transport;
    if (orderly)
        atomic_store(&self->slot->left, true);
    stc_ring_buffers_destroy(self->rings);
    stc_shared_segment_close(&self->segment);
    stc_status_free(atomic_load(&self->failure));
    pthread_mutex_destroy(&self->lock);
    stc_free(self);
}

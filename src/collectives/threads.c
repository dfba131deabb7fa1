// The transport between threads. Starting a transfer only pairs it with its other side. The copy is
// made by whichever rank first waits for it: usually the receiver, which then has the data in its
// own cache, or else a rank that would have been idle.
//
// On a GPU that rank only queues the copy, and each side has an event:
//
//     each side's compute stream   start: record ──┐             ┌──▶ wait: await
//     the copier's side stream                     └▶ copy, record
#include "collectives/threads.h"

#include "base/memory.h"
#include "base/status.h"
#include "collectives/health/heartbeat.h"
#include "device/device.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

// The slots of a transfer's state. It is unpaired while it has no OTHER. PROGRESS is NULL, then
// `copying`, then `complete`. A rank looks at those two of its own transfers without the lock,
// since moving the lock between cores is most of what a small transfer costs.
enum { EXCHANGE, NEXT, OTHER, PROGRESS, EVENT };

static const char copying = 'c', complete = 'd';

// Between fields that different ranks write, or that one writes and all keep reading, so that they
// never share a cache line.
typedef char gap[STC_ALIGNMENT];

typedef struct endpoint {
    stc_transport transport;
    stc_thread_hub *hub;

    gap before_shared;
    void *unpaired; // a list of transfers, oldest first
    stc_event_count wakeup;
    gap after_shared;

    atomic_bool copying;

    // The exchanges on a GPU that have not been waited for, and the one thread that may touch them.
    void *open;
    _Atomic pthread_t owner;
    gap before_the_next;
} endpoint;

struct stc_thread_hub {
    _Atomic(stc_status) failure; // once it is set, no transfer is paired or claimed again
    stc_event_count copied;      // notified of each copy that ends after that
    double spin;
    stc_heartbeat *heartbeats; // by rank
    stc_thief *thieves;        // likewise

    gap before_lock;
    pthread_mutex_t lock; // guards pairing and claiming, and is never held during a copy
    gap after_lock;
    endpoint endpoints[];
};

static stc_status failure(stc_transport *transport) {
    return atomic_load(&((endpoint *)transport)->hub->failure);
}

static void *load_state(const stc_transfer *transfer, int slot) {
    return __atomic_load_n(&transfer->state[slot], __ATOMIC_ACQUIRE);
}

static void store_state(stc_transfer *transfer, int slot, const void *value) {
    __atomic_store_n(&transfer->state[slot], (void *)value, __ATOMIC_RELEASE);
}

static bool fits(const stc_transfer *other, int rank, const stc_transfer *own) {
    const stc_exchange *theirs = other->state[EXCHANGE];
    const stc_exchange *ours = own->state[EXCHANGE];
    return other->peer == rank && other->sending != own->sending &&
           theirs->channel == ours->channel;
}

static void pair(endpoint *self, stc_transfer *own) {
    endpoint *peer = &self->hub->endpoints[own->peer];
    void **link = &peer->unpaired;
    while (*link && !fits(*link, self->transport.rank, own))
        link = &((stc_transfer *)*link)->state[NEXT];
    stc_transfer *other = *link;
    if (other) {
        *link = other->state[NEXT];
        own->state[OTHER] = other;
        store_state(other, OTHER, own);
        stc_event_count_notify(&peer->wakeup);
        return;
    }
    for (link = &self->unpaired; *link;)
        link = &((stc_transfer *)*link)->state[NEXT];
    *link = own;
}

static void prepare(stc_exchange *exchange, stc_transfer *transfer) {
    memset(transfer->state, 0, sizeof transfer->state);
    transfer->state[EXCHANGE] = exchange;
    stc_device *device = exchange->device;
    if (device) {
        transfer->state[EVENT] = device->backend->accelerator->borrow(device);
        device->backend->accelerator->record(device, STC_STREAM_COMPUTE, transfer->state[EVENT]);
    }
}

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    endpoint *self = (endpoint *)transport;
    for (int i = 0; i < exchange->count; i++)
        prepare(exchange, &exchange->transfers[i]);
    if (exchange->device) {
        exchange->state[0] = self->open;
        self->open = exchange;
        atomic_store(&self->owner, pthread_self());
    }
    stc_heartbeat_record_progress(&self->hub->heartbeats[transport->rank]);
    pthread_mutex_lock(&self->hub->lock);
    stc_status cause = failure(transport);
    for (int i = 0; !cause && i < exchange->count; i++)
        pair(self, &exchange->transfers[i]);
    pthread_mutex_unlock(&self->hub->lock);
    return stc_status_copy(cause);
}

// The other side may be gone as soon as it is complete.
static void set_progress(stc_transfer *own, const char *progress) {
    store_state(own, PROGRESS, progress);
    store_state(own->state[OTHER], PROGRESS, progress);
}

// Finds a transfer that can be copied now, a receive if there is one. `out_pending` is any transfer
// that is not complete, and an unpaired one if there is one.
static stc_transfer *find_ready(stc_exchange *exchange, stc_transfer **out_pending) {
    stc_transfer *ready = NULL;
    for (int i = 0; i < exchange->count; i++) {
        stc_transfer *transfer = &exchange->transfers[i];
        const void *other = load_state(transfer, OTHER), *progress = load_state(transfer, PROGRESS);
        if (progress != &complete && (!*out_pending || !other))
            *out_pending = transfer;
        if (other && !progress && (!ready || ready->sending))
            ready = transfer;
    }
    return ready;
}

// Gives whether the copy is this rank's to make.
static bool claim(endpoint *self, stc_transfer *own) {
    pthread_mutex_lock(&self->hub->lock);
    bool claimed = !failure(&self->transport) && !load_state(own, PROGRESS);
    if (claimed) {
        set_progress(own, &copying);
        atomic_store_explicit(&self->copying, true, memory_order_relaxed);
    }
    pthread_mutex_unlock(&self->hub->lock);
    return claimed;
}

static stc_status check_pair(const stc_transfer *send, const stc_transfer *receive) {
    const stc_exchange *sent = send->state[EXCHANGE];
    const stc_exchange *expected = receive->state[EXCHANGE];
    STC_TRY(stc_check_agreement(receive->peer, &sent->label, send->bytes, send->peer,
                                &expected->label, receive->bytes));
    if (!sent->device && !expected->device)
        return STC_OK;
    if (sent->device && expected->device) {
        STC_REQUIRE(sent->device->gpu == expected->device->gpu,
                    "%s goes from GPU %d to GPU %d; record it on a group from stc_group_on_gpu",
                    sent->label.text, sent->device->gpu, expected->device->gpu);
        return STC_OK;
    }
    return stc_fail(STC_FAILED,
                    "the ranks disagree: in %s, rank %d is on a GPU and rank %d is not; give all "
                    "ranks one kind of device",
                    sent->label.text, sent->device ? receive->peer : send->peer,
                    sent->device ? send->peer : receive->peer);
}

static stc_stream stream_for(stc_collective collective) {
    if (collective == STC_POINT_TO_POINT)
        return STC_STREAM_PIPELINE;
    bool gathers = collective == STC_ALL_GATHER || collective == STC_BROADCAST;
    return gathers ? STC_STREAM_GATHER : STC_STREAM_REDUCE;
}

// Both events have been recorded, so the copy can wait for nothing that is queued after it.
static void queue_copy(const stc_exchange *own, const stc_transfer *send,
                       const stc_transfer *receive) {
    stc_device *device = own->device;
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_stream stream = stream_for(own->label.collective);
    accelerator->await(device, stream, send->state[EVENT]);
    accelerator->await(device, stream, receive->state[EVENT]);
    accelerator->copy(device, stream, receive->data, send->data, send->bytes);
    accelerator->record(device, stream, send->state[EVENT]);
    accelerator->record(device, stream, receive->state[EVENT]);
}

static void await_copies(endpoint *self, stc_exchange *exchange) {
    void **link = &self->open;
    while (*link != exchange)
        link = &((stc_exchange *)*link)->state[0];
    *link = exchange->state[0];
    stc_device *device = exchange->device;
    for (int i = 0; i < exchange->count; i++) {
        stc_event *event = exchange->transfers[i].state[EVENT];
        device->backend->accelerator->await(device, STC_STREAM_COMPUTE, event);
        device->backend->accelerator->give_back(device, event);
    }
}

static stc_status copy(endpoint *self, stc_transfer *own) {
    stc_thread_hub *hub = self->hub;
    const stc_transfer *send = own->sending ? own : own->state[OTHER];
    const stc_transfer *receive = own->sending ? own->state[OTHER] : own;
    const stc_exchange *exchange = own->state[EXCHANGE];
    stc_status status = check_pair(send, receive);
    if (!status) {
        if (send->bytes && exchange->device)
            queue_copy(exchange, send, receive);
        else if (send->bytes)
            memcpy(receive->data, send->data, (size_t)send->bytes);
        set_progress(own, &complete);
        stc_event_count_notify(&hub->endpoints[own->peer].wakeup);
    }
    atomic_store(&self->copying, false);
    if (failure(&self->transport))
        stc_event_count_notify(&hub->copied);
    return status;
}

static stc_status copy_all(stc_transport *transport, stc_exchange *exchange, double timeout) {
    endpoint *self = (endpoint *)transport;
    stc_heartbeat *heartbeats = self->hub->heartbeats;
    stc_thief *thief = &self->hub->thieves[transport->rank];
    stc_heartbeat_record_progress(&heartbeats[transport->rank]);
    for (stc_deadline deadline = stc_deadline_start();;) {
        uint32_t seen = stc_event_count_read(&self->wakeup);
        stc_transfer *pending = NULL;
        stc_transfer *ready = find_ready(exchange, &pending);
        if (failure(transport) || !pending)
            return stc_status_copy(failure(transport));
        if (ready) {
            if (claim(self, ready))
                STC_TRY(copy(self, ready));
            stc_heartbeat_record_progress(&heartbeats[transport->rank]);
            continue;
        }
        double due = 0;
        STC_TRY(stc_heartbeat_check_deadline(heartbeats, transport, exchange, pending, timeout,
                                             &deadline, &due));
        atomic_store_explicit(&thief->waiting, true, memory_order_relaxed);
        if (!stc_thief_steal(thief))
            stc_event_count_wait(&self->wakeup, seen, self->hub->spin, due);
    }
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    endpoint *self = (endpoint *)transport;
    stc_status status = copy_all(transport, exchange, timeout);
    atomic_store_explicit(&self->hub->thieves[transport->rank].waiting, false,
                          memory_order_relaxed);
    STC_TRY(status);
    stc_heartbeat_end_wait(&self->hub->heartbeats[transport->rank]);
    if (exchange->device)
        await_copies(self, exchange);
    return STC_OK;
}

static void fail(stc_transport *transport, stc_status cause) {
    endpoint *self = (endpoint *)transport;
    stc_thread_hub *hub = self->hub;
    stc_status none = STC_OK;
    pthread_mutex_lock(&hub->lock);
    if (!atomic_compare_exchange_strong(&hub->failure, &none, cause))
        stc_status_free(cause);
    pthread_mutex_unlock(&hub->lock);
    for (int rank = 0; rank < transport->size; rank++)
        stc_event_count_notify(&hub->endpoints[rank].wakeup);

    // No copy begins from now on, and one that has begun always ends.
    for (endpoint *each = hub->endpoints; each < hub->endpoints + transport->size; each++)
        for (uint32_t seen = stc_event_count_read(&hub->copied); atomic_load(&each->copying);
             seen = stc_event_count_read(&hub->copied))
            stc_event_count_wait(&hub->copied, seen, 0, INFINITY);

    // One may still be queued on another rank's stream. A device frees memory only once its own
    // streams are idle, so those must follow it.
    while (pthread_equal(atomic_load(&self->owner), pthread_self()) && self->open)
        await_copies(self, self->open);
}

static void report(stc_transport *transport, const char *location, bool progressed) {
    stc_heartbeat_report(&((endpoint *)transport)->hub->heartbeats[transport->rank], location,
                         progressed);
}

static void query_health(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    for (int rank = 0; rank < transport->size; rank++)
        out_health[rank] =
            stc_heartbeat_read(&((endpoint *)transport)->hub->heartbeats[rank], timeout);
}

stc_status stc_thread_hub_create(int ranks, double spin, stc_thread_hub **out_hub) {
    STC_REQUIRE(ranks >= 1, "a transport needs at least one rank, not %d", ranks);
    stc_thread_hub *hub = stc_allocate(1, sizeof *hub + (size_t)ranks * sizeof(endpoint));
    stc_heartbeat *heartbeats = stc_allocate(ranks, sizeof *heartbeats);
    stc_thief *thieves = stc_allocate(ranks, sizeof *thieves);
    if (!hub || !heartbeats || !thieves) {
        stc_free(thieves);
        stc_free(heartbeats);
        stc_free(hub);
        return stc_out_of_memory();
    }
    hub->heartbeats = heartbeats;
    hub->thieves = thieves;
    // It is held for less time than it takes to fall asleep.
    hub->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    hub->spin = spin;
    for (int rank = 0; rank < ranks; rank++) {
        hub->endpoints[rank].transport = (stc_transport){rank,
                                                         ranks,
                                                         start,
                                                         wait_for,
                                                         fail,
                                                         failure,
                                                         .carries_device_memory = true,
                                                         .report = report,
                                                         .query_health = query_health};
        stc_heartbeat_init(&heartbeats[rank]);
        thieves[rank].wakeup = &hub->endpoints[rank].wakeup;
        hub->endpoints[rank].hub = hub;
    }
    *out_hub = hub;
    return STC_OK;
}

void stc_thread_hub_destroy(stc_thread_hub *hub) {
    if (!hub)
        return;
    stc_status_free(atomic_load(&hub->failure));
    pthread_mutex_destroy(&hub->lock);
    stc_free(hub->thieves);
    stc_free(hub->heartbeats);
    stc_free(hub);
}

stc_transport *stc_thread_hub_end(stc_thread_hub *hub, int rank) {
    return &hub->endpoints[rank].transport;
}

stc_thief *stc_thread_hub_thieves(stc_thread_hub *hub) {
    return hub->thieves;
}

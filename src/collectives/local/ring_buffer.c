#include "collectives/local/ring_buffer.h"

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"

#include <string.h>

// Several pieces fit a ring, so that the two sides copy at the same time.
enum { PIECE_BYTES = STC_RING_BYTES / 4 };

// How many requests come before their sends depends on timing. With these at hand, a step that
// repeats another allocates nothing.
enum { PREALLOCATED_REQUESTS = 512 };

// It comes before each request or piece in a ring.
typedef struct header {
    enum { REQUEST, PIECE } kind;
    int bytes;            // that follow
    uint64_t transfer_id; // the receiver's number for the transfer
} header;

typedef struct envelope {
    uint64_t channel;
    stc_label label;
    int64_t bytes;
} envelope;

typedef struct request {
    struct request *next;
    uint64_t transfer_id;
    envelope envelope;
} request;

// What a transfer's state holds.
typedef struct __attribute__((may_alias)) transfer_state {
    const stc_exchange *exchange;
    stc_transfer *next;
    uint64_t transfer_id;
    int64_t moved_bytes;
    bool complete;
} transfer_state;

_Static_assert(sizeof(transfer_state) <= sizeof((stc_transfer){0}).state,
               "it fits a transfer's state");

// Each list has the oldest first.
typedef struct peer_state {
    stc_transfer *unmatched_sends; // sends
    request *unmatched_requests;   // its requests that have no send yet
    stc_transfer *write_queue;     // sends that were asked for, and receives that have yet to ask
    stc_transfer *open_receives;   // receives
} peer_state;

struct stc_ring_buffers {
    const stc_shared_segment *segment;
    int rank;
    uint64_t last_id;
    stc_heap heap; // of requests
    request *unused;
    peer_state ranks[];
};

static transfer_state *state_of(const stc_transfer *transfer) {
    return (transfer_state *)transfer->state;
}

static void append(stc_transfer **list, stc_transfer *transfer) {
    while (*list)
        list = &state_of(*list)->next;
    state_of(transfer)->next = NULL;
    *list = transfer;
}

static stc_transfer *take(stc_transfer **link) {
    stc_transfer *transfer = *link;
    *link = state_of(transfer)->next;
    return transfer;
}

// ---- Rings ----

static void copy_in(stc_ring ring, uint64_t at, const void *from, size_t bytes) {
    size_t offset = at % STC_RING_BYTES;
    size_t first = bytes < STC_RING_BYTES - offset ? bytes : STC_RING_BYTES - offset;
    memcpy(ring.bytes + offset, from, first);
    memcpy(ring.bytes, (const char *)from + first, bytes - first);
}

static void copy_out(stc_ring ring, uint64_t at, void *to, size_t bytes) {
    size_t offset = at % STC_RING_BYTES;
    size_t first = bytes < STC_RING_BYTES - offset ? bytes : STC_RING_BYTES - offset;
    memcpy(to, ring.bytes + offset, first);
    memcpy((char *)to + first, ring.bytes, bytes - first);
}

// Gives false if there is no room.
static bool write_record(const stc_ring_buffers *rings, int peer, header head, const void *body) {
    stc_ring ring = stc_shared_segment_ring(rings->segment, rings->rank, peer);
    uint64_t at = atomic_load(&ring.counts->written);
    uint64_t end = at + sizeof head + (size_t)head.bytes;
    if (end - atomic_load(&ring.counts->read) > STC_RING_BYTES)
        return false;
    copy_in(ring, at, &head, sizeof head);
    if (head.bytes)
        copy_in(ring, at + sizeof head, body, (size_t)head.bytes);
    atomic_store(&ring.counts->written, end);
    stc_event_count_notify(&rings->segment->slots[peer].wakeup);
    return true;
}

// ---- Matching ----

static stc_status preallocate_requests(stc_ring_buffers *rings) {
    request *fresh = STC_NEW(&rings->heap, request, PREALLOCATED_REQUESTS);
    if (!fresh)
        return stc_out_of_memory();
    for (int i = 1; i < PREALLOCATED_REQUESTS; i++)
        fresh[i - 1].next = &fresh[i];
    rings->unused = fresh;
    return STC_OK;
}

static stc_status match(stc_ring_buffers *rings, stc_transfer *send, request *incoming) {
    transfer_state *own = state_of(send);
    STC_TRY(stc_check_agreement(rings->rank, &own->exchange->label, send->bytes, send->peer,
                                &incoming->envelope.label, incoming->envelope.bytes));
    own->transfer_id = incoming->transfer_id;
    append(&rings->ranks[send->peer].write_queue, send);
    incoming->next = rings->unused;
    rings->unused = incoming;
    return STC_OK;
}

static stc_status start_send(stc_ring_buffers *rings, stc_transfer *send) {
    peer_state *other = &rings->ranks[send->peer];
    request **link = &other->unmatched_requests;
    while (*link && (*link)->envelope.channel != state_of(send)->exchange->channel)
        link = &(*link)->next;
    request *incoming = *link;
    if (!incoming) {
        append(&other->unmatched_sends, send);
        return STC_OK;
    }
    *link = incoming->next;
    return match(rings, send, incoming);
}

stc_status stc_ring_buffers_start(stc_ring_buffers *rings, stc_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++) {
        stc_transfer *transfer = &exchange->transfers[i];
        *state_of(transfer) =
            (transfer_state){.exchange = exchange, .transfer_id = ++rings->last_id};
        if (transfer->sending)
            STC_TRY(start_send(rings, transfer));
        else
            append(&rings->ranks[transfer->peer].write_queue, transfer);
    }
    return STC_OK;
}

// ---- Reading and writing ----

static stc_status read_request(stc_ring_buffers *rings, peer_state *other, stc_ring ring,
                               uint64_t at, header head) {
    if (!rings->unused)
        STC_TRY(preallocate_requests(rings));
    request *incoming = rings->unused;
    rings->unused = incoming->next;
    *incoming = (request){.transfer_id = head.transfer_id};
    copy_out(ring, at, &incoming->envelope, sizeof incoming->envelope);

    for (stc_transfer **link = &other->unmatched_sends; *link; link = &state_of(*link)->next)
        if (state_of(*link)->exchange->channel == incoming->envelope.channel)
            return match(rings, take(link), incoming);
    request **last = &other->unmatched_requests;
    while (*last)
        last = &(*last)->next;
    *last = incoming;
    return STC_OK;
}

static void read_piece(peer_state *other, stc_ring ring, uint64_t at, header head) {
    stc_transfer **link = &other->open_receives;
    while (state_of(*link)->transfer_id != head.transfer_id)
        link = &state_of(*link)->next;
    transfer_state *own = state_of(*link);
    if (head.bytes)
        copy_out(ring, at, (char *)(*link)->data + own->moved_bytes, (size_t)head.bytes);
    own->moved_bytes += head.bytes;
    own->complete = own->moved_bytes == (*link)->bytes;
    if (own->complete)
        take(link);
}

static stc_status read_from(stc_ring_buffers *rings, int peer, bool *moved) {
    stc_ring ring = stc_shared_segment_ring(rings->segment, peer, rings->rank);
    uint64_t at = atomic_load(&ring.counts->read);
    for (; at != atomic_load(&ring.counts->written); *moved = true) {
        header head;
        copy_out(ring, at, &head, sizeof head);
        at += sizeof head;
        if (head.kind == REQUEST)
            STC_TRY(read_request(rings, &rings->ranks[peer], ring, at, head));
        else
            read_piece(&rings->ranks[peer], ring, at, head);
        at += (size_t)head.bytes;
        atomic_store(&ring.counts->read, at);
        stc_event_count_notify(&rings->segment->slots[peer].wakeup);
    }
    return STC_OK;
}

// Writes a record for the first transfer of the write queue. Gives false if there is no room.
static bool write_next(stc_ring_buffers *rings, peer_state *other) {
    stc_transfer *transfer = other->write_queue;
    transfer_state *own = state_of(transfer);
    if (!transfer->sending) {
        envelope wanted = {own->exchange->channel, own->exchange->label, transfer->bytes};
        if (!write_record(rings, transfer->peer, (header){REQUEST, sizeof wanted, own->transfer_id},
                          &wanted))
            return false;
        append(&other->open_receives, take(&other->write_queue));
        return true;
    }
    int bytes = (int)stc_min(PIECE_BYTES, transfer->bytes - own->moved_bytes);
    if (!write_record(rings, transfer->peer, (header){PIECE, bytes, own->transfer_id},
                      bytes ? (char *)transfer->data + own->moved_bytes : NULL))
        return false;
    own->moved_bytes += bytes;
    own->complete = own->moved_bytes == transfer->bytes;
    if (own->complete)
        take(&other->write_queue);
    return true;
}

stc_status stc_ring_buffers_advance(stc_ring_buffers *rings, bool *out_moved) {
    *out_moved = false;
    for (int peer = 0; peer < rings->segment->size; peer++) {
        STC_TRY(read_from(rings, peer, out_moved));
        while (rings->ranks[peer].write_queue && write_next(rings, &rings->ranks[peer]))
            *out_moved = true;
    }
    return STC_OK;
}

const stc_transfer *stc_ring_buffers_pending(const stc_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++)
        if (!state_of(&exchange->transfers[i])->complete)
            return &exchange->transfers[i];
    return NULL;
}

stc_ring_buffers *stc_ring_buffers_create(const stc_shared_segment *segment, int rank) {
    stc_ring_buffers *rings =
        stc_allocate(1, sizeof *rings + (size_t)segment->size * sizeof(peer_state));
    if (!rings)
        return NULL;
    rings->segment = segment;
    rings->rank = rank;
    stc_status status = preallocate_requests(rings);
    if (!status)
        return rings;
    stc_status_free(status);
    stc_ring_buffers_destroy(rings);
    return NULL;
}

void stc_ring_buffers_destroy(stc_ring_buffers *rings) {
    if (!rings)
        return;
    stc_heap_clear(&rings->heap);
    stc_free(rings);
}

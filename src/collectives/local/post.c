#include "collectives/local/post.h"

#include "base/heap.h"
#include "base/integer.h"
#include "base/memory.h"

#include <string.h>

// Several pieces fit a ring, so that the two sides copy at the same time.
enum { PIECE_BYTES = STC_RING_BYTES / 4 };

// How many requests come before their sends depends on timing. With these in stock, a step that
// repeats another allocates nothing.
enum { STOCKED_REQUESTS = 512 };

// It comes before each request or piece in a ring.
typedef struct header {
    enum { REQUEST, PIECE } kind;
    int bytes;       // that follow
    uint64_t ticket; // the receiver's number for the transfer
} header;

typedef struct wish {
    uint64_t channel;
    stc_label label;
    int64_t bytes;
} wish;

typedef struct request {
    struct request *next;
    uint64_t ticket;
    wish wish;
} request;

// What a transfer's state holds.
typedef struct __attribute__((may_alias)) errand {
    const stc_exchange *exchange;
    stc_transfer *next;
    uint64_t ticket;
    int64_t moved_bytes;
    bool complete;
} errand;

_Static_assert(sizeof(errand) <= sizeof((stc_transfer){0}).state, "it fits a transfer's state");

// Each list has the oldest first.
typedef struct correspondent {
    stc_transfer *unasked; // sends
    request *unmet;        // its requests that have no send yet
    stc_transfer *outbox;  // sends that were asked for, and receives that have yet to ask
    stc_transfer *asked;   // receives
} correspondent;

struct stc_post {
    const stc_board *board;
    int rank;
    uint64_t tickets;
    stc_heap heap; // of requests
    request *unused;
    correspondent ranks[];
};

static errand *errand_of(const stc_transfer *transfer) {
    return (errand *)transfer->state;
}

static void append(stc_transfer **list, stc_transfer *transfer) {
    while (*list)
        list = &errand_of(*list)->next;
    errand_of(transfer)->next = NULL;
    *list = transfer;
}

static stc_transfer *take(stc_transfer **link) {
    stc_transfer *transfer = *link;
    *link = errand_of(transfer)->next;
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
static bool write_record(const stc_post *post, int peer, header head, const void *body) {
    stc_ring ring = stc_board_ring(post->board, post->rank, peer);
    uint64_t at = atomic_load(&ring.counts->written);
    uint64_t end = at + sizeof head + (size_t)head.bytes;
    if (end - atomic_load(&ring.counts->read) > STC_RING_BYTES)
        return false;
    copy_in(ring, at, &head, sizeof head);
    if (head.bytes)
        copy_in(ring, at + sizeof head, body, (size_t)head.bytes);
    atomic_store(&ring.counts->written, end);
    stc_event_count_notify(&post->board->seats[peer].bell);
    return true;
}

// ---- Matching ----

static stc_status stock_requests(stc_post *post) {
    request *stock = STC_NEW(&post->heap, request, STOCKED_REQUESTS);
    if (!stock)
        return stc_out_of_memory();
    for (int i = 1; i < STOCKED_REQUESTS; i++)
        stock[i - 1].next = &stock[i];
    post->unused = stock;
    return STC_OK;
}

static stc_status meet(stc_post *post, stc_transfer *send, request *asking) {
    errand *own = errand_of(send);
    STC_TRY(stc_check_agreement(post->rank, &own->exchange->label, send->bytes, send->peer,
                                &asking->wish.label, asking->wish.bytes));
    own->ticket = asking->ticket;
    append(&post->ranks[send->peer].outbox, send);
    asking->next = post->unused;
    post->unused = asking;
    return STC_OK;
}

static stc_status offer(stc_post *post, stc_transfer *send) {
    correspondent *other = &post->ranks[send->peer];
    request **link = &other->unmet;
    while (*link && (*link)->wish.channel != errand_of(send)->exchange->channel)
        link = &(*link)->next;
    request *asking = *link;
    if (!asking) {
        append(&other->unasked, send);
        return STC_OK;
    }
    *link = asking->next;
    return meet(post, send, asking);
}

stc_status stc_post_start(stc_post *post, stc_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++) {
        stc_transfer *transfer = &exchange->transfers[i];
        *errand_of(transfer) = (errand){.exchange = exchange, .ticket = ++post->tickets};
        if (transfer->sending)
            STC_TRY(offer(post, transfer));
        else
            append(&post->ranks[transfer->peer].outbox, transfer);
    }
    return STC_OK;
}

// ---- Reading and writing ----

static stc_status read_request(stc_post *post, correspondent *other, stc_ring ring, uint64_t at,
                               header head) {
    if (!post->unused)
        STC_TRY(stock_requests(post));
    request *asking = post->unused;
    post->unused = asking->next;
    *asking = (request){.ticket = head.ticket};
    copy_out(ring, at, &asking->wish, sizeof asking->wish);

    for (stc_transfer **link = &other->unasked; *link; link = &errand_of(*link)->next)
        if (errand_of(*link)->exchange->channel == asking->wish.channel)
            return meet(post, take(link), asking);
    request **last = &other->unmet;
    while (*last)
        last = &(*last)->next;
    *last = asking;
    return STC_OK;
}

static void read_piece(correspondent *other, stc_ring ring, uint64_t at, header head) {
    stc_transfer **link = &other->asked;
    while (errand_of(*link)->ticket != head.ticket)
        link = &errand_of(*link)->next;
    errand *own = errand_of(*link);
    if (head.bytes)
        copy_out(ring, at, (char *)(*link)->data + own->moved_bytes, (size_t)head.bytes);
    own->moved_bytes += head.bytes;
    own->complete = own->moved_bytes == (*link)->bytes;
    if (own->complete)
        take(link);
}

static stc_status read_from(stc_post *post, int peer, bool *moved) {
    stc_ring ring = stc_board_ring(post->board, peer, post->rank);
    uint64_t at = atomic_load(&ring.counts->read);
    for (; at != atomic_load(&ring.counts->written); *moved = true) {
        header head;
        copy_out(ring, at, &head, sizeof head);
        at += sizeof head;
        if (head.kind == REQUEST)
            STC_TRY(read_request(post, &post->ranks[peer], ring, at, head));
        else
            read_piece(&post->ranks[peer], ring, at, head);
        at += (size_t)head.bytes;
        atomic_store(&ring.counts->read, at);
        stc_event_count_notify(&post->board->seats[peer].bell);
    }
    return STC_OK;
}

// Writes a record for the first transfer of the outbox. Gives false if there is no room.
static bool write_next(stc_post *post, correspondent *other) {
    stc_transfer *transfer = other->outbox;
    errand *own = errand_of(transfer);
    if (!transfer->sending) {
        wish wanted = {own->exchange->channel, own->exchange->label, transfer->bytes};
        if (!write_record(post, transfer->peer, (header){REQUEST, sizeof wanted, own->ticket},
                          &wanted))
            return false;
        append(&other->asked, take(&other->outbox));
        return true;
    }
    int bytes = (int)stc_min(PIECE_BYTES, transfer->bytes - own->moved_bytes);
    if (!write_record(post, transfer->peer, (header){PIECE, bytes, own->ticket},
                      bytes ? (char *)transfer->data + own->moved_bytes : NULL))
        return false;
    own->moved_bytes += bytes;
    own->complete = own->moved_bytes == transfer->bytes;
    if (own->complete)
        take(&other->outbox);
    return true;
}

stc_status stc_post_advance(stc_post *post, bool *out_moved) {
    *out_moved = false;
    for (int peer = 0; peer < post->board->size; peer++) {
        STC_TRY(read_from(post, peer, out_moved));
        while (post->ranks[peer].outbox && write_next(post, &post->ranks[peer]))
            *out_moved = true;
    }
    return STC_OK;
}

const stc_transfer *stc_post_pending(const stc_exchange *exchange) {
    for (int i = 0; i < exchange->count; i++)
        if (!errand_of(&exchange->transfers[i])->complete)
            return &exchange->transfers[i];
    return NULL;
}

stc_post *stc_post_create(const stc_board *board, int rank) {
    stc_post *post = stc_allocate(1, sizeof *post + (size_t)board->size * sizeof(correspondent));
    if (!post)
        return NULL;
    post->board = board;
    post->rank = rank;
    stc_status status = stock_requests(post);
    if (!status)
        return post;
    stc_status_free(status);
    stc_post_destroy(post);
    return NULL;
}

void stc_post_destroy(stc_post *post) {
    if (!post)
        return;
    stc_heap_clear(&post->heap);
    stc_free(post);
}

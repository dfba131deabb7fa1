#include "collectives/threads.h"

#include <stagecoach/machine.h>

#include "base/bell.h"
#include "base/memory.h"
#include "base/status.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

typedef struct endpoint {
    stc_transport transport;
    stc_exchange *exchange;
    int rank;
    stc_request *unmatched; // this rank's requests whose other side has not come, oldest first
    stc_bell bell;
} endpoint;

struct stc_exchange {
    pthread_mutex_t lock; // guards the lists, and is never held during a copy
    _Atomic(stc_status) failure;
    double spin;
    int ranks;
    endpoint endpoints[];
};

// Takes the oldest request of the peer's that fits, or else leaves this one for the peer to find.
static stc_request *match(endpoint *self, stc_request *request) {
    stc_exchange *exchange = self->exchange;
    pthread_mutex_lock(&exchange->lock);
    stc_request **link = &exchange->endpoints[request->peer].unmatched;
    while (*link && ((*link)->peer != self->rank || (*link)->sending == request->sending))
        link = &(*link)->next;
    stc_request *other = *link;
    if (other) {
        *link = other->next;
    } else {
        for (link = &self->unmatched; *link;)
            link = &(*link)->next;
        *link = request;
    }
    pthread_mutex_unlock(&exchange->lock);
    return other;
}

static stc_status post(stc_transport *transport, stc_request *request) {
    endpoint *self = (endpoint *)transport;
    request->next = NULL;
    request->posted = stc_clock_seconds();
    atomic_store(&request->done, false);
    stc_request *other = match(self, request);
    if (!other)
        return STC_OK;

    const stc_request *send = request->sending ? request : other;
    const stc_request *receive = request->sending ? other : request;
    if (send->bytes != receive->bytes)
        return stc_fail(STC_FAILED,
                        "rank %d sends %" PRId64 " bytes where rank %d expects %" PRId64,
                        receive->peer, send->bytes, send->peer, receive->bytes);
    if (send->bytes)
        memcpy(receive->data, send->data, (size_t)send->bytes);
    request->completed = other->completed = stc_clock_seconds();
    atomic_store(&request->done, true);
    atomic_store(&other->done, true);
    stc_bell_ring(&self->exchange->endpoints[request->peer].bell);
    return STC_OK;
}

static stc_status failure(stc_transport *transport) {
    return atomic_load(&((endpoint *)transport)->exchange->failure);
}

static stc_status wait_for(stc_transport *transport, stc_request *request, double timeout) {
    endpoint *self = (endpoint *)transport;
    double deadline = stc_clock_seconds() + timeout;
    for (;;) {
        uint32_t seen = stc_bell_peek(&self->bell);
        if (failure(transport))
            return stc_status_copy(failure(transport));
        if (atomic_load(&request->done))
            return STC_OK;
        if (!stc_bell_wait(&self->bell, seen, self->exchange->spin, deadline))
            return stc_fail(STC_TIMED_OUT,
                            "waited %g s for rank %d to %s; if it is only slow, "
                            "raise the timeout",
                            timeout, request->peer, request->sending ? "receive" : "send");
    }
}

static void fail(stc_transport *transport, stc_status cause) {
    stc_exchange *exchange = ((endpoint *)transport)->exchange;
    stc_status none = STC_OK;
    if (!atomic_compare_exchange_strong(&exchange->failure, &none, cause))
        stc_status_free(cause);
    for (int rank = 0; rank < exchange->ranks; rank++)
        stc_bell_ring(&exchange->endpoints[rank].bell);
}

stc_status stc_exchange_create(int ranks, double spin, stc_exchange **out_exchange) {
    stc_exchange *exchange = stc_allocate(1, sizeof *exchange + (size_t)ranks * sizeof(endpoint));
    if (!exchange)
        return stc_out_of_memory();
    exchange->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    exchange->spin = spin;
    exchange->ranks = ranks;
    for (int rank = 0; rank < ranks; rank++) {
        endpoint *end = &exchange->endpoints[rank];
        end->transport = (stc_transport){post, wait_for, fail, failure};
        end->exchange = exchange;
        end->rank = rank;
    }
    *out_exchange = exchange;
    return STC_OK;
}

void stc_exchange_destroy(stc_exchange *exchange) {
    if (!exchange)
        return;
    stc_status_free(atomic_load(&exchange->failure));
    pthread_mutex_destroy(&exchange->lock);
    stc_free(exchange);
}

stc_transport *stc_exchange_transport(stc_exchange *exchange, int rank) {
    return &exchange->endpoints[rank].transport;
}

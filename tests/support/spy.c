#include "support/spy.h"

#include "collectives/group.h"

#include <stdlib.h>
#include <string.h>

static stc_transport *note(stc_transport *transport, const stc_exchange *exchange, bool waiting) {
    spy *s = (spy *)transport;
    spy_event event = {.waiting = waiting,
                       .label = exchange->label,
                       .from_hosts = pthread_equal(s->caller, pthread_self())};
    for (int i = 0; i < exchange->count; i++) {
        const stc_transfer *transfer = &exchange->transfers[i];
        int64_t bytes = transfer->sending ? transfer->bytes : 0;
        event.sent_bytes += bytes;
        event.peers |= transfer->peer < 64 ? UINT64_C(1) << transfer->peer : 0;
        if (s->node_size && transfer->peer / s->node_size != transport->rank / s->node_size)
            event.network_bytes += bytes;
    }
    if (s->count < SPY_EVENTS)
        s->events[s->count++] = event;
    return s->inner;
}

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    stc_transport *inner = note(transport, exchange, false);
    return inner->start(inner, exchange);
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    stc_transport *inner = note(transport, exchange, true);
    return inner->wait(inner, exchange, timeout);
}

static void fail(stc_transport *transport, stc_status cause) {
    stc_transport *inner = ((spy *)transport)->inner;
    inner->fail(inner, cause);
}

static stc_status failure(stc_transport *transport) {
    stc_transport *inner = ((spy *)transport)->inner;
    return inner->failure(inner);
}

static void report(stc_transport *transport, const char *location, bool progressed) {
    stc_transport *inner = ((spy *)transport)->inner;
    inner->report(inner, location, progressed);
}

static void query_health(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    stc_transport *inner = ((spy *)transport)->inner;
    inner->query_health(inner, timeout, out_health);
}

int spy_count(const spy *s, stc_collective collective, const char *words) {
    int count = 0;
    for (const spy_event *event = s->events; event < s->events + s->count; event++)
        count += !event->waiting && event->label.collective == collective &&
                 strstr(event->label.text, words);
    return count;
}

typedef struct mission {
    spied_main *rank_main;
    void *context;
    int node_size;
} mission;

static stc_status run_rank(stc_group *world, void *context) {
    const mission *m = context;
    spy *s = calloc(1, sizeof *s);
    if (!s)
        abort();
    s->transport = (stc_transport){world->rank,
                                   world->size,
                                   start,
                                   wait_for,
                                   fail,
                                   .failure = failure,
                                   .report = report,
                                   .query_health = query_health};
    s->inner = world->transport;
    s->caller = pthread_self();
    s->node_size = m->node_size;
    stc_group *spied = NULL;
    stc_status status = stc_group_create(&s->transport, world->timeout, &spied);
    if (!status && m->node_size)
        spied->local_rank = world->rank % m->node_size;
    if (!status)
        status = m->rank_main(spied, s, m->context);
    stc_group_destroy(spied);
    free(s);
    return status;
}

stc_status run_spied_ranks(int ranks, spied_main *rank_main, void *context) {
    return run_spied_nodes(ranks, 0, rank_main, context);
}

stc_status run_spied_nodes(int ranks, int node_size, spied_main *rank_main, void *context) {
    return stc_run_ranks(ranks, 60, run_rank, &(mission){rank_main, context, node_size});
}

// A user's function on several threads, each a rank.
#include "collectives/group.h"

#include <stagecoach/machine.h>

#include "base/memory.h"
#include "base/status.h"
#include "base/threads/event_count.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

typedef struct rank_threads rank_threads;

typedef struct rank_thread {
    rank_threads *all;
    stc_group *world;
    pthread_t thread;
    atomic_bool returned;
} rank_thread;

struct rank_threads {
    stc_rank_main *rank_main;
    void *context;
    stc_thread_hub *hub;
    stc_event_count changed;
    atomic_int users; // the threads and the caller; the last to leave frees this
    int size;
    rank_thread threads[];
};

static void release(rank_threads *t) {
    if (atomic_fetch_sub(&t->users, 1) > 1)
        return;
    for (int rank = 0; rank < t->size; rank++)
        stc_group_destroy(t->threads[rank].world);
    stc_thread_hub_destroy(t->hub);
    stc_free(t);
}

static void *run_rank(void *argument) {
    rank_thread *self = argument;
    rank_threads *t = self->all;
    stc_group_fail(self->world, t->rank_main(self->world, t->context));
    atomic_store(&self->returned, true);
    stc_event_count_notify(&t->changed);
    release(t);
    return NULL;
}

// Returns how many threads it has started. A failure goes to the transport.
static int start_threads(rank_threads *t) {
    for (int rank = 0; rank < t->size; rank++) {
        atomic_fetch_add(&t->users, 1);
        int error = pthread_create(&t->threads[rank].thread, NULL, run_rank, &t->threads[rank]);
        if (error) {
            atomic_fetch_sub(&t->users, 1);
            stc_group_fail(t->threads[rank].world,
                           stc_fail(STC_FAILED, "cannot start its thread (%s); use fewer ranks",
                                    strerror(error)));
            return rank;
        }
    }
    return t->size;
}

static stc_status run(rank_threads *t, double timeout) {
    STC_TRY(stc_thread_hub_create(t->size, 0, &t->hub));
    for (int rank = 0; rank < t->size; rank++) {
        t->threads[rank].all = t;
        STC_TRY(
            stc_group_create(stc_thread_hub_end(t->hub, rank), timeout, &t->threads[rank].world));
    }
    int started = start_threads(t);

    stc_transport *transport = stc_thread_hub_end(t->hub, 0);
    double deadline = INFINITY;
    for (int waiting = started; waiting > 0;) {
        uint32_t seen = stc_event_count_read(&t->changed);
        waiting = 0;
        for (int rank = 0; rank < started; rank++)
            waiting += !atomic_load(&t->threads[rank].returned);
        if (transport->failure(transport) && isinf(deadline))
            deadline = stc_clock_seconds() + t->threads[0].world->timeout;
        if (waiting && !stc_event_count_wait(&t->changed, seen, 0, deadline))
            break;
    }
    for (int rank = 0; rank < started; rank++) {
        if (atomic_load(&t->threads[rank].returned))
            pthread_join(t->threads[rank].thread, NULL);
        else
            pthread_detach(t->threads[rank].thread);
    }
    return stc_status_copy(transport->failure(transport));
}

stc_status stc_run_ranks(int ranks, double timeout, stc_rank_main *rank_main, void *context) {
    STC_REQUIRE(ranks >= 1, "there must be at least one rank, not %d", ranks);
    rank_threads *t = stc_allocate(1, sizeof *t + (size_t)ranks * sizeof(rank_thread));
    if (!t)
        return stc_out_of_memory();
    t->rank_main = rank_main;
    t->context = context;
    t->size = ranks;
    atomic_store(&t->users, 1);
    stc_status status = run(t, timeout);
    release(t);
    return status;
}

#include "collectives/local/transport.h"

#include "base/memory.h"
#include "base/status.h"
#include "collectives/local/post.h"

#include <pthread.h>
#include <sched.h>

// A rank with a processor to itself polls for this long before it sleeps.
static const double spin_seconds = 200e-6;

typedef struct end {
    stc_transport transport;
    stc_board board;
    stc_board_seat *seat;
    stc_beacon *beacon;
    double spin;
    _Atomic(stc_status) failure; // this process's copy of the board's

    pthread_mutex_t lock; // guards the post, and all the buffers that it knows
    stc_post *post;
    _Atomic uint32_t heard; // the seat's bell, as of the last advance
} end;

static stc_status known_failure(end *self) {
    const stc_board_seat *first = stc_board_failure(&self->board);
    if (first && !atomic_load(&self->failure)) {
        stc_status none = STC_OK;
        stc_status copy = stc_fail(first->code, "%s", first->message);
        if (!atomic_compare_exchange_strong(&self->failure, &none, copy))
            stc_status_free(copy);
    }
    return atomic_load(&self->failure);
}

// ---- The caller holds the lock. ----

static void announce(end *self, stc_status cause) {
    stc_board_fail(&self->board, self->transport.rank, cause);
    stc_status_free(cause);
}

static void note_work(end *self) {
    stc_beacon_note_work(self->beacon);
}

// Tells whether anything has moved.
static bool advance(end *self) {
    bool moved = false;
    atomic_store(&self->heard, stc_event_count_read(&self->seat->bell));
    if (!known_failure(self))
        announce(self, stc_post_advance(self->post, &moved));
    if (moved)
        note_work(self);
    return moved;
}

// A rank that a script has started is no child of the launcher, and would not die with it.
static stc_status sleep_until(end *self, uint32_t seen, double deadline) {
    pthread_mutex_unlock(&self->lock);
    bool rung = stc_event_count_wait(&self->seat->bell, seen, self->spin, deadline);
    pthread_mutex_lock(&self->lock);
    return rung || stc_board_occupant(&self->board, self->board.size)
               ? STC_OK
               : stc_fail(STC_FAILED, "the launcher has died");
}

static stc_status await(end *self, const stc_exchange *exchange, double timeout) {
    note_work(self);
    for (stc_patience patience = stc_patience_begin();;) {
        if (advance(self))
            patience = stc_patience_begin();
        STC_TRY(stc_status_copy(known_failure(self)));
        const stc_transfer *pending = stc_post_pending(exchange);
        if (!pending)
            return STC_OK;

        // What it wrote before it exited may have come since the last look.
        if (atomic_load(&self->board.seats[pending->peer].exited)) {
            if (advance(self) || known_failure(self))
                continue;
            return stc_fail(STC_FAILED, "rank %d has exited, and never came to %s", pending->peer,
                            exchange->label.text);
        }
        double due = 0;
        STC_TRY(stc_beacons_look(self->board.beacons, &self->transport, exchange, pending, timeout,
                                 &patience, &due));
        STC_TRY(sleep_until(self, atomic_load(&self->heard), due));
    }
}

// ---- The transport's calls ----

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    end *self = (end *)transport;
    pthread_mutex_lock(&self->lock);
    if (!known_failure(self))
        announce(self, stc_post_start(self->post, exchange));
    note_work(self);
    advance(self);
    pthread_mutex_unlock(&self->lock);
    return stc_status_copy(known_failure(self));
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    end *self = (end *)transport;
    pthread_mutex_lock(&self->lock);
    stc_status status = await(self, exchange, timeout);
    if (!status)
        stc_beacon_end_wait(self->beacon);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void fail(stc_transport *transport, stc_status cause) {
    end *self = (end *)transport;
    pthread_mutex_lock(&self->lock);
    announce(self, cause);
    pthread_mutex_unlock(&self->lock);
}

// Transfers move only inside these calls, and this is the one that a computing rank makes.
static stc_status failure(stc_transport *transport) {
    end *self = (end *)transport;
    if (stc_event_count_read(&self->seat->bell) != atomic_load(&self->heard) &&
        pthread_mutex_trylock(&self->lock) == 0) {
        advance(self);
        pthread_mutex_unlock(&self->lock);
    }
    return known_failure(self);
}

static void report(stc_transport *transport, const char *whereabouts, bool progressed) {
    stc_beacon_report(((end *)transport)->beacon, whereabouts, progressed);
}

static void survey(stc_transport *transport, double timeout, stc_standing *out_standings) {
    const stc_board *board = &((end *)transport)->board;
    for (int rank = 0; rank < board->size; rank++) {
        out_standings[rank] = stc_beacon_read(&board->beacons[rank], timeout);
        if (atomic_load(&board->seats[rank].exited))
            out_standings[rank].state = STC_RANK_GONE;
    }
}

static bool has_processors(int count) {
    cpu_set_t sets[8];
    return sched_getaffinity(0, sizeof sets, sets) == 0 && CPU_COUNT_S(sizeof sets, sets) >= count;
}

static stc_status prepare(end *self, const char *path, int rank) {
    STC_TRY(stc_board_join(path, rank, &self->board));
    self->transport = (stc_transport){rank,
                                      self->board.size,
                                      start,
                                      wait_for,
                                      fail,
                                      .failure = failure,
                                      .report = report,
                                      .survey = survey};
    self->seat = &self->board.seats[rank];
    self->beacon = &self->board.beacons[rank];
    self->spin = has_processors(self->board.size) ? spin_seconds : 0;
    self->post = stc_post_create(&self->board, rank);
    return self->post ? STC_OK : stc_out_of_memory();
}

stc_status stc_local_open(const char *path, int rank, stc_transport **out_transport) {
    end *self = stc_allocate(1, sizeof *self);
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
    const stc_board_seat *seats = ((const end *)transport)->board.seats;
    for (int rank = 0; rank < transport->size; rank++)
        if (!atomic_load(&seats[rank].taken))
            return false;
    return true;
}

void stc_local_close(stc_transport *transport, bool orderly) {
    end *self = (end *)transport;
    if (orderly)
        atomic_store(&self->seat->left, true);
    stc_post_destroy(self->post);
    stc_board_close(&self->board);
    stc_status_free(atomic_load(&self->failure));
    pthread_mutex_destroy(&self->lock);
    stc_free(self);
}

#include "train/crew.h"

#include "base/bell.h"
#include "base/memory.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

// Waking a thread costs tens of microseconds, so a thread with a core to itself polls for a little
// longer than that first. Threads that share cores never poll.
static const double spin_seconds = 200e-6;

// How long ranks get to notice a failure before they count as stuck.
static const double grace_seconds = 0.25;

typedef struct member {
    stc_crew *crew;
    pthread_t thread;
    stc_executor executor;
    _Atomic uint64_t orders_done;
    bool abandoned;
} member;

struct stc_crew {
    stc_crew_options options;
    double spin;
    stc_thread_hub *hub;
    stc_status failure; // the first cause, and what the watch has added to it

    stc_work *work;
    void *context;
    const stc_job *job;
    _Atomic uint64_t orders;
    atomic_bool dismissed;
    stc_bell ordered;
    stc_bell finished;

    atomic_int users; // the threads and the caller; the last to leave frees the crew
    void (*clean_up)(void *context);
    void *clean_up_context;

    int started;
    member members[];
};

static void leave(stc_crew *crew) {
    if (atomic_fetch_sub(&crew->users, 1) > 1)
        return;
    for (int rank = 0; rank < crew->started; rank++) {
        stc_executor *executor = &crew->members[rank].executor;
        if (executor->device) {
            stc_executor_release(executor);
            executor->device->backend->close(executor->device);
        }
    }
    stc_thread_hub_destroy(crew->hub);
    stc_status_free(crew->failure);
    crew->clean_up(crew->clean_up_context);
    stc_free(crew);
}

static void bind_worker(void *context, int worker) {
    const member *self = context;
    const stc_crew_options *options = &self->crew->options;
    stc_topology_bind(options->topology, self->executor.rank * options->threads + worker);
}

static stc_status open_device(stc_executor *executor, void *context) {
    stc_crew *crew = context;
    member *self = &crew->members[executor->rank];
    stc_pool_options threads = {crew->options.threads, crew->spin, bind_worker, self};
    stc_status status = crew->options.backend->open(&threads, &executor->device);
    bind_worker(self, 0);
    return status;
}

static void *serve(void *argument) {
    member *self = argument;
    stc_crew *crew = self->crew;
    stc_executor *executor = &self->executor;
    for (uint64_t done = 0;;) {
        uint32_t seen = stc_bell_peek(&crew->ordered);
        if (atomic_load(&crew->dismissed))
            break;
        if (atomic_load(&crew->orders) == done) {
            stc_bell_wait(&crew->ordered, seen, 0, INFINITY); // idle, so nobody is kept waiting
            continue;
        }
        stc_status status = crew->work(executor, crew->context);
        if (status)
            executor->transport->fail(executor->transport,
                                      stc_status_wrap(status, "rank %d", executor->rank));
        atomic_store(&self->orders_done, ++done);
        stc_bell_ring(&crew->finished);
    }
    leave(crew);
    return NULL;
}

static bool is_busy(const member *m) {
    return atomic_load(&m->orders_done) != atomic_load(&m->crew->orders);
}

// Waits until no rank is busy. Returns false once none has made progress for `patience` seconds.
// Silence is counted in slices, so that time in which the whole process was stopped is only one.
static bool watch(stc_crew *crew, double patience) {
    enum { SLICES = 16 };
    uint64_t last_progress = 0;
    for (int silent = 0;;) {
        uint32_t seen = stc_bell_peek(&crew->finished);
        uint64_t progress = 0;
        bool busy = false;
        for (int rank = 0; rank < crew->started; rank++) {
            progress += atomic_load(&crew->members[rank].executor.progress);
            busy |= is_busy(&crew->members[rank]);
        }
        silent = progress == last_progress ? silent : 0;
        last_progress = progress;
        if (!busy || silent == SLICES)
            return !busy;
        silent += !stc_bell_wait(&crew->finished, seen, 0, stc_clock_seconds() + patience / SLICES);
    }
}

// Tells the ranks that can still hear to stop, and gives up on the others.
static void abandon_silent_ranks(stc_crew *crew) {
    stc_transport *transport = crew->members[0].executor.transport;
    transport->fail(transport, stc_fail(STC_TIMED_OUT,
                                        "no rank has made progress for %g s; if the "
                                        "work is only slow, raise the timeout",
                                        crew->options.timeout));
    watch(crew, grace_seconds);
    crew->failure = stc_status_copy(transport->failure(transport));
    for (int rank = 0; rank < crew->started; rank++) {
        member *m = &crew->members[rank];
        m->abandoned = is_busy(m);
        if (!m->abandoned)
            continue;
        const stc_instruction *at = atomic_load(&m->executor.current);
        stc_status told = crew->failure;
        crew->failure = stc_fail(
            stc_status_code(told), "%s. Rank %d is stuck in %s, and was abandoned",
            stc_status_message(told), rank,
            at && crew->job ? stc_instruction_whereabouts(at, crew->job).text : "its set-up");
        stc_status_free(told);
    }
}

stc_status stc_crew_work(stc_crew *crew, stc_work *work, void *context) {
    STC_TRY(stc_crew_status(crew));
    crew->work = work;
    crew->context = context;
    atomic_fetch_add(&crew->orders, 1);
    stc_bell_ring(&crew->ordered);
    stc_transport *transport = crew->members[0].executor.transport;
    if (watch(crew, crew->options.timeout))
        crew->failure = stc_status_copy(transport->failure(transport));
    else
        abandon_silent_ranks(crew);
    return stc_crew_status(crew);
}

static stc_status run_job(stc_executor *executor, void *job) {
    return stc_executor_run(executor, job);
}

stc_status stc_crew_run(stc_crew *crew, const stc_job *job) {
    crew->job = job;
    return stc_crew_work(crew, run_job, (void *)job);
}

stc_status stc_crew_status(const stc_crew *crew) {
    return stc_status_copy(crew->failure);
}

const stc_executor *stc_crew_executor(const stc_crew *crew, int rank) {
    return &crew->members[rank].executor;
}

stc_status stc_crew_start(const stc_crew_options *options, stc_crew **out_crew) {
    stc_crew *crew = stc_allocate(1, sizeof *crew + (size_t)options->ranks * sizeof(member));
    if (!crew)
        return stc_out_of_memory();
    *out_crew = crew;
    int threads = options->ranks * options->threads;
    crew->options = *options;
    crew->spin = threads <= stc_topology_machine(options->topology).cores ? spin_seconds : 0;
    atomic_store(&crew->users, 1);
    STC_TRY(stc_topology_share(options->topology, threads));
    STC_TRY(stc_thread_hub_create(options->ranks, crew->spin, &crew->hub));

    for (; crew->started < options->ranks; crew->started++) {
        member *m = &crew->members[crew->started];
        m->crew = crew;
        m->executor.rank = crew->started;
        m->executor.transport = stc_thread_hub_end(crew->hub, crew->started);
        m->executor.timeout = INFINITY; // the watch can tell a silent peer from a busy one
        int error = pthread_create(&m->thread, NULL, serve, m);
        if (error)
            return stc_fail(STC_FAILED, "cannot start a thread for rank %d (%s); use fewer ranks",
                            crew->started, strerror(error));
        atomic_fetch_add(&crew->users, 1);
    }
    return stc_crew_work(crew, open_device, crew);
}

void stc_crew_dismiss(stc_crew *crew, void (*clean_up)(void *context), void *context) {
    crew->clean_up = clean_up;
    crew->clean_up_context = context;
    atomic_store(&crew->dismissed, true);
    stc_bell_ring(&crew->ordered);
    for (int rank = 0; rank < crew->started; rank++) {
        if (crew->members[rank].abandoned)
            pthread_detach(crew->members[rank].thread);
        else
            pthread_join(crew->members[rank].thread, NULL);
    }
    leave(crew);
}

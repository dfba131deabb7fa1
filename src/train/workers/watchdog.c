// The caller's thread keeps watch while the ranks work. It catches a rank that is stuck even if
// nobody is waiting for it, and tells other processes that a rank is only busy, and where.
#include "train/workers/worker.h"

#include "base/status.h"
#include "collectives/health/timeout_report.h"

#include <math.h>
#include <stdio.h>

// How long ranks get to notice a failure before they count as stuck. One that is only waiting needs
// no more than a turn on a processor, so it gets far longer.
static const double grace_seconds = 0.25;
static const double waking_seconds = 10;

// How often the watch looks up, at the least.
static const double glance_seconds = 0.25;

static stc_transport *transport_of(const stc_workers *workers) {
    return workers->members[0].executor.world->transport;
}

static bool is_busy(const stc_worker *m) {
    return atomic_load(&m->orders_done) != atomic_load(&m->workers->orders);
}

// Empty outside a plan.
static stc_position locate(const stc_worker *m) {
    const stc_instruction *at = atomic_load(&m->executor.current);
    if (atomic_load(&m->executor.in_callback))
        return (stc_position){"in the source of its weights"};
    if (stc_clock_seconds() - atomic_load(&m->last_wait_for_gpu) < glance_seconds)
        return (stc_position){"in a wait for its GPU"};
    return at && m->workers->invocation ? stc_instruction_position(at, m->workers->invocation)
                                        : (stc_position){""};
}

// A transport times its own exchanges and names the peer, so it gets the first word.
stc_status stc_watchdog_check_device(void *member, double waited_seconds) {
    stc_worker *self = member;
    double patience = 2 * self->workers->options.timeout;
    atomic_store(&self->last_wait_for_gpu, stc_clock_seconds());
    STC_TRY(stc_executor_failure(&self->executor));
    STC_TRY(stc_group_poll(self->executor.world));
    if (waited_seconds <= patience)
        return STC_OK;
    return stc_fail(
        STC_TIMED_OUT,
        "the GPU has not finished after %g s; if the work is only slow, raise the timeout",
        patience);
}

// Outside the user's code, a rank of a world may be waiting for another process, which its
// transport times. On a GPU it waits only between instructions.
static bool may_be_waiting(const stc_workers *workers) {
    const stc_executor *executor = &workers->members[0].executor;
    const stc_instruction *at = atomic_load(&executor->current);
    if (workers->hub || atomic_load(&executor->in_callback))
        return false;
    return !at || (at->opcode != STC_DO_RUN && !workers->gpu_world);
}

static void report(const stc_workers *workers, const char *whereabouts, bool progressed) {
    stc_transport *transport = transport_of(workers);
    if (!workers->hub && transport->report)
        transport->report(transport, whereabouts, progressed);
}

// A rank can be blocked in the driver, behind an exchange with one that has failed. Failing its own
// end aborts that exchange.
static void pass_on_failure(const stc_workers *workers) {
    stc_transport *transport = workers->gpu_world ? workers->gpu_world->transport : NULL;
    if (transport && transport->failure(transport))
        transport->fail(transport, stc_status_copy(transport->failure(transport)));
}

static uint64_t progress_of(const stc_workers *workers) {
    uint64_t progress = 0;
    for (int index = 0; index < workers->started; index++)
        progress += atomic_load(&workers->members[index].executor.progress);
    return progress;
}

// Waits until no rank is busy. Returns false once none has made progress for `patience` seconds.
// Silence is counted in slices, so that time in which the whole process was stopped is only one.
static bool watch(stc_workers *workers, double patience) {
    const stc_group *world = workers->options.world;
    double slice = fmin(fmin(patience, world ? world->timeout : INFINITY) / 16, glance_seconds);
    uint64_t last_progress = progress_of(workers);
    int first_busy = 0;
    for (int64_t silent = 0; (double)silent * slice < patience;) {
        uint32_t seen = stc_event_count_read(&workers->finished);
        while (first_busy < workers->started && !is_busy(&workers->members[first_busy]))
            first_busy++;
        if (first_busy == workers->started)
            return true;
        if (stc_event_count_wait(&workers->finished, seen, 0, stc_clock_seconds() + slice)) {
            silent = 0;
            continue;
        }
        uint64_t progress = progress_of(workers);
        silent = progress == last_progress && !may_be_waiting(workers) ? silent + 1 : 0;
        report(workers, locate(&workers->members[0]).text, progress != last_progress);
        last_progress = progress;
        pass_on_failure(workers);
    }
    return false;
}

static stc_status blame_own_rank(const stc_workers *workers) {
    stc_position where = locate(&workers->members[0]);
    stc_status error = stc_fail(
        STC_TIMED_OUT,
        "rank %d has made no progress for %g s%s%s%s; if the work is only slow, raise the timeout",
        workers->first_rank, workers->options.timeout, where.text[0] ? " (" : "", where.text,
        where.text[0] ? ")" : "");
    return stc_timeout_explain(transport_of(workers), workers->options.timeout, error);
}

// The transport knows who is waiting for whom, and the crew knows the rest.
static stc_status blame_threads(const stc_workers *workers) {
    double timeout = workers->options.timeout;
    stc_timeout_report census = stc_timeout_report_collect(transport_of(workers), timeout);
    for (int rank = 0; census.ranks && rank < census.size; rank++) {
        const stc_worker *m = &workers->members[rank];
        stc_rank_health *standing = &census.ranks[rank];
        snprintf(standing->location, sizeof standing->location, "%s", locate(m).text);
        standing->quiet_seconds = timeout;
        if (standing->state != STC_RANK_WAITING)
            standing->state = is_busy(m) ? STC_RANK_SILENT : STC_RANK_DONE;
    }
    return stc_timeout_report_append(
        census, -1,
        stc_fail(STC_TIMED_OUT,
                 "no rank has made progress for %g s; if the work is only slow, raise the timeout",
                 timeout));
}

static bool is_in_users_code(const stc_worker *m) {
    const stc_instruction *at = atomic_load(&m->executor.current);
    return atomic_load(&m->executor.in_callback) || (at && at->opcode == STC_DO_RUN);
}

static void let_ranks_stop(stc_workers *workers) {
    double deadline = stc_clock_seconds() + waking_seconds;
    for (bool waking = true; waking && !watch(workers, grace_seconds);) {
        waking = false;
        for (int index = 0;
             workers->hub && stc_clock_seconds() < deadline && index < workers->started; index++) {
            const stc_worker *m = &workers->members[index];
            waking |= is_busy(m) && !is_in_users_code(m);
        }
    }
}

static stc_status abandon_silent_ranks(stc_workers *workers) {
    stc_transport *transport = transport_of(workers);
    transport->fail(transport, workers->hub ? blame_threads(workers) : blame_own_rank(workers));
    let_ranks_stop(workers);
    stc_status failure = stc_status_copy(transport->failure(transport));
    int first = 0;
    int count = 0;
    for (int index = workers->started - 1; index >= 0; index--) {
        if (!is_busy(&workers->members[index]))
            continue;
        atomic_store(&workers->members[index].executor.abandoned, true);
        first = workers->first_rank + index;
        count++;
    }
    if (count > 1)
        return stc_status_append(failure, ". Rank %d and %d more were abandoned", first, count - 1);
    return count ? stc_status_append(failure, ". Rank %d was abandoned", first) : failure;
}

stc_status stc_watchdog_wait(stc_workers *workers) {
    if (!watch(workers, workers->options.timeout))
        return abandon_silent_ranks(workers);
    report(workers, "", true);
    stc_transport *transport = transport_of(workers);
    return stc_status_copy(transport->failure(transport));
}

// The caller's thread keeps watch while the ranks work. It catches a rank that is stuck even if
// nobody is waiting for it, and tells other processes that a rank is only busy, and where.
#include "train/crew_member.h"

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

static stc_transport *transport_of(const stc_crew *crew) {
    return crew->members[0].executor.world->transport;
}

static bool is_busy(const stc_crew_member *m) {
    return atomic_load(&m->orders_done) != atomic_load(&m->crew->orders);
}

// Empty outside a plan.
static stc_whereabouts locate(const stc_crew_member *m) {
    const stc_instruction *at = atomic_load(&m->executor.current);
    if (atomic_load(&m->executor.in_callback))
        return (stc_whereabouts){"in the source of its weights"};
    if (stc_clock_seconds() - atomic_load(&m->last_wait_for_gpu) < glance_seconds)
        return (stc_whereabouts){"in a wait for its GPU"};
    return at && m->crew->invocation ? stc_instruction_whereabouts(at, m->crew->invocation)
                                     : (stc_whereabouts){""};
}

// A transport times its own exchanges and names the peer, so it gets the first word.
stc_status stc_watch_device(void *member, double waited_seconds) {
    stc_crew_member *self = member;
    double patience = 2 * self->crew->options.timeout;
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
static bool may_be_waiting(const stc_crew *crew) {
    const stc_executor *executor = &crew->members[0].executor;
    const stc_instruction *at = atomic_load(&executor->current);
    if (crew->hub || atomic_load(&executor->in_callback))
        return false;
    return !at || (at->opcode != STC_DO_RUN && !crew->gpu_world);
}

static void report(const stc_crew *crew, const char *whereabouts, bool progressed) {
    stc_transport *transport = transport_of(crew);
    if (!crew->hub && transport->report)
        transport->report(transport, whereabouts, progressed);
}

// A rank can be blocked in the driver, behind an exchange with one that has failed. Failing its own
// end aborts that exchange.
static void pass_on_failure(const stc_crew *crew) {
    stc_transport *transport = crew->gpu_world ? crew->gpu_world->transport : NULL;
    if (transport && transport->failure(transport))
        transport->fail(transport, stc_status_copy(transport->failure(transport)));
}

static uint64_t progress_of(const stc_crew *crew) {
    uint64_t progress = 0;
    for (int index = 0; index < crew->started; index++)
        progress += atomic_load(&crew->members[index].executor.progress);
    return progress;
}

// Waits until no rank is busy. Returns false once none has made progress for `patience` seconds.
// Silence is counted in slices, so that time in which the whole process was stopped is only one.
static bool watch(stc_crew *crew, double patience) {
    const stc_group *world = crew->options.world;
    double slice = fmin(fmin(patience, world ? world->timeout : INFINITY) / 16, glance_seconds);
    uint64_t last_progress = progress_of(crew);
    int first_busy = 0;
    for (int64_t silent = 0; (double)silent * slice < patience;) {
        uint32_t seen = stc_event_count_read(&crew->finished);
        while (first_busy < crew->started && !is_busy(&crew->members[first_busy]))
            first_busy++;
        if (first_busy == crew->started)
            return true;
        if (stc_event_count_wait(&crew->finished, seen, 0, stc_clock_seconds() + slice)) {
            silent = 0;
            continue;
        }
        uint64_t progress = progress_of(crew);
        silent = progress == last_progress && !may_be_waiting(crew) ? silent + 1 : 0;
        report(crew, locate(&crew->members[0]).text, progress != last_progress);
        last_progress = progress;
        pass_on_failure(crew);
    }
    return false;
}

static stc_status blame_own_rank(const stc_crew *crew) {
    stc_whereabouts where = locate(&crew->members[0]);
    stc_status error = stc_fail(
        STC_TIMED_OUT,
        "rank %d has made no progress for %g s%s%s%s; if the work is only slow, raise the timeout",
        crew->first_rank, crew->options.timeout, where.text[0] ? " (" : "", where.text,
        where.text[0] ? ")" : "");
    return stc_timeout_explain(transport_of(crew), crew->options.timeout, error);
}

// The transport knows who is waiting for whom, and the crew knows the rest.
static stc_status blame_threads(const stc_crew *crew) {
    double timeout = crew->options.timeout;
    stc_timeout_report census = stc_timeout_report_collect(transport_of(crew), timeout);
    for (int rank = 0; census.ranks && rank < census.size; rank++) {
        const stc_crew_member *m = &crew->members[rank];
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

static bool is_in_users_code(const stc_crew_member *m) {
    const stc_instruction *at = atomic_load(&m->executor.current);
    return atomic_load(&m->executor.in_callback) || (at && at->opcode == STC_DO_RUN);
}

static void let_ranks_stop(stc_crew *crew) {
    double deadline = stc_clock_seconds() + waking_seconds;
    for (bool waking = true; waking && !watch(crew, grace_seconds);) {
        waking = false;
        for (int index = 0; crew->hub && stc_clock_seconds() < deadline && index < crew->started;
             index++) {
            const stc_crew_member *m = &crew->members[index];
            waking |= is_busy(m) && !is_in_users_code(m);
        }
    }
}

static stc_status abandon_silent_ranks(stc_crew *crew) {
    stc_transport *transport = transport_of(crew);
    transport->fail(transport, crew->hub ? blame_threads(crew) : blame_own_rank(crew));
    let_ranks_stop(crew);
    stc_status failure = stc_status_copy(transport->failure(transport));
    int first = 0;
    int count = 0;
    for (int index = crew->started - 1; index >= 0; index--) {
        if (!is_busy(&crew->members[index]))
            continue;
        atomic_store(&crew->members[index].executor.abandoned, true);
        first = crew->first_rank + index;
        count++;
    }
    if (count > 1)
        return stc_status_append(failure, ". Rank %d and %d more were abandoned", first, count - 1);
    return count ? stc_status_append(failure, ". Rank %d was abandoned", first) : failure;
}

stc_status stc_watch_crew(stc_crew *crew) {
    if (!watch(crew, crew->options.timeout))
        return abandon_silent_ranks(crew);
    report(crew, "", true);
    stc_transport *transport = transport_of(crew);
    return stc_status_copy(transport->failure(transport));
}

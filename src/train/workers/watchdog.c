#include "train/workers/watchdog.h"

#include "base/status.h"
#include "collectives/health/timeout_report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// How long ranks get to notice a failure before they count as stuck. One that is only waiting needs
// no more than a turn on a processor, so it gets far longer.
static const double grace_seconds = 0.25;
static const double waking_seconds = 10;

// How often the watchdog looks at the ranks, at the least.
static const double poll_seconds = 0.25;

static stc_transport *transport_of(const stc_worker_threads *workers) {
    return workers->members[0].executor.world->transport;
}

static bool is_busy(const stc_worker *worker) {
    return atomic_load(&worker->tasks_done) != atomic_load(&worker->workers->tasks_given);
}

static stc_location_text locate_instruction(const stc_executor *executor,
                                            const stc_instruction *at) {
    return stc_instruction_location(at, atomic_load(&executor->current_micro_batch),
                                    executor->placement->options.compiled.model);
}

// A layer's collectives are ours, and its other ops may be the user's.
static bool is_in_users_code(const stc_worker *worker) {
    const stc_executor *executor = &worker->executor;
    const stc_instruction *at = atomic_load(&executor->current);
    return atomic_load(&executor->in_callback) ||
           (at && at->opcode == STC_DO_RUN && !atomic_load(&executor->current_collective));
}

// Empty outside a program.
static stc_location_text locate(const stc_worker *worker) {
    const stc_instruction *at = atomic_load(&worker->executor.current);
    if (atomic_load(&worker->executor.in_callback))
        return (stc_location_text){"in the source of its weights"};
    if (stc_clock_seconds() - atomic_load(&worker->last_wait_for_gpu) < poll_seconds)
        return (stc_location_text){"in a wait for its GPU"};
    return at ? locate_instruction(&worker->executor, at) : (stc_location_text){""};
}

// A transport times its own exchanges and names the peer, so its error comes first.
stc_status stc_watchdog_check_device(void *worker, double waited_seconds) {
    stc_worker *self = worker;
    double limit = 2 * self->workers->options.timeout;
    atomic_store(&self->last_wait_for_gpu, stc_clock_seconds());
    STC_TRY(stc_executor_failure(&self->executor));
    STC_TRY(stc_group_poll(self->executor.world));
    if (waited_seconds <= limit)
        return STC_OK;
    return stc_fail(
        STC_TIMED_OUT,
        "the GPU has not finished after %g s; if the work is only slow, raise the timeout", limit);
}

// Outside the user's code, a rank of a world may be waiting for another process, which its
// transport times. On a GPU it waits only between instructions.
static bool may_be_waiting(const stc_worker_threads *workers) {
    const stc_worker *worker = &workers->members[0];
    if (workers->hub || is_in_users_code(worker))
        return false;
    return !workers->gpu_world || !atomic_load(&worker->executor.current);
}

static void send_heartbeat(const stc_worker_threads *workers, const char *location,
                           bool progressed) {
    stc_transport *transport = transport_of(workers);
    if (!workers->hub && transport->report)
        transport->report(transport, location, progressed);
}

// A rank can be blocked in the driver, behind an exchange with one that has failed. Failing its own
// endpoint aborts that exchange.
static void pass_on_failure(const stc_worker_threads *workers) {
    stc_transport *transport = workers->gpu_world ? workers->gpu_world->transport : NULL;
    if (transport && transport->failure(transport))
        transport->fail(transport, stc_status_copy(transport->failure(transport)));
}

static uint64_t progress_of(const stc_worker_threads *workers) {
    uint64_t progress = 0;
    for (int index = 0; index < workers->started; index++)
        progress += atomic_load(&workers->members[index].executor.progress);
    return progress;
}

// Waits until no rank is busy. Returns false once none has made progress for `limit` seconds.
// Silence is counted in slices, so that time in which the whole process was stopped is only one.
static bool wait_for_ranks(stc_worker_threads *workers, double limit) {
    const stc_group *world = workers->options.world;
    double slice = fmin(fmin(limit, world ? world->timeout : INFINITY) / 16, poll_seconds);
    uint64_t last_progress = progress_of(workers);
    int first_busy = 0;
    for (int64_t silent = 0; (double)silent * slice < limit;) {
        uint32_t seen = stc_event_count_read(&workers->task_done);
        while (first_busy < workers->started && !is_busy(&workers->members[first_busy]))
            first_busy++;
        if (first_busy == workers->started)
            return true;
        if (stc_event_count_wait(&workers->task_done, seen, 0, stc_clock_seconds() + slice)) {
            silent = 0;
            continue;
        }
        uint64_t progress = progress_of(workers);
        silent = progress == last_progress && !may_be_waiting(workers) ? silent + 1 : 0;
        send_heartbeat(workers, locate(&workers->members[0]).text, progress != last_progress);
        last_progress = progress;
        pass_on_failure(workers);
        stc_progress_meter_report(workers);
    }
    return false;
}

static stc_status own_rank_timeout(const stc_worker_threads *workers) {
    stc_location_text where = locate(&workers->members[0]);
    stc_status error = stc_fail(
        STC_TIMED_OUT,
        "rank %d has made no progress for %g s%s%s%s; if the work is only slow, raise the timeout",
        workers->first_rank, workers->options.timeout, where.text[0] ? " (" : "", where.text,
        where.text[0] ? ")" : "");
    return stc_timeout_explain(transport_of(workers), workers->options.timeout, error);
}

// The transport knows who is waiting for whom, and the watchdog knows the rest.
static stc_status threads_timeout(const stc_worker_threads *workers) {
    double timeout = workers->options.timeout;
    stc_timeout_report report = stc_timeout_report_collect(transport_of(workers), timeout);
    for (int rank = 0; report.ranks && rank < report.size; rank++) {
        const stc_worker *worker = &workers->members[rank];
        stc_rank_health *health = &report.ranks[rank];
        snprintf(health->location, sizeof health->location, "%s", locate(worker).text);
        health->quiet_seconds = timeout;
        if (health->state != STC_RANK_WAITING)
            health->state = is_busy(worker) ? STC_RANK_SILENT : STC_RANK_DONE;
    }
    return stc_timeout_report_append(
        report, -1,
        stc_fail(STC_TIMED_OUT,
                 "no rank has made progress for %g s; if the work is only slow, raise the timeout",
                 timeout));
}

static void let_ranks_stop(stc_worker_threads *workers) {
    double deadline = stc_clock_seconds() + waking_seconds;
    for (bool waking = true; waking && !wait_for_ranks(workers, grace_seconds);) {
        waking = false;
        for (int index = 0;
             workers->hub && stc_clock_seconds() < deadline && index < workers->started; index++) {
            const stc_worker *worker = &workers->members[index];
            waking |= is_busy(worker) && !is_in_users_code(worker);
        }
    }
}

static stc_status abandon_silent_ranks(stc_worker_threads *workers) {
    stc_transport *transport = transport_of(workers);
    transport->fail(transport, workers->hub ? threads_timeout(workers) : own_rank_timeout(workers));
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

// A rank that has died says nothing, so those that waited for it in a layer tell where it was due.
static stc_status name_open_collective(const stc_worker_threads *workers, stc_status failure) {
    for (int index = 0; failure && index < workers->started; index++) {
        const stc_executor *executor = &workers->members[index].executor;
        const stc_label *collective = atomic_load(&executor->current_collective);
        const stc_instruction *at = atomic_load(&executor->current);
        if (!collective || !at)
            continue;
        stc_location_text where = locate_instruction(executor, at);
        const char *message = stc_status_message(failure);
        if (strstr(message, collective->text) && strstr(message, where.text))
            break;
        return stc_status_append(failure, ". Rank %d was in %s (%s)", executor->rank,
                                 collective->text, where.text);
    }
    return failure;
}

stc_status stc_watchdog_wait(stc_worker_threads *workers) {
    if (!wait_for_ranks(workers, workers->options.timeout))
        return name_open_collective(workers, abandon_silent_ranks(workers));
    send_heartbeat(workers, "", true);
    stc_transport *transport = transport_of(workers);
    return name_open_collective(workers, stc_status_copy(transport->failure(transport)));
}

#include <stagecoach/launcher.h>

#include "base/status.h"
#include "collectives/group.h"
#include "collectives/launch/tasks.h"
#include "collectives/launch/variables.h"
#include "collectives/local/shared_segment.h"
#include "collectives/local/transport.h"
#include "collectives/mpi/endpoint.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

// Starting on a busy machine takes seconds, however short the ranks' own waits should be.
static const double least_session_timeout = 30;

// A process is in one job at most, and must find it when it exits.
static struct {
    pid_t process; // 0 until it has joined
    stc_transport *transport;
    double timeout;

    // Takes the outcome of the ranks' last barrier, and destroys the transport.
    stc_status (*disconnect)(stc_transport *transport, stc_status outcome);
} membership;

static double session_timeout(double timeout) {
    return fmax(timeout > 0 ? timeout : STC_DEFAULT_TIMEOUT, least_session_timeout);
}

// ---- Over MPI ----

static stc_status make_world(const stc_mpi_module *module, stc_mpi_place place,
                             stc_mpi_session *session, double timeout, stc_group **out_world) {
    stc_mpi_endpoint *endpoint = NULL;
    STC_TRY(stc_mpi_endpoint_create(module, place, &endpoint));
    endpoint->session = session;
    stc_status status = stc_group_create(&endpoint->transport, timeout, out_world);
    if (status) {
        stc_mpi_endpoint_destroy(endpoint);
        return status;
    }
    (*out_world)->local_rank = place.local_rank;
    (*out_world)->neighbours = place.neighbours;
    (*out_world)->neighbour_index = place.neighbour_index;
    return STC_OK;
}

static stc_status join_session(const stc_mpi_module *module, stc_launcher_tasks tasks,
                               double timeout, stc_group **out_world) {
    // Without PMIx, Open MPI either aborts or makes each task a world of its own.
    if (tasks.launcher == STC_BY_SRUN && module->needs_pmix && !getenv("PMIX_RANK"))
        return stc_tasks_refuse(tasks, module->needs_pmix);
    stc_mpi_place place;
    stc_mpi_session *session = NULL;
    STC_TRY(stc_mpi_session_start(module, session_timeout(timeout), &place, &session));
    if (place.size < tasks.count) {
        stc_status_free(stc_mpi_session_finish(session));
        return stc_tasks_refuse(tasks, module->needs_pmix);
    }
    stc_status status = make_world(module, place, session, timeout, out_world);
    if (status)
        stc_mpi_session_abandon(session);
    return status;
}

static stc_status disconnect_mpi(stc_transport *transport, stc_status outcome) {
    stc_mpi_endpoint *endpoint = (stc_mpi_endpoint *)transport;
    if (outcome)
        stc_mpi_session_abandon(endpoint->session);
    stc_status status = outcome ? outcome : stc_mpi_session_finish(endpoint->session);

    // An MPI_Finalize that is still running may yet write a control message into the endpoint.
    if (outcome || stc_status_code(status) != STC_TIMED_OUT)
        stc_mpi_endpoint_destroy(endpoint);
    return status;
}

static stc_status join_over_mpi(double timeout, stc_group **out_world) {
    stc_launcher_tasks tasks = stc_tasks_read();
    if (tasks.launcher == STC_BY_TORCHRUN)
        return stc_tasks_refuse(tasks, false);
    membership.disconnect = disconnect_mpi;
    const stc_mpi_module *module = NULL;
    stc_status status = stc_mpi_load(&module);
    if (!status)
        return join_session(module, tasks, timeout, out_world);
    if (tasks.count != 1)
        return stc_status_wrap(status, "this is one of several tasks of a launcher");
    stc_status_free(status); // a task on its own needs no MPI
    return STC_OK;
}

// MPI's network libraries may install handlers as they start. The program's own come first, since
// they are what saves a run.
static stc_status join_keeping_signals(double timeout, stc_group **out_world) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    struct sigaction own[STC_COUNT(numbers)];
    for (int index = 0; index < STC_COUNT(numbers); index++)
        sigaction(numbers[index], NULL, &own[index]);
    stc_status status = join_over_mpi(timeout, out_world);
    for (int index = 0; index < STC_COUNT(numbers); index++)
        if (own[index].sa_handler != SIG_DFL)
            sigaction(numbers[index], &own[index], NULL);
    return status;
}

// ---- Through shared memory ----

static stc_status barrier(stc_transport *transport, double timeout, const char *what) {
    stc_group *everyone = NULL;
    char nothing = 0;
    STC_TRY(stc_status_copy(transport->failure(transport)));
    STC_TRY(stc_group_create(transport, timeout, &everyone));
    stc_status status = stc_group_gather_bytes(everyone, what, &nothing, 0);
    stc_group_destroy(everyone);
    return status;
}

static stc_status disconnect_segment(stc_transport *transport, stc_status outcome) {
    stc_local_close(transport, !outcome);
    return outcome;
}

// The ranks have inherited one set of processors.
static stc_status join_segment(const char *path, double timeout, stc_group **out_world) {
    stc_transport *transport = NULL;
    STC_TRY(stc_local_open(path, (int)stc_read_count(STC_RANK_VARIABLE), &transport));
    membership.disconnect = disconnect_segment;
    stc_status status = barrier(transport, session_timeout(timeout), "the start of the job");
    if (!status || stc_local_is_complete(transport)) {
        stc_status_free(status); // a quicker rank's failure, which the next wait gives
        status = stc_group_create(transport, timeout, out_world);
    }
    if (status)
        return disconnect_segment(transport, status);
    (*out_world)->neighbours = transport->size;
    (*out_world)->neighbour_index = transport->rank;
    return STC_OK;
}

// ---- Either way ----

static stc_status leave(void) {
    stc_transport *transport = membership.transport;
    membership.transport = NULL;
    return membership.disconnect(transport,
                                 barrier(transport, membership.timeout, "the end of the job"));
}

// mpirun takes a rank that has not finished MPI for one that has failed. A rank that did fail must
// not wait for the others, and a child that was forked from one is no rank at all.
static void leave_on_exit(int exit_status, void *unused) {
    (void)unused;
    if (exit_status == 0 && membership.transport && membership.process == getpid())
        stc_status_free(leave());
}

bool stc_launcher_is_present(void) {
    return getenv(STC_SEGMENT_VARIABLE) || stc_tasks_read().launcher != STC_NO_LAUNCHER;
}

stc_status stc_launcher_join(double timeout, stc_group **out_world) {
    *out_world = NULL;
    STC_REQUIRE(!membership.process, "this process has joined its job before; keep that world");
    if (!stc_launcher_is_present())
        return STC_OK;
    // UCX, which MPI or a plug-in of NCCL's may load, would take SIGHUP to mean "log more".
    STC_TRY(stc_set_default_variable("UCX_DEBUG_SIGNO", "0"));
    const char *segment = getenv(STC_SEGMENT_VARIABLE);
    STC_TRY(segment ? join_segment(segment, timeout, out_world)
                    : join_keeping_signals(timeout, out_world));
    if (!*out_world)
        return STC_OK;
    membership.process = getpid();
    membership.transport = (*out_world)->transport;
    membership.timeout = (*out_world)->timeout;
    on_exit(leave_on_exit, NULL);
    return STC_OK;
}

const char *stc_launcher_transport(void) {
    if (!membership.process)
        return NULL;
    return membership.disconnect == disconnect_mpi ? "mpi" : "shared-memory";
}

stc_status stc_launcher_leave(stc_group *world) {
    if (!world)
        return STC_OK;
    STC_REQUIRE(membership.transport && world->transport == membership.transport,
                "only the world that stc_launcher_join gave can be left");
    stc_group_destroy(world);
    return leave();
}

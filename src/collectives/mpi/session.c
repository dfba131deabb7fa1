#include "collectives/mpi/session.h"

#include <stagecoach/launcher.h>
#include <stagecoach/machine.h>

#include "base/library.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/threads/event_count.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

// ---- The module ----

// The name holds our version, so a module of another version is never found.
static const char module_name[] = STC_MPI_MODULE_NAME;

bool stc_launcher_has_mpi(void) {
    stc_path path;
    return stc_library_find_module(module_name, &path);
}

stc_status stc_mpi_load(const stc_mpi_module **out_module) {
    // Open MPI's plug-ins take its symbols from the global scope.
    stc_path path;
    void *library = dlopen(stc_library_find_module(module_name, &path) ? path.text : module_name,
                           RTLD_NOW | RTLD_GLOBAL);
    *out_module = library ? dlsym(library, "stc_mpi") : NULL;
    STC_REQUIRE(*out_module,
                "MPI cannot be loaded (%s); install it and build Stagecoach again, or "
                "start a single process",
                dlerror());
    return STC_OK;
}

// ---- The session ----

// MPI_Init and MPI_Finalize wait for every rank and cannot be interrupted. So a thread of its own
// makes both calls, and is left behind if one takes too long.
typedef enum phase { STARTING, RUNNING, FINISHING, FINISHED, ABANDONED } phase;

struct stc_mpi_session {
    const stc_mpi_module *module;
    double timeout;
    stc_mpi_place place;
    const char *problem;
    _Atomic phase phase;
    stc_event_count changed;
    atomic_int users; // MPI's thread and the caller; the last to leave frees the session
};

static void release(stc_mpi_session *session) {
    if (atomic_fetch_sub(&session->users, 1) == 1)
        stc_free(session);
}

static void move_on(stc_mpi_session *session, phase from, phase to) {
    atomic_compare_exchange_strong(&session->phase, &from, to);
    stc_event_count_notify(&session->changed);
}

// Time passes in slices, so that a stretch for which this process was stopped counts as one.
static bool await_change(stc_mpi_session *session, phase current, double timeout) {
    const double slice = 1;
    for (double waited = 0; waited < timeout;) {
        uint32_t seen = stc_event_count_read(&session->changed);
        if (atomic_load(&session->phase) != current)
            return true;
        if (!stc_event_count_wait(&session->changed, seen, 0,
                                  stc_clock_seconds() + (isinf(timeout) ? timeout : slice)))
            waited += slice;
    }
    return false;
}

static void *run_mpi_thread(void *argument) {
    stc_mpi_session *session = argument;
    session->problem = session->module->open(&session->place);
    move_on(session, STARTING, RUNNING);
    await_change(session, RUNNING, INFINITY);
    if (atomic_load(&session->phase) == FINISHING) {
        session->problem = session->module->close();
        move_on(session, FINISHING, FINISHED);
    }
    release(session);
    return NULL;
}

static stc_status await_mpi_thread(stc_mpi_session *session, phase current, const char *verb) {
    if (!await_change(session, current, session->timeout))
        return stc_fail(STC_TIMED_OUT,
                        "waited %g s for the other ranks to %s MPI; if they are only slow, raise "
                        "the timeout",
                        session->timeout, verb);
    return session->problem ? stc_fail(STC_FAILED, "cannot %s MPI: %s", verb, session->problem)
                            : STC_OK;
}

stc_status stc_mpi_session_start(const stc_mpi_module *module, double timeout,
                                 stc_mpi_place *out_place, stc_mpi_session **out_session) {
    stc_mpi_session *session = stc_allocate(1, sizeof *session);
    if (!session)
        return stc_out_of_memory();
    session->module = module;
    session->timeout = timeout;
    atomic_store(&session->users, 2);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, run_mpi_thread, session);
    if (error) {
        stc_free(session);
        return stc_fail(STC_FAILED, "cannot start a thread for MPI: %s", strerror(error));
    }
    pthread_detach(thread);
    stc_status status = await_mpi_thread(session, STARTING, "start");
    if (status) {
        stc_mpi_session_abandon(session);
        return status;
    }
    *out_place = session->place;
    *out_session = session;
    return STC_OK;
}

stc_status stc_mpi_session_finish(stc_mpi_session *session) {
    move_on(session, RUNNING, FINISHING);
    stc_status status = await_mpi_thread(session, FINISHING, "finish");
    release(session);
    return status;
}

void stc_mpi_session_abandon(stc_mpi_session *session) {
    atomic_store(&session->phase, ABANDONED);
    stc_event_count_notify(&session->changed);
    release(session);
}

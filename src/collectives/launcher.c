#include <stagecoach/launcher.h>

#include "base/status.h"
#include "collectives/group.h"
#include "collectives/mpi/end.h"

#include <math.h>
#include <stdlib.h>

// Starting MPI on a busy machine takes seconds, however short the ranks' own waits should be.
static const double least_session_timeout = 30;

static const char way_to_find_each_other[] =
    "use srun --mpi=pmix, or the mpirun of the MPI that Stagecoach was built with";

// What the environment says of how this process was started.
typedef struct launch {
    bool present;
    bool by_srun;
    long tasks; // 0 if it does not say
} launch;

static long read_count(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

// An mpirun inside a Slurm job starts its daemons with srun, so its own variables count first.
// SLURM_NTASKS would not do: a batch script has it too, and runs once. A step of one task is the
// usual way to run any program on a node, and is no launcher.
static launch read_environment(void) {
    long by_mpirun = read_count("OMPI_COMM_WORLD_SIZE");
    long by_pmi = read_count("PMI_SIZE");
    long by_srun = read_count("SLURM_STEP_NUM_TASKS");
    if (by_mpirun > 0)
        return (launch){.present = true, .tasks = by_mpirun};
    if (by_pmi > 0 && by_pmi != by_srun)
        return (launch){.present = true, .tasks = by_pmi};
    if (by_srun > 0)
        return (launch){.present = by_srun > 1, .by_srun = true, .tasks = by_srun};
    return (launch){.present = getenv("PMIX_RANK") != NULL};
}

static stc_status refuse_strangers(launch how) {
    return stc_fail(STC_INVALID,
                    "the launcher started %ld tasks, but they cannot find each other; %s",
                    how.tasks, way_to_find_each_other);
}

static stc_status make_world(const stc_mpi_module *module, stc_mpi_place place,
                             stc_mpi_session *session, double timeout, stc_group **out_world) {
    stc_mpi_end *end = NULL;
    STC_TRY(stc_mpi_end_create(module, place, &end));
    end->session = session;
    stc_status status = stc_group_create(&end->transport, timeout, out_world);
    if (status) {
        stc_mpi_end_destroy(end);
        return status;
    }
    (*out_world)->neighbours = place.neighbours;
    (*out_world)->neighbour_index = place.neighbour_index;
    return STC_OK;
}

static stc_status join(const stc_mpi_module *module, launch how, double timeout,
                       stc_group **out_world) {
    // Without PMIx, Open MPI either aborts or makes each task a world of its own.
    if (how.by_srun && module->needs_pmix && !getenv("PMIX_RANK"))
        return refuse_strangers(how);
    stc_mpi_place place;
    stc_mpi_session *session = NULL;
    double patience = fmax(timeout > 0 ? timeout : 600, least_session_timeout);
    STC_TRY(stc_mpi_session_start(module, patience, &place, &session));
    if (place.size < how.tasks) {
        stc_status_free(stc_mpi_session_finish(session));
        return refuse_strangers(how);
    }
    stc_status status = make_world(module, place, session, timeout, out_world);
    if (status)
        stc_mpi_session_abandon(session);
    return status;
}

stc_status stc_launcher_join(double timeout, stc_group **out_world) {
    *out_world = NULL;
    launch how = read_environment();
    if (!how.present)
        return STC_OK;
    const stc_mpi_module *module = NULL;
    stc_status status = stc_mpi_load(&module);
    if (!status)
        return join(module, how, timeout, out_world);
    if (how.tasks != 1)
        return stc_status_wrap(status, "this is one of several tasks of a launcher");
    stc_status_free(status); // a task on its own needs no MPI
    return STC_OK;
}

stc_status stc_launcher_leave(stc_group *world) {
    if (!world)
        return STC_OK;
    stc_mpi_end *end = (stc_mpi_end *)world->transport;
    char nothing = 0;
    stc_status status = stc_status_copy(atomic_load(&end->failure));
    if (!status)
        status = stc_group_gather_bytes(world, "the end of the job", &nothing, 0);
    stc_group_destroy(world);
    if (status)
        stc_mpi_session_abandon(end->session);
    else
        status = stc_mpi_session_finish(end->session);

    // An MPI_Finalize that is still running may yet write a note into the end.
    if (stc_status_code(status) != STC_TIMED_OUT || atomic_load(&end->failure))
        stc_mpi_end_destroy(end);
    return status;
}

// MPI is one per process, so this module's state is too.
#include "collectives/mpi/module.h"

#include <mpi.h>
#include <sched.h>
#include <stdlib.h>

static MPI_Comm communicators[STC_MPI_COMMUNICATORS];
static MPI_Request *requests;
static int *ended;
static int request_count;

static const char no_memory[] = "out of memory";

static const char *describe(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    if (code == MPI_SUCCESS)
        return NULL;
    return MPI_Error_string(code, text, &length) == MPI_SUCCESS ? text : "an unknown error";
}

#define TRY_MPI(call)                                                                              \
    do {                                                                                           \
        const char *problem = describe(call);                                                      \
        if (problem)                                                                               \
            return problem;                                                                        \
    } while (0)

// Room for the 8,192 processors that Linux can have.
typedef struct affinity {
    cpu_set_t sets[8];
} affinity;

static const char *count_neighbours(MPI_Comm machine, stc_mpi_place *place) {
    int rank = 0;
    int size = 0;
    TRY_MPI(MPI_Comm_rank(machine, &rank));
    TRY_MPI(MPI_Comm_size(machine, &size));
    place->local_rank = rank;
    affinity own = {0};
    if (sched_getaffinity(0, sizeof own, own.sets))
        return "the processors of this process cannot be read";
    place->processors = CPU_COUNT_S(sizeof own, own.sets);

    affinity *all = calloc((size_t)size, sizeof *all);
    if (!all)
        return no_memory;
    int code = MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, machine);
    for (int other = 0; other < size; other++) {
        CPU_AND_S(sizeof own, all[other].sets, all[other].sets, own.sets);
        bool shares = CPU_COUNT_S(sizeof own, all[other].sets) > 0;
        place->neighbours += shares;
        place->neighbour_index += shares && other < rank;
    }
    free(all);
    return describe(code);
}

static const char *find_place(stc_mpi_place *place) {
    int *largest_tag = NULL;
    int found = 0;
    *place = (stc_mpi_place){0};
    TRY_MPI(MPI_Comm_rank(MPI_COMM_WORLD, &place->rank));
    TRY_MPI(MPI_Comm_size(MPI_COMM_WORLD, &place->size));
    TRY_MPI(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest_tag, &found));
    place->largest_tag = found ? *largest_tag : 32767; // the least that the standard allows

    MPI_Comm machine;
    TRY_MPI(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
    const char *trouble = count_neighbours(machine, place);
    MPI_Comm_free(&machine);
    return trouble;
}

static const char *open_mpi(stc_mpi_place *out_place) {
    int started = 0;
    int threading = MPI_THREAD_SINGLE;
    TRY_MPI(MPI_Initialized(&started));
    if (started)
        return "this process has started it before";
    TRY_MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading));
    if (threading < MPI_THREAD_SERIALIZED)
        return "it was built without MPI_THREAD_SERIALIZED";
    TRY_MPI(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    for (int communicator = 0; communicator < STC_MPI_COMMUNICATORS; communicator++)
        TRY_MPI(MPI_Comm_dup(MPI_COMM_WORLD, &communicators[communicator]));
    return find_place(out_place);
}

static const char *close_mpi(void) {
    for (int request = 0; request < request_count; request++) {
        if (requests[request] != MPI_REQUEST_NULL) {
            TRY_MPI(MPI_Cancel(&requests[request]));
            TRY_MPI(MPI_Request_free(&requests[request]));
        }
    }
    free(requests);
    free(ended);
    for (int communicator = 0; communicator < STC_MPI_COMMUNICATORS; communicator++)
        TRY_MPI(MPI_Comm_free(&communicators[communicator]));
    return describe(MPI_Finalize());
}

static const char *reserve(int count) {
    MPI_Request *more_requests = realloc(requests, (size_t)count * sizeof *requests);
    requests = more_requests ? more_requests : requests;
    int *more_ended = realloc(ended, (size_t)count * sizeof *ended);
    ended = more_ended ? more_ended : ended;
    if (!more_requests || !more_ended)
        return no_memory;
    while (request_count < count)
        requests[request_count++] = MPI_REQUEST_NULL;
    return NULL;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it takes only MPI_Wait to end a request
static const char *post(int request, stc_mpi_message message) {
    MPI_Request started = MPI_REQUEST_NULL;
    MPI_Comm communicator = communicators[message.communicator];
    int peer = message.peer == STC_MPI_ANY_PEER ? MPI_ANY_SOURCE : message.peer;
    TRY_MPI(message.sending ? MPI_Isend(message.data, message.bytes, MPI_BYTE, peer, message.tag,
                                        communicator, &started)
                            : MPI_Irecv(message.data, message.bytes, MPI_BYTE, peer, message.tag,
                                        communicator, &started));
    if (request == STC_MPI_UNTRACKED)
        return describe(MPI_Request_free(&started));
    requests[request] = started;
    return NULL;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static const char *poll_requests(const int **out_requests, int *out_count) {
    int count = 0;
    TRY_MPI(MPI_Testsome(request_count, requests, &count, ended, MPI_STATUSES_IGNORE));
    *out_requests = ended;
    *out_count = count == MPI_UNDEFINED ? 0 : count;
    return NULL;
}

const stc_mpi_module stc_mpi = {
#ifdef OPEN_MPI
    .needs_pmix = true,
#endif
    .open = open_mpi,
    .close = close_mpi,
    .reserve = reserve,
    .post = post,
    .poll = poll_requests,
};

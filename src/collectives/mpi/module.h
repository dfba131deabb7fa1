// All that the library asks of MPI. The ABIs of MPIs differ, so only module.c includes mpi.h, and
// it is built into a shared object of its own that needs nothing from the library.
//
// One thread at a time makes these calls. Each gives NULL, or what went wrong, in memory that is
// valid until the next call.
#ifndef STC_COLLECTIVES_MPI_MODULE_H
#define STC_COLLECTIVES_MPI_MODULE_H

#include <stdbool.h>

typedef struct stc_mpi_place {
    int rank;
    int size;
    int local_rank; // among the ranks on this machine
    int largest_tag;
    int processors;      // that this process may run on
    int neighbours;      // the ranks that may run on any of them, this one included
    int neighbour_index; // this one's place among those
} stc_mpi_place;

// Messages on different communicators never match.
typedef enum stc_mpi_communicator {
    STC_MPI_LABELS,
    STC_MPI_DATA,
    STC_MPI_CONTROL,
    STC_MPI_COMMUNICATORS
} stc_mpi_communicator;

enum { STC_MPI_ANY_PEER = -1, STC_MPI_UNTRACKED = -1 };

typedef struct stc_mpi_message {
    stc_mpi_communicator communicator;
    bool sending;
    int peer;
    int tag;
    void *data;
    int bytes;
} stc_mpi_message;

typedef struct stc_mpi_module {
    bool needs_pmix; // under srun, as Open MPI does; MPICH and its kin take PMI-2

    // One and the same thread calls these two, and each waits for all ranks without a limit.
    const char *(*open)(stc_mpi_place *out_place);
    const char *(*close)(void);

    // Makes room for requests with numbers below `count`.
    const char *(*reserve)(int count);

    // Starts a message under a number that is not in use, or as STC_MPI_UNTRACKED.
    const char *(*post)(int request, stc_mpi_message message);

    // Lets MPI work, which it does only inside a call, and gives, in its own memory, the numbers of
    // the requests that have ended since the last poll. `post` leaves that list alone.
    const char *(*poll)(const int **out_requests, int *out_count);
} stc_mpi_module;

// The module's one symbol.
extern const stc_mpi_module stc_mpi __attribute__((visibility("default")));

#endif

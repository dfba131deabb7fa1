// A communicator's life. Its id is the path of a file in memory, which all its ranks map.
#include "collectives/nccl/standin_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

standin_nccl_counts standin_nccl_counters;

static int claimed_version = NCCL_VERSION_CODE;
static ncclComm_t communicators;
static bool orders_launches;
static _Thread_local uint64_t aborting_gpus; // as bits

typedef struct address {
    pid_t process;
    int file;
} address;

standin_nccl_counts standin_nccl_count(void) {
    LOCKED;
    return standin_nccl_counters;
}

void standin_nccl_set_version(int version) {
    LOCKED;
    claimed_version = version;
}

ncclResult_t ncclGetVersion(int *version) {
    LOCKED;
    *version = claimed_version;
    return ncclSuccess;
}

// ---- Errors ----

ncclResult_t standin_nccl_enter(const char *call) {
    if (!standin_must_fail(call))
        return ncclSuccess;
    return standin_violation() ? ncclInvalidUsage : ncclSystemError;
}

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclInvalidUsage  ? "invalid usage"
           : result == ncclRemoteError ? "a peer or the network has failed"
                                       : "a test has failed this call";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return standin_violation() ? standin_violation() : "";
}

// ---- Joining ----

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    NCCL_PASS_ON(standin_nccl_enter(__func__));
    address place = {getpid(), memfd_create("nccl", MFD_CLOEXEC)};
    if (place.file < 0 || ftruncate(place.file, sizeof(clique)))
        return ncclSystemError;
    memcpy(uniqueId->internal, &place, sizeof place);
    return ncclSuccess;
}

// It fails, as NCCL does, if the rank that made the id has gone.
static clique *map_clique(address place) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", place.process, place.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    void *memory = lseek(file, 0, SEEK_END) == sizeof(clique)
                       ? mmap(NULL, sizeof(clique), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                       : MAP_FAILED;
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    LOCKED;
    *comm = NULL;
    NCCL_PASS_ON(standin_nccl_enter(__func__));
    NCCL_RULE(config && config->size == sizeof *config, "NCCL_CONFIG_INITIALIZER was not used");
    NCCL_RULE(config->blocking == 0, "a blocking communicator cannot be aborted safely");
    NCCL_RULE(rank >= 0 && rank < nranks && nranks <= MOST_RANKS, "rank %d of %d", rank, nranks);
    int ctas = config->maxCTAs == NCCL_CONFIG_UNDEF_INT ? STANDIN_NCCL_CTAS : config->maxCTAs;
    NCCL_RULE(ctas > 0 && config->minCTAs <= ctas, "maxCTAs is %d", ctas);
    if (standin_settings.left_by_nccl)
        standin_settings.memory_bytes = standin_settings.left_by_nccl;
    char bus_id[32];
    int gpu = standin_current_gpu();
    if (standin_check_quiet(gpu, __func__) || cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, gpu))
        return ncclUnhandledCudaError;
    address place;
    memcpy(&place, commId.internal, sizeof place);
    clique *shared = map_clique(place);
    if (!shared)
        return ncclRemoteError;
    const char *host = getenv("NCCL_HOSTID");
    snprintf(shared->slots[rank].gpu, sizeof shared->slots[rank].gpu, "%s of host '%.64s'", bus_id,
             host ? host : "");

    if (!communicators) {
        const char *ordered = getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
        orders_launches = ordered && strtol(ordered, NULL, 0) != 0;
    }

    ncclComm_t made = *comm = standin_allocate(sizeof *made);
    made->next = communicators;
    made->clique = shared;
    made->file = rank == 0 && place.process == getpid() ? place.file : -1;
    made->rank = rank;
    made->size = nranks;
    made->gpu = gpu;
    made->ctas = ctas < STANDIN_NCCL_CTAS ? ctas : STANDIN_NCCL_CTAS;
    communicators = made;
    standin_nccl_counters.communicators++;
    standin_nccl_counters.communicators_made++;
    standin_nccl_counters.narrow_communicators += ctas < STANDIN_NCCL_CTAS;
    NCCL_RULE(!atomic_exchange(&shared->slots[rank].taken, true), "two ranks are number %d", rank);
    return made->state = ncclInProgress;
}

static ncclResult_t join(ncclComm_t comm) {
    const char *own = comm->clique->slots[comm->rank].gpu;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!atomic_load(&comm->clique->slots[rank].taken))
            return ncclInProgress;
        NCCL_RULE(rank == comm->rank || strcmp(comm->clique->slots[rank].gpu, own) != 0,
                  "two ranks of a communicator are on GPU %s", own);
    }
    comm->joined = true;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    LOCKED;
    NCCL_RULE(!comm->aborted, "%s on a communicator that was aborted", __func__);
    if (standin_must_fail_by_name(__func__))
        return standin_violation() ? ncclInvalidUsage : ncclSystemError;
    if (comm->state == ncclInProgress && comm->polls_left-- <= 0)
        comm->state = comm->joined ? standin_nccl_launch(comm) : join(comm);
    *asyncError = comm->state;
    return ncclSuccess;
}

// ---- Several on one GPU ----

ncclResult_t standin_nccl_check_order(ncclComm_t comm) {
    for (ncclComm_t other = communicators; other && !orders_launches; other = other->next)
        NCCL_RULE(other == comm || other->gpu != comm->gpu || other->aborted ||
                      other->ended == other->queued,
                  "two communicators have operations under way on GPU %d, which can deadlock "
                  "without NCCL_LAUNCH_ORDER_IMPLICIT",
                  comm->gpu);
    return ncclSuccess;
}

// ---- Aborting ----

ncclResult_t standin_nccl_finish_aborts(void) {
    uint64_t gpus = aborting_gpus;
    aborting_gpus = 0;
    for (ncclComm_t other = communicators; other; other = other->next)
        NCCL_RULE(other->aborted || other->ended == other->queued || !(gpus >> other->gpu & 1U),
                  "ncclCommAbort frees memory, and can deadlock while another communicator's "
                  "operation waits on GPU %d",
                  other->gpu);
    return ncclSuccess;
}

// It works after a violation too, so that everything can be destroyed.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    LOCKED;
    NCCL_RULE(!comm->aborted, "%s of a communicator that was aborted", __func__);
    comm->aborted = true;
    munmap(comm->clique, sizeof(clique));
    if (comm->file >= 0)
        close(comm->file);
    standin_nccl_counters.communicators--;
    aborting_gpus |= (uint64_t)1 << comm->gpu;
    return standin_nccl_is_grouping() ? ncclSuccess : standin_nccl_finish_aborts();
}

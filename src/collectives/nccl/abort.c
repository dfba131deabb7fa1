// Ending every operation of an endpoint, from any thread, within a bounded time.
#include "collectives/nccl/endpoint.h"

#include "base/memory.h"

#include <time.h>

// How long an abort waits for the rank to come out of a call, for NCCL, and for the streams.
enum { CALL_SECONDS = 1, ABORT_SECONDS = 5, STREAM_SECONDS = 5 };

// It is a copy of its own, because its thread may outlive the endpoint.
typedef struct abort_args {
    stc_nccl_library nccl;
    int gpu;
    int count;
    ncclComm_t communicators[];
} abort_args;

// Freeing one communicator waits for the kernels of all, so all are told to stop in one group.
static void *abort_together(void *argument) {
    abort_args *all = argument;
    cudaSetDevice(all->gpu);
    all->nccl.ncclGroupStart();
    for (int i = 0; i < all->count; i++)
        all->nccl.ncclCommAbort(all->communicators[i]);
    all->nccl.ncclGroupEnd();
    stc_free(all);
    return NULL;
}

static struct timespec after(int seconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    time.tv_sec += seconds;
    return time;
}

// NCCL stops its kernels at once, but may then wait for a rank of this machine that is stopped.
static void abort_comms(stc_nccl_endpoint *endpoint, const stc_nccl_comm *comms) {
    size_t count = 0;
    for (const stc_nccl_comm *comm = comms; comm; comm = comm->next)
        count++;
    abort_args *all = stc_allocate(1, sizeof *all + count * sizeof(ncclComm_t));
    if (!all) {
        endpoint->nccl.ncclGroupStart();
        for (const stc_nccl_comm *comm = comms; comm; comm = comm->next)
            endpoint->nccl.ncclCommAbort(comm->communicator);
        endpoint->nccl.ncclGroupEnd();
        return;
    }
    all->nccl = endpoint->nccl;
    all->gpu = endpoint->gpu;
    for (const stc_nccl_comm *comm = comms; comm; comm = comm->next)
        all->communicators[all->count++] = comm->communicator;
    pthread_t thread;
    struct timespec deadline = after(ABORT_SECONDS);
    if (pthread_create(&thread, NULL, abort_together, all))
        abort_together(all);
    else if (pthread_timedjoin_np(thread, NULL, &deadline))
        pthread_detach(thread);
}

// An exchange that nobody has waited for holds up none of its device's streams, so only this keeps
// its buffers from being freed under it.
static void await_streams(const stc_nccl_comm *comm) {
    for (stc_deadline deadline = stc_deadline_start(); comm;) {
        double waited = stc_deadline_elapsed(&deadline);
        if (cudaStreamQuery(comm->stream) != cudaErrorNotReady || waited > STREAM_SECONDS)
            comm = comm->next;
        else
            stc_nccl_pause(waited);
    }
}

// A rank that does not come out of its call is stuck behind a kernel, and only this can free it.
void stc_nccl_abort(stc_nccl_endpoint *endpoint) {
    pthread_mutex_lock(&endpoint->aborting);
    if (!atomic_exchange(&endpoint->aborted, true)) {
        struct timespec deadline = after(CALL_SECONDS);
        if (pthread_mutex_timedlock(&endpoint->calling, &deadline) == 0)
            pthread_mutex_unlock(&endpoint->calling);
        const stc_nccl_comm *comms = atomic_load(&endpoint->comms);
        if (comms)
            abort_comms(endpoint, comms);
        await_streams(comms);
    }
    pthread_mutex_unlock(&endpoint->aborting);
}

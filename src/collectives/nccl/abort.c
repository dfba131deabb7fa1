// Ending every operation of an end, from any thread, within a bounded time.
#include "collectives/nccl/end.h"

#include "base/memory.h"

#include <time.h>

// How long an abort waits for the rank to come out of a call, for NCCL, and for the streams.
enum { CALL_SECONDS = 1, ABORT_SECONDS = 5, STREAM_SECONDS = 5 };

// It is a copy of its own, because its thread may outlive the end.
typedef struct farewell {
    stc_nccl_library nccl;
    int gpu;
    int count;
    ncclComm_t communicators[];
} farewell;

// Freeing one communicator waits for the kernels of all, so all are told to stop in one group.
static void *abort_together(void *argument) {
    farewell *all = argument;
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
static void abort_links(stc_nccl_end *end, const stc_nccl_link *links) {
    size_t count = 0;
    for (const stc_nccl_link *link = links; link; link = link->next)
        count++;
    farewell *all = stc_allocate(1, sizeof *all + count * sizeof(ncclComm_t));
    if (!all) {
        end->nccl.ncclGroupStart();
        for (const stc_nccl_link *link = links; link; link = link->next)
            end->nccl.ncclCommAbort(link->communicator);
        end->nccl.ncclGroupEnd();
        return;
    }
    all->nccl = end->nccl;
    all->gpu = end->gpu;
    for (const stc_nccl_link *link = links; link; link = link->next)
        all->communicators[all->count++] = link->communicator;
    pthread_t thread;
    struct timespec deadline = after(ABORT_SECONDS);
    if (pthread_create(&thread, NULL, abort_together, all))
        abort_together(all);
    else if (pthread_timedjoin_np(thread, NULL, &deadline))
        pthread_detach(thread);
}

// An exchange that nobody has waited for holds up none of its device's streams, so only this keeps
// its buffers from being freed under it.
static void await_streams(const stc_nccl_link *link) {
    for (stc_patience patience = stc_patience_begin(); link;) {
        double waited = stc_patience_look(&patience);
        if (cudaStreamQuery(link->stream) != cudaErrorNotReady || waited > STREAM_SECONDS)
            link = link->next;
        else
            stc_nccl_pause(waited);
    }
}

// A rank that does not come out of its call is stuck behind a kernel, and only this can free it.
void stc_nccl_abort(stc_nccl_end *end) {
    pthread_mutex_lock(&end->aborting);
    if (!atomic_exchange(&end->aborted, true)) {
        struct timespec deadline = after(CALL_SECONDS);
        if (pthread_mutex_timedlock(&end->calling, &deadline) == 0)
            pthread_mutex_unlock(&end->calling);
        const stc_nccl_link *links = atomic_load(&end->links);
        if (links)
            abort_links(end, links);
        await_streams(links);
    }
    pthread_mutex_unlock(&end->aborting);
}

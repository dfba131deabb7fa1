// Calls on communicators. All are non-blocking, which alone makes it safe to abort them: a call may
// give ncclInProgress, and its work is on the stream only once the communicator's state is success.
#include "collectives/nccl/endpoint.h"

#include <sched.h>
#include <stdio.h>
#include <time.h>

void stc_nccl_pause(double quiet_seconds) {
    if (quiet_seconds < 1e-3)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = lround(fmin(quiet_seconds / 16, 1e-3) * 1e9)},
                  NULL);
}

bool stc_nccl_is_pending(cudaError_t queried) {
    if (queried == cudaErrorNotReady)
        cudaGetLastError();
    return queried == cudaErrorNotReady;
}

stc_nccl_comm *stc_nccl_find_comm(stc_nccl_endpoint *endpoint, uint64_t channel) {
    stc_nccl_comm *comm = atomic_load(&endpoint->comms);
    while (comm && comm->channel != channel)
        comm = comm->next;
    return comm;
}

static bool is_error(ncclResult_t result) {
    return result != ncclSuccess && result != ncclInProgress;
}

stc_status stc_nccl_status(const stc_nccl_endpoint *endpoint, ncclResult_t result, const char *call,
                           const stc_label *label) {
    if (!is_error(result))
        return STC_OK;
    const char *detail = endpoint->nccl.ncclGetLastError(NULL);
    return stc_fail(STC_FAILED, "%s failed in %s: %s%s%s", call, label->text,
                    endpoint->nccl.ncclGetErrorString(result), detail && detail[0] ? ": " : "",
                    detail ? detail : "");
}

// Only a failure aborts a communicator that is still in use, and the host has its cause by then.
stc_status stc_nccl_enter(stc_nccl_endpoint *endpoint) {
    pthread_mutex_lock(&endpoint->calling);
    if (!atomic_load(&endpoint->aborted))
        return STC_OK;
    pthread_mutex_unlock(&endpoint->calling);
    return stc_status_copy(endpoint->host->failure(endpoint->host));
}

static stc_status read_state(stc_nccl_endpoint *endpoint, const stc_nccl_comm *comm,
                             bool *out_busy) {
    STC_TRY(stc_nccl_enter(endpoint));
    ncclResult_t state = ncclSuccess;
    ncclResult_t result = endpoint->nccl.ncclCommGetAsyncError(comm->communicator, &state);
    pthread_mutex_unlock(&endpoint->calling);
    *out_busy = state == ncclInProgress;
    STC_TRY(stc_nccl_status(endpoint, result, "ncclCommGetAsyncError", &comm->last_label));
    return stc_nccl_status(endpoint, state, comm->last_call, &comm->last_label);
}

stc_status stc_nccl_check(stc_nccl_endpoint *endpoint) {
    STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
    bool busy = false;
    for (const stc_nccl_comm *comm = atomic_load(&endpoint->comms); comm; comm = comm->next)
        STC_TRY(read_state(endpoint, comm, &busy));
    return STC_OK;
}

stc_status stc_nccl_fail_waiting(const stc_nccl_comm *comm, const stc_label *label, int peer,
                                 double timeout) {
    enum { MOST_NAMED = 8 };
    char ranks[16 * MOST_NAMED];
    int used = 0;
    int named = 0;
    for (int place = 0; place < comm->size && named < MOST_NAMED; place++)
        if (place != comm->rank && (peer < 0 || comm->members[place] == peer))
            used += snprintf(ranks + used, sizeof ranks - (size_t)used, "%s%d",
                             named++ ? " or " : "", comm->members[place]);
    return stc_fail(STC_TIMED_OUT,
                    "waited %g s for rank %.*s%s in %s, in NCCL; if it is only slow, raise the "
                    "timeout",
                    timeout, used, ranks,
                    peer < 0 && comm->size > named + 1 ? " or another of their group" : "",
                    label->text);
}

stc_status stc_nccl_wait_for_comm(stc_nccl_endpoint *endpoint, const stc_nccl_comm *comm,
                                  bool for_stream, double timeout) {
    for (stc_deadline deadline = stc_deadline_start();;) {
        bool busy = false;
        STC_TRY(read_state(endpoint, comm, &busy));
        cudaError_t result = !busy && for_stream ? cudaStreamQuery(comm->stream) : cudaSuccess;
        if (!busy && !stc_nccl_is_pending(result))
            return stc_cuda_status(result, "cudaStreamQuery");
        STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
        double waited = stc_deadline_elapsed(&deadline);
        if (waited > timeout)
            return stc_nccl_fail_waiting(comm, &comm->last_label, -1, timeout);
        stc_nccl_pause(waited);
    }
}

static ncclResult_t gather(const stc_nccl_endpoint *endpoint, stc_nccl_comm *comm, char *whole,
                           int64_t piece_bytes) {
    comm->last_call = "ncclAllGather";
    return endpoint->nccl.ncclAllGather(whole + comm->rank * piece_bytes, whole,
                                        (size_t)piece_bytes, ncclUint8, comm->communicator,
                                        comm->stream);
}

static ncclResult_t sum(const stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                        const stc_transfer *pair) {
    const stc_transfer *send = &pair[!pair->sending], *receive = &pair[pair->sending];
    comm->last_call = "ncclAllReduce";
    return endpoint->nccl.ncclAllReduce(send->data, receive->data,
                                        (size_t)send->bytes / sizeof(int64_t), ncclInt64, ncclSum,
                                        comm->communicator, comm->stream);
}

static ncclResult_t transfer(const stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                             const stc_transfer *one) {
    comm->last_call = one->sending ? "ncclSend" : "ncclRecv";
    int peer = comm->places[one->peer];
    return one->sending ? endpoint->nccl.ncclSend(one->data, (size_t)one->bytes, ncclUint8, peer,
                                                  comm->communicator, comm->stream)
                        : endpoint->nccl.ncclRecv(one->data, (size_t)one->bytes, ncclUint8, peer,
                                                  comm->communicator, comm->stream);
}

// Empty transfers are left out, on both sides alike. Their labels are still matched, on the host.
static stc_status call_in_group(const stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                const stc_exchange *exchange, stc_exchange_kind kind) {
    comm->last_label = exchange->label;
    STC_TRY(stc_nccl_status(endpoint, endpoint->nccl.ncclGroupStart(), "ncclGroupStart",
                            &exchange->label));
    ncclResult_t result = ncclSuccess;
    bool collective = kind == STC_EXCHANGE_GATHER || kind == STC_EXCHANGE_SUM;
    if (collective && exchange->transfers[0].bytes)
        result = kind == STC_EXCHANGE_SUM
                     ? sum(endpoint, comm, exchange->transfers)
                     : gather(endpoint, comm, exchange->gathered, exchange->transfers[0].bytes);
    for (int i = 0; !collective && !is_error(result) && i < exchange->count; i++)
        if (exchange->transfers[i].bytes)
            result = transfer(endpoint, comm, &exchange->transfers[i]);
    stc_status status = stc_nccl_status(endpoint, result, comm->last_call, &exchange->label);
    if (!collective && exchange->count > 1)
        comm->last_call = "ncclSend or ncclRecv";

    // An open group would swallow this thread's later calls, so it is ended whatever has failed.
    stc_keep_first(&status, stc_nccl_status(endpoint, endpoint->nccl.ncclGroupEnd(), "ncclGroupEnd",
                                            &exchange->label));
    return status;
}

stc_status stc_nccl_queue(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                          const stc_exchange *exchange, stc_exchange_kind kind) {
    STC_TRY(stc_nccl_enter(endpoint));
    stc_status status = call_in_group(endpoint, comm, exchange, kind);
    pthread_mutex_unlock(&endpoint->calling);
    return status ? status : stc_nccl_wait_for_comm(endpoint, comm, false, comm->group->timeout);
}

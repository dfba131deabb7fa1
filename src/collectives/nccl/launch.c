// When an exchange is given to NCCL. A GPU begins the kernels of all communicators in the host's
// order, and a communicator's kernel begins only once its last has ended. So behind two receives, a
// layer's collective would wait for the first one's data:
//
//     pipeline   ├─ receive ┄┄┄┄┤├─ receive ┄┄┤          ├─ both receives ┄┄┄┄┄┄┄┄┄┤
//     tensor                     ├─ all-gather ─┤        ├─ all-gather ─┤
//
// Early receives are therefore held until something else is launched, and go as one kernel. They
// stay held while a receive that is needed sooner may still be spinning.
//
// A kernel may serve its peers one at a time, in an order of NCCL's own. In a ring, the one that it
// serves first can be waiting for the other, whose send is stuck here. So only unordered receives
// share a kernel with those from another peer.
#include "collectives/nccl/endpoint.h"

// The operations' events are on the compute stream, and the last is the latest.
static stc_status launch_together(stc_nccl_endpoint *endpoint,
                                  stc_nccl_operation *const *operations, int count,
                                  const stc_exchange *exchange, stc_exchange_kind kind) {
    stc_nccl_comm *comm = operations[0]->comm;
    STC_TRY(STC_CUDA_CALL(cudaStreamWaitEvent, comm->stream, operations[count - 1]->event, 0));
    STC_TRY(stc_nccl_queue(endpoint, comm, exchange, kind));
    for (int i = 0; i < count; i++)
        STC_TRY(STC_CUDA_CALL(cudaEventRecord, operations[i]->event, comm->stream));
    return STC_OK;
}

static stc_status launch_held(stc_nccl_endpoint *endpoint, int count) {
    stc_nccl_held *held = &endpoint->held;
    if (!count)
        return STC_OK;
    bool one_peer = true;
    for (int i = 1; i < count; i++)
        one_peer &= held->transfers[i].peer == held->transfers[0].peer;
    for (int i = 0; !one_peer && i < count; i++)
        held->operations[i]->peer = -1;
    stc_exchange receives = {.label = held->label, .transfers = held->transfers, .count = count};
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, endpoint->gpu));
    STC_TRY(launch_together(endpoint, held->operations, count, &receives, STC_EXCHANGE_TRANSFERS));
    held->count -= count;
    for (int i = 0; i < held->count; i++) {
        held->operations[i] = held->operations[count + i];
        held->transfers[i] = held->transfers[count + i];
    }
    return STC_OK;
}

// Whether those that are held have to be launched before an exchange on this communicator.
static bool go_first(const stc_nccl_held *held, const stc_nccl_comm *comm, bool early) {
    bool same_comm = held->count && held->operations[0]->comm == comm;
    if (early)
        return !same_comm || held->count == STC_NCCL_MOST_HELD;
    return same_comm || !held->spinning;
}

// Launches those that are held if they are from another peer. The next then wait for their end.
static stc_status keep_peers_apart(stc_nccl_endpoint *endpoint, int peer) {
    stc_nccl_held *held = &endpoint->held;
    if (!held->count || held->transfers[held->count - 1].peer == peer)
        return STC_OK;
    held->operations[held->count - 1]->spins = true;
    held->spinning++;
    return launch_held(endpoint, held->count);
}

stc_status stc_nccl_launch(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation,
                           const stc_exchange *exchange, stc_exchange_kind kind) {
    stc_nccl_held *held = &endpoint->held;
    bool early = kind == STC_EXCHANGE_EARLY_RECEIVE || kind == STC_EXCHANGE_UNORDERED_RECEIVE;
    if (kind == STC_EXCHANGE_EARLY_RECEIVE)
        STC_TRY(keep_peers_apart(endpoint, exchange->transfers[0].peer));
    if (go_first(held, operation->comm, early))
        STC_TRY(launch_held(endpoint, held->count));
    STC_TRY(STC_CUDA_CALL(cudaEventRecord, operation->event, stc_cuda_stream(exchange->device)));
    operation->spins = !early && operation->comm->spins && !exchange->transfers[0].sending;
    held->spinning += operation->spins;
    if (!early)
        return launch_together(endpoint, &operation, 1, exchange, kind);
    held->label = exchange->label;
    held->operations[held->count] = operation;
    held->transfers[held->count++] = exchange->transfers[0];
    return STC_OK;
}

stc_status stc_nccl_release(stc_nccl_endpoint *endpoint, const stc_nccl_operation *operation) {
    stc_nccl_held *held = &endpoint->held;
    held->spinning -= operation->spins;
    int count = held->count;
    while (count && held->operations[count - 1] != operation)
        count--;
    return launch_held(endpoint, count);
}

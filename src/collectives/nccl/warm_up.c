// NCCL connects lazily, which blocks the host and allocates, and so can deadlock while another of
// its kernels waits. The first transfer on an edge connects all its channels in that direction,
// whatever the size. A gather or a sum connects the algorithm that NCCL picks for its size, by a
// table that depends on the machine. So only one of the same size shows that there is nothing left
// to connect.
#include "collectives/nccl/endpoint.h"

#include "base/memory.h"

enum { TRANSFER_BYTES = 16 };

bool stc_nccl_is_new(const stc_nccl_comm *comm, stc_nccl_collective collective) {
    for (int i = 0; i < comm->collectives.count; i++)
        if (comm->collectives.items[i].kind == collective.kind &&
            comm->collectives.items[i].bytes == collective.bytes)
            return false;
    return collective.bytes > 0;
}

// All ranks start their exchanges in one order, so the earlier ones can end without this one.
stc_status stc_nccl_prepare_new(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                stc_nccl_collective collective) {
    for (const stc_nccl_comm *each = atomic_load(&endpoint->comms); each; each = each->next)
        STC_TRY(stc_nccl_wait_for_comm(endpoint, each, true, comm->group->timeout));
    return STC_PUSH(&endpoint->heap, &comm->collectives, collective) ? STC_OK : stc_out_of_memory();
}

static unsigned new_edges(const stc_nccl_comm *comm, const stc_group_use *use, int rank) {
    unsigned wanted = use->edges ? use->edges[rank] : STC_SENDS | STC_RECEIVES;
    return rank == comm->rank ? 0 : wanted & ~(unsigned)comm->edges[rank];
}

static bool has_new_edges(const stc_nccl_comm *comm, const stc_group_use *use) {
    for (int rank = 0; rank < comm->size; rank++)
        if (new_edges(comm, use, rank))
            return true;
    return false;
}

// `scratch` has a piece for each rank, or for a sum only one.
static void route(stc_nccl_comm *comm, const stc_group_use *use, char *scratch,
                  stc_exchange *exchange) {
    if (use->kind != STC_EXCHANGE_TRANSFERS) {
        exchange->gathered = scratch;
        exchange->transfers[exchange->count++] = (stc_transfer){-1, true, scratch, use->bytes, {0}};
        exchange->transfers[exchange->count++] =
            (stc_transfer){-1, false, scratch, use->bytes, {0}};
        return;
    }
    for (int rank = 0; rank < comm->size; rank++) {
        unsigned edges = new_edges(comm, use, rank);
        comm->edges[rank] |= (uint8_t)edges;
        for (unsigned edge = STC_SENDS; edge <= STC_RECEIVES; edge++) {
            ptrdiff_t piece = edge == STC_SENDS ? comm->rank : rank;
            if (edges & edge)
                exchange->transfers[exchange->count++] =
                    (stc_transfer){comm->members[rank],
                                   edge == STC_SENDS,
                                   scratch + piece * TRANSFER_BYTES,
                                   TRANSFER_BYTES,
                                   {0}};
        }
    }
}

static stc_status run_once(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                           const stc_group_use *use, char *scratch) {
    stc_exchange exchange = {
        .label = stc_label_make(STC_BARRIER, STC_U8, "the first use of a communicator"),
        .transfers = stc_allocate(2 * (int64_t)comm->size, sizeof(stc_transfer))};
    if (!exchange.transfers)
        return stc_out_of_memory();
    route(comm, use, scratch, &exchange);
    stc_status status = stc_nccl_queue(endpoint, comm, &exchange, use->kind);
    stc_free(exchange.transfers);
    return status ? status : stc_nccl_wait_for_comm(endpoint, comm, true, comm->group->timeout);
}

stc_status stc_nccl_warm_up(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                            const stc_group_use *use) {
    bool transfers = use->kind == STC_EXCHANGE_TRANSFERS;
    stc_nccl_collective collective = {use->kind, use->bytes};
    if (transfers ? !has_new_edges(comm, use) : !stc_nccl_is_new(comm, collective))
        return STC_OK;
    if (!transfers)
        STC_TRY(stc_nccl_prepare_new(endpoint, comm, collective));
    int64_t bytes = (transfers ? TRANSFER_BYTES : use->bytes) *
                    (use->kind == STC_EXCHANGE_SUM ? 1 : comm->size);
    if (bytes <= use->spare_bytes)
        return run_once(endpoint, comm, use, use->spare);

    void *scratch = NULL;
    STC_TRY(STC_CUDA_CALL(cudaMalloc, &scratch, (size_t)bytes));
    stc_status status = run_once(endpoint, comm, use, scratch);
    stc_group_fail(comm->group, stc_status_copy(status)); // freeing waits for every kernel
    stc_keep_first(&status, STC_CUDA_CALL(cudaFree, scratch));
    return status;
}

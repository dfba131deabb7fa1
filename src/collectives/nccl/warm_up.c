// NCCL connects lazily, which blocks the host and allocates, and so can deadlock while another of
// its kernels waits. The first transfer on an edge connects all its channels, whatever the size.
// A gather connects the algorithm that NCCL picks for its size, by a table that depends on the
// machine. So only a gather of the same size shows that there is nothing left to connect.
#include "collectives/nccl/endpoint.h"

enum { TRANSFER_BYTES = 16 };

bool stc_nccl_is_new_gather(const stc_nccl_comm *comm, int64_t piece_bytes) {
    for (int i = 0; i < comm->gather_sizes.count; i++)
        if (comm->gather_sizes.items[i] == piece_bytes)
            return false;
    return piece_bytes > 0;
}

// All ranks start their exchanges in one order, so the earlier ones can end without this one.
stc_status stc_nccl_prepare_new_gather(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm,
                                       int64_t piece_bytes) {
    for (const stc_nccl_comm *each = atomic_load(&endpoint->comms); each; each = each->next)
        STC_TRY(stc_nccl_wait_for_comm(endpoint, each, true, comm->group->timeout));
    return STC_PUSH(&endpoint->heap, &comm->gather_sizes, piece_bytes) ? STC_OK
                                                                       : stc_out_of_memory();
}

// Every rank gets a piece of `scratch` from every other, as transfers or as NCCL's own gather.
static stc_status exchange_pieces(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm, char *scratch,
                                  int64_t piece_bytes, bool as_gather) {
    stc_exchange exchange = {
        .label = stc_label_make(STC_ALL_GATHER, STC_U8, "the first use of a communicator"),
        .transfers = STC_NEW(&endpoint->heap, stc_transfer, 2 * (int64_t)comm->size),
        .gathered = as_gather ? scratch : NULL,
    };
    STC_TRY(stc_heap_status(&endpoint->heap));
    stc_group_route_gather(comm->group, &exchange, scratch, piece_bytes, 1, comm->size);
    STC_TRY(stc_nccl_queue(endpoint, comm, &exchange));
    return stc_nccl_wait_for_comm(endpoint, comm, true, comm->group->timeout);
}

static stc_status warm_up(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm, int64_t piece_bytes,
                          bool as_gather) {
    void *scratch = NULL;
    STC_TRY(STC_CUDA_CALL(cudaMalloc, &scratch, (size_t)(piece_bytes * comm->size)));
    stc_status status = exchange_pieces(endpoint, comm, scratch, piece_bytes, as_gather);
    stc_group_fail(comm->group, stc_status_copy(status)); // freeing waits for every kernel
    stc_keep_first(&status, STC_CUDA_CALL(cudaFree, scratch));
    return status;
}

stc_status stc_nccl_warm_up_transfers(stc_nccl_endpoint *endpoint, stc_nccl_comm *comm) {
    return warm_up(endpoint, comm, TRANSFER_BYTES, false);
}

stc_status stc_nccl_warm_up_gather(stc_group *group, int64_t piece_bytes) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)group->transport;
    stc_nccl_comm *comm = stc_nccl_find_comm(endpoint, group->channel);
    STC_REQUIRE(comm, "a gather cannot be warmed up on a channel that has no communicator");
    if (!stc_nccl_is_new_gather(comm, piece_bytes))
        return STC_OK;
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, endpoint->gpu));
    STC_TRY(stc_nccl_prepare_new_gather(endpoint, comm, piece_bytes));
    return warm_up(endpoint, comm, piece_bytes, true);
}

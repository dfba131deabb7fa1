// Making a group's communicator.
#include "collectives/nccl/endpoint.h"

// A receive's kernel spins until its data comes, and each of its thread blocks (CTAs) takes a
// multiprocessor from the layers. Over NVLink, NCCL would give it up to 32.
enum { EARLY_RECEIVE_CTAS = 4 };

static stc_nccl_comm *make_comm(stc_nccl_endpoint *endpoint, stc_group *group) {
    stc_nccl_comm *comm = STC_NEW(&endpoint->heap, stc_nccl_comm, 1);
    int *members = STC_NEW(&endpoint->heap, int, group->size);
    int *places = STC_NEW(&endpoint->heap, int, endpoint->transport.size);
    uint8_t *edges = STC_NEW(&endpoint->heap, uint8_t, group->size);
    if (!comm || !members || !places || !edges)
        return NULL;
    for (int rank = 0; rank < endpoint->transport.size; rank++)
        places[rank] = -1;
    for (int place = 0; place < group->size; place++) {
        members[place] = stc_group_member(group, place);
        places[members[place]] = place;
    }
    *comm = (stc_nccl_comm){
        .next = atomic_load(&endpoint->comms),
        .channel = group->channel,
        .group = group,
        .last_call = "ncclCommInitRankConfig",
        .last_label = stc_label_make(STC_BARRIER, STC_U8, "the making of a communicator"),
        .rank = group->rank,
        .size = group->size,
        .members = members,
        .places = places,
        .edges = edges,
    };
    return comm;
}

// The barrier is on the host, which can name a rank that does not come.
static stc_status open_communicator(stc_nccl_endpoint *endpoint, stc_group *group,
                                    stc_nccl_comm *comm) {
    ncclUniqueId id = {0};
    STC_TRY(stc_group_barrier(group));
    if (group->rank == 0)
        STC_TRY(stc_nccl_status(endpoint, endpoint->nccl.ncclGetUniqueId(&id), "ncclGetUniqueId",
                                &comm->last_label));
    STC_TRY(stc_group_broadcast_bytes(group, "a communicator's id", 0, &id, sizeof id));

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (comm->spins)
        config.maxCTAs = EARLY_RECEIVE_CTAS;
    STC_TRY(stc_nccl_enter(endpoint));
    ncclResult_t result = endpoint->nccl.ncclCommInitRankConfig(&comm->communicator, comm->size, id,
                                                                comm->rank, &config);
    if (comm->communicator)
        atomic_store(&endpoint->comms, comm);
    pthread_mutex_unlock(&endpoint->calling);
    STC_TRY(stc_nccl_status(endpoint, result, comm->last_call, &comm->last_label));
    return stc_nccl_wait_for_comm(endpoint, comm, false, group->timeout);
}

// Its kernels are short and others wait for them, so they go ahead of the compute stream's.
static stc_status open_stream(stc_nccl_comm *comm) {
    int least = 0;
    int greatest = 0;
    cudaStream_t stream = NULL;
    STC_TRY(STC_CUDA_CALL(cudaDeviceGetStreamPriorityRange, &least, &greatest));
    STC_TRY(STC_CUDA_CALL(cudaStreamCreateWithPriority, &stream, cudaStreamNonBlocking, greatest));
    comm->stream = stream;
    return STC_OK;
}

stc_status stc_nccl_connect(stc_group *group, const stc_group_use *use) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)group->transport;
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, endpoint->gpu));
    STC_TRY(stc_nccl_wait_all(endpoint));
    stc_nccl_comm *comm = stc_nccl_find_comm(endpoint, group->channel);
    if (!comm) {
        comm = make_comm(endpoint, group);
        if (!comm)
            return stc_out_of_memory();
        comm->spins = use->spins;
        STC_TRY(open_stream(comm));
        stc_status status = open_communicator(endpoint, group, comm);
        if (!comm->communicator)
            cudaStreamDestroy(comm->stream);
        STC_TRY(status);
    }
    return stc_nccl_warm_up(endpoint, comm, use);
}

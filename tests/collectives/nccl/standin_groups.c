// Sends, receives, gathers and sums, from their calls to the end of their group.
#include "collectives/nccl/standin_state.h"

static _Thread_local int64_t groups_to_drop;

static _Thread_local struct {
    int depth;
    bool dropped;
    ncclResult_t error;
    ncclComm_t members;
} group;

void standin_nccl_drop_group(int64_t nth) {
    groups_to_drop = nth;
}

bool standin_nccl_is_grouping(void) {
    return group.depth > 0;
}

ncclResult_t ncclGroupStart(void) {
    LOCKED;
    group.dropped = groups_to_drop > 0 && --groups_to_drop == 0;
    standin_counters.injected += group.dropped;
    group.depth += !group.dropped;
    return ncclSuccess;
}

static ncclResult_t close_group(void) {
    ncclResult_t result = group.error ? group.error : standin_nccl_finish_aborts();
    if (!result && group.members)
        result = standin_nccl_enter("ncclGroupEnd");
    if (!result && group.members)
        result = ncclInProgress;
    for (ncclComm_t comm = group.members; comm; comm = comm->next_in_group) {
        comm->grouped = false;
        comm->state = result;
        comm->polls_left = (int)(standin_random() % 3);
    }
    group.members = NULL;
    group.error = ncclSuccess;
    return result;
}

ncclResult_t ncclGroupEnd(void) {
    LOCKED;
    if (group.dropped) {
        group.dropped = false;
        return ncclSuccess;
    }
    NCCL_RULE(group.depth > 0, "ncclGroupEnd has no ncclGroupStart");
    return --group.depth ? ncclSuccess : close_group();
}

// A call outside any group is a group of its own.
static ncclResult_t end_call(ncclResult_t result) {
    group.error = group.error ? group.error : result;
    return group.depth ? result : close_group();
}

static ncclResult_t begin_call(const char *call, ncclComm_t comm, cudaStream_t stream) {
    NCCL_PASS_ON(standin_nccl_enter(call));
    NCCL_RULE(!comm->aborted, "%s on a communicator that was aborted", call);
    NCCL_RULE(comm->state != ncclInProgress,
              "%s while the communicator's last call is in progress: calls that belong together "
              "need one group",
              call);
    NCCL_PASS_ON(comm->state);
    NCCL_RULE(standin_gpu_of_stream(stream) == comm->gpu && !stream->capture,
              "%s on a stream that is capturing, or is not of the communicator's GPU", call);
    if (!comm->grouped) {
        comm->grouped = true;
        comm->next_in_group = group.members;
        comm->call = call;
        comm->stream = stream;
        comm->piece_count = 0;
        comm->collective_bytes = 0;
        comm->sums = false;
        group.members = comm;
    }
    NCCL_RULE(stream == comm->stream, "one group has two streams, and would join them");
    return ncclSuccess;
}

static size_t bytes_of(size_t count, ncclDataType_t type) {
    if (type == ncclInt64 || type == ncclUint64 || type == ncclFloat64)
        return 8 * count;
    if (type == ncclInt32 || type == ncclUint32 || type == ncclFloat32)
        return 4 * count;
    return type == ncclFloat16 || type == ncclBfloat16 ? 2 * count : count;
}

static ncclResult_t add(ncclComm_t comm, bool collective, int peer, piece one) {
    one.bytes = bytes_of(one.count, one.type);
    NCCL_RULE(peer >= 0 && peer < comm->size, "a communicator of %d has no rank %d", comm->size,
              peer);
    NCCL_RULE(standin_gpu_of_memory(one.from ? one.from : one.to, (int64_t)one.bytes) == comm->gpu,
              "%s is given memory that is not all on its GPU", comm->call);
    NCCL_RULE(comm->piece_count < MOST_PIECES, "the stand-in has room for %d transfers in a group",
              MOST_PIECES);
    if (!one.from || !one.to)
        one.edge = one.from ? &comm->clique->edges[collective][comm->rank][peer]
                            : &comm->clique->edges[collective][peer][comm->rank];
    comm->pieces[comm->piece_count++] = one;
    return ncclSuccess;
}

static ncclResult_t transfer(const char *call, ncclComm_t comm, cudaStream_t stream, int peer,
                             piece one) {
    NCCL_PASS_ON(begin_call(call, comm, stream));
    standin_nccl_counters.transfers++;
    return add(comm, false, peer, one);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    LOCKED;
    piece one = {.from = sendbuff, .count = count, .type = datatype};
    return end_call(transfer(__func__, comm, stream, peer, one));
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    LOCKED;
    piece one = {.to = recvbuff, .count = count, .type = datatype};
    return end_call(transfer(__func__, comm, stream, peer, one));
}

static ncclResult_t gather(const char *own, char *all, size_t count, ncclDataType_t type,
                           ncclComm_t comm) {
    size_t bytes = bytes_of(count, type);
    bool in_place = own == all + comm->rank * bytes;
    NCCL_RULE(in_place || own + bytes <= all || own >= all + comm->size * bytes,
              "ncclAllGather in place needs its input at this rank's piece of the output");
    standin_nccl_counters.gathers++;
    comm->collective_bytes = bytes;
    for (int peer = 0; peer < comm->size; peer++) {
        bool other = peer != comm->rank;
        piece receive = {
            .from = other ? NULL : own, .to = all + peer * bytes, .count = count, .type = type};
        if (other)
            NCCL_PASS_ON(add(comm, true, peer, (piece){.from = own, .count = count, .type = type}));
        if (other || !in_place)
            NCCL_PASS_ON(add(comm, true, peer, receive));
    }
    return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    LOCKED;
    ncclResult_t result = begin_call(__func__, comm, stream);
    return end_call(result ? result : gather(sendbuff, recvbuff, sendcount, datatype, comm));
}

static ncclResult_t sum(const char *own, char *total, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, ncclComm_t comm) {
    size_t bytes = bytes_of(count, type);
    NCCL_RULE(type != ncclFloat16 && type != ncclBfloat16 && type != ncclFloat32 &&
                  type != ncclFloat64,
              "ncclAllReduce of reals rounds in an order that depends on the machine");
    NCCL_RULE(type == ncclInt64 && op == ncclSum && bytes <= CHUNK_BYTES,
              "the stand-in's ncclAllReduce is a sum of up to %d bytes of ncclInt64", CHUNK_BYTES);
    NCCL_RULE(own == total || own + bytes <= total || own >= total + bytes,
              "ncclAllReduce in place needs its input at the start of its output");
    standin_nccl_counters.sums++;
    comm->collective_bytes = bytes;
    comm->sums = true;
    if (own != total)
        NCCL_PASS_ON(add(comm, true, comm->rank,
                         (piece){.from = own, .to = total, .count = count, .type = type}));
    for (int peer = 0; peer < comm->size; peer++) {
        if (peer == comm->rank)
            continue;
        NCCL_PASS_ON(add(comm, true, peer, (piece){.from = own, .count = count, .type = type}));
        NCCL_PASS_ON(add(comm, true, peer,
                         (piece){.to = total, .count = count, .type = type, .adds = true}));
    }
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    LOCKED;
    ncclResult_t result = begin_call(__func__, comm, stream);
    return end_call(result ? result : sum(sendbuff, recvbuff, count, datatype, op, comm));
}

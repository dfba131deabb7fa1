// A group's transfers as one piece of work on a stream.
#include "collectives/nccl/standin_state.h"

#include <stdlib.h>
#include <string.h>

typedef struct turn {
    ncclComm_t comm;
    int64_t number; // among its operations
} turn;

typedef struct operation {
    turn own;
    turn before; // on the same GPU
    int piece_count;
    piece pieces[];
} operation;

static turn last_on_gpu[MOST_GPUS];

static size_t next_chunk(const piece *p) {
    return p->bytes - p->moved < CHUNK_BYTES ? p->bytes - p->moved : CHUNK_BYTES;
}

// A send ends only once its last chunk has been taken.
static void push(piece *p) {
    if (atomic_load(&p->edge->full))
        return;
    p->ended = p->moved == p->bytes;
    if (p->ended)
        return;
    p->edge->count = p->count;
    p->edge->type = p->type;
    memcpy(p->edge->chunk, p->from + p->moved, next_chunk(p));
    p->moved += next_chunk(p);
    atomic_store(&p->edge->full, true);
}

static void add_integers(char *to, const char *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t sum, term;
        memcpy(&sum, to + at, sizeof sum);
        memcpy(&term, from + at, sizeof term);
        sum += term;
        memcpy(to + at, &sum, sizeof sum);
    }
}

static void pull(piece *p) {
    if (!atomic_load(&p->edge->full) || p->edge->count != p->count || p->edge->type != p->type)
        return;
    if (p->adds)
        add_integers(p->to, p->edge->chunk, p->bytes);
    else
        memcpy(p->to + p->moved, p->edge->chunk, next_chunk(p));
    p->moved += next_chunk(p);
    p->ended = p->moved == p->bytes;
    atomic_store(&p->edge->full, false);
}

static bool is_next_on_its_edge(const operation *op, const piece *p) {
    for (const piece *earlier = op->pieces; earlier < p; earlier++)
        if (!earlier->ended && earlier->edge == p->edge)
            return false;
    return true;
}

// A kernel that only receives takes one peer at a time, and the last to be named first.
static bool is_peers_turn(const operation *op, const piece *p) {
    const piece *last = p;
    for (const piece *each = op->pieces; each < op->pieces + op->piece_count; each++) {
        if (each->from)
            return true;
        last = each->ended ? last : each;
    }
    return last->edge == p->edge;
}

// A sum may be in place, so nothing is added before its input has left for every peer.
static bool has_read_input(const operation *op) {
    for (const piece *p = op->pieces; p < op->pieces + op->piece_count; p++)
        if (!p->to && p->moved < p->bytes)
            return false;
    return true;
}

static bool move(operation *op) {
    bool all_ended = true;
    for (piece *p = op->pieces; p < op->pieces + op->piece_count; p++) {
        if (!p->ended && !p->edge) {
            memcpy(p->to, p->from, p->bytes);
            p->ended = true;
        } else if (!p->ended && is_next_on_its_edge(op, p) && is_peers_turn(op, p) &&
                   (!p->adds || has_read_input(op))) {
            (p->from ? push : pull)(p);
        }
        all_ended &= p->ended;
    }
    return all_ended;
}

static bool may_follow(turn before) {
    if (!before.comm || before.comm->aborted)
        return true;
    return (standin_settings.seed % 2 ? before.comm->ended : before.comm->begun) > before.number;
}

static bool run(void *closure) {
    operation *op = closure;
    ncclComm_t comm = op->own.comm;
    if (comm->aborted)
        return true;
    if (comm->ended < op->own.number || !may_follow(op->before))
        return false;
    if (comm->begun == op->own.number && standin_must_fail("ncclKernel"))
        comm->state = ncclRemoteError;
    comm->begun = op->own.number + 1;
    if (comm->state == ncclRemoteError || !move(op))
        return false;
    comm->ended++;
    return true;
}

static ncclResult_t connect_edges(ncclComm_t comm) {
    ncclResult_t state = ncclSuccess;
    for (const piece *p = comm->pieces; p < comm->pieces + comm->piece_count; p++) {
        if (!p->edge)
            continue;
        bool sending = p->from != NULL;
        if (!atomic_exchange(&p->edge->wanted[sending], true)) {
            standin_nccl_counters.connections++;
            standin_nccl_counters.edges += !comm->collective_bytes;
            if (standin_check_quiet(comm->gpu, "the first transfer on an edge"))
                return ncclInvalidUsage;
        }
        if (!atomic_load(&p->edge->wanted[!sending]))
            state = ncclInProgress;
    }
    return state;
}

static ncclResult_t connect_algorithm(ncclComm_t comm) {
    atomic_int *count = &comm->clique->slots[comm->rank].collectives;
    int index = 0;
    while (index < *count && (comm->collectives[index].bytes != comm->collective_bytes ||
                              comm->collectives[index].sums != comm->sums))
        index++;
    if (index == *count) {
        NCCL_RULE(index < MOST_COLLECTIVES, "the stand-in has room for %d sizes of collective",
                  MOST_COLLECTIVES);
        comm->collectives[index].bytes = comm->collective_bytes;
        comm->collectives[(*count)++].sums = comm->sums;
        standin_nccl_counters.connections++;
        if (standin_check_quiet(comm->gpu, "the first collective of a size"))
            return ncclInvalidUsage;
    }
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->clique->slots[rank].collectives <= index)
            return ncclInProgress;
    return ncclSuccess;
}

static void count_ctas(ncclComm_t comm) {
    int *most = &standin_nccl_counters.most_ctas_of_a_receive;
    int *fewest = &standin_nccl_counters.fewest_ctas_of_a_gather;
    if (comm->piece_count == 1 && !comm->pieces[0].from && comm->ctas > *most)
        *most = comm->ctas;
    if (comm->collective_bytes && !comm->sums && (!*fewest || comm->ctas < *fewest))
        *fewest = comm->ctas;
}

static void count_reuses(ncclComm_t comm) {
    for (int i = 0; !comm->collective_bytes && i < comm->piece_count; i++) {
        const piece *p = &comm->pieces[i];
        standin_nccl_counters.reused_edges += ++p->edge->uses[p->from != NULL] == 2;
    }
}

static bool only_receives(ncclComm_t comm) {
    for (int i = 0; i < comm->piece_count; i++)
        if (comm->pieces[i].from)
            return false;
    return true;
}

ncclResult_t standin_nccl_launch(ncclComm_t comm) {
    if (comm->collective_bytes)
        NCCL_PASS_ON(connect_algorithm(comm));
    NCCL_PASS_ON(connect_edges(comm));
    NCCL_PASS_ON(standin_nccl_check_order(comm));
    count_ctas(comm);
    count_reuses(comm);
    standin_nccl_counters.grouped_receives += comm->piece_count > 1 && only_receives(comm);
    size_t bytes = sizeof(operation) + (size_t)comm->piece_count * sizeof(piece);
    operation *op = standin_allocate(bytes);
    op->own = (turn){comm, comm->queued++};
    op->before = last_on_gpu[comm->gpu];
    op->piece_count = comm->piece_count;
    last_on_gpu[comm->gpu] = op->own;

    standin_access accesses[2 * MOST_PIECES];
    int count = 0;
    for (int i = 0; i < comm->piece_count; i++) {
        const piece *p = &comm->pieces[i];
        op->pieces[i] = *p;
        if (p->from)
            accesses[count++] = (standin_access){p->from, (int64_t)p->bytes, false};
        if (p->to)
            accesses[count++] = (standin_access){p->to, (int64_t)p->bytes, true};
    }

    // The work may begin, and fail, as it is queued.
    comm->state = ncclSuccess;
    standin_work work = {comm->call, run, op, bytes, accesses, count, .waits_for_peers = true};
    cudaError_t error = standin_submit(comm->stream, standin_task(&work));
    free(op);
    return error ? ncclUnhandledCudaError : comm->state;
}

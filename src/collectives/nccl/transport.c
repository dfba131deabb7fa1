// Device exchanges over NCCL. An all-gather of one tensor is ncclAllGather, and the sum of integers
// for the gradient norm is ncclAllReduce. All else is one group of sends and receives, and our own
// kernel makes the sums, in a fixed order. The host only queues them:
//
//     compute stream   start: record ──┐                     ┌──▶ wait: await
//     comm's stream                    └▶ one group, record ─┘
//     host transport   start: labels and sizes ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄▶ poll: check
//
// NCCL has no labels, and sides that disagree hang or get nonsense. So the labels travel beside the
// data, and are checked when the host next waits for the device, before it can see any result.
#include "collectives/nccl/endpoint.h"

#include "base/memory.h"

// The host runs this many exchanges ahead of the GPU at most. It then waits here, under a deadline,
// and not inside CUDA for room in a queue.
enum { MOST_QUEUED = 256, USUALLY_OPEN = 64, USUAL_CHECKS = 2 };

// A rank that is waiting on the host knows better who is silent, so its deadline comes first.
static const double grace_seconds = 1;

typedef struct stc_nccl_size_check {
    int64_t own;
    int64_t other; // of a receive
} size_check;

static stc_status reserve_checks(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation,
                                 int checks) {
    if (checks <= operation->capacity)
        return STC_OK;
    operation->checks.transfers = STC_NEW(&endpoint->heap, stc_transfer, checks);
    operation->sizes = STC_NEW(&endpoint->heap, size_check, checks);
    operation->capacity = checks;
    return stc_heap_status(&endpoint->heap);
}

static stc_status add_operation(stc_nccl_endpoint *endpoint) {
    stc_nccl_operation *operation = STC_NEW(&endpoint->heap, stc_nccl_operation, 1);
    if (!operation || !STC_PUSH(&endpoint->heap, &endpoint->operations, operation))
        return stc_out_of_memory();
    STC_TRY(STC_CUDA_CALL(cudaEventCreateWithFlags, &operation->event, cudaEventDisableTiming));
    STC_TRY(reserve_checks(endpoint, operation, USUAL_CHECKS));
    operation->next = endpoint->unused;
    endpoint->unused = operation;
    return STC_OK;
}

// ---- Labels ----

// Where every rank exchanges with every other, it is enough that each agrees with the next.
static bool is_checked(const stc_nccl_comm *comm, stc_collective collective,
                       const stc_transfer *transfer) {
    if (collective != STC_ALL_GATHER && collective != STC_REDUCE_SCATTER &&
        collective != STC_ALL_REDUCE)
        return true;
    int step = transfer->sending ? 1 : comm->size - 1;
    return transfer->peer == comm->members[(comm->rank + step) % comm->size];
}

// A rank on the CPU, in the same collective, would otherwise take a check for its data.
static stc_label mark(const stc_label *label) {
    return stc_label_make(label->collective, label->dtype, "%.170s on a GPU", label->text);
}

static stc_status start_checks(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation,
                               const stc_exchange *exchange) {
    const stc_transfer *first = exchange->transfers;
    int count = 0;
    for (const stc_transfer *each = first; each < first + exchange->count; each++)
        count += is_checked(operation->comm, exchange->label.collective, each);
    STC_TRY(reserve_checks(endpoint, operation, count));

    stc_exchange *checks = &operation->checks;
    *checks =
        (stc_exchange){exchange->channel, mark(&exchange->label), checks->transfers, .count = 0};
    operation->peer = first->peer;
    for (const stc_transfer *each = first; each < first + exchange->count; each++) {
        operation->peer = each->peer == operation->peer ? each->peer : -1;
        if (!is_checked(operation->comm, exchange->label.collective, each))
            continue;
        size_check *size = &operation->sizes[checks->count];
        *size = (size_check){each->bytes, each->bytes};
        checks->transfers[checks->count++] =
            (stc_transfer){each->peer, each->sending, &size->other, sizeof size->other, {0}};
    }
    return count ? endpoint->host->start(endpoint->host, checks) : STC_OK;
}

// It waits for the peers' hosts to have started the exchange, and never for a GPU.
static stc_status finish_checks(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation) {
    stc_exchange *checks = &operation->checks;
    if (!checks->count)
        return STC_OK;
    STC_TRY(endpoint->host->wait(endpoint->host, checks, operation->timeout));
    for (int i = 0; i < checks->count; i++)
        STC_TRY(stc_check_agreement(checks->transfers[i].peer, &checks->label,
                                    operation->sizes[i].other, endpoint->transport.rank,
                                    &checks->label, operation->sizes[i].own));
    checks->count = 0;
    endpoint->deadline = stc_deadline_start();
    return STC_OK;
}

// ---- Completion ----

static stc_status check_stalled(stc_nccl_endpoint *endpoint, const stc_nccl_operation *operation) {
    STC_TRY(stc_nccl_check(endpoint));
    if (stc_deadline_elapsed(&endpoint->deadline) <= operation->timeout + grace_seconds)
        return STC_OK;
    return stc_nccl_fail_waiting(operation->comm, &operation->checks.label, operation->peer,
                                 operation->timeout);
}

// Retires the operations that the GPU has finished, oldest first, until only `kept` are queued.
static stc_status retire(stc_nccl_endpoint *endpoint, int kept) {
    for (; endpoint->queued > kept; endpoint->queued--) {
        stc_nccl_operation *operation = endpoint->oldest;
        STC_TRY(finish_checks(endpoint, operation));
        cudaError_t result = cudaEventQuery(operation->event);
        if (stc_nccl_is_pending(result))
            return check_stalled(endpoint, operation);
        STC_TRY(stc_cuda_status(result, "cudaEventQuery"));
        endpoint->oldest = operation->next;
        operation->next = endpoint->unused;
        endpoint->unused = operation;
        endpoint->deadline = stc_deadline_start();
    }
    return STC_OK;
}

static stc_status await_retirement(stc_nccl_endpoint *endpoint, int kept) {
    for (;;) {
        STC_TRY(retire(endpoint, kept));
        if (endpoint->queued <= kept)
            return STC_OK;
        stc_nccl_pause(endpoint->deadline.last_check - endpoint->deadline.last_progress);
    }
}

stc_status stc_nccl_wait_all(stc_nccl_endpoint *endpoint) {
    STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
    return await_retirement(endpoint, 0);
}

// ---- The transport's calls ----

// Connecting blocks the host in NCCL, which cannot tell that a rank disagrees or is missing. So the
// labels are checked first.
static stc_status prepare_if_new(stc_nccl_endpoint *endpoint, stc_nccl_operation *operation,
                                 stc_nccl_collective collective) {
    if ((collective.kind != STC_EXCHANGE_GATHER && collective.kind != STC_EXCHANGE_SUM) ||
        !stc_nccl_is_new(operation->comm, collective))
        return STC_OK;
    operation->timeout = operation->comm->group->timeout;
    STC_TRY(finish_checks(endpoint, operation));
    return stc_nccl_prepare_new(endpoint, operation->comm, collective);
}

stc_status stc_nccl_start(stc_transport *transport, stc_exchange *exchange,
                          stc_exchange_kind kind) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)transport;
    STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
    STC_REQUIRE(exchange->device->gpu == endpoint->gpu,
                "%s runs on GPU %d, but its group was put on GPU %d; give both the same",
                exchange->label.text, exchange->device->gpu, endpoint->gpu);
    stc_nccl_comm *comm = stc_nccl_find_comm(endpoint, exchange->channel);
    STC_REQUIRE(comm, "%s is on a channel that has no communicator", exchange->label.text);
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, endpoint->gpu));
    if (!endpoint->unused)
        STC_TRY(add_operation(endpoint));
    stc_nccl_operation *operation = exchange->state[0] = endpoint->unused;
    endpoint->unused = operation->next;
    operation->comm = comm;
    STC_TRY(start_checks(endpoint, operation, exchange));
    STC_TRY(prepare_if_new(endpoint, operation,
                           (stc_nccl_collective){kind, exchange->transfers[0].bytes}));
    return stc_nccl_launch(endpoint, operation, exchange, kind);
}

static stc_status start(stc_transport *transport, stc_exchange *exchange) {
    stc_transport *host = ((stc_nccl_endpoint *)transport)->host;
    if (!exchange->device)
        return host->start(host, exchange);
    return stc_nccl_start(transport, exchange,
                          exchange->gathered ? STC_EXCHANGE_GATHER : STC_EXCHANGE_TRANSFERS);
}

static stc_status wait_for(stc_transport *transport, stc_exchange *exchange, double timeout) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)transport;
    if (!exchange->device)
        return endpoint->host->wait(endpoint->host, exchange, timeout);
    STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
    stc_nccl_operation *operation = exchange->state[0];
    STC_TRY(stc_nccl_release(endpoint, operation));
    STC_TRY(
        STC_CUDA_CALL(cudaStreamWaitEvent, stc_cuda_stream(exchange->device), operation->event, 0));
    operation->timeout = timeout;
    operation->next = NULL;
    *(endpoint->queued++ ? &endpoint->newest->next : &endpoint->oldest) = operation;
    endpoint->newest = operation;
    endpoint->deadline = stc_deadline_start();
    return await_retirement(endpoint, MOST_QUEUED);
}

static stc_status poll_operations(stc_transport *transport) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)transport;
    STC_TRY(stc_status_copy(endpoint->host->failure(endpoint->host)));
    STC_TRY(retire(endpoint, 0));

    // A kernel that NCCL has given up on ends like any other.
    return endpoint->queued ? STC_OK : stc_nccl_check(endpoint);
}

static void fail(stc_transport *transport, stc_status cause) {
    stc_nccl_endpoint *endpoint = (stc_nccl_endpoint *)transport;
    endpoint->host->fail(endpoint->host, cause);
    stc_nccl_abort(endpoint);
}

static stc_status failure(stc_transport *transport) {
    stc_transport *host = ((stc_nccl_endpoint *)transport)->host;
    return host->failure(host);
}

static void report(stc_transport *transport, const char *location, bool progressed) {
    stc_transport *host = ((stc_nccl_endpoint *)transport)->host;
    if (host->report)
        host->report(host, location, progressed);
}

static void query_health(stc_transport *transport, double timeout, stc_rank_health *out_health) {
    stc_transport *host = ((stc_nccl_endpoint *)transport)->host;
    if (host->query_health)
        host->query_health(host, timeout, out_health);
}

static stc_status preallocate_operations(stc_nccl_endpoint *endpoint) {
    STC_TRY(STC_CUDA_CALL(cudaSetDevice, endpoint->gpu));
    while (endpoint->operations.count < MOST_QUEUED + USUALLY_OPEN)
        STC_TRY(add_operation(endpoint));
    return STC_OK;
}

stc_status stc_nccl_endpoint_create(stc_transport *host, int gpu, const stc_nccl_library *nccl,
                                    stc_nccl_endpoint **out_endpoint) {
    stc_nccl_endpoint *endpoint = stc_allocate(1, sizeof *endpoint);
    if (!endpoint)
        return stc_out_of_memory();
    *endpoint = (stc_nccl_endpoint){
        .transport = {host->rank, host->size, start, wait_for, fail, .failure = failure,
                      .poll = poll_operations, .carries_device_memory = true, .report = report,
                      .query_health = query_health},
        .host = host,
        .nccl = *nccl,
        .gpu = gpu,
        .calling = PTHREAD_MUTEX_INITIALIZER,
        .aborting = PTHREAD_MUTEX_INITIALIZER,
    };
    stc_status status = preallocate_operations(endpoint);
    if (status)
        stc_nccl_endpoint_destroy(endpoint);
    else
        *out_endpoint = endpoint;
    return status;
}

void stc_nccl_endpoint_destroy(stc_nccl_endpoint *endpoint) {
    if (!endpoint)
        return;
    stc_nccl_abort(endpoint);
    for (const stc_nccl_comm *comm = atomic_load(&endpoint->comms); comm; comm = comm->next)
        cudaStreamDestroy(comm->stream);
    for (int i = 0; i < endpoint->operations.count; i++)
        if (endpoint->operations.items[i]->event)
            cudaEventDestroy(endpoint->operations.items[i]->event);
    pthread_mutex_destroy(&endpoint->calling);
    pthread_mutex_destroy(&endpoint->aborting);
    stc_heap_clear(&endpoint->heap);
    stc_free(endpoint);
}

#include "collectives/ops/async_collective.h"

#include "device/device.h"

#include <string.h>

static stc_async_collective *async_of(const stc_call *call) {
    return *(stc_async_collective *const *)call->attributes;
}

static stc_status infer_start(stc_call *call) {
    const stc_async_collective *async = async_of(call);
    call->output_count = async->count;
    for (int i = 0; i < async->count; i++)
        call->outputs[i].type = async->recv_buffers[i];
    return STC_OK;
}

static stc_transfer transfer_of(const stc_tensor *tensor, stc_element_range run, int peer,
                                bool sending) {
    int64_t size = stc_dtype_bytes(tensor->type.dtype);
    return (stc_transfer){peer,
                          sending,
                          run.count ? (char *)tensor->data + run.first * size : NULL,
                          run.count * size,
                          {0}};
}

static void copy(stc_device *device, void *to, const void *from, int64_t bytes) {
    if (device)
        device->backend->copy(device, to, from, bytes);
    else
        memcpy(to, from, (size_t)bytes);
}

static bool gathers(const stc_async_collective *async) {
    return async->exchange.label.collective == STC_ALL_GATHER && async->count == 1;
}

static stc_status start(const stc_call *call) {
    stc_async_collective *async = async_of(call);
    const stc_group *group = async->group;
    stc_exchange *exchange = &async->exchange;
    exchange->count = 0;
    exchange->device = call->device;
    exchange->gathered = gathers(async) ? call->outputs[0].data : NULL;
    for (int i = 0; i < async->count; i++) {
        for (int rank = 0; rank < group->size; rank++) {
            const stc_route *route = stc_async_collective_route(async, i, rank);
            stc_transfer send =
                transfer_of(&call->inputs[i], route->sent, stc_group_member(group, rank), true);
            stc_transfer receive = transfer_of(&call->outputs[i], route->received,
                                               stc_group_member(group, rank), false);
            if (rank == group->rank && send.data && receive.data)
                copy(call->device, receive.data, send.data, receive.bytes);
            if (rank != group->rank && route->sent.exists)
                exchange->transfers[exchange->count++] = send;
            if (rank != group->rank && route->received.exists)
                exchange->transfers[exchange->count++] = receive;
        }
    }
    return async->sums ? stc_group_start_as(group, exchange, STC_EXCHANGE_SUM)
                       : stc_group_start(group, exchange);
}

static stc_status infer_wait(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_F32, 0);
    return STC_OK;
}

static stc_status wait_for(const stc_call *call) {
    return stc_group_wait(async_of(call)->group, &async_of(call)->exchange);
}

static const stc_op start_op = {
    .name = "collective",
    .attributes_size = sizeof(stc_async_collective *),
    .infer = infer_start,
    .kernel = start,
    .cuda_kernel = start,
    .on_host = true,
};

// It reads every x and every receive buffer, which keeps their memory from being reused while in
// flight.
static const stc_op wait_op = {
    .name = "wait",
    .attributes_size = sizeof(stc_async_collective *),
    .infer = infer_wait,
    .kernel = wait_for,
    .cuda_kernel = wait_for,
    .on_host = true,
};

stc_group *stc_async_collective_use(const stc_node *node, stc_group_use *use) {
    if (node->op != &start_op)
        return NULL;
    const stc_async_collective *async = *(stc_async_collective *const *)node->attributes;
    use->kind = async->sums      ? STC_EXCHANGE_SUM
                : gathers(async) ? STC_EXCHANGE_GATHER
                                 : STC_EXCHANGE_TRANSFERS;
    use->bytes = stc_type_bytes(async->recv_buffers[0]) / (async->sums ? 1 : async->group->size);
    return async->group;
}

static void fail_group(void *group, stc_status cause) {
    stc_group_fail(group, cause);
}

static stc_status poll_group(void *group) {
    return stc_group_poll(group);
}

stc_async_collective *stc_async_collective_create(stc_graph *graph, stc_group *group,
                                                  stc_label label, int count) {
    stc_async_collective *async = STC_NEW(&graph->heap, stc_async_collective, 1);
    stc_route *routes = STC_NEW(&graph->heap, stc_route, (int64_t)count * group->size);
    stc_transfer *transfers = STC_NEW(&graph->heap, stc_transfer, 2 * (int64_t)count * group->size);
    STC_PUSH(&graph->heap, &graph->listeners,
             (stc_listener){.notify = fail_group, .context = group, .poll = poll_group});
    if (!async || !stc_graph_ok(graph))
        return NULL;
    *async = (stc_async_collective){.group = group,
                                    .count = count,
                                    .routes = routes,
                                    .exchange = {.label = label, .transfers = transfers}};
    return async;
}

void stc_async_collective_record(stc_graph *graph, stc_async_collective *async, const stc_value *x,
                                 stc_value *out_recv_buffers) {
    stc_value operands[2 * STC_MAX_COALESCED] = {0};
    for (int i = 0; i < async->count; i++)
        operands[i] = stc_detach(graph, x[i]);

    // Ranks that are not in step reach their finishes at different points among their starts, so
    // each queue needs a channel of its own for its exchanges to match in order. NCCL needs one
    // order over all channels, so there every exchange begins among the starts.
    const stc_group *group = async->group;
    bool follows = graph->queue == STC_QUEUE_FINISHES && (group->in_step || !group->connect);
    async->exchange.channel = group->channel + (follows && !group->in_step);
    graph->queue = follows ? STC_QUEUE_FINISHES : STC_QUEUE_STARTS;
    stc_apply(graph, &start_op, &async, operands, async->count, operands + async->count);
    graph->queue = STC_QUEUE_FINISHES;
    stc_value done = stc_apply(graph, &wait_op, &async, operands, 2 * async->count, NULL);
    for (int i = 0; i < async->count; i++)
        out_recv_buffers[i] = stc_join(graph, operands[async->count + i], done);
}

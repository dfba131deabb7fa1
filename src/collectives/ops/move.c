// The collectives that only move data: all-to-all, broadcast, send and receive.
#include "collectives/ops/request.h"

#include <inttypes.h>
#include <stdio.h>

// The entries in all, or -1 if they make no sense.
static int64_t total_of(const int64_t *runs, int size) {
    int64_t total = 0;
    for (int rank = 0; rank < size; rank++)
        if (runs[rank] < 0 || __builtin_add_overflow(total, runs[rank], &total))
            return -1;
    return total;
}

static void record_all_to_all(stc_graph *graph, const stc_request *request, const stc_value *x,
                              stc_value *out_y) {
    const stc_group *group = request->group;
    stc_type type = stc_value_type(graph, x[0]);
    stc_request entries =
        *request; // ranks agree on the type of an entry, not on how many they have
    entries.type = type;
    entries.type.shape[0] = 1;
    stc_async_collective *async = stc_request_create_async(graph, &entries, NULL, " entries");
    if (!async)
        return;
    async->recv_buffers[0] = type;
    async->recv_buffers[0].shape[0] = total_of(request->received, group->size);
    if (total_of(request->sent, group->size) != type.shape[0] ||
        !stc_type_is_valid(async->recv_buffers[0]) ||
        request->sent[group->rank] != request->received[group->rank]) {
        stc_graph_fail(
            graph,
            "an all-to-all of %s needs runs that are not negative, that send all %" PRId64
            " entries, and that send this rank what it receives from itself",
            stc_type_describe(type).text, type.shape[0]);
        return;
    }
    int64_t entry = stc_type_elements(entries.type);
    stc_route route = {{.exists = true}, {.exists = true}};
    for (int rank = 0; rank < group->size; rank++) {
        route.sent = (stc_element_range){true, route.sent.first + route.sent.count,
                                         request->sent[rank] * entry};
        route.received = (stc_element_range){true, route.received.first + route.received.count,
                                             request->received[rank] * entry};
        *stc_async_collective_route(async, 0, rank) = route;
    }
    stc_async_collective_record(graph, async, x, out_y);
}

static void swap_runs(stc_request *request) {
    const int64_t *sent = request->sent;
    request->sent = request->received;
    request->received = sent;
}

static const stc_collective_rule all_to_all_rule = {STC_ALL_TO_ALL, "an all-to-all",
                                                    record_all_to_all, swap_runs};

stc_value stc_all_to_all(stc_graph *graph, stc_group *group, stc_value x, const int64_t *sent,
                         const int64_t *received) {
    stc_type type = stc_value_type(graph, x);
    int size = group ? group->size : 1;
    if (x.id && (type.axes == 0 || !sent != !received || (!sent && type.shape[0] % size)))
        return stc_graph_fail(graph,
                              "an all-to-all of %s over %d ranks needs a first axis that they "
                              "divide, or both lists of runs",
                              stc_type_describe(type).text, size);
    int64_t *runs = STC_NEW(&graph->heap, int64_t, 2 * (int64_t)size);
    if (!runs)
        return STC_ABSENT;
    for (int rank = 0; rank < size; rank++) {
        runs[rank] = sent ? sent[rank] : type.shape[0] / size;
        runs[size + rank] = received ? received[rank] : type.shape[0] / size;
    }
    stc_request request = {
        .rule = &all_to_all_rule, .group = group, .sent = runs, .received = runs + size};
    return stc_request_record_one(graph, request, x, 0);
}

static void record_broadcast(stc_graph *graph, const stc_request *request, const stc_value *x,
                             stc_value *out_y) {
    char detail[32];
    snprintf(detail, sizeof detail, " from rank %d",
             stc_group_member(request->group, request->rank));
    stc_async_collective *async = stc_request_create_async(graph, request, x, detail);
    if (!async)
        return;
    async->recv_buffers[0] = stc_value_type(graph, x[0]);
    stc_element_range whole = {true, 0, stc_type_elements(async->recv_buffers[0])};
    stc_async_collective_route(async, 0, request->rank)->received = whole;
    for (int rank = 0; request->group->rank == request->rank && rank < request->group->size; rank++)
        stc_async_collective_route(async, 0, rank)->sent = whole;
    stc_async_collective_record(graph, async, x, out_y);
}

static void sum_on_root(stc_request *request) {
    request->rule = &stc_reduce_rule;
}

static const stc_collective_rule broadcast_rule = {STC_BROADCAST, "a broadcast", record_broadcast,
                                                   sum_on_root};

stc_value stc_broadcast(stc_graph *graph, stc_group *group, stc_value x, int root) {
    return stc_request_record_one(
        graph, (stc_request){.rule = &broadcast_rule, .group = group, .rank = root}, x, 0);
}

// A send turns a tensor into a phony, and a receive a phony into a tensor. Each is the other's
// gradient.
static const stc_collective_rule send_rule, receive_rule;

static void record_transfer(stc_graph *graph, const stc_request *request, const stc_value *x,
                            stc_value *out_y) {
    if (request->rank == request->group->rank || !stc_type_is_valid(request->type)) {
        stc_graph_fail(graph, "rank %d cannot transfer %s with rank %d", request->group->rank,
                       stc_type_describe(request->type).text, request->rank);
        return;
    }
    stc_async_collective *async = stc_request_create_async(graph, request, NULL, "");
    if (!async)
        return;
    bool sending = request->rule == &send_rule;
    stc_route *route = stc_async_collective_route(async, 0, request->rank);
    *(sending ? &route->sent : &route->received) =
        (stc_element_range){true, 0, stc_type_elements(request->type)};
    async->recv_buffers[0] = sending ? STC_TYPE(STC_F32, 0) : request->type;
    stc_async_collective_record(graph, async, x, out_y);
}

static void turn_around(stc_request *request) {
    request->rule = request->rule == &send_rule ? &receive_rule : &send_rule;
}

static const stc_collective_rule send_rule = {STC_POINT_TO_POINT, "a transfer", record_transfer,
                                              turn_around};
static const stc_collective_rule receive_rule = {STC_POINT_TO_POINT, "a transfer", record_transfer,
                                                 turn_around};

stc_value stc_send(stc_graph *graph, stc_group *group, stc_value x, int to) {
    stc_request request = {.rule = &send_rule,
                           .group = group,
                           .rank = to,
                           .type = stc_value_type(graph, x),
                           .optional_backward = true};
    return stc_request_record_one(graph, request, x, 0);
}

stc_value stc_receive(stc_graph *graph, stc_group *group, stc_type type, int from,
                      bool differentiable) {
    stc_request request = {.rule = &receive_rule,
                           .group = group,
                           .rank = from,
                           .type = type,
                           .differentiable = differentiable && stc_dtype_is_real(type.dtype)};
    return stc_request_record_one(graph, request, stc_fill(graph, STC_TYPE(STC_F32, 0), 0), 0);
}

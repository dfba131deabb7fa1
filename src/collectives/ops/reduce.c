// The collectives that gather and reduce. A reduction sends each piece to its owner, who combines
// the pieces in rank order. That moves as many bytes as a ring does, and fixes the rounding.
#include "collectives/ops/request.h"

#include <stagecoach/ops.h>

#include "ops/pieces.h"

#include <inttypes.h>
#include <stdio.h>

static int64_t elements_of(const stc_graph *graph, stc_value x) {
    return stc_type_elements(stc_value_type(graph, x));
}

// The elements of a tensor that a rank owns: all on the root of a reduce, and else an even share.
static stc_element_range piece_of(const stc_request *request, int64_t elements, int rank) {
    if (request->rule == &stc_reduce_rule)
        return (stc_element_range){rank == request->rank, 0, rank == request->rank ? elements : 0};
    int64_t size = request->group->size;
    int64_t share = elements / size, extra = elements % size;
    return (stc_element_range){true, rank * share + (rank < extra ? rank : extra),
                               share + (rank < extra)};
}

// Gives this rank's piece of each reduction, flat.
static void reduce_pieces(stc_graph *graph, const stc_request *request, stc_async_collective *async,
                          const stc_value *x, stc_value *out_pieces) {
    const stc_group *group = request->group;
    for (int i = 0; i < request->count; i++) {
        stc_element_range own = piece_of(request, elements_of(graph, x[i]), group->rank);
        async->recv_buffers[i] =
            STC_TYPE(stc_value_type(graph, x[i]).dtype, group->size - 1, own.count);
        for (int rank = 0, row = 0; rank < group->size; rank++)
            if (rank != group->rank)
                *stc_async_collective_route(async, i, rank) =
                    (stc_route){piece_of(request, elements_of(graph, x[i]), rank),
                                {own.exists, row++ * own.count, own.count}};
    }
    stc_value recv_buffers[STC_MAX_COALESCED];
    stc_async_collective_record(graph, async, x, recv_buffers);
    for (int i = 0; i < request->count; i++) {
        stc_reduce_attributes attributes = {
            .reduction = request->reduction,
            .tree = request->tree,
            .rank = group->rank,
            .first = piece_of(request, elements_of(graph, x[i]), group->rank).first};
        out_pieces[i] = STC_APPLY(graph, &stc_op_reduce_pieces, &attributes, recv_buffers[i],
                                  stc_detach(graph, x[i]));
    }
}

// Joins every rank's piece into a tensor of the type of its receive buffer.
static void gather_pieces(stc_graph *graph, const stc_request *request, stc_async_collective *async,
                          const stc_value *pieces, stc_value *out_wholes) {
    for (int i = 0; i < request->count; i++)
        for (int rank = 0; rank < request->group->size; rank++)
            *stc_async_collective_route(async, i, rank) =
                (stc_route){{true, 0, elements_of(graph, pieces[i])},
                            piece_of(request, stc_type_elements(async->recv_buffers[i]), rank)};
    stc_async_collective_record(graph, async, pieces, out_wholes);
}

typedef struct detail {
    char text[48];
} detail;

static detail describe(const stc_request *request, bool reduces, bool has_axis) {
    static const char *const names[] = {" (sum)", " (mean)", " (minimum)", " (maximum)"};
    detail d = {""};
    int used = has_axis ? snprintf(d.text, sizeof d.text, " along axis %d", request->axes[0]) : 0;
    snprintf(d.text + used, sizeof d.text - (size_t)used, "%s",
             reduces ? names[request->reduction] : "");
    return d;
}

static bool check_axes(stc_graph *graph, const stc_request *request, const stc_value *x,
                       int64_t multiple) {
    for (int i = 0; i < request->count; i++) {
        stc_type type = stc_value_type(graph, x[i]);
        int axis = request->axes[i];
        if (axis < 0 || axis >= type.axes)
            stc_graph_fail(graph, "%s of %s has no axis %d", request->rule->name,
                           stc_type_describe(type).text, axis);
        else if (type.shape[axis] % multiple)
            stc_graph_fail(graph, "%s cannot cut axis %d of %s into %" PRId64 " equal parts",
                           request->rule->name, axis, stc_type_describe(type).text, multiple);
    }
    return stc_graph_ok(graph);
}

static int64_t elements_before(stc_type type, int axis) {
    int64_t outer = 1;
    for (int a = 0; a < axis; a++)
        outer *= type.shape[a];
    return outer;
}

static void record_all_gather(stc_graph *graph, const stc_request *request, const stc_value *x,
                              stc_value *out_y) {
    stc_async_collective *async =
        stc_request_create_async(graph, request, x, describe(request, false, true).text);
    if (!check_axes(graph, request, x, 1) || !async)
        return;
    for (int i = 0; i < request->count; i++) {
        async->recv_buffers[i] = stc_value_type(graph, x[i]);
        async->recv_buffers[i].shape[request->axes[i]] *= request->group->size;
        if (!stc_type_is_valid(async->recv_buffers[i])) {
            stc_graph_fail(graph, "the result of %s is too large", async->exchange.label.text);
            return;
        }
    }
    gather_pieces(graph, request, async, x, out_y);
    for (int i = 0; i < request->count; i++) {
        out_y[i] = stc_swap_blocks(graph, out_y[i], request->group->size,
                                   elements_before(async->recv_buffers[i], request->axes[i]));
        if (request->reduction == STC_MEAN) // it is the gradient of a mean
            out_y[i] = stc_scale(graph, out_y[i], 1.0 / request->group->size);
    }
}

static void record_reduce_scatter(stc_graph *graph, const stc_request *request, const stc_value *x,
                                  stc_value *out_y) {
    int size = request->group->size;
    stc_async_collective *async =
        stc_request_create_async(graph, request, x, describe(request, true, true).text);
    if (!check_axes(graph, request, x, size) || !async)
        return;
    stc_value by_rank[STC_MAX_COALESCED];
    for (int i = 0; i < request->count; i++)
        by_rank[i] =
            stc_swap_blocks(graph, stc_detach(graph, x[i]),
                            elements_before(stc_value_type(graph, x[i]), request->axes[i]), size);
    reduce_pieces(graph, request, async, by_rank, out_y);
    for (int i = 0; i < request->count; i++) {
        stc_type type = stc_value_type(graph, x[i]);
        type.shape[request->axes[i]] /= size;
        if (type.axes != 1)
            out_y[i] = stc_reshape(graph, out_y[i], type);
    }
}

static void record_all_reduce(stc_graph *graph, const stc_request *request, const stc_value *x,
                              stc_value *out_y) {
    stc_async_collective *there =
        stc_request_create_async(graph, request, x, describe(request, true, false).text);
    stc_async_collective *back =
        stc_request_create_async(graph, request, x, describe(request, true, false).text);
    if (!there || !back)
        return;
    stc_value pieces[STC_MAX_COALESCED];
    reduce_pieces(graph, request, there, x, pieces);
    for (int i = 0; i < request->count; i++)
        back->recv_buffers[i] = stc_value_type(graph, x[i]);
    gather_pieces(graph, request, back, pieces, out_y);
}

// The gradient of a broadcast: the sum on the root, and zeros elsewhere.
static void record_reduce(stc_graph *graph, const stc_request *request, const stc_value *x,
                          stc_value *out_y) {
    stc_async_collective *async = stc_request_create_async(graph, request, x, "");
    if (!async)
        return;
    reduce_pieces(graph, request, async, x, out_y);
    stc_type type = stc_value_type(graph, x[0]);
    out_y[0] = request->group->rank == request->rank ? stc_reshape(graph, out_y[0], type)
                                                     : stc_fill(graph, type, 0);
}

static const stc_collective_rule reduce_scatter_rule;

static void swap_gather_and_scatter(stc_request *request) {
    request->rule =
        request->rule == &stc_all_gather_rule ? &reduce_scatter_rule : &stc_all_gather_rule;
}

const stc_collective_rule stc_all_gather_rule = {STC_ALL_GATHER, "an all-gather", record_all_gather,
                                                 swap_gather_and_scatter};
static const stc_collective_rule reduce_scatter_rule = {
    STC_REDUCE_SCATTER, "a reduce-scatter", record_reduce_scatter, swap_gather_and_scatter};
const stc_collective_rule stc_reduce_rule = {STC_REDUCE, "a reduce", record_reduce, NULL};
static const stc_collective_rule all_reduce_rule = {STC_ALL_REDUCE, "an all-reduce",
                                                    record_all_reduce, NULL};

void stc_all_reduce_coalesced(stc_graph *graph, stc_group *group, const stc_value *x, int count,
                              stc_reduction reduction, stc_value *out_y) {
    stc_request request = {.rule = &all_reduce_rule, .group = group, .reduction = reduction};
    stc_request_record(graph, request, x, count, NULL, out_y);
}

void stc_all_gather_coalesced(stc_graph *graph, stc_group *group, const stc_value *x, int count,
                              const int *axes, stc_value *out_y) {
    stc_request_record(graph, (stc_request){.rule = &stc_all_gather_rule, .group = group}, x, count,
                       axes, out_y);
}

void stc_reduce_scatter_coalesced(stc_graph *graph, stc_group *group, const stc_value *x, int count,
                                  stc_reduction reduction, const int *axes, stc_value *out_y) {
    stc_request request = {.rule = &reduce_scatter_rule, .group = group, .reduction = reduction};
    stc_request_record(graph, request, x, count, axes, out_y);
}

stc_value stc_all_reduce(stc_graph *graph, stc_group *group, stc_value x, stc_reduction reduction) {
    stc_all_reduce_coalesced(graph, group, (stc_value[]){x}, 1, reduction, &x);
    return x;
}

// Its routes, to the next rank and from the last, only say where the buffers are and whose labels
// to compare.
stc_value stc_all_reduce_integers(stc_graph *graph, stc_group *group, stc_value x) {
    if (!group->start_as || group->size == 1)
        return stc_all_reduce(graph, group, x, STC_SUM);
    stc_request request = {.rule = &all_reduce_rule, .group = group, .count = 1};
    stc_async_collective *async =
        stc_request_create_async(graph, &request, &x, describe(&request, true, false).text);
    if (!async)
        return STC_ABSENT;
    async->sums = true;
    async->recv_buffers[0] = stc_value_type(graph, x);
    stc_element_range whole = {true, 0, elements_of(graph, x)};
    stc_async_collective_route(async, 0, (group->rank + 1) % group->size)->sent = whole;
    stc_async_collective_route(async, 0, (group->rank + group->size - 1) % group->size)->received =
        whole;
    stc_value sum;
    stc_async_collective_record(graph, async, &x, &sum);
    graph->queue = STC_QUEUE_NONE;
    return sum;
}

stc_value stc_all_gather(stc_graph *graph, stc_group *group, stc_value x, int axis) {
    stc_all_gather_coalesced(graph, group, (stc_value[]){x}, 1, &axis, &x);
    return x;
}

stc_value stc_reduce_scatter(stc_graph *graph, stc_group *group, stc_value x,
                             stc_reduction reduction, int axis) {
    stc_reduce_scatter_coalesced(graph, group, (stc_value[]){x}, 1, reduction, &axis, &x);
    return x;
}

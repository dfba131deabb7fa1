#include "collectives/ops/mesh_exchange.h"

#include "base/integer.h"
#include "base/status.h"
#include "collectives/group.h"
#include "collectives/mesh.h"
#include "device/device.h"
#include "graph/graph.h"
#include "ops/pieces.h"

#include <stagecoach/ops.h>

#include <string.h>

// Up to this size of all ranks' values, one exchange of the whole is quicker than two of pieces.
enum { MOST_GATHERED_BYTES = 1 << 20 };

static stc_status infer(stc_call *call) {
    const stc_exchange_attributes *attributes = call->attributes;
    int64_t copies = attributes->gathers ? attributes->axis.size : 1;
    STC_REQUIRE(stc_type_is_valid(attributes->type) &&
                    stc_type_bytes(attributes->type) ==
                        stc_size_multiply(stc_type_bytes(call->inputs[0].type), copies),
                "the ranks' pieces do not make up %s", stc_type_describe(attributes->type).text);
    call->outputs[0].type = attributes->type;
    return STC_OK;
}

static char *piece_of(const stc_tensor *tensor, int64_t bytes, int index) {
    return bytes ? (char *)tensor->data + index * bytes : NULL;
}

static void copy_piece(const stc_call *call, int rank) {
    const stc_exchange_attributes *attributes = call->attributes;
    int64_t bytes = stc_type_bytes(call->outputs[0].type) / attributes->axis.size;
    char *sent = piece_of(&call->inputs[0], bytes, attributes->gathers ? 0 : rank);
    char *received = piece_of(&call->outputs[0], bytes, rank);
    if (call->device)
        call->device->backend->copy(call->device, received, sent, bytes);
    else if (bytes)
        memcpy(received, sent, (size_t)bytes);
}

static stc_status exchange(const stc_call *call) {
    const stc_exchange_attributes *attributes = call->attributes;
    const stc_tensor *x = &call->inputs[0], *y = &call->outputs[0];
    if (!call->rank) { // a profile runs the layer alone, and its own pieces stand for the others'
        for (int rank = 0; rank < attributes->axis.size; rank++)
            copy_piece(call, rank);
        return STC_OK;
    }
    stc_mesh *mesh = call->rank->mesh;
    stc_group *group = stc_group_along(mesh, attributes->axis.name);
    int64_t bytes = stc_type_bytes(y->type) / group->size;
    stc_exchange pieces = {.channel = group->channel,
                           .label = attributes->label,
                           .transfers = mesh->transfers,
                           .device = call->device,
                           .gathered = attributes->gathers ? y->data : NULL};
    for (int rank = 0; rank < group->size; rank++) {
        char *sent = piece_of(x, bytes, attributes->gathers ? 0 : rank);
        char *received = piece_of(y, bytes, rank);
        int peer = stc_group_member(group, rank);
        if (rank != group->rank) {
            pieces.transfers[pieces.count++] = (stc_transfer){peer, true, sent, bytes, {0}};
            pieces.transfers[pieces.count++] = (stc_transfer){peer, false, received, bytes, {0}};
        } else {
            copy_piece(call, rank);
        }
    }
    return stc_group_complete(group, &pieces);
}

// Its time is that of the link, which the planner adds.
static double cost_nothing(const stc_call *call) {
    (void)call;
    return 0;
}

const stc_op stc_op_mesh_exchange = {
    .name = "collective",
    .attributes_size = sizeof(stc_exchange_attributes),
    .compared_size = sizeof(stc_axis),
    .infer = infer,
    .cost = cost_nothing,
    .kernel = exchange,
    .cuda_kernel = exchange,
    .on_host = true,
};

static stc_value record(stc_graph *graph, stc_collective collective, stc_axis axis, bool gathers,
                        stc_value x, stc_type type) {
    static const char *const names[] = {[STC_ALL_GATHER] = "an all-gather",
                                        [STC_REDUCE_SCATTER] = "a reduce-scatter",
                                        [STC_ALL_REDUCE] = "an all-reduce",
                                        [STC_ALL_TO_ALL] = "an all-to-all"};
    x = stc_detach(graph, x);
    if (axis.size == 1)
        return stc_reshape(graph, x, type);
    stc_exchange_attributes attributes = {
        axis, gathers, type,
        stc_label_make(collective, type.dtype, "%s of %s along %s", names[collective],
                       stc_type_describe(stc_value_type(graph, x)).text,
                       stc_mesh_axis_name(axis.name))};
    return STC_APPLY(graph, &stc_op_mesh_exchange, &attributes, x);
}

stc_value stc_mesh_all_gather(stc_graph *graph, stc_axis axis, stc_value x, stc_type type) {
    return record(graph, STC_ALL_GATHER, axis, true, x, type);
}

stc_value stc_mesh_all_to_all(stc_graph *graph, stc_axis axis, stc_value x, stc_type type) {
    return record(graph, STC_ALL_TO_ALL, axis, false, x, type);
}

static stc_value reduce(stc_graph *graph, stc_collective collective, stc_axis axis, bool gathers,
                        stc_value x, stc_reduction reduction, stc_type type) {
    stc_value pieces = record(graph, collective, axis, gathers, x,
                              STC_TYPE(type.dtype, axis.size, stc_type_elements(type)));
    stc_reduce_attributes attributes = {.reduction = reduction, .tree = axis.size};
    if (axis.size > 1)
        pieces = STC_APPLY(graph, &stc_op_reduce_pieces, &attributes, pieces, STC_ABSENT);
    return stc_reshape(graph, pieces, type);
}

stc_value stc_mesh_reduce_scatter(stc_graph *graph, stc_axis axis, stc_value x,
                                  stc_reduction reduction, stc_type type) {
    return reduce(graph, STC_REDUCE_SCATTER, axis, false, x, reduction, type);
}

stc_value stc_mesh_all_reduce(stc_graph *graph, stc_axis axis, stc_value x,
                              stc_reduction reduction) {
    stc_type type = stc_value_type(graph, x);
    int64_t elements = stc_type_elements(type);
    if (axis.size <= 2 || stc_type_bytes(type) <= MOST_GATHERED_BYTES / axis.size)
        return reduce(graph, STC_ALL_REDUCE, axis, true, x, reduction, type);

    stc_type piece = STC_TYPE(type.dtype, stc_divide_up(elements, axis.size));
    stc_type padded = STC_TYPE(type.dtype, piece.shape[0] * axis.size);
    stc_type padding = STC_TYPE(type.dtype, padded.shape[0] - elements);
    x = stc_reshape(graph, stc_detach(graph, x), STC_TYPE(type.dtype, elements));
    if (padding.shape[0])
        x = stc_concatenate(graph, x, stc_fill(graph, padding, 0), 0);
    x = reduce(graph, STC_ALL_REDUCE, axis, false, x, reduction, piece);
    x = record(graph, STC_ALL_REDUCE, axis, true, x, padded);
    return stc_reshape(graph, padding.shape[0] ? stc_slice(graph, x, 0, 0, elements) : x, type);
}

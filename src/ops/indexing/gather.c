#include "ops/indexing/gather.h"

#include "graph/caller.h"
#include "ops/ops.h"
#include "ops/totals.h"

#include <inttypes.h>
#include <string.h>

stc_gather_shape stc_gather_shape_of(const stc_call *call) {
    const stc_gather_attributes *along = call->attributes;
    const stc_type *indices = &call->inputs[1].type;
    stc_gather_shape shape = {1, along->size, indices->shape[along->axis], 1};
    for (int axis = 0; axis < indices->axes; axis++) {
        shape.outer *= axis < along->axis ? indices->shape[axis] : 1;
        shape.inner *= axis > along->axis ? indices->shape[axis] : 1;
    }
    return shape;
}

// The element of x that the index at a position names.
static stc_status locate(const stc_call *call, stc_gather_shape shape, int64_t position,
                         int64_t *out_element) {
    int64_t index = 0;
    STC_TRY(stc_read_index(&call->inputs[1], position, shape.size, &index));
    int64_t outer = position / shape.inner / shape.count;
    *out_element = (outer * shape.size + index) * shape.inner + position % shape.inner;
    return STC_OK;
}

stc_status stc_gather_check_indices(const stc_call *call) {
    int64_t size = ((const stc_gather_attributes *)call->attributes)->size, index = 0;
    for (int64_t p = 0, count = stc_type_elements(call->inputs[1].type); p < count; p++)
        STC_TRY(stc_read_index(&call->inputs[1], p, size, &index));
    return STC_OK;
}

// ---- Gathering ----

static stc_status infer_gather(stc_call *call) {
    call->outputs[0].type = call->inputs[1].type;
    call->outputs[0].type.dtype = call->inputs[0].type.dtype;
    return STC_OK;
}

static void differentiate_gather(stc_graph *graph, stc_backward *backward) {
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_gather_gradient, backward->attributes,
                                             backward->output_gradients[0], backward->inputs[1]);
}

// Only the elements that are named get touched, and each may be a trip to memory.
static double gather_cost(const stc_call *call) {
    return 64 * (double)stc_type_elements(call->inputs[1].type);
}

static stc_status gather(const stc_call *call) {
    stc_gather_shape shape = stc_gather_shape_of(call);
    int64_t size = stc_dtype_bytes(call->inputs[0].type.dtype);
    for (int64_t p = 0, count = stc_type_elements(call->inputs[1].type); p < count; p++) {
        int64_t from = 0;
        STC_TRY(locate(call, shape, p, &from));
        memcpy((char *)call->outputs[0].data + p * size,
               (const char *)call->inputs[0].data + from * size, (size_t)size);
    }
    return STC_OK;
}

// ---- Scattering ----

static stc_status infer_gather_gradient(stc_call *call) {
    const stc_gather_attributes *along = call->attributes;
    call->outputs[0].type.shape[along->axis] = along->size;
    return STC_OK;
}

static void differentiate_scatter(stc_graph *graph, stc_backward *backward) {
    stc_value dy = backward->output_gradients[0];
    backward->input_gradients[0] = dy;
    if (backward->wanted[2])
        backward->input_gradients[2] =
            STC_APPLY(graph, &stc_op_gather, backward->attributes, dy, backward->inputs[1]);
}

static void start_totals(const stc_call *call) {
    const stc_tensor *x = &call->inputs[0], *y = &call->outputs[0];
    bool from_x = stc_scatter_source(call) != x;
    int64_t count = stc_type_elements(y->type);
    if (from_x && count && x->type.dtype == y->type.dtype)
        memmove(y->data, x->data, (size_t)stc_type_bytes(y->type));
    else
        for (int64_t i = 0; i < count; i++)
            stc_tensor_set(y, i, from_x ? stc_tensor_get(x, i) : 0);
}

// Integers wrap around.
static stc_status add_terms(const stc_call *call) {
    stc_gather_shape shape = stc_gather_shape_of(call);
    const stc_tensor *source = stc_scatter_source(call), *y = &call->outputs[0];
    start_totals(call);
    for (int64_t p = 0, count = stc_type_elements(source->type); p < count; p++) {
        int64_t to = 0;
        STC_TRY(locate(call, shape, p, &to));
        if (y->type.dtype == STC_I32)
            ((uint32_t *)y->data)[to] += ((const uint32_t *)source->data)[p];
        else if (y->type.dtype == STC_I64)
            ((uint64_t *)y->data)[to] += ((const uint64_t *)source->data)[p];
        else
            stc_tensor_set(y, to, stc_tensor_get(y, to) + stc_tensor_get(source, p));
    }
    return STC_OK;
}

// Totals of their own would clear an output that lies over x.
static stc_status scatter(const stc_call *call) {
    stc_dtype dtype = call->outputs[0].type.dtype;
    return stc_dtype_widened(dtype) == dtype ? add_terms(call) : stc_total_outputs(call, add_terms);
}

const stc_op stc_op_gather = {
    .name = "gather",
    .attributes_size = sizeof(stc_gather_attributes),
    .compared_size = sizeof(stc_gather_attributes),
    .infer = infer_gather,
    .gradient = differentiate_gather,
    .cost = gather_cost,
    .kernel = gather,
};

const stc_op stc_op_gather_gradient = {
    .name = "gather_gradient",
    .attributes_size = sizeof(stc_gather_attributes),
    .infer = infer_gather_gradient,
    .kernel = scatter,
};

const stc_op stc_op_scatter_add = {
    .name = "scatter_add",
    .attributes_size = sizeof(stc_gather_attributes),
    .compared_size = sizeof(stc_gather_attributes),
    .gradient = differentiate_scatter,
    .kernel = scatter,
    .overwrites = 1U << 0,
};

// ---- Recording. Operands may be longer than the indices, and are cut for the ops. ----

// Along `spared`, or with -1 along no axis, the operand may be of any size.
static bool covers(stc_graph *graph, stc_value operand, const char *name, stc_value indices,
                   int spared) {
    stc_type own = stc_value_type(graph, operand), needed = stc_value_type(graph, indices);
    if (!operand.id || !indices.id)
        stc_graph_fail(graph, "%s absent", operand.id ? "the indices are" : "the source is");
    else if (needed.dtype != STC_I32 && needed.dtype != STC_I64)
        stc_graph_fail(graph, "the indices must be i32 or i64");
    else if (own.axes != needed.axes)
        stc_graph_fail(graph, "the indices must have as many axes as %s", name);
    for (int axis = 0; axis < own.axes && stc_graph_ok(graph); axis++)
        if (axis != spared && needed.shape[axis] > own.shape[axis])
            stc_graph_fail(graph,
                           "along axis %d there are %" PRId64 " indices, but %s has only %" PRId64
                           " entries",
                           axis, needed.shape[axis], name, own.shape[axis]);
    if (stc_graph_ok(graph) && spared >= 0 && !own.shape[spared] && stc_type_elements(needed))
        stc_graph_fail(graph, "axis %d is empty, so no index is inside it", spared);
    return stc_graph_ok(graph);
}

static stc_value cut_to(stc_graph *graph, stc_value x, stc_value indices, int spared) {
    stc_type own = stc_value_type(graph, x), needed = stc_value_type(graph, indices);
    for (int axis = 0; axis < own.axes; axis++)
        if (axis != spared && own.shape[axis] > needed.shape[axis])
            x = stc_slice(graph, x, axis, 0, needed.shape[axis]);
    return x;
}

stc_value stc_gather(stc_graph *graph, stc_value x, int axis, stc_value indices) {
    STC_NAME_OP(graph, "gather", x, indices);
    if (!stc_resolve_axis(graph, x, &axis) || !covers(graph, x, "x", indices, axis))
        return STC_ABSENT;
    stc_gather_attributes along = {axis, stc_value_type(graph, x).shape[axis]};
    return STC_APPLY(graph, &stc_op_gather, &along, cut_to(graph, x, indices, axis), indices);
}

// What lies beyond the indices is set aside, an axis at a time, and joined to the result.
static stc_value scatter_into(stc_graph *graph, stc_value x, const stc_gather_attributes *along,
                              stc_value indices, stc_value source) {
    stc_type own = stc_value_type(graph, x), needed = stc_value_type(graph, indices);
    for (int axis = 0; axis < own.axes; axis++) {
        int64_t count = needed.shape[axis];
        if (axis == along->axis || own.shape[axis] == count)
            continue;
        stc_value rest = stc_slice(graph, x, axis, count, own.shape[axis] - count);
        x = scatter_into(graph, stc_slice(graph, x, axis, 0, count), along, indices, source);
        return stc_concatenate(graph, x, rest, axis);
    }
    return STC_APPLY(graph, &stc_op_scatter_add, along, x, indices, source);
}

stc_value stc_scatter_add(stc_graph *graph, stc_value x, int axis, stc_value indices,
                          stc_value source) {
    STC_NAME_OP(graph, "scatter_add", x, indices, source);
    if (!stc_resolve_axis(graph, x, &axis) || !covers(graph, x, "x", indices, axis) ||
        !covers(graph, source, "the source", indices, -1))
        return STC_ABSENT;
    stc_dtype dtype = stc_value_type(graph, x).dtype;
    if (dtype == STC_U8)
        return stc_graph_fail(graph, "it adds reals, i32 and i64, and not u8");
    if (stc_value_type(graph, source).dtype != dtype)
        return stc_graph_fail(graph, "the source must have the dtype of x");
    stc_gather_attributes along = {axis, stc_value_type(graph, x).shape[axis]};
    return scatter_into(graph, x, &along, indices, cut_to(graph, source, indices, -1));
}

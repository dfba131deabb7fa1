#include "ops/indexing/permute.h"

#include <stagecoach/indexing.h>

#include "graph/caller.h"

#include <string.h>

stc_permutation stc_inverse_permutation(const stc_permutation *permutation, int axes) {
    stc_permutation inverse = {0};
    for (int axis = 0; axis < axes; axis++)
        inverse.order[permutation->order[axis]] = axis;
    return inverse;
}

static stc_type permuted(stc_type x, const stc_permutation *permutation) {
    stc_type y = x;
    for (int axis = 0; axis < x.axes; axis++)
        y.shape[axis] = x.shape[permutation->order[axis]];
    return y;
}

// The distance in x between neighbours along one of its axes.
static int64_t stride_of(stc_type x, int axis) {
    int64_t stride = 1;
    while (++axis < x.axes)
        stride *= x.shape[axis];
    return stride;
}

// Through the elements in the order of y.
static stc_loop_nest loops_of(stc_type x, const stc_permutation *permutation) {
    stc_type y = permuted(x, permutation);
    stc_loop_nest nest = {0};
    for (int axis = x.axes - 1; axis >= 0; axis--) {
        stc_offsets strides = {stride_of(x, permutation->order[axis]), 0, stride_of(y, axis)};
        stc_nest_wrap(&nest, (stc_loop){y.shape[axis], strides});
    }
    return nest;
}

stc_transposition stc_transposition_of(const stc_call *call) {
    stc_type x = call->inputs[0].type;
    stc_loop_nest nest = loops_of(x, call->attributes);
    int64_t run = nest.loops[0].strides.a == 1 ? stc_nest_take(&nest, 0).count : 1;
    int along_x = 0;
    for (int level = 0; level < nest.depth; level++) {
        nest.loops[level].strides.a /= run;
        nest.loops[level].strides.y /= run;
        along_x = nest.loops[level].strides.a == 1 ? level : along_x;
    }
    stc_loop rows = stc_nest_take(&nest, along_x);
    stc_loop columns = stc_nest_take(&nest, 0);
    return (stc_transposition){.run_bytes = run * stc_dtype_bytes(x.dtype),
                               .rows = rows.count,
                               .columns = columns.count,
                               .x_stride = columns.strides.a,
                               .y_stride = rows.strides.y,
                               .matrices = nest};
}

static stc_status infer(stc_call *call) {
    call->outputs[0].type = permuted(call->inputs[0].type, call->attributes);
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_value dy = backward->output_gradients[0];
    stc_permutation inverse =
        stc_inverse_permutation(backward->attributes, stc_value_type(graph, dy).axes);
    backward->input_gradients[0] = STC_APPLY(graph, &stc_op_permute, &inverse, dy);
}

static stc_status permute(const stc_call *call) {
    const int *order = ((const stc_permutation *)call->attributes)->order;
    const stc_tensor *x = &call->inputs[0], *y = &call->outputs[0];
    int64_t size = stc_dtype_bytes(x->type.dtype);
    for (int64_t to = 0, count = stc_type_elements(y->type); to < count; to++) {
        int64_t from = 0, rest = to;
        for (int axis = y->type.axes - 1; axis >= 0; axis--) {
            from += rest % y->type.shape[axis] * stride_of(x->type, order[axis]);
            rest /= y->type.shape[axis];
        }
        memcpy((char *)y->data + to * size, (const char *)x->data + from * size, (size_t)size);
    }
    return STC_OK;
}

const stc_op stc_op_permute = {
    .name = "permute",
    .attributes_size = sizeof(stc_permutation),
    .compared_size = sizeof(stc_permutation),
    .infer = infer,
    .gradient = differentiate,
    .kernel = permute,
};

static stc_permutation swapping(int axes, int a, int b) {
    stc_permutation permutation = {0};
    for (int axis = 0; axis < axes; axis++)
        permutation.order[axis] = axis == a ? b : axis == b ? a : axis;
    return permutation;
}

// A buffer may have changed since it was transposed.
stc_value stc_untransposed(const stc_graph *graph, stc_value value) {
    const stc_value_info *info = stc_info(graph, value);
    if (info->node < 0 || graph->nodes.items[info->node].op != &stc_op_permute)
        return STC_ABSENT;
    const stc_node *maker = &graph->nodes.items[info->node];
    const stc_value_info *source = stc_info(graph, maker->inputs[0]);
    stc_permutation last_two = swapping(info->type.axes, info->type.axes - 2, info->type.axes - 1);
    bool swaps = memcmp(maker->attributes, &last_two, sizeof last_two) == 0;
    bool changed = stc_info(graph, source->storage)->updated_by || source->master.id;
    return swaps && !changed ? maker->inputs[0] : STC_ABSENT;
}

static stc_value record(stc_graph *graph, stc_value x, const stc_permutation *permutation) {
    stc_type type = stc_value_type(graph, x);
    if (!stc_type_elements(type) || loops_of(type, permutation).depth <= 1)
        return stc_reshape(graph, x, permuted(type, permutation));
    return STC_APPLY(graph, &stc_op_permute, permutation, x);
}

stc_value stc_permute(stc_graph *graph, stc_value x, const int *order) {
    STC_NAME_OP(graph, "permute", x);
    int axes = stc_value_type(graph, x).axes;
    if (axes && !order)
        return stc_graph_fail(graph, "the order is NULL");
    stc_permutation permutation = {0};
    unsigned named = 0;
    for (int i = 0; i < axes; i++) {
        int axis = order[i];
        if (!stc_resolve_axis(graph, x, &axis))
            return STC_ABSENT;
        if (named >> axis & 1U)
            return stc_graph_fail(graph, "the order names axis %d twice", axis);
        named |= 1U << axis;
        permutation.order[i] = axis;
    }
    return record(graph, x, &permutation);
}

stc_value stc_transpose(stc_graph *graph, stc_value x, int a, int b) {
    STC_NAME_OP(graph, "transpose", x);
    if (!stc_resolve_axis(graph, x, &a) || !stc_resolve_axis(graph, x, &b))
        return STC_ABSENT;
    stc_permutation permutation = swapping(stc_value_type(graph, x).axes, a, b);
    return record(graph, x, &permutation);
}

#include "ops/slice.h"

#include "graph/caller.h"
#include "ops/ops.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <string.h>

void stc_split_at_axis(stc_type type, int axis, int64_t *out_outer, int64_t *out_inner_bytes) {
    *out_outer = 1;
    *out_inner_bytes = stc_dtype_bytes(type.dtype);
    for (int other = 0; other < type.axes; other++) {
        *out_outer *= other < axis ? type.shape[other] : 1;
        *out_inner_bytes *= other > axis ? type.shape[other] : 1;
    }
}

void stc_copy_along_axis(const stc_tensor *to, int64_t to_first, const stc_tensor *from,
                         int64_t from_first, int axis, int64_t count) {
    int64_t outer = 0;
    int64_t inner = 0;
    stc_split_at_axis(to->type, axis, &outer, &inner);
    for (int64_t i = 0; count && inner && i < outer; i++)
        memcpy((char *)to->data + (i * to->type.shape[axis] + to_first) * inner,
               (const char *)from->data + (i * from->type.shape[axis] + from_first) * inner,
               (size_t)(count * inner));
}

static stc_status infer_slice(stc_call *call) {
    const stc_slice_attributes *taken = call->attributes;
    stc_type x = call->inputs[0].type;
    STC_REQUIRE(taken->first >= 0 && taken->count >= 0 &&
                    taken->count <= x.shape[taken->axis] - taken->first,
                "axis %d does not have %" PRId64 " entries from %" PRId64 " on", taken->axis,
                taken->count, taken->first);
    call->outputs[0].type.shape[taken->axis] = taken->count;
    return STC_OK;
}

static void differentiate_slice(stc_graph *graph, stc_backward *backward) {
    const stc_slice_attributes *taken = backward->attributes;
    stc_type before = stc_value_type(graph, backward->inputs[0]);
    stc_type after = before;
    before.shape[taken->axis] = taken->first;
    after.shape[taken->axis] -= taken->first + taken->count;
    stc_value dx = backward->output_gradients[0];
    if (before.shape[taken->axis])
        dx = stc_concatenate(graph, stc_fill(graph, before, 0), dx, taken->axis);
    if (after.shape[taken->axis])
        dx = stc_concatenate(graph, dx, stc_fill(graph, after, 0), taken->axis);
    backward->input_gradients[0] = dx;
}

static stc_status slice(const stc_call *call) {
    const stc_slice_attributes *taken = call->attributes;
    stc_copy_along_axis(&call->outputs[0], 0, &call->inputs[0], taken->first, taken->axis,
                        taken->count);
    return STC_OK;
}

static stc_status infer_concatenate(stc_call *call) {
    int axis = *(const int *)call->attributes;
    stc_type a = call->inputs[0].type;
    stc_type b = call->inputs[1].type;
    call->outputs[0].type.shape[axis] += b.shape[axis];
    b.shape[axis] = a.shape[axis];
    STC_REQUIRE(stc_type_equal(a, b), "the operands may differ only along axis %d", axis);
    return STC_OK;
}

static void differentiate_concatenate(stc_graph *graph, stc_backward *backward) {
    int axis = *(const int *)backward->attributes;
    int64_t first = 0;
    for (int i = 0; i < 2; i++) {
        int64_t count = stc_value_type(graph, backward->inputs[i]).shape[axis];
        if (backward->wanted[i])
            backward->input_gradients[i] =
                stc_slice(graph, backward->output_gradients[0], axis, first, count);
        first += count;
    }
}

static stc_status concatenate(const stc_call *call) {
    int axis = *(const int *)call->attributes;
    int64_t count = call->inputs[0].type.shape[axis];
    stc_copy_along_axis(&call->outputs[0], 0, &call->inputs[0], 0, axis, count);
    stc_copy_along_axis(&call->outputs[0], count, &call->inputs[1], 0, axis,
                        call->inputs[1].type.shape[axis]);
    return STC_OK;
}

const stc_op stc_op_slice = {
    .name = "slice",
    .attributes_size = sizeof(stc_slice_attributes),
    .compared_size = offsetof(stc_slice_attributes, axis) + sizeof(int),
    .infer = infer_slice,
    .gradient = differentiate_slice,
    .kernel = slice,
};

const stc_op stc_op_concatenate = {
    .name = "concatenate",
    .attributes_size = sizeof(int),
    .infer = infer_concatenate,
    .gradient = differentiate_concatenate,
    .kernel = concatenate,
};

stc_value stc_slice(stc_graph *graph, stc_value x, int axis, int64_t first, int64_t count) {
    STC_NAME_OP(graph, "slice", x);
    if (!stc_resolve_axis(graph, x, &axis))
        return STC_ABSENT;
    stc_slice_attributes taken = {first, count, axis};
    return STC_APPLY(graph, &stc_op_slice, &taken, x);
}

stc_value stc_concatenate(stc_graph *graph, stc_value a, stc_value b, int axis) {
    STC_NAME_OP(graph, "concatenate", a, b);
    if (!stc_resolve_axis(graph, a, &axis))
        return STC_ABSENT;
    return STC_APPLY(graph, &stc_op_concatenate, &axis, a, b);
}

#include "ops/reduction/reduction.h"

#include "graph/caller.h"
#include "ops/rules.h"

stc_lines stc_lines_of(stc_type type, int axis) {
    stc_lines lines = {1, type.shape[axis], 1};
    for (int other = 0; other < type.axes; other++) {
        lines.outer *= other < axis ? type.shape[other] : 1;
        lines.inner *= other > axis ? type.shape[other] : 1;
    }
    return lines;
}

stc_status stc_infer_reduction(stc_call *call) {
    const stc_axis_attributes *along = call->attributes;
    stc_type *y = &call->outputs[0].type;
    STC_TRY(stc_require_real(call, 1));
    if (along->count != STC_DROPS_AXIS) {
        y->shape[along->axis] = along->count;
        return STC_OK;
    }
    y->axes--;
    for (int64_t axis = along->axis; axis < y->axes; axis++)
        y->shape[axis] = y->shape[axis + 1];
    y->shape[y->axes] = 0;
    return STC_OK;
}

stc_status stc_infer_reduction_gradient(stc_call *call) {
    call->outputs[0].type = ((const stc_reduced_attributes *)call->attributes)->x;
    return STC_OK;
}

stc_value stc_apply_along(stc_graph *graph, const stc_op *op, stc_value x, int axis, int64_t count,
                          stc_value *out_outputs) {
    STC_NAME_OP(graph, op->name, x);
    if (!stc_resolve_axis(graph, x, &axis))
        return STC_ABSENT;
    return stc_apply(graph, op, &(stc_axis_attributes){axis, count}, &x, 1, out_outputs);
}

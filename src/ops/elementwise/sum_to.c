// Sums away the axes along which an operand was broadcast. Neighbours go in one sum, and the sums
// run from the last axes to the first, so the order follows from the shapes alone.
#include "ops/elementwise/elementwise.h"

#include <stagecoach/ops.h>

#include "graph/sum.h"

static stc_value sum_middle(stc_graph *graph, stc_value x, int64_t outer, int64_t count,
                            int64_t inner) {
    stc_dtype dtype = stc_value_type(graph, x).dtype;
    x = stc_reshape(graph, x, STC_TYPE(dtype, outer, count, inner));
    return stc_sum_over(graph, x, 1, false);
}

static stc_value with_type(stc_graph *graph, stc_value x, stc_type type) {
    x = stc_cast(graph, x, type.dtype);
    return stc_type_equal(stc_value_type(graph, x), type) ? x : stc_reshape(graph, x, type);
}

stc_value stc_sum_to(stc_graph *graph, stc_value x, stc_type type) {
    stc_type from = stc_value_type(graph, x);
    if (stc_type_elements(from) == stc_type_elements(type))
        return with_type(graph, x, type);
    if (!stc_type_elements(from))
        return stc_fill(graph, type, 0);

    // A sum over the last axis alone must have the same bits for one row as for many.
    if (from.axes == type.axes && stc_type_rows(from) == stc_type_rows(type))
        return with_type(
            graph, sum_middle(graph, x, stc_type_rows(from), stc_type_columns(from), 1), type);

    // Its axes are by turns summed and kept.
    stc_strides s = stc_strides_of(from, (stc_type[]){type, from, from});
    int sums = (s.axes + !s.of[0][0]) / 2;
    if (sums > 1)
        x = stc_cast(graph, x, stc_dtype_widened(from.dtype));
    int64_t outer = s.elements, inner = 1;
    for (int axis = 0; axis < s.axes; axis++) {
        outer /= s.shape[axis];
        if (s.of[0][axis])
            inner *= s.shape[axis];
        else if (outer > 1)
            x = sum_middle(graph, x, outer, s.shape[axis], inner);
        else
            x = stc_sum_rows(graph, x,
                             sums > 1 ? STC_TYPE(stc_dtype_widened(from.dtype), inner) : type);
    }
    return with_type(graph, x, type);
}

// The rule of the ops along one axis. Where each line lies within a token, a rank takes its own.
#include "ops/reduction/reduction.h"
#include "base/integer.h"
#include "model/partition/rules.h"

// Whether the result can be divided so, with each line on one rank.
static bool suits(const stc_partitioner *p, const stc_dtensor *x, stc_type result, int64_t span,
                  stc_distribution how) {
    int64_t width = stc_type_elements(x->whole) / how.tokens;
    if (how.kind == STC_BY_CHANNELS && (how.parts > 1 || width / stc_channel_slices(p) % span))
        return false;
    return width % span == 0 && stc_can_distribute(p, result, how);
}

bool stc_partition_along_axis(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    if (!stc_is_divided(in))
        return false;
    stc_axis_attributes along = *(const stc_axis_attributes *)node->attributes;
    stc_lines lines = stc_lines_of(in->whole, (int)along.axis);
    int64_t span = lines.length * lines.inner;
    stc_distribution how = in->how;
    if (how.kind == STC_BY_CHANNELS && !suits(p, in, out->whole, span, how))
        how = (stc_distribution){.kind = STC_BY_SEQUENCE, .tokens = how.tokens};
    if (!suits(p, in, out->whole, span, how))
        return false;

    int64_t outer = stc_type_elements(stc_distributed_type(p, in->whole, how)) / span;
    stc_value x = stc_reshape(p->graph, stc_redistribute(p, *in, how).value,
                              STC_TYPE(in->whole.dtype, outer, lines.length, lines.inner));
    along.axis = 1;
    stc_value outputs[2] = {0};
    stc_apply(p->graph, node->op, &along, &x, 1, outputs);
    for (int i = 0; i < stc_min(node->output_count, STC_COUNT(outputs)); i++) {
        out[i].how = how;
        out[i].value =
            stc_reshape(p->graph, outputs[i], stc_distributed_type(p, out[i].whole, how));
    }
    return true;
}

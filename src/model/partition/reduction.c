// The rule of the ops along one axis, gather and scatter-add among them. Their operands differ only
// along that axis. Where each line lies within a token, a rank takes its own.
#include "ops/reduction/reduction.h"
#include "model/partition/rules.h"
#include "ops/indexing/gather.h"

#include <stagecoach/ops.h>

#include <string.h>

enum { MOST_INPUTS = 3, MOST_OUTPUTS = 2 };

// The attributes of any of them.
typedef union along_axis {
    int64_t axis;
    stc_axis_attributes reduction;
    stc_gather_attributes gather;
} along_axis;

// Whether all operands can be divided so, with each line on one rank.
static bool suits(const stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                  const stc_dtensor *out, stc_distribution how) {
    bool suitable = how.parts <= 1 && stc_can_distribute(p, out->whole, how);
    int64_t pieces = how.tokens * (how.kind == STC_BY_CHANNELS ? stc_channel_slices(p) : 1);
    for (int i = 0; suitable && i < node->input_count; i++)
        suitable = stc_can_distribute(p, in[i].whole, how);
    int axis = (int)*(const int64_t *)node->attributes;
    return suitable && stc_lines_of(in->whole, axis).outer % pieces == 0;
}

// A rank's lines of x, as (outer, length, inner). A mask may have hidden all of a token that is
// only padding, and the NaN that comes of it would spoil the weights' gradients.
static stc_value local_lines(stc_partitioner *p, stc_dtensor x, int axis, stc_distribution how) {
    stc_lines lines = stc_lines_of(x.whole, axis);
    return stc_reshape(p->graph, stc_with_clean_padding(p, stc_redistribute(p, x, how)),
                       STC_TYPE(x.whole.dtype, -1, lines.length, lines.inner));
}

bool stc_partition_along_axis(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    const stc_dtensor *leader = in, *end = in + node->input_count;
    while (leader < end && !stc_is_divided(leader))
        leader++;
    if (leader == end)
        return false;
    stc_distribution how = leader->how;
    if (how.kind == STC_BY_CHANNELS && !suits(p, node, in, out, how))
        how = (stc_distribution){.kind = STC_BY_SEQUENCE, .tokens = how.tokens};
    if (!suits(p, node, in, out, how))
        return false;

    along_axis along = {0};
    memcpy(&along, node->attributes, node->op->attributes_size);
    stc_value inputs[MOST_INPUTS] = {0}, outputs[MOST_OUTPUTS] = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = local_lines(p, in[i], (int)along.axis, how);
    along.axis = 1;
    stc_apply(p->graph, node->op, &along, inputs, node->input_count, outputs);
    for (int i = 0; i < MOST_OUTPUTS && outputs[i].id; i++) {
        out[i].how = how;
        out[i].value =
            stc_reshape(p->graph, outputs[i], stc_distributed_type(p, out[i].whole, how));
    }
    return true;
}

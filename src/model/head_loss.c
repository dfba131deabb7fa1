#include "model/head_loss.h"

#include <stagecoach/ops.h>

#include "graph/caller.h"
#include "graph/sum.h"
#include "ops/loss/sliced_head.h"

static uint32_t flags_of(const stc_node *node) {
    return ((const stc_head_attributes *)node->attributes)->flags;
}

// The node that makes a value with this op, or NULL.
static const stc_node *made_by(const stc_graph *graph, stc_value value, const stc_op *op) {
    int node = stc_info(graph, value)->node;
    return node >= 0 && graph->nodes.items[node].op == op ? &graph->nodes.items[node] : NULL;
}

// The forward's nodes stay, and run only if something else needs them.
int stc_fuse_head_loss(stc_graph *graph, stc_value *loss, stc_value scale,
                       stc_root out_roots[STC_HEAD_ROOTS]) {
    const stc_node *sum = made_by(graph, *loss, &stc_op_sum_rows);
    const stc_node *found = sum ? made_by(graph, sum->inputs[0], &stc_op_head) : NULL;
    if (!found || flags_of(found) & STC_HEAD_KEEPS || !stc_info(graph, *loss)->differentiable ||
        stc_count_readers(graph, *loss) > 0 || stc_count_readers(graph, sum->inputs[0]) > 1)
        return 0;

    const stc_node forward = *found; // a copy: recording moves the list
    stc_head_attributes attributes = *(const stc_head_attributes *)forward.attributes;
    attributes.flags = STC_HEAD_REPLACES_FORWARD;
    for (int i = 0; i < STC_HEAD_ROOTS; i++)
        attributes.flags |= (uint32_t)stc_info(graph, forward.inputs[i])->differentiable << i;
    stc_value gradients[STC_HEAD_ROOTS];
    stc_graph *entered = stc_caller_enter(graph, (stc_caller){.name = stc_node_name(&forward)});
    graph->backward = true;
    stc_value zeros = stc_fill(graph, stc_value_type(graph, forward.outputs[0]), 0);
    *loss = stc_sum(graph, stc_chunked_head_gradient(graph, attributes, forward.inputs,
                                                     stc_add(graph, zeros, scale), gradients));
    graph->backward = false;
    stc_caller_leave(&entered);

    int count = 0;
    for (int i = 0; i < STC_HEAD_ROOTS; i++)
        if (gradients[i].id)
            out_roots[count++] = (stc_root){forward.inputs[i], gradients[i]};
    return count;
}

stc_head_training stc_head_training_of(const stc_graph *graph) {
    stc_head_training training = STC_HEAD_UNTRAINED;
    for (const stc_node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count;
         node++) {
        if (node->op == &stc_op_sliced_head_gradient &&
            ((const stc_sliced_head *)node->attributes)->flags &
                (STC_HEAD_DWEIGHT | STC_HEAD_DBIAS))
            return STC_HEAD_BY_CHUNK;
        if (node->op == &stc_op_head_gradient &&
            flags_of(node) & (STC_HEAD_DWEIGHT | STC_HEAD_DBIAS))
            return STC_HEAD_BY_CHUNK;
        if (node->op == &stc_op_head_weight_gradient)
            training = STC_HEAD_FROM_KEPT;
    }
    return training;
}

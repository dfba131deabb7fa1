// What regions and selective recomputation share: copying a node of the forward into the backward.
#ifndef STC_CHECKPOINT_RECORD_AGAIN_H
#define STC_CHECKPOINT_RECORD_AGAIN_H

#include "graph/graph.h"

// `node` is the caller's own copy, with the inputs that the new one is to read. The result holds
// until the next node is recorded, and is NULL if the graph has failed.
static inline stc_node *stc_record_again(stc_graph *graph, const stc_node *node) {
    stc_value outputs[STC_MAX_OPERANDS];
    if (!stc_apply(graph, node->op, node->attributes, node->inputs, node->input_count, outputs).id)
        return NULL;
    stc_node *copy = &graph->nodes.items[graph->nodes.count - 1];
    copy->queue = node->queue;
    copy->caller = node->caller;
    copy->recomputing = true;
    return copy;
}

#endif

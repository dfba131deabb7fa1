// Checkpointing as a graph transform. When differentiation reaches a region, its nodes are
// recorded again, and the gradient rules read the copies:
//
//     forward     x ──▶ f ──▶ h ──▶ g ──▶ y
//                 │                                   dy
//     recompute   └───▶ f ──▶ h' ─▶ g ──▶ y'   ◀┄┄┄┄┄┄┤   the copies wait for dy,
//                             │           ┊           │
//     backward    dx ◀─ f* ◀──┴──── g* ◀┄┄┴───────────┘   and the backward waits for the copies
//
// Nothing in backward then reads h, so its memory is free again during the forward. Gradients are
// still gathered on the original values, in the same order, so no bit changes.
#include <stagecoach/checkpoint.h>

#include "checkpoint/record_again.h"
#include "graph/view.h"

typedef enum awaited { INPUT_GRADIENTS, ALL_GRADIENTS, COPIES } awaited;

// A phony that follows the gradients which have reached the region, or the copies of the values
// that they reached. Absent if there are none.
static stc_value phony_after(stc_graph *graph, stc_region region, awaited what) {
    stc_value phony = STC_ABSENT;
    for (int n = region.first; n < region.end; n++) {
        for (int i = 0; i < graph->nodes.items[n].output_count; i++) {
            const stc_value_info *value = stc_info(graph, graph->nodes.items[n].outputs[i]);
            if (value->gradient.id && (value->varies || what != INPUT_GRADIENTS))
                phony = stc_phony_after(graph, phony,
                                        what == COPIES ? value->stand_in : value->gradient);
        }
    }
    return phony;
}

static void add_stand_ins(stc_graph *graph, int index, int region) {
    stc_node node = graph->nodes.items[index];
    for (int i = 0; i < node.input_count; i++)
        if (stc_info(graph, stc_info(graph, node.inputs[i])->storage)->updated_by > index)
            stc_graph_fail(graph,
                           "%s cannot be recomputed, because a later op updates its input %d; "
                           "take it out of the checkpoint",
                           node.op->name, i);
    for (int i = 0; i < node.input_count; i++)
        if (stc_info(graph, node.inputs[i])->stand_in.id)
            node.inputs[i] = stc_info(graph, node.inputs[i])->stand_in;
    stc_node *copy = stc_record_again(graph, &node);
    if (!copy)
        return;
    copy->checkpointing = node.region != region; // an inner region will make it a third time
    for (int i = 0; i < node.output_count; i++)
        stc_info(graph, node.outputs[i])->stand_in = copy->outputs[i];
}

static void recompute(stc_graph *graph, int index) {
    const stc_region region = graph->regions.items[index];
    // Waiting for a weight gradient as well would pull it out of W and into I.
    stc_value gradients = phony_after(graph, region, INPUT_GRADIENTS);
    if (!gradients.id)
        gradients = phony_after(graph, region, ALL_GRADIENTS);
    if (!gradients.id)
        return;
    graph->after = gradients;
    for (int n = region.first; n < region.end; n++)
        if (!graph->nodes.items[n].op->updates)
            add_stand_ins(graph, n, index);
    graph->regions.items[index].after = phony_after(graph, region, COPIES);
}

void stc_checkpoint_begin(stc_graph *graph) {
    if (graph->backward)
        stc_graph_fail(graph, "a checkpoint cannot begin after stc_differentiate");
    stc_region region = {.parent = graph->region, .first = graph->nodes.count, .enter = recompute};
    if (stc_graph_ok(graph) && STC_PUSH(&graph->heap, &graph->regions, region))
        graph->region = graph->regions.count - 1;
}

void stc_checkpoint_end(stc_graph *graph) {
    if (!graph->region) {
        stc_graph_fail(graph, "stc_checkpoint_end has no stc_checkpoint_begin");
        return;
    }
    stc_region *region = &graph->regions.items[graph->region];
    region->end = graph->nodes.count;
    graph->region = region->parent;
    // With no backward to come, nothing is dropped or made again.
    for (int n = region->first; graph->options.mode != STC_TRAIN && n < region->end; n++)
        graph->nodes.items[n].checkpointing = false;
}

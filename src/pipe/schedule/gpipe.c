// GPipe: all the forwards, then all the backwards, last first.
//
//     rank 0   F0 F1 F2 F3             B3 B2 B1 B0
//     rank 1      F0 F1 F2 F3       B3 B2 B1 B0
//     rank 2         F0 F1 F2 F3 B3 B2 B1 B0
//
// The order is derived, not listed. Clock cycles record the forwards into a graph, with a fork and
// a join between neighbouring micro-batches of each stage. Differentiation turns those edges
// around, which leaves each stage just one order for its backwards.
#include "pipe/schedule/schedule.h"

#include "base/integer.h"
#include "graph/order.h"

// The stages between the first and the last are alike, so in the graph one stands for them all. The
// same goes for the micro-batches.
enum { MOST_DERIVED = 3 };

static void differentiate(stc_graph *graph, stc_backward *backward);

// It stands for a whole stage, and never runs.
static const stc_op action_op = {
    .name = "action",
    .attributes_size = sizeof(stc_action),
    .gradient = differentiate,
};

static void differentiate(stc_graph *graph, stc_backward *backward) {
    stc_action action = *(const stc_action *)backward->attributes;
    action.kind = STC_BACKWARD;
    backward->input_gradients[0] =
        STC_APPLY(graph, &action_op, &action, backward->output_gradients[0]);
}

// At clock k, stage s takes micro-batch k - s. `batches` holds each one's newest value.
static void record_clock(stc_graph *graph, stc_root *batches, int first, int last, int clock) {
    for (int m = first > 0 ? first : 1; m <= last; m++) {
        stc_value phony;
        batches[m - 1].value = stc_fork(graph, batches[m - 1].value, &phony);
        batches[m].value = stc_join(graph, batches[m].value, phony);
    }
    for (int m = first; m <= last; m++) {
        stc_action action = {clock - m, STC_FORWARD, m};
        batches[m].value = STC_APPLY(graph, &action_op, &action, batches[m].value);
    }
}

// Those of `count` stages or micro-batches that number `derived` of the graph stands for.
typedef struct alike {
    int first;
    int last;
} alike;

static alike alike_to(int derived, int count) {
    int last = derived + (derived && count > MOST_DERIVED ? count - MOST_DERIVED : 0);
    return (alike){derived == 1 ? 1 : last, last};
}

static void append_alike(stc_schedule *schedule, stc_action derived, bool ascending) {
    alike stages = alike_to(derived.stage, schedule->ranks);
    alike batches = alike_to(derived.micro_batch, schedule->micro_batches);
    for (int stage = stages.first; stage <= stages.last; stage++)
        for (int i = 0; i <= batches.last - batches.first; i++)
            stc_schedule_append(schedule,
                                (stc_action){stage, derived.kind,
                                             ascending ? batches.first + i : batches.last - i});
}

static stc_status derive(stc_schedule *schedule, stc_graph *graph, int stages, int micro_batches) {
    stc_root *batches = STC_NEW(&graph->heap, stc_root, micro_batches);
    if (!batches)
        return stc_out_of_memory();
    for (int m = 0; m < micro_batches; m++)
        batches[m].value = stc_input(graph, STC_INPUT_VARIABLE, STC_SCALAR(STC_F32));
    for (int clock = 0; clock < stages + micro_batches - 1; clock++)
        record_clock(graph, batches, clock < stages ? 0 : clock - stages + 1,
                     clock < micro_batches ? clock : micro_batches - 1, clock);
    stc_differentiate(graph, batches, micro_batches);
    STC_TRY(stc_graph_status(graph));

    // Shuffled, so that nothing but the edges decides the order.
    stc_order order;
    stc_order_options options = {.everything = true, .shuffle = 1};
    STC_TRY(stc_graph_order(graph, &options, &graph->heap, &order));
    int previous[MOST_DERIVED] = {0}; // by stage: the micro-batch of its last action
    for (int at = 0; at < order.start[STC_PHASE_COUNT]; at++) {
        const stc_node *node = &graph->nodes.items[order.nodes[at]];
        if (node->op != &action_op)
            continue;
        stc_action action = *(const stc_action *)node->attributes;
        append_alike(schedule, action, previous[action.stage] < action.micro_batch);
        previous[action.stage] = action.micro_batch;
    }
    return STC_OK;
}

static stc_status generate(stc_schedule *schedule, int ranks, int micro_batches) {
    stc_graph *graph = NULL;
    STC_TRY(stc_graph_create(NULL, &graph));
    stc_status status = derive(schedule, graph, (int)stc_min(ranks, MOST_DERIVED),
                               (int)stc_min(micro_batches, MOST_DERIVED));
    stc_graph_destroy(graph);
    return status;
}

const stc_scheduler stc_gpipe = {.name = "gpipe", .stages_per_rank = 1, .generate = generate};

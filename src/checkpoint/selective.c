// Only the finished backward tells which of the forward's values it reads. Some of those are
// dropped: the nodes that made them are copied into the backward, just before the first reader.
//
//     forward     x ──▶ norm ──▶ h ──▶ linear ──▶ u ──▶ gelu ──▶ g ──▶ linear
//                 │                               │
//     backward    └───▶ norm ──▶ h'               └───▶ gelu ──▶ g'
//
// The copies run in I, so nothing is saved between I and W. In W they would keep their inputs
// until then, and a cheap op's inputs are no smaller than its output.
#include "checkpoint/selective.h"

#include "checkpoint/record_again.h"
#include "graph/order.h"
#include "graph/view.h"

#include <math.h>
#include <stdlib.h>

// Ops that only move bytes run again wherever that frees some. If they free less than the first of
// these shares of the saved bytes, ops that count their operations follow, up to the second.
static const double least_saving = 1.0 / 3, most_saving = 0.4;

// Of the layer's forward and backward together.
static const double most_cost = 1.0 / 6;

typedef struct value_state {
    bool read_forward;
    bool read_backward;
    bool wanted;
    bool dropped;
    stc_value copy;
} value_state;

typedef struct node_state {
    double cost;
    bool runs;
    bool runs_again;
    int seen; // by the last trace that met it
} node_state;

typedef struct selector {
    stc_graph *graph;
    stc_heap heap;
    value_state *values; // by index, for those that are their own storage
    node_state *nodes;
    int traces;
    double budget; // of cost
} selector;

// What it takes to drop one more value.
typedef struct proposal {
    int value;
    double cost;  // infinite if it cannot be made again
    double freed; // bytes, less those of inputs that have to be kept for it
    bool heavy;   // one of its ops counts its operations
} proposal;

static const stc_value_info *info_at(const selector *s, int value) {
    return &s->graph->values.items[value];
}

static double bytes_at(const selector *s, int value) {
    return (double)stc_type_bytes(info_at(s, value)->type);
}

// Weights and buffers are there anyway.
static bool takes_memory(const stc_value_info *info) {
    return info->node >= 0 || (info->kind != STC_INPUT_PARAMETER && !info->persistent);
}

static bool is_made_forward(const selector *s, int value) {
    int node = info_at(s, value)->node;
    return node >= 0 && !s->graph->nodes.items[node].backward;
}

static bool is_saved(const selector *s, int value) {
    const value_state *state = &s->values[value];
    return state->read_backward && takes_memory(info_at(s, value)) &&
           (state->read_forward || is_made_forward(s, value));
}

// ---- Choosing ----

static stc_status find_reads(selector *s, const stc_value *wanted, int wanted_count) {
    const stc_graph *graph = s->graph;
    stc_order order;
    stc_order_options options = {.wanted = wanted, .wanted_count = wanted_count};
    STC_TRY(stc_graph_order(graph, &options, &s->heap, &order));
    for (int i = 0; i < wanted_count; i++)
        s->values[stc_storage_index(graph, wanted[i])].wanted = true;
    for (int at = 0; at < order.start[STC_PHASE_COUNT]; at++) {
        const stc_node *node = &graph->nodes.items[order.nodes[at]];
        if (stc_op_is_view(node->op))
            continue;
        s->nodes[order.nodes[at]] = (node_state){stc_node_cost(graph, node), .runs = true};
        s->budget += most_cost * s->nodes[order.nodes[at]].cost;
        for (int i = 0; i < node->input_count; i++) {
            value_state *input = &s->values[stc_storage_index(graph, node->inputs[i])];
            *(node->backward ? &input->read_backward : &input->read_forward) = true;
        }
    }
    return STC_OK;
}

static bool is_updated(const stc_graph *graph, stc_value value) {
    const stc_value_info *info = stc_info(graph, value);
    return stc_info(graph, info->storage)->updated_by || stc_info(graph, info->master)->updated_by;
}

// Follows a value back to what the backward has already. With `accept` those nodes will run again.
static void trace(selector *s, int value, bool accept, proposal *p) {
    const stc_node *node = &s->graph->nodes.items[info_at(s, value)->node];
    node_state *state = &s->nodes[info_at(s, value)->node];
    if (state->runs_again || state->seen == s->traces || p->cost > s->budget)
        return;
    state->seen = s->traces;
    state->runs_again = accept;
    p->cost += node->queue || node->op->on_host ? INFINITY : state->cost;
    p->heavy |= node->op->cost != NULL;
    for (int i = 0; i < node->input_count; i++) {
        int input = stc_storage_index(s->graph, node->inputs[i]);
        if (is_updated(s->graph, node->inputs[i]))
            p->cost = INFINITY;
        if (!input || s->values[input].read_backward)
            continue;
        if (info_at(s, input)->node >= 0) {
            trace(s, input, accept, p);
        } else if (takes_memory(info_at(s, input))) {
            p->freed -= bytes_at(s, input);
            s->values[input].read_backward = accept;
        }
    }
}

static proposal propose(selector *s, int value, bool accept) {
    proposal p = {.value = value, .freed = bytes_at(s, value)};
    s->traces++;
    trace(s, value, accept, &p);
    return p;
}

// The cheapest for each byte first, and of those the largest.
static int by_merit(const void *left, const void *right) {
    const proposal *a = left, *b = right;
    double x = a->cost * b->freed, y = b->cost * a->freed;
    if (a->heavy != b->heavy)
        return a->heavy - b->heavy;
    if (x != y)
        return (x > y) - (x < y);
    return a->freed != b->freed ? (a->freed < b->freed) - (a->freed > b->freed)
                                : a->value - b->value;
}

static bool is_worthwhile(const selector *s, proposal p) {
    return p.freed > 0 && p.cost <= s->budget;
}

static void choose(selector *s) {
    STC_LIST(proposal) proposals = {0};
    double saved = 0, freed = 0, freed_cheaply = 0;
    for (int value = 1; value < s->graph->values.count; value++) {
        if (!is_saved(s, value))
            continue;
        saved += bytes_at(s, value);
        if (!is_made_forward(s, value) || s->values[value].wanted)
            continue;
        proposal p = propose(s, value, false);
        if (is_worthwhile(s, p))
            STC_PUSH(&s->heap, &proposals, p);
    }
    if (proposals.items)
        qsort(proposals.items, (size_t)proposals.count, sizeof(proposal), by_merit);
    for (int i = 0; proposals.items && i < proposals.count; i++) {
        proposal p = propose(s, proposals.items[i].value, false); // it may have become cheaper
        bool enough = freed_cheaply >= least_saving * saved || freed >= most_saving * saved;
        if (!is_worthwhile(s, p) || (p.heavy && enough))
            continue;
        propose(s, p.value, true);
        s->values[p.value].dropped = true;
        s->budget -= p.cost;
        freed += p.freed;
        freed_cheaply += p.heavy ? 0 : p.freed;
    }
}

// ---- Rewriting ----

static stc_value copy_of(selector *s, stc_value value);

static void copy_outputs(selector *s, int index) {
    stc_graph *graph = s->graph;
    stc_node node = graph->nodes.items[index]; // a copy: recording moves the list
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = copy_of(s, node.inputs[i]);
    stc_node *copy = stc_record_again(graph, &node);
    if (!copy)
        return;
    copy->before_weights = graph->nodes.items[index].checkpointing = true;
    for (int i = 0; i < node.output_count; i++)
        s->values[stc_index(graph, node.outputs[i])].copy = copy->outputs[i];
}

// What the backward reads in a value's place: the value itself, if that is kept.
static stc_value copy_of(selector *s, stc_value value) {
    int storage = stc_storage_index(s->graph, value);
    const value_state *state = &s->values[storage];
    if (!is_made_forward(s, storage) || (state->read_backward && !state->dropped))
        return value;
    if (!state->copy.id)
        copy_outputs(s, info_at(s, storage)->node);
    return stc_index(s->graph, value) == storage
               ? state->copy
               : stc_reshape(s->graph, state->copy, stc_value_type(s->graph, value));
}

// The list of nodes must stay a topological order. `places` has each node's new index.
static stc_status move_nodes(selector *s, const int *places) {
    stc_graph *graph = s->graph;
    const stc_node *old =
        stc_heap_copy(&s->heap, graph->nodes.items, (size_t)graph->nodes.count * sizeof *old);
    if (!old)
        return stc_out_of_memory();
    for (int n = 0; n < graph->nodes.count; n++)
        graph->nodes.items[places[n]] = old[n];
    for (int value = 1; value < graph->values.count; value++) {
        stc_value_info *info = &graph->values.items[value];
        info->node = info->node < 0 ? -1 : places[info->node];
        info->updated_by = info->updated_by ? places[info->updated_by - 1] + 1 : 0;
    }
    return STC_OK;
}

static stc_status rewrite(selector *s) {
    stc_graph *graph = s->graph;
    int count = graph->nodes.count, placed = 0;
    STC_LIST(int) places = {0};
    for (int n = 0; n < count; n++)
        STC_PUSH(&s->heap, &places, n);
    for (int n = 0; n < count && !s->heap.failed; n++) {
        bool reads = graph->nodes.items[n].backward && s->nodes[n].runs;
        for (int i = 0; reads && i < graph->nodes.items[n].input_count; i++) {
            stc_value input = copy_of(s, graph->nodes.items[n].inputs[i]);
            graph->nodes.items[n].inputs[i] = input;
        }
        while (places.count < graph->nodes.count && STC_PUSH(&s->heap, &places, placed))
            placed++;
        if (!s->heap.failed)
            places.items[n] = placed++;
    }
    STC_TRY(stc_graph_status(graph));
    STC_TRY(stc_heap_status(&s->heap));
    return places.items ? move_nodes(s, places.items) : STC_OK;
}

// A layer whose forward has no result does all its work in the backward already.
static bool has_forward_result(const selector *s) {
    for (int value = 1; value < s->graph->values.count; value++)
        if (s->values[value].wanted && is_made_forward(s, value))
            return true;
    return false;
}

static stc_status select_and_rewrite(selector *s, const stc_value *wanted, int wanted_count) {
    s->values = STC_NEW(&s->heap, value_state, s->graph->values.count);
    s->nodes = STC_NEW(&s->heap, node_state, s->graph->nodes.count);
    if (!s->values || !s->nodes)
        return stc_out_of_memory();
    STC_TRY(find_reads(s, wanted, wanted_count));
    if (!has_forward_result(s))
        return STC_OK;
    choose(s);
    return rewrite(s);
}

stc_status stc_recompute_selectively(stc_graph *graph, const stc_value *wanted, int wanted_count) {
    selector s = {.graph = graph};
    stc_status status = select_and_rewrite(&s, wanted, wanted_count);
    stc_heap_clear(&s.heap);
    return status;
}

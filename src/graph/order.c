#include "graph/order.h"

#include <stagecoach/random.h>

enum { UNUSED = STC_PHASE_COUNT };

typedef struct edge {
    int to;
    int next; // the node's next edge, counted from 1; 0 ends the list
} edge;

typedef struct vertex {
    int phase;
    int waiting; // edges from nodes that have not been placed
    int edges;   // the first edge out of it, counted from 1
    uint64_t priority;
} vertex;

typedef struct sorter {
    const stc_graph *graph;
    stc_heap heap;
    vertex *vertices;
    STC_LIST(edge) edges;
    int *ready; // a binary heap, by priority
    int ready_count;
} sorter;

// A node's inputs, then its `after`.
static stc_value operand(const stc_node *node, int i) {
    return i < node->input_count ? node->inputs[i] : node->after;
}

static void need(sorter *s, int node, int phase) {
    if (node < 0)
        return;
    if (!s->graph->nodes.items[node].backward)
        phase = STC_PHASE_FORWARD;
    else if (s->graph->nodes.items[node].before_weights && phase == STC_PHASE_WEIGHT)
        phase = STC_PHASE_INPUT;
    if (phase < s->vertices[node].phase)
        s->vertices[node].phase = phase;
}

// Each node runs in the earliest phase that needs it.
static void assign_phases(sorter *s, const stc_order_options *options) {
    const stc_graph *graph = s->graph;
    for (int n = 0; n < graph->nodes.count; n++) {
        s->vertices[n].phase = UNUSED;
        if (options->everything || graph->nodes.items[n].op->updates || graph->nodes.items[n].queue)
            need(s, n, options->split ? STC_PHASE_WEIGHT : STC_PHASE_INPUT);
    }
    for (int i = 0; i < options->wanted_count; i++)
        need(s, stc_info(graph, options->wanted[i])->node, STC_PHASE_INPUT);
    int queue_phases[STC_QUEUE_COUNT] = {UNUSED, UNUSED, UNUSED};
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        const stc_node *node = &graph->nodes.items[n];
        if (node->queue) {
            need(s, n, queue_phases[node->queue]);
            queue_phases[node->queue] = s->vertices[n].phase;
        }
        for (int i = 0; s->vertices[n].phase != UNUSED && i <= node->input_count; i++)
            need(s, stc_info(graph, operand(node, i))->node, s->vertices[n].phase);
    }
}

// Phases run one after the other, so only edges within a phase matter.
static void add_edge(sorter *s, int from, int to) {
    if (from < 0 || from == to || s->vertices[from].phase != s->vertices[to].phase)
        return;
    if (STC_PUSH(&s->heap, &s->edges, (edge){to, s->vertices[from].edges})) {
        s->vertices[from].edges = s->edges.count;
        s->vertices[to].waiting++;
    }
}

// Chains the nodes that touch an updated input, phase by phase, in the order of recording.
static void add_update_edges(sorter *s) {
    const stc_graph *graph = s->graph;
    struct {
        bool updated;
        int last[STC_PHASE_COUNT]; // the last node to touch it, counted from 1
    } *inputs = stc_heap_allocate(&s->heap, graph->values.count, sizeof *inputs);
    if (!inputs)
        return;
    for (int n = 0; n < graph->nodes.count; n++) {
        const stc_node *node = &graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].id && node->op->updates >> i & 1U)
                inputs[stc_storage_index(graph, node->inputs[i])].updated = true;
    }
    for (int n = 0; n < graph->nodes.count; n++) {
        const stc_node *node = &graph->nodes.items[n];
        int phase = s->vertices[n].phase;
        for (int i = 0; phase != UNUSED && i < node->input_count; i++) {
            int storage = stc_storage_index(graph, node->inputs[i]);
            if (inputs[storage].updated) {
                add_edge(s, inputs[storage].last[phase] - 1, n);
                inputs[storage].last[phase] = n + 1;
            }
        }
    }
}

static void add_queue_edges(sorter *s) {
    int last[STC_QUEUE_COUNT] = {-1, -1, -1};
    for (int n = 0; n < s->graph->nodes.count; n++) {
        stc_issue_queue queue = s->graph->nodes.items[n].queue;
        if (queue)
            add_edge(s, last[queue], n);
        last[queue] = n;
    }
}

// A finish takes the priority of the most urgent node that waits for it, and so runs just before
// it.
static void put_off_finishes(sorter *s) {
    for (int n = s->graph->nodes.count - 1; n >= 0; n--) {
        vertex *own = &s->vertices[n];
        if (s->graph->nodes.items[n].queue != STC_QUEUE_FINISHES)
            continue;
        own->priority = UINT64_MAX;
        for (int e = own->edges; e; e = s->edges.items[e - 1].next) {
            uint64_t priority = s->vertices[s->edges.items[e - 1].to].priority;
            own->priority = priority < own->priority ? priority : own->priority;
        }
    }
}

static void push_ready(sorter *s, int node) {
    int at = s->ready_count++;
    for (; at > 0 && s->vertices[s->ready[(at - 1) / 2]].priority > s->vertices[node].priority;
         at = (at - 1) / 2)
        s->ready[at] = s->ready[(at - 1) / 2];
    s->ready[at] = node;
}

static int pop_ready(sorter *s) {
    const vertex *vertices = s->vertices;
    int first = s->ready[0];
    int moved = s->ready[--s->ready_count];
    int at = 0;
    for (int child = 1; child < s->ready_count; at = child, child = 2 * at + 1) {
        if (child + 1 < s->ready_count &&
            vertices[s->ready[child + 1]].priority < vertices[s->ready[child]].priority)
            child++;
        if (vertices[moved].priority <= vertices[s->ready[child]].priority)
            break;
        s->ready[at] = s->ready[child];
    }
    s->ready[at] = moved;
    return first;
}

// Kahn's algorithm. Returns how many nodes it stored.
static int sort_phase(sorter *s, int phase, int *out_nodes) {
    for (int n = 0; n < s->graph->nodes.count; n++)
        if (s->vertices[n].phase == phase && s->vertices[n].waiting == 0)
            push_ready(s, n);
    int count = 0;
    while (s->ready_count) {
        int node = out_nodes[count++] = pop_ready(s);
        for (int e = s->vertices[node].edges; e; e = s->edges.items[e - 1].next)
            if (--s->vertices[s->edges.items[e - 1].to].waiting == 0)
                push_ready(s, s->edges.items[e - 1].to);
    }
    return count;
}

static stc_status sort(sorter *s, const stc_order_options *options, stc_order *order) {
    const stc_graph *graph = s->graph;
    s->vertices = STC_NEW(&s->heap, vertex, graph->nodes.count);
    s->ready = STC_NEW(&s->heap, int, graph->nodes.count);
    if (!s->vertices || !s->ready || !order->nodes)
        return stc_out_of_memory();

    assign_phases(s, options);
    for (int n = 0; n < graph->nodes.count; n++) {
        const stc_node *node = &graph->nodes.items[n];
        s->vertices[n].priority =
            options->shuffle ? stc_random_derive(options->shuffle, (uint64_t)n) : (uint64_t)n;
        for (int i = 0; i <= node->input_count; i++)
            add_edge(s, stc_info(graph, operand(node, i))->node, n);
    }
    add_update_edges(s);
    add_queue_edges(s);
    STC_TRY(stc_heap_status(&s->heap));
    put_off_finishes(s);

    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        int start = order->start[phase];
        order->start[phase + 1] = start + sort_phase(s, phase, order->nodes + start);
    }
    return STC_OK;
}

stc_status stc_graph_order(const stc_graph *graph, const stc_order_options *options, stc_heap *heap,
                           stc_order *out_order) {
    *out_order = (stc_order){.nodes = STC_NEW(heap, int, graph->nodes.count)};
    sorter s = {.graph = graph};
    stc_status status = sort(&s, options, out_order);
    stc_heap_clear(&s.heap);
    return status;
}

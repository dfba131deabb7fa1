// The inside of a graph: a list of nodes in the order of recording, which is a topological one.
#ifndef STC_GRAPH_GRAPH_H
#define STC_GRAPH_GRAPH_H

#include <stagecoach/ext/op.h>

#include "base/heap.h"

typedef struct stc_value_info {
    stc_type type;
    int node;            // the node that makes it, or -1 for an input
    stc_input_kind kind; // of an input
    stc_value storage;   // the value whose memory it has: itself, unless it is a view
    bool differentiable; // it depends on a variable or a parameter
    bool varies;         // it depends on a variable, so its gradient is part of I
    int updated_by;      // the last node that has updated it, counted from 1
    bool persistent;     // an input that the ops of a layer may update
    bool needs_backward; // other ranks count on its node's backward, gradient or none
    bool rematerialized; // made again for each reader; of an input: what is made of it alone is
    bool recomputed;     // the backward makes its memory again, once, by the same node
    bool wide_gradient;  // a gradient that comes in f32 for a 16-bit value stays so
    stc_value master;    // if present, this is that input in another dtype, and stands for it
    stc_value unrounded; // if present, this is that input of the batch in a narrower dtype
    stc_value gradient;  // the sum of all that has arrived so far
    stc_value stand_in;  // if present, gradient rules read this in its place
} stc_value_info;

// Nodes in a queue always run, and in the order of recording, as other ranks may be counting on
// them.
typedef enum stc_issue_queue {
    STC_QUEUE_NONE,
    STC_QUEUE_STARTS,   // of collectives
    STC_QUEUE_FINISHES, // their waits and what follows them; these run as late as they can
    STC_QUEUE_COUNT,
} stc_issue_queue;

typedef struct stc_node {
    const stc_op *op;
    const void *attributes;
    const char *caller; // the name of the graph's caller when it was recorded, or NULL
    int input_count;
    int output_count;
    stc_value inputs[STC_MAX_OPERANDS];
    stc_value outputs[STC_MAX_OPERANDS];
    stc_value after; // a value that it waits for and does not read, or absent
    int region;      // the innermost one that holds it, or 0
    stc_issue_queue queue;
    bool backward; // it was recorded by differentiation or later
    bool checkpointing;
    bool recomputing;
    bool before_weights; // it runs in I, even if only W needs it
} stc_node;

// A run of forward nodes that a transform treats as one. Region 0 is the whole graph.
typedef struct stc_region {
    int parent;
    int first; // its nodes are first to end - 1
    int end;

    // Called when differentiation reaches the region's end. The gradients of its results are then
    // complete. It may record nodes, give values stand-ins, and set `after`.
    void (*enter)(stc_graph *graph, int region);
    stc_value after; // what the backward nodes of its own ops wait for
} stc_region;

// Someone who must hear that a run of the graph has failed. `notify` takes the cause, and `poll`
// gives one of their own, while the run waits for its device.
typedef struct stc_listener {
    void (*notify)(void *context, stc_status cause);
    void *context;
    stc_status (*poll)(void *context);
} stc_listener;

enum { STC_MAX_NAMED_OPERANDS = 4 };

// The public op that is being recorded, or differentiated, which then has no inputs: see caller.h.
typedef struct stc_caller {
    const char *name;
    int input_count;
    stc_value inputs[STC_MAX_NAMED_OPERANDS];
} stc_caller;

struct stc_graph {
    stc_heap heap;
    stc_status error;
    stc_graph_options options;

    int32_t id_base;                 // a value's id is this plus its index
    STC_LIST(stc_value_info) values; // by index; item 0 is the absent value
    STC_LIST(stc_node) nodes;
    STC_LIST(stc_region) regions;
    STC_LIST(stc_listener) listeners;

    // What new nodes are stamped with.
    stc_caller caller;
    int region;
    stc_value after;
    stc_issue_queue queue;
    bool backward;

    stc_value seed; // an stc_seed, as an input made by the first stc_random_keys
    int key_count;
    STC_LIST(stc_type) dropped; // the input of each dropout, in order
    bool shapes_only;           // it will never run, so dropout is listed and not recorded

    void *scope; // of the layer that is being recorded, or NULL

    // Set in a layer under mixed precision. It makes a value again in f32, from the batch's own
    // numbers, or gives an absent one if the value does not come from those.
    stc_value (*unround)(stc_graph *graph, stc_value value);

    // Set in a layer whose rows lie end to end. It gives i32[1, tokens, 2]: each token's row,
    // counted from the seed's first, and its place in that.
    stc_value (*token_origins)(stc_graph *graph);

    // Set in a layer that uses a weight with LoRA. It gives what a product of x and a weight is to
    // be added to: `residual`, which may be absent, plus the weight's low-rank term if it has one.
    stc_value (*add_lora)(stc_graph *graph, stc_value x, stc_value weight, bool in_out,
                          stc_value residual);
};

// What random numbers depend on, beside the op.
typedef struct stc_seed {
    uint64_t seed;
    int64_t step;
    int64_t first_row;
} stc_seed;

// Takes `status` as the graph's error, unless it has one. Returns whether it was success.
bool stc_graph_keep(stc_graph *graph, stc_status status);

// Whether nothing has failed so far.
static inline bool stc_graph_ok(const stc_graph *graph) {
    return !graph->error && !graph->heap.failed;
}

static inline bool stc_graph_has(const stc_graph *graph, stc_value value) {
    return value.id > graph->id_base && value.id - graph->id_base < graph->values.count;
}

// Fails the graph, and returns false, if a value is neither absent nor its own. `use` says what was
// done with it, as "input 0 of add".
bool stc_graph_check_value(stc_graph *graph, stc_value value, const char *use, ...) STC_PRINTF(3);

// The place of one of the graph's values in its list, or 0 for the absent value.
static inline int stc_index(const stc_graph *graph, stc_value value) {
    return value.id ? value.id - graph->id_base : 0;
}

static inline stc_value stc_value_at(const stc_graph *graph, int index) {
    return (stc_value){graph->id_base + index};
}

// The pointer holds until the next value is recorded.
static inline stc_value_info *stc_info(const stc_graph *graph, stc_value value) {
    return &graph->values.items[stc_index(graph, value)];
}

// The index of the value whose memory it has.
static inline int stc_storage_index(const stc_graph *graph, stc_value value) {
    return stc_index(graph, stc_info(graph, value)->storage);
}

// How many inputs of the forward's nodes are this value.
int stc_count_readers(const stc_graph *graph, stc_value value);

// Fills in everything of a node's call but the tensors' data.
void stc_node_call(const stc_graph *graph, const stc_node *node, stc_call *out_call);

// The op's own figure, or one from the bytes that it touches. Views are free.
double stc_node_cost(const stc_graph *graph, const stc_node *node);

// Of the ops, their operands and outputs' types, and the attributes that are to be compared.
uint64_t stc_graph_digest(const stc_graph *graph);

// The call in words, as "linear(f32[4, 8], f32[2, 8])".
typedef struct stc_call_text {
    char text[512];
} stc_call_text;

stc_call_text stc_call_describe(const stc_op *op, const stc_call *call);

#endif

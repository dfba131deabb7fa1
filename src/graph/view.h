// Views: fork, join, detach, reshape and custom gradient. They have no kernel and never run. An
// output is the memory of one of the inputs, and any other operand is only an edge.
#ifndef STC_GRAPH_VIEW_H
#define STC_GRAPH_VIEW_H

#include "graph/graph.h"

extern const stc_op stc_op_detach;
extern const stc_op stc_op_with_gradient;

bool stc_op_is_view(const stc_op *op);

// The input whose memory an output has. Absent for a phony, or if the node is no view.
stc_value stc_view_source(const stc_node *node, int output);

// A gradient rule for several nodes together. It gets `attributes`, which must outlive the graph.
typedef struct stc_custom_gradient {
    void (*gradient)(stc_graph *graph, stc_backward *backward);
    const void *attributes;
} stc_custom_gradient;

// Replaces each y, which was computed from the x with no gradient, by a view whose gradient the
// rule takes back to the x.
void stc_attach_gradient(stc_graph *graph, stc_custom_gradient rule, const stc_value *x,
                         stc_value *y, int count);

typedef void stc_gradient_rule(stc_graph *graph, stc_backward *backward);

// A view of y whose gradient goes to the rule, and not to what made y. The rule gets a copy of the
// attributes, y as input 0, and then `inputs`, which may be absent. It may give a 16-bit input a
// gradient in f32.
stc_value stc_with_gradient(stc_graph *graph, stc_gradient_rule *rule, const void *attributes,
                            size_t attributes_size, stc_value y, const stc_value *inputs,
                            int count);

// A phony that comes after `value`, and after `phony` unless that is absent.
stc_value stc_phony_after(stc_graph *graph, stc_value phony, stc_value value);

#endif

// Views: fork, join, detach and reshape. They have no kernel and never run. A view's first output
// is the memory of its first input, and any other operand is only an edge.
#ifndef STC_GRAPH_VIEW_H
#define STC_GRAPH_VIEW_H

#include <stagecoach/ext/op.h>

extern const stc_op stc_op_detach;

bool stc_op_is_view(const stc_op *op);

// A phony that comes after `value`, and after `phony` unless that is absent.
stc_value stc_phony_after(stc_graph *graph, stc_value phony, stc_value value);

#endif

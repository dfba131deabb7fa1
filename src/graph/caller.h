// Errors name the op that the user called, and not those that it is made of.
#ifndef STC_GRAPH_CALLER_H
#define STC_GRAPH_CALLER_H

#include "graph/graph.h"

// The first line of a public function whose nodes have other names than it has:
//
//     STC_NAME_OP(graph, "softmax", x);
//
// Until the function returns, any error of the graph begins with "softmax(f32[2, 3]): ", and new
// nodes keep the name. Where such functions call each other, the outermost counts. The name must
// outlive the graph, and STC_MAX_NAMED_OPERANDS operands at most follow it.
#define STC_NAME_OP(graph, name, ...)                                                              \
    __attribute__((cleanup(stc_caller_leave), unused)) stc_graph *const stc_named_graph =          \
        stc_caller_enter(                                                                          \
            (graph), (stc_caller){(name),                                                          \
                                  (int)(sizeof((stc_value[]){__VA_ARGS__}) / sizeof(stc_value)),   \
                                  {__VA_ARGS__}})

// The two halves of that. The first gives NULL if the graph has a caller already, or has failed.
stc_graph *stc_caller_enter(stc_graph *graph, stc_caller caller);
void stc_caller_leave(stc_graph *const *entered);

// Takes an error, and returns it with the graph's caller in front, if it has one.
STC_MUST_USE stc_status stc_caller_wrap(const stc_graph *graph, stc_status error);

// Whether a node is the caller itself under another name, so that an error need not describe both.
bool stc_caller_is(const stc_graph *graph, const stc_node *node);

// What the user knows a node as. A backward node has the name of the op whose gradient it is.
static inline const char *stc_node_name(const stc_node *node) {
    return node->caller ? node->caller : node->op->name;
}

// Turns an axis of x that counts from the end, as -1 does, into one that counts from 0. If x has no
// such axis it fails the graph. Returns whether the graph is still without an error.
bool stc_resolve_axis(stc_graph *graph, stc_value x, int *axis);

#endif

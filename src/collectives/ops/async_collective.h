// An async collective is one exchange in a graph: a node that starts it, and a node that waits for
// it.
//
//     x ──▶ start ──▶ receive buffer ┄┄┄┄ other work ┄┄┄┄ wait ──▶ the same, now to be read
//
// Each of the public collectives is one or two of these with routes of their own, and some local
// ops around them.
#ifndef STC_COLLECTIVES_OPS_ASYNC_COLLECTIVE_H
#define STC_COLLECTIVES_OPS_ASYNC_COLLECTIVE_H

#include <stagecoach/collectives.h>

#include "collectives/group.h"
#include "graph/graph.h"

// A range that does not exist is no transfer at all, unlike an empty one.
typedef struct stc_element_range {
    bool exists;
    int64_t first;
    int64_t count;
} stc_element_range;

// What one tensor has to do with one rank. With this rank itself, that is a local copy.
typedef struct stc_route {
    stc_element_range sent;     // of x
    stc_element_range received; // of the receive buffer
} stc_route;

typedef struct stc_async_collective {
    stc_group *group;
    int count;
    stc_type recv_buffers[STC_MAX_COALESCED];
    stc_route *routes; // by tensor, then by rank
    stc_exchange exchange;
    bool sums; // it is an STC_EXCHANGE_SUM
} stc_async_collective;

// It lives in the graph, and has no routes yet. NULL after an error.
stc_async_collective *stc_async_collective_create(stc_graph *graph, stc_group *group,
                                                  stc_label label, int count);

static inline stc_route *stc_async_collective_route(const stc_async_collective *async, int tensor,
                                                    int rank) {
    return &async->routes[tensor * async->group->size + rank];
}

// Records its nodes, and gives the receive buffers. No gradient flows through it.
//
// It leaves the graph in the queue of finishes, so that the ops which complete the collective run
// no sooner than they are needed. An async collective that is recorded in that queue is one of
// those ops.
void stc_async_collective_record(stc_graph *graph, stc_async_collective *async, const stc_value *x,
                                 stc_value *out_recv_buffers);

// If a node starts an async collective, gives its group and fills in the kind and the bytes of its
// use. Otherwise it gives NULL.
stc_group *stc_async_collective_use(const stc_node *node, stc_group_use *use);

#endif

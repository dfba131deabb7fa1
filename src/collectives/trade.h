// A trade is one exchange in a graph: a node that starts it, and a node that waits for it.
//
//     x ──▶ start ──▶ inbox ┄┄┄┄ other work ┄┄┄┄ wait ──▶ inbox, now to be read
//
// Every collective is a trade or two with its own routes, and some local ops around them.
#ifndef STC_COLLECTIVES_TRADE_H
#define STC_COLLECTIVES_TRADE_H

#include <stagecoach/collectives.h>

#include "collectives/group.h"
#include "graph/graph.h"

// A run of elements. One that does not exist is no transfer at all, unlike an empty one.
typedef struct stc_run {
    bool exists;
    int64_t first;
    int64_t count;
} stc_run;

// What one tensor has to do with one rank. With this rank itself, that is a local copy.
typedef struct stc_route {
    stc_run sent;     // of x
    stc_run received; // of the inbox
} stc_route;

typedef struct stc_trade {
    stc_group *group;
    int count;
    stc_type inboxes[STC_MAX_COALESCED];
    stc_route *routes; // by tensor, then by rank
    stc_exchange exchange;
} stc_trade;

// A trade that lives in the graph, with no routes yet. NULL after an error.
stc_trade *stc_trade_create(stc_graph *graph, stc_group *group, stc_label label, int count);

static inline stc_route *stc_trade_route(const stc_trade *trade, int tensor, int rank) {
    return &trade->routes[tensor * trade->group->size + rank];
}

// Records the trade, and gives the inboxes. No gradient flows through it.
//
// It leaves the graph in the lane of finishes, so that the ops which complete the collective run no
// sooner than they are needed. A trade that is recorded in that lane is one of those ops.
void stc_trade_record(stc_graph *graph, stc_trade *trade, const stc_value *x,
                      stc_value *out_inboxes);

#endif

// What a caller asked of a collective. It is all that the collective's gradient rule needs.
#ifndef STC_COLLECTIVES_OPS_REQUEST_H
#define STC_COLLECTIVES_OPS_REQUEST_H

#include "collectives/ops/async_collective.h"

typedef struct stc_request stc_request;

// Records one collective: `record` from x to y on plain values, and the gradient by `transpose`.
typedef struct stc_collective_rule {
    stc_collective collective;
    const char *name; // as "an all-gather"
    void (*record)(stc_graph *graph, const stc_request *request, const stc_value *x,
                   stc_value *out_y);

    // Turns the request into that of the gradient. NULL leaves it as it is.
    void (*transpose)(stc_request *request);
} stc_collective_rule;

struct stc_request {
    const stc_collective_rule *rule;
    stc_group *group;
    int count;
    const char *subject; // names the tensors in the label, in place of their types; may be NULL

    stc_reduction reduction;
    int tree; // as in stc_reduce_attributes
    int axes[STC_MAX_COALESCED];
    int rank;            // the root, or the peer
    const int64_t *sent; // by rank, in the graph's heap
    const int64_t *received;
    stc_type type;       // of what a send or a receive carries
    bool differentiable; // whatever the inputs are

    // Its backward runs only if a gradient comes. Any other runs on every rank, from zeros if need
    // be, since no rank knows what the others' losses read.
    bool optional_backward;
};

// Records a request for `count` tensors, STC_MAX_COALESCED at a time. `axes` may be NULL.
void stc_request_record(stc_graph *graph, stc_request request, const stc_value *x, int count,
                        const int *axes, stc_value *out_y);

// stc_request_record for one tensor.
stc_value stc_request_record_one(stc_graph *graph, stc_request request, stc_value x, int axis);

// An async collective for a request, labelled with its name, the types of x unless that is NULL,
// and `detail`.
stc_async_collective *stc_request_create_async(stc_graph *graph, const stc_request *request,
                                               const stc_value *x, const char *detail);

// The all-reduce of a sum of i64, in a graph that runs on the group's devices. No order can change
// it, so a transport that has such a collective of its own is left to do it. That takes no scratch.
stc_value stc_all_reduce_integers(stc_graph *graph, stc_group *group, stc_value x);

extern const stc_collective_rule stc_all_gather_rule;
extern const stc_collective_rule stc_reduce_rule;

#endif

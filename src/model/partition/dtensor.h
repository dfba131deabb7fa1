// A distributed tensor is a value of a layer, and what each rank has of it.
//
// A divided value is taken as a list of tokens, which runs through its rows, and is padded at the
// end to suit the degrees. What a rank has is (1, its tokens, its channels). With CP = TP = 2:
//
//                  by context      by sequence     by channels
//     tokens       │ 0, 1 │        │  0  │         │ 0 │ 1 │        0 and 1 are the tp ranks of
//       │          │      │        │  1  │         │   │   │        the first cp rank
//       │          │ 2, 3 │        │  2  │         │ 2 │ 3 │
//       ▼          │      │        │  3  │         │   │   │
//
// Ranks that have the same elements each get their whole gradient, unless the value is `gathered`.
#ifndef STC_MODEL_PARTITION_DTENSOR_H
#define STC_MODEL_PARTITION_DTENSOR_H

#include "base/heap.h"
#include "collectives/ops/mesh_exchange.h"
#include "graph/graph.h"
#include "model/local_parameter.h"

typedef enum stc_distribution_kind {
    STC_REPLICATED, // each rank has the whole shape
    STC_PARAMETER,  // as its placement says
    STC_PARTIAL,    // the sum of what the ranks have
    STC_BY_CONTEXT,
    STC_GATHERED, // by context, for ops that give each tp rank only a share of its gradient
    STC_BY_SEQUENCE,
    STC_BY_CHANNELS,
} stc_distribution_kind;

typedef struct stc_distribution {
    stc_distribution_kind kind;
    int parts;      // by channels: as in a placement
    int64_t tokens; // without the padding
    int padding;    // what new padding is filled with
} stc_distribution;

typedef struct stc_dtensor {
    stc_value value; // in the new graph
    stc_type whole;
    stc_distribution how;

    // Of a parameter. Sharding adds up the cp ranks' shares of its gradient, unless it is ignored.
    // Under exact sharding, neither may a rank first add up its shares from several readers.
    const stc_parameter_info *parameter;
    bool leaves_shares;

    // The axes, of cp and tp, along which a partial value differs from rank to rank, or a
    // replicated one does because the layer has divided its own work.
    unsigned varies;

    // Of the layer's own all-gather: the same again, for ops that vary along `gathered_along`.
    stc_value gathered;
    unsigned gathered_along;
} stc_dtensor;

typedef struct stc_redistribution {
    stc_value from;
    stc_dtensor to;
} stc_redistribution;

typedef struct stc_partitioner {
    const stc_graph *whole;
    stc_graph *graph;
    stc_heap *heap;
    stc_partitioning mesh;
    stc_axis cp, tp;
    bool exact;
    STC_LIST(stc_redistribution) done;
} stc_partitioner;

static inline bool stc_is_divided(const stc_dtensor *x) {
    return x->how.kind >= STC_BY_CONTEXT;
}

// What channels must be a multiple of. Under exact sharding, no choice may depend on the degree.
static inline int stc_channel_slices(const stc_partitioner *p) {
    return p->exact ? p->mesh.slices : p->tp.size;
}

// A parameter's placement if that has any effect, and otherwise NULL.
const stc_parameter_placement *stc_placement_of(const stc_partitioner *p, const stc_dtensor *x);

// Whether stc_use_padded has given a parameter rows beyond its own, which its parts may lack.
static inline bool stc_has_added_rows(const stc_dtensor *x) {
    return x->whole.shape[0] != x->parameter->type.shape[0];
}

// By the tokens of a value whose last axis is its channels.
stc_distribution stc_by_rows(stc_distribution_kind kind, stc_type whole, int parts);

// Whether a value of this type can be divided so, and what each rank then has.
bool stc_can_distribute(const stc_partitioner *p, stc_type whole, stc_distribution how);
stc_type stc_distributed_type(const stc_partitioner *p, stc_type whole, stc_distribution how);

bool stc_has_padding(const stc_partitioner *p, stc_distribution how);

// A rank's tokens, with the padding, and under exact sharding its chunks of them.
int64_t stc_local_tokens(const stc_partitioner *p, stc_distribution how);
int stc_local_chunks(const stc_partitioner *p, stc_distribution how);

stc_dtensor stc_replicated(const stc_partitioner *p, stc_value value);

// An absent value stays absent. One that varies can only be made replicated.
stc_dtensor stc_redistribute(stc_partitioner *p, stc_dtensor x, stc_distribution how);

static inline stc_value stc_whole_value(stc_partitioner *p, stc_dtensor x) {
    return stc_redistribute(p, x, (stc_distribution){0}).value;
}

// A rank's part of a divided value, with zeros in its padding, which may have held anything.
stc_value stc_with_clean_padding(stc_partitioner *p, stc_dtensor x);

// A rank's part of a parameter, for an op whose other operands differ along these axes.
stc_value stc_local_parameter(stc_partitioner *p, stc_dtensor x, unsigned axes);

// An operand that every token meets, such as a gain, for an op that differs along these axes.
stc_value stc_shared_operand(stc_partitioner *p, stc_dtensor x, unsigned axes);

// The same for a vector with an entry for each channel of tokens that are divided so.
stc_value stc_channel_operand(stc_partitioner *p, stc_dtensor x, stc_distribution tokens);

// x with its first `count` entries along an axis, or with more that are filled with `padding`.
stc_value stc_resize(stc_graph *graph, stc_value x, int axis, int64_t count, double padding);

#endif

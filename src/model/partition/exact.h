// Ops whose sums over tokens and over channels keep their bits at every degree. Each such sum is a
// balanced tree over a fixed count of chunks or slices, of which a rank has a subtree. The
// gradients of weights, and sums that other ranks add to, are never rounded to 16 bits.
#ifndef STC_MODEL_PARTITION_EXACT_H
#define STC_MODEL_PARTITION_EXACT_H

#include "collectives/ops/mesh_exchange.h"
#include "ops/ops.h"

// A rank's channels, as (parts, count, rest).
typedef struct stc_slices {
    int parts, count;
} stc_slices;

typedef struct stc_exact_linear {
    stc_weight_layout layout;
    int chunks;
    stc_slices in, out;
    bool is_partial; // the result is a rank's share of a sum
} stc_exact_linear;

// Here x is (1, tokens, channels).
stc_value stc_linear_in_slices(stc_graph *graph, stc_value x, stc_value weight,
                               stc_exact_linear how);
stc_value stc_add_bias_in_chunks(stc_graph *graph, stc_value x, stc_value bias, int chunks,
                                 stc_slices channels);

typedef struct stc_exact_norm {
    stc_norm_attributes norm;
    int chunks;

    // Where heads that `heads` divides share the gain: a rank's slices of them, and its tokens. The
    // gain's gradient is then that of all those ranks. Otherwise they are 1, and an axis of size 1.
    int slices;
    int64_t tokens;
    stc_axis heads;
} stc_exact_norm;

stc_value stc_norm_in_chunks(stc_graph *graph, stc_value x, stc_value gain, stc_value bias,
                             stc_exact_norm how);

#endif

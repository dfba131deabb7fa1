// The collectives that lead from one distribution to another, each with its gradient. Ranks that
// have the same value each have its whole gradient, as in Megatron:
//
//                            forward            backward
//     copy to                nothing            all-reduce
//     reduce from            all-reduce         nothing
//     scatter to             take a part        all-gather
//     gather from            all-gather         take a part
//     all-gather to          all-gather         reduce-scatter
//     reduce-scatter to      reduce-scatter     all-gather
//
// On an axis of size 1 each still records a view, so that gradients meet in the same order at every
// degree. A whole is (outer, the ranks, rest), and `type` is that of the result.
#ifndef STC_MODEL_PARTITION_MAPPINGS_H
#define STC_MODEL_PARTITION_MAPPINGS_H

#include "model/partition/dtensor.h"

stc_value stc_copy_along(stc_graph *graph, stc_axis axis, stc_value x);
stc_value stc_reduce_from_ranks(stc_graph *graph, stc_axis axis, stc_value x);
stc_value stc_scatter_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer,
                               stc_type type);
stc_value stc_gather_from_ranks(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer,
                                stc_type type);
stc_value stc_all_gather_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type);
stc_value stc_reduce_scatter_to_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type);
stc_value stc_all_to_all_of_ranks(stc_graph *graph, stc_axis axis, stc_value x, stc_type type);

// stc_copy_along for each of these axes that matters. The gradient is summed along tp first.
stc_value stc_copy_to_ranks(const stc_partitioner *p, stc_value x, unsigned axes);

// x, whose gradient is left to the first cp rank. Every one has all of it, and sharding adds
// theirs.
stc_value stc_count_on_first(const stc_partitioner *p, stc_value x);

// x, whose gradient under exact sharding is complete before it is accumulated. Otherwise the kernel
// that makes it would take the accumulation in, but only where no collective comes between.
stc_value stc_accumulate_apart(const stc_partitioner *p, stc_value x);

// A rank's part of x, with zeros for the other parts as its gradient.
stc_value stc_take_part(stc_graph *graph, stc_axis axis, stc_value x, int64_t outer, stc_type type);

int64_t stc_entries_before(stc_type type, int axis);

#endif

// A rule records what a rank does for one node of the whole graph. It gets the node's inputs, and
// its outputs with their whole types, to which it adds their values and distributions. If it does
// not apply, it returns false before it has recorded anything that runs.
#ifndef STC_MODEL_PARTITION_RULES_H
#define STC_MODEL_PARTITION_RULES_H

#include "model/partition/dtensor.h"

typedef bool stc_partition_rule(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                                stc_dtensor *out);

// ---- tokenwise.c: ops that take each token by itself ----

stc_partition_rule stc_partition_view, stc_partition_elementwise, stc_partition_dropout,
    stc_partition_rope, stc_partition_norm, stc_partition_slice, stc_partition_concatenate,
    stc_partition_sum;

// A rank's tokens of x, plus a bias or a residual, either of which may be absent.
stc_value stc_add_to_tokens(stc_partitioner *p, stc_value x, stc_distribution how, stc_dtensor bias,
                            stc_dtensor residual);

// ---- linear.c, reduction.c, vocabulary.c and attention.c ----

stc_partition_rule stc_partition_linear;
stc_partition_rule stc_partition_along_axis;
stc_partition_rule stc_partition_embedding, stc_partition_head, stc_partition_cross_entropy,
    stc_partition_cross_entropy_each;
stc_partition_rule stc_partition_attention, stc_partition_store_rows;

// ---- explicit.c: what a layer has asked for itself ----

stc_partition_rule stc_partition_collective, stc_partition_local_part,
    stc_partition_local_parameter, stc_partition_coordinate;

// Each rank runs the op on whole operands. It applies to any node.
stc_partition_rule stc_partition_whole;

#endif

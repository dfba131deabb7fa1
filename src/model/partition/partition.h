// Partitioning turns a layer's graph, which is recorded for whole tensors, into the one that every
// tp and cp rank runs. It follows each value's distribution from the parameters' placements, op by
// op, and adds a collective where an op needs another. An op that has no rule gets whole operands.
// Half a transformer block comes to:
//
//     norm ── all-gather ── linear ── f ── linear ── reduce-scatter ── + residual
//     └ by sequence ┘       └─── by channels ───┘                      └ by sequence ┘
#ifndef STC_MODEL_PARTITION_PARTITION_H
#define STC_MODEL_PARTITION_PARTITION_H

#include "model/scope.h"

// Whether the layers, once recorded, cannot run as they are.
bool stc_needs_partitioning(const stc_model_compiler *compiler);

// Replaces the graph of each layer by a forward that has yet to be linked, and the values in the
// scopes by those of the new graphs.
STC_MUST_USE stc_status stc_partition_layers(stc_model_compiler *compiler);

#endif

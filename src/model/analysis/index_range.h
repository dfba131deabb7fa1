// An index that is out of range stops a rank in mid-step, and the trainer with it. So each op's
// indices are followed back to the batch as the model is recorded, and the host checks them there.
#ifndef STC_MODEL_ANALYSIS_INDEX_RANGE_H
#define STC_MODEL_ANALYSIS_INDEX_RANGE_H

#include "model/scope.h"

// Adds to the compiled model the ranges that a node of this layer needs. One that is broken
// whatever the batch holds fails the layer's graph.
void stc_find_index_ranges(stc_scope *scope, const stc_node *node);

// Checks one micro-batch.
STC_MUST_USE stc_status stc_check_index_ranges(const stc_compiled_model *compiled, stc_batch batch,
                                               stc_batch_part part);

#endif

// Mixed precision rounds the batch's real tensors as layers read them, which is right for a model's
// inputs and wrong for its targets. Only a loss knows which is which, so it has the ops between the
// batch and its targets recorded again in f32. The 16-bit ones are then dropped unless they are
// read.
#ifndef STC_MODEL_UNROUND_H
#define STC_MODEL_UNROUND_H

#include <stagecoach/graph.h>

// The `unround` of a layer's graph.
stc_value stc_unround(stc_graph *graph, stc_value value);

#endif

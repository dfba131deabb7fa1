// Model FLOPs, as the PaLM paper and torchtitan count them: what the model's matmuls and attention
// need forward and backward, whatever is run to get there. So recomputation and a weight's padding
// add nothing, and a causal mask saves nothing.
#ifndef STC_MODEL_ANALYSIS_FLOPS_H
#define STC_MODEL_ANALYSIS_FLOPS_H

#include "model/scope.h"

// Adds those of one micro-batch of a layer that has been compiled.
void stc_add_layer_flops(const stc_scope *scope, const stc_executable *executable,
                         stc_model_flops *flops);

#endif

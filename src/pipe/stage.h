// Lowers one micro-batch's way through a stage's layers.
#ifndef STC_PIPE_STAGE_H
#define STC_PIPE_STAGE_H

#include "pipe/lowering_context.h"

// `kind` is F, I, W, B or a recomputation.
void stc_lower_stage(stc_lowering_context *context, stc_span_kind kind);

#endif

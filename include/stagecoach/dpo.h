// The task "dpo": direct preference optimization of a decoder, on records that have a "chosen" and
// a "rejected" reply to one "prompt". It adds one loss term, the mean over pairs, and the metrics
// "margin" and "accuracy". Its data needs the scores of <stagecoach/reference.h>.
//
// In STC_PREDICT it gives log p(chosen) - log p(rejected) of each pair, as f32[rows]. Its weights
// and its export are those of the task "causal".
#ifndef STAGECOACH_DPO_H
#define STAGECOACH_DPO_H

#include <stagecoach/reference.h>

STC_BEGIN_DECLARATIONS

// For a language model's `task_options`.
typedef struct stc_dpo_options {
    double beta; // the higher, the closer the model stays to its reference; 0.1
} stc_dpo_options;

STC_END_DECLARATIONS

#endif

// Quantizing the linear layers of a language model's blocks.
#ifndef STC_MODELS_QUANTIZE_H
#define STC_MODELS_QUANTIZE_H

#include <stagecoach/language_model.h>

// Freezes all their weights.
void stc_freeze_blocks(stc_language_model *language_model);

// Stores those that are frozen as the model's `quantize` says. It fails if there are none.
STC_MUST_USE stc_status stc_quantize_blocks(stc_language_model *language_model);

#endif

// Weights that a source holds beside the language model's, such as BERT's pooler. They pass through
// saved steps and into exports as they are.
#ifndef STC_MODELS_EXTRAS_H
#define STC_MODELS_EXTRAS_H

#include <stagecoach/language_model.h>

// Zero is none. It owns the names and the values. Clear it even if a reading fails.
typedef struct stc_extras {
    stc_extra_tensor *tensors;
    int count;
} stc_extras;

// Each sets the model's `extra_elements`. The first reads its bound file, and sets `unused_tensor`
// too. The second reads a step's attachments.
STC_MUST_USE stc_status stc_extras_from_weights(stc_extras *extras, stc_language_model *opened);
STC_MUST_USE stc_status stc_extras_from_step(stc_extras *extras, stc_language_model *opened);
void stc_extras_clear(stc_extras *extras);

// Writes them as an attachment, if there are any.
STC_MUST_USE stc_status stc_extras_attach(const stc_extras *extras, const char *folder);

#endif

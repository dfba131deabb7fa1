// What an adapter needs of stc_language_model_open, for its base.
#ifndef STC_MODELS_LANGUAGE_MODEL_H
#define STC_MODELS_LANGUAGE_MODEL_H

#include <stagecoach/language_model.h>

// What an adapter says of its base.
typedef struct stc_base_role {
    const stc_config *labels; // id2label, if the adapter has a classifier's head; otherwise NULL
    bool are_named;           // they are the run's own, and not only LABEL_0 and so on
} stc_base_role;

// As stc_language_model_open, but it refuses an adapter and a saved step.
STC_MUST_USE stc_status stc_open_base(const char *source, stc_base_role role,
                                      const stc_language_model_options *options,
                                      stc_language_model *out_language_model);

#endif

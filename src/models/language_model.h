// Telling the kinds of source that stc_language_model_open takes.
#ifndef STC_MODELS_LANGUAGE_MODEL_H
#define STC_MODELS_LANGUAGE_MODEL_H

#include <stdbool.h>

bool stc_is_preset(const char *source);

// A Hugging Face folder may have a manifest of its own, and is then no step.
bool stc_is_step(const char *source);

#endif

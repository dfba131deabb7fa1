// The config of a source, which is a preset, a folder or a file.
#ifndef STC_MODELS_SOURCE_CONFIG_H
#define STC_MODELS_SOURCE_CONFIG_H

#include <stagecoach/language_model.h>

bool stc_is_preset(const char *source);

// Sets the model's `config`, and its `preset` or `folder` if the source is one.
STC_MUST_USE stc_status stc_read_source_config(const char *source, stc_language_model *opened);

#endif

// What a family of language models provides. Each is one file, and one line of the table in
// language_model.c.
#ifndef STC_MODELS_ARCHITECTURE_H
#define STC_MODELS_ARCHITECTURE_H

#include <stagecoach/language_model.h>

// Lists end with NULL.
typedef struct stc_architecture {
    const char *model_type;
    const char *classes;         // the config's "architectures" for what we save, as JSON
    const char *optional_prefix; // which stored names may lack
    const char *const *dropout_keys;
    const char *const *skipped_suffixes; // of stored tensors that are no parameters

    // Reads `config`, adds the parameters and layers to `model`, and sets `vocabulary` and
    // `positions`. Errors stay in the config and the model.
    void (*build)(stc_language_model *language_model);
} stc_architecture;

extern const stc_architecture stc_gpt2;

#endif

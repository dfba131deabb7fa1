// What a family of language models provides. Each is one file, and one entry of the table in
// architecture.c.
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

    // Pairs: an ending of our names, and another ending or a whole name under which a file may
    // store the same tensor. The other does not count where it is a parameter itself.
    const char *const *aliases;

    // Reads `config`, adds the parameters and layers to `model`, sets `vocabulary`, `positions` and
    // `masked`, and settles the cache's sizes. Errors stay in the config and the model.
    void (*build)(stc_language_model *language_model);
} stc_architecture;

extern const stc_architecture stc_bert, stc_gpt2, stc_llama, stc_qwen2, stc_qwen3;

extern const stc_architecture *const stc_architectures[];

#endif

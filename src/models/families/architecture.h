// What a family of language models provides. Each is one file, and one entry of the table in
// architecture.c.
#ifndef STC_MODELS_FAMILIES_ARCHITECTURE_H
#define STC_MODELS_FAMILIES_ARCHITECTURE_H

#include <stagecoach/language_model.h>

// Lists end with NULL.
typedef struct stc_architecture {
    const char *model_type;
    const char *classes;         // the config's "architectures" for what we save, as JSON
    const char *optional_prefix; // which stored names may lack
    const char *const *dropout_keys;
    const char *const *skipped_suffixes; // of stored tensors that hold nothing learnt
    const char *const *spare_suffixes;   // of weights that it usually has, and we do not use
    const char *const *token_suffixes;   // of the parameters that have a row for each token
    const char *blocks;                  // what the names in a block have before its number
    const char *embedding, *decoder;     // the modules from tokens and to logits
    bool in_out;                         // its linear layers' weights are (in, out)
    const char *head;                    // a parameter that only a language model's head has

    // Pairs: an ending of our names, and another ending or a whole name under which a file may
    // store the same tensor. The other does not count where it is a parameter itself.
    const char *const *aliases;

    // Two parameters that are one in transformers 4, or NULL. Where a model has both, it runs only
    // the second, so an export gives the first those values too.
    const char *tied_parameters[2];

    // Reads `config`, adds the parameters and layers to `model`, sets `vocabulary`, `positions` and
    // `masked`, and sets the cache's sizes. Errors stay in the config and the model.
    void (*build)(stc_language_model *language_model);

    // Spells out in an export's config what older readers need, and changes no meaning. May be
    // NULL.
    stc_status (*export_config)(stc_config *config);
} stc_architecture;

extern const stc_architecture stc_bert, stc_gpt2, stc_llama, stc_qwen2, stc_qwen3;

extern const stc_architecture *const stc_architectures[];

// NULL if there is none.
const stc_architecture *stc_architecture_named(const char *model_type);

// Whether a name ends with one of a list, which may be NULL.
bool stc_ends_with_any(const char *name, const char *const *suffixes);

// Whether a parameter is the weight of a linear layer in a block.
bool stc_is_block_matrix(const stc_architecture *architecture, const stc_parameter_info *info);

// Whether a built model's head has its embedding's weight.
bool stc_head_is_tied(const stc_language_model *language_model);

// Gives a language model that has its family and its config a new `model`.
STC_MUST_USE stc_status stc_build_model(stc_language_model *language_model);

// Sets the counts of a built model's elements. It fails if all are frozen.
STC_MUST_USE stc_status stc_count_parameters(stc_language_model *language_model);

#endif

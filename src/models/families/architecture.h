// The built-in families. Each is one file, and one entry of the table in architecture.c.
#ifndef STC_MODELS_FAMILIES_ARCHITECTURE_H
#define STC_MODELS_FAMILIES_ARCHITECTURE_H

#include <stagecoach/ext/architecture.h>

extern const stc_architecture stc_bert, stc_gpt2, stc_llama, stc_qwen2, stc_qwen3, stc_t5;

// The config's family, among `own`, which may be NULL, and the built-in ones. NULL, with the reason
// in the config, if there is none.
const stc_architecture *stc_find_architecture(stc_config *config,
                                              const stc_architecture *const *own);

// Whether a name ends with one of a list, which may be NULL.
bool stc_ends_with_any(const char *name, const char *const *suffixes);

// The number of the block that a name lies in, within its stack, or -1.
int stc_block_of(const stc_architecture *architecture, const char *name);

// Whether a parameter is the weight of a linear layer in a block.
bool stc_is_block_matrix(const stc_architecture *architecture, const stc_parameter_info *info);

// Whether a built model's head has its embedding's weight.
bool stc_head_is_tied(const stc_language_model *language_model);

// Adds the backbone and the head to an empty `model`.
STC_MUST_USE stc_status stc_add_layers(stc_language_model *language_model);

// Gives a language model that has its family, its task and its config a new `model`.
STC_MUST_USE stc_status stc_build_model(stc_language_model *language_model);

// Sets the counts of a built model's elements. It fails if all are frozen.
STC_MUST_USE stc_status stc_count_parameters(stc_language_model *language_model);

// Refuses one that lacks a field with no default. One with no model_type is found for any config.
STC_MUST_USE stc_status stc_check_architecture(const stc_architecture *family);

#endif

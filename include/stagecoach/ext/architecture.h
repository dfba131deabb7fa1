// Adding a family of language models. A family is one constant descriptor, and the built-in ones
// use this same struct. Give yours to stc_language_model_open, in `architectures`.
#ifndef STAGECOACH_EXT_ARCHITECTURE_H
#define STAGECOACH_EXT_ARCHITECTURE_H

#include <stagecoach/language_model.h>

STC_BEGIN_DECLARATIONS

// Names are those of transformers. Lists end with NULL. It needs its first five fields,
// `embedding`, `decoder` and `head`, and any other may be zero.
typedef struct stc_architecture {
    const char *model_type;
    stc_backbone_kind kind;
    const char *class_prefix;   // of its classes, as "Llama"
    const char *language_class; // how that of its language model goes on, as "ForCausalLM"

    // Reads `config`, adds the backbone's parameters and layers to `model`, and sets `backbone`,
    // `vocabulary` and `positions`. The last layer gives its hidden states first. A family that
    // keeps no cache sets `cache_rows` to 0. Errors stay in the config and the model.
    void (*build)(stc_language_model *language_model);

    // NULL for a head that is the matrix `decoder`, or the embedding if the backbone ties them.
    stc_language_head (*add_language_head)(stc_language_model *language_model);

    // Changes the config where only the file of weights tells what it means, and gives whether it
    // did. The model is then built again. May be NULL.
    bool (*suit_weights)(stc_config *config, const stc_safetensors *file);

    // Spells out in an export's config what older readers need, and changes no meaning. May be
    // NULL.
    stc_status (*export_config)(stc_config *config);

    const char *optional_prefix;     // of the backbone's names, which stored ones may lack
    const char *blocks;              // what the names in a block have before its number
    const char *decoder_blocks;      // the same for an encoder-decoder's second stack
    const char *embedding, *decoder; // the modules from tokens and to logits
    const char *head;                // a parameter that only the language head has
    const char *pooler;      // an encoder's module between its first token and a classifier; none
    bool in_out;             // its linear layers' weights are (in, out)
    bool relative_positions; // so a row may have more tokens than `positions`

    const char *const *dropout_keys;
    const char *const *skipped_suffixes; // of stored tensors that hold nothing learnt
    const char *const *spare_suffixes;   // of weights that it usually has, and we do not use
    const char *const *token_suffixes;   // of the parameters that have a row for each token
    const char *const *table_suffixes;   // of the matrices in blocks that are no linear layer's

    // Pairs: an ending of our names, and another ending or a whole name under which a file may
    // store the same tensor. The other does not count where it is a parameter itself.
    const char *const *aliases;

    // Two parameters that are one in transformers 4, or NULL. Where a model has both, it runs only
    // the second, so an export gives the first those values too.
    const char *tied_parameters[2];
} stc_architecture;

// The built-in families, and then NULL.
const stc_architecture *const *stc_architectures(void);

STC_END_DECLARATIONS

#endif

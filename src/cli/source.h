// Models and tokenizers from what the user typed: a preset, a path, or a name on the hub. Downloads
// show their progress, and end early if `world`, which may be NULL, has failed.
#ifndef STC_CLI_SOURCE_H
#define STC_CLI_SOURCE_H

#include <stagecoach/language_model.h>
#include <stagecoach/tokenizer.h>

STC_MUST_USE stc_status source_open_model(const stc_group *world, const char *name,
                                          stc_language_model_options options,
                                          stc_language_model *out_model);

// That of --tokenizer.
STC_MUST_USE stc_status source_open_tokenizer(const stc_group *world, const char *name,
                                              stc_tokenizer **out_tokenizer);

// The one that goes with the model called `name`. Errors can follow "needs a tokenizer, but".
STC_MUST_USE stc_status source_open_own_tokenizer(const char *name, const stc_language_model *model,
                                                  stc_tokenizer **out_tokenizer);

// Brings a sum of stc_hub_part into the cache.
STC_MUST_USE stc_status source_fetch(const stc_group *world, const char *name, int parts,
                                     stc_path *out_folder);

#endif

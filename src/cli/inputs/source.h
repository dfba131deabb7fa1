// Models and tokenizers from what the user typed: a preset, a path, or a name on the hub. Downloads
// show their progress, and end early if `world`, which may be NULL, has failed.
#ifndef STC_CLI_INPUTS_SOURCE_H
#define STC_CLI_INPUTS_SOURCE_H

#include "cli/options/options.h"

#include <stagecoach/language_model.h>
#include <stagecoach/tokenizer.h>

// Whether a name of a model or a tokenizer is built in, or is a path that exists.
bool source_is_at_hand(const char *name);

// Every rank calls this, which runs `open` once on each and gives all the same outcome. Where the
// model or the tokenizer is on the hub, rank 0 goes first and fixes the commits, then one rank of
// each other machine fills its cache, and the rest find everything there.
STC_MUST_USE stc_status source_open_in_turns(stc_group *world, const settings *s,
                                             stc_status (*open)(void *context), void *context);

// The second is for what --model names, and says so in its errors.
STC_MUST_USE stc_status source_open(const stc_group *world, const char *name,
                                    stc_language_model_options options,
                                    stc_language_model *out_model);
STC_MUST_USE stc_status source_open_model(const stc_group *world, const char *name,
                                          stc_language_model_options options,
                                          stc_language_model *out_model);

// Of a name on the hub it fetches the config to tell.
STC_MUST_USE stc_status source_is_adapter(const stc_group *world, const char *name,
                                          bool *out_is_adapter);

// That of --tokenizer.
STC_MUST_USE stc_status source_open_tokenizer(const stc_group *world, const char *name,
                                              stc_tokenizer **out_tokenizer);

// The one that goes with the model called `name`, whose files are in `folder`, or "" if it has
// none. Errors can follow "needs a tokenizer, but".
STC_MUST_USE stc_status source_open_own_tokenizer(const char *name, const char *folder,
                                                  int64_t vocabulary,
                                                  stc_tokenizer **out_tokenizer);

// Brings a sum of stc_hub_part into the cache.
STC_MUST_USE stc_status source_fetch(const stc_group *world, const char *name, int parts,
                                     stc_path *out_folder);

bool source_has_a_tokenizer(const char *folder);

#endif

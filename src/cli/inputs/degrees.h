// Refuses a --tp or a --cp that the model's shapes do not allow, before anything large is read.
// Every rank of the engine's world makes each call.
#ifndef STC_CLI_INPUTS_DEGREES_H
#define STC_CLI_INPUTS_DEGREES_H

#include "cli/inputs/engine.h"

// Of a model that is open.
STC_MUST_USE stc_status degrees_check(const engine *e, const settings *s);

// Of one that is about to be opened with these options, if that may download its weights.
STC_MUST_USE stc_status degrees_check_before_fetching(const engine *e, settings s,
                                                      stc_language_model_options options);

#endif

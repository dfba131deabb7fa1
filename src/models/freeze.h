// Freezing parameters by their names, and how frozen ones are stored.
#ifndef STC_MODELS_FREEZE_H
#define STC_MODELS_FREEZE_H

#include <stagecoach/language_model.h>

// A name matches with or without `prefix`, which may be NULL. A glob that matches nothing is an
// error, which suggests one that would.
STC_MUST_USE stc_status stc_freeze_matching(stc_model *model, const char *glob, const char *prefix);

// Stores each frozen parameter that has no format yet as its source has it, so that no bit is lost.
// The source is `step` unless that is NULL, or else the open weights, or else the config's dtype.
STC_MUST_USE stc_status stc_store_frozen_as_source(stc_language_model *language_model,
                                                   const stc_saved *step);

#endif

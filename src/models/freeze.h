// Freezing parameters by their names.
#ifndef STC_MODELS_FREEZE_H
#define STC_MODELS_FREEZE_H

#include <stagecoach/model.h>

// A name matches with or without `prefix`, which may be NULL. A glob that matches nothing is an
// error, which suggests one that would.
STC_MUST_USE stc_status stc_freeze_matching(stc_model *model, const char *glob, const char *prefix);

#endif

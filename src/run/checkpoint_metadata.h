// What a run keeps in the notes of each saved step, as JSON: how far it has come, its settings, and
// the program's own members. Later versions must read what this one writes.
#ifndef STC_RUN_CHECKPOINT_METADATA_H
#define STC_RUN_CHECKPOINT_METADATA_H

#include <stagecoach/run.h>

#include <jansson.h>

// The text, for stc_free. `own` is the program's JSON object, or NULL.
STC_MUST_USE stc_status stc_metadata_print(const stc_run_state *state, json_t *settings,
                                           const char *own, char **out_text);

// It sets the state's totals and its score before step 1.
// The settings are NULL if the step has none, and are otherwise the caller's to release.
STC_MUST_USE stc_status stc_metadata_read(const stc_saved *saved, stc_run_state *state,
                                          json_t **out_settings);

#endif

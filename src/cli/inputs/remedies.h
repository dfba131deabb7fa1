// What a refusal for memory offers beyond the layout, which the library has tried already: shorter
// rows, LoRA and quantizing. Each offer has been planned. Every rank makes each call.
#ifndef STC_CLI_INPUTS_REMEDIES_H
#define STC_CLI_INPUTS_REMEDIES_H

#include "cli/inputs/engine.h"

// What an engine was started or planned for.
typedef struct engine_task {
    stc_mode purpose;
    const stc_dataset *data;    // NULL for a plan without any
    const stc_cluster *cluster; // or NULL
    bool is_plan;      // it opens no weights, so a config.json may stand for a trained model
    stc_batch example; // for STC_PREDICT, whose batches are no data set's
} engine_task;

// Takes the outcome of starting or planning. To a refusal for memory it adds the options that would
// fit, and the record that set the length of the rows.
STC_MUST_USE stc_status remedies_add(stc_status outcome, const engine *e, const settings *s,
                                     engine_task task);

// The same for the outcome of preparing a started engine to evaluate --val-data.
STC_MUST_USE stc_status remedies_add_for_held_out(stc_status outcome, const engine *e,
                                                  const settings *s, const stc_dataset *held_out);

#endif

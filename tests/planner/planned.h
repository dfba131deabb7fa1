// Models whose costs are whatever a test says, and plans for them.
#ifndef TESTS_PLANNER_PLANNED_H
#define TESTS_PLANNER_PLANNED_H

#include "support/samples.h"

typedef struct synthetic_layer {
    double claimed_operations; // of its F, and as many again for its I
    double real_seconds;       // that each of the two sleeps
} synthetic_layer;

// Layers over a vector_batch. The first also reads it, and the last also has the loss.
stc_model *synthetic_model(const synthetic_layer *layers, int count);

// A model of the built-in families, from the text of its config.json, and a batch for it.
stc_model *configured_model(const char *config);
stc_model *configured_model_with(const char *config, const stc_language_model_options *options);
stc_batch language_batch(int64_t rows, int64_t length);

// The optimizer is AdamW. A plan lasts until the test ends.
STC_MUST_USE stc_status try_plan(stc_model *model, stc_batch batch, stc_trainer_options options,
                                 const stc_cluster *cluster, stc_trainer **out_trainer);
stc_trainer *planned(stc_model *model, stc_batch batch, stc_trainer_options options,
                     const stc_cluster *cluster);

int64_t worst_bytes(const stc_trainer *trainer);

#endif

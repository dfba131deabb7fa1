// All that the host keeps from step to step. A saved step holds this and the tensors.
#ifndef STC_TRAIN_STATE_TRAIN_STATE_H
#define STC_TRAIN_STATE_TRAIN_STATE_H

#include <stagecoach/saved.h>

#include "fsdp/storage.h"
#include "io/saved/manifest.h"
#include "optim/loss_scaler.h"
#include "optim/parameter_groups.h"
#include "train/state/frozen_weights.h"

typedef struct stc_train_state {
    const stc_model *model;
    const char *optimizer_name; // as a manifest has it
    int64_t step;               // that is under way, or comes next
    int variant;
    double *named_scalars;
    stc_parameter_groups parameters;
    stc_loss_scaler loss_scaler;
    stc_frozen_weights frozen;
} stc_train_state;

// The state of a new run. It lives in `heap`, and borrows the model.
STC_MUST_USE stc_status stc_train_state_init(const stc_model *model,
                                             const stc_trainer_options *options, stc_heap *heap,
                                             stc_train_state *out_state);

// Goes on from a step that has passed the resume checks.
void stc_train_state_restore(stc_train_state *state, const stc_saved *saved, bool with_optimizer);

// A parameter that is no longer trained loses its moments, and so its count of updates too.
void stc_train_state_forget_untrained(stc_train_state *state, const stc_parameter_storage *storage);

// Writes all but the parameters' progress into a manifest, which remembers a lack of memory.
void stc_train_state_describe(const stc_train_state *state, stc_manifest *manifest);

#endif

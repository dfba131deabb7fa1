// The optimizer that the options ask for. Under --optimizer muon the trainer's is AdamW, and the
// blocks' matrices are a group that has Muon.
#ifndef STC_CLI_INPUTS_OPTIMIZER_H
#define STC_CLI_INPUTS_OPTIMIZER_H

#include "cli/options/options.h"

// Resolves --momentum, and puts the model's parameters in their group.
STC_MUST_USE stc_status optimizer_adopt(const stc_language_model *model, settings *s,
                                        stc_optimizer_group *out_group);

// The options borrow `group`.
void optimizer_request(const settings *s, const stc_optimizer_group *group,
                       stc_trainer_options *options);

// Warns of options that do nothing under this optimizer.
void optimizer_warn(const stc_language_model *model, const settings *s);

// Under Muon, says what it trains.
void optimizer_announce(const stc_language_model *model, const settings *s);

#endif

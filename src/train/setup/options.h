// The defaults and the ranges of a trainer's options. What depends on the layout is the planner's
// to check, and the optimizer and its groups are checked where they are kept.
#ifndef STC_TRAIN_SETUP_OPTIONS_H
#define STC_TRAIN_SETUP_OPTIONS_H

#include <stagecoach/trainer.h>

// Checks the options, and fills in the defaults that need no planning. What is left open of the
// layout stays open.
STC_MUST_USE stc_status stc_resolve_options(stc_trainer_options *options);

#endif

// What a model is compiled for. Unlike the rest of a layout, tp and cp change its executables.
#ifndef STC_PLANNER_PARTITIONING_H
#define STC_PLANNER_PARTITIONING_H

#include <stagecoach/trainer.h>

#include "pipe/microbatch.h"

// Sets the partitioning, and what follows from it, for degrees that fit the `started` ranks. Its dp
// is the count of replicas that the options fix with them, or 0 if the planner has a choice.
void stc_set_partitioning(stc_compiled_model_options *compiled, const stc_trainer_options *options,
                          int started, int tp, int cp);

// Checks the degrees that were given, compiles the example for them, and refuses a tp of which the
// model makes no use. The splitter has all its other options.
STC_MUST_USE stc_status stc_split_as_asked(stc_batch_splitter *splitter,
                                           const stc_trainer_options *options, int started,
                                           stc_batch example, const stc_batch_split **out_splits);

#endif

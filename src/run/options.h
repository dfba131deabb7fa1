// A run's options with their defaults, and what every part of a run does with them.
#ifndef STC_RUN_OPTIONS_H
#define STC_RUN_OPTIONS_H

#include "base/status.h"

#include <stagecoach/consensus.h>
#include <stagecoach/run.h>

enum { STC_DEFAULT_TRACED_STEPS = 3 }; // after the first of a start

// Each checks the options, and leaves no default open but those that need the trainer.
STC_MUST_USE stc_status stc_resolve_run_options(stc_run_options *options);
STC_MUST_USE stc_status stc_resolve_loop_options(stc_loop_options *loop, int64_t first_step,
                                                 const stc_run_options *options);

// Only rank 0's is heard.
void stc_run_warn(const stc_run_options *options, const char *format, ...) STC_PRINTF(2);

// Whether it has passed by the end of `step`, if it was last due at the time `since`.
bool stc_interval_is_due(const stc_loop_options *loop, stc_interval every, int64_t step,
                         double since);

// Whether it needs no clock, and so is due on all ranks at once.
bool stc_interval_follows_steps(stc_interval every);

#endif

// The options that a command line leaves out, taken from the saved run.
#ifndef STC_CLI_OPTIONS_RESUMED_OPTIONS_H
#define STC_CLI_OPTIONS_RESUMED_OPTIONS_H

#include "cli/commands/train/checkpoint_metadata.h"

// Takes those of the subcommands in `mask`, each by its resume_rule, but for those that would clash
// with one that was typed. Paths are made to lead from here to where they led before.
STC_MUST_USE stc_status resumed_options_take(settings *s, int mask,
                                             const checkpoint_metadata *metadata);

// The same for --resume, from the newest step in --out. It checks only that step's manifest, since
// it comes before there are ranks to share the reading, and leaves any complaint to that check.
STC_MUST_USE stc_status resumed_options_take_from_run(settings *s);

// Gives up the parts of a resumed layout that do not fit a launcher's ranks. The pipeline ranks go
// first, since the other axes decide the rounding. Then go the replicas, cp and tp.
void resumed_options_fit_to_ranks(settings *s, int ranks);

#endif

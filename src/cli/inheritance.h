// The options that a command line leaves out, taken from the saved run.
#ifndef STC_CLI_INHERITANCE_H
#define STC_CLI_INHERITANCE_H

#include "notes.h"

// Takes those of the subcommands in `mask`, each by its resume_rule, but for those that would clash
// with one that was typed. Paths are made to lead from here to where they led before.
STC_MUST_USE stc_status inherit_options(settings *s, int mask, const run_notes *notes);

// The same for --resume, from the newest step in --out. It checks only that step's manifest, since
// it comes before there are ranks to share the reading, and leaves any complaint to that check.
STC_MUST_USE stc_status inherit_from_run(settings *s);

// Gives up what was inherited of a layout that does not fit a launcher's ranks. The replicas go
// last, since they decide the rounding.
void inherit_within(settings *s, int ranks);

#endif

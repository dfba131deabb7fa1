// A run's report.html: one page that needs nothing from outside, and runs no script.
#ifndef STC_CLI_REPORT_REPORT_H
#define STC_CLI_REPORT_REPORT_H

#include "cli/inputs/engine.h"
#include "cli/run/run_folder.h"

// For a run that has taken at least one step. `failure` is why it ended early, or NULL.
STC_MUST_USE stc_status report_write(const engine *e, const settings *s, const run_totals *totals,
                                     const run_folder *folder, const char *failure);

#endif

// A run's report.html: one page that needs nothing from outside, and runs no script.
#ifndef STC_CLI_REPORT_H
#define STC_CLI_REPORT_H

#include "job.h"
#include "run_folder.h"

// For a run that has taken at least one step. `failure` is why it ended early, or NULL.
STC_MUST_USE stc_status report_write(const job *j, const settings *s, const run_totals *totals,
                                     const run_folder *folder, const char *failure);

#endif

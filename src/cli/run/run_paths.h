// Whether a run may write where --out and --trace point.
#ifndef STC_CLI_RUN_RUN_PATHS_H
#define STC_CLI_RUN_RUN_PATHS_H

#include "cli/run/run_folder.h"

// For the leader. Refuses paths that cannot be written, or whose writing would lose something of
// the user's. It changes nothing.
STC_MUST_USE stc_status run_paths_check(const run_folder *folder, const settings *s);

#endif

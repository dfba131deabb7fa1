// Whether the disk has room for what a run is going to write.
#ifndef STC_CLI_RUN_DISK_SPACE_H
#define STC_CLI_RUN_DISK_SPACE_H

#include "cli/inputs/engine.h"

// For a job that has `steps_taken` behind it. It refuses a run that is sure to fill the disk, and
// warns of one that will if it lasts long enough to save all the steps that it keeps.
STC_MUST_USE stc_status disk_space_check(const engine *e, const settings *s, int64_t steps_taken);

#endif

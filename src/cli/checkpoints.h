// A run's checkpoints/ as a whole. What lies inside each step is the library's affair.
#ifndef STC_CLI_CHECKPOINTS_H
#define STC_CLI_CHECKPOINTS_H

#include <stagecoach/status.h>

#include <stdbool.h>
#include <stdint.h>

#define CHECKPOINTS_NAME "checkpoints"

// The steps that a folder holds, whole or not. It may be missing.
int64_t checkpoints_count(const char *folder, bool with_those_set_aside);

// For --overwrite. Moves the steps into replaced/ within the folder, where no run will find them.
STC_MUST_USE stc_status checkpoints_retire(const char *folder);

// Removes the steps that were moved so.
STC_MUST_USE stc_status checkpoints_discard_retired(const char *folder);

#endif

// A run's checkpoints/ as a whole. What lies inside each step is the affair of src/io.
#ifndef STC_RUN_FOLDER_CHECKPOINTS_H
#define STC_RUN_FOLDER_CHECKPOINTS_H

#include <stagecoach/format.h>
#include <stagecoach/status.h>

// The steps that a folder holds, whole or not. It may be missing.
int64_t stc_checkpoints_count(const char *folder, bool with_those_set_aside);

// The first step after `step` that the folder holds; 0 for none.
int64_t stc_checkpoints_next(const char *folder, int64_t step);

// For a run that overwrites. Moves the steps, with a copy of their `log`, to where no run will find
// them: into replaced/ within the folder, or replaced-2/ and so on if an earlier run's are there.
STC_MUST_USE stc_status stc_checkpoints_move_to_replaced(const char *folder, const char *log);

// The names of those folders, with commas between. It is empty if none holds a step.
stc_short_text stc_checkpoints_replaced(const char *folder);

// Removes the steps that were moved so.
STC_MUST_USE stc_status stc_checkpoints_discard_replaced(const char *folder);

#endif

// The config.yaml that a run leaves in its folder, with which it can be repeated.
#ifndef STC_CLI_COMMANDS_TRAIN_RUN_CONFIG_H
#define STC_CLI_COMMANDS_TRAIN_RUN_CONFIG_H

#include "cli/commands/train/checkpoint_metadata.h"

// Call it before anything is resolved, since an option that is left open may act otherwise than
// the value that it comes to. `earlier` is zero for a run that starts afresh. Release the options.
run_config run_config_gather(const settings *s, const checkpoint_metadata *earlier);

// Once all is resolved. Notes whether this start, which follows `step`, changes the result.
void run_config_note_changes(run_config *config, const settings *s,
                             const checkpoint_metadata *earlier, int64_t step);

// `chat_date` may be NULL. A file that cannot be written earns only a warning.
void run_config_write(const run_config *config, const settings *s, const char *chat_date,
                      const char *folder);

#endif

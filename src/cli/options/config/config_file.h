// --config: options from a file, and the way back from an option to its line.
#ifndef STC_CLI_OPTIONS_CONFIG_CONFIG_FILE_H
#define STC_CLI_OPTIONS_CONFIG_CONFIG_FILE_H

#include "cli/options/options.h"

// Gives `s` the file's options that the command line has neither set nor excluded. It fails only
// for a file that cannot be read to its end, and adds all other mistakes to `s->mistakes`.
STC_MUST_USE stc_status config_file_apply(const command *chosen, settings *s);

// Takes a later refusal, and adds the line and the key of each option from the file that it
// mentions, by name or by value.
STC_MUST_USE stc_status config_file_locate(stc_status status, const settings *s);

#endif

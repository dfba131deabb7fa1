// From the words of a command line to a subcommand and its settings.
#ifndef STC_CLI_OPTIONS_ARGUMENTS_H
#define STC_CLI_OPTIONS_ARGUMENTS_H

#include "cli/options/options.h"

STC_MUST_USE stc_status arguments_find_command(const char *name, const command **out_command);

// `words` are those after the subcommand, and end with NULL. Release the settings either way.
STC_MUST_USE stc_status arguments_parse(const command *chosen, char **words,
                                        settings *out_settings);
void arguments_release(settings *s);

// Of several mistakes, parsing returns the last. This prints the others.
void arguments_tell_mistakes(const settings *s);

#endif

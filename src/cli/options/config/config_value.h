// An option's value as a config has it.
#ifndef STC_CLI_OPTIONS_CONFIG_CONFIG_VALUE_H
#define STC_CLI_OPTIONS_CONFIG_CONFIG_VALUE_H

#include "cli/options/options.h"

// Null, and a list or a mapping with nothing in it, leave an option at its default.
bool config_value_is_empty(const json_t *value);

// Does what value_parse would with the words that a value of yaml_entries_parse stands for. A flag
// that `is_negated` gets the opposite. An error begins with the option, as "--lr needs".
STC_MUST_USE stc_status config_value_parse(const option *of, bool is_negated, json_t *value,
                                           settings *s);

// Whether the option takes a path, and this word is not one of the names that it takes too.
bool config_value_may_be_a_path(const option *of, const char *word);

#endif

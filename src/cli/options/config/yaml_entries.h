// The YAML of a config: one mapping, whose values are a word, a list of words or a mapping to
// words. Nothing here knows the options, so no value is taken for a number or a truth.
#ifndef STC_CLI_OPTIONS_CONFIG_YAML_ENTRIES_H
#define STC_CLI_OPTIONS_CONFIG_YAML_ENTRIES_H

#include <stagecoach/status.h>

#include <jansson.h>
#include <stdio.h>

enum { CONFIG_MOST_BYTES = 1 << 20, CONFIG_MOST_KEYS = 512, CONFIG_MOST_DEPTH = 16 };

// Gives an array with {"key", "line", "value"} for each key, in order. A value is null, a string,
// or an array or an object of strings. For any other, such as an alias, the entry has a "flaw" too,
// which reads on from the key. An error begins with `name` and the line. Release the array either
// way.
STC_MUST_USE stc_status yaml_entries_parse(const char *name, const char *text, size_t size,
                                           json_t **out_entries);

// Prints an object of truths, numbers, strings and arrays of those, which any reader of YAML gets
// back with their types.
STC_MUST_USE stc_status yaml_entries_print(FILE *out, json_t *values);

#endif

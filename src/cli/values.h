// An option's value: from the text that a user types, and back out as JSON.
#ifndef STC_CLI_VALUES_H
#define STC_CLI_VALUES_H

#include "options.h"

#include <jansson.h>

// Stores the value in the option's field, or adds it to a list of paths. `text` must outlive `s`.
STC_MUST_USE stc_status value_parse(const option *of, const char *text, settings *s);

// Null for an option that was not given and has not been resolved.
json_t *value_as_json(const option *of, const settings *s);

// Frees what parsing allocated for this option.
void value_release(const option *of, settings *s);

#endif

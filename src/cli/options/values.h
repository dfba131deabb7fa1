// An option's value: from the text that a user types, and back out as JSON.
#ifndef STC_CLI_OPTIONS_VALUES_H
#define STC_CLI_OPTIONS_VALUES_H

#include "cli/options/choices.h"
#include "cli/options/options.h"

#include <jansson.h>

// Stores the value in the option's field, or adds it to a list of paths. `text` must outlive `s`.
STC_MUST_USE stc_status value_parse(const option *of, const char *text, settings *s);

// The same for a text that `s` must keep a copy of.
STC_MUST_USE stc_status value_parse_copy(const option *of, const char *text, settings *s);

void value_set_flag(const option *of, bool is_on, settings *s);

// As a count, in a run of so many steps. A share is rounded up.
step_count value_resolve_count(step_count asked, int64_t steps);

// A name or a path, such that escape_restore_bytes gives it back. Null for NULL.
json_t *value_of_word(const char *word);

// Null for an option that was not given and has not been resolved.
json_t *value_as_json(const option *of, const settings *s);

// Whether one option excludes the other, and has a value other than false or 0.
bool value_displaces(const option *of, const option *other, const settings *s);

// Those of all train's options, each under its key, which has underscores for dashes.
typedef json_t *word_writer(const char *word);
json_t *values_as_json(const settings *s, word_writer *write_word);
stc_short_text value_key(const option *of);

// What a user would type for a value from value_as_json: an array with one string for each call of
// value_parse.
json_t *value_as_words(const option *of, const json_t *value);

// The same for a message.
stc_short_text value_format(const option *of, const json_t *value);

extern const char *const value_balance_kinds[3]; // by stc_balance_kind

// Frees what parsing allocated for this option.
void value_release(const option *of, settings *s);

#endif

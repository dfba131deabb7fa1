// What to tell someone who types an option of TRL, transformers or Axolotl. None is taken in place
// of ours, since few mean just the same. docs/reference/config.md has these tables.
#ifndef STC_CLI_OPTIONS_OTHER_TOOLS_H
#define STC_CLI_OPTIONS_OTHER_TOOLS_H

typedef struct other_option {
    const char *names; // globs, with spaces between
    const char *answer;
} other_option;

// Each ends with a null entry. Values have the names "option=value".
extern const other_option other_tools_options[], other_tools_meanings[], other_tools_values[];

// Each gives NULL if there is nothing to say. A name may have dashes or underscores.
const char *other_tools_answer(const char *name);  // for one that we do not have
const char *other_tools_meaning(const char *name); // for one that we have, in another sense
const char *other_tools_value(const char *name, const char *value);

#endif

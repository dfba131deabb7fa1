// The names in --allow-change.
#ifndef STC_CLI_OPTIONS_ALLOWED_CHANGES_H
#define STC_CLI_OPTIONS_ALLOWED_CHANGES_H

#include "cli/options/options.h"

// Refuses a name that no option has, and any without --resume.
STC_MUST_USE stc_status allowed_changes_check(const settings *s);

bool allowed_changes_include(const settings *s, const option *of);

// The options' names, and then NULL.
void allowed_changes_list(const settings *s, const char *out_names[MOST_OPTIONS + 1]);

#endif

// The names in --allow-change.
#ifndef STC_CLI_PERMISSIONS_H
#define STC_CLI_PERMISSIONS_H

#include "options.h"

// Refuses a name that no option has, and any without --resume.
STC_MUST_USE stc_status permissions_check(const settings *s);

bool permissions_allow(const settings *s, const option *of);

#endif

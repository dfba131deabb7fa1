// Defaults for other libraries, which only the environment can give them.
#ifndef STC_COLLECTIVES_LAUNCH_VARIABLES_H
#define STC_COLLECTIVES_LAUNCH_VARIABLES_H

#include <stagecoach/status.h>

// Sets a variable unless it is set. Other threads may call it, or read the environment, meanwhile.
STC_MUST_USE stc_status stc_set_default_variable(const char *name, const char *value);

#endif

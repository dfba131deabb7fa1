// The exit status that each of the command's failures earns.
#ifndef STC_CLI_FAILURE_H
#define STC_CLI_FAILURE_H

#include <stagecoach/status.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

static inline int failure_exit_status(stc_status status) {
    stc_code code = stc_status_code(status);
    return code == STC_INVALID || code == STC_DAMAGED ? EXIT_BAD_INPUT : EXIT_FAILED;
}

#endif

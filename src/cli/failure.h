// The command's failures, and the exit status that each one earns.
#ifndef STC_CLI_FAILURE_H
#define STC_CLI_FAILURE_H

#include <stagecoach/status.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

static inline int failure_exit_status(stc_status status) {
    stc_code code = stc_status_code(status);
    return code == STC_INVALID || code == STC_DAMAGED ? EXIT_BAD_INPUT : EXIT_FAILED;
}

// Takes the status of work that had begun. Status 2 promises that none had, so this rules it out.
STC_MUST_USE static inline stc_status failure_while_running(stc_status status) {
    if (failure_exit_status(status) != EXIT_BAD_INPUT)
        return status;
    stc_status failed = stc_fail(STC_FAILED, "%s", stc_status_message(status));
    stc_status_free(status);
    return failed;
}

#endif

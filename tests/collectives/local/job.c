#include "collectives/local/job.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

job_outcome job_launch(int ranks, char *const *words) {
    int file = open("printed", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    cr_assert(file >= 0 && dup2(file, STDOUT_FILENO) >= 0);
    close(file);
    job_outcome outcome = {0};
    stc_status status = stc_launch_ranks(ranks, words, &outcome.exit_status);
    snprintf(outcome.error, sizeof outcome.error, "%s", stc_status_message(status));
    stc_status_free(status);
    outcome.printed = contents_of("printed", NULL);
    for (const char *at = outcome.printed; (at = strstr(at, "ok\n")); at++)
        outcome.passed += at == outcome.printed || at[-1] == '\n';
    return outcome;
}

void job_must_pass(job_outcome outcome, int ranks, const char *name) {
    cr_expect(outcome.exit_status == 0 && outcome.passed == ranks, "%s on %d ranks gave %d: %s%s",
              name, ranks, outcome.exit_status, outcome.printed, outcome.error);
}

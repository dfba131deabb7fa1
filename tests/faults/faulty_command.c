// The command, with the fault that the environment names. If FAULT is "KIND NTH RANK", that rank of
// a launch, or a lone process for rank 0, arms the fault and leaves "COUNT VICTIM" in the file
// fault-count.
#include "faults/inject.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
int __real_main(int count, char **words);
int __wrap_main(int count, char **words);

int __wrap_main(int count, char **words) {
    char *fault = getenv("FAULT");
    const char *rank = getenv("STAGECOACH_RANK");
    if (!fault || strcmp(words[1], "launch") == 0)
        return __real_main(count, words);
    fault_kind kind = (fault_kind)strtol(fault, &fault, 10);
    long nth = strtol(fault, &fault, 10);
    if (strtol(fault, NULL, 10) != (rank ? strtol(rank, NULL, 10) : 0))
        return __real_main(count, words);

    FILE *file = fopen("fault-count", "we");
    if (!file)
        abort();
    fault_arm(kind, nth);
    int status = __real_main(count, words);
    fault_tally tally = fault_disarm();
    fprintf(file, "%ld %s", tally.count, tally.victim ? tally.victim : "");
    fclose(file);
    return status;
}
// NOLINTEND(bugprone-reserved-identifier)

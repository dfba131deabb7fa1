// Prints the library's version. Describing the machine needs hwloc, so a static link succeeds only
// if the package names the library's own dependencies.
#include <stagecoach/stagecoach.h>

#include <stdio.h>

int main(void) {
    stc_machine machine;
    stc_status status = stc_machine_describe(&machine);
    if (status) {
        fprintf(stderr, "%s\n", stc_status_message(status));
        stc_status_free(status);
        return 1;
    }
    puts(stc_version());
    return 0;
}

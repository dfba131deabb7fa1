// Prints the library's version. Describing the machine needs hwloc, so a static link succeeds only
// if the package names the library's own dependencies. Under a launcher, only rank 0 prints.
#include <stagecoach/stagecoach.h>

#include <stdio.h>

int main(void) {
    stc_machine machine;
    stc_group *world = NULL;
    stc_status status = stc_machine_describe(&machine);
    if (!status)
        status = stc_launcher_join(0, &world);
    bool first = !world || stc_group_rank(world) == 0;
    if (!status)
        status = stc_launcher_leave(world);
    if (status) {
        fprintf(stderr, "%s\n", stc_status_message(status));
        stc_status_free(status);
        return 1;
    }
    if (first)
        puts(stc_version());
    return 0;
}

// A rank of a job whose rank 1 is killed. It takes the axis, and prints the error of its step.
#include "train/layer_collectives/mishap.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static stc_status die(void) {
    raise(SIGKILL);
    return STC_OK;
}

int main(int argc, char **argv) {
    stc_mesh_axis axis = argc > 1 && strcmp(argv[1], "dp") == 0 ? STC_AXIS_DP : STC_AXIS_TP;
    stc_group *world = NULL;
    stc_status status = stc_launcher_join(0, &world);
    if (!status)
        status = step_with_mishap(world, (mishap){.axis = axis, .happen = die});
    printf("%s\n", stc_status_message(status));
    stc_status_free(status);
    stc_status_free(stc_launcher_leave(world));
    return 0;
}

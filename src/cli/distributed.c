#include "cli/distributed.h"

#include "cli/failure.h"
#include "cli/output/console.h"
#include "cli/signals.h"

#include <stagecoach/consensus.h>
#include <stagecoach/file.h>
#include <stagecoach/launcher.h>

#include <stdio.h>
#include <unistd.h>

// Long enough for the rank before to report and exit, and for the launcher to end the rest. mpirun
// alone takes up to two seconds for that, and more on a busy machine.
enum { REPORTING_SECONDS = 6 };

stc_status ranks_join(double timeout, stc_group **out_world) {
    STC_TRY(stc_launcher_join(timeout, out_world));
    if (stc_group_rank(*out_world) == 0)
        return STC_OK;
    console_mute();
    return freopen("/dev/null", "w", stdout) ? STC_OK : stc_file_refusal("open", "/dev/null");
}

// In a job that has broken, rank 0 may be the one that is gone. Yet an exit makes the launcher end
// all ranks, perhaps before rank 0 has reported. So rank 1 gives it time, the others give both
// time, and a rank that is still alive after that reports for itself.
static void report_in_place_of_rank_0(int rank, stc_status cause) {
    signals_stop_deferring();
    sleep((rank == 1 ? 1 : 2) * REPORTING_SECONDS);
    console_error("%s", stc_status_message(cause));
}

int ranks_finish(stc_group *world, stc_status status) {
    int rank = stc_group_rank(world);
    status = stc_group_settle(world, status);
    if (status && rank == 0)
        console_error("%s", stc_status_message(status));

    stc_status broken = stc_launcher_leave(world);
    if (broken && rank > 0)
        report_in_place_of_rank_0(rank, status ? status : broken);
    else if (broken && !status)
        console_error("%s", stc_status_message(broken));

    int exit_status = signals_received() ? 128 + signals_received() : EXIT_DONE;
    if (status || broken)
        exit_status = status ? failure_exit_status(status) : EXIT_FAILED;
    stc_status_free(status);
    stc_status_free(broken);
    return exit_status;
}

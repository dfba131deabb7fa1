#include "cli/distributed.h"

#include "cli/failure.h"
#include "cli/output/console.h"
#include "cli/signals.h"

#include <stagecoach/consensus.h>
#include <stagecoach/launcher.h>

#include <stdio.h>
#include <unistd.h>

// Long enough for the rank before to report and exit, and for the launcher to end the rest. mpirun
// alone takes up to two seconds for that, and more on a busy machine.
enum { REPORTING_SECONDS = 6 };

bool is_rank_0(const stc_group *world) {
    return !world || stc_group_rank(world) == 0;
}

stc_status ranks_join(double timeout, stc_group **out_world) {
    STC_TRY(stc_launcher_join(timeout, out_world));
    if (is_rank_0(*out_world))
        return STC_OK;
    console_mute();
    return freopen("/dev/null", "w", stdout) ? STC_OK : failure_to("open", "/dev/null");
}

stc_status ranks_share_status(stc_group *world, stc_status status) {
    return world ? stc_group_settle(world, status) : status;
}

stc_status ranks_run_on_first(stc_group *world, const char *what, stc_status (*work)(void *context),
                              void *context) {
    return stc_group_run_patiently(world, what, is_rank_0(world) ? work : NULL, context);
}

stc_status ranks_any(stc_group *world, const char *what, bool *wish) {
    int64_t any = *wish;
    if (world)
        STC_TRY(stc_group_maximum(world, what, &any));
    *wish = any;
    return STC_OK;
}

stc_status team_decide(stc_group *world, team_wish *wish) {
    int number = signals_received();
    int64_t weight = number ? WISH_TO_STOP + number : (int)*wish;
    if (world)
        STC_TRY(stc_group_maximum(world, "a check for signals", &weight));
    if (weight > WISH_TO_STOP)
        signals_adopt((int)weight - WISH_TO_STOP);
    *wish = weight > WISH_TO_STOP ? WISH_TO_STOP : (team_wish)weight;
    return STC_OK;
}

// In a job that has broken, the leader may be the rank that is gone. Yet an exit makes the launcher
// end all ranks, perhaps before the leader has reported. So rank 1 gives the leader time, and the
// others give both time, and a rank that is still alive after that reports for itself.
static void stand_in_for_leader(int rank, stc_status cause) {
    signals_stop_deferring();
    sleep((rank == 1 ? 1 : 2) * REPORTING_SECONDS);
    console_error("%s", stc_status_message(cause));
}

int ranks_finish(stc_group *world, stc_status status) {
    int rank = world ? stc_group_rank(world) : 0;
    status = ranks_share_status(world, status);
    if (status && rank == 0)
        console_error("%s", stc_status_message(status));

    stc_status broken = stc_launcher_leave(world);
    if (broken && rank > 0)
        stand_in_for_leader(rank, status ? status : broken);
    else if (broken && !status)
        console_error("%s", stc_status_message(broken));

    int exit_status = signals_received() ? 128 + signals_received() : EXIT_DONE;
    if (status || broken)
        exit_status = status ? failure_exit_status(status) : EXIT_FAILED;
    stc_status_free(status);
    stc_status_free(broken);
    return exit_status;
}

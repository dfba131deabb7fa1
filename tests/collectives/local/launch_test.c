// The life of launched processes. The ranks here are shell scripts.
#include "collectives/local/job.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(launch, .init = scratch_enter, .fini = scratch_leave, .timeout = 60);

#define SCRIPT(ranks, text) LAUNCH(ranks, "sh", "-c", text, STC_RANK)

// A rank writes its process number to a file that is named for it.
#define SIGN_IN "echo $$ >new$STAGECOACH_RANK; mv new$STAGECOACH_RANK $STAGECOACH_RANK; "

static pid_t await_rank(const char *name) {
    while (!exists(name))
        usleep(5000);
    return (pid_t)strtol(contents_of(name, NULL), NULL, 10);
}

// Orphans become this process's children, so that it can see how they end.
static pid_t start_launcher(int ranks, char *script) {
    cr_assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t launcher = fork();
    cr_assert(launcher >= 0);
    if (launcher > 0)
        return launcher;
    int exit_status = 0;
    stc_status status =
        stc_launch_ranks(ranks, (char *[]){"sh", "-c", script, STC_RANK, NULL}, &exit_status);
    _exit(status ? 99 : exit_status);
}

static int ending_of(pid_t process) {
    int ending = 0;
    cr_assert(waitpid(process, &ending, 0) == process);
    return WIFSIGNALED(ending) ? -WTERMSIG(ending) : WEXITSTATUS(ending);
}

Test(launch, each_rank_has_its_number_and_only_the_first_has_the_input) {
    put_text("input", "word\nother\n");
    cr_assert(freopen("input", "r", stdin));
    setenv("STAGECOACH_RANK", "stale", true);
    job_outcome outcome = SCRIPT(3, "read w; echo $STAGECOACH_RANK of $STAGECOACH_RANKS $w.");
    cr_expect(outcome.exit_status == 0 && !outcome.error[0]);
    cr_expect(strstr(outcome.printed, "0 of 3 word.") && strstr(outcome.printed, "1 of 3 .") &&
                  strstr(outcome.printed, "2 of 3 ."),
              "%s", outcome.printed);
}

Test(launch, what_cannot_be_launched_is_refused) {
    cr_expect_str_eq(LAUNCH(2, "./missing").error,
                     "cannot start ./missing: No such file or directory");
    cr_expect(strstr(LAUNCH(0, "true").error, "one machine takes 1 to 256"));
    cr_expect(strstr(LAUNCH(257, "true").error, "one machine takes 1 to 256"));
    cr_expect(strstr(job_launch(1, (char *[]){NULL}).error, "there is no program"));
}

Test(launch, the_first_failure_gives_the_status_and_ends_ranks_that_sleep_or_are_stopped) {
    signal(SIGCHLD, SIG_IGN);
    double began = stc_clock_seconds();
    job_outcome outcome =
        SCRIPT(3, "case $STAGECOACH_RANK in 0) exec sleep 99;; 1) exit 7;; 2) kill -STOP $$; esac");
    cr_expect(outcome.exit_status == 7 && !outcome.error[0], "%s", outcome.error);
    cr_expect(stc_clock_seconds() - began < 9);
}

Test(launch, a_rank_that_fails_before_it_joins_ends_the_wait_of_the_others) {
    job_outcome outcome = SCRIPT(2, "[ $STAGECOACH_RANK = 0 ] && exec \"$0\" conform; exit 3");
    cr_expect(outcome.exit_status == 3);
    cr_expect_str_eq(outcome.printed, "rank 1 has exited with status 3\n");
}

Test(launch, a_signal_reaches_every_rank_and_is_no_error) {
    pid_t launcher = start_launcher(2, SIGN_IN "exec sleep 100");
    pid_t ranks[] = {await_rank("0"), await_rank("1")};
    kill(launcher, SIGUSR2);
    cr_expect(ending_of(launcher) == 128 + SIGUSR2);
    cr_expect(kill(ranks[0], 0) && kill(ranks[1], 0));
}

Test(launch, no_rank_outlives_a_launcher_that_is_killed) {
    pid_t launcher = start_launcher(2, SIGN_IN "exec sleep 100");
    pid_t ranks[] = {await_rank("0"), await_rank("1")};
    kill(launcher, SIGKILL);
    cr_expect(ending_of(launcher) == -SIGKILL);
    cr_expect(ending_of(ranks[0]) == -SIGKILL && ending_of(ranks[1]) == -SIGKILL);
}

// Rank 1 never joins, so rank 0, which is a child of its script, is waiting for it.
#define BEHIND_A_SCRIPT                                                                            \
    "[ $STAGECOACH_RANK = 1 ] && exec sleep 100; \"$0\" conform >said & p=$!; "                    \
    "until grep -q \"POSIX.* $p \" /proc/locks; do sleep 0.05; done; echo $p >new; mv new 0; "

Test(launch, nor_does_one_that_a_script_has_started) {
    pid_t launcher = start_launcher(2, BEHIND_A_SCRIPT "wait");
    pid_t rank = await_rank("0");
    kill(launcher, SIGKILL);
    cr_expect(ending_of(launcher) == -SIGKILL);
    while (wait(NULL) > 0)
        continue;
    cr_expect(kill(rank, 0) && strstr(contents_of("said", NULL), "the launcher has died"));
}

Test(launch, a_rank_that_its_script_has_left_behind_is_killed) {
    pid_t launcher = start_launcher(2, BEHIND_A_SCRIPT "kill -STOP $p; kill $PPID; wait");
    pid_t rank = await_rank("0");
    cr_expect(ending_of(launcher) == 128 + SIGTERM);
    cr_expect(ending_of(rank) == -SIGKILL);
}

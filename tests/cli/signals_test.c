#include "cli/runs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

COMMAND_SUITE(signals);

#define ENDLESS TRAIN "--steps 1000000000 --lr-schedule constant --pp 2 --out run "

static pid_t interrupt_after_a_step(const char *line, int number) {
    pid_t process = stagecoach_start(line, NULL);
    kill(process, await_a_step() ? number : SIGKILL);
    return process;
}

Test(signals, sigint_finishes_the_step_and_saves_what_a_run_of_that_length_would) {
    cr_assert_eq(stagecoach_wait(interrupt_after_a_step(ENDLESS, SIGINT)).status, 128 + SIGINT);
    json_t *summary = json_in_file("run/summary.json");
    int steps = (int)json_array_size(json_lines_in_file("run/metrics.jsonl"));
    cr_expect_eq(NUMBER_AT(summary, "steps"), steps);
    cr_expect(json_is_false(value_at(summary, "finished")));

    stagecoach_json(ENDLESS "--steps %d --out whole", steps);
    expect_same_run("run", "whole");
    stagecoach_json("train --resume --steps %d --out run", steps + 2);
    stagecoach_json(ENDLESS "--steps %d --out whole --overwrite", steps + 2);
    expect_same_run("run", "whole");
}

Test(signals, sigterm_keeps_the_trace_so_far_too) {
    outcome ended = stagecoach_wait(
        interrupt_after_a_step(ENDLESS "--trace t.json --trace-steps 1:999999", SIGTERM));
    cr_assert_eq(ended.status, 128 + SIGTERM);
    cr_expect_gt(json_array_size(value_at(json_in_file("t.json"), "traceEvents")), 16);
    stagecoach_json("eval --model run/model --data text.txt");
}

Test(signals, a_hangup_saves_too) {
    signal(SIGHUP, SIG_DFL);
    cr_assert_eq(stagecoach_wait(interrupt_after_a_step(ENDLESS, SIGHUP)).status, 128 + SIGHUP);
    cr_expect(exists("run/model/model.safetensors"));
}

// The status names the first signal that counted.
Test(signals, a_hangup_that_was_inherited_as_ignored_stays_so) {
    signal(SIGHUP, SIG_IGN);
    pid_t process = interrupt_after_a_step(ENDLESS, SIGHUP);
    usleep(50000);
    kill(process, SIGTERM);
    cr_expect_eq(stagecoach_wait(process).status, 128 + SIGTERM);
}

Test(signals, sigusr1_saves_and_the_run_goes_on) {
    pid_t process = interrupt_after_a_step(ENDLESS, SIGUSR1);
    int saved = await_a_saved_step();
    cr_expect(await_lines(saved + 1));
    kill(process, SIGTERM);
    outcome ended = stagecoach_wait(process);
    cr_expect(ended.status == 128 + SIGTERM && strstr(ended.err, "saved   step "), "%s", ended.err);
    cr_expect(saved > 0 && newest_step_of("run") > saved);
}

// Gives the end to read of a pipe named "full", at which any writer will block.
static int make_full_pipe(void) {
    cr_assert_eq(mkfifo("full", 0600), 0);
    int pipe = open("full", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    while (write(pipe, "", 1) == 1)
        continue;
    return pipe;
}

// It has its folder, and cannot get past its first words.
static pid_t start_a_run_that_is_stuck(void) {
    pid_t process = stagecoach_start(ENDLESS "--steps 3", "full");
    cr_assert(await_path("run/.lock"));
    return process;
}

Test(signals, sigusr1_before_the_first_step_saves_that_step) {
    int pipe = make_full_pipe();
    pid_t process = start_a_run_that_is_stuck();
    kill(process, SIGUSR1);
    for (char drained[4096]; read(pipe, drained, sizeof drained) > 0;)
        continue;
    cr_expect_eq(stagecoach_wait(process).status, 0);
    cr_expect_str_eq(steps_of("run"), "step-1 step-3");
}

Test(signals, sigusr1_to_a_launcher_waits_for_ranks_that_are_still_starting) {
    cr_assert_eq(mkfifo("gate", 0600), 0);
    int gate = open("gate", O_RDWR | O_CLOEXEC);
    put_text("slow", "touch waiting; read -r line <gate; exec \"$@\"\n");
    pid_t launcher = stagecoach_start("launch -n 2 sh slow stagecoach " ENDLESS, NULL);
    cr_assert(await_path("waiting"));
    kill(launcher, SIGUSR1);
    usleep(100000);
    cr_assert_eq(write(gate, "\n\n", 2), 2);
    int saved = await_a_saved_step();
    cr_expect(await_lines(saved + 1));
    kill(launcher, SIGINT);
    cr_expect_eq(stagecoach_wait(launcher).status, 128 + SIGINT);
    cr_expect(saved > 0 && newest_step_of("run") > saved);
}

Test(signals, a_second_sigint_stops_at_once) {
#ifdef __SANITIZE_THREAD__
    cr_skip_test("ThreadSanitizer runs no handler until a write returns, and this one never does");
#endif
    make_full_pipe();
    pid_t process = start_a_run_that_is_stuck();
    siginfo_t ending = {0};
    for (int sent = 0; !ending.si_pid && sent < 100; sent++) {
        kill(process, SIGINT);
        usleep(300000);
        waitid(P_PID, (id_t)process, &ending, WEXITED | WNOHANG | WNOWAIT);
    }
    kill(process, SIGKILL);
    cr_expect_eq(stagecoach_wait(process).status, 128 + SIGINT);
    cr_expect_str_eq(steps_of("run"), "");
}

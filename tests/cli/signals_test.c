#include "cli/command.h"

#include <signal.h>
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
    cr_expect(same_contents("run/model/model.safetensors", "whole/model/model.safetensors"));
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

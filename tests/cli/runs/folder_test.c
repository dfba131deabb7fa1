// A run writes only into the folder that it locked, and over no file of the user's.
#include "cli/runs.h"

#include <signal.h>

COMMAND_SUITE(own_folder);

#define ENDLESS TRAIN "--steps 1000000000 --lr-schedule constant --threads 1 --out run "

static void expect_to_follow_its_folder(pid_t first) {
    cr_assert_gt(await_a_saved_step(), 0);
    must_run("mv", "run moved");
    stagecoach_json(TRAIN "--seed 1 --save-every 2 --out run");
    kill(first, SIGTERM);
    outcome ended = stagecoach_wait(first);
    cr_expect_eq(ended.status, 128 + SIGTERM, "%s", contents_of("first.err", NULL));

    stagecoach_json(TRAIN "--seed 1 --out twin");
    expect_same_run("run", "twin");
    cr_expect_str_eq(steps_of("run"), "step-4 step-6 step-7");
    cr_expect_not(exists("run/trace.json"));
    cr_expect(exists("moved/trace.json") && newest_step_of("moved") == lines_of("moved"));
    stagecoach_json("export moved --out exported");
    expect_same_folder("exported", "moved/model");
}

#define SAVING "--save-every 1 --trace run/trace.json --trace-steps 1:30000"

Test(own_folder, a_run_follows_it_when_it_is_moved) {
    expect_to_follow_its_folder(stagecoach_start(ENDLESS SAVING, "first.err"));
}

Test(own_folder, so_do_all_the_ranks_of_a_job) {
    expect_to_follow_its_folder(
        stagecoach_start("launch -n 2 stagecoach " ENDLESS SAVING, "first.err"));
}

Test(own_folder, a_run_stops_when_it_is_removed) {
    pid_t first = stagecoach_start(ENDLESS, NULL);
    cr_assert(await_a_step());
    cr_assert_eq(system("rm -r run"), 0);
    must_fail(stagecoach_wait(first), 1, " has been removed");
    cr_expect_not(exists("run"));
}

// A new lock file stands for a machine that does not see the first one's lock.
Test(own_folder, a_run_stops_when_another_has_got_in) {
    pid_t first = stagecoach_start(ENDLESS "--pp 1", "first.err");
    cr_assert(await_lines(2)); // it is past the report of its first step
    kill(first, SIGSTOP);
    must_run("rm", "run/.lock");
    stagecoach_json(TRAIN "--seed 1 --out run --overwrite");
    must_run("cp", "-r run second");
    kill(first, SIGCONT);
    cr_expect_eq(stagecoach_wait(first).status, 1);
    cr_expect(strstr(contents_of("first.err", NULL), "has taken run, so this one writes no more"));
    expect_same_folder("run/model", "second/model");
    cr_expect_str_eq(steps_of("run"), "step-7");
    cr_expect(same_contents("run/report.html", "second/report.html"));
}

Test(own_folder, closed_streams_send_no_progress_into_its_files) {
    put_text("closed.sh", "exec \"$@\" <&- >&- 2>&-\n");
    must_run("sh", "closed.sh stagecoach " TRAIN "--val-data text.txt --eval-every 1 --out run");
    put_text("closed.sh", "exec \"$@\" >&- 2>&-\n");
    must_run("sh", "closed.sh stagecoach " TRAIN "--val-data text.txt --eval-every 1 --out other");
    cr_expect_eq(json_array_size(json_lines_in_file("run/metrics.jsonl")), 7);
    expect_same_run("run", "other");
}

Test(own_folder, a_file_of_the_users_is_replaced_only_on_request) {
    stagecoach_json(TRAIN "--trace made.json");
    static const char *const lines[] = {
        (TRAIN "--trace"), "schedule gpipe --csv", "schedule gpipe --svg",
        "timeline draw made.json --svg",
        "schedule gpipe --run --steps 1 --unit-seconds 1e-4 --trace"};
    for (int index = 0; index < STC_COUNT(lines); index++) {
        put_text("thesis", "mine");
        must_fail(stagecoach("%s thesis", lines[index]), 2, "add --overwrite");
        cr_expect_str_eq(contents_of("thesis", NULL), "mine");
        cr_expect_eq(stagecoach("%s thesis --overwrite", lines[index]).status, 0);
        bool may_be_edited = strstr(lines[index], "--csv");
        cr_expect_eq(stagecoach("%s thesis", lines[index]).status, may_be_edited ? 2 : 0);
    }
}

Test(own_folder, nothing_is_written_into_a_saved_step) {
    stagecoach_json(TRAIN "--steps 2 --save-every 1 --out run");
    must_run("ln", "-s run/checkpoints/step-1/manifest.json link");
    static const char *const lines[] = {
        TRAIN "--trace run/checkpoints/step-1/manifest.json", TRAIN "--trace link",
        TRAIN "--out run/checkpoints/step-1/next", "export run --out run/checkpoints/step-1/model",
        "tokenize --data text.txt --out run/checkpoints/step-1/attached/config.json"};
    for (int index = 0; index < STC_COUNT(lines); index++)
        must_fail(stagecoach("%s --overwrite", lines[index]), 2, "lies within the step");
}

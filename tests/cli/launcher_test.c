// The command under mpirun.
#include "cli/runs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void enter(void) {
    command_enter();
    put_text("noted", "echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec \"$@\"\n");
}

TestSuite(launcher, .init = enter, .fini = command_leave);

#define RUN TRAIN "--steps 2 --batch-size 11 --micro-batch-size 2 --clip 0.1 --threads 1 "
#define ENDLESS TRAIN "--steps 1000000000 --lr-schedule constant --pp 2 --threads 1 --out run "

static json_t *must_print_json(outcome ended) {
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    return json_in_file(".stdout"); // which fails if two ranks have printed
}

Test(launcher, exact_gives_the_bytes_that_one_thread_does) {
    static const struct {
        int ranks, pp;
        const char *options;
    } jobs[] = {
        {4, 2, "--pp 2 --dp 2 --shard full"},
        {5, 1, "--dp 5 --shard grad-op"},
        {6, 2, "--dp 3 --shard none"},
        {8, 2, "--pp 2 --shard hybrid --shard-size 2"},
        {1, 1, "--pp 1"},
        {3, 3, "--pp 3 --schedule gpipe"},
    };
    stagecoach_json(RUN "--exact --pp 1 --out reference");
    for (int index = 0; index < STC_COUNT(jobs); index = grid_next(index)) {
        json_t *summary = must_print_json(mpirun("-n %d stagecoach " RUN
                                                 "--exact %s --out run --overwrite --json",
                                                 jobs[index].ranks, jobs[index].options));
        cr_expect(same_weights("run", "reference"), "%s", jobs[index].options);
        cr_expect_eq(NUMBER_AT(summary, "layout.pp"), jobs[index].pp);
        cr_expect_str_eq(STRING_AT(summary, "layout.transport"), "mpi");
        cr_expect_gt(NUMBER_AT(summary, "ranks.%d.peak_bytes", jobs[index].ranks - 1), 0);
    }
}

Test(launcher, one_rank_prints_and_writes_for_all_with_no_further_flags) {
    outcome ended = mpirun("-n 4 stagecoach " TRAIN
                           "--val-data text.txt --eval-every 0.002s --trace t.json --json");
    json_t *summary = must_print_json(ended);
    cr_expect_eq(NUMBER_AT(summary, "layout.pp") * NUMBER_AT(summary, "layout.dp"), 4);
    cr_expect_eq(occurrences(ended.err, "layout  4 MPI ranks"), 1, "%s", ended.err);
    cr_expect_eq(occurrences(ended.err, "step 7/7"), 1, "%s", ended.err);
    cr_expect(strstr(contents_of("t.json", NULL), "\"cat\":\"compute\",\"pid\":3"));
    cr_assert_eq(rename(STRING_AT(summary, "options.out"), "run"), 0);
    cr_expect_eq(rmdir("runs"), 0, "more than one rank made a folder");
    cr_expect_eq(json_array_size(json_lines_in_file("run/metrics.jsonl")), 7);
}

Test(launcher, eval_and_generate_give_what_they_do_on_threads) {
    static const char *const lines[] = {
        "eval --model run/model --data text.txt --pp 2 --dp 2 --shard full",
        "generate --model run/model --max-new-tokens 20 --prompt the --pp 2 --dp 2"};
    stagecoach_json(RUN "--out run");
    for (int index = 0; index < STC_COUNT(lines); index++) {
        outcome alone = stagecoach("%s --json", lines[index]);
        outcome launched = mpirun("-n 4 stagecoach %s --json", lines[index]);
        cr_assert(alone.status == 0 && launched.status == 0, "%s%s", alone.err, launched.err);
        cr_expect_str_eq(launched.out, alone.out);
    }
}

Test(launcher, a_refusal_on_any_rank_is_one_message) {
    must_fail(mpirun("-n 3 stagecoach " RUN "--pp 2 --dp 2"), 2,
              "needs 4 ranks, but the launcher started 3");
    must_fail(mpirun("-n 3 stagecoach " RUN "--pp 2"), 2,
              "--pp 2 does not divide the launcher's 3 ranks");
    must_fail(mpirun("-n 2 stagecoach " RUN "--stpes 2"), 2, "did you mean --steps?");
    must_fail(mpirun("-n 2 stagecoach " RUN "--memory-limit 1KiB"), 2, "--memory-limit");
    must_fail(mpirun("-n 2 stagecoach " RUN "--out text.txt/run"), 2, "is not a folder");
    must_fail(mpirun("-n 2 stagecoach " RUN ": -n 1 stagecoach " RUN "--data gone.txt"), 2,
              "rank 2: --data: cannot read gone.txt");
    cr_expect_not(exists("runs"));
}

static outcome run_pair(const char *first, const char *second) {
    return mpirun("-n 1 stagecoach train %s : -n 1 stagecoach train %s", first, second);
}

Test(launcher, ranks_that_were_given_different_work_name_both_sides) {
    must_fail(run_pair("--data text.txt --seed 1", "--data text.txt --seed 2"), 2,
              "the options: rank 0 has \"--seed 1\", but rank 1 has \"--seed 2\"");
    must_fail(run_pair("--data text.txt", "--data text.txt --model small"), 2,
              "the model: rank 0 has \"initializer_range = 0.05");

    stagecoach_json(RUN "--out a");
    stagecoach_json(RUN "--out b --seed 1");
    must_fail(run_pair("--data text.txt --model a/model", "--data text.txt --model b/model"), 2,
              "but rank 1 has \"transformer.wte.weight with digest");

    char *text = contents_of("text.txt", NULL);
    text[TEXT_BYTES / 2] ^= 1;
    put_text("other.txt", "%s", text);
    must_fail(run_pair("--data text.txt", "--data other.txt"), 2, "disagree on --data: rank 0 has");
}

Test(launcher, several_tasks_with_no_mpi_are_refused) {
    size_t size = 0;
    const char *command = contents_of(STC_COMMAND, &size);
    put_bytes("far/from/the/module", command, size);
    cr_assert_eq(chmod("far/from/the/module", 0700), 0);
    setenv("SLURM_STEP_NUM_TASKS", "4", true);
    outcome ended = stagecoach_wait(program_start("far/from/the/module", RUN, NULL));
    if (ended.status == 2 && strstr(ended.err, "cannot find each other"))
        cr_skip_test("an installed Stagecoach has put the module on the loader's path");
    must_fail(ended, 2, "MPI cannot be loaded");
}

Test(launcher, tasks_that_each_find_themselves_alone_are_refused) {
    must_fail(mpirun("-n 1 env OMPI_COMM_WORLD_SIZE=2 stagecoach " RUN), 2, "use the mpirun of");
}

Test(launcher, a_run_that_fails_keeps_its_weights) {
    must_fail(
        mpirun("-n 4 stagecoach " TRAIN "--optimizer sgd --lr 1e30 --pp 2 --shard full --out run"),
        1, "step 1 is saved in run/checkpoints");
    stagecoach_json("export run --out rescued");
}

static outcome signal_a_rank(int rank, int number, const char *options) {
    char line[256];
    snprintf(line, sizeof line, "-n 4 sh noted stagecoach " ENDLESS "%s", options);
    pid_t job = mpirun_start(line);
    cr_assert(await_a_step(), "%s", contents_of(".stderr", NULL));
    snprintf(line, sizeof line, "pid.%d", rank);
    kill((pid_t)strtol(contents_of(line, NULL), NULL, 10), number);
    double began = stc_clock_seconds();
    outcome ended = stagecoach_wait(job);
    cr_expect_lt(stc_clock_seconds() - began, 30);
    return ended;
}

Test(launcher, a_signal_to_any_rank_stops_all_after_the_same_step) {
    outcome ended = signal_a_rank(3, SIGTERM, "--exact");
    cr_assert_eq(ended.status, 128 + SIGTERM, "%s", ended.err);
    int steps = (int)NUMBER_AT(json_in_file("run/summary.json"), "steps");
    stagecoach_json(ENDLESS "--exact --steps %d --out whole", steps);
    cr_expect(same_weights("run", "whole"));
}

Test(launcher, sigusr1_to_any_rank_makes_all_save_and_go_on) {
    pid_t job = mpirun_start("-n 4 sh noted stagecoach " ENDLESS);
    cr_assert(await_a_step(), "%s", contents_of(".stderr", NULL));
    pid_t rank = (pid_t)strtol(contents_of("pid.2", NULL), NULL, 10);
    kill(rank, SIGUSR1);
    int saved = await_a_saved_step();
    cr_expect(await_lines(saved + 1));
    kill(rank, SIGINT);
    cr_expect_eq(stagecoach_wait(job).status, 128 + SIGINT);
    cr_expect(saved > 0 && newest_step_of("run") > saved);
}

Test(launcher, ranks_that_do_not_share_the_runs_folder_cannot_save_in_it) {
    must_fail(run_pair("--data text.txt --out here", "--data text.txt --out there"), 2,
              "rank 1: --out there is not the folder that rank 0 has");
}

Test(launcher, a_rank_that_is_killed_ends_the_job) {
    cr_expect_eq(signal_a_rank(2, SIGKILL, "").status, 128 + SIGKILL);
}

// Where mpirun is slow to end the job, further ranks repeat the error.
static void expect_to_be_named(int rank, const char *words) {
    outcome ended = signal_a_rank(rank, SIGSTOP, "--timeout 2");
    cr_expect(ended.status == 1 && strstr(ended.err, "waited 2 s") && strstr(ended.err, words),
              "%d: %s", ended.status, ended.err);
}

Test(launcher, a_rank_that_is_stopped_is_named_after_the_timeout) {
    expect_to_be_named(2, "Rank 2 has been silent");
}

Test(launcher, another_rank_reports_if_it_is_rank_0_that_is_stopped) {
    expect_to_be_named(0, "Rank 0 has been silent");
}

Test(launcher, a_run_goes_over_tcp_between_network_namespaces) {
    if (!stc_launcher_has_mpi())
        cr_skip_test("this build has no MPI");
    outcome ended = stagecoach_wait(
        program_start(STC_MPI_SCRIPTS "/over-tcp",
                      "stagecoach " RUN "--exact --pp 2 --shard full --out run", NULL));
    if (ended.status == 77)
        cr_skip_test("this user may not make network namespaces");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    stagecoach_json(RUN "--exact --out reference");
    cr_expect(same_weights("run", "reference"));

    size_t model_bytes = 0;
    contents_of("run/model/model.safetensors", &model_bytes);
    const char *received = strstr(ended.err, "received: ");
    cr_assert(received);
    cr_expect_gt(strtoul(received + strlen("received: "), NULL, 10), 4 * model_bytes);
}

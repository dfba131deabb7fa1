// tp and cp ranks that are processes, of `stagecoach launch` and of mpirun.
#include "cli/mesh/families.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void enter(void) {
    command_enter();
    put_family(3);
    put_text("noted", "echo $$ >pid.$STAGECOACH_RANK$OMPI_COMM_WORLD_RANK; exec \"$@\"\n");
}

TestSuite(mesh_processes, .init = enter, .fini = command_leave, .timeout = 120);

#define RUN "train " RAGGED EXACT "--steps 2 --threads 1 --overwrite "

Test(mesh_processes, exact_gives_the_bytes_that_one_thread_does) {
    stagecoach_json(RUN "--pp 1 --dp 1 --out reference");
    stagecoach_json("launch -n 8 stagecoach " RUN "--tp 2 --cp 2 --pp 2 --out launched");
    cr_expect(same_weights("launched", "reference"));
    outcome ended = mpirun("-n 4 stagecoach " RUN "--tp 2 --cp 2 --shard full --out run");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect(same_weights("run", "reference"));
}

Test(mesh_processes, eval_and_generate_give_what_they_do_on_threads) {
    static const char *const lines[] = {
        "eval " RAGGED "--tp 2 --cp 2 --threads 1",
        "generate --model config.json --max-new-tokens 30 --prompt the --tp 4 --threads 1"};
    for (int index = 0; index < STC_COUNT(lines); index++)
        cr_expect(json_equal(stagecoach_json("launch -n 4 stagecoach %s", lines[index]),
                             stagecoach_json("%s", lines[index])));
}

enum { RANKS = 4, VICTIM = 2 };

// With neither stages nor replicas, all that a rank waits for within a step is a tp collective, and
// a step has hundreds of those.
#define ENDLESS                                                                                    \
    "-n 4 sh noted stagecoach train " RAGGED "--batch-size 32 --micro-batch-size 1 --tp 4 "        \
    "--steps 1000000000 --threads 1 --out run "

static pid_t process_of(int rank) {
    char name[16];
    snprintf(name, sizeof name, "pid.%d", rank);
    return (pid_t)strtol(contents_of(name, NULL), NULL, 10);
}

// A process that nobody has waited for yet is a zombie.
static bool is_running(pid_t process) {
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    bool listed = file && fgets(line, sizeof line, file);
    if (file)
        fclose(file);
    return listed && !strstr(line, ") Z ");
}

// Some way into the second step, so that the others come to wait for it in a collective.
static void stop_the_victim(void) {
    cr_assert(await_a_step(), "%s", contents_of(".stderr", NULL));
    double step_seconds = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "0.seconds");
    usleep((useconds_t)(step_seconds / 4 * 1e6));
    kill(process_of(VICTIM), SIGSTOP);
}

static outcome await_the_end(pid_t job) {
    double deadline = stc_clock_seconds() + 30;
    outcome ended = stagecoach_wait(job);
    for (int rank = 0; rank < RANKS; rank++)
        while (is_running(process_of(rank)) && stc_clock_seconds() < deadline)
            usleep(1000);
    cr_expect_lt(stc_clock_seconds(), deadline, "a rank has lived on");
    return ended;
}

static outcome kill_the_victim(pid_t job) {
    stop_the_victim();
    usleep(100000);
    kill(process_of(VICTIM), SIGKILL);
    return await_the_end(job);
}

Test(mesh_processes, a_rank_that_dies_in_a_tp_collective_ends_the_others_by_name) {
    outcome ended = kill_the_victim(stagecoach_start("launch " ENDLESS, NULL));
    cr_expect(ended.status == 128 + SIGKILL && strstr(ended.err, "rank 2 was killed by signal 9"),
              "%d: %s", ended.status, ended.err);
}

// It is mpirun that sees the death, and that names the rank unless it is told to be quiet.
Test(mesh_processes, under_mpirun_too) {
    setenv("MPIRUN_REMARKS", "1", true);
    outcome ended = kill_the_victim(mpirun_start(ENDLESS));
    cr_expect(ended.status == 128 + SIGKILL && strstr(ended.err, "rank 2 "), "%d: %s", ended.status,
              ended.err);
}

Test(mesh_processes, one_that_hangs_there_is_named_at_the_deadline) {
    pid_t job = mpirun_start(ENDLESS "--timeout 2");
    stop_the_victim();
    outcome ended = await_the_end(job);
    cr_expect(ended.status == 1 && strstr(ended.err, "Rank 2 has been silent"), "%d: %s",
              ended.status, ended.err);
}

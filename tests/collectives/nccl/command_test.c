// The command on the stand-ins' GPUs, with a process for each.
#include "cli/mesh/families.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void enter(void) {
    command_enter();
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("STANDIN_GPUS", "4", true);
    setenv("STANDIN_SEED", "1", true);
}

TestSuite(gpus, .init = enter, .fini = command_leave, .timeout = 120);

#define RUN TRAIN "--steps 2 --seq-len 4 --micro-batch-size 1 --exact "
#define ENDLESS TRAIN "--seq-len 4 --steps 1000000000 --lr-schedule constant --pp 2 --out run "

static void expect_layout(const json_t *summary, const char *transport, int ranks) {
    cr_expect_str_eq(STRING_AT(summary, "layout.transport"), transport);
    cr_expect_eq(json_array_size(value_at(summary, "ranks")), (size_t)ranks);
}

Test(gpus, a_process_for_each_gives_the_bytes_that_one_gpu_does) {
    expect_layout(stagecoach_json(RUN "--pp 1 --out reference"), "threads", 1);
    static const struct {
        const char *options, *transport;
        int ranks;
    } runs[] = {
        {"--pp 2 --dp 2 --shard full", "nccl", 4},
        {"--device cuda:3,1", "nccl", 2},
        {"--balance 2,2,2", "nccl", 3},
        {"--device cuda:2 --pp 2", "threads", 2},
    };
    for (int index = 0; index < STC_COUNT(runs); index++) {
        expect_layout(stagecoach_json(RUN "%s --out run --overwrite", runs[index].options),
                      runs[index].transport, runs[index].ranks);
        cr_expect(same_weights("run", "reference"), "%s", runs[index].options);
    }
}

// The default micro-batch must not follow the degrees either.
Test(gpus, so_do_tensor_and_context_parallel_ranks_of_every_family) {
    static const char line[] =
        "train --model config.json --data records.jsonl --batch-size 3 " EXACT
        "--steps 2 --overwrite";
    static const struct {
        const char *options;
        int ranks;
    } runs[FAMILY_COUNT] = {{"--tp 2 --cp 2 --shard full", 4},
                            {"--tp 4", 4},
                            {"--cp 4", 4},
                            {"--tp 2 --pp 2", 4},
                            {"--cp 2", 2}};
    for (int family = 0; family < FAMILY_COUNT; family = grid_next(family)) {
        put_family(family);
        stagecoach_json("%s --device cuda:0 --pp 1 --dp 1 --out reference", line);
        expect_layout(stagecoach_json("%s %s --out run", line, runs[family].options), "nccl",
                      runs[family].ranks);
        cr_expect(same_weights("run", "reference"), "%s %s", family_name(family),
                  runs[family].options);
    }
}

Test(gpus, so_do_the_ranks_of_a_launcher_whatever_each_sees) {
    stagecoach_json(RUN "--pp 1 --out reference");
    setenv("STANDIN_GPUS", "1", true);
    must_fail(stagecoach("launch -n 2 stagecoach " RUN), 2, "ranks 0 and 1 are both on the GPU");
    expect_layout(stagecoach_json("launch -n 2 %s/share-gpu stagecoach " RUN "--pp 2 --out shared",
                                  STC_RANK_SCRIPTS),
                  "nccl", 2);
    cr_expect(same_weights("shared", "reference"));

    setenv("STANDIN_GPUS", "4", true);
    put_text("own", "CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK exec \"$@\"\n");
    outcome ended = mpirun("-n 2 sh own stagecoach " RUN "--dp 2 --out run");
    cr_assert(ended.status == 0 && strstr(ended.err, "2 NCCL ranks"), "%s", ended.err);
    cr_expect(same_weights("run", "reference"));
}

#define DEFAULT_ROWS TRAIN "--seq-len 4 --batch-size 8 --lr-schedule constant "

static int rows_of(const json_t *summary) {
    return (int)NUMBER_AT(summary, "layout.micro_batch_size");
}

Test(gpus, the_default_micro_batch_is_for_all_that_were_given_so_the_pipeline_changes_no_bit) {
    cr_expect_eq(rows_of(stagecoach_json(DEFAULT_ROWS "--steps 1 --pp 1 --out reference")), 2);
    static const char *const pipelines[] = {"--pp 2 --schedule zbv", "--pp 4 --schedule gpipe"};
    for (int index = 0; index < STC_COUNT(pipelines); index++) {
        stagecoach_json(DEFAULT_ROWS "--steps 1 %s --out run --overwrite", pipelines[index]);
        cr_expect(same_weights("run", "reference"), "%s", pipelines[index]);
    }
    cr_expect_eq(rows_of(stagecoach_json(DEFAULT_ROWS "--steps 1 --device cuda:0 --out one")), 8);
}

Test(gpus, under_exact_their_count_changes_no_bit_either) {
    stagecoach_json(DEFAULT_ROWS "--steps 1 --exact --device cuda:0 --out reference");
    static const char *const devices[] = {"cuda:0,1 --dp 2", "cuda"};
    for (int index = 0; index < STC_COUNT(devices); index++) {
        stagecoach_json(DEFAULT_ROWS "--steps 1 --exact --device %s --out run --overwrite",
                        devices[index]);
        cr_expect(same_weights("run", "reference"), "%s", devices[index]);
    }
}

Test(gpus, a_launchers_ranks_agree_on_the_default_micro_batch_whatever_each_sees) {
    put_text("own", "CUDA_VISIBLE_DEVICES=$STAGECOACH_RANK exec \"$@\"\n");
    put_text("uneven", "[ $STAGECOACH_RANK = 0 ] && export CUDA_VISIBLE_DEVICES=0; exec \"$@\"\n");
    static const char line[] = "stagecoach " DEFAULT_ROWS "--steps 1 --out run --overwrite";
    cr_expect_eq(rows_of(stagecoach_json("launch -n 2 sh own %s", line)), 4);
    cr_expect_eq(rows_of(stagecoach_json("launch -n 2 sh uneven %s", line)), 2);
}

Test(gpus, a_run_keeps_its_micro_batch_when_it_resumes_on_more_of_them_and_says_if_they_idle) {
    stagecoach_json(DEFAULT_ROWS "--steps 2 --device cuda:0 --out reference");
    stagecoach_json(DEFAULT_ROWS "--steps 1 --device cuda:0 --out run");
    outcome ended = stagecoach("train --resume --out run --steps 2 --device cuda --pp 4");
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    cr_expect(same_weights("run", "reference"));
    cr_expect(occurrences(ended.err, "the batch is too small for 4 GPUs") == 1 &&
                  strstr(ended.err, "1 micro-batch of 8 rows") &&
                  strstr(ended.err, "needs --allow-change"),
              "%s", ended.err);
}

// It was saved with a default of one row. On these two GPUs the default is two.
Test(gpus, so_does_a_run_that_the_first_version_saved) {
    outcome copied = stagecoach_wait(program_start("/bin/cp", "-r " STC_FIRST_FORMAT "/. .", NULL));
    cr_assert_eq(copied.status, 0, "%s", copied.err);
    static const char layout[] = "--device cuda:0,1 --pp 2 --dp 1";
    outcome ended = stagecoach("train --resume --out run --steps 7 %s", layout);
    cr_assert(ended.status == 0 && strstr(ended.err, "resume  after step 6"), "%s", ended.err);
    cr_expect_eq(rows_of(json_in_file("run/summary.json")), 1);
    cr_expect_eq(rows_of(stagecoach_json(TRAIN "--steps 1 --out fresh %s", layout)), 2);
}

Test(gpus, eval_and_generate_give_what_they_do_on_one) {
    static const char *const lines[] = {
        "eval --model config.json --data short.txt --seq-len 4",
        "generate --model config.json --max-new-tokens 3 --prompt a"};
    put_text("short.txt", "the quick fox");
    for (int index = 0; index < STC_COUNT(lines); index++)
        cr_expect(json_equal(stagecoach_json("%s --pp 2", lines[index]),
                             stagecoach_json("%s --device cuda:0", lines[index])));
}

Test(gpus, launch_starts_a_program_for_each_and_more_ranks_than_that_are_refused) {
    cr_expect_str_eq(stagecoach("launch printenv STAGECOACH_RANKS").out, "4\n4\n4\n4\n");
    must_fail(stagecoach(RUN "--pp 3 --dp 2"), 2, "has 6 ranks, but there are 4 GPUs");
    must_fail(stagecoach(RUN "--pp 2 --tp 2 --cp 2"), 2, "has 8 ranks, but there are 4 GPUs");
    must_fail(stagecoach(RUN "--pp 2 --data gone.txt"), 2, "cannot read gone.txt");
    cr_expect_eq(NUMBER_AT(stagecoach_json("plan --model config.json --pp 2"), "pp"), 2);
    cr_expect(strstr(stagecoach("devices").out, ", nccl\n"));
}

Test(gpus, an_error_of_nccl_names_the_rank_the_stage_and_the_call) {
    put_text("faulty", "[ $STAGECOACH_RANK = 1 ] && export STANDIN_FAIL=ncclRecv:4; exec \"$@\"\n");
    outcome ended = stagecoach("launch -n 2 sh faulty stagecoach " RUN "--pp 2 --schedule 1f1b");
    must_fail(ended, 1, "rank 1: stage 1, micro-batch 2: ncclRecv failed in a transfer");
}

typedef struct run {
    pid_t command, ranks[2];
} run;

static run start_endless_run(const char *line) {
    run started = {stagecoach_start(line, NULL), {0}};
    cr_assert(await_a_step(), "%s", contents_of(".stderr", NULL));
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/children", started.command, started.command);
    FILE *children = fopen(text, "r");
    cr_assert(children && fgets(text, sizeof text, children));
    fclose(children);
    char *rest = text;
    for (int rank = 0; rank < STC_COUNT(started.ranks); rank++)
        cr_assert((started.ranks[rank] = (pid_t)strtol(rest, &rest, 10)) > 0);
    return started;
}

static outcome await_the_end(run started) {
    outcome ended = stagecoach_wait(started.command);
    for (int rank = 0; rank < STC_COUNT(started.ranks); rank++)
        cr_expect(kill(started.ranks[rank], 0), "rank %d has outlived the command", rank);
    return ended;
}

Test(gpus, a_signal_to_the_command_makes_its_ranks_save_and_stop) {
    run started = start_endless_run(ENDLESS);
    kill(started.command, SIGTERM);
    outcome ended = await_the_end(started);
    cr_expect(ended.status == 128 + SIGTERM && !strstr(ended.err, "error"), "%s", ended.err);
    cr_expect(exists("run/model/model.safetensors"));
}

Test(gpus, a_rank_that_is_killed_is_named_at_once) {
    run started = start_endless_run(ENDLESS);
    kill(started.ranks[1], SIGKILL);
    outcome ended = await_the_end(started);
    cr_expect(ended.status == 128 + SIGKILL && strstr(ended.err, "rank 1 was killed by signal 9"),
              "%d: %s", ended.status, ended.err);
}

Test(gpus, so_is_one_that_another_waits_for_in_a_tp_collective) {
    run started = start_endless_run(ENDLESS "--pp 1 --tp 2");
    kill(started.ranks[1], SIGSTOP);
    usleep(100000);
    kill(started.ranks[1], SIGKILL);
    outcome ended = await_the_end(started);
    cr_expect(ended.status == 128 + SIGKILL && strstr(ended.err, "rank 1 was killed by signal 9"),
              "%d: %s", ended.status, ended.err);
}

Test(gpus, one_that_is_stopped_is_named_at_the_deadline) {
    run started = start_endless_run(ENDLESS "--timeout 2");
    kill(started.ranks[1], SIGSTOP);
    must_fail(await_the_end(started), 1, "Rank 1 has been silent");
}

Test(gpus, the_check_for_real_machines_passes_here_and_can_fail) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("it tests a script, whose cases are sanitized on their own");
#endif
    setenv("STANDIN_GPUS", "2", true);
    static const char script[] = STC_RANK_SCRIPTS "/check-nccl";
    outcome passed = stagecoach_wait(program_start(script, "stagecoach " STC_RANK, NULL));
    cr_expect(passed.status == 0 && strstr(passed.out, "ok      nccl: conform on 4 ranks, sharing"),
              "%s", passed.out);
    setenv("STANDIN_FAIL", "ncclSend:1", true);
    outcome failed = stagecoach_wait(program_start(script, "stagecoach " STC_RANK, NULL));
    cr_expect(failed.status == 1 && !strstr(failed.out, "ok  ") &&
                  strstr(failed.out, "ncclSend failed"),
              "%s", failed.out);
}

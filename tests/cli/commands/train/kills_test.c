// Runs that are killed at random moments, and resumed at random layouts, against one that was left
// alone. scripts/kills sets STC_KILLS and STC_SEED for a long trial.
#include "cli/runs.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

COMMAND_SUITE(kills);

// Three and a half epochs, with dropout and shuffling.
enum { STEPS = 25, USUAL_KILLS = 14 };
#define RUN TRAIN "--steps 25 --val-data text.txt --eval-every 6 --weight-decay 0.1 --threads 1 "

typedef struct trial {
    const char *options; // of the run, whatever its layout
    const char *const *layouts;
    int layout_count;
    int percent; // of all kills

    // With none the ranks are threads. Under mpirun one of them is killed, and else the launcher.
    enum { THREADS, LAUNCH, MPIRUN } launcher;

    uint64_t key, draws;
    double start_seconds, step_seconds;
    int published; // the newest step that has been seen
    int kills, kills_in_a_save;
    double ending_seconds; // within which a start is killed once the last step has been logged
    stc_path draft;        // the last that was seen of a save that was half done
} trial;

static double draw(trial *t) {
    return stc_random_uniform(t->key, t->draws++);
}

static long number_in(const char *variable, long fallback) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : fallback;
}

static pid_t start(trial *t) {
    static const char *const launchers[] = {"", "launch -n 4 stagecoach ",
                                            "-n 2 sh noted stagecoach "};
    const char *layout = t->layouts[(int)(draw(t) * t->layout_count)];
    int every = 1 + (int)(draw(t) * 3);
    char line[512];
    snprintf(line, sizeof line, "%s" RUN "%s %s --save-every %d --keep %d --resume --out run",
             launchers[t->launcher], t->options, layout, every, 1 + (int)(draw(t) * 2));
    return t->launcher == MPIRUN ? mpirun_start(line) : stagecoach_start(line, NULL);
}

static bool has_ended(pid_t process) {
    siginfo_t ending = {0};
    cr_assert_eq(waitid(P_PID, (id_t)process, &ending, WEXITED | WNOHANG | WNOWAIT), 0);
    return ending.si_pid != 0;
}

// Either some moment of the start, or one shortly after a step that no earlier start has reached.
// Counting steps and not seconds makes the run advance on any machine. When no step is left to
// count, each start is given longer than the one before.
static void await_a_random_moment(trial *t, pid_t process, int lines_before) {
    bool in_the_start = draw(t) < 0.2 && t->launcher != MPIRUN;
    int line = lines_before + 1 + (int)(draw(t) * 5);
    line = line < STEPS ? line : STEPS;
    while (!in_the_start && !has_ended(process) && lines_of("run") < line)
        usleep(200);
    double seconds = in_the_start ? t->start_seconds : 3 * t->step_seconds;
    if (lines_before == STEPS)
        seconds = t->ending_seconds *= 1.5;
    usleep((useconds_t)(draw(t) * seconds * 1e6));
}

static pid_t choose_victim(trial *t, pid_t process) {
    char name[16];
    snprintf(name, sizeof name, "pid.%d", (int)(draw(t) * 2));
    if (t->launcher != MPIRUN)
        return process;
    cr_assert(await_path(name));
    return (pid_t)strtol(contents_of(name, NULL), NULL, 10);
}

static void check_what_is_left(trial *t) {
    int newest = newest_step_of("run");
    cr_assert_geq(newest, t->published, "step %d was lost", t->published);
    cr_assert_geq(lines_of("run"), newest);
    t->published = newest;
    char *rest = (char *)steps_of("run");
    for (const char *name; (name = strtok_r(rest, " ", &rest));) {
        stc_path path;
        stc_saved *saved = NULL;
        must_succeed(stc_path_join("run/checkpoints", name, &path));
        must_succeed(stc_saved_open(path.text, NULL, &saved));
        stc_saved_close(saved);
    }
    glob_t drafts;
    if (glob("run/checkpoints/.step-*", 0, NULL, &drafts) == 0) {
        t->kills_in_a_save += strcmp(drafts.gl_pathv[0], t->draft.text) != 0;
        must_succeed(stc_path_join("", drafts.gl_pathv[0], &t->draft));
    }
    globfree(&drafts);
}

// Gives whether the command ended by itself first.
static bool start_and_kill(trial *t) {
    must_run("rm", "-f pid.0 pid.1");
    int lines_before = lines_of("run");
    pid_t process = start(t);
    await_a_random_moment(t, process, lines_before);
    int seen = newest_step_of("run");
    t->published = seen > t->published ? seen : t->published;
    pid_t victim = choose_victim(t, process);
    if (!has_ended(process))
        kill(victim, SIGKILL);

    int ending = 0;
    cr_assert_eq(waitpid(process, &ending, 0), process);
    while (t->launcher == LAUNCH && wait(NULL) > 0) // which would never end if a rank lived on
        continue;
    bool was_killed = WIFSIGNALED(ending) || WEXITSTATUS(ending) == 128 + SIGKILL;
    cr_assert(was_killed || ending == 0, "%s", contents_of(".stderr", NULL));
    t->kills += was_killed;
    check_what_is_left(t);
    return !was_killed;
}

static void hold(trial t) {
    cr_assert_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    put_text("noted", "echo $$ >new.$$; mv new.$$ pid.$OMPI_COMM_WORLD_RANK; exec \"$@\"\n");
    double began = stc_clock_seconds();
    json_t *whole = stagecoach_json(RUN "%s %s --out whole", t.options, t.layouts[0]);
    t.step_seconds = NUMBER_AT(whole, "seconds") / STEPS;
    t.start_seconds = stc_clock_seconds() - began - NUMBER_AT(whole, "seconds");
    t.key =
        stc_random_derive_name((uint64_t)number_in("STC_SEED", 0), criterion_current_test->name);

    long wanted = (number_in("STC_KILLS", USUAL_KILLS / GRID_STRIDE) * t.percent + 99) / 100;
    int runs = 0;
    for (; t.kills < wanted; runs++) {
        bool finished = false;
        t.ending_seconds = t.start_seconds / 1.5;
        while (!finished && t.kills < wanted)
            finished = start_and_kill(&t);
        if (!finished)
            cr_assert_eq(stagecoach_wait(start(&t)).status, 0, "%s", contents_of(".stderr", NULL));
        expect_same_run("run", "whole");
        cr_assert(json_is_true(value_at(json_in_file("run/summary.json"), "finished")));
        must_run("rm", "-r run");
        t.published = 0;
    }
    if (getenv("STC_KILLS"))
        printf("%s: %d kills in %d runs, %d of them with a save half done\n",
               criterion_current_test->name, t.kills, runs, t.kills_in_a_save);
}

#define LAYOUTS(...)                                                                               \
    .layouts = (const char *const[]){__VA_ARGS__},                                                 \
    .layout_count = STC_COUNT(((const char *const[]){__VA_ARGS__}))

Test(kills, change_nothing_across_pipelines_and_schedules) {
    hold((trial){.options = "--dp 1",
                 LAYOUTS("--pp 1 --schedule 1f1b", "--pp 2 --schedule gpipe",
                         "--pp 3 --schedule zb1p", "--pp 2 --schedule interleaved",
                         "--pp 3 --schedule zbv", "--pp 6 --schedule 1f1b"),
                 .percent = 40});
}

Test(kills, nor_with_frozen_weights_that_steps_share) {
    hold((trial){.options = "--exact --freeze *.mlp.*",
                 LAYOUTS("--pp 1 --dp 1", "--pp 3 --dp 1", "--pp 2 --dp 2 --shard full"),
                 .percent = 35});
}

Test(kills, nor_under_exact_across_replicas_and_sharding) {
    hold((trial){.options = "--exact",
                 LAYOUTS("--pp 1 --dp 1", "--pp 1 --dp 2 --shard none",
                         "--pp 2 --dp 2 --shard full", "--pp 1 --dp 3 --shard grad-op",
                         "--pp 1 --dp 4 --shard hybrid --shard-size 2"),
                 .percent = 35});
}

// A step's tp and cp would carry over to the next start, so each layout gives both.
Test(kills, nor_across_tensor_and_context_parallel_ranks) {
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 259, \"n_positions\": 16, "
                            "\"n_embd\": 24, \"n_head\": 4, \"n_layer\": 2}");
    hold((trial){.options = "--exact --freeze h.0.mlp.*",
                 LAYOUTS("--pp 1 --dp 1 --tp 1 --cp 1", "--pp 2 --dp 1 --tp 2 --cp 1",
                         "--pp 1 --dp 1 --tp 4 --cp 1", "--pp 1 --dp 2 --tp 1 --cp 2 --shard full",
                         "--pp 1 --dp 1 --tp 1 --cp 4 --shard grad-op",
                         "--pp 1 --dp 1 --tp 2 --cp 2 --shard none"),
                 .percent = 35});
}

Test(kills, nor_if_the_ranks_are_processes_which_die_with_their_launcher) {
    hold((trial){.options = "--exact --freeze h.0.*",
                 LAYOUTS("--pp 4 --dp 1 --tp 1 --cp 1", "--pp 2 --dp 2 --tp 1 --cp 1 --shard full",
                         "--pp 1 --dp 4 --tp 1 --cp 1 --shard none", "--pp 2 --dp 1 --tp 2 --cp 1",
                         "--pp 1 --dp 2 --tp 1 --cp 2 --shard full"),
                 .percent = 20,
                 .launcher = LAUNCH});
}

// MPI's ranks poll, so on a busy machine more than two would crawl.
Test(kills, nor_under_mpirun) {
    hold((trial){.options = "--exact",
                 LAYOUTS("--pp 2 --dp 1", "--pp 1 --dp 2 --shard full",
                         "--pp 1 --dp 2 --shard none", "--pp 1 --dp 1 --tp 2"),
                 .percent = 5,
                 .launcher = MPIRUN});
}

// What a user sees in the middle of long work, and on pressing Ctrl-C there. The work would last
// for minutes, and each test waits for words to appear, so no clock decides.
#include "cli/runs.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int terminal;
static pid_t process;
static char shown[1 << 20];

static void enter(void) {
    command_enter();
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 256, "
                            "\"n_embd\": 128, \"n_head\": 2, \"n_layer\": 2}");
    FILE *file = fopen("long.txt", "we");
    for (int line = 0; line < 100000; line++)
        fputs(SENTENCE, file);
    fclose(file);
    setenv("TERM", "xterm", true);
}

static void leave(void) {
    if (process)
        kill(process, SIGKILL);
    command_leave();
}

TestSuite(watching, .init = enter, .fini = leave);

#define LONG                                                                                       \
    "--model config.json --data long.txt --batch-size 4096 --micro-batch-size 1 --threads 1 "
#define LONG_RUN "train " LONG "--steps 3 --save-every never --out run "

// As a shell would: in a session that the terminal controls, so that it gets Ctrl-C from there.
static void start_on_a_terminal(const char *line) {
    terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    put_text("attach", "exec \"$@\" 2<>%s\n", ptsname(terminal));
    char words[512];
    snprintf(words, sizeof words, "sh attach stagecoach %s", line);
    process = program_start("/usr/bin/setsid", words, NULL);
}

// False once the command has ended.
static bool read_more(int milliseconds) {
    size_t size = strlen(shown);
    struct pollfd stream = {.fd = terminal, .events = POLLIN};
    return poll(&stream, 1, milliseconds) == 0 ||
           read(terminal, shown + size, sizeof shown - 1 - size) > 0;
}

static void await_words(const char *words) {
    double deadline = stc_clock_seconds() + 120;
    while (!strstr(shown, words) && stc_clock_seconds() < deadline && read_more(100))
        continue;
    cr_assert(strstr(shown, words), "no '%s' in: %s", words, shown);
}

// Until the count of micro-batches has risen once more.
static void await_movement(void) {
    long first = -1, last = -1;
    for (size_t from = strlen(shown); first == last;) {
        cr_assert(read_more(100), "%s", shown);
        const char *word = strstr(shown + from, "micro-batch ");
        if (!word || !strchr(word, '/'))
            continue;
        from = (size_t)(word - shown) + 1;
        last = strtol(word + strlen("micro-batch "), NULL, 10);
        first = first < 0 ? last : first;
    }
    cr_expect(last > first && last < 4096, "%s", shown);
}

static void press_ctrl_c(void) {
    cr_assert_eq(write(terminal, "\003", 1), 1);
}

static void await_the_end(void) {
    while (read_more(100))
        continue;
    cr_expect_eq(stagecoach_wait(process).status, 128 + SIGINT, "%s", shown);
    process = 0;
}

static void interrupt_twice(const char *line) {
    start_on_a_terminal(line);
    await_words("step 0/3");
    await_movement();
    press_ctrl_c();
    await_words("Press Ctrl-C again to stop now");
    await_movement();
    usleep(300000); // a quicker one would count as the same request
    cr_expect_eq(lines_of("run"), 0, "the step is still under way");
    press_ctrl_c();
    await_the_end();
    cr_expect(occurrences(shown, "stopping: ") == 1 && occurrences(shown, "stopped at once") == 1,
              "%s", shown);
}

Test(watching, a_long_step_moves_the_bar_and_ctrl_c_is_answered_within_it) {
    interrupt_twice(LONG_RUN "--pp 1");
}

Test(watching, under_launch_one_rank_answers) {
    interrupt_twice("launch -n 2 stagecoach " LONG_RUN "--pp 2");
}

Test(watching, ctrl_c_during_the_score_before_step_1_ends_at_once_and_replaces_nothing) {
    stagecoach_json(TRAIN "--steps 1 --seq-len 8 --threads 1 --pp 1 --out run");
    start_on_a_terminal(LONG_RUN "--pp 1 --val-data long.txt --overwrite");
    await_words("held-out batch 0/5");
    await_movement();
    press_ctrl_c();
    await_the_end();
    cr_expect(strstr(shown, "stopped before step 1"), "%s", shown);
    cr_expect(lines_of("run") == 1 && newest_step_of("run") == 1 && exists("run/summary.json"));
}

Test(watching, eval_moves_within_a_batch_too) {
    start_on_a_terminal("eval " LONG "--pp 1");
    await_words("batch 0/5");
    await_movement();
    press_ctrl_c();
    await_the_end();
}

static bool has_an_event_file(const char *run) {
    stc_path pattern;
    glob_t found = {0};
    must_succeed(stc_path_join(run, "events.out.tfevents.*", &pattern));
    bool has_one = glob(pattern.text, 0, NULL, &found) == 0;
    globfree(&found);
    return has_one;
}

// The command sleeps through the five seconds before its first line.
Test(watching, a_log_gets_a_plain_line_within_a_long_step) {
    process = stagecoach_start(LONG_RUN "--pp 1", NULL);
    for (int tries = 0; tries < 1200 && !has_an_event_file("run"); tries++)
        usleep(50000);
    usleep(100000);
    kill(process, SIGSTOP);
    sleep(5);
    kill(process, SIGCONT);
    const char *log = "";
    for (int tries = 0; tries < 1200 && !strstr(log, "step 0/3  micro-batch "); tries++) {
        usleep(50000);
        log = contents_of(".stderr", NULL);
    }
    cr_expect(strstr(log, "step 0/3  micro-batch ") && !strpbrk(log, "\r\033"), "%s", log);
}

Test(watching, a_folder_of_data_leaves_out_the_event_files_of_its_run) {
    put_text("books/a.txt", SENTENCE);
    const char *line = "train --model tiny --data books --out books --steps 1 --batch-size 1 "
                       "--threads 1 --pp 1 --overwrite";
    double tokens = NUMBER_AT(stagecoach_json("%s", line), "data.tokens");
    cr_assert(has_an_event_file("books"));
    outcome again = stagecoach("%s", line);
    cr_expect(again.status == 0, "%s", again.err);
    cr_expect_eq(NUMBER_AT(json_in_file("books/summary.json"), "data.tokens"), tokens);
}

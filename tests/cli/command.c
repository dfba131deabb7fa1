#include "cli/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static json_t *kept_values;

void command_furnish(void) {
    kept_values = json_array();
    setenv("CUDA_VISIBLE_DEVICES", "", true); // the same results on a machine with GPUs
    put_text("config.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_positions\": 16, "
                            "\"n_embd\": 24, \"n_head\": 2, \"n_layer\": 2}");
    char text[TEXT_BYTES];
    for (size_t at = 0; at < sizeof text; at++)
        text[at] = SENTENCE[at % strlen(SENTENCE)];
    put_bytes("text.txt", text, sizeof text);
}

void command_forget(void) {
    json_decref(kept_values);
}

void command_enter(void) {
    scratch_enter();
    command_furnish();
}

void command_leave(void) {
    command_forget();
    scratch_leave();
}

static json_t *keep(json_t *value, const char *text) {
    cr_assert(value, "not JSON: %s", text);
    json_array_append_new(kept_values, value);
    return value;
}

pid_t program_start(const char *program, const char *line, const char *err_path) {
    char *words[128] = {(char *)program};
    int count = 1;
    char *rest = scratch_keep(strdup(line));
    while ((words[count] = strtok_r(rest, " ", &rest))) {
        if (strcmp(words[count], "stagecoach") == 0)
            words[count] = STC_COMMAND;
        cr_assert_lt(++count, STC_COUNT(words));
    }

    put_bytes(".stderr", "", 0);
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ".stdout", flags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err_path ? err_path : ".stderr",
                                     flags, 0600);
    pid_t process = 0;
    cr_assert_eq(posix_spawn(&process, program, &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return process;
}

pid_t stagecoach_start(const char *line, const char *err_path) {
    return program_start(STC_COMMAND, line, err_path);
}

pid_t mpirun_start(const char *line) {
    if (!stc_launcher_has_mpi())
        cr_skip_test("this build has no MPI");
    return program_start(STC_MPI_SCRIPTS "/mpirun", line, NULL);
}

bool await_a_step(void) {
    struct stat facts = {0};
    double deadline = stc_clock_seconds() + 60;
    while ((stat("run/metrics.jsonl", &facts) || !facts.st_size) && stc_clock_seconds() < deadline)
        usleep(1000);
    return facts.st_size > 0;
}

outcome stagecoach_wait(pid_t process) {
    int status = 0;
    cr_assert_eq(waitpid(process, &status, 0), process);
    cr_assert(WIFEXITED(status), "the command died of signal %d", WTERMSIG(status));
    return (outcome){WEXITSTATUS(status), contents_of(".stdout", NULL),
                     contents_of(".stderr", NULL)};
}

static outcome run(const char *format, va_list arguments, const char *ending) {
    char line[2048];
    int length = vsnprintf(line, sizeof line / 2, format, arguments);
    cr_assert_lt(length, (int)sizeof line / 2);
    stpcpy(line + length, ending);
    return stagecoach_wait(stagecoach_start(line, NULL));
}

outcome stagecoach(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    outcome ended = run(format, arguments, "");
    va_end(arguments);
    return ended;
}

json_t *stagecoach_json(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    outcome ended = run(format, arguments, " --json");
    va_end(arguments);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    return keep(json_loads(ended.out, JSON_ALLOW_NUL, NULL), ended.out);
}

outcome mpirun(const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return stagecoach_wait(mpirun_start(line));
}

bool same_weights(const char *run, const char *other_run) {
    stc_path one, other;
    must_succeed(stc_path_join(run, "model/model.safetensors", &one));
    must_succeed(stc_path_join(other_run, "model/model.safetensors", &other));
    return same_contents(one.text, other.text);
}

int occurrences(const char *text, const char *words) {
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

void must_fail(outcome ended, int status, const char *cause) {
    const char *error = strstr(ended.err, "stagecoach: error: ");
    bool one_line = error && strchr(error, '\n')[1] == '\0' && (status != 2 || error == ended.err);
    cr_expect(ended.status == status && one_line && strstr(error, cause) && !*ended.out,
              "wanted status %d and '%s', but got %d and: %s", status, cause, ended.status,
              ended.err);
}

json_t *json_in_file(const char *path) {
    return keep(json_load_file(path, JSON_REJECT_DUPLICATES, NULL), path);
}

json_t *json_lines_in_file(const char *path) {
    json_t *lines = keep(json_array(), path);
    char *rest = contents_of(path, NULL);
    for (const char *line; (line = strtok_r(rest, "\n", &rest));)
        json_array_append(lines, keep(json_loads(line, 0, NULL), line));
    return lines;
}

json_t *value_at(const json_t *root, const char *format, ...) {
    char path[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);

    json_t *value = (json_t *)root;
    char *rest = path;
    for (const char *key; (key = strtok_r(rest, ".", &rest));) {
        value = json_is_array(value) ? json_array_get(value, strtoul(key, NULL, 10))
                                     : json_object_get(value, key);
        cr_assert(value, "there is no %s", key);
    }
    return value;
}

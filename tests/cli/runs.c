#include "cli/runs.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

static stc_path within(const char *folder, const char *name) {
    stc_path path;
    must_succeed(stc_path_join(folder, name, &path));
    return path;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static char *names_in(const char *folder) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_visible, versionsort);
    char *names = scratch_keep(calloc((size_t)(count > 0 ? count : 1), sizeof entries[0]->d_name));
    char *end = names;
    for (int index = 0; index < count; index++) {
        end = stpcpy(stpcpy(end, index ? " " : ""), entries[index]->d_name);
        free(entries[index]);
    }
    free(entries);
    return names;
}

const char *steps_of(const char *run) {
    return names_in(within(run, "checkpoints").text);
}

int newest_step_of(const char *run) {
    const char *last = strrchr(steps_of(run), '-');
    return last ? (int)strtol(last + 1, NULL, 10) : 0;
}

int lines_of(const char *run) {
    FILE *file = fopen(within(run, "metrics.jsonl").text, "re");
    int count = 0;
    for (int character; file && (character = getc_unlocked(file)) != EOF;)
        count += character == '\n';
    if (file)
        fclose(file);
    return count;
}

double worst_error_on_resuming(const char *run, const char *options) {
    stc_path log = within(run, "metrics.jsonl");
    json_t *logged = json_lines_in_file(log.text);
    outcome ended = stagecoach("train --resume --out %s %s", run, options);
    cr_assert(ended.status == 0 && strstr(ended.err, "resume  after step 6"), "%s", ended.err);
    json_t *lines = json_lines_in_file(log.text);
    cr_assert_eq(json_array_size(lines), 12);
    double worst = fabs(NUMBER_AT(lines, "11.val_loss") - NUMBER_AT(logged, "11.val_loss"));
    for (int index = 6; index < 12; index++)
        worst = fmax(
            worst, fabs(NUMBER_AT(lines, "%d.loss", index) - NUMBER_AT(logged, "%d.loss", index)));
    return worst;
}

void must_run(const char *program, const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = snprintf(line, sizeof line, "%s ", program);
    vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
    va_end(arguments);
    outcome ended = stagecoach_wait(program_start("/usr/bin/env", line, NULL));
    cr_assert_eq(ended.status, 0, "%s: %s", line, ended.err);
}

void copy_as_killed(const char *whole, const char *run, int step) {
    must_run("rm", "-rf %s", run);
    put_text(within(run, "metrics.jsonl").text, "%s",
             contents_of(within(whole, "metrics.jsonl").text, NULL));
    must_succeed(stc_folder_create(within(run, "checkpoints").text));
    must_run("cp", "-r %s/checkpoints/step-%d %s/checkpoints", whole, step, run);
}

void expect_same_folder(const char *one, const char *other) {
    char *rest = names_in(one);
    cr_assert(*rest, "%s is empty", one);
    cr_assert_str_eq(rest, names_in(other));
    for (const char *name; (name = strtok_r(rest, " ", &rest));)
        cr_expect(same_contents(within(one, name).text, within(other, name).text),
                  "%s differs between %s and %s", name, one, other);
}

static json_t *untimed_lines_of(const char *run) {
    json_t *lines = json_lines_in_file(within(run, "metrics.jsonl").text);
    for (size_t index = 0; index < json_array_size(lines); index++) {
        cr_assert_eq(json_object_del(json_array_get(lines, index), "seconds"), 0);
        cr_assert_eq(json_object_del(json_array_get(lines, index), "tokens_per_s"), 0);
    }
    return lines;
}

void expect_same_run(const char *run, const char *other) {
    expect_same_folder(within(run, "model").text, within(other, "model").text);
    json_t *lines = untimed_lines_of(run), *other_lines = untimed_lines_of(other);
    cr_assert_eq(json_array_size(lines), json_array_size(other_lines));
    for (size_t index = 0; index < json_array_size(lines); index++)
        cr_assert(json_equal(json_array_get(lines, index), json_array_get(other_lines, index)),
                  "line %zu differs between %s and %s", index + 1, run, other);
}

bool await_path(const char *path) {
    double deadline = stc_clock_seconds() + 60;
    while (!exists(path) && stc_clock_seconds() < deadline)
        usleep(1000);
    return exists(path);
}

bool await_lines(int count) {
    double deadline = stc_clock_seconds() + 60;
    while (lines_of("run") < count && stc_clock_seconds() < deadline)
        usleep(1000);
    return lines_of("run") >= count;
}

int await_a_saved_step(void) {
    double deadline = stc_clock_seconds() + 60;
    while (!newest_step_of("run") && stc_clock_seconds() < deadline)
        usleep(5000);
    return newest_step_of("run");
}

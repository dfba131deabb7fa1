// Paths and names are text, whatever bytes they hold.
#include "cli/runs.h"

#include <unistd.h>

COMMAND_SUITE(names);

static void expect_no_control(outcome ended) {
    cr_expect_null(strpbrk(ended.out, "\033\a\x9b"), "%s", ended.out);
    cr_expect_null(strpbrk(ended.err, "\033\a\x9b"), "%s", ended.err);
}

Test(names, the_command_that_goes_on_with_a_run_can_be_pasted) {
    static const char *const folders[] = {"a b $(echo hi)", "it's;`x`", "--dashes", "~",
                                          "\033[31m\xff'\n"};
    cr_assert_eq(symlink(STC_COMMAND, "stagecoach"), 0);
    put_text("start.sh",
             "./stagecoach " TRAIN "--time-limit 0.001s \"--out=$(cat name; echo x)\"\n");
    for (int index = 0; index < STC_COUNT(folders); index++) {
        put_text("name", "%s", folders[index]);
        outcome ended = stagecoach_wait(program_start("/bin/bash", "start.sh", NULL));
        expect_no_control(ended);
        const char *line = strstr(ended.out, "go on     ");
        cr_assert(line, "%s", ended.err);
        put_text("paste.sh", "./%s", line + strlen("go on     "));
        must_run("bash", "paste.sh");
        char folder[64];
        snprintf(folder, sizeof folder, "%sx", folders[index]);
        cr_expect_eq(lines_of(folder), 2, "%s", line);
    }
}

Test(names, no_escape_code_reaches_the_terminal) {
    put_text("s\033[2J\xc2\x9b.csv", "0F0,0B0\n1F0,1B0\n");
    must_run("cp", "config.json c\033]0;x\a.json");
#define HOSTILE "--model c\033]0;x\a.json --batch-size 1 --schedule s\033[2J\xc2\x9b.csv "
    static const char *const lines[] = {
        ("train " HOSTILE "--data text.txt --steps 2 --out r\033[1m --trace t\033[1m.json"),
        ("plan " HOSTILE),
        "schedule s\033[2J\xc2\x9b.csv",
        "timeline check t\033[1m.json",
        "timeline draw t\033[1m.json",
        "export r\033[1m --out e\033[1m",
        "tokenize --data text.txt --out k\033[1m.bin"};
    for (int index = 0; index < STC_COUNT(lines); index++) {
        outcome ended = stagecoach("%s", lines[index]);
        cr_expect_eq(ended.status, 0, "%s", ended.err);
        expect_no_control(ended);
    }
    expect_no_control(stagecoach("train --data missing\033[5m.txt"));
}

// The second name holds the character that stands for the first one's stray byte.
Test(names, a_run_on_paths_that_are_not_utf8_resumes) {
    static const char *const names[] = {"caf\xe9", "caf\xee\xbf\xa9", "\x80\xbf\xc0\xff"};
    stagecoach_json(TRAIN "--steps 3 --lr-schedule constant --out whole");
    for (int index = 0; index < STC_COUNT(names); index++) {
        const char *name = names[index];
        must_run("mkdir", "%s", name);
        must_run("cp", "text.txt %s/%s.txt", name, name);
        must_run("cp", "text.txt %s", name);
        must_run("-C",
                 "%s stagecoach " TRAIN "--model ../config.json --val-data %s.txt --steps 2 "
                 "--lr-schedule constant --out ../run%s",
                 name, name, name);
        stagecoach_json("train --resume --steps 3 --out run%s", name);
        char run[32];
        snprintf(run, sizeof run, "run%s", name);
        cr_expect(same_weights(run, "whole"));
    }
}

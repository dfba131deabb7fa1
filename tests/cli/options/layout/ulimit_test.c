// The plan sees `ulimit -v` and `ulimit -d`, and a run that it accepts fits under them.
#include "cli/command.h"

#include <stdio.h>
#include <string.h>

COMMAND_SUITE(ulimit);

// Its weights, gradients and moments take 150 MiB.
#define CONFIG                                                                                     \
    "{\"model_type\": \"gpt2\", \"n_layer\": 3, \"n_embd\": 512, \"n_head\": 4, "                  \
    "\"vocab_size\": 256, \"n_positions\": 16}"

static outcome under(const char *resource, int mebibytes, const char *command) {
    char line[512];
    snprintf(line, sizeof line,
             "--%s=%lld stagecoach %s --model config.json --batch-size 2 --pp 2 --threads 2",
             resource, (long long)mebibytes << 20, command);
    return stagecoach_wait(program_start("/usr/bin/prlimit", line, NULL));
}

static void expect_the_plan_to_tell(const char *resource) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    cr_skip_test("a sanitizer maps terabytes");
#endif
    static const char train[] =
        "train --data text.txt --steps 2 --save-every 1 --out run --overwrite";
    put_text("config.json", CONFIG);
    must_fail(under(resource, 160, "plan"), 2, "but ulimit -v or -d leaves room for");
    outcome ended = {.status = 1};
    for (int mebibytes = 160; ended.status && mebibytes < 1024; mebibytes += 8) {
        ended = under(resource, mebibytes, train);
        cr_assert(!ended.status || strstr(ended.err, "ulimit -v or -d"), "%d MiB: %s", mebibytes,
                  ended.err);
    }
    cr_assert_eq(ended.status, 0);
}

Test(ulimit, under_any_limit_of_address_space_a_run_is_refused_by_its_plan_or_finishes) {
    expect_the_plan_to_tell("as");
}

Test(ulimit, so_it_is_under_any_limit_of_data) {
    expect_the_plan_to_tell("data");
}

// first_format/ holds a run that version 0.1 saved at step 6 of 12, over two stages of two
// replicas, with the lines that it went on to log. Every later version must resume it: never make
// it anew.
#include "cli/runs.h"

#include <math.h>

COMMAND_SUITE(first_format);

// Instruction sets differ in their rounding. A lost moment or another order of rows is far outside.
static const double tolerance = 1e-4;

static double worst_error_after(const char *options) {
    must_run("rm", "-rf run");
    must_run("cp", "-r " STC_FIRST_FORMAT "/. .");
    json_t *logged = json_lines_in_file("run/metrics.jsonl");
    outcome ended = stagecoach("train --resume --out run %s", options);
    cr_assert(ended.status == 0 && strstr(ended.err, "resume  after step 6"), "%s", ended.err);
    json_t *lines = json_lines_in_file("run/metrics.jsonl");
    cr_assert_eq(json_array_size(lines), 12);
    double worst = fabs(NUMBER_AT(lines, "11.val_loss") - NUMBER_AT(logged, "11.val_loss"));
    for (int index = 6; index < 12; index++)
        worst = fmax(
            worst, fabs(NUMBER_AT(lines, "%d.loss", index) - NUMBER_AT(logged, "%d.loss", index)));
    return worst;
}

Test(first_format, it_goes_on_with_the_losses_that_it_had) {
    cr_expect_lt(worst_error_after(""), tolerance);
    cr_expect_lt(worst_error_after("--model config.json --tokenizer bytes --pp 1 --dp 1"),
                 tolerance);
    cr_expect_gt(worst_error_after("--lr 0.0505 --allow-change lr"), tolerance);
}

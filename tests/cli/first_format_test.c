// first_format/ holds a run that version 0.1 saved at step 6 of 12, over two stages of two
// replicas, with the lines that it went on to log. Every later version must resume it: never make
// it anew.
#include "cli/runs.h"

COMMAND_SUITE(first_format);

// Instruction sets differ in their rounding. A lost moment or another order of rows is far outside.
static const double tolerance = 1e-4;

static double worst_error_after(const char *options) {
    must_run("rm", "-rf run");
    must_run("cp", "-r " STC_FIRST_FORMAT "/. .");
    return worst_error_on_resuming("run", options);
}

Test(first_format, it_goes_on_with_the_losses_that_it_had) {
    cr_expect_lt(worst_error_after(""), tolerance);
    cr_expect_lt(worst_error_after("--model config.json --tokenizer bytes --pp 1 --dp 1"),
                 tolerance);
    cr_expect_lt(worst_error_after("--pp 1 --dp 1 --tp 2"), tolerance);
    cr_expect_gt(worst_error_after("--lr 0.0505 --allow-change lr"), tolerance);
}

// second_format/ holds two runs in version 2 of the format, each saved at step 6 of 12 over two
// stages of two replicas, with the lines that it went on to log. Both began with the bf16 model in
// base/. One has frozen weights in bf16 and nf4, and the other is a LoRA run over int8. Every later
// version must resume them: never make them anew.
#include "cli/runs.h"

#include <sys/stat.h>

COMMAND_SUITE(second_format);

// Instruction sets differ in their rounding. A lost moment or other frozen weights are far outside.
static const double tolerance = 1e-4;

static void furnish(void) {
    must_run("rm", "-rf base frozen lora");
    must_run("cp", "-r " STC_SECOND_FORMAT "/. .");
}

Test(second_format, frozen_weights_go_on_without_their_source) {
    static const char *const layouts[] = {"", "--pp 1 --dp 1", "--dp 1 --cp 2"};
    for (int index = 0; index < STC_COUNT(layouts); index++) {
        furnish();
        must_run("rm", "-r base");
        must_run("touch", "frozen/checkpoints/step-6/manifest.json"); // it was written last
        cr_expect_lt(worst_error_on_resuming("frozen", layouts[index]), tolerance);
        struct stat facts;
        cr_assert_eq(stat("frozen/checkpoints/step-12/frozen-00001.safetensors", &facts), 0);
        cr_expect_eq(facts.st_nlink, 2);
    }
}

Test(second_format, an_adapter_goes_on_over_its_base_and_not_without) {
    furnish();
    cr_expect_lt(worst_error_on_resuming("lora", "--base-model base"), tolerance);
    furnish();
    cr_expect_lt(worst_error_on_resuming("lora", "--model base --pp 1 --dp 1"), tolerance);
    furnish();
    cr_expect_lt(worst_error_on_resuming("lora", "--base-model base --dp 1 --cp 2"), tolerance);
    furnish();
    cr_expect_gt(
        worst_error_on_resuming("lora", "--base-model base --quantize nf4 --allow-change quantize"),
        tolerance);
    furnish();
    must_run("rm", "-r base");
    must_fail(stagecoach("train --resume --out lora"), 2, "/tmp/saved-run-2/base");
}

// third_format/ holds a run in version 3 of the format, saved at step 6 of 12 over two replicas of
// two tp ranks, with the lines that it went on to log. Trained weights, their moments and a frozen
// bf16 weight are interleaved. Every later version must resume it: never make it anew.
#include "cli/runs.h"

#include <sys/stat.h>

COMMAND_SUITE(third_format);

// Instruction sets differ in their rounding. Elements in another order are far outside.
static const double tolerance = 1e-4;

static double worst_error_after(const char *options) {
    must_run("rm", "-rf run");
    must_run("cp", "-r " STC_THIRD_FORMAT "/. .");
    must_run("touch", "run/checkpoints/step-6/manifest.json"); // it was written last
    return worst_error_on_resuming("run", options);
}

Test(third_format, it_goes_on_with_the_losses_that_it_had_on_any_mesh) {
    static const char *const meshes[] = {"", "--pp 2 --dp 1 --tp 1", "--dp 1 --tp 1 --cp 2"};
    for (int index = 0; index < STC_COUNT(meshes); index++) {
        cr_expect_lt(worst_error_after(meshes[index]), tolerance, "with '%s'", meshes[index]);
        struct stat facts;
        cr_assert_eq(stat("run/checkpoints/step-12/frozen-00001.safetensors", &facts), 0);
        cr_expect_eq(facts.st_nlink, 2);
    }
    cr_expect_gt(worst_error_after("--lr 0.0505 --allow-change lr"), tolerance);
}

// --device where no GPU is to be had.
#include "cli/command.h"

COMMAND_SUITE(device);

Test(device, with_no_gpu_the_default_is_the_cpu_in_fp32_and_single_rows) {
    json_t *summary = stagecoach_json(TRAIN "--steps 1");
    cr_expect_str_eq(STRING_AT(summary, "options.device"), "cpu");
    cr_expect_str_eq(STRING_AT(summary, "options.precision"), "fp32");
    cr_expect_eq(NUMBER_AT(summary, "options.micro_batch_size"), 1);
}

Test(device, asking_for_a_gpu_gets_the_reason_that_devices_gives) {
    json_t *devices = stagecoach_json("devices");
    const char *reason = STRING_AT(devices, "why_no_gpu");
    cr_assert(reason && *reason && !json_array_size(value_at(devices, "gpus")));
    must_fail(stagecoach(TRAIN "--device cuda"), 2, reason);
    must_fail(stagecoach("generate --device cuda:0,1"), 2, "--device cuda:0,1: ");
}

Test(device, a_gpu_that_is_allotted_but_unusable_is_an_error_unless_the_cpu_is_asked_for) {
    setenv("CUDA_VISIBLE_DEVICES", "GPU-00000000", true); // no GPU has this UUID
    must_fail(stagecoach(TRAIN), 2, "CUDA_VISIBLE_DEVICES=GPU-00000000 gives this job a GPU");
    stagecoach_json(TRAIN "--steps 1 --device cpu");
    stagecoach_json("tokenize --text a");
    setenv("CUDA_VISIBLE_DEVICES", "-1", true);
    stagecoach_json(TRAIN "--steps 1");
}

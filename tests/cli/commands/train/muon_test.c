#include "cli/runs.h"

COMMAND_SUITE(muon);

#define MUON TRAIN "--optimizer muon --threads 1 "

Test(muon, the_loss_falls_and_a_run_resumes_at_another_layout) {
    json_t *summary =
        stagecoach_json(MUON "--steps 9 --lr 1e-2 --save-every 4 --exact --out whole");
    cr_expect_eq(NUMBER_AT(summary, "options.momentum"), 0.95);
    cr_expect_lt(NUMBER_AT(summary, "loss"),
                 NUMBER_AT(json_lines_in_file("whole/metrics.jsonl"), "0.loss") - 0.5);
    copy_as_killed("whole", "run", 4);
    outcome ended = stagecoach("train --resume --out run --optimizer adamw");
    cr_expect(ended.status == 2 && strstr(ended.err, "was muon and is now adamw"), "%s", ended.err);
    stagecoach_json("train --resume --out run --pp 2 --dp 2 --cp 2 --shard full");
    expect_same_run("run", "whole");
}

Test(muon, an_allowed_change_of_optimizer_brings_its_own_momentum) {
    stagecoach_json(TRAIN "--steps 1 --out run");
    json_t *summary = stagecoach_json(
        "train --resume --out run --steps 2 --optimizer muon --allow-change optimizer");
    cr_expect_eq(NUMBER_AT(summary, "options.momentum"), 0.95);
}

// The elements of the parameters that a run's first step gives to Muon.
static int64_t muon_elements(const char *options) {
    stagecoach_json(MUON "--steps 1 --overwrite --out run %s", options);
    json_t *manifest = json_load_file("run/checkpoints/step-1/manifest.json", 0, NULL);
    json_t *parameters = value_at(manifest, "parameters");
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *each = json_array_get(parameters, i);
        if (json_object_get(json_object_get(each, "states"), "momentum"))
            count += (int64_t)(NUMBER_AT(each, "shape.0") * NUMBER_AT(each, "shape.1"));
    }
    json_decref(manifest);
    return count;
}

// A block of GPT-2 has 12 C² weights in its matrices, whose rows and columns add up to 16 C.
Test(muon, takes_the_matrices_of_the_blocks_or_their_lora) {
    int64_t plain = muon_elements("");
    json_t *config = json_load_file("run/model/config.json", 0, NULL);
    int64_t width = (int64_t)NUMBER_AT(config, "n_embd");
    int64_t blocks = (int64_t)NUMBER_AT(config, "n_layer");
    json_decref(config);
    cr_expect_eq(plain, blocks * 12 * width * width);
    cr_expect_eq(muon_elements("--lora-rank 2"), blocks * 16 * width * 2);
}

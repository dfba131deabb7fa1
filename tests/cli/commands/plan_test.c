#include "cli/command.h"

#include <string.h>

COMMAND_SUITE(plan);

#define PLAN "plan --model config.json --batch-size 4 "

Test(plan, train_follows_it_and_allocates_what_it_said) {
    static const char *const layouts[] = {"", "--pp 3", "--pp 2 --dp 2 --balance memory",
                                          "--pp 2 --memory-limit 850K",
                                          "--pp 2 --val-data text.txt"};
    for (int index = 0; index < STC_COUNT(layouts); index++) {
        json_t *plan = stagecoach_json(PLAN "%s", layouts[index]);
        json_t *run = stagecoach_json(TRAIN "--steps 1 --out run --overwrite %s", layouts[index]);
        static const char *const keys[] = {"pp", "dp", "schedule", "balance", "recompute", "shard"};
        for (int key = 0; key < STC_COUNT(keys); key++)
            cr_expect(
                json_equal(value_at(plan, "%s", keys[key]), value_at(run, "layout.%s", keys[key])),
                "%s under '%s'", keys[key], layouts[index]);
        size_t ranks = json_array_size(value_at(run, "ranks")), layers = 0;
        for (size_t rank = 0; rank < ranks; rank++) {
            cr_expect_eq(NUMBER_AT(plan, "ranks.%zu.peak_bytes", rank),
                         NUMBER_AT(run, "ranks.%zu.peak_bytes", rank));
            layers += json_array_size(value_at(plan, "ranks.%zu.layers", rank));
        }
        cr_expect_eq(layers, 6 * NUMBER_AT(plan, "dp"));
        cr_expect_eq(NUMBER_AT(plan, "disk_bytes"),
                     (4 + 4 * 12) * NUMBER_AT(run, "model.parameters"));
        cr_expect(NUMBER_AT(plan, "step_seconds") > 0 && NUMBER_AT(plan, "bubble") < 1);
    }
}

Test(plan, weights_are_prepacked_only_for_many_short_micro_batches) {
    const char *line = "plan --model small --pp 1 --threads 1";
    json_t *many_short = stagecoach_json("%s --seq-len 32 --batch-size 16", line);
    json_t *few = stagecoach_json("%s --seq-len 32 --batch-size 2", line);
    json_t *many_long = stagecoach_json("%s --batch-size 64 --micro-batch-size 4", line);
    cr_expect_gt(NUMBER_AT(many_short, "ranks.0.pack_bytes"), 0);
    cr_expect_eq(NUMBER_AT(few, "ranks.0.pack_bytes"), 0);
    cr_expect_eq(NUMBER_AT(many_long, "ranks.0.pack_bytes"), 0);
}

Test(plan, programs_are_part_of_a_cpus_plan_and_lie_beside_a_gpus) {
    static const char *const parts[] = {"weight", "gradient",   "optimizer",
                                        "pack",   "activation", "workspace"};
    for (int on_gpu = 0; on_gpu < 2; on_gpu++) {
        const char *device = on_gpu ? "--gpu h100-80gb" : "--device cpu";
        json_t *plan = stagecoach_json(PLAN "%s", device);
        double programs = NUMBER_AT(plan, "ranks.0.program_bytes"), sum = on_gpu ? 0 : programs;
        for (int part = 0; part < STC_COUNT(parts); part++)
            sum += NUMBER_AT(plan, "ranks.0.%s_bytes", parts[part]);
        cr_expect(programs > 0 && sum == NUMBER_AT(plan, "ranks.0.planned_bytes"), "%s", device);
        cr_expect(strstr(stagecoach(PLAN "%s", device).out,
                         on_gpu ? "a rank, in host memory" : "a rank, which 'other' includes"));
    }
}

Test(plan, it_counts_the_batch_and_the_next) {
    double bytes[2];
    for (int large = 0; large < 2; large++)
        bytes[large] = NUMBER_AT(stagecoach_json("plan --model tiny --gpu h100-80gb --seq-len 64 "
                                                 "--batch-size %d --micro-batch-size %d",
                                                 64 << large, 64 << large),
                                 "ranks.0.program_bytes");
    cr_expect_geq(bytes[1] - bytes[0], 2 * 64 * 64 * 8);
}

Test(plan, it_counts_each_step_of_a_trace_as_train_does) {
    double bytes[3];
    for (int i = 0; i < STC_COUNT(bytes); i++)
        bytes[i] =
            NUMBER_AT(stagecoach_json(PLAN "--pp 1 --trace t.json --trace-steps 2:%d", 2 + i),
                      "ranks.0.planned_bytes");
    cr_expect(bytes[1] > bytes[0] && bytes[2] - bytes[1] == bytes[1] - bytes[0]);
    cr_expect(
        strstr(stagecoach(PLAN "--trace t.json").out, "for 3 steps, which 'program' includes"));
    json_t *run = stagecoach_json(TRAIN "--pp 1 --steps 4 --out run --trace t.json");
    cr_expect_eq(NUMBER_AT(run, "ranks.0.planned_bytes"), bytes[2]);
    outcome refused = stagecoach(TRAIN "--pp 1 --steps 100000 --out long --trace long.json "
                                       "--trace-steps 1:100000 --memory-limit 8M");
    cr_expect(strstr(refused.err, "it would fit with fewer --trace-steps"), "%s", refused.err);
    refused = stagecoach(
        PLAN "--pp 1 --batch-size 4096 --recompute never --trace long.json --memory-limit %.0f",
        NUMBER_AT(stagecoach_json(PLAN "--pp 1 --batch-size 4096 --recompute never"),
                  "ranks.0.planned_bytes"));
    cr_expect(strstr(refused.err, "no --trace"), "%s", refused.err);
}

Test(plan, a_trace_is_counted_only_up_to_the_last_step_of_the_epochs) {
    static const char line[] = "--data text.txt --batch-size 4 --pp 1 --epochs 0.5 --trace t.json "
                               "--trace-steps 1:1000000000";
    json_t *plan = stagecoach_json("plan --model config.json %s", line);
    json_t *run = stagecoach_json("train --model config.json %s --out run", line);
    cr_expect_eq(NUMBER_AT(plan, "ranks.0.planned_bytes"), NUMBER_AT(run, "ranks.0.planned_bytes"));
}

Test(plan, a_run_that_just_fits_with_its_held_out_batches_can_be_evaluated) {
    double alone = NUMBER_AT(stagecoach_json(PLAN "--pp 1"), "ranks.0.planned_bytes");
    double bytes = NUMBER_AT(stagecoach_json(PLAN "--pp 1 --data text.txt --val-data text.txt"),
                             "ranks.0.planned_bytes");
    json_t *run = stagecoach_json(
        TRAIN "--pp 1 --steps 1 --val-data text.txt --out run --memory-limit %.0f", bytes);
    cr_expect_eq(NUMBER_AT(run, "ranks.0.planned_bytes"), bytes);
    cr_expect_geq(bytes - alone, 16 * 4 * NUMBER_AT(run, "options.seq_len"));
}

Test(plan, its_layout_line_is_options_that_train_takes) {
    static const char *const layouts[] = {"--pp 2", "--dp 2 --shard hybrid --shard-size 2"};
    for (int index = 0; index < STC_COUNT(layouts); index++) {
        outcome shown = stagecoach(PLAN "%s", layouts[index]);
        const char *line = strstr(shown.out, "layout  ");
        cr_assert(line && strstr(shown.out, "simulated from shapes"), "%s", shown.out);
        line += strlen("layout  ");
        json_t *run = stagecoach_json(TRAIN "--steps 1 --out run --overwrite %.*s",
                                      (int)strcspn(line, "\n"), line);
        cr_expect(json_equal(value_at(stagecoach_json(PLAN "%s", layouts[index]), "balance"),
                             value_at(run, "layout.balance")));
    }
}

Test(plan, it_says_what_is_recomputed) {
    cr_expect(!strstr(stagecoach(PLAN "--pp 1").out, "\nrecompute"));
    cr_expect(strstr(stagecoach(PLAN "--pp 1 --recompute selective").out,
                     "\nrecompute each layer's cheapest ops\n"));
    cr_expect(json_is_true(
        value_at(stagecoach_json(PLAN "--recompute selective"), "recomputed.selective")));

    json_t *plan = stagecoach_json(PLAN "--pp 1 --recompute always");
    int in_backward = (int)NUMBER_AT(plan, "recomputed.stages.0.in_backward");
    cr_expect(in_backward > 0 && json_is_false(value_at(plan, "recomputed.selective")));
    cr_expect_eq(in_backward + NUMBER_AT(plan, "recomputed.stages.0.before_backward"), 6);
    char line[80];
    snprintf(line, sizeof line, "recompute stage 0: the first %d of 6 layers, %d at a time",
             in_backward, (int)NUMBER_AT(plan, "recomputed.stages.0.run_length"));
    cr_expect(strstr(stagecoach(PLAN "--pp 1 --recompute always").out, line));
}

Test(plan, a_profile_changes_no_bit) {
    stagecoach_json(TRAIN "--steps 2 --out reference");
    json_t *run = stagecoach_json(TRAIN "--steps 2 --balance profile --out run");
    cr_expect(same_weights("run", "reference"));
    cr_expect_str_eq(STRING_AT(run, "options.balance"), "profile");
    cr_expect_str_eq(STRING_AT(stagecoach_json(PLAN "--pp 2 --balance profile"), "simulated_from"),
                     "a profile");
}

Test(plan, a_described_cluster_needs_no_gpu_and_is_called_a_simulation) {
    outcome shown = stagecoach(PLAN "--gpu h100-80gb --gpus 2 --nodes 2 --network 1GB");
    cr_expect(strstr(shown.out, "a simulation of 2 nodes of 2 h100-80gb"), "%s", shown.out);
    json_t *plan = stagecoach_json(PLAN "--gpu h100-80gb --gpus 2 --nodes 2 --pp 2");
    cr_expect(NUMBER_AT(plan, "dp") == 2 && json_array_size(value_at(plan, "ranks")) == 4);
}

Test(plan, with_a_row_length_it_needs_no_data_that_it_can_read) {
    outcome shown = stagecoach(PLAN "--data elsewhere.txt --seq-len 8");
    cr_expect(shown.status == 0 && strstr(shown.err, "cannot read elsewhere.txt"), "%s", shown.err);
    cr_expect_str_eq(shown.out, stagecoach(PLAN "--seq-len 8").out);
    must_fail(stagecoach(PLAN "--data elsewhere.txt"), 2, "cannot read elsewhere.txt");
    must_fail(stagecoach(PLAN "--data elsewhere.txt --seq-len 17"), 2, "16 positions");
}

// Forward and backward each read the blocks' weights, in 4.5 bits or in 32, at 80% of 3,350 GB/s.
Test(plan, a_gpu_decodes_weights_at_the_speed_of_its_memory) {
    static const char line[] = "plan --model 8b.json --gpu h100-80gb --lora-rank 16 --batch-size 1 "
                               "--seq-len 256 --recompute never --quantize";
    put_text("8b.json", LLAMA_8B_CONFIG);
    double nf4 = NUMBER_AT(stagecoach_json("%s nf4", line), "step_seconds");
    double f32 = NUMBER_AT(stagecoach_json("%s none", line), "step_seconds");
    double saved = 2 * 6.98e9 * (32 - 4.5) / 8 / (0.8 * 3350e9);
    cr_expect_float_eq(f32 - nf4, saved, 0.05 * saved);
}

Test(plan, what_it_cannot_plan_is_refused_with_the_cause) {
    must_fail(stagecoach(PLAN "--gpus 8"), 2, "add one, as --gpu h100-80gb");
    must_fail(stagecoach(PLAN "--gpu h100"), 2, "'h100' is no known kind of GPU; there are ");
    must_fail(stagecoach(PLAN "--gpu h100-80gb --device cpu"), 2, "give one");
    must_fail(stagecoach(PLAN "--gpu h100-80gb --gpus 4 --pp 3"), 2, "does not divide");
    must_fail(stagecoach(PLAN "--gpu h100-80gb --balance profile"), 2, "needs the real device");
    must_fail(stagecoach(PLAN "--gpu h100-80gb --gpu-memory 9M"), 2,
              "too little. It would fit with");
    must_fail(stagecoach(TRAIN "--gpu h100-80gb"), 2, "--gpu");
}

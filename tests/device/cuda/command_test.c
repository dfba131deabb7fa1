// What the command does and says on one of the stand-ins' GPUs.
#include "cli/command.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALL                                                                                      \
    "\"vocab_size\": 259, \"max_position_embeddings\": 16, \"hidden_size\": 16, "                  \
    "\"intermediate_size\": 32, \"num_hidden_layers\": 1, \"num_attention_heads\": 2"

static void enter(void) {
    command_enter();
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("STANDIN_GPUS", "1", true);
    setenv("STANDIN_CUDNN", "1", true);
    put_text("gpt2.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 259, \"n_positions\": 16, "
                          "\"n_embd\": 16, \"n_head\": 2, \"n_layer\": 1}");
    put_text("llama.json", "{\"model_type\": \"llama\", " SMALL "}");
}

TestSuite(gpu_command, .init = enter, .fini = command_leave, .timeout = 300);

#define JOB "--model gpt2.json --seq-len 8 --batch-size 4 "
#define STEP "train " JOB "--data text.txt --steps 1 --out run --overwrite "

// A run and its plan must agree. `reason` is NULL for cuDNN.
static void expect_attention(const char *options, const char *reason) {
    cr_assert_eq(system("rm -rf run"), 0);
    outcome ran = stagecoach(STEP "%s", options), planned = stagecoach("plan " JOB "%s", options);
    const char *words = reason ? reason : "attention on cuDNN\n";
    cr_expect(ran.status == 0 && strstr(ran.err, words), "%s", ran.err);
    cr_expect(strstr(planned.out, words), "%s", planned.out);
    json_t *reports[] = {json_in_file("run/summary.json"),
                         stagecoach_json("plan " JOB "%s", options)};
    for (int i = 0; i < STC_COUNT(reports); i++) {
        const char *given = STRING_AT(reports[i], "attention_reason");
        cr_expect_str_eq(STRING_AT(reports[i], "attention"), reason ? "own" : "cudnn");
        cr_expect(reason ? given && strstr(given, reason) : !given);
    }
    cr_expect(NUMBER_AT(reports[0], "graphs") > 0 &&
              NUMBER_AT(reports[0], "graphs") == NUMBER_AT(reports[1], "graphs"));
}

Test(gpu_command, a_run_and_its_plan_say_which_attention_they_use_and_why) {
    setenv("STAGECOACH_CUDNN", "1", true);
    expect_attention("--dropout 0", NULL);
    expect_attention("", "cuDNN is not given dropout");
    unsetenv("STAGECOACH_CUDNN");
    expect_attention("--precision fp32", "cuDNN takes only bf16 and fp16");
    expect_attention("--model config.json --dropout 0", "a head size that is a multiple of 8");
    setenv("STAGECOACH_CUDNN", "0", true);
    expect_attention("--dropout 0", "STAGECOACH_CUDNN is 0");
    unsetenv("STAGECOACH_CUDNN");
    unsetenv("STANDIN_CUDNN");
    expect_attention("--dropout 0", "the cuDNN module cannot be loaded");
}

static int graphs_at_the_start(outcome ran) {
    const char *line = strstr(ran.err, "kernels ");
    cr_assert(ran.status == 0 && line, "%s", ran.err);
    return (int)strtol(line + strlen("kernels "), NULL, 10);
}

Test(gpu_command, the_check_of_the_last_update_is_planned_before_the_first_step) {
    int fresh = graphs_at_the_start(stagecoach(STEP));
    int replacing = graphs_at_the_start(stagecoach(STEP));
    cr_expect_gt(replacing, fresh);
    cr_expect_eq(NUMBER_AT(json_in_file("run/summary.json"), "graphs"), replacing);
}

Test(gpu_command, qlora_with_new_tokens_trains_as_on_the_cpu) {
    static const struct {
        const char *precision;
        double tolerance;
    } cases[] = {{"fp32", 1e-5}, {"bf16", 1e-3}};
    put_text("chats.jsonl", "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}, "
                            "{\"role\": \"assistant\", \"content\": \"b\"}]}\n");
    put_text("llama.json",
             "{\"model_type\": \"llama\", " SMALL ", \"max_position_embeddings\": 32, "
             "\"initializer_range\": 0.3}");
    const char *line =
        "train --model llama.json --data chats.jsonl --chat-template chatml --steps 3 "
        "--batch-size 2 --lora-rank 3 --lora-dropout 0.1 --quantize nf4 --lr 1e-2 "
        "--out run --overwrite";
    for (int i = 0; i < STC_COUNT(cases); i++) {
        stagecoach_json("%s --device cpu --precision %s", line, cases[i].precision);
        json_t *expected = json_lines_in_file("run/metrics.jsonl");
        cr_expect_lt(NUMBER_AT(expected, "2.loss"), 0.95 * NUMBER_AT(expected, "0.loss"));
        stagecoach_json("%s --device cuda --precision %s", line, cases[i].precision);
        double loss = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "2.loss");
        cr_expect(fabs(loss / NUMBER_AT(expected, "2.loss") - 1) < cases[i].tolerance, "%g", loss);
    }
}

Test(gpu_command, dpo_starts_at_its_reference_and_trains_as_on_the_cpu) {
    put_text("pairs.jsonl",
             "{\"prompt\": \"a\", \"chosen\": \"bcdefghijk\", \"rejected\": \"cbaba\"}\n"
             "{\"prompt\": \"dd\", \"chosen\": \"e\", \"rejected\": \"fg\"}\n");
    const char *line = "train --model gpt2.json --data pairs.jsonl --steps 2 --batch-size 2 "
                       "--micro-batch-size 1 --optimizer sgd --lr 0.3 --out run --overwrite";
    double expected =
        NUMBER_AT(stagecoach_json("%s --device cpu --precision fp32", line), "metrics.margin");
    cr_assert_gt(expected, 0.01);
    for (int narrow = 0; narrow < 2; narrow++) {
        stagecoach_json("%s --device cuda --precision %s", line, narrow ? "bf16" : "fp32");
        json_t *lines = json_lines_in_file("run/metrics.jsonl");
        cr_expect(NUMBER_AT(lines, "0.margin") == 0 && NUMBER_AT(lines, "1.accuracy") == 1);
        cr_expect_float_eq(NUMBER_AT(lines, "1.margin") / expected, 1, narrow ? 2e-2 : 1e-4);
    }
}

static void give_the_gpu(int bytes) {
    char text[16];
    snprintf(text, sizeof text, "%d", bytes);
    setenv("STANDIN_MEMORY", text, true);
}

Test(gpu_command, a_run_that_fills_its_gpu_resumes_without_that_check) {
    int too_few = 1 << 20, enough = 1 << 27;
    while (enough - too_few > 1 << 17) {
        int middle = (too_few + enough) / 2;
        give_the_gpu(middle);
        *(stagecoach("plan " JOB "--device cuda").status ? &too_few : &enough) = middle;
    }
    give_the_gpu(enough);
    int fresh = graphs_at_the_start(stagecoach(STEP));
    cr_expect_eq(graphs_at_the_start(stagecoach("train --resume --steps 2 --out run")), fresh);
    must_fail(stagecoach("train --resume --steps 5 --lr 3 --allow-change lr --out run"), 1,
              "the run has diverged");
}

Test(gpu_command, a_run_says_what_only_one_of_its_ranks_found_out) {
    setenv("STANDIN_GPUS", "2", true);
    put_text("faulty",
             "[ $STAGECOACH_RANK = 1 ] && export STANDIN_FAIL=build_plans:2; exec \"$@\"\n");
    json_t *summary =
        stagecoach_json("launch -n 2 sh faulty stagecoach " STEP "--dp 2 --dropout 0");
    cr_expect_str_eq(STRING_AT(summary, "attention"), "own");
    cr_expect(
        strstr(STRING_AT(summary, "attention_reason"), "rank 1: cuDNN has no plan: build_plans"));
}

// 6 for each weight of a matmul and 12 * width * length for attention, as in the PaLM paper.
static double flops_of_a_step(void) {
    const double width = 16, length = 8, weights = 12 * width * width + 259 * width;
    return 4 * length * (6 * weights + 12 * width * length);
}

static void expect_mfu(const char *name, const char *options, double peak) {
    setenv("STANDIN_NAME", name, true);
    outcome ran = stagecoach(STEP "%s", options);
    cr_assert_eq(ran.status, 0, "%s", ran.err);
    json_t *summary = json_in_file("run/summary.json");
    json_t *line = json_array_get(json_lines_in_file("run/metrics.jsonl"), 0);
    cr_expect_eq(strstr(ran.err, "MFU") != NULL, peak > 0, "%s: %s", name, ran.err);
    if (peak == 0) {
        cr_expect(json_is_null(value_at(summary, "mfu")) && !json_object_get(line, "mfu"), "%s",
                  name);
        return;
    }
    double expected = flops_of_a_step() / NUMBER_AT(line, "seconds") / peak;
    cr_expect_lt(fabs(NUMBER_AT(line, "mfu") / expected - 1), 1e-9, "%s %s", name, options);
    cr_expect_lt(fabs(NUMBER_AT(summary, "mfu") / expected - 1), 1e-9, "%s %s", name, options);
}

Test(gpu_command, mfu_is_given_where_the_peak_is_known) {
    expect_mfu("NVIDIA H100 80GB HBM3", "", 989e12);
    expect_mfu("NVIDIA H100 PCIe", "--pp 2 --recompute always --micro-batch-size 3", 756e12);
    expect_mfu("NVIDIA A100-SXM4-40GB", "--precision fp32", 19.5e12);
    expect_mfu("NVIDIA RTX A1000", "", 0);
    expect_mfu("NVIDIA A100-SXM4-40GB MIG 3g.20gb", "", 0);
    expect_mfu("NVIDIA H200", "--device cpu", 0);
    setenv("STANDIN_GPUS", "2", true);
    expect_mfu("NVIDIA H200", "--dp 2", 2 * 989e12);
}

Test(gpu_command, a_resumed_runs_mfu_covers_all_of_its_steps_even_if_it_takes_none) {
    setenv("STANDIN_NAME", "NVIDIA H200", true);
    stagecoach_json(STEP "--lr-schedule constant");
    for (int start = 0; start < 2; start++) {
        json_t *summary = stagecoach_json("train --resume --out run --steps 2");
        double expected = 2 * flops_of_a_step() / NUMBER_AT(summary, "seconds") / 989e12;
        cr_expect_lt(fabs(NUMBER_AT(summary, "mfu") / expected - 1), 1e-9, "start %d", start);
    }
}

// Their vocabulary is padded on the GPU, and GPT-2's dropout keeps it from cuDNN.
Test(gpu_command, gpt2_and_llama_learn_as_on_the_cpu) {
    static const char *const models[] = {"gpt2.json", "llama.json"};
    static const char options[] = STEP "--steps 4 --lr 0.01 --precision bf16 --micro-batch-size 2 "
                                       "--val-data short.txt --eval-every 2";
    put_text("short.txt", "the quick brown fox");
    for (int i = 0; i < STC_COUNT(models); i++) {
        json_t *on_cpu = stagecoach_json("%s --model %s --device cpu", options, models[i]);
        json_t *on_gpu = stagecoach_json("%s --model %s", options, models[i]);
        double halfway = NUMBER_AT(json_lines_in_file("run/metrics.jsonl"), "1.val_loss");
        cr_expect_str_eq(STRING_AT(on_gpu, "attention"), i == 0 ? "own" : "cudnn");
        cr_expect_lt(NUMBER_AT(on_gpu, "val_loss"), halfway);
        cr_expect_lt(fabs(NUMBER_AT(on_gpu, "val_loss") - NUMBER_AT(on_cpu, "val_loss")), 0.01);
    }
}

Test(gpu_command, the_padding_is_in_no_saved_step_and_changes_no_bit_across_layouts) {
    static const char options[] = STEP "--exact --micro-batch-size 1 --lr-schedule constant";
    stagecoach_json("%s --steps 3 --out whole", options);
    stagecoach_json("%s --steps 2 --pp 2 --dp 2 --shard full --offload parameters", options);
    stagecoach_json("train --resume --out run --steps 3 --pp 1 --dp 1");
    cr_expect(same_weights("run", "whole"));
    stagecoach_json("train --resume --out run --steps 4 --device cpu");
}

// The default --micro-batch-size, on described GPUs. tests/collectives/nccl/command_test.c trains
// with it.
#include "cli/command.h"

#include <string.h>

static void enter(void) {
    command_enter();
    put_text("llama-8b.json", LLAMA_8B_CONFIG);
    put_text("wide.json",
             "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 4096, "
             "\"intermediate_size\": 14336, \"num_hidden_layers\": 4, \"num_attention_heads\": 32, "
             "\"max_position_embeddings\": 16384}");
}

TestSuite(micro_batch, .init = enter, .fini = command_leave);

#define WIDE "plan --gpu h100-80gb --model wide.json --seq-len 512 "
#define NARROW "plan --gpu h100-80gb --model config.json "

static int rows_of(const char *plan, const char *options) {
    return (int)NUMBER_AT(stagecoach_json("%s%s", plan, options), "micro_batch_size");
}

static const char *warnings_of(const char *plan, const char *options) {
    outcome ended = stagecoach("%s%s", plan, options);
    cr_assert_eq(ended.status, 0, "%s", ended.err);
    return ended.err;
}

Test(micro_batch, llama_8b_on_eight_h100s_at_512_tokens_has_a_bubble_under_a_fifth) {
    static const char job[] = "plan --model llama-8b.json --gpu h100-80gb --gpus 8 --seq-len 512 ";
    cr_expect_lt(NUMBER_AT(stagecoach_json("%s", job), "bubble"), 0.2);
    cr_expect_gt(NUMBER_AT(stagecoach_json("%s--micro-batch-size 16 --pp 8", job), "bubble"), 0.8);
}

Test(micro_batch, one_gpu_gets_equal_parts_of_up_to_8192_tokens) {
    cr_expect_eq(rows_of(WIDE, "--batch-size 16"), 16);
    cr_expect_eq(rows_of(WIDE, "--batch-size 20"), 10);
    cr_expect_eq(rows_of(WIDE, "--batch-size 2 --seq-len 16384"), 1);
}

Test(micro_batch, several_get_two_each_and_no_more_tokens_than_one_would) {
    cr_expect_eq(rows_of(WIDE, "--batch-size 32 --gpus 2"), 8);
    cr_expect_eq(rows_of(WIDE, "--batch-size 32 --gpus 4"), 4);
    cr_expect_eq(rows_of(WIDE, "--batch-size 32 --gpus 4 --nodes 2"), 2);
    cr_expect_eq(rows_of(WIDE, "--batch-size 256 --gpus 2"), 16);
}

Test(micro_batch, they_get_one_each_where_two_would_be_too_little_work) {
    cr_expect_eq(rows_of(NARROW, "--batch-size 32 --gpus 4"), 8);
}

// Parts of 16 rows would give one GPU three, and the other two.
Test(micro_batch, no_gpu_gets_much_more_than_its_share) {
    cr_expect_eq(rows_of(WIDE, "--batch-size 80 --gpus 2"), 14);
}

Test(micro_batch, the_layout_has_no_say) {
    put_text("own.csv", "0F0,0F1,0B0,0B1\n");
    static const char *const layouts[] = {
        "--pp 1",
        "--pp 2 --schedule zbv",
        "--pp 4 --schedule gpipe",
        "--pp 4 --schedule interleaved",
        "--dp 2 --shard full --recompute always",
        "--schedule own.csv",
    };
    for (int index = 0; index < STC_COUNT(layouts); index++)
        cr_expect_eq(rows_of(WIDE "--batch-size 32 --gpus 4 ", layouts[index]), 4, "%s",
                     layouts[index]);
    put_text("own.csv", "0F0,0B0\n");
    must_fail(stagecoach(WIDE "--batch-size 32 --gpus 4 --schedule own.csv"), 2,
              "or --micro-batch-size 8");
}

Test(micro_batch, nor_has_the_count_of_gpus_under_exact) {
    static const char *const clusters[] = {"--gpus 1", "--gpus 3", "--gpus 8",
                                           "--gpus 8 --nodes 2"};
    for (int index = 0; index < STC_COUNT(clusters); index++)
        cr_expect_eq(rows_of(WIDE "--batch-size 64 --exact ", clusters[index]), 4, "%s",
                     clusters[index]);
}

Test(micro_batch, a_batch_too_small_for_the_gpus_gets_advice_that_ends_the_warning) {
    static const struct {
        const char *machine, *batch, *cause, *larger_batch, *other_way;
    } cases[] = {
        {WIDE "--gpus 8 --dp 8 ", "--batch-size 3",
         "too small for 8 GPUs, which stand idle for part of each step: it makes 3 micro-batches",
         "--batch-size 8 --micro-batch-size 1", NULL},
        {WIDE "--gpus 4 --dp 4 --batch-size 16 ", "--micro-batch-size 16",
         "1 micro-batch of 16 rows", "--batch-size 64 --micro-batch-size 16",
         "--micro-batch-size 4"},
        {NARROW "--gpus 4 --pp 4 --schedule 1f1b --batch-size 16 ", "", "4 micro-batches of 4 rows",
         "--batch-size 64 --micro-batch-size 4", NULL}, // smaller ones would be slower
        {"plan --gpu h100-80gb --model llama-8b.json --seq-len 512 --gpus 8 --pp 8 --schedule 1f1b "
         "--batch-size 256 ",
         "", "16 micro-batches of 16 rows", "--batch-size 512 --micro-batch-size 16",
         "--micro-batch-size 8"},
    };
    for (int index = 0; index < STC_COUNT(cases); index++) {
        const char *machine = cases[index].machine, *other_way = cases[index].other_way;
        const char *warning = warnings_of(machine, cases[index].batch);
        cr_expect(strstr(warning, cases[index].cause) &&
                      strstr(warning, cases[index].larger_batch) &&
                      strstr(warning, other_way ? other_way : "use fewer GPUs"),
                  "case %d: %s", index, warning);
        cr_expect_str_empty(warnings_of(machine, cases[index].larger_batch));
        if (other_way)
            cr_expect_str_empty(warnings_of(machine, other_way));
    }
}

Test(micro_batch, ranks_that_share_a_gpu_or_the_cpu_get_no_warning) {
    cr_expect_str_empty(warnings_of(WIDE, "--batch-size 1 --pp 4"));
    cr_expect_str_empty(warnings_of("plan --model config.json ", "--batch-size 1 --pp 4"));
}

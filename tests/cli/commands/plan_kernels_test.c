// What a plan for described GPUs says of their attention and their CUDA graphs.
#include "cli/command.h"

#include <string.h>

static void enter(void) {
    command_enter();
    put_text("llama-8b.json", LLAMA_8B_CONFIG);
    put_text("gpt2.json", "{\"model_type\": \"gpt2\"}");
}

TestSuite(plan_kernels, .init = enter, .fini = command_leave);

#define GPT2 "plan --model gpt2.json --seq-len 1024 --micro-batch-size 16 --gpu h100-80gb "
#define LLAMA "plan --model llama-8b.json --gpu h100-80gb --gpus 8 "

Test(plan_kernels, the_count_of_graphs_is_small_and_the_same_for_16_and_128_micro_batches) {
    static const char *const layouts[] = {"", "--gpus 4 --pp 4", "--gpus 4 --pp 4 --schedule 1f1b"};
    for (int i = 0; i < STC_COUNT(layouts); i++) {
        double few = NUMBER_AT(stagecoach_json(GPT2 "--batch-size 256 %s", layouts[i]), "graphs");
        double many = NUMBER_AT(stagecoach_json(GPT2 "--batch-size 2048 %s", layouts[i]), "graphs");
        cr_expect(few > 0 && few < 400 && many == few, "%s: %g and %g", layouts[i], few, many);
    }
}

Test(plan_kernels, long_rows_are_on_cudnn_and_its_workspace_is_counted) {
    json_t *plan = stagecoach_json(LLAMA "--seq-len 8192");
    cr_expect_str_eq(STRING_AT(plan, "attention"), "cudnn");
    cr_expect_gt(NUMBER_AT(plan, "ranks.1.workspace_bytes"), 4 * 2.0 * 8192 * 8192);
    cr_expect(NUMBER_AT(plan, "ranks.1.graph_bytes") > 0 &&
              NUMBER_AT(plan, "ranks.1.kernel_bytes") == 1 << 30);
    cr_expect(strstr(stagecoach(GPT2 "--dropout 0").out, "attention on cuDNN\n"));
}

Test(plan_kernels, what_keeps_attention_off_cudnn_is_named) {
    static const char *const cases[][2] = {
        {GPT2 "--precision fp32", "only bf16 and fp16"},
        {GPT2, "cuDNN is not given dropout"},
        {"plan --model config.json", "needs a GPU"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++) {
        json_t *plan = stagecoach_json("%s", cases[i][0]);
        cr_expect_str_eq(STRING_AT(plan, "attention"), "own");
        cr_expect(strstr(STRING_AT(plan, "attention_reason"), cases[i][1]), "case %d", i);
    }
}

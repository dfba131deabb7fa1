// T5 on the stand-ins: its bias keeps self-attention on our kernels, and cross-attention may go to
// cuDNN.
#include "train/gpu/run.h"

#include "models/small_t5.h"

#include <math.h>

SCRATCH_SUITE(gpu_t5);

#define SHAPE "\"d_kv\": 8, \"num_heads\": 2, \"num_decoder_layers\": 1, "

static stc_trainer *after_backward(const char *changes, stc_trainer_options options,
                                   double *out_loss) {
    stc_language_model lm;
    EXPECT_OK(open_t5(changes, NULL, &lm));
    stc_batch batch = sourced_batch(3, (int32_t[]){9, 3, 5}, 9, (int32_t[]){4, 16, 7}, 16);
    options.micro_batch_rows = 2;
    options.row_lengths = STC_LENGTHS;
    stc_trainer *trainer = small_trainer(&lm, batch, options);
    stc_result result;
    EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
    stc_language_model_close(&lm);
    *out_loss = result.loss;
    return trainer;
}

static void expect_as_on_the_cpu(const char *changes, stc_trainer_options options, double limit) {
    double losses[2];
    stc_trainer *cpu =
        after_backward(changes, (stc_trainer_options){.precision = options.precision}, &losses[0]);
    options.device = STC_CUDA;
    stc_trainer *gpu = after_backward(changes, options, &losses[1]);
    cr_expect_lt(fabs(losses[1] / losses[0] - 1), limit / 4);
    cr_expect_lt(distance_of_gradients(gpu, cpu), limit);
    stc_trainer_destroy(cpu);
    stc_trainer_destroy(gpu);
}

Test(gpu_t5, with_dropout_and_tp_it_agrees_with_the_cpu) {
    expect_as_on_the_cpu(SHAPE AS_FLAN, (stc_trainer_options){.ranks = 2, .tensor_parallel = 2},
                         1e-5);
}

Test(gpu_t5, in_bf16_with_cudnn_it_agrees_with_the_cpu) {
    standin_reset((standin_options){.cudnn = true});
    expect_as_on_the_cpu(SHAPE AS_FLAN ", \"dropout_rate\": 0",
                         (stc_trainer_options){.precision.parameters = STC_BF16}, 0x1p-6);
}

static stc_tensor generated_logits(stc_device_kind device) {
    stc_language_model lm;
    stc_generation *generation = NULL;
    stc_language_model_options sizes = {
        .cache_rows = 1, .cache_positions = 8, .cache_source_positions = 6};
    EXPECT_OK(open_t5(SHAPE AS_FLAN, &sizes, &lm));
    EXPECT_OK(stc_generation_create(&lm, 1, &generation));
    stc_trainer *trainer =
        small_trainer(&lm, stc_generation_example(generation),
                      (stc_trainer_options){STC_PREDICT, .device = device, .ranks = 2});
    static const int32_t ids[] = {5, 1, 9, 2, 7};
    EXPECT_OK(stc_generation_start(generation, trainer));
    EXPECT_OK(stc_generation_encode(generation, &(stc_token_run){ids, 5}));
    EXPECT_OK(stc_generation_feed(generation, &(stc_token_run){ids, 3}));
    EXPECT_OK(stc_generation_feed(generation, &(stc_token_run){ids + 3, 1}));
    stc_tensor logits = lasting_copy(
        &(stc_tensor){STC_TYPE(STC_F32, SMALL_VOCABULARY), stc_generation_logits(generation, 0)});
    stc_generation_destroy(generation);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&lm);
    return logits;
}

Test(gpu_t5, generation_agrees_with_the_cpu) {
    stc_tensor gpu = generated_logits(STC_CUDA), cpu = generated_logits(STC_CPU);
    expect_close(&gpu, &cpu, 1e-5, "the logits");
}

// The built-in families in bf16, where a GPU pads their vocabulary and gives cuDNN their attention.
#include "train/gpu/run.h"

#include "models/small.h"

#include <math.h>

SCRATCH_SUITE(gpu_families);

#define SHAPE                                                                                      \
    "\"hidden_size\": 32, \"n_embd\": 32, \"num_hidden_layers\": 1, \"n_layer\": 1, "              \
    "\"head_dim\": 16, "

static const int32_t lengths[] = {16, 3, 9, 16};

static stc_trainer *after_backward(const char *family, const char *changes,
                                   stc_trainer_options options, double *out_loss) {
    stc_language_model model;
    EXPECT_OK(open_small(family, changes, NULL, &model));
    stc_batch batch = ragged_batch(STC_COUNT(lengths), lengths, 16);
    options.precision.parameters = STC_BF16;
    options.micro_batch_rows = 2;
    stc_trainer *trainer = small_trainer(&model, batch, options);
    stc_result result;
    EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
    stc_language_model_close(&model);
    *out_loss = result.loss;
    return trainer;
}

static void expect_each_as_on_the_cpu(const char *changes, bool on_cudnn) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        standin_reset((standin_options){.cudnn = true});
        double losses[2];
        stc_trainer *cpu =
            after_backward(families[family], changes, (stc_trainer_options){0}, &losses[0]);
        stc_trainer_options options = {
            .device = STC_CUDA, .replicas = 1 + family % 2, .sharding.strategy = STC_SHARD_FULL};
        stc_trainer *gpu = after_backward(families[family], changes, options, &losses[1]);
        cr_expect_str_eq(stc_trainer_layout(gpu).attention, on_cudnn ? "cudnn" : "own", "%s",
                         families[family]);
        int64_t fused = standin_count().fused_attentions;
        cr_expect(on_cudnn ? fused >= 2 : fused == 0, "%s", families[family]);
        cr_expect_lt(fabs(losses[1] / losses[0] - 1), 0x1p-8, "%s", families[family]);
        cr_expect_lt(distance_of_gradients(gpu, cpu), 0x1p-6, "%s", families[family]);
        stc_trainer_destroy(cpu);
        stc_trainer_destroy(gpu);
    }
}

Test(gpu_families, with_lengths_each_is_on_cudnn_and_agrees_with_the_cpu) {
    expect_each_as_on_the_cpu(SHAPE "\"vocab_size\": 37", true);
}

Test(gpu_families, with_dropout_too_each_is_on_our_kernels_and_agrees_with_the_cpu) {
    expect_each_as_on_the_cpu(SHAPE "\"vocab_size\": 37, " WITH_DROPOUT, false);
}

// The short micro-batch keeps its logits, and the long one has more than can be kept, and few
// targets.
Test(gpu_families, a_head_that_works_in_chunks_agrees_with_the_cpu) {
    stc_language_model model;
    EXPECT_OK(open_small("llama",
                         "\"vocab_size\": 16400, \"num_hidden_layers\": 1, \"hidden_size\": 2, "
                         "\"max_position_embeddings\": 520",
                         NULL, &model));
    stc_batch batch = ragged_batch(2, (int32_t[]){3, 520}, 520);
    int32_t *targets = (int32_t *)batch.tensors[1].data;
    for (int i = 525; i < 1038; i++)
        targets[i] = STC_IGNORE;
    stc_trainer *trainers[2];
    stc_result results[2];
    for (int gpu = 0; gpu < 2; gpu++) {
        stc_trainer_options options = {
            .device = gpu ? STC_CUDA : STC_CPU, .micro_batch_rows = 1, .row_lengths = STC_LENGTHS};
        trainers[gpu] = small_trainer(&model, batch, options);
        EXPECT_OK(stc_trainer_backward(trainers[gpu], batch, &results[gpu]));
    }
    cr_expect_gt(stc_trainer_memory(trainers[1], 0).workspace_bytes, 520L * 16400 * 4);
    cr_expect_lt(fabs(results[1].loss / results[0].loss - 1), 1e-6);
    cr_expect_lt(distance_of_gradients(trainers[1], trainers[0]), 1e-4);
    stc_trainer_destroy(trainers[0]);
    stc_trainer_destroy(trainers[1]);
    stc_language_model_close(&model);
}

enum { SPARSE_MICRO_BATCHES = 3, SPARSE_POSITIONS = 16, SPARSE_ROWS = 40, SPARSE_CLASSES = 1024 };

// Of each micro-batch's 640 tokens, so many have a target.
static stc_batch sparse_batch(const int scored[SPARSE_MICRO_BATCHES]) {
    enum { TOKENS = SPARSE_ROWS * SPARSE_POSITIONS };
    int32_t full[SPARSE_MICRO_BATCHES * SPARSE_ROWS];
    for (int row = 0; row < STC_COUNT(full); row++)
        full[row] = SPARSE_POSITIONS;
    stc_batch batch = ragged_batch(STC_COUNT(full), full, SPARSE_POSITIONS);
    int32_t *targets = (int32_t *)batch.tensors[1].data;
    for (int at = 0; at < SPARSE_MICRO_BATCHES * TOKENS; at++)
        targets[at] = at * 7 % TOKENS < scored[at / TOKENS] ? at % SPARSE_CLASSES : STC_IGNORE;
    return batch;
}

// It is prepared for a batch in which every token has a target.
static stc_trainer *sparse_trainer(stc_trainer_options options) {
    stc_language_model model;
    EXPECT_OK(open_small("llama",
                         "\"vocab_size\": 1024, \"num_hidden_layers\": 1, \"hidden_size\": 2", NULL,
                         &model));
    options.micro_batch_rows = SPARSE_ROWS;
    stc_trainer *trainer = small_trainer(&model, sparse_batch((int[]){640, 640, 640}), options);
    stc_language_model_close(&model);
    return trainer;
}

Test(gpu_families, tokens_with_no_target_are_left_out_of_the_heads_matmuls) {
    stc_trainer *trainer = sparse_trainer((stc_trainer_options){.device = STC_CUDA, .ranks = 1});
    int64_t multiply_adds[2];
    for (int sparse = 0; sparse < 2; sparse++) {
        standin_counts before = standin_count();
        stc_batch batch = sparse_batch(sparse ? (int[]){257, 0, 9} : (int[]){640, 385, 640});
        EXPECT_OK(stc_trainer_step(trainer, batch, NULL));
        multiply_adds[sparse] = standin_count().multiply_adds - before.multiply_adds;
        cr_expect_eq(standin_count().kernel_loads, before.kernel_loads);
        cr_expect_eq(standin_count().captures, before.captures);
    }
    int64_t left_out = (640 - 512) + 640 + (640 - 256);
    cr_expect_eq(multiply_adds[0] - multiply_adds[1], left_out * 3 * SPARSE_CLASSES * 2);
    stc_trainer_destroy(trainer);
}

Test(gpu_families, leaving_tokens_out_agrees_with_the_cpu_and_no_layout_changes_a_bit) {
    const stc_trainer_options layouts[] = {
        {.device = STC_CPU},
        {.device = STC_CUDA, .ranks = 1},
        {.device = STC_CUDA,
         .ranks = 2,
         .scheduler = stc_scheduler_find("zb1p"),
         .recompute = STC_RECOMPUTE_ALWAYS},
    };
    stc_trainer *trainers[STC_COUNT(layouts)];
    stc_result results[STC_COUNT(layouts)];
    for (int i = 0; i < STC_COUNT(layouts); i++) {
        trainers[i] = sparse_trainer(layouts[i]);
        EXPECT_OK(stc_trainer_backward(trainers[i], sparse_batch((int[]){9, 400, 0}), &results[i]));
    }
    cr_expect_lt(fabs(results[1].loss / results[0].loss - 1), 1e-6);
    cr_expect_lt(distance_of_gradients(trainers[1], trainers[0]), 1e-4);
    cr_expect_eq(results[2].loss, results[1].loss);
    cr_expect_eq(distance_of_gradients(trainers[2], trainers[1]), 0);
    for (int i = 0; i < STC_COUNT(layouts); i++)
        stc_trainer_destroy(trainers[i]);
}

Test(gpu_families, a_frozen_head_with_padding_gives_the_bits_of_the_same_values_in_f32) {
    stc_batch batch = ragged_batch(STC_COUNT(lengths), lengths, 16);
    for (stc_storage_format format = 0; stc_storage_format_name(format); format++) {
        stc_trainer *trainers[2];
        stc_result results[2];
        for (int plain = 0; plain < 2; plain++) {
            stc_language_model model;
            stc_language_model_options how = {.freeze = (const char *[]){"wte.*"},
                                              .freeze_count = !plain};
            EXPECT_OK(open_small("gpt2", SHAPE "\"vocab_size\": 37", &how, &model));
            stc_parameter table = stc_model_find_parameter(model.model, "transformer.wte.weight");
            stc_model_set_storage(model.model, table, plain ? STC_STORAGE_DECLARED : format);
            trainers[plain] = small_trainer(
                &model, batch,
                (stc_trainer_options){.device = STC_CUDA, .precision.parameters = STC_BF16});
            stc_tensor values = trainer_weights(trainers[0], 0);
            EXPECT_OK(stc_trainer_write(trainers[plain], STC_WEIGHTS, table, 0,
                                        stc_type_elements(values.type), values.data));
            EXPECT_OK(stc_trainer_backward(trainers[plain], batch, &results[plain]));
            stc_language_model_close(&model);
        }
        cr_expect_eq(results[0].loss, results[1].loss, "%s", stc_storage_format_name(format));
        stc_tensor gradients[] = {trainer_gradient(trainers[0], 1),
                                  trainer_gradient(trainers[1], 1)};
        expect_close(&gradients[0], &gradients[1], 0, "the positions' gradient");
        stc_trainer_destroy(trainers[0]);
        stc_trainer_destroy(trainers[1]);
    }
}

static int64_t workspace_for(const char *changes) {
    double loss = 0;
    stc_trainer *trainer =
        after_backward("gpt2", changes, (stc_trainer_options){.device = STC_CUDA}, &loss);
    int64_t bytes = stc_trainer_memory(trainer, 0).workspace_bytes;
    stc_trainer_destroy(trainer);
    return bytes;
}

// The head's matmul takes cuBLASLt's whole workspace, so any copy would add to the most.
Test(gpu_families, an_odd_vocabulary_needs_no_padded_copies) {
    cr_assert_eq(workspace_for(SHAPE "\"vocab_size\": 4097"),
                 workspace_for(SHAPE "\"vocab_size\": 4160"));
}

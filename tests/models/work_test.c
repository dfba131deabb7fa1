// What each family compiles to: which kernels run, and what frozen parameters leave out.
#include "models/small.h"

#include "device/cpu/cpu.h"
#include "model/compiled_model.h"

SCRATCH_SUITE(work);

enum { ROWS = 2, TOKENS = 40 };

static stc_batch training_batch(void) {
    return ragged_batch(ROWS, (int32_t[]){TOKENS, 3}, TOKENS);
}

static stc_compiled_model *record(const stc_language_model *model, stc_mode mode, stc_batch batch,
                                  stc_dtype precision) {
    stc_compiled_model_options options = {.partitioning = STC_UNPARTITIONED,
                                          .model = model->model,
                                          .backend = &stc_cpu_backend,
                                          .precision.parameters = precision};
    stc_compiled_model *compiled = NULL;
    EXPECT_OK(stc_model_compile(&options, &(stc_compiled_model_key){mode, 0, batch, .rows = ROWS},
                                &compiled));
    return compiled;
}

// A reference kernel may copy or fill rows, or make a few indices and keys.
static void expect_fast_kernels(stc_compiled_model *compiled) {
    for (int layer = 0; layer < compiled->signature.layer_count; layer++) {
        const stc_executable *executable = &compiled->executables[layer];
        cr_assert_gt(executable->start[STC_PHASE_COUNT], 0);
        for (int at = 0; at < executable->start[STC_PHASE_COUNT]; at++) {
            const stc_step *step = &executable->steps[at];
            const char *op = step->node->op->name;
            if (stc_cpu_is_vectorized(&step->choice) || strcmp(op, "store_rows") == 0 ||
                strcmp(op, "slice") == 0 || strcmp(op, "fill") == 0)
                continue;
            stc_type result = stc_value_type(executable->graph, step->result);
            cr_expect(!stc_dtype_is_real(result.dtype) && result.axes <= 1,
                      "layer %d makes %s with the reference kernel of %s", layer,
                      stc_type_describe(result).text, op);
        }
    }
    stc_compiled_model_destroy(compiled);
}

Test(work, all_arithmetic_of_training_and_of_generation_runs_on_vector_kernels) {
    for (int index = 0; index < 2 * FAMILY_COUNT; index++) {
        stc_dtype precision = index % 2 ? STC_BF16 : STC_F32;
        stc_language_model model;
        EXPECT_OK(open_small(families[index / 2], WITH_DROPOUT,
                             &(stc_language_model_options){.cache_rows = ROWS}, &model));
        expect_fast_kernels(record(&model, STC_TRAIN, training_batch(), precision));
        if (!model.masked) {
            stc_generation *generation = NULL;
            EXPECT_OK(stc_generation_create(&model, ROWS, &generation));
            expect_fast_kernels(
                record(&model, STC_PREDICT, stc_generation_example(generation), precision));
            stc_generation_destroy(generation);
        }
        stc_language_model_close(&model);
    }
}

static int kernels_in(const stc_executable *executable, stc_phase phase) {
    return executable->start[phase + 1] - executable->start[phase];
}

static int64_t saved_bytes(const stc_executable *executable) {
    return executable->arguments[STC_BLOCK_SAVED_FOR_INPUT].bytes +
           executable->arguments[STC_BLOCK_SAVED_FOR_WEIGHT].bytes +
           executable->arguments[STC_BLOCK_LEFT_FOR_WEIGHT].bytes;
}

static void freeze_layer(stc_model *model, const stc_layer_signature *layer) {
    for (int i = 0; i < layer->arguments.count; i++)
        if (layer->arguments.items[i].role == STC_ROLE_WEIGHT)
            stc_model_freeze(model, (stc_parameter){layer->arguments.items[i].index});
}

// Only the second block's attention trains.
Test(work, frozen_layers_before_a_trained_one_have_no_backward_and_later_ones_no_weight_gradient) {
    enum { TRAINED = 3 };
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], "", NULL, &model));
        stc_compiled_model *whole = record(&model, STC_TRAIN, training_batch(), STC_F32);
        for (int layer = 0; layer < whole->signature.layer_count; layer++)
            if (layer != TRAINED)
                freeze_layer(model.model, &whole->signature.layers[layer]);
        stc_compiled_model *frozen = record(&model, STC_TRAIN, training_batch(), STC_F32);

        for (int layer = 0; layer < whole->signature.layer_count; layer++) {
            const stc_executable *before = &whole->executables[layer],
                                 *after = &frozen->executables[layer];
            cr_assert_gt(kernels_in(before, STC_PHASE_WEIGHT), 0);
            cr_assert_eq(kernels_in(after, STC_PHASE_INPUT),
                         layer > TRAINED ? kernels_in(before, STC_PHASE_INPUT) : 0, "%s, layer %d",
                         model.family, layer);
            cr_assert_eq(kernels_in(after, STC_PHASE_WEIGHT) > 0, layer == TRAINED);
            if (layer < TRAINED)
                cr_assert_eq(saved_bytes(after), 0);
            if (layer > TRAINED)
                cr_assert_lt(saved_bytes(after), saved_bytes(before));
        }
        stc_compiled_model_destroy(whole);
        stc_compiled_model_destroy(frozen);
        stc_language_model_close(&model);
    }
}

// Trains only the gains and biases, so every layer but the first is partly frozen.
static stc_rank_memory memory_with_frozen_matrices(const char *family, const char *changes,
                                                   stc_strategy strategy, int *out_trained) {
    stc_language_model model;
    EXPECT_OK(open_small(family, changes, NULL, &model));
    *out_trained = 0;
    for (stc_parameter each = {1}; stc_model_parameter(model.model, each); each.id++) {
        if (stc_model_parameter(model.model, each)->type.axes == 2)
            stc_model_freeze(model.model, each);
        else
            ++*out_trained;
    }
    stc_trainer_options options = {.replicas = strategy == STC_SHARD_NONE ? 1 : 2,
                                   .sharding.strategy = strategy,
                                   .optimizer = stc_adamw(0.01)};
    stc_trainer *trainer = small_trainer(&model, training_batch(), options);
    EXPECT_OK(stc_trainer_step(trainer, training_batch(), NULL));
    stc_rank_memory memory = stc_trainer_memory(trainer, 0);
    stc_trainer_destroy(trainer);
    stc_language_model_close(&model);
    return memory;
}

// A parameter takes whole blocks of 1,024 floats, and at either width a vector fits in one.
Test(work, frozen_matrices_of_any_size_have_no_gradient_or_optimizer_state) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        for (stc_strategy strategy = STC_SHARD_NONE; strategy <= STC_SHARD_FULL; strategy++) {
            int trained = 0;
            stc_rank_memory narrow =
                memory_with_frozen_matrices(families[family], "", strategy, &trained);
            stc_rank_memory wide = memory_with_frozen_matrices(
                families[family], "\"hidden_size\": 64, \"intermediate_size\": 64", strategy,
                &trained);
            cr_assert_gt(wide.weight_bytes, narrow.weight_bytes);
            cr_assert_eq(wide.gradient_bytes, narrow.gradient_bytes);
            cr_assert_eq(wide.optimizer_bytes, narrow.optimizer_bytes);
            if (strategy == STC_SHARD_NONE)
                cr_assert(wide.gradient_bytes == trained * 4096L &&
                          wide.optimizer_bytes == trained * 8192L);
        }
    }
}

// Tensor and context parallelism change only the rounding of what any family learns, and under
// exact sharding nothing.
#include "models/small.h"
#include "support/grid.h"
#include "support/samples.h"

#include <math.h>

SCRATCH_SUITE(parallel);

enum { STEPS = 2, MOST_PARAMETERS = 128 };

// Eight heads that share four key heads, and a vocabulary whose padding fills whole slices.
#define DIVISIBLE                                                                                  \
    WITH_DROPOUT ", \"hidden_size\": 24, \"num_attention_heads\": 8, \"num_key_value_heads\": 4, " \
                 "\"head_dim\": 4, \"intermediate_size\": 40, \"n_inner\": 40, "                   \
                 "\"attention_bias\": true, \"mlp_bias\": true"

typedef struct degrees {
    int tp, cp, pp, dp;
} degrees;

static const degrees meshes[] = {{2, 1, 1, 1}, {1, 2, 1, 1}, {4, 1, 2, 1}, {1, 4, 1, 2},
                                 {2, 2, 1, 1}, {2, 1, 2, 2}, {2, 2, 2, 3}};

typedef struct ending {
    stc_result results[STEPS], evaluation;
    stc_tensor weights[MOST_PARAMETERS];
} ending;

static stc_trainer_options on_mesh(stc_trainer_options options, degrees mesh) {
    options.tensor_parallel = mesh.tp;
    options.context_parallel = mesh.cp;
    options.ranks = mesh.pp;
    options.replicas = mesh.dp;
    return options;
}

// Neither 2 nor 4 divides the tokens of a micro-batch, and the last has one row.
static stc_batch ragged(void) {
    return ragged_batch(7, (int32_t[]){11, 1, 4, 11, 7, 2, 5}, 11);
}

static const ending *train(const stc_language_model *model, stc_trainer_options options) {
    stc_batch batch = ragged();
    options.micro_batch_rows = 3;
    options.optimizer = options.sharding.exact ? stc_adamw(0.01) : stc_sgd(0.5);
    options.optimizer.clip = 0.2;
    ending *end = lasting(sizeof *end);
    stc_trainer *trainer = small_trainer(model, batch, options);
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(stc_trainer_step(trainer, batch, &end->results[step]));
    EXPECT_OK(stc_trainer_evaluate(trainer, batch, &end->evaluation));
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_ending(const stc_language_model *model, degrees mesh, const ending *actual,
                          const ending *expected, double tolerance) {
    char what[160];
    int used = snprintf(what, sizeof what, "%s at tp %d, cp %d, pp %d and dp %d: ", model->family,
                        mesh.tp, mesh.cp, mesh.pp, mesh.dp);
    for (int step = 0; step < STEPS; step++) {
        const stc_result *a = &actual->results[step], *b = &expected->results[step];
        cr_assert(fabs(a->loss - b->loss) <= tolerance * b->loss, "%sloss %d is %.17g, not %.17g",
                  what, step + 1, a->loss, b->loss);
        cr_assert(fabs(a->gradient_norm - b->gradient_norm) <= tolerance * b->gradient_norm,
                  "%snorm %d is %.17g, not %.17g", what, step + 1, a->gradient_norm,
                  b->gradient_norm);
        cr_assert(a->model_flops == b->model_flops, "%sFLOPs", what);
    }
    cr_assert(fabs(actual->evaluation.loss - expected->evaluation.loss) <=
                  tolerance * expected->evaluation.loss,
              "%sevaluation", what);
    for (int i = 0; i < stc_model_parameter_count(model->model); i++) {
        snprintf(what + used, sizeof what - (size_t)used, "%s",
                 stc_model_parameter(model->model, (stc_parameter){i + 1})->name);
        expect_close(&actual->weights[i], &expected->weights[i], tolerance, what);
    }
}

// Each mesh comes with another schedule, recomputation and sharding.
static void expect_alike_on_meshes(const char *changes, const stc_language_model_options *opening,
                                   stc_trainer_options options, double tolerance) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], changes, opening, &model));
        const ending *expected = train(&model, options);
        for (int i = 0; i < STC_COUNT(meshes); i = grid_next(i)) {
            stc_trainer_options varied = on_mesh(options, meshes[i]);
            varied.scheduler = scheduler_number((i + family) % SCHEDULERS);
            varied.recompute = STC_RECOMPUTE_NEVER + (i + family) % 4;
            varied.sharding.strategy = STC_SHARD_NONE + (i + 2 * family) % 3;
            expect_ending(&model, meshes[i], train(&model, varied), expected, tolerance);
        }
        stc_language_model_close(&model);
    }
}

static const double rounding = 2e-5;

static const stc_trainer_options padded = {0},
                                 padding_free = {.row_lengths = STC_LENGTHS, .padding_free = true};

static stc_trainer_options exactly(stc_trainer_options options, stc_dtype dtype) {
    options.sharding.exact = true;
    options.precision = (stc_precision){.parameters = dtype, .loss_scale = 16};
    return options;
}

Test(parallel, every_family_learns_what_one_rank_does) {
    expect_alike_on_meshes(DIVISIBLE, NULL, padded, rounding);
}

Test(parallel, also_without_padding_and_with_a_head_tied_or_not) {
    expect_alike_on_meshes(DIVISIBLE ", \"tie_word_embeddings\": true", NULL, padding_free,
                           rounding);
    expect_alike_on_meshes(DIVISIBLE ", \"tie_word_embeddings\": false", NULL, padding_free,
                           rounding);
}

// With the usual alpha, these large weights make BERT's second step magnify the first one's
// rounding.
Test(parallel, also_with_lora) {
    stc_language_model_options lora = {.lora_rank = 3, .lora_alpha = 2, .lora_dropout = 0.2};
    expect_alike_on_meshes(DIVISIBLE, &lora, padded, rounding);
    expect_alike_on_meshes(DIVISIBLE, &lora, exactly(padding_free, STC_BF16), 0);
}

// Each tp rank's part of a weight is whole blocks.
Test(parallel, exact_sharding_keeps_the_bits_with_a_quantized_base_and_added_tokens) {
    static const stc_new_token tokens[] = {{3, .like = STC_NO_TOKEN},
                                           {SMALL_VOCABULARY, .like = 4}};
    const char *changes =
        WITH_DROPOUT ", \"hidden_size\": 128, \"num_attention_heads\": 4, "
                     "\"num_key_value_heads\": 4, \"head_dim\": 32, \"intermediate_size\": 128, "
                     "\"num_hidden_layers\": 1, \"initializer_range\": 0.1";
    for (int i = 0; i < 2; i++) {
        stc_language_model model;
        stc_language_model_options opening = {.lora_rank = 3,
                                              .lora_dropout = 0.2,
                                              .quantize = i ? STC_STORAGE_INT8 : STC_STORAGE_NF4};
        EXPECT_OK(open_small(i ? "gpt2" : "qwen3", changes, &opening, &model));
        EXPECT_OK(stc_language_model_add_tokens(&model, tokens, STC_COUNT(tokens)));
        stc_trainer_options options = exactly(padded, i ? STC_F16 : STC_BF16);
        const ending *expected = train(&model, options);
        const degrees mesh = {2, 2, 1 + i, 1};
        options.recompute = STC_RECOMPUTE_SELECTIVE;
        options.sharding.strategy = i ? STC_SHARD_FULL : STC_SHARD_NONE;
        expect_ending(&model, mesh, train(&model, on_mesh(options, mesh)), expected, 0);
        stc_language_model_close(&model);
    }
}

Test(parallel, exact_sharding_keeps_the_bits_in_f32) {
    expect_alike_on_meshes(DIVISIBLE, NULL, exactly(padded, STC_F32), 0);
}

Test(parallel, exact_sharding_keeps_the_bits_in_16_bits) {
    expect_alike_on_meshes(DIVISIBLE, NULL, exactly(padding_free, STC_BF16), 0);
    expect_alike_on_meshes(DIVISIBLE, NULL, exactly(padded, STC_F16), 0);
}

Test(parallel, exact_sharding_keeps_the_bits_of_gradients_that_travel_in_16_bits) {
    stc_language_model model;
    EXPECT_OK(open_small("llama", DIVISIBLE, NULL, &model));
    stc_trainer_options options = exactly(padded, STC_F32);
    options.precision.reduction = STC_BF16;
    const ending *expected = train(&model, options);
    const degrees split[] = {{2, 2, 1, 1}, {1, 4, 1, 2}};
    for (int i = 0; i < STC_COUNT(split); i++) {
        options.sharding.strategy = i ? STC_SHARD_HYBRID : STC_SHARD_NONE;
        options.sharding.shard_size = i ? 2 : 0;
        expect_ending(&model, split[i], train(&model, on_mesh(options, split[i])), expected, 0);
    }
    stc_language_model_close(&model);
}

Test(parallel, exact_sharding_gives_the_usual_gradients) {
    stc_batch batch = ragged();
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], DIVISIBLE, NULL, &model));
        stc_trainer *usual = small_trainer(&model, batch, padded);
        stc_trainer *exact = small_trainer(&model, batch, exactly(padded, STC_F32));
        EXPECT_OK(stc_trainer_step(usual, batch, NULL));
        EXPECT_OK(stc_trainer_step(exact, batch, NULL));
        for (int i = 0; i < stc_model_parameter_count(model.model); i++) {
            stc_tensor actual = trainer_weights(exact, i), expected = trainer_weights(usual, i);
            expect_close(&actual, &expected, rounding,
                         stc_model_parameter(model.model, (stc_parameter){i + 1})->name);
        }
        stc_trainer_destroy(usual);
        stc_trainer_destroy(exact);
        stc_language_model_close(&model);
    }
}

static void expect_alike_on(const char *family, const char *changes, degrees mesh) {
    stc_language_model model;
    EXPECT_OK(open_small(family, changes, NULL, &model));
    expect_ending(&model, mesh, train(&model, on_mesh(padded, mesh)), train(&model, padded),
                  rounding);
    stc_language_model_close(&model);
}

Test(parallel, a_degree_need_not_be_a_power_of_two) {
    const char *changes = WITH_DROPOUT ", \"hidden_size\": 18, \"num_attention_heads\": 9, "
                                       "\"num_key_value_heads\": 3, \"intermediate_size\": 12";
    expect_alike_on("llama", changes, (degrees){3, 1, 1, 1});
    expect_alike_on("gpt2", changes, (degrees){3, 3, 1, 1});
}

Test(parallel, cp_ranks_that_outnumber_the_key_heads_share_them) {
    expect_alike_on("qwen3", DIVISIBLE, (degrees){1, 8, 1, 1});
    expect_alike_on("qwen2", DIVISIBLE ", \"num_key_value_heads\": 2", (degrees){2, 4, 1, 1});
}

Test(parallel, a_cp_that_does_not_divide_the_heads_is_refused_with_those_that_do) {
    stc_language_model model;
    EXPECT_OK(open_small("llama", DIVISIBLE, NULL, &model));
    stc_trainer_options options = on_mesh(padded, (degrees){2, 3, 1, 1});
    EXPECT_ERROR(stc_trainer_create(model.model, ragged(), &options, &(stc_trainer *){0}),
                 STC_INVALID,
                 "cp 3 does not divide its 4 heads and 2 key heads on each tp rank; cp may be 1, 2 "
                 "or 4");
    stc_language_model_close(&model);
}

// ---- Prediction and generation ----

static stc_tensor predict(const stc_language_model *model, degrees mesh) {
    stc_batch batch = ragged();
    stc_trainer_options options = {.purpose = STC_PREDICT, .micro_batch_rows = 3};
    stc_trainer *trainer = small_trainer(model, batch, on_mesh(options, mesh));
    stc_tensor logits = lasting_tensor(STC_TYPE(STC_F32, 7, 11, SMALL_VOCABULARY));
    EXPECT_OK(stc_trainer_predict(trainer, batch, &logits, 1));
    stc_trainer_destroy(trainer);
    return logits;
}

// The logits of three rows after a prompt, and after one more token.
static stc_tensor generate(const stc_language_model *model, degrees mesh) {
    enum { ROWS = 3 };
    static const int32_t ids[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5};
    stc_generation *generation = NULL;
    EXPECT_OK(stc_generation_create(model, ROWS, &generation));
    stc_trainer_options options = {.purpose = STC_PREDICT, .micro_batch_rows = 2};
    stc_trainer *trainer =
        small_trainer(model, stc_generation_example(generation), on_mesh(options, mesh));
    EXPECT_OK(stc_generation_start(generation, trainer));
    const stc_token_run runs[][ROWS] = {{{ids, 11}, {ids + 2, 1}, {ids + 4, 5}},
                                        {{ids, 1}, {ids + 1, 1}, {ids + 2, 1}}};
    stc_tensor logits = lasting_tensor(STC_TYPE(STC_F32, 2, ROWS, SMALL_VOCABULARY));
    for (int i = 0; i < 2 * ROWS; i++) {
        if (i % ROWS == 0)
            EXPECT_OK(stc_generation_feed(generation, runs[i / ROWS]));
        memcpy((float(*)[SMALL_VOCABULARY])logits.data + i,
               stc_generation_logits(generation, i % ROWS), SMALL_VOCABULARY * sizeof(float));
    }
    stc_trainer_destroy(trainer);
    stc_generation_destroy(generation);
    return logits;
}

Test(parallel, prediction_and_generation_give_the_logits_of_one_rank) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        stc_language_model_options cache = {.cache_rows = 3, .cache_positions = 16};
        EXPECT_OK(open_small(families[family], DIVISIBLE, &cache, &model));
        for (int generates = 0; generates <= !model.masked; generates++) {
            stc_tensor expected = (generates ? generate : predict)(&model, (degrees){1, 1, 1, 1});
            for (int i = family % 2; i < STC_COUNT(meshes); i += 2) {
                stc_tensor actual = (generates ? generate : predict)(&model, meshes[i]);
                expect_close(&actual, &expected, rounding, model.family);
            }
        }
        stc_language_model_close(&model);
    }
}

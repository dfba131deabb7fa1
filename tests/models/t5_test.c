// T5's config and parameters, and that no layout changes what it learns. tests/parity holds its
// numbers against transformers.
#include "device/meta.h"
#include "graph/graph.h"
#include "model/compiled_model.h"
#include "models/families/t5_config.h"
#include "models/small_t5.h"
#include "ops/ops.h"
#include "support/grid.h"
#include "support/samples.h"

#include <math.h>

SCRATCH_SUITE(t5);

// ---- The config ----

// The first distance of each bucket, as transformers gives them for its defaults.
Test(t5, buckets_begin_where_those_of_transformers_do) {
    static const int both_ways[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};
    static const int one_way[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                  16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113};
    stc_t5_buckets encoder = {32, 128, true}, decoder = {32, 128, false};
    for (int distance = 0, both = 0, one = 0; distance < 1000; distance++) {
        both += both + 1 < STC_COUNT(both_ways) && distance == both_ways[both + 1];
        one += one + 1 < STC_COUNT(one_way) && distance == one_way[one + 1];
        cr_assert_eq(stc_t5_bucket(encoder, -distance), both, "%d", distance);
        cr_assert_eq(stc_t5_bucket(encoder, distance), distance ? 16 + both : 0, "%d", distance);
        cr_assert_eq(stc_t5_bucket(decoder, -distance), one, "%d", distance);
        cr_assert_eq(stc_t5_bucket(decoder, distance), 0, "%d", distance);
    }
    cr_assert_eq(stc_t5_reach(encoder), 91);
    cr_assert_eq(stc_t5_reach(decoder), 113);
}

Test(t5, a_config_that_cannot_be_is_refused_by_its_key) {
    static const char *const cases[][2] = {
        {"\"feed_forward_proj\": \"gated-mish\"", "feed_forward_proj"},
        {"\"dense_act_fn\": \"mish\"", "dense_act_fn"},
        {"\"relative_attention_num_buckets\": 3", "at least 4"},
        {"\"relative_attention_max_distance\": 4", "above half of the 8 buckets"},
        {"\"relative_attention_max_distance\": 5000", "relative_attention_max_distance"},
        {"\"decoder_start_token_id\": 14", "a token of the vocabulary of 14"},
        {"\"hidden_size\": 16", "T5 calls that d_model, which is 8"},
        {"\"is_encoder_decoder\": false", "is_encoder_decoder"},
    };
    for (int i = 0; i < STC_COUNT(cases); i++)
        must_refuse(open_t5(cases[i][0], NULL, &(stc_language_model){0}), cases[i][1]);
    stc_language_model_options causal = {.task = stc_find_task("causal")};
    must_refuse(open_t5("", &causal, &(stc_language_model){0}), "it takes seq2seq");
}

Test(t5, fresh_weights_are_drawn_as_transformers_draws_them) {
    const struct {
        const char *name;
        double mean, deviation;
    } expected[] = {
        {"shared.weight", 0, 1},
        {"lm_head.weight", 0, 1},
        {"encoder.final_layer_norm.weight", 1, 0},
        {"encoder.block.0.layer.0.SelfAttention.q.weight", 0, 1 / sqrt(8 * 3)},
        {"encoder.block.0.layer.0.SelfAttention.k.weight", 0, 1 / sqrt(8)},
        {"decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", 0, 1 / sqrt(8)},
        {"decoder.block.1.layer.1.EncDecAttention.v.weight", 0, 1 / sqrt(8)},
        {"decoder.block.1.layer.1.EncDecAttention.o.weight", 0, 1 / sqrt(4 * 3)},
        {"decoder.block.1.layer.2.DenseReluDense.wi_1.weight", 0, 1 / sqrt(8)},
        {"decoder.block.1.layer.2.DenseReluDense.wo.weight", 0, 1 / sqrt(20)},
    };
    stc_language_model lm;
    EXPECT_OK(open_t5(AS_FLAN ", \"initializer_factor\": 0.5", NULL, &lm));
    for (int i = 0; i < STC_COUNT(expected); i++) {
        const stc_parameter_info *info =
            stc_model_parameter(lm.model, stc_model_find_parameter(lm.model, expected[i].name));
        cr_assert_not_null(info, "%s", expected[i].name);
        cr_expect_eq(info->options.mean, 0.5 * expected[i].mean, "%s", info->name);
        cr_expect_lt(fabs(info->options.deviation - 0.5 * expected[i].deviation), 1e-15, "%s",
                     info->name);
    }
    cr_expect_eq(stc_model_layer_count(lm.model), 2 * 1 + 3 * 2 + 3);
    stc_language_model_close(&lm);
}

Test(t5, lora_and_quantizing_take_the_linear_layers_of_both_stacks_and_no_table) {
    stc_language_model lm;
    stc_language_model_options options = {.lora_rank = 1, .quantize = STC_STORAGE_INT8};
    EXPECT_OK(open_t5("\"d_model\": 64, \"d_kv\": 16, \"d_ff\": 64", &options, &lm));
    int64_t matrices = 6 + 2 * 10, quantized = 0;
    cr_expect_eq(lm.parameter_elements - lm.frozen_elements, matrices * (64 + 64));
    for (stc_parameter each = {1}; stc_model_parameter(lm.model, each); each.id++)
        quantized += stc_model_parameter(lm.model, each)->options.storage == STC_STORAGE_INT8;
    cr_expect_eq(quantized, matrices);
    must_refuse(stc_language_model_add_tokens(&lm, &(stc_new_token){3, .like = STC_NO_TOKEN}, 1),
                "cannot add tokens to a t5 model under LoRA");
    stc_language_model_close(&lm);
}

// Parity runs without dropout, so this lists it by layer, as the widths that it drops. An "a" is on
// attention's probabilities.
Test(t5, dropout_is_wherever_transformers_has_it) {
    stc_language_model lm;
    EXPECT_OK(open_t5("\"num_decoder_layers\": 1", NULL, &lm));
    stc_compiled_model *compiled = NULL;
    stc_compiled_model_options options = {lm.model, &stc_meta_backend,
                                          .partitioning = STC_UNPARTITIONED};
    stc_batch batch = sourced_batch(1, (int32_t[]){2}, 2, (int32_t[]){3}, 3);
    EXPECT_OK(stc_model_compile(&options, &(stc_compiled_model_key){.batch = batch, .rows = 1},
                                &compiled));
    char found[128] = "";
    for (int layer = 0; layer < stc_model_layer_count(lm.model); layer++) {
        const stc_graph *graph = compiled->graphs[layer];
        for (const stc_node *node = graph->nodes.items;
             node < graph->nodes.items + graph->nodes.count; node++) {
            if (node->op == &stc_op_dropout && !node->backward)
                snprintf(strchr(found, 0), 4, "%d ",
                         (int)stc_type_columns(stc_value_type(graph, node->inputs[0])));
            if (node->op == &stc_op_attention && node->inputs[STC_ATTENTION_RANDOM_KEYS].id)
                snprintf(strchr(found, 0), 4, "a ");
        }
        snprintf(strchr(found, 0), 4, "| ");
    }
    cr_expect_str_eq(found, "8 | a 8 | 20 8 | 8 8 | a 8 | a 8 | 20 8 | 8 | ");
    stc_compiled_model_destroy(compiled);
    stc_language_model_close(&lm);
}

// ---- Layouts ----

enum { STEPS = 2, ROWS = 7, MOST_PARAMETERS = 128 };

typedef struct ending {
    stc_result results[STEPS];
    stc_tensor weights[MOST_PARAMETERS];
} ending;

// Micro-batches of two rows take three of its four pairs of lengths.
static stc_batch ragged(void) {
    return sourced_batch(ROWS, (int32_t[]){11, 1, 4, 2, 7, 2, 5}, 11,
                         (int32_t[]){3, 19, 27, 6, 1, 8, 13}, 27);
}

static const ending *train(const stc_language_model *model, stc_trainer_options options) {
    options.micro_batch_rows = 2;
    options.optimizer = options.sharding.exact ? stc_adamw(0.01) : stc_sgd(0.5);
    options.optimizer.clip = 0.2;
    ending *end = lasting(sizeof *end);
    stc_trainer *trainer = small_trainer(model, ragged(), options);
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(stc_trainer_step(trainer, ragged(), &end->results[step]));
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        end->weights[i] = trainer_weights(trainer, i);
    stc_trainer_destroy(trainer);
    return end;
}

static void expect_ending(const stc_language_model *model, const ending *actual,
                          const ending *expected, double tolerance) {
    for (int step = 0; step < STEPS; step++) {
        const stc_result *a = &actual->results[step], *b = &expected->results[step];
        cr_assert_leq(fabs(a->loss - b->loss), tolerance * b->loss);
        cr_assert_leq(fabs(a->gradient_norm - b->gradient_norm), tolerance * b->gradient_norm);
    }
    for (int i = 0; i < stc_model_parameter_count(model->model); i++)
        expect_close(&actual->weights[i], &expected->weights[i], tolerance,
                     stc_model_parameter(model->model, (stc_parameter){i + 1})->name);
}

static const double rounding = 2e-5;
static const stc_trainer_options shortened = {.row_lengths = STC_LENGTHS};

Test(t5, no_cut_schedule_or_recomputation_changes_a_bit) {
    stc_language_model lm;
    EXPECT_OK(open_t5("", NULL, &lm));
    const ending *expected = train(&lm, shortened);
    stc_trainer_options options = shortened;
    options.ranks = stc_model_layer_count(lm.model);
    expect_ending(&lm, train(&lm, options), expected, 0);
    for (int i = 0; i < SCHEDULERS; i = grid_next(i)) {
        options.ranks = 2 + i % 2;
        options.scheduler = scheduler_number(i);
        options.recompute = STC_RECOMPUTE_NEVER + i % 4;
        expect_ending(&lm, train(&lm, options), expected, 0);
    }
    stc_language_model_close(&lm);
}

Test(t5, shortening_saves_work_and_changes_only_the_rounding) {
    stc_language_model lm;
    EXPECT_OK(open_t5(AS_FLAN, NULL, &lm));
    const ending *whole = train(&lm, (stc_trainer_options){0}), *actual = train(&lm, shortened);
    expect_ending(&lm, actual, whole, rounding);
    cr_expect_lt(actual->results[0].model_flops, 0.8 * whole->results[0].model_flops);
    stc_trainer_options options = shortened;
    options.usual_row_length = 4;
    options.row_statistics = (stc_row_statistics){.mean_length = 4, .mean_source_length = 6};
    options.ranks = 2;
    expect_ending(&lm, train(&lm, options), whole, rounding);
    stc_language_model_close(&lm);
}

static void expect_alike_on_meshes(const char *changes, const stc_language_model_options *opening,
                                   stc_trainer_options options, double tolerance) {
    static const int meshes[][4] = {{2, 2, 2, 1}, {4, 1, 1, 2}, {1, 4, 1, 1}, {1, 1, 2, 3}};
    stc_language_model lm;
    EXPECT_OK(open_t5(changes, opening, &lm));
    const ending *expected = train(&lm, options);
    for (int i = 0; i < STC_COUNT(meshes); i = grid_next(i)) {
        options.tensor_parallel = meshes[i][0];
        options.context_parallel = meshes[i][1];
        options.ranks = meshes[i][2];
        options.replicas = meshes[i][3];
        options.recompute = STC_RECOMPUTE_NEVER + (i + 1) % 4;
        options.sharding.strategy = STC_SHARD_NONE + (i + 2) % 3;
        expect_ending(&lm, train(&lm, options), expected, tolerance);
    }
    stc_language_model_close(&lm);
}

Test(t5, replicas_tp_and_cp_change_only_the_rounding) {
    expect_alike_on_meshes(AS_FLAN, NULL, shortened, rounding);
}

Test(t5, under_exact_sharding_they_change_no_bit) {
    stc_trainer_options options = shortened;
    options.sharding.exact = true;
    expect_alike_on_meshes("", NULL, options, 0);
    options.precision.parameters = STC_BF16;
    expect_alike_on_meshes(AS_FLAN, NULL, options, 0);
    expect_alike_on_meshes("", &(stc_language_model_options){.lora_rank = 2}, options, 0);
}

static double planned_seconds(const stc_language_model *lm, stc_row_statistics statistics) {
    stc_batch example = sourced_batch(1, (int32_t[]){1}, 256, (int32_t[]){1}, 512);
    stc_trainer_options options = {.optimizer = stc_sgd(1),
                                   .ranks = 1,
                                   .threads = 1,
                                   .row_lengths = STC_LENGTHS,
                                   .row_statistics = statistics};
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_plan(lm->model, example, &options, NULL, &trainer));
    double seconds = stc_trainer_layout(trainer).step_seconds;
    stc_trainer_destroy(trainer);
    return seconds;
}

Test(t5, the_estimate_of_a_step_follows_both_mean_lengths) {
    stc_language_model lm;
    EXPECT_OK(open_t5("\"d_model\": 128, \"d_kv\": 32, \"d_ff\": 512", NULL, &lm));
    double full = planned_seconds(&lm, (stc_row_statistics){0});
    double summaries = planned_seconds(&lm, (stc_row_statistics){16, .mean_source_length = 512});
    double phrases = planned_seconds(&lm, (stc_row_statistics){16, .mean_source_length = 32});
    cr_expect_lt(summaries, 0.7 * full);
    cr_expect_lt(phrases, 0.3 * summaries);
    stc_language_model_close(&lm);
}

Test(t5, refuses_fp16_and_rows_that_lie_end_to_end) {
    stc_language_model lm;
    stc_trainer *trainer = NULL;
    EXPECT_OK(open_t5("", NULL, &lm));
    stc_trainer_options options = {.row_lengths = STC_LENGTHS, .precision.parameters = STC_F16};
    must_refuse(stc_trainer_create(lm.model, ragged(), &options, &trainer),
                "overflow in fp16; use bf16 or fp32");
    options = (stc_trainer_options){.row_lengths = STC_LENGTHS, .padding_free = true};
    must_refuse(stc_trainer_create(lm.model, ragged(), &options, &trainer),
                "padding_free cannot lay rows that have 'source_lengths' end to end");
    must_refuse(
        stc_trainer_create(lm.model, (stc_batch){ragged().tensors, 3}, &shortened, &trainer),
        "no tensor named 'source_ids'");
    stc_language_model_close(&lm);
}

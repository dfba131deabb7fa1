// scripts/parity holds the arithmetic against transformers. These tests need no Python.
#include "io/scratch.h"

#include <math.h>

SCRATCH_SUITE(gpt2);

enum { VOCABULARY = 11, LENGTH = 6 };

static const int32_t tokens[LENGTH + 1] = {3, 1, 4, 1, 5, 9, 2};

// A later key wins over an earlier one, so `changes` may replace any of these.
static stc_status open_with(const char *changes, stc_language_model *out) {
    put_text("config.json",
             "{\"model_type\": \"gpt2\", \"vocab_size\": %d, \"n_positions\": 8, \"n_embd\": 8, "
             "\"n_head\": 2, \"n_layer\": 2, \"initializer_range\": 0.5, \"embd_pdrop\": 0, "
             "\"attn_pdrop\": 0, \"resid_pdrop\": 0%s%s}",
             VOCABULARY, *changes ? ", " : "", changes);
    return stc_language_model_open("config.json", NULL, out);
}

static stc_batch row_of(const int32_t *row, int64_t length) {
    static stc_batch_tensor tensors[2];
    tensors[0] = (stc_batch_tensor){STC_INPUT_IDS, STC_TYPE(STC_I32, 1, length), row, 0};
    tensors[1] = (stc_batch_tensor){STC_TARGETS, STC_TYPE(STC_I32, 1, length), row + 1, 0};
    return (stc_batch){tensors, 2};
}

static stc_trainer *trainer_with(const char *changes) {
    stc_language_model gpt2;
    stc_trainer *trainer = NULL;
    stc_trainer_options options = {.optimizer = stc_sgd(0.1), .ranks = 1, .threads = 1};
    must_succeed(open_with(changes, &gpt2));
    must_succeed(stc_trainer_create(gpt2.model, row_of(tokens, LENGTH), &options, &trainer));
    stc_language_model_close(&gpt2);
    return trainer;
}

static double training_loss_with(const char *changes) {
    stc_trainer *trainer = trainer_with(changes);
    stc_result result;
    must_succeed(stc_trainer_step(trainer, row_of(tokens, LENGTH), &result));
    stc_trainer_destroy(trainer);
    return result.loss;
}

static bool has_parameter(const stc_model *model, const char *name, stc_type type) {
    const stc_parameter_info *info =
        stc_model_parameter(model, stc_model_find_parameter(model, name));
    return info && stc_type_equal(info->type, type);
}

Test(gpt2, with_no_sizes_given_is_the_published_one) {
    stc_language_model gpt2;
    put_text("config.json", "{\"model_type\": \"gpt2\"}");
    must_succeed(stc_language_model_open("config.json", NULL, &gpt2));
    const stc_model *model = gpt2.model;
    cr_expect_eq(gpt2.parameter_elements, 124439808);
    cr_expect_eq(stc_model_parameter_count(model), 148);
    cr_expect_eq(stc_model_layer_count(model), 26);
    cr_expect(has_parameter(model, "transformer.wpe.weight", STC_TYPE(STC_F32, 1024, 768)));
    cr_expect(
        has_parameter(model, "transformer.h.0.attn.c_attn.weight", STC_TYPE(STC_F32, 768, 2304)));
    cr_expect(has_parameter(model, "transformer.h.11.mlp.c_fc.bias", STC_TYPE(STC_F32, 3072)));
    stc_language_model_close(&gpt2);
}

Test(gpt2, starts_its_residual_projections_smaller) {
    static const struct {
        const char *name;
        double mean, deviation;
    } expected[] = {
        {"transformer.wte.weight", 0, 0.5},
        {"transformer.h.1.mlp.c_fc.weight", 0, 0.5},
        {"transformer.h.0.attn.c_proj.weight", 0, 0.25},
        {"transformer.h.1.mlp.c_proj.weight", 0, 0.25},
        {"transformer.h.1.mlp.c_proj.bias", 0, 0},
        {"transformer.ln_f.weight", 1, 0},
    };
    stc_language_model gpt2;
    must_succeed(open_with("", &gpt2));
    for (int index = 0; index < STC_COUNT(expected); index++) {
        stc_parameter parameter = stc_model_find_parameter(gpt2.model, expected[index].name);
        stc_parameter_options found = stc_model_parameter(gpt2.model, parameter)->options;
        cr_expect(found.mean == expected[index].mean &&
                      found.deviation == expected[index].deviation,
                  "%s", expected[index].name);
    }
    stc_language_model_close(&gpt2);
}

Test(gpt2, honours_every_key_that_changes_the_arithmetic) {
    static const char *const changes[] = {
        "",
        "\"tie_word_embeddings\": false",
        "\"n_inner\": 12",
        "\"num_attention_heads\": 4",
        "\"layer_norm_epsilon\": 0.01",
        "\"activation_function\": \"gelu\"",
        "\"activation_function\": \"relu\"",
        "\"activation_function\": \"silu\"",
        "\"activation_function\": \"tanh\"",
        "\"activation_function\": \"sigmoid\"",
        "\"scale_attn_weights\": false",
        "\"scale_attn_by_inverse_layer_idx\": true",
        "\"embd_pdrop\": 0.3",
        "\"attn_pdrop\": 0.3",
        "\"resid_pdrop\": 0.3",
    };
    double losses[STC_COUNT(changes)];
    for (int index = 0; index < STC_COUNT(changes); index++) {
        losses[index] = training_loss_with(changes[index]);
        for (int other = 0; other < index; other++)
            cr_expect_neq(losses[index], losses[other], "{%s} acts as {%s}", changes[index],
                          changes[other]);
    }
    cr_expect_eq(training_loss_with("\"n_inner\": null, \"n_ctx\": 3, \"use_cache\": true, "
                                    "\"activation_function\": \"gelu_pytorch_tanh\""),
                 losses[0]);
}

// Each prediction sees only the tokens before its target, so this shows causality too.
Test(gpt2, its_loss_is_the_cross_entropy_of_its_predictions_from_each_prefix) {
    stc_trainer *trainer = trainer_with("\"resid_pdrop\": 0.5");
    double sum = 0;
    for (int length = 1; length <= LENGTH; length++) {
        float logits[LENGTH][VOCABULARY];
        stc_tensor output = {STC_TYPE(STC_F32, 1, length, VOCABULARY), logits};
        stc_batch inputs = {row_of(tokens, length).tensors, 1};
        must_succeed(stc_trainer_predict(trainer, inputs, &output, 1));
        double total = 0;
        for (int token = 0; token < VOCABULARY; token++)
            total += exp((double)logits[length - 1][token]);
        sum += log(total) - logits[length - 1][tokens[length]];
    }
    stc_result result;
    must_succeed(stc_trainer_evaluate(trainer, row_of(tokens, LENGTH), &result));
    cr_expect_float_eq(result.loss, sum / LENGTH, 1e-5);
    stc_trainer_destroy(trainer);
}

Test(gpt2, refuses_what_it_does_not_implement_by_name) {
    static const char *const changes[][2] = {
        {"\"model_type\": \"bart\"", "\"bert\", \"gpt2\", \"llama\", \"qwen2\", \"qwen3\""},
        {"\"model_type\": null", "\"model_type\" is not given"},
        {"\"n_head\": 3", "3 heads do not divide the n_embd of 8"},
        {"\"n_layer\": 0", "\"n_layer\" is 0"},
        {"\"n_embd\": \"8\"", "without quotes"},
        {"\"vocab_size\": 1e30", "\"vocab_size\" is 1e30"},
        {"\"attn_pdrop\": 1", "\"attn_pdrop\" is 1"},
        {"\"layer_norm_epsilon\": 0", "\"layer_norm_epsilon\" is 0"},
        {"\"activation_function\": \"mish\"", "\"mish\", but that is not implemented"},
        {"\"add_cross_attention\": true", "\"add_cross_attention\" is true"},
        {"\"is_causal\": false", "\"is_causal\" is false"},
        {"\"pruned_heads\": {\"0\": [1]}", "\"pruned_heads\""},
        {"\"quantization_config\": {\"bits\": 4}", "\"quantization_config\""},
        {"\"auto_map\": {\"AutoModel\": \"mine.Model\"}", "\"auto_map\""},
    };
    stc_language_model gpt2;
    for (int index = 0; index < STC_COUNT(changes); index++)
        must_refuse(open_with(changes[index][0], &gpt2), changes[index][1]);
}

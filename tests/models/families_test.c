// scripts/parity holds the arithmetic against transformers. These tests need no Python.
#include "models/small.h"
#include "support/net.h"

SCRATCH_SUITE(families);

static const int32_t lengths[] = {13, 1, 70, 8};
enum { ROWS = STC_COUNT(lengths), LONGEST = 70 };

// A trainer that has had one backward.
static stc_trainer *differentiated(const char *family, const char *changes, int64_t padded,
                                   double *out_loss) {
    stc_language_model model;
    stc_batch batch = ragged_batch(ROWS, lengths, padded);
    EXPECT_OK(open_small(family, changes, NULL, &model));
    stc_trainer *trainer =
        small_trainer(&model, batch, (stc_trainer_options){.micro_batch_rows = 2});
    stc_language_model_close(&model);
    stc_result result;
    EXPECT_OK(stc_trainer_backward(trainer, batch, &result));
    *out_loss = result.loss;
    return trainer;
}

static double loss_with(const char *family, const char *changes) {
    double loss = 0;
    stc_trainer_destroy(differentiated(family, changes, LONGEST, &loss));
    return loss;
}

Test(families, have_as_many_weights_as_the_published_models) {
    static const struct {
        const char *config;
        int64_t elements;
    } published[] = {
        {"\"llama\"", 6738415616},
        {"\"bert\"", 109514298},
        {"\"llama\", \"vocab_size\": 49152, \"hidden_size\": 576, \"intermediate_size\": 1536, "
         "\"num_hidden_layers\": 30, \"num_attention_heads\": 9, \"num_key_value_heads\": 3, "
         "\"tie_word_embeddings\": true",
         134515008},
        {"\"qwen2\", \"hidden_size\": 896, \"intermediate_size\": 4864, \"num_hidden_layers\": 24, "
         "\"num_attention_heads\": 14, \"num_key_value_heads\": 2, \"tie_word_embeddings\": true",
         494032768},
        {"\"qwen3\", \"hidden_size\": 1024, \"intermediate_size\": 3072, \"num_hidden_layers\": "
         "28, "
         "\"num_attention_heads\": 16, \"num_key_value_heads\": 8, \"tie_word_embeddings\": true",
         596049920},
    };
    for (int index = 0; index < STC_COUNT(published); index++) {
        stc_language_model model;
        put_text("config.json", "{\"model_type\": %s}", published[index].config);
        EXPECT_OK(stc_language_model_open("config.json", NULL, &model));
        cr_expect_eq(model.parameter_elements, published[index].elements, "model %d", index);
        cr_expect_eq(model.masked, index == 1);
        stc_language_model_close(&model);
    }
}

Test(families, more_padding_changes_no_bit_of_the_loss_or_of_a_gradient) {
    for (int family = 0; family < STC_COUNT(families); family++) {
        double losses[2];
        stc_trainer *tight = differentiated(families[family], "", LONGEST, &losses[0]);
        stc_trainer *loose = differentiated(families[family], "", 133, &losses[1]);
        cr_expect_eq(losses[0], losses[1], "%s", families[family]);
        const stc_model *model = stc_trainer_model(tight);
        for (int i = 0; i < stc_model_parameter_count(model); i++) {
            stc_tensor expected = trainer_gradient(tight, i), actual = trainer_gradient(loose, i);
            expect_close(&actual, &expected, 0,
                         stc_model_parameter(model, (stc_parameter){i + 1})->name);
        }
        stc_trainer_destroy(tight);
        stc_trainer_destroy(loose);
    }
}

Test(families, refuse_tokens_that_are_not_rows_within_their_positions) {
    for (int family = 0; family < FAMILY_COUNT; family++) {
        stc_language_model model;
        EXPECT_OK(open_small(families[family], "\"max_position_embeddings\": 70", NULL, &model));
        stc_batch fitting = ragged_batch(ROWS, lengths, LONGEST);
        stc_trainer *trainer = small_trainer(&model, fitting, (stc_trainer_options){0});
        must_refuse(stc_trainer_step(trainer, ragged_batch(ROWS, lengths, LONGEST + 1), NULL),
                    "rows of 71 tokens are longer than the model's 70 positions");
        stc_batch_tensor flat = {STC_INPUT_IDS, STC_TYPE(STC_I32, ROWS), NULL, 0};
        must_refuse(stc_trainer_prepare(trainer, STC_PREDICT, (stc_batch){&flat, 1}),
                    "its axes must be rows and tokens");
        EXPECT_OK(stc_trainer_step(trainer, fitting, NULL));
        stc_trainer_destroy(trainer);
        stc_language_model_close(&model);
    }
}

#define LLAMA3(length)                                                                             \
    "\"rope_type\": \"llama3\", \"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": "     \
    "4" length

// Within a group all variants give one loss, and no two groups of a family give the same.
static const struct {
    const char *family;
    const char *variants[6];
} groups[] = {
    {"llama",
     {"", "\"rope_theta\": 10000, \"rope_scaling\": null, \"pretraining_tp\": 2",
      "\"rope_parameters\": {\"rope_type\": \"default\", \"partial_rotary_factor\": 1.0}",
      "\"layer_types\": [\"full_attention\", \"full_attention\"], \"hidden_act\": \"swish\"",
      "\"use_sliding_window\": true, \"sliding_window\": 4, \"max_window_layers\": 0"}},
    {"llama",
     {"\"rope_theta\": 50", "\"rope_theta\": 7, \"rope_parameters\": {\"rope_theta\": 50}",
      "\"rope_theta\": 50, \"rope_scaling\": {\"type\": \"default\"}, "
      "\"rope_parameters\": {\"rope_theta\": 7}"}},
    {"llama",
     {"\"rope_scaling\": {\"type\": \"linear\", \"factor\": 8}",
      "\"rope_parameters\": {\"rope_type\": \"linear\", \"type\": \"yarn\", \"factor\": 8}"}},
    {"llama",
     {"\"rope_scaling\": {" LLAMA3("") "}",
      "\"rope_parameters\": {" LLAMA3(", \"original_max_position_embeddings\": 200") "}"}},
    {"llama",
     {"\"rope_scaling\": {" LLAMA3(", \"original_max_position_embeddings\": 16") "}",
      "\"original_max_position_embeddings\": 16, "
      "\"rope_scaling\": {" LLAMA3(", \"original_max_position_embeddings\": 200") "}"}},
    {"llama", {"\"head_dim\": null", "\"head_dim\": 4"}},
    {"llama", {"\"num_key_value_heads\": null", "\"num_key_value_heads\": 2"}},
    {"llama", {"\"attention_bias\": true"}},
    {"llama", {"\"mlp_bias\": true"}},
    {"llama", {"\"tie_word_embeddings\": true"}},
    {"llama", {"\"hidden_act\": \"gelu\""}},
    {"llama", {"\"rms_norm_eps\": 0.01"}},
    {"llama", {"\"attention_dropout\": 0.3"}},
    {"qwen2",
     {"", "\"attention_bias\": true, \"mlp_bias\": true",
      "\"sliding_window\": 4, \"max_window_layers\": 0",
      "\"use_sliding_window\": true, \"sliding_window\": 4, \"max_window_layers\": 2",
      "\"use_sliding_window\": true, \"sliding_window\": 200, \"max_window_layers\": 0"}},
    {"qwen2", {"\"num_key_value_heads\": null", "\"num_key_value_heads\": 2"}},
    {"qwen3", {"", "\"mlp_bias\": true"}},
    {"qwen3", {"\"attention_bias\": true"}},
    {"bert", {"", "\"position_embedding_type\": \"absolute\", \"type_vocab_size\": 1"}},
    {"bert", {"\"tie_word_embeddings\": false"}},
    {"bert", {"\"hidden_act\": \"gelu_new\""}},
    {"bert", {"\"layer_norm_eps\": 0.01"}},
    {"bert", {"\"hidden_dropout_prob\": 0.3"}},
    {"bert", {"\"attention_probs_dropout_prob\": 0.3"}},
};

Test(families, honour_every_key_that_changes_the_arithmetic_under_each_of_its_names) {
    double losses[STC_COUNT(groups)];
    for (int index = 0; index < STC_COUNT(groups); index++) {
        const char *family = groups[index].family, *const *variants = groups[index].variants;
        losses[index] = loss_with(family, variants[0]);
        for (int i = 1; variants[i]; i++)
            cr_expect_eq(loss_with(family, variants[i]), losses[index], "{%s}", variants[i]);
        for (int other = 0; other < index; other++)
            if (losses[index] == losses[other])
                cr_expect_fail("%s {%s} acts as {%s}", family, variants[0],
                               groups[other].variants[0]);
    }
}

// The first row of the embedding that has no gradient, or -1.
static int row_without_gradient(const char *family, const char *changes) {
    double loss = 0;
    stc_trainer *trainer = differentiated(family, changes, LONGEST, &loss);
    const float *gradient = trainer_gradient(trainer, 0).data;
    stc_trainer_destroy(trainer);
    for (int64_t row = 0; row < SMALL_VOCABULARY; row++)
        if (gradient[row * SMALL_WIDTH] == 0)
            return (int)row;
    return -1;
}

Test(families, the_padding_token_gets_a_gradient_only_from_a_tied_head) {
    cr_expect_eq(row_without_gradient("llama", ""), -1);
    cr_expect_eq(row_without_gradient("qwen3", "\"pad_token_id\": 5"), 5);
    cr_expect_eq(row_without_gradient("llama", "\"pad_token_id\": -1"), SMALL_VOCABULARY - 1);
    cr_expect_eq(row_without_gradient("bert", ""), -1);
    cr_expect_eq(row_without_gradient("bert", "\"tie_word_embeddings\": false"), 0);
    cr_expect_eq(
        row_without_gradient("bert", "\"tie_word_embeddings\": false, \"pad_token_id\": null"), -1);
    cr_expect_eq(
        row_without_gradient("gpt2", "\"tie_word_embeddings\": false, \"pad_token_id\": 5"), -1);
}

Test(families, refuse_what_they_do_not_implement_by_name) {
    static const char *const cases[][3] = {
        {"llama", "\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4}",
         "\"rope_scaling.type\" is \"yarn\""},
        {"qwen3", "\"rope_parameters\": {\"rope_type\": \"dynamic\"}",
         "\"dynamic\", but that is not"},
        {"llama", "\"rope_scaling\": {\"type\": \"linear\"}",
         "\"rope_scaling.factor\" is not given"},
        {"llama", "\"rope_scaling\": \"linear\"", "\"rope_scaling\" is \"linear\""},
        {"llama", "\"rope_scaling\": {" LLAMA3(", \"low_freq_factor\": 4") "}",
         "above the low_freq_factor"},
        {"llama", "\"rope_parameters\": {\"full_attention\": {\"rope_theta\": 5}}",
         "by type of layer"},
        {"qwen3", "\"rope_parameters\": {\"sliding_attention\": {\"rope_theta\": 5}}",
         "by type of layer"},
        {"llama", "\"partial_rotary_factor\": 0.5", "\"partial_rotary_factor\" is 0.5"},
        {"llama", "\"rope_theta\": 0", "\"rope_theta\" is 0"},
        {"llama", "\"head_dim\": 5", "an even size"},
        {"qwen2", "\"head_dim\": null, \"num_attention_heads\": 16", "these have 0"},
        {"llama", "\"num_attention_heads\": 3", "3 heads do not divide the hidden_size of 8"},
        {"llama", "\"num_key_value_heads\": 4", "do not divide the num_attention_heads of 2"},
        {"llama", "\"pad_token_id\": 14", "\"pad_token_id\" is 14"},
        {"llama", "\"hidden_act\": \"relu2\"", "\"relu2\", but that is not implemented"},
        {"llama", "\"is_causal\": false", "\"is_causal\" is false"},
        {"qwen2", "\"use_sliding_window\": true, \"sliding_window\": 199, \"max_window_layers\": 1",
         "\"use_sliding_window\" is true"},
        {"qwen3",
         "\"use_sliding_window\": true, \"sliding_window\": 4, "
         "\"layer_types\": [\"full_attention\", \"sliding_attention\"]",
         "\"layer_types.1\" is \"sliding_attention\""},
        {"qwen3", "\"layer_types\": [\"linear_attention\", \"full_attention\"]",
         "\"layer_types.0\""},
        {"qwen3", "\"layer_types\": [\"full_attention\"]", "there are 2 layers"},
        {"bert", "\"position_embedding_type\": \"relative_key\"", "\"relative_key\", but"},
        {"bert", "\"is_decoder\": true", "\"is_decoder\" is true"},
        {"bert", "\"is_causal\": true", "\"is_causal\" is true"},
        {"bert", "\"add_cross_attention\": true", "\"add_cross_attention\" is true"},
    };
    stc_language_model model;
    for (int index = 0; index < STC_COUNT(cases); index++)
        must_refuse(open_small(cases[index][0], cases[index][1], NULL, &model), cases[index][2]);
}

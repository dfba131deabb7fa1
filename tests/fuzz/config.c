// The input is a config.json.
#include "fuzz/target.h"

enum { MOST_PLANNED_LAYERS = 8 };

static void prepare(void) {
    static const char *const families[][2] = {
        {"gpt2", "'n_inner': null, 'activation_function': 'gelu_new', 'attn_pdrop': 0.1"},
        {"bert", "'type_vocab_size': 2, 'pad_token_id': 0, 'tie_word_embeddings': false"},
        {"llama", "'rope_scaling': {'rope_type': 'llama3', 'factor': 8, 'low_freq_factor': 1, "
                  "'high_freq_factor': 4, 'original_max_position_embeddings': 8}"},
        {"qwen2", "'num_key_value_heads': 1, 'use_sliding_window': true, 'sliding_window': 64, "
                  "'layer_types': ['sliding_attention']"},
        {"qwen3", "'num_key_value_heads': 2, 'head_dim': 6, "
                  "'rope_parameters': {'rope_type': 'linear', 'factor': 2, 'rope_theta': 1e6}"},
        {"t5", "'d_model': 8, 'num_heads': 2, 'num_layers': 1, 'd_kv': 3, 'd_ff': 10, "
               "'n_positions': 16, 'feed_forward_proj': 'gated-gelu', "
               "'relative_attention_num_buckets': 8, 'relative_attention_max_distance': 12"},
    };
    for (int index = 0; index < STC_COUNT(families); index++)
        ADD_SEED(formatted_json("{'model_type': '%s', 'vocab_size': 14, 'hidden_size': 8, "
                                "'num_attention_heads': 2, 'num_hidden_layers': 1, "
                                "'intermediate_size': 10, 'max_position_embeddings': 16, %s}",
                                families[index][0], families[index][1]));
    stc_language_model tiny;
    REQUIRE_OK(stc_language_model_open("tiny", NULL, &tiny));
    REQUIRE_OK(stc_config_write(tiny.config, "seed.json"));
    ADD_SEED(contents("seed.json"));
    stc_language_model_close(&tiny);
}

// An export writes the config, and must be the same model.
static void write_and_open(const stc_language_model *model) {
    stc_language_model again;
    REQUIRE_OK(stc_config_write(model->config, "again.json"));
    REQUIRE_OK(stc_language_model_open("again.json", NULL, &again));
    int count = stc_model_parameter_count(model->model);
    REQUIRE(stc_model_parameter_count(again.model) == count);
    for (stc_parameter each = {1}; each.id <= count; each.id++) {
        const stc_parameter_info *one = stc_model_parameter(model->model, each);
        const stc_parameter_info *other = stc_model_parameter(again.model, each);
        REQUIRE(strcmp(one->name, other->name) == 0 && stc_type_equal(one->type, other->type));
        REQUIRE(one->options.deviation == other->options.deviation);
    }
    stc_language_model_close(&again);
}

// Recording the layers and counting their memory multiplies the config's sizes.
static void plan(const stc_language_model *model) {
    stc_type rows = STC_TYPE(STC_I32, 1, model->positions);
    stc_batch_tensor tensors[] = {{.name = STC_INPUT_IDS, .type = rows},
                                  {.name = STC_TARGETS, .type = rows},
                                  {.name = STC_LENGTHS, .type = STC_TYPE(STC_I32, 1)},
                                  {.name = STC_SOURCE_IDS, .type = rows},
                                  {.name = STC_SOURCE_LENGTHS, .type = STC_TYPE(STC_I32, 1)}};
    stc_trainer_options options = {.optimizer = stc_sgd(0.1),
                                   .ranks = 1,
                                   .threads = 1,
                                   .scheduler = stc_scheduler_at(0),
                                   .recompute = STC_RECOMPUTE_NEVER};
    stc_trainer *trainer = NULL;
    if (accepted(stc_trainer_plan(model->model, (stc_batch){tensors, STC_COUNT(tensors)}, &options,
                                  NULL, &trainer)))
        REQUIRE(stc_trainer_memory(trainer, 0).planned_bytes >= 4 * model->parameter_elements);
    stc_trainer_destroy(trainer);
}

static bool run(const input *in) {
    stc_language_model model;
    put_file("config.json", in->parts[0]);
    if (!accepted(stc_language_model_open("config.json", NULL, &model)))
        return false;
    REQUIRE(model.vocabulary > 0 && model.positions > 0 && model.parameter_elements > 0);
    write_and_open(&model);
    if (stc_model_layer_count(model.model) <= MOST_PLANNED_LAYERS)
        plan(&model);
    stc_language_model_close(&model);
    return true;
}

const target config_target = {
    "config",
    "gpt2 bert llama qwen2 qwen3 n_embd n_head n_layer n_positions n_inner hidden_act relu silu "
    "head_dim num_key_value_heads pad_token_id initializer_range layer_norm_epsilon layer_norm_eps "
    "rms_norm_eps attention_dropout hidden_dropout_prob embd_pdrop attention_bias mlp_bias "
    "tie_word_embeddings scale_attn_weights scale_attn_by_inverse_layer_idx rope_theta "
    "rope_scaling "
    "rope_parameters type default partial_rotary_factor full_attention max_window_layers "
    "layer_types position_embedding_type is_decoder is_causal add_cross_attention auto_map "
    "pruned_heads quantization_config t5 num_decoder_layers decoder_start_token_id dense_act_fn "
    "is_gated_act scale_decoder_outputs initializer_factor dropout_rate",
    prepare,
    run,
};

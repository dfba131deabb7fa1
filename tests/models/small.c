#include "models/small.h"

const char *const families[FAMILY_COUNT] = {"gpt2", "llama", "qwen2", "qwen3", "bert"};

stc_status open_small(const char *family, const char *changes,
                      const stc_language_model_options *options, stc_language_model *out) {
    put_text(
        "config.json",
        "{\"model_type\": \"%s\", \"vocab_size\": %d, \"hidden_size\": %d, "
        "\"num_attention_heads\": %d, \"num_hidden_layers\": %d, \"num_key_value_heads\": 1, "
        "\"head_dim\": 6, \"intermediate_size\": 10, \"max_position_embeddings\": 200, "
        "\"initializer_range\": 0.5, \"embd_pdrop\": 0, \"attn_pdrop\": 0, \"resid_pdrop\": 0, "
        "\"hidden_dropout_prob\": 0, \"attention_probs_dropout_prob\": 0%s%s}",
        family, SMALL_VOCABULARY, SMALL_WIDTH, SMALL_HEADS, SMALL_BLOCKS, *changes ? ", " : "",
        changes);
    return stc_language_model_open("config.json", options, out);
}

stc_batch ragged_batch(int64_t rows, const int32_t *lengths, int64_t padded) {
    stc_type type = STC_TYPE(STC_I32, rows, padded);
    int32_t *ids = lasting_tensor(type).data, *targets = lasting_tensor(type).data;
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *drawn =
            random_indices(STC_TYPE(STC_I32, padded + 1), SMALL_VOCABULARY, (uint64_t)row).data;
        for (int64_t t = 0; t < padded; t++) {
            ids[row * padded + t] = drawn[t];
            targets[row * padded + t] = t < lengths[row] && t % 3 != 1 ? drawn[t + 1] : STC_IGNORE;
        }
    }
    stc_tensor counts = lasting_copy(&(stc_tensor){STC_TYPE(STC_I32, rows), (void *)lengths});
    stc_batch_tensor *tensors = lasting(3 * sizeof *tensors);
    tensors[0] = (stc_batch_tensor){STC_INPUT_IDS, type, ids, 0};
    tensors[1] = (stc_batch_tensor){STC_TARGETS, type, targets, 0};
    tensors[2] = (stc_batch_tensor){STC_LENGTHS, counts.type, counts.data, 0};
    return (stc_batch){tensors, 3};
}

static stc_status draw_weights(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    (void)context;
    uint64_t key = stc_random_derive_name(1, parameter->name);
    for (int64_t i = 0; i < count; i++)
        ((float *)out_data)[i] =
            (float)(parameter->options.mean + 0.4 * stc_random_normal(key, (uint64_t)(first + i)));
    return STC_OK;
}

stc_trainer *small_trainer(const stc_language_model *model, stc_batch example,
                           stc_trainer_options options) {
    options.ranks = options.ranks ? options.ranks : 1;
    options.threads = options.threads ? options.threads : 1;
    if (options.optimizer.learning_rate == 0)
        options.optimizer = stc_sgd(0.1);
    options.weights.read = draw_weights;
    stc_trainer *trainer = NULL;
    EXPECT_OK(stc_trainer_create(model->model, example, &options, &trainer));
    return trainer;
}

#include "models/small_t5.h"

stc_status open_t5(const char *changes, const stc_language_model_options *options,
                   stc_language_model *out) {
    put_text("config.json",
             "{\"model_type\": \"t5\", \"vocab_size\": %d, \"d_model\": %d, \"num_heads\": 4, "
             "\"d_kv\": 3, \"d_ff\": 20, \"num_layers\": 1, \"num_decoder_layers\": 2, "
             "\"relative_attention_num_buckets\": 8, \"relative_attention_max_distance\": 12, "
             "\"decoder_start_token_id\": %d%s%s}",
             SMALL_VOCABULARY, SMALL_WIDTH, T5_START, *changes ? ", " : "", changes);
    return stc_language_model_open("config.json", options, out);
}

stc_batch sourced_batch(int64_t rows, const int32_t *lengths, int64_t padded,
                        const int32_t *source_lengths, int64_t source_padded) {
    stc_batch_tensor *tensors = lasting(5 * sizeof *tensors);
    memcpy(tensors, ragged_batch(rows, lengths, padded).tensors, 3 * sizeof *tensors);
    const stc_batch_tensor *source = ragged_batch(rows, source_lengths, source_padded).tensors;
    tensors[3] = source[0];
    tensors[3].name = STC_SOURCE_IDS;
    tensors[4] = source[2];
    tensors[4].name = STC_SOURCE_LENGTHS;
    int32_t *ids = (int32_t *)tensors[3].data;
    for (int64_t at = 0; at < rows * source_padded; at++)
        ids[at] = (3 * ids[at] + 1) % SMALL_VOCABULARY;
    return (stc_batch){tensors, 5};
}

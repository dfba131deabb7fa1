#include "models/families/t5_config.h"

#include "models/families/settings.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char scale_key[] = "scale_decoder_outputs", tie_key[] = "tie_word_embeddings",
                  start_key[] = "decoder_start_token_id";

// ---- Buckets ----

// Half of one direction's buckets hold a distance each, and the rest grow by a constant factor. A
// distance on the edge of two goes where transformers' f32 arithmetic puts it.
int32_t stc_t5_bucket(stc_t5_buckets buckets, int64_t distance) {
    int64_t count = buckets.bidirectional ? buckets.count / 2 : buckets.count, exact = count / 2;
    int64_t first = buckets.bidirectional && distance > 0 ? count : 0;
    int64_t size = distance < 0 ? -distance : buckets.bidirectional ? distance : 0;
    if (size < exact)
        return (int32_t)(first + size);
    float logarithm = (float)log((double)((float)size / (float)exact));
    float share = logarithm / (float)log((double)buckets.most_distance / (double)exact);
    float further = fminf(share * (float)(count - exact), (float)(count - exact - 1));
    return (int32_t)(first + exact + (int64_t)further);
}

int64_t stc_t5_reach(stc_t5_buckets buckets) {
    int32_t last = stc_t5_bucket(buckets, -buckets.most_distance);
    int64_t reach = 1;
    while (stc_t5_bucket(buckets, -reach) != last)
        reach++;
    return reach;
}

// ---- The config ----

// transformers also takes the name that other families have for a size, and lets it win only for
// some purposes.
static int64_t read_size(stc_config *config, const char *key, const char *other_key,
                         int64_t fallback, int64_t most) {
    int64_t size = stc_config_size(config, key, fallback, most);
    if (stc_config_size(config, other_key, size, most) != size)
        stc_config_refuse(config, other_key, "T5 calls that %s, which is %" PRId64, key, size);
    return size;
}

static stc_t5_buckets read_buckets(stc_config *config) {
    const char *count_key = "relative_attention_num_buckets";
    const char *distance_key = "relative_attention_max_distance";
    stc_t5_buckets buckets = {stc_config_size(config, count_key, 32, STC_T5_MOST_DISTANCE),
                              stc_config_size(config, distance_key, 128, STC_T5_MOST_DISTANCE),
                              false};
    if (buckets.count < 4)
        stc_config_refuse(config, count_key, "it must be at least 4");
    else if (buckets.most_distance <= buckets.count / 2)
        stc_config_refuse(config, distance_key, "it must be above half of the %" PRId64 " buckets",
                          buckets.count);
    else
        return buckets;
    return (stc_t5_buckets){32, 128, false};
}

// The last two keys follow from the first, but win where a config has them.
static void read_mlp(stc_config *config, stc_t5_config *c) {
    const char *key = "feed_forward_proj", *gated = "gated-";
    const char *name = stc_config_string(config, key, "relu");
    bool is_gated = strncmp(name, gated, strlen(gated)) == 0;
    if (is_gated)
        name = strcmp(name, "gated-gelu") == 0 ? "gelu_new" : name + strlen(gated);
    c->gated = stc_config_flag(config, "is_gated_act", is_gated);
    c->activation = stc_config_has(config, "dense_act_fn")
                        ? stc_read_activation(config, "dense_act_fn", name)
                        : stc_activation_named(config, key, name);
}

static int32_t read_token(stc_config *config, const char *key, int64_t vocabulary,
                          int32_t fallback) {
    double id = stc_config_number(config, key, fallback);
    if (id == floor(id) && id >= 0 && id < (double)vocabulary)
        return (int32_t)id;
    stc_config_refuse(config, key, "it must be a token of the vocabulary of %" PRId64, vocabulary);
    return 0;
}

// The defaults are those of T5Config.
stc_t5_config stc_t5_read_config(stc_config *config) {
    stc_t5_config c = {0};
    c.vocabulary = stc_config_size(config, "vocab_size", 32128, STC_MOST_ENTRIES);
    c.positions = stc_config_size(config, "n_positions", 512, STC_MOST_ENTRIES);
    c.width = read_size(config, "d_model", "hidden_size", 512, STC_MOST_CHANNELS);
    c.inner = stc_config_size(config, "d_ff", 2048, STC_MOST_ENTRIES);
    c.heads = read_size(config, "num_heads", "num_attention_heads", 8, 1 << 12);
    c.head_size = read_size(config, "d_kv", "head_dim", 64, 1 << 12);
    c.encoder_blocks = read_size(config, "num_layers", "num_hidden_layers", 6, STC_MOST_BLOCKS);
    c.decoder_blocks =
        stc_config_size(config, "num_decoder_layers", c.encoder_blocks, STC_MOST_BLOCKS);
    c.padding = read_token(config, "pad_token_id", c.vocabulary, 0);
    c.start = read_token(config, start_key, c.vocabulary, c.padding);
    c.buckets = read_buckets(config);
    c.epsilon = stc_read_positive(config, "layer_norm_epsilon", 1e-6);
    c.factor = stc_read_positive(config, "initializer_factor", 1);
    c.dropout = stc_read_dropout(config, "dropout_rate", 0.1);
    c.tied = stc_config_flag(config, tie_key, true);
    c.scales_output = stc_config_flag(config, scale_key, c.tied);
    read_mlp(config, &c);
    if (!stc_config_flag(config, "is_encoder_decoder", true))
        stc_config_refuse(config, "is_encoder_decoder", "T5 is implemented only with both");
    return c;
}

// transformers 5 writes a key of its own for the scaling, and calls every T5's head tied. One that
// is not, as Flan-T5's, then shows only in the file.
bool stc_t5_suit_weights(stc_config *config, const stc_safetensors *file) {
    bool unties = stc_config_has(config, scale_key) && stc_config_flag(config, tie_key, true) &&
                  stc_safetensors_find(file, "lm_head.weight", NULL) &&
                  stc_safetensors_find(file, "shared.weight", NULL);
    if (unties)
        stc_config_set(config, tie_key, "false");
    return unties;
}

// transformers has no default for the first token, and takes no labels without the other.
stc_status stc_t5_export_config(stc_config *config) {
    stc_t5_config c = stc_t5_read_config(config);
    stc_write_size(config, start_key, c.start);
    stc_write_size(config, "pad_token_id", c.padding);
    return stc_config_status(config);
}

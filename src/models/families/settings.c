#include "models/families/settings.h"

#include <stagecoach/ops.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

stc_activation_function *stc_activation_named(stc_config *config, const char *key,
                                              const char *name) {
    static const struct {
        const char *name;
        stc_activation_function *function;
    } known[] = {
        {"gelu", stc_gelu},
        {"gelu_python", stc_gelu},
        {"gelu_new", stc_gelu_tanh},
        {"gelu_fast", stc_gelu_tanh},
        {"gelu_accurate", stc_gelu_tanh},
        {"gelu_python_tanh", stc_gelu_tanh},
        {"gelu_pytorch_tanh", stc_gelu_tanh},
        {"relu", stc_relu},
        {"silu", stc_silu},
        {"swish", stc_silu},
        {"tanh", stc_tanh},
        {"sigmoid", stc_sigmoid},
    };
    for (int index = 0; index < STC_COUNT(known); index++)
        if (strcmp(known[index].name, name) == 0)
            return known[index].function;
    stc_config_refuse(config, key,
                      "that is not implemented; use gelu_new, gelu, relu, silu, tanh or sigmoid");
    return stc_gelu;
}

stc_activation_function *stc_read_activation(stc_config *config, const char *key,
                                             const char *fallback) {
    return stc_activation_named(config, key, stc_config_string(config, key, fallback));
}

double stc_read_positive(stc_config *config, const char *key, double fallback) {
    double number = stc_config_number(config, key, fallback);
    if (number > 0)
        return number;
    stc_config_refuse(config, key, "it must be above 0");
    return 1;
}

double stc_read_dropout(stc_config *config, const char *key, double fallback) {
    double rate = stc_config_number(config, key, fallback);
    if (rate >= 0 && rate < 1)
        return rate;
    stc_config_refuse(config, key, "a dropout rate must be at least 0 and below 1");
    return 0;
}

int64_t stc_read_heads(stc_config *config, const char *key, int64_t fallback, const char *width_key,
                       int64_t width) {
    int64_t heads = stc_config_size(config, key, fallback, STC_MOST_CHANNELS);
    if (width % heads == 0)
        return heads;
    stc_config_refuse(config, key, "%" PRId64 " heads do not divide the %s of %" PRId64, heads,
                      width_key, width);
    return 1;
}

// As in PyTorch, a negative id counts from the end.
int64_t stc_read_padding(stc_config *config, int64_t vocabulary, int64_t fallback) {
    if (!stc_config_has(config, "pad_token_id"))
        return fallback;
    double id = stc_config_number(config, "pad_token_id", 0), size = (double)vocabulary;
    if (id == floor(id) && id >= -size && id < size)
        return (int64_t)(id < 0 ? id + size : id);
    stc_config_refuse(config, "pad_token_id",
                      "it must be null, or a token of the vocabulary of %" PRId64, vocabulary);
    return -1;
}

void stc_require_self_attention(stc_config *config, bool causal) {
    if (stc_config_flag(config, "add_cross_attention", false))
        stc_config_refuse(config, "add_cross_attention", "cross-attention is not implemented");
    if (stc_config_flag(config, "is_causal", causal) != causal)
        stc_config_refuse(config, "is_causal", "this family has only %s attention",
                          causal ? "causal" : "bidirectional");
}

void stc_write_size(stc_config *config, const char *key, int64_t size) {
    char json[32];
    snprintf(json, sizeof json, "%" PRId64, size);
    stc_config_set(config, key, json);
}

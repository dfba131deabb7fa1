// Llama and SmolLM2, with the parameter names of transformers' LlamaForCausalLM. Qwen2 and Qwen2.5
// add biases to query, key and value, and Qwen3 normalizes each head of query and key.
#include "models/families/architecture.h"
#include "models/families/parts.h"
#include "models/families/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// ---- The layers ----

typedef struct embedding_layer {
    stc_token_table tokens;
    int64_t longest, padding;
} embedding_layer;

typedef struct attention_layer {
    stc_norm norm;
    stc_projection query, key, value, out;
    stc_norm query_norm, key_norm; // only Qwen3 has them
    stc_rope_options rope;
    stc_causal_attention attention;
} attention_layer;

typedef struct mlp_layer {
    stc_norm norm;
    stc_projection gate, up, down;
    stc_activation_function *activation;
} mlp_layer;

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding_layer *layer = data;
    stc_value ids = stc_token_ids(g, layer->longest);
    *tuple = (stc_tuple){1, {stc_embed_tokens(g, &layer->tokens, ids, layer->padding)}};
}

static stc_value normalize_heads(stc_graph *g, const stc_norm *norm, int64_t size, stc_value x) {
    if (!norm->gain.id)
        return x;
    stc_type type = stc_value_type(g, x);
    stc_value heads = stc_reshape(
        g, x, STC_TYPE(type.dtype, type.shape[0], type.shape[1] * type.shape[2] / size, size));
    return stc_reshape(g, stc_normalize(g, norm, heads), type);
}

static void attention_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const attention_layer *layer = data;
    int64_t head_size = layer->rope.head_size;
    stc_value x = tuple->values[0];
    stc_value positions = stc_positions_of(g, x);
    stc_value h = stc_normalize(g, &layer->norm, x);
    stc_value q =
        normalize_heads(g, &layer->query_norm, head_size, stc_project(g, &layer->query, h));
    q = stc_rope(g, q, positions, layer->rope);
    stc_value k = normalize_heads(g, &layer->key_norm, head_size, stc_project(g, &layer->key, h));
    k = stc_rope(g, k, positions, layer->rope);
    h = stc_attend_causally(g, &layer->attention, q, k, stc_project(g, &layer->value, h));
    tuple->values[0] = stc_project_residual(g, &layer->out, h, 0, x);
}

static void mlp_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const mlp_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value h = stc_normalize(g, &layer->norm, x);
    stc_value gate = stc_project(g, &layer->gate, h);
    stc_value up = stc_project(g, &layer->up, h);
    h = layer->activation == stc_silu ? stc_swiglu(g, gate, up)
                                      : stc_multiply(g, layer->activation(g, gate), up);
    tuple->values[0] = stc_project_residual(g, &layer->down, h, 0, x);
}

// ---- The config ----

typedef enum llama_dialect { LLAMA, QWEN2, QWEN3 } llama_dialect;

typedef struct llama {
    llama_dialect dialect;
    int64_t vocabulary, positions, width, inner, blocks, heads, key_heads, padding;
    stc_rope_options rope;
    stc_activation_function *activation;
    double epsilon, deviation, dropout;
    bool attention_bias, out_bias, mlp_bias, tied;
} llama;

typedef struct key_path {
    char text[80];
} key_path;

// Older configs have rope_scaling, which wins, and newer ones rope_parameters.
static key_path rope_key(const stc_config *config, const char *key) {
    key_path path;
    snprintf(path.text, sizeof path.text, "%s.%s",
             stc_config_has(config, "rope_scaling") ? "rope_scaling" : "rope_parameters", key);
    return path;
}

// A setting that may also lie beside that object.
static key_path loose_rope_key(const stc_config *config, const char *key) {
    key_path path = rope_key(config, key);
    if (!stc_config_has(config, path.text))
        snprintf(path.text, sizeof path.text, "%s", key);
    return path;
}

static double read_rope_factor(stc_config *config, const char *key) {
    key_path path = rope_key(config, key);
    if (!stc_config_has(config, path.text))
        stc_config_refuse(config, path.text, "this type of RoPE needs it");
    return stc_read_positive(config, path.text, 1);
}

static void read_llama3_scaling(stc_config *config, llama *c) {
    const char *length = "original_max_position_embeddings"; // here the outer one wins
    key_path inner = rope_key(config, length);
    c->rope.original_length = stc_config_size(
        config, stc_config_has(config, length) ? length : inner.text, c->positions, INT32_MAX);
    c->rope.low_turns = read_rope_factor(config, "low_freq_factor");
    c->rope.high_turns = read_rope_factor(config, "high_freq_factor");
    if (c->rope.high_turns <= c->rope.low_turns)
        stc_config_refuse(config, rope_key(config, "high_freq_factor").text,
                          "it must be above the low_freq_factor of %g", c->rope.low_turns);
}

static void read_rope(stc_config *config, llama *c) {
    key_path nested[] = {rope_key(config, "full_attention"), rope_key(config, "sliding_attention")};
    for (int index = 0; index < STC_COUNT(nested); index++)
        if (stc_config_has(config, nested[index].text))
            stc_config_refuse(config, nested[index].text,
                              "RoPE by type of layer is not implemented");
    key_path partial = loose_rope_key(config, "partial_rotary_factor");
    if (stc_config_number(config, partial.text, 1) != 1)
        stc_config_refuse(config, partial.text, "RoPE on part of a head is not implemented");
    c->rope.theta = stc_read_positive(config, loose_rope_key(config, "rope_theta").text, 10000);

    key_path type_key = rope_key(config, "rope_type");
    if (!stc_config_has(config, type_key.text))
        type_key = rope_key(config, "type");
    const char *type = stc_config_string(config, type_key.text, "default");
    if (strcmp(type, "linear") == 0 || strcmp(type, "llama3") == 0)
        c->rope.factor = read_rope_factor(config, "factor");
    else if (strcmp(type, "default") != 0)
        stc_config_refuse(config, type_key.text,
                          "that is not implemented; the types are default, linear and llama3");
    if (strcmp(type, "llama3") == 0)
        read_llama3_scaling(config, c);
}

// A window that holds the longest row changes nothing.
static void refuse_sliding_windows(stc_config *config, const llama *c) {
    bool slides = c->dialect != LLAMA && stc_config_flag(config, "use_sliding_window", false) &&
                  !stc_config_is_null(config, "sliding_window") &&
                  stc_config_size(config, "sliding_window", 4096, INT32_MAX) < c->positions;
    int count = stc_config_count(config, "layer_types");
    if (slides && !count && stc_config_number(config, "max_window_layers", 28) < (double)c->blocks)
        stc_config_refuse(config, "use_sliding_window", "sliding windows are not implemented");
    if (count && count != c->blocks)
        stc_config_refuse(config, "layer_types", "there are %" PRId64 " layers", c->blocks);
    for (int block = 0; block < count; block++) {
        key_path path;
        snprintf(path.text, sizeof path.text, "layer_types.%d", block);
        const char *type = stc_config_string(config, path.text, "");
        if (strcmp(type, "full_attention") != 0 &&
            (slides || strcmp(type, "sliding_attention") != 0))
            stc_config_refuse(config, path.text, "only full_attention is implemented");
    }
}

static void read_heads(stc_config *config, llama *c) {
    const char *key = "num_attention_heads";
    c->heads = c->dialect == LLAMA ? stc_read_heads(config, key, 32, "hidden_size", c->width)
                                   : stc_config_size(config, key, 32, STC_MOST_CHANNELS);
    bool one_for_each = c->dialect == LLAMA || stc_config_is_null(config, "num_key_value_heads");
    c->key_heads =
        stc_read_heads(config, "num_key_value_heads", one_for_each ? c->heads : 32, key, c->heads);
    int64_t size = stc_config_size(
        config, "head_dim", c->dialect == QWEN3 ? 128 : c->width / c->heads, STC_MAX_ROPE_SIZE);
    if (size == 0 || size % 2 || size > STC_MAX_ROPE_SIZE)
        stc_config_refuse(config, "head_dim",
                          "RoPE needs heads of an even size from 2 to %d, and these have %" PRId64,
                          STC_MAX_ROPE_SIZE, size);
    c->rope.head_size = (int)size;
}

static int64_t read_positions(stc_config *config, bool qwen) {
    return stc_config_size(config, "max_position_embeddings", qwen ? 32768 : 2048,
                           STC_MOST_ENTRIES);
}

// The defaults are those of transformers' configs. pretraining_tp changes nothing there.
static llama read_config(stc_config *config, llama_dialect dialect) {
    bool qwen = dialect != LLAMA;
    llama c = {.dialect = dialect};
    c.vocabulary = stc_config_size(config, "vocab_size", qwen ? 151936 : 32000, STC_MOST_ENTRIES);
    c.positions = read_positions(config, qwen);
    c.width = stc_config_size(config, "hidden_size", 4096, STC_MOST_CHANNELS);
    c.inner = stc_config_size(config, "intermediate_size", qwen ? 22016 : 11008, STC_MOST_ENTRIES);
    c.blocks = stc_config_size(config, "num_hidden_layers", 32, STC_MOST_BLOCKS);
    c.padding = stc_read_padding(config, c.vocabulary, -1);
    c.activation = stc_read_activation(config, "hidden_act", "silu");
    c.epsilon = stc_read_positive(config, "rms_norm_eps", 1e-6);
    c.deviation = stc_read_positive(config, "initializer_range", 0.02);
    c.dropout = stc_read_dropout(config, "attention_dropout", 0);
    c.out_bias = dialect != QWEN2 && stc_config_flag(config, "attention_bias", false);
    c.attention_bias = dialect == QWEN2 || c.out_bias;
    c.mlp_bias = !qwen && stc_config_flag(config, "mlp_bias", false);
    c.tied = stc_config_flag(config, "tie_word_embeddings", false);
    read_heads(config, &c);
    read_rope(config, &c);
    refuse_sliding_windows(config, &c);
    stc_require_self_attention(config, true);
    return c;
}

static stc_status write_rope_scaling(stc_config *config, stc_rope_options rope) {
    stc_config *scaling = NULL;
    STC_TRY(stc_config_parse("rope_scaling", "{}", &scaling));
    stc_config_set(scaling, "rope_type", rope.original_length ? "\"llama3\"" : "\"linear\"");
    stc_config_set_number(scaling, "factor", rope.factor);
    if (rope.original_length) {
        stc_config_set_number(scaling, "low_freq_factor", rope.low_turns);
        stc_config_set_number(scaling, "high_freq_factor", rope.high_turns);
        stc_write_size(scaling, "original_max_position_embeddings", rope.original_length);
    }
    stc_config_set_object(config, "rope_scaling", scaling);
    stc_config_destroy(scaling);
    return stc_config_status(config);
}

// transformers 4 ignores rope_parameters, and would run with a theta of 10000 and no scaling. It
// also looks for Llama 3's original length only within rope_scaling.
static stc_status export_config(stc_config *config) {
    bool qwen = strcmp(stc_config_string(config, "model_type", ""), "llama") != 0;
    llama c = {.positions = read_positions(config, qwen)};
    read_rope(config, &c);
    if (stc_config_number(config, "rope_theta", 0) != c.rope.theta)
        stc_config_set_number(config, "rope_theta", c.rope.theta);
    if (c.rope.original_length || (c.rope.factor > 0 && !stc_config_has(config, "rope_scaling")))
        return write_rope_scaling(config, c.rope);
    return stc_config_status(config);
}

// ---- The parameters ----

static attention_layer add_attention(const stc_builder *b, const llama *c) {
    int64_t head_size = c->rope.head_size;
    int64_t queries = c->heads * head_size, keys = c->key_heads * head_size;
    stc_parallel_style by_head = STC_BY_COLUMN(head_size);
    attention_layer layer = {.rope = c->rope};
    layer.norm = stc_add_norm(b, "input_layernorm", c->width);
    layer.query =
        stc_add_projection(b, "self_attn.q_proj", c->width, queries, c->attention_bias, by_head);
    layer.key =
        stc_add_projection(b, "self_attn.k_proj", c->width, keys, c->attention_bias, by_head);
    layer.value =
        stc_add_projection(b, "self_attn.v_proj", c->width, keys, c->attention_bias, by_head);
    layer.out = stc_add_projection(b, "self_attn.o_proj", queries, c->width, c->out_bias,
                                   STC_BY_ROW(head_size));
    if (c->dialect == QWEN3) {
        layer.query_norm = stc_add_norm(b, "self_attn.q_norm", head_size);
        layer.key_norm = stc_add_norm(b, "self_attn.k_norm", head_size);
    }
    stc_attention_options options = {
        .heads = (int)c->heads, .key_heads = (int)c->key_heads, .dropout = c->dropout};
    layer.attention = stc_add_causal_attention(b, "self_attn", options, keys);
    return layer;
}

static mlp_layer add_mlp(const stc_builder *b, const llama *c) {
    mlp_layer layer = {.activation = c->activation};
    layer.norm = stc_add_norm(b, "post_attention_layernorm", c->width);
    layer.gate =
        stc_add_projection(b, "mlp.gate_proj", c->width, c->inner, c->mlp_bias, STC_BY_COLUMN(1));
    layer.up =
        stc_add_projection(b, "mlp.up_proj", c->width, c->inner, c->mlp_bias, STC_BY_COLUMN(1));
    layer.down =
        stc_add_projection(b, "mlp.down_proj", c->inner, c->width, c->mlp_bias, STC_BY_ROW(1));
    return layer;
}

static void build(stc_language_model *language_model, llama_dialect dialect) {
    stc_model *model = language_model->model;
    llama c = read_config(language_model->config, dialect);
    stc_set_sizes(language_model, c.vocabulary, c.positions);
    stc_builder b = {language_model, .deviation = c.deviation, .epsilon = c.epsilon,
                     .rms_norms = true};

    embedding_layer embedding = {
        stc_add_token_table(&b, "model.embed_tokens", c.vocabulary, c.width), c.positions,
        c.padding};
    stc_model_add_layer(model, embedding_forward, &embedding, sizeof embedding, "embedding");

    stc_builder blocks = b;
    for (int block = 0; block < c.blocks; block++) {
        stc_enter(&blocks, "model.layers.%d.", block);
        attention_layer attention = add_attention(&blocks, &c);
        stc_model_add_layer(model, attention_forward, &attention, sizeof attention,
                            "layers.%d.self_attn", block);
        mlp_layer mlp = add_mlp(&blocks, &c);
        stc_model_add_layer(model, mlp_forward, &mlp, sizeof mlp, "layers.%d.mlp", block);
    }

    language_model->backbone = (stc_backbone){c.width, c.deviation, embedding.tokens, c.tied,
                                              .norm = stc_add_norm(&b, "model.norm", c.width)};
}

static void build_llama(stc_language_model *language_model) {
    build(language_model, LLAMA);
}

static void build_qwen2(stc_language_model *language_model) {
    build(language_model, QWEN2);
}

static void build_qwen3(stc_language_model *language_model) {
    build(language_model, QWEN3);
}

static const char *const dropout_keys[] = {"attention_dropout", NULL};
static const char *const skipped_suffixes[] = {".rotary_emb.inv_freq", NULL};
static const char *const token_suffixes[] = {"embed_tokens.weight", "lm_head.weight", NULL};
static const char *const aliases[] = {"embed_tokens.weight", "lm_head.weight", NULL};

#define ARCHITECTURE(type, prefix, builder)                                                        \
    {                                                                                              \
        .model_type = (type), .kind = STC_DECODER_ONLY, .class_prefix = (prefix),                  \
        .language_class = "ForCausalLM", .build = (builder), .export_config = export_config,       \
        .optional_prefix = "model.", .blocks = "model.layers.", .embedding = "model.embed_tokens", \
        .decoder = "lm_head", .head = "lm_head.weight", .dropout_keys = dropout_keys,              \
        .skipped_suffixes = skipped_suffixes, .token_suffixes = token_suffixes,                    \
        .aliases = aliases,                                                                        \
    }

const stc_architecture stc_llama = ARCHITECTURE("llama", "Llama", build_llama);
const stc_architecture stc_qwen2 = ARCHITECTURE("qwen2", "Qwen2", build_qwen2);
const stc_architecture stc_qwen3 = ARCHITECTURE("qwen3", "Qwen3", build_qwen3);

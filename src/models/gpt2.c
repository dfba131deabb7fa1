// GPT-2, with the parameter names and the initialization of transformers' GPT2LMHeadModel.
//
// Attention and MLP are separate layers, because finer cuts balance better against a heavy head.
#include "architecture.h"

#include <stagecoach/dataset.h>
#include <stagecoach/ops.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BLOCKS = 1024, MOST_CHANNELS = 1 << 20, MOST_ENTRIES = 1 << 24 };

typedef stc_value activation_function(stc_graph *graph, stc_value x);

// ---- The layers ----

typedef struct norm {
    stc_parameter gain, bias;
    double epsilon;
} norm;

typedef struct projection {
    stc_parameter weight, bias; // (in, out) and (out)
} projection;

typedef struct embedding_layer {
    stc_parameter tokens, positions;
    double dropout;
} embedding_layer;

// Either half of a block is x + dropout(out(f(in(norm(x))))), where f attends or activates.
typedef struct residual_layer {
    norm norm;
    projection in, out;
    activation_function *activation; // NULL for attention
    stc_attention_options attention;
    double dropout;
} residual_layer;

typedef struct head_layer {
    norm norm;
    stc_parameter weight; // (vocabulary, width)
} head_layer;

static stc_value normalize(stc_graph *g, const norm *n, stc_value x) {
    stc_value gain = stc_use(g, n->gain);
    return stc_layer_norm(g, x, gain, stc_use(g, n->bias), n->epsilon);
}

static stc_value project(stc_graph *g, const projection *p, stc_value x) {
    stc_value weight = stc_use(g, p->weight);
    return stc_matmul(g, x, weight, stc_use(g, p->bias));
}

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding_layer *layer = data;
    stc_value ids = stc_batch_input(g, STC_INPUT_IDS);
    stc_value places = stc_range(g, stc_type_columns(stc_value_type(g, ids)));
    stc_value tokens = stc_embedding(g, stc_use(g, layer->tokens), ids);
    stc_value positions = stc_embedding(g, stc_use(g, layer->positions), places);
    *tuple = (stc_tuple){1, {stc_dropout(g, stc_add(g, tokens, positions), layer->dropout)}};
}

static void residual_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const residual_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value h = project(g, &layer->in, normalize(g, &layer->norm, x));
    h = layer->activation ? layer->activation(g, h) : stc_self_attention(g, h, layer->attention);
    h = stc_dropout(g, project(g, &layer->out, h), layer->dropout);
    tuple->values[0] = stc_add(g, x, h);
}

static void head_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head_layer *layer = data;
    stc_value h = normalize(g, &layer->norm, tuple->values[0]);
    stc_value logits = stc_linear(g, h, stc_use(g, layer->weight), STC_ABSENT);
    if (stc_graph_mode(g) == STC_PREDICT) {
        tuple->values[0] = stc_cast(g, logits, STC_F32);
        return;
    }
    stc_value sum = stc_cross_entropy(g, logits, stc_batch_input(g, STC_TARGETS));
    stc_add_loss(g, "cross_entropy", sum, STC_PER_TARGET, STC_TARGETS);
    tuple->count = 0;
}

// ---- The config ----

typedef struct gpt2 {
    int64_t vocabulary, positions, width, inner, heads, blocks;
    activation_function *activation;
    double epsilon, deviation;
    double embedding_dropout, attention_dropout, residual_dropout;
    bool scale_by_head_width, scale_by_depth, tied;
} gpt2;

// transformers takes the names that other families use too, and lets them win.
static const char *spelling(const stc_config *config, const char *key, const char *alias) {
    return stc_config_has(config, alias) ? alias : key;
}

static double read_rate(stc_config *config, const char *key) {
    double rate = stc_config_number(config, key, 0.1);
    if (rate < 0 || rate >= 1)
        stc_config_refuse(config, key, "a dropout rate must be at least 0 and below 1");
    return rate;
}

static double read_positive(stc_config *config, const char *key, double fallback) {
    double number = stc_config_number(config, key, fallback);
    if (number <= 0)
        stc_config_refuse(config, key, "it must be above 0");
    return number;
}

static activation_function *read_activation(stc_config *config) {
    static const struct {
        const char *name;
        activation_function *function;
    } known[] = {
        {"gelu_new", stc_gelu_tanh},  {"gelu_pytorch_tanh", stc_gelu_tanh},
        {"gelu_fast", stc_gelu_tanh}, {"gelu", stc_gelu},
        {"relu", stc_relu},           {"silu", stc_silu},
        {"swish", stc_silu},          {"tanh", stc_tanh},
        {"sigmoid", stc_sigmoid},
    };
    const char *name = stc_config_string(config, "activation_function", "gelu_new");
    for (int index = 0; index < STC_COUNT(known); index++)
        if (strcmp(known[index].name, name) == 0)
            return known[index].function;
    stc_config_refuse(config, "activation_function",
                      "that is not implemented; use gelu_new, gelu, relu, silu, tanh or sigmoid");
    return stc_gelu_tanh;
}

static void read_sizes(stc_config *config, gpt2 *c) {
    const char *width = spelling(config, "n_embd", "hidden_size");
    const char *heads = spelling(config, "n_head", "num_attention_heads");
    const char *blocks = spelling(config, "n_layer", "num_hidden_layers");
    const char *positions = spelling(config, "n_positions", "max_position_embeddings");
    c->vocabulary = stc_config_size(config, "vocab_size", 50257, MOST_ENTRIES);
    c->positions = stc_config_size(config, positions, 1024, MOST_ENTRIES);
    c->width = stc_config_size(config, width, 768, MOST_CHANNELS);
    c->inner = stc_config_size(config, "n_inner", 4 * c->width, MOST_ENTRIES);
    c->heads = stc_config_size(config, heads, 12, MOST_CHANNELS);
    c->blocks = stc_config_size(config, blocks, 12, MOST_BLOCKS);
    if (c->width % c->heads)
        stc_config_refuse(config, heads, "%" PRId64 " heads do not divide the %s of %" PRId64,
                          c->heads, width, c->width);
}

// The defaults are those of GPT2Config. reorder_and_upcast_attn changes nothing in fp32.
static gpt2 read_config(stc_config *config) {
    gpt2 c = {0};
    read_sizes(config, &c);
    c.activation = read_activation(config);
    c.epsilon = read_positive(config, "layer_norm_epsilon", 1e-5);
    c.deviation = read_positive(config, "initializer_range", 0.02);
    c.embedding_dropout = read_rate(config, "embd_pdrop");
    c.attention_dropout = read_rate(config, "attn_pdrop");
    c.residual_dropout = read_rate(config, "resid_pdrop");
    c.scale_by_head_width = stc_config_flag(config, "scale_attn_weights", true);
    c.scale_by_depth = stc_config_flag(config, "scale_attn_by_inverse_layer_idx", false);
    c.tied = stc_config_flag(config, "tie_word_embeddings", true);
    if (stc_config_flag(config, "add_cross_attention", false))
        stc_config_refuse(config, "add_cross_attention", "cross-attention is not implemented");
    if (!stc_config_flag(config, "is_causal", true))
        stc_config_refuse(config, "is_causal", "only causal attention is implemented");
    return c;
}

// ---- The parameters ----

typedef struct module_name {
    char text[48];
} module_name;

static module_name in_block(int block, const char *module) {
    module_name name;
    snprintf(name.text, sizeof name.text, "transformer.h.%d.%s", block, module);
    return name;
}

static stc_parameter add_matrix(stc_model *model, const char *module, int64_t rows, int64_t columns,
                                double deviation) {
    return stc_model_add_parameter(model, STC_TYPE(STC_F32, rows, columns),
                                   (stc_parameter_options){.deviation = deviation}, "%s.weight",
                                   module);
}

static stc_parameter add_bias(stc_model *model, const char *module, int64_t size) {
    return stc_model_add_parameter(model, STC_TYPE(STC_F32, size), (stc_parameter_options){0},
                                   "%s.bias", module);
}

static norm add_norm(stc_model *model, const gpt2 *c, const char *module) {
    stc_parameter gain =
        stc_model_add_parameter(model, STC_TYPE(STC_F32, c->width),
                                (stc_parameter_options){.mean = 1}, "%s.weight", module);
    return (norm){gain, add_bias(model, module, c->width), c->epsilon};
}

static projection add_projection(stc_model *model, module_name module, int64_t in, int64_t out,
                                 double deviation) {
    stc_parameter weight = add_matrix(model, module.text, in, out, deviation);
    return (projection){weight, add_bias(model, module.text, out)};
}

static stc_attention_options attention_options(const gpt2 *c, int block) {
    double scale = c->scale_by_head_width ? 1 / sqrt((double)c->width / (double)c->heads) : 1;
    return (stc_attention_options){.heads = (int)c->heads,
                                   .causal = true,
                                   .scale = c->scale_by_depth ? scale / (block + 1) : scale,
                                   .dropout = c->attention_dropout};
}

static void add_block(stc_model *model, const gpt2 *c, int block) {
    // What writes to the residual stream starts smaller, so its variance does not grow with depth.
    double damped = c->deviation / sqrt(2 * (double)c->blocks);
    int64_t width = c->width;

    residual_layer attention = {.attention = attention_options(c, block),
                                .dropout = c->residual_dropout};
    attention.norm = add_norm(model, c, in_block(block, "ln_1").text);
    attention.in =
        add_projection(model, in_block(block, "attn.c_attn"), width, 3 * width, c->deviation);
    attention.out = add_projection(model, in_block(block, "attn.c_proj"), width, width, damped);
    stc_model_add_layer(model, residual_forward, &attention, sizeof attention, "h.%d.attn", block);

    residual_layer mlp = {.activation = c->activation, .dropout = c->residual_dropout};
    mlp.norm = add_norm(model, c, in_block(block, "ln_2").text);
    mlp.in = add_projection(model, in_block(block, "mlp.c_fc"), width, c->inner, c->deviation);
    mlp.out = add_projection(model, in_block(block, "mlp.c_proj"), c->inner, width, damped);
    stc_model_add_layer(model, residual_forward, &mlp, sizeof mlp, "h.%d.mlp", block);
}

static void build(stc_language_model *language_model) {
    stc_model *model = language_model->model;
    gpt2 c = read_config(language_model->config);
    language_model->vocabulary = c.vocabulary;
    language_model->positions = c.positions;

    embedding_layer embedding = {.dropout = c.embedding_dropout};
    embedding.tokens = add_matrix(model, "transformer.wte", c.vocabulary, c.width, c.deviation);
    embedding.positions = add_matrix(model, "transformer.wpe", c.positions, c.width, c.deviation);
    stc_model_add_layer(model, embedding_forward, &embedding, sizeof embedding, "embedding");

    for (int block = 0; block < c.blocks; block++)
        add_block(model, &c, block);

    head_layer head = {add_norm(model, &c, "transformer.ln_f"), embedding.tokens};
    if (!c.tied)
        head.weight = add_matrix(model, "lm_head", c.vocabulary, c.width, c.deviation);
    stc_model_add_layer(model, head_forward, &head, sizeof head, "head");
}

const stc_architecture stc_gpt2 = {
    .model_type = "gpt2",
    .classes = "[\"GPT2LMHeadModel\"]",
    .optional_prefix = "transformer.",
    .dropout_keys = (const char *const[]){"embd_pdrop", "attn_pdrop", "resid_pdrop", NULL},
    .skipped_suffixes =
        (const char *const[]){".attn.bias", ".attn.masked_bias", "lm_head.weight", NULL},
    .build = build,
};

// GPT-2, with the parameter names and the initialization of transformers' GPT2LMHeadModel.
#include "models/families/architecture.h"
#include "models/families/parts.h"
#include "models/families/settings.h"

#include <stagecoach/generation.h>

#include <math.h>

// ---- The layers ----

typedef struct embedding_layer {
    stc_token_table tokens;
    stc_parameter positions;
    int64_t longest;
    double dropout;
} embedding_layer;

// Either half of a block is x + dropout(out(f(in(norm(x))))), where f attends or activates.
typedef struct residual_layer {
    stc_norm norm;
    stc_projection in, out;
    stc_activation_function *activation; // NULL for attention
    stc_causal_attention attention;
    double dropout;
} residual_layer;

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding_layer *layer = data;
    stc_value ids = stc_token_ids(g, layer->longest);
    stc_value places = stc_positions_of(g, ids);
    stc_value tokens = stc_embed_tokens(g, &layer->tokens, ids, -1);
    stc_value positions = stc_embedding(g, stc_use(g, layer->positions), places);
    *tuple = (stc_tuple){1, {stc_dropout(g, stc_add(g, tokens, positions), layer->dropout)}};
}

// Query, key and value lie side by side, and are taken apart only for the cache.
static stc_value attend(stc_graph *g, const stc_causal_attention *attention, stc_value packed) {
    if (!stc_is_generating(g))
        return stc_ragged_self_attention(g, packed, stc_causal_rows(g), attention->options);
    int64_t width = stc_type_columns(stc_value_type(g, packed)) / 3;
    stc_value parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = stc_slice(g, packed, 2, i * width, width);
    return stc_attend_causally(g, attention, parts[0], parts[1], parts[2]);
}

static void residual_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const residual_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value h = stc_project(g, &layer->in, stc_normalize(g, &layer->norm, x));
    h = layer->activation ? layer->activation(g, h) : attend(g, &layer->attention, h);
    tuple->values[0] = stc_project_residual(g, &layer->out, h, layer->dropout, x);
}

// ---- The config ----

typedef struct gpt2 {
    int64_t vocabulary, positions, width, inner, heads, blocks;
    stc_activation_function *activation;
    double epsilon, deviation;
    double embedding_dropout, attention_dropout, residual_dropout;
    bool scale_by_head_width, scale_by_depth, tied;
} gpt2;

// transformers takes the names that other families use too, and lets them win.
static const char *key_in_use(const stc_config *config, const char *key, const char *alias) {
    return stc_config_has(config, alias) ? alias : key;
}

static void read_sizes(stc_config *config, gpt2 *c) {
    const char *width = key_in_use(config, "n_embd", "hidden_size");
    const char *heads = key_in_use(config, "n_head", "num_attention_heads");
    const char *blocks = key_in_use(config, "n_layer", "num_hidden_layers");
    const char *positions = key_in_use(config, "n_positions", "max_position_embeddings");
    c->vocabulary = stc_config_size(config, "vocab_size", 50257, STC_MOST_ENTRIES);
    c->positions = stc_config_size(config, positions, 1024, STC_MOST_ENTRIES);
    c->width = stc_config_size(config, width, 768, STC_MOST_CHANNELS);
    c->inner = stc_config_size(config, "n_inner", 4 * c->width, STC_MOST_ENTRIES);
    c->heads = stc_read_heads(config, heads, 12, width, c->width);
    c->blocks = stc_config_size(config, blocks, 12, STC_MOST_BLOCKS);
}

// The defaults are those of GPT2Config. reorder_and_upcast_attn changes nothing in fp32.
static gpt2 read_config(stc_config *config) {
    gpt2 c = {0};
    read_sizes(config, &c);
    c.activation = stc_read_activation(config, "activation_function", "gelu_new");
    c.epsilon = stc_read_positive(config, "layer_norm_epsilon", 1e-5);
    c.deviation = stc_read_positive(config, "initializer_range", 0.02);
    c.embedding_dropout = stc_read_dropout(config, "embd_pdrop", 0.1);
    c.attention_dropout = stc_read_dropout(config, "attn_pdrop", 0.1);
    c.residual_dropout = stc_read_dropout(config, "resid_pdrop", 0.1);
    c.scale_by_head_width = stc_config_flag(config, "scale_attn_weights", true);
    c.scale_by_depth = stc_config_flag(config, "scale_attn_by_inverse_layer_idx", false);
    c.tied = stc_config_flag(config, "tie_word_embeddings", true);
    stc_require_self_attention(config, true);
    return c;
}

// ---- The parameters ----

static stc_attention_options attention_options(const gpt2 *c, int block) {
    double scale = c->scale_by_head_width ? 1 / sqrt((double)c->width / (double)c->heads) : 1;
    return (stc_attention_options){.heads = (int)c->heads,
                                   .scale = c->scale_by_depth ? scale / (block + 1) : scale,
                                   .dropout = c->attention_dropout};
}

static void add_block(stc_builder *b, const gpt2 *c, int block) {
    stc_model *model = b->language_model->model;
    stc_enter(b, "transformer.h.%d.", block);
    // What writes to the residual stream starts smaller, so its variance does not grow with depth.
    stc_builder damped = *b;
    damped.deviation /= sqrt(2 * (double)c->blocks);

    stc_parallel_style fused = {STC_COLUMN_PARALLEL, c->width / c->heads, .parts = 3};
    residual_layer attention = {.dropout = c->residual_dropout};
    attention.norm = stc_add_norm(b, "ln_1", c->width);
    attention.in = stc_add_projection(b, "attn.c_attn", c->width, 3 * c->width, true, fused);
    attention.out = stc_add_projection(&damped, "attn.c_proj", c->width, c->width, true,
                                       STC_BY_ROW(fused.head_size));
    attention.attention =
        stc_add_causal_attention(b, "attn", attention_options(c, block), c->width);
    stc_model_add_layer(model, residual_forward, &attention, sizeof attention, "h.%d.attn", block);

    residual_layer mlp = {.activation = c->activation, .dropout = c->residual_dropout};
    mlp.norm = stc_add_norm(b, "ln_2", c->width);
    mlp.in = stc_add_projection(b, "mlp.c_fc", c->width, c->inner, true, STC_BY_COLUMN(1));
    mlp.out = stc_add_projection(&damped, "mlp.c_proj", c->inner, c->width, true, STC_BY_ROW(1));
    stc_model_add_layer(model, residual_forward, &mlp, sizeof mlp, "h.%d.mlp", block);
}

static void build(stc_language_model *language_model) {
    stc_model *model = language_model->model;
    gpt2 c = read_config(language_model->config);
    stc_set_sizes(language_model, c.vocabulary, c.positions);
    stc_builder b = {language_model, .deviation = c.deviation, .epsilon = c.epsilon,
                     .in_out = true};

    embedding_layer embedding = {.longest = c.positions, .dropout = c.embedding_dropout};
    embedding.tokens = stc_add_token_table(&b, "transformer.wte", c.vocabulary, c.width);
    embedding.positions = stc_add_matrix(&b, "transformer.wpe", c.positions, c.width);
    stc_model_add_layer(model, embedding_forward, &embedding, sizeof embedding, "embedding");

    stc_builder blocks = b;
    for (int block = 0; block < c.blocks; block++)
        add_block(&blocks, &c, block);

    language_model->backbone =
        (stc_backbone){c.width, c.deviation, embedding.tokens, c.tied,
                       .norm = stc_add_norm(&b, "transformer.ln_f", c.width)};
}

static stc_status export_config(stc_config *config) {
    gpt2 c = read_config(config);
    // The default attention of transformers 4 ignores both settings of the scale.
    if (c.scale_by_depth || !c.scale_by_head_width)
        stc_config_set(config, "_attn_implementation", "\"eager\"");

    // llama.cpp's converter reads these, under these names and with no defaults.
    stc_write_size(config, "n_ctx", c.positions);
    stc_write_size(config, "n_embd", c.width);
    stc_write_size(config, "n_head", c.heads);
    stc_write_size(config, "n_layer", c.blocks);
    stc_write_size(config, "vocab_size", c.vocabulary);
    stc_config_set_number(config, "layer_norm_epsilon", c.epsilon);
    return stc_config_status(config);
}

const stc_architecture stc_gpt2 = {
    .model_type = "gpt2",
    .kind = STC_DECODER_ONLY,
    .class_prefix = "GPT2",
    .language_class = "LMHeadModel",
    .optional_prefix = "transformer.",
    .dropout_keys = (const char *const[]){"embd_pdrop", "attn_pdrop", "resid_pdrop", NULL},
    .skipped_suffixes = (const char *const[]){".attn.bias", ".attn.masked_bias", NULL},
    .token_suffixes = (const char *const[]){"wte.weight", "lm_head.weight", NULL},
    .blocks = "transformer.h.",
    .embedding = "transformer.wte",
    .decoder = "lm_head",
    .in_out = true,
    .head = "lm_head.weight",
    .aliases = (const char *const[]){"wte.weight", "lm_head.weight", NULL},
    .build = build,
    .export_config = export_config,
};

// T5, T5 1.1 and Flan-T5, with the parameter names of transformers' T5ForConditionalGeneration.
// The encoder's layers come first, and leave their result for the decoder's cross-attention:
//
//     source ─▶ embedding ─▶ attention, MLP, ... ─▶ norm ─────────┐
//                                                                 ▼
//     tokens ──────────────▶ embedding ─▶ attention, cross-attention, MLP, ... ─▶ head
//
// A generation's batch has a source only when a row begins. Otherwise the encoder's layers are
// empty, and cross-attention reads its cache.
#include "models/families/architecture.h"
#include "models/families/parts.h"
#include "models/families/t5_config.h"

#include <stagecoach/dataset.h>
#include <stagecoach/generation.h>

#include <math.h>
#include <stdio.h>

static const char encoded[] = "the encoder's output";

// ---- The layers ----

typedef struct embedding_layer {
    stc_token_table tokens;
    stc_norm encoder_norm;
    double dropout;
} embedding_layer;

// All attention layers of a stack share one table, with a row for each bucket of distances.
typedef struct position_bias {
    stc_parameter table;
    stc_t5_buckets buckets;
} position_bias;

typedef struct attention_layer {
    stc_norm norm;
    stc_projection query, key, value, out;
    position_bias bias; // not in cross-attention
    stc_attention_options options;
    stc_parameter keys, values; // the cache of cross-attention
    stc_causal_attention causal;
} attention_layer;

typedef struct mlp_layer {
    stc_norm norm;
    stc_projection in, up, out; // `up` only if it is gated
    stc_activation_function *activation;
    double dropout;
} mlp_layer;

static bool encodes(stc_graph *g) {
    return !stc_is_generating(g) || stc_batch_has(g, STC_SOURCE_IDS);
}

static stc_value embed(stc_graph *g, const embedding_layer *layer, const char *tensor) {
    stc_value x = stc_embed_tokens(g, &layer->tokens, stc_batch_tokens(g, tensor), -1);
    if (stc_value_type(g, x).dtype == STC_F16)
        return stc_graph_fail(g, "T5's activations overflow in fp16; use bf16 or fp32");
    return stc_dropout(g, x, layer->dropout);
}

static void encoder_embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    if (encodes(g))
        *tuple = (stc_tuple){1, {embed(g, data, STC_SOURCE_IDS)}};
}

static void decoder_embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding_layer *layer = data;
    if (!stc_is_generating(g) && stc_batch_has(g, STC_POSITIONS))
        stc_graph_fail(g, "a row of T5 has one source, so it cannot hold several documents");
    if (encodes(g)) {
        stc_value h = stc_normalize(g, &layer->encoder_norm, tuple->values[0]);
        stc_stash(g, encoded, stc_dropout(g, h, layer->dropout));
    }
    *tuple = (stc_tuple){1, {embed(g, layer, STC_INPUT_IDS)}};
}

static stc_attention_bias bias_by_distance(stc_graph *g, const position_bias *bias) {
    int64_t reach = stc_t5_reach(bias->buckets), count = 2 * reach + 1;
    int32_t buckets[2 * STC_T5_MOST_DISTANCE + 1];
    for (int64_t distance = -reach; distance <= reach; distance++)
        buckets[reach + distance] = stc_t5_bucket(bias->buckets, distance);
    stc_value indices = stc_constant(g, STC_TYPE(STC_I32, count), buckets);
    return (stc_attention_bias){.by_distance = stc_embedding(g, stc_use(g, bias->table), indices)};
}

static void self_attention_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const attention_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value h = stc_normalize(g, &layer->norm, x);
    stc_value q = stc_project(g, &layer->query, h);
    stc_value k = stc_project(g, &layer->key, h);
    stc_value v = stc_project(g, &layer->value, h);
    stc_attention_bias bias = bias_by_distance(g, &layer->bias);
    if (layer->bias.buckets.bidirectional) {
        stc_attention_rows rows = {.lengths = stc_batch_input(g, STC_SOURCE_LENGTHS)};
        h = stc_biased_attention(g, q, k, v, bias, rows, layer->options);
    } else {
        h = stc_attend_causally_with_bias(g, &layer->causal, q, k, v, bias);
    }
    tuple->values[0] = stc_project_residual(g, &layer->out, h, layer->options.dropout, x);
}

static void cross_attention_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const attention_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value q = stc_project(g, &layer->query, stc_normalize(g, &layer->norm, x));
    stc_value k = STC_ABSENT, v = STC_ABSENT;
    if (encodes(g)) {
        stc_value source = stc_fetch(g, encoded);
        k = stc_project(g, &layer->key, source);
        v = stc_project(g, &layer->value, source);
    }
    stc_attention_rows rows = {.lengths = stc_batch_input(g, STC_SOURCE_LENGTHS)};
    if (stc_is_generating(g)) {
        stc_value keys = stc_use(g, layer->keys);
        stc_value values = stc_use(g, layer->values);
        if (encodes(g)) {
            stc_store_rows(g, keys, stc_batch_input(g, STC_SOURCE_PLACES), k);
            stc_store_rows(g, values, stc_batch_input(g, STC_SOURCE_PLACES), v);
        }
        k = keys;
        v = values;
        rows.slots = stc_batch_input(g, STC_CACHE_SLOTS);
    }
    stc_value h = stc_ragged_attention(g, q, k, v, rows, layer->options);
    tuple->values[0] = stc_project_residual(g, &layer->out, h, layer->options.dropout, x);
}

static void mlp_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const mlp_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value normalized = stc_normalize(g, &layer->norm, x);
    stc_value h = layer->activation(g, stc_project(g, &layer->in, normalized));
    if (layer->up.weight.id)
        h = stc_multiply(g, h, stc_project(g, &layer->up, normalized));
    h = stc_dropout(g, h, layer->dropout);
    tuple->values[0] = stc_project_residual(g, &layer->out, h, layer->dropout, x);
}

static void encoder_attention_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    if (encodes(g))
        self_attention_forward(g, data, tuple);
}

static void encoder_mlp_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    if (encodes(g))
        mlp_forward(g, data, tuple);
}

// ---- The parameters ----

// The builder's deviation is the config's factor, and each matrix divides it by a root of its own.
static stc_builder scaled(const stc_builder *b, int64_t size) {
    stc_builder smaller = *b;
    smaller.deviation /= sqrt((double)size);
    return smaller;
}

static stc_projection add_linear(stc_builder b, const char *parent, const char *name, int64_t in,
                                 int64_t out, stc_parallel_style style) {
    char module[32];
    snprintf(module, sizeof module, "%s.%s", parent, name);
    return stc_add_projection(&b, module, in, out, false, style);
}

// The scores are not scaled. A fresh query is smaller instead.
static attention_layer add_attention(const stc_builder *b, const stc_t5_config *c,
                                     const char *module) {
    int64_t width = c->width, inner = c->heads * c->head_size;
    stc_parallel_style by_head = STC_BY_COLUMN(c->head_size);
    attention_layer layer = {.options = {(int)c->heads, .scale = 1, .dropout = c->dropout}};
    layer.norm = stc_add_norm(b, "layer_norm", width);
    layer.query = add_linear(scaled(b, width * c->head_size), module, "q", width, inner, by_head);
    layer.key = add_linear(scaled(b, width), module, "k", width, inner, by_head);
    layer.value = add_linear(scaled(b, width), module, "v", width, inner, by_head);
    layer.out = add_linear(scaled(b, inner), module, "o", inner, width, STC_BY_ROW(c->head_size));
    return layer;
}

// A stack's first block holds its table.
static attention_layer add_self_attention(const stc_builder *b, const stc_t5_config *c,
                                          position_bias *bias) {
    attention_layer layer = add_attention(b, c, "SelfAttention");
    stc_builder table = scaled(b, c->width);
    if (!bias->table.id)
        bias->table = stc_add_matrix(&table, "SelfAttention.relative_attention_bias",
                                     bias->buckets.count, c->heads);
    layer.bias = *bias;
    if (!bias->buckets.bidirectional)
        layer.causal =
            stc_add_causal_attention(b, "SelfAttention", layer.options, c->heads * c->head_size);
    return layer;
}

static attention_layer add_cross_attention(const stc_builder *b, const stc_t5_config *c) {
    const char *module = "EncDecAttention";
    attention_layer layer = add_attention(b, c, module);
    int64_t positions = b->language_model->cache_source_positions;
    layer.keys = stc_add_cache(b, module, "key_cache", positions, c->heads, c->head_size);
    layer.values = stc_add_cache(b, module, "value_cache", positions, c->heads, c->head_size);
    return layer;
}

static mlp_layer add_mlp(const stc_builder *b, const stc_t5_config *c) {
    const char *module = "DenseReluDense";
    int64_t width = c->width, inner = c->inner;
    mlp_layer layer = {.activation = c->activation, .dropout = c->dropout};
    layer.norm = stc_add_norm(b, "layer_norm", width);
    layer.in = add_linear(scaled(b, width), module, c->gated ? "wi_0" : "wi", width, inner,
                          STC_BY_COLUMN(1));
    if (c->gated)
        layer.up = add_linear(scaled(b, width), module, "wi_1", width, inner, STC_BY_COLUMN(1));
    layer.out = add_linear(scaled(b, inner), module, "wo", inner, width, STC_BY_ROW(1));
    return layer;
}

static void add_encoder(stc_builder b, const stc_t5_config *c) {
    stc_model *model = b.language_model->model;
    position_bias bias = {.buckets = c->buckets};
    bias.buckets.bidirectional = true;
    for (int block = 0; block < c->encoder_blocks; block++) {
        stc_enter(&b, "encoder.block.%d.layer.0.", block);
        attention_layer attention = add_self_attention(&b, c, &bias);
        stc_model_add_layer(model, encoder_attention_forward, &attention, sizeof attention,
                            "encoder.%d.attention", block);
        stc_enter(&b, "encoder.block.%d.layer.1.", block);
        mlp_layer mlp = add_mlp(&b, c);
        stc_model_add_layer(model, encoder_mlp_forward, &mlp, sizeof mlp, "encoder.%d.mlp", block);
    }
}

static void add_decoder(stc_builder b, const stc_t5_config *c) {
    stc_model *model = b.language_model->model;
    position_bias bias = {.buckets = c->buckets};
    for (int block = 0; block < c->decoder_blocks; block++) {
        stc_enter(&b, "decoder.block.%d.layer.0.", block);
        attention_layer attention = add_self_attention(&b, c, &bias);
        stc_model_add_layer(model, self_attention_forward, &attention, sizeof attention,
                            "decoder.%d.attention", block);
        stc_enter(&b, "decoder.block.%d.layer.1.", block);
        attention = add_cross_attention(&b, c);
        stc_model_add_layer(model, cross_attention_forward, &attention, sizeof attention,
                            "decoder.%d.cross_attention", block);
        stc_enter(&b, "decoder.block.%d.layer.2.", block);
        mlp_layer mlp = add_mlp(&b, c);
        stc_model_add_layer(model, mlp_forward, &mlp, sizeof mlp, "decoder.%d.mlp", block);
    }
}

static void build(stc_language_model *language_model) {
    stc_model *model = language_model->model;
    stc_t5_config c = stc_t5_read_config(language_model->config);
    stc_set_sizes(language_model, c.vocabulary, c.positions);
    language_model->start_token = c.start;
    language_model->padding_token = c.padding;
    stc_builder b = {language_model, .deviation = c.factor, .gain = c.factor, .epsilon = c.epsilon,
                     .rms_norms = true};

    embedding_layer embedding = {stc_add_token_table(&b, "shared", c.vocabulary, c.width),
                                 .dropout = c.dropout};
    stc_model_add_layer(model, encoder_embedding_forward, &embedding, sizeof embedding,
                        "encoder.embedding");
    add_encoder(b, &c);
    embedding.encoder_norm = stc_add_norm(&b, "encoder.final_layer_norm", c.width);
    stc_model_add_layer(model, decoder_embedding_forward, &embedding, sizeof embedding,
                        "decoder.embedding");
    add_decoder(b, &c);
    stc_norm norm = stc_add_norm(&b, "decoder.final_layer_norm", c.width);
    language_model->backbone =
        (stc_backbone){c.width, c.factor, embedding.tokens, c.tied, norm, .dropout = c.dropout};
}

static stc_language_head add_language_head(stc_language_model *language_model) {
    stc_language_head head = stc_add_linear_head(language_model);
    if (stc_t5_read_config(language_model->config).scales_output)
        head.scale = 1 / sqrt((double)language_model->backbone.width);
    return head;
}

const stc_architecture stc_t5 = {
    .model_type = "t5",
    .kind = STC_ENCODER_DECODER,
    .class_prefix = "T5",
    .language_class = "ForConditionalGeneration",
    .build = build,
    .add_language_head = add_language_head,
    .suit_weights = stc_t5_suit_weights,
    .export_config = stc_t5_export_config,
    .blocks = "encoder.block.",
    .decoder_blocks = "decoder.block.",
    .embedding = "shared",
    .decoder = "lm_head",
    .head = "lm_head.weight",
    .relative_positions = true,
    .dropout_keys = (const char *const[]){"dropout_rate", NULL},
    .skipped_suffixes =
        (const char *const[]){".EncDecAttention.relative_attention_bias.weight", NULL},
    .token_suffixes = (const char *const[]){"shared.weight", "lm_head.weight", NULL},
    .table_suffixes = (const char *const[]){".relative_attention_bias.weight", NULL},
    // clang-format off
    .aliases = (const char *const[]){
        "shared.weight", "encoder.embed_tokens.weight",
        "shared.weight", "decoder.embed_tokens.weight",
        "shared.weight", "lm_head.weight",
        NULL},
    // clang-format on
};

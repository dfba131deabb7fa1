// BERT, with the parameter names of transformers' BertForMaskedLM. Unless the batch has
// STC_TOKEN_TYPES, every token has type 0.
#include "models/families/architecture.h"
#include "models/families/parts.h"
#include "models/families/settings.h"

#include <stagecoach/dataset.h>

#include <string.h>

// ---- The layers ----

typedef struct embedding_layer {
    stc_token_table tokens;
    stc_parameter positions, types;
    int64_t longest, padding;
    stc_norm norm;
    double dropout;
} embedding_layer;

// Either half of a block ends with norm(x + dropout(dense(h))).
typedef struct output {
    stc_projection dense;
    stc_norm norm;
    double dropout;
} output;

typedef struct attention_layer {
    stc_projection query, key, value;
    stc_attention_options options;
    output output;
} attention_layer;

typedef struct mlp_layer {
    stc_projection in;
    stc_activation_function *activation;
    output output;
} mlp_layer;

static void embedding_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const embedding_layer *layer = data;
    stc_value ids = stc_token_ids(g, layer->longest);
    stc_value places = stc_positions_of(g, ids);
    stc_value types = stc_batch_has(g, STC_TOKEN_TYPES) ? stc_batch_input(g, STC_TOKEN_TYPES)
                                                        : stc_fill(g, STC_SCALAR(STC_I32), 0);
    stc_value x = stc_embed_tokens(g, &layer->tokens, ids, layer->padding);
    x = stc_add(g, x, stc_embedding(g, stc_use(g, layer->types), types));
    x = stc_add(g, x, stc_embedding(g, stc_use(g, layer->positions), places));
    *tuple = (stc_tuple){1, {stc_dropout(g, stc_normalize(g, &layer->norm, x), layer->dropout)}};
}

static stc_value add_and_normalize(stc_graph *g, const output *out, stc_value x, stc_value h) {
    return stc_normalize(g, &out->norm, stc_project_residual(g, &out->dense, h, out->dropout, x));
}

static void attention_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const attention_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value q = stc_project(g, &layer->query, x);
    stc_value k = stc_project(g, &layer->key, x);
    stc_value v = stc_project(g, &layer->value, x);
    stc_attention_rows rows = {.lengths = stc_batch_input(g, STC_LENGTHS)};
    rows.documents = stc_batch_documents(g);
    stc_value h = stc_ragged_attention(g, q, k, v, rows, layer->options);
    tuple->values[0] = add_and_normalize(g, &layer->output, x, h);
}

static void mlp_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const mlp_layer *layer = data;
    stc_value x = tuple->values[0];
    stc_value h = layer->activation(g, stc_project(g, &layer->in, x));
    tuple->values[0] = add_and_normalize(g, &layer->output, x, h);
}

// ---- The config ----

typedef struct bert {
    int64_t vocabulary, positions, types, width, inner, heads, blocks, padding;
    stc_activation_function *activation;
    double epsilon, deviation, dropout, attention_dropout;
    bool tied;
} bert;

// The defaults are those of BertConfig.
static bert read_config(stc_config *config) {
    bert c = {0};
    c.vocabulary = stc_config_size(config, "vocab_size", 30522, STC_MOST_ENTRIES);
    c.positions = stc_config_size(config, "max_position_embeddings", 512, STC_MOST_ENTRIES);
    c.types = stc_config_size(config, "type_vocab_size", 2, STC_MOST_ENTRIES);
    c.width = stc_config_size(config, "hidden_size", 768, STC_MOST_CHANNELS);
    c.inner = stc_config_size(config, "intermediate_size", 3072, STC_MOST_ENTRIES);
    c.heads = stc_read_heads(config, "num_attention_heads", 12, "hidden_size", c.width);
    c.blocks = stc_config_size(config, "num_hidden_layers", 12, STC_MOST_BLOCKS);
    c.padding =
        stc_read_padding(config, c.vocabulary, stc_config_is_null(config, "pad_token_id") ? -1 : 0);
    c.activation = stc_read_activation(config, "hidden_act", "gelu");
    c.epsilon = stc_read_positive(config, "layer_norm_eps", 1e-12);
    c.deviation = stc_read_positive(config, "initializer_range", 0.02);
    c.dropout = stc_read_dropout(config, "hidden_dropout_prob", 0.1);
    c.attention_dropout = stc_read_dropout(config, "attention_probs_dropout_prob", 0.1);
    c.tied = stc_config_flag(config, "tie_word_embeddings", true);

    if (strcmp(stc_config_string(config, "position_embedding_type", "absolute"), "absolute") != 0)
        stc_config_refuse(config, "position_embedding_type", "only absolute is implemented");
    if (stc_config_flag(config, "is_decoder", false))
        stc_config_refuse(config, "is_decoder", "BERT is implemented only as an encoder");
    stc_require_self_attention(config, false);
    return c;
}

// ---- The parameters ----

static embedding_layer add_embedding(stc_builder *b, const bert *c) {
    stc_enter(b, "bert.embeddings.");
    embedding_layer layer = {.longest = c->positions, .padding = c->padding, .dropout = c->dropout};
    layer.tokens = stc_add_token_table(b, "word_embeddings", c->vocabulary, c->width);
    layer.positions = stc_add_matrix(b, "position_embeddings", c->positions, c->width);
    layer.types = stc_add_matrix(b, "token_type_embeddings", c->types, c->width);
    layer.norm = stc_add_norm(b, "LayerNorm", c->width);
    return layer;
}

static output add_output(const stc_builder *b, const bert *c, int64_t in, int64_t head_size) {
    stc_projection dense =
        stc_add_projection(b, "output.dense", in, c->width, true, STC_BY_ROW(head_size));
    return (output){dense, stc_add_norm(b, "output.LayerNorm", c->width), c->dropout};
}

static void add_block(stc_builder *b, const bert *c, int block) {
    stc_model *model = b->language_model->model;
    stc_enter(b, "bert.encoder.layer.%d.attention.", block);
    attention_layer attention = {
        .options = {.heads = (int)c->heads, .dropout = c->attention_dropout}};
    stc_parallel_style by_head = STC_BY_COLUMN(c->width / c->heads);
    attention.query = stc_add_projection(b, "self.query", c->width, c->width, true, by_head);
    attention.key = stc_add_projection(b, "self.key", c->width, c->width, true, by_head);
    attention.value = stc_add_projection(b, "self.value", c->width, c->width, true, by_head);
    attention.output = add_output(b, c, c->width, by_head.head_size);
    stc_model_add_layer(model, attention_forward, &attention, sizeof attention,
                        "layer.%d.attention", block);

    stc_enter(b, "bert.encoder.layer.%d.", block);
    mlp_layer mlp = {.activation = c->activation};
    mlp.in =
        stc_add_projection(b, "intermediate.dense", c->width, c->inner, true, STC_BY_COLUMN(1));
    mlp.output = add_output(b, c, c->inner, 1);
    stc_model_add_layer(model, mlp_forward, &mlp, sizeof mlp, "layer.%d.mlp", block);
}

static void build(stc_language_model *language_model) {
    stc_model *model = language_model->model;
    bert c = read_config(language_model->config);
    stc_set_sizes(language_model, c.vocabulary, c.positions);
    stc_builder b = {language_model, .deviation = c.deviation, .epsilon = c.epsilon};

    embedding_layer embedding = add_embedding(&b, &c);
    stc_model_add_layer(model, embedding_forward, &embedding, sizeof embedding, "embedding");
    for (int block = 0; block < c.blocks; block++)
        add_block(&b, &c, block);
    language_model->backbone =
        (stc_backbone){c.width, c.deviation, embedding.tokens, .tied = c.tied};
}

// An untied decoder has a bias of its own. The other is then never used, so it is frozen.
static stc_language_head add_language_head(stc_language_model *language_model) {
    bert c = read_config(language_model->config);
    stc_builder b = {language_model, .deviation = c.deviation, .epsilon = c.epsilon};
    stc_enter(&b, "cls.");
    stc_language_head head = {c.vocabulary, language_model->backbone.tokens,
                              .activation = c.activation};
    head.dense = stc_add_projection(&b, "predictions.transform.dense", c.width, c.width, true,
                                    (stc_parallel_style){0});
    head.norm = stc_add_norm(&b, "predictions.transform.LayerNorm", c.width);
    head.bias = stc_add_token_bias(&b, "predictions", c.vocabulary);
    if (!c.tied) {
        stc_model_freeze(language_model->model, head.bias);
        head.table = stc_add_token_table(&b, "predictions.decoder", c.vocabulary, c.width);
        head.bias = stc_add_token_bias(&b, "predictions.decoder", c.vocabulary);
    }
    return head;
}

const stc_architecture stc_bert = {
    .model_type = "bert",
    .kind = STC_ENCODER_ONLY,
    .class_prefix = "Bert",
    .language_class = "ForMaskedLM",
    .optional_prefix = "bert.",
    .dropout_keys =
        (const char *const[]){"hidden_dropout_prob", "attention_probs_dropout_prob", NULL},
    .skipped_suffixes = (const char *const[]){".position_ids", ".token_type_ids", NULL},
    .spare_suffixes =
        (const char *const[]){"pooler.dense.weight", "pooler.dense.bias", "seq_relationship.weight",
                              "seq_relationship.bias", NULL},
    .token_suffixes = (const char *const[]){"word_embeddings.weight", "predictions.bias",
                                            "decoder.weight", "decoder.bias", NULL},
    .blocks = "bert.encoder.layer.",
    .embedding = "bert.embeddings.word_embeddings",
    .decoder = "cls.predictions.decoder",
    .head = "cls.predictions.transform.dense.weight",
    .pooler = "bert.pooler.dense",
    // clang-format off
    .aliases = (const char *const[]){
        "LayerNorm.weight", "LayerNorm.gamma",
        "LayerNorm.bias", "LayerNorm.beta",
        "word_embeddings.weight", "cls.predictions.decoder.weight",
        "cls.predictions.bias", "cls.predictions.decoder.bias",
        NULL},
    // clang-format on
    .tied_parameters = {"cls.predictions.bias", "cls.predictions.decoder.bias"},
    .build = build,
    .add_language_head = add_language_head,
};

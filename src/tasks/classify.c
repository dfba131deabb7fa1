// A class or a score for a text, as transformers' classes for sequence classification give it.
#include "tasks/labels.h"
#include "tasks/tasks.h"

#include <stagecoach/ext/architecture.h>
#include <stagecoach/random.h>

// ---- The head ----

// BERT's is classifier(dropout(tanh(pooler(h)))), and a decoder's has only the classifier.
typedef struct head_layer {
    stc_backbone backbone;
    stc_projection pooler, classifier;
    double dropout;
    bool reads_first_token;
    int32_t padding; // a token, or STC_NO_TOKEN
} head_layer;

static stc_value classify(stc_graph *g, const head_layer *layer, stc_value h) {
    if (layer->pooler.weight.id)
        h = stc_dropout(g, stc_tanh(g, stc_project(g, &layer->pooler, h)), layer->dropout);
    return stc_project(g, &layer->classifier, h);
}

// The position of each row's last token that is not padding, as (B, 1).
static stc_value last_positions(stc_graph *g, int32_t padding) {
    stc_value ids = stc_batch_input(g, STC_INPUT_IDS);
    stc_value positions = stc_range(g, stc_value_type(g, ids).shape[1]);
    stc_value lengths = stc_reshape(g, stc_batch_input(g, STC_LENGTHS), STC_TYPE(STC_I32, -1, 1));
    stc_value zero = stc_scalar_like(g, positions, 0);
    stc_value real = stc_where(g, stc_less(g, positions, lengths), positions, zero);
    real = stc_where(g, stc_equal(g, ids, stc_scalar_like(g, ids, padding)), zero, real);
    return stc_argmax(g, stc_cast(g, real, STC_F32), -1, true);
}

// Of h (B, T, C), as (B, C).
static stc_value pool(stc_graph *g, const head_layer *layer, stc_value h) {
    stc_type type = stc_value_type(g, h);
    if (layer->reads_first_token) {
        h = stc_slice(g, h, 1, 0, 1);
    } else {
        stc_value last =
            stc_reshape(g, last_positions(g, layer->padding), STC_TYPE(STC_I32, -1, 1, 1));
        last = stc_broadcast_to(g, last, STC_TYPE(STC_I32, type.shape[0], 1, type.shape[2]));
        h = stc_gather(g, h, 1, last);
    }
    return stc_reshape(g, h, STC_TYPE(type.dtype, type.shape[0], type.shape[2]));
}

static void add_class_loss(stc_graph *g, stc_value logits, stc_value targets) {
    stc_value right = stc_equal(g, stc_argmax(g, logits, -1, false), targets);
    stc_add_loss(g, "cross_entropy", stc_cross_entropy(g, logits, targets), STC_PER_TARGET,
                 STC_TARGETS);
    stc_add_metric(g, "accuracy", stc_sum(g, stc_cast(g, right, STC_F32)), STC_PER_TARGET,
                   STC_TARGETS);
}

static void add_score_loss(stc_graph *g, stc_value outputs, stc_value targets) {
    stc_type type = stc_value_type(g, outputs);
    stc_value scores = stc_reshape(g, outputs, STC_TYPE(type.dtype, type.shape[0], type.shape[1]));
    stc_value ignored = stc_equal(g, targets, stc_scalar_like(g, targets, STC_IGNORE));
    scores = stc_where(g, ignored, stc_scalar_like(g, scores, 0), scores);
    stc_value error = stc_squared_error(g, scores, stc_raw_batch_input(g, STC_SCORES));
    stc_add_loss(g, "squared_error", error, STC_PER_TARGET, STC_TARGETS);
}

// The head runs on every token in training. That costs about a twelfth of one block, and lets the
// rows lie end to end, or be divided among ranks.
static void head_forward(stc_graph *g, const void *data, stc_tuple *tuple) {
    const head_layer *layer = data;
    stc_value h = stc_hidden_states(g, &layer->backbone, tuple);
    if (stc_graph_mode(g) == STC_PREDICT) {
        *tuple = (stc_tuple){1, {stc_cast(g, classify(g, layer, pool(g, layer, h)), STC_F32)}};
        return;
    }
    stc_value outputs = classify(g, layer, h);
    bool is_score = stc_type_columns(stc_value_type(g, outputs)) == 1;
    (is_score ? add_score_loss : add_class_loss)(g, outputs, stc_batch_input(g, STC_TARGETS));
    tuple->count = 0;
}

static stc_projection add_projection(stc_language_model *model, const char *module, int64_t outputs,
                                     bool biased) {
    stc_parameter_options weight = {.deviation = model->backbone.deviation, .optional = true};
    stc_projection projection = {
        .weight =
            stc_model_add_parameter(model->model, STC_TYPE(STC_F32, outputs, model->backbone.width),
                                    weight, "%s.weight", module)};
    if (biased)
        projection.bias =
            stc_model_add_parameter(model->model, STC_TYPE(STC_F32, outputs),
                                    (stc_parameter_options){.optional = true}, "%s.bias", module);
    return projection;
}

static const char dropout_key[] = "classifier_dropout";

static void add_head(stc_language_model *model) {
    const char *pooler = model->architecture->pooler;
    head_layer layer = {model->backbone, .reads_first_token = model->masked,
                        .padding = stc_config_token(model->config, "pad_token_id", 0)};
    if (pooler) {
        layer.pooler = add_projection(model, pooler, model->backbone.width, true);
        layer.dropout =
            stc_config_number(model->config, dropout_key,
                              stc_config_number(model->config, "hidden_dropout_prob", 0.1));
    }
    layer.classifier = add_projection(model, pooler ? "classifier" : "score",
                                      stc_label_count(model->config), pooler);
    stc_model_add_layer(model->model, head_forward, &layer, sizeof layer, "head");
}

// ---- Records ----

// The head knows only the config's padding, so a decoder's row loses any other from its end.
static int64_t trim_to_scored(const stc_language_model *model, const stc_tokenizer *tokenizer,
                              stc_tokens *ids) {
    if (model->masked)
        return 0;
    int32_t padding = stc_padding_token(model, tokenizer);
    int64_t position = ids->count - 1;
    while (position > 0 && ids->ids[position] == padding)
        position--;
    if (padding != stc_config_token(model->config, "pad_token_id", 0))
        ids->count = position + 1;
    return position;
}

// A sequence of `count` that has `number` at one position.
static void put_one(stc_record *record, const char *tensor, double padding, int64_t count,
                    int64_t position, double number) {
    stc_record_repeat(record, tensor, padding, position);
    stc_record_repeat(record, tensor, number, 1);
    stc_record_repeat(record, tensor, padding, count - position - 1);
}

static void tokenize(stc_record *record, stc_tokens *ids, stc_tokens *types) {
    stc_text_pair pair = {0};
    pair.first = stc_record_text(record, "text", &pair.first_size);
    if (stc_record_has(record, "text_pair"))
        pair.second = stc_record_text(record, "text_pair", &pair.second_size);
    const stc_tokenizer *tokenizer = stc_record_tokenizer(record);
    int64_t limit = stc_record_limit(record, STC_INPUT_IDS);
    bool is_cut = false;
    if (tokenizer)
        stc_record_check(record,
                         stc_tokenizer_encode_pair(tokenizer, pair, limit, ids, types, &is_cut));
    stc_record_fit(record, STC_INPUT_IDS, is_cut ? limit + 1 : ids->count);
    if (!ids->count)
        stc_record_refuse(record, "\"text\" has no tokens, so there is nothing to classify");
}

static void encode(stc_record *record, const void *context) {
    const stc_language_model *model = context;
    bool is_score = stc_labels_are_scores(model->config);
    double label = is_score ? stc_read_score(record) : stc_read_class(record, model->config);
    stc_tokens ids = {0}, types = {0};
    tokenize(record, &ids, &types);
    if (ids.count) {
        int64_t position = trim_to_scored(model, stc_record_tokenizer(record), &ids);
        stc_record_append(record, STC_INPUT_IDS, ids.ids, ids.count);
        put_one(record, STC_TARGETS, STC_IGNORE, ids.count, position, is_score ? 0 : label);
        if (model->masked)
            stc_record_append(record, STC_TOKEN_TYPES, types.ids, types.count);
        if (is_score)
            put_one(record, STC_SCORES, 0, ids.count, position, label);
    }
    stc_tokens_clear(&types);
    stc_tokens_clear(&ids);
}

static void adapt(stc_record_format *format, const void *context) {
    const stc_language_model *model = context;
    stc_record_tensor *next = &format->tensors[2];
    if (model->masked)
        *next++ = (stc_record_tensor){STC_TOKEN_TYPES, STC_I32, .lengths = STC_LENGTHS};
    if (stc_labels_are_scores(model->config))
        *next = (stc_record_tensor){STC_SCORES, STC_F32, .lengths = STC_LENGTHS};
}

static uint64_t digest(const void *context) {
    const stc_language_model *model = context;
    uint64_t sum = stc_random_derive(stc_labels_digest(model->config), model->masked);
    sum = stc_random_derive(sum, (uint64_t)model->vocabulary);
    return stc_random_derive(sum, (uint64_t)stc_config_token(model->config, "pad_token_id", 0));
}

static const stc_record_format format = {
    .keys = {{"text", STC_LABEL_KEY}},
    .tensors = {{STC_INPUT_IDS, STC_I32, .lengths = STC_LENGTHS},
                {STC_TARGETS, STC_I32, STC_LENGTHS, STC_IGNORE, .is_target = true}},
    .encode = encode,
    .adapt = adapt,
    .digest = digest,
};

// ---- The task ----

static stc_status configure(stc_language_model *model) {
    const stc_classify_options *options = model->task_options;
    stc_record_format unadapted = format; // there is no head yet to adapt it to
    unadapted.adapt = NULL;
    return stc_configure_labels(model->config, model->source_has_head,
                                options ? options : &(stc_classify_options){0}, &unadapted);
}

const stc_task stc_classify_task = {
    .name = "classify",
    .backbones = STC_DECODER_ONLY | STC_ENCODER_ONLY,
    .format = &format,
    .padding_free = true,
    .unit = "record",
    .class_suffix = "ForSequenceClassification",
    .peft_task_type = "SEQ_CLS",
    .dropout_key = dropout_key,
    .configure = configure,
    .add_head = add_head,
};

#include "models/families/parts.h"

#include "models/adapter/adapter.h"

#include <stagecoach/dataset.h>
#include <stagecoach/generation.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

// ---- Declaring ----

static int64_t cache_length(const stc_language_model *language_model, int64_t asked) {
    bool fits =
        asked <= language_model->positions || language_model->architecture->relative_positions;
    return !language_model->cache_rows ? 0 : asked > 0 && fits ? asked : language_model->positions;
}

void stc_set_sizes(stc_language_model *language_model, int64_t vocabulary, int64_t positions) {
    language_model->vocabulary = vocabulary;
    language_model->positions = positions;
    if (language_model->masked || language_model->cache_rows < 0)
        language_model->cache_rows = 0;
    language_model->cache_positions = cache_length(language_model, language_model->cache_positions);
    if (language_model->architecture->kind == STC_ENCODER_DECODER)
        language_model->cache_source_positions =
            cache_length(language_model, language_model->cache_source_positions);
}

void stc_enter(stc_builder *builder, const char *prefix_format, ...) {
    va_list arguments;
    va_start(arguments, prefix_format);
    vsnprintf(builder->prefix, sizeof builder->prefix, prefix_format, arguments);
    va_end(arguments);
}

static stc_parameter declare(const stc_builder *builder, const char *module, const char *member,
                             stc_type type, stc_parameter_options options) {
    return stc_model_add_parameter(builder->language_model->model, type, options, "%s%s.%s",
                                   builder->prefix, module, member);
}

static const stc_parameter_placement whole = {0}, by_token = {STC_AXIS_TP, .padded = true};

static stc_parameter add_weight(const stc_builder *builder, const char *module, int64_t rows,
                                int64_t columns, stc_parameter_placement placement) {
    return declare(
        builder, module, "weight", STC_TYPE(STC_F32, rows, columns),
        (stc_parameter_options){.deviation = builder->deviation, .placement = placement});
}

static stc_parameter add_bias(const stc_builder *builder, const char *module, int64_t size,
                              stc_parameter_placement placement) {
    return declare(builder, module, "bias", STC_TYPE(STC_F32, size),
                   (stc_parameter_options){.placement = placement});
}

stc_parameter stc_add_matrix(const stc_builder *builder, const char *module, int64_t rows,
                             int64_t columns) {
    return add_weight(builder, module, rows, columns, whole);
}

stc_parameter stc_add_token_bias(const stc_builder *builder, const char *module,
                                 int64_t vocabulary) {
    return add_bias(builder, module, vocabulary, by_token);
}

stc_token_table stc_add_token_table(const stc_builder *builder, const char *module,
                                    int64_t vocabulary, int64_t width) {
    stc_name name;
    snprintf(name.text, sizeof name.text, "%s%s.weight", builder->prefix, module);
    int trained = stc_trained_token_count(builder->language_model, name.text);
    stc_token_table table = {.weight = add_weight(builder, module, vocabulary,
                                                  width + stc_selector_columns(trained), by_token)};
    if (trained)
        table.rows = declare(builder, module, STC_TRAINED_ROWS, STC_TYPE(STC_F32, trained, width),
                             (stc_parameter_options){.deviation = builder->deviation});
    return table;
}

stc_norm stc_add_norm(const stc_builder *builder, const char *module, int64_t size) {
    stc_norm norm = {.epsilon = builder->epsilon};
    norm.gain = declare(builder, module, "weight", STC_TYPE(STC_F32, size),
                        (stc_parameter_options){.mean = builder->gain != 0 ? builder->gain : 1});
    if (!builder->rms_norms)
        norm.bias = add_bias(builder, module, size, whole);
    return norm;
}

static stc_parameter_placement along(int axis, stc_parallel_style style) {
    return style.kind
               ? (stc_parameter_placement){STC_AXIS_TP, axis, style.parts, style.head_size, false}
               : whole;
}

stc_projection stc_add_projection(const stc_builder *builder, const char *module, int64_t in,
                                  int64_t out, bool biased, stc_parallel_style style) {
    bool in_out = builder->in_out, by_column = style.kind == STC_COLUMN_PARALLEL;
    stc_projection projection = {.in_out = in_out};
    projection.weight = add_weight(builder, module, in_out ? in : out, in_out ? out : in,
                                   along(by_column == in_out, style));
    if (biased)
        projection.bias = add_bias(builder, module, out, by_column ? along(0, style) : whole);
    return projection;
}

stc_parameter stc_add_cache(const stc_builder *builder, const char *module, const char *member,
                            int64_t positions, int64_t heads, int64_t head_size) {
    int64_t rows = builder->language_model->cache_rows;
    stc_parameter_options options = {.transient = true,
                                     .placement = along(2, STC_BY_COLUMN(head_size))};
    return rows ? declare(builder, module, member,
                          STC_TYPE(STC_F32, rows, positions, heads * head_size), options)
                : (stc_parameter){0};
}

stc_causal_attention stc_add_causal_attention(const stc_builder *builder, const char *module,
                                              stc_attention_options options, int64_t width) {
    int64_t positions = builder->language_model->cache_positions;
    int heads = options.key_heads ? options.key_heads : options.heads;
    stc_causal_attention attention = {.options = options};
    attention.options.causal = true;
    attention.keys = stc_add_cache(builder, module, "key_cache", positions, heads, width / heads);
    attention.values =
        stc_add_cache(builder, module, "value_cache", positions, heads, width / heads);
    return attention;
}

stc_language_head stc_add_linear_head(stc_language_model *language_model) {
    const stc_backbone *backbone = &language_model->backbone;
    stc_language_head head = {language_model->vocabulary, .table = backbone->tokens};
    stc_builder builder = {language_model, .deviation = backbone->deviation};
    if (!backbone->tied)
        head.table = stc_add_token_table(&builder, language_model->architecture->decoder,
                                         head.vocabulary, backbone->width);
    return head;
}

// ---- Applying ----

stc_value stc_embed_tokens(stc_graph *graph, const stc_token_table *table, stc_value ids,
                           int64_t padding) {
    stc_value x = stc_padded_embedding(graph, stc_use(graph, table->weight), ids, padding);
    if (!table->rows.id)
        return x;
    stc_value rows = stc_use(graph, table->rows);
    stc_type type = stc_value_type(graph, rows);
    int last = stc_value_type(graph, x).axes - 1;
    stc_value frozen = stc_slice(graph, x, last, 0, type.shape[1]);
    stc_value selected = stc_slice(graph, x, last, type.shape[1], type.shape[0]);
    return stc_matmul_add(graph, selected, rows, STC_ABSENT, frozen);
}

stc_value stc_project_residual(stc_graph *graph, const stc_projection *projection, stc_value h,
                               double dropout, stc_value x) {
    if (dropout > 0 && stc_graph_mode(graph) == STC_TRAIN)
        return stc_add(graph, x, stc_dropout(graph, stc_project(graph, projection, h), dropout));
    stc_value weight = stc_use(graph, projection->weight);
    stc_value bias = stc_use(graph, projection->bias);
    return (projection->in_out ? stc_matmul_add : stc_linear_add)(graph, h, weight, bias, x);
}

// A causal mask hides the padding, so only documents need the lengths.
stc_attention_rows stc_causal_rows(stc_graph *graph) {
    stc_attention_rows rows = {.documents = stc_batch_documents(graph)};
    if (rows.documents.positions.id && stc_batch_has(graph, STC_LENGTHS))
        rows.lengths = stc_batch_input(graph, STC_LENGTHS);
    return rows;
}

stc_value stc_attend_causally(stc_graph *graph, const stc_causal_attention *attention,
                              stc_value query, stc_value key, stc_value value) {
    return stc_attend_causally_with_bias(graph, attention, query, key, value,
                                         (stc_attention_bias){0});
}

stc_value stc_attend_causally_with_bias(stc_graph *graph, const stc_causal_attention *attention,
                                        stc_value query, stc_value key, stc_value value,
                                        stc_attention_bias bias) {
    if (!stc_is_generating(graph))
        return stc_biased_attention(graph, query, key, value, bias, stc_causal_rows(graph),
                                    attention->options);
    if (!attention->keys.id)
        return stc_graph_fail(graph, "it has no cache to generate with; open it with cache_rows");
    stc_value keys = stc_use(graph, attention->keys);
    stc_value values = stc_use(graph, attention->values);
    stc_value places = stc_batch_input(graph, STC_CACHE_PLACES);
    stc_store_rows(graph, keys, places, key);
    stc_store_rows(graph, values, places, value);

    stc_attention_rows rows = {0};
    rows.lengths = stc_batch_input(graph, STC_LENGTHS);
    rows.past = stc_batch_input(graph, STC_CACHE_PAST);
    rows.slots = stc_batch_input(graph, STC_CACHE_SLOTS);
    return stc_biased_attention(graph, query, keys, values, bias, rows, attention->options);
}

// 0 where only the batch's positions tell, which a table of positions is checked against.
static int64_t longest_document(stc_graph *graph, int64_t row_length) {
    stc_documents documents = stc_batch_documents(graph);
    return documents.positions.id ? documents.longest : row_length;
}

stc_value stc_batch_tokens(stc_graph *graph, const char *name) {
    stc_value ids = stc_batch_input(graph, name);
    stc_type type = stc_value_type(graph, ids);
    if (type.axes != 2)
        return stc_graph_fail(graph, "'%s' is %s, but its axes must be rows and tokens", name,
                              stc_type_describe(type).text);
    return ids;
}

// A chunk of a generation is padded, and its driver keeps the real tokens within the cache.
stc_value stc_token_ids(stc_graph *graph, int64_t positions) {
    stc_value ids = stc_batch_tokens(graph, STC_INPUT_IDS);
    stc_type type = stc_value_type(graph, ids);
    int64_t longest = stc_is_generating(graph) ? 0 : longest_document(graph, type.shape[1]);
    if (longest > positions)
        return stc_graph_fail(graph,
                              "rows of %" PRId64 " tokens are longer than the model's %" PRId64
                              " positions; give shorter ones",
                              longest, positions);
    return ids;
}

stc_value stc_positions_of(stc_graph *graph, stc_value x) {
    return stc_batch_has(graph, STC_POSITIONS)
               ? stc_batch_input(graph, STC_POSITIONS)
               : stc_range(graph, stc_value_type(graph, x).shape[1]);
}

#include <stagecoach/backbone.h>

#include <stagecoach/generation.h>

// ---- Modules ----

stc_value stc_normalize(stc_graph *graph, const stc_norm *norm, stc_value x) {
    stc_value gain = stc_use(graph, norm->gain);
    return norm->bias.id ? stc_layer_norm(graph, x, gain, stc_use(graph, norm->bias), norm->epsilon)
                         : stc_rms_norm(graph, x, gain, norm->epsilon);
}

stc_value stc_project(stc_graph *graph, const stc_projection *projection, stc_value x) {
    stc_value weight = stc_use(graph, projection->weight);
    stc_value bias = stc_use(graph, projection->bias);
    return (projection->in_out ? stc_matmul : stc_linear)(graph, x, weight, bias);
}

// ---- Hidden states ----

// Of x (B, T, C), as (B, C).
static stc_value last_tokens(stc_graph *graph, stc_value x) {
    stc_type type = stc_value_type(graph, x);
    stc_value tokens =
        stc_reshape(graph, x, STC_TYPE(type.dtype, stc_type_rows(type), stc_type_columns(type)));
    return stc_embedding(graph, tokens, stc_batch_input(graph, STC_LAST_TOKENS));
}

stc_value stc_hidden_states(stc_graph *graph, const stc_backbone *backbone,
                            const stc_tuple *tuple) {
    stc_value h =
        stc_is_generating(graph) ? last_tokens(graph, tuple->values[0]) : tuple->values[0];
    if (backbone->norm.gain.id)
        h = stc_normalize(graph, &backbone->norm, h);
    return backbone->dropout > 0 ? stc_dropout(graph, h, backbone->dropout) : h;
}

// ---- The language head ----

stc_language_head stc_add_language_head(stc_language_model *language_model) {
    language_model->has_language_head = true;
    return language_model->add_language_head(language_model);
}

// [h | h R^T | 0], as wide as a table with trained rows R is. models/families/parts.h draws it.
static stc_value add_trained_logits(stc_graph *graph, const stc_token_table *table, stc_value h) {
    if (!table->rows.id)
        return h;
    stc_value logits = stc_linear(graph, h, stc_use(graph, table->rows), STC_ABSENT);
    stc_type spare = stc_value_type(graph, logits);
    if (!logits.id)
        return logits;
    int last = spare.axes - 1;
    int64_t columns = stc_type_columns(stc_value_type(graph, stc_use_padded(graph, table->weight)));
    spare.shape[last] = columns - stc_type_columns(stc_value_type(graph, h)) - spare.shape[last];
    if (spare.shape[last])
        logits = stc_concatenate(graph, logits, stc_fill(graph, spare, 0), last);
    return stc_concatenate(graph, h, logits, last);
}

// What the head's table multiplies.
static stc_value transform(stc_graph *graph, const stc_language_head *head, stc_value h) {
    if (head->activation) {
        h = head->activation(graph, stc_project(graph, &head->dense, h));
        h = stc_normalize(graph, &head->norm, h);
    }
    if (head->scale != 0)
        h = stc_scale(graph, h, head->scale);
    return add_trained_logits(graph, &head->table, h);
}

stc_value stc_logits(stc_graph *graph, const stc_language_head *head, stc_value hidden) {
    hidden = transform(graph, head, hidden);
    stc_value weight = stc_use_padded(graph, head->table.weight);
    stc_value logits = stc_linear(graph, hidden, weight, stc_use_padded(graph, head->bias));
    stc_type type = stc_value_type(graph, logits);
    return stc_type_columns(type) > head->vocabulary
               ? stc_slice(graph, logits, type.axes - 1, 0, head->vocabulary)
               : logits;
}

stc_value stc_token_losses(stc_graph *graph, const stc_language_head *head, stc_value hidden,
                           stc_value targets) {
    hidden = transform(graph, head, hidden);
    stc_value weight = stc_use_padded(graph, head->table.weight);
    stc_value bias = stc_use_padded(graph, head->bias);
    return stc_linear_cross_entropy(graph, hidden, weight, bias, targets, head->vocabulary);
}

// ---- Padding ----

int32_t stc_padding_token(const stc_language_model *language_model,
                          const stc_tokenizer *tokenizer) {
    const int32_t choices[] = {stc_config_token(language_model->config, "pad_token_id", 0),
                               stc_tokenizer_role(tokenizer, STC_TOKEN_PADDING),
                               stc_tokenizer_role(tokenizer, STC_TOKEN_END)};
    for (int index = 0; index < STC_COUNT(choices); index++)
        if (choices[index] >= 0 && choices[index] < language_model->vocabulary)
            return choices[index];
    return STC_NO_TOKEN;
}

// The ops of attention, and the functions that record them.
#include "ops/attention/attention.h"

#include "base/integer.h"
#include "base/status.h"
#include "graph/caller.h"
#include "graph/graph.h"
#include "graph/keys.h"

#include <math.h>
#include <string.h>

enum { OPTIONAL = (1U << OUTPUT) - (1U << KEY) };

static stc_status infer(stc_call *call) {
    const stc_attention_options *options = call->attributes;
    STC_TRY(stc_attention_check_types(call));
    stc_attention_shape shape = stc_attention_shape_of(call);
    stc_dtype dtype = call->inputs[QUERY].type.dtype;
    call->output_count = 2;
    call->outputs[0].type =
        STC_TYPE(dtype, shape.rows, shape.queries, options->heads * shape.head_size);
    call->outputs[1].type =
        STC_TYPE(stc_dtype_widened(dtype), shape.rows, options->heads, shape.queries);
    return STC_OK;
}

static stc_status infer_gradient(stc_call *call) {
    call->output_count = stc_call_has(call, KEY) ? 3 : 1;
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i].type = call->inputs[i].type;
    return STC_OK;
}

static stc_status infer_bias_gradient(stc_call *call) {
    call->outputs[0].type = call->inputs[stc_attention_bias_input(call)].type;
    return STC_OK;
}

static void differentiate(stc_graph *graph, stc_backward *backward) {
    if (backward->inputs[SLOTS].id) {
        stc_graph_fail(graph, "attention over a cache has no gradient; train without the slots");
        return;
    }
    stc_value inputs[] = {[OUTPUT] = backward->outputs[0],
                          [LOG_SUM_EXP] = backward->outputs[1],
                          [DOUTPUT] = backward->output_gradients[0]};
    for (int i = 0; i < OUTPUT; i++)
        inputs[i] = backward->inputs[i];
    stc_apply(graph, &stc_op_attention_gradient, backward->attributes, inputs, STC_COUNT(inputs),
              backward->input_gradients);
    for (int bias = SCORE_BIAS; bias <= DISTANCE_BIAS; bias++)
        if (inputs[bias].id && backward->wanted[bias])
            backward->input_gradients[bias] =
                stc_apply(graph, &stc_op_attention_bias_gradient, backward->attributes, inputs,
                          STC_COUNT(inputs), NULL);
}

// The sum of min(i, limit) for i from 1 to `count`.
static double sum_up_to(double count, double limit) {
    double rising = fmax(fmin(count, limit), 0);
    return rising * (rising + 1) / 2 + fmax(count - limit, 0) * limit;
}

double stc_attention_mean_sources(const stc_call *call) {
    const stc_attention_attributes *attributes = call->attributes;
    const stc_attention_options *options = &attributes->options;
    stc_attention_shape shape = stc_attention_shape_of(call);
    if (stc_call_has(call, POSITIONS)) {
        int64_t usual = attributes->usual ? attributes->usual : attributes->longest;
        shape.queries = shape.sources = usual ? stc_min(usual, shape.queries) : shape.queries;
    }
    double queries = (double)shape.queries, sources = (double)shape.sources;
    double window = options->window ? (double)options->window : sources + queries;
    if (stc_call_has(call, PAST))
        return fmin(sources / 2, window);
    double seen = sum_up_to(sources, window) - sum_up_to(sources - queries, window);
    if (!options->causal)
        seen += sum_up_to(queries - 1, window - 1);
    return fmin(seen / fmax(queries, 1), sources);
}

// Each pair of a query and a source that it sees takes some matmuls, and a share of the softmax.
static double cost_of(const stc_call *call, double matmuls) {
    const stc_attention_options *options = call->attributes;
    stc_attention_shape shape = stc_attention_shape_of(call);
    double pairs = (double)shape.rows * options->heads * (double)shape.queries *
                   stc_attention_mean_sources(call);
    return pairs * (matmuls * 2.5 * (double)shape.head_size + (options->soft_cap > 0 ? 100 : 50));
}

static double cost(const stc_call *call) {
    return cost_of(call, 2);
}

static double gradient_cost(const stc_call *call) {
    return cost_of(call, 5);
}

const stc_op stc_op_attention = {
    .name = "attention",
    .attributes_size = sizeof(stc_attention_attributes),
    .compared_size = sizeof(stc_attention_options), // the bounds may follow a rank's own rows
    .infer = infer,
    .gradient = differentiate,
    .cost = cost,
    .kernel = stc_attention_reference,
    .optional = OPTIONAL,
};

const stc_op stc_op_attention_gradient = {
    .name = "attention_gradient",
    .attributes_size = sizeof(stc_attention_attributes),
    .infer = infer_gradient,
    .cost = gradient_cost,
    .kernel = stc_attention_gradient_reference,
    .optional = OPTIONAL,
};

const stc_op stc_op_attention_bias_gradient = {
    .name = "attention_bias_gradient",
    .attributes_size = sizeof(stc_attention_attributes),
    .infer = infer_bias_gradient,
    .cost = cost,
    .kernel = stc_attention_bias_gradient_reference,
    .optional = OPTIONAL,
};

stc_value stc_biased_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                               stc_attention_bias bias, stc_attention_rows rows,
                               stc_attention_options options) {
    STC_NAME_OP(graph, "biased_attention", query, key, value);
    if (!key.id != !value.id)
        return stc_graph_fail(graph, "it needs a key and a value");
    if (!options.key_heads)
        options.key_heads = options.heads;
    double heads = options.heads + (key.id ? 0 : 2.0 * options.key_heads);
    if (options.scale == 0)
        options.scale = sqrt(heads / (double)stc_type_columns(stc_value_type(graph, query)));
    if (stc_graph_mode(graph) != STC_TRAIN)
        options.dropout = 0;
    stc_documents documents = rows.documents.positions.id ? rows.documents : (stc_documents){0};
    stc_attention_attributes attributes = {options, documents.most, documents.longest,
                                           .usual = documents.usual};
    // Ranks compare these bytes, and the caller's padding may hold anything.
    size_t padding = offsetof(stc_attention_options, causal) + sizeof options.causal;
    memset((char *)&attributes + padding, 0, offsetof(stc_attention_options, scale) - padding);
    stc_value keys =
        options.dropout != 0 ? stc_attention_keys(graph, query, options.heads) : STC_ABSENT;
    return STC_APPLY(graph, &stc_op_attention, &attributes, query, key, value, keys, rows.lengths,
                     rows.past, rows.slots, documents.positions, bias.scores, bias.by_distance);
}

stc_value stc_ragged_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                               stc_attention_rows rows, stc_attention_options options) {
    STC_NAME_OP(graph, "ragged_attention", query, key, value);
    if (!key.id)
        return stc_graph_fail(graph, "it needs a key and a value");
    return stc_biased_attention(graph, query, key, value, (stc_attention_bias){0}, rows, options);
}

stc_value stc_attention(stc_graph *graph, stc_value query, stc_value key, stc_value value,
                        stc_attention_options options) {
    STC_NAME_OP(graph, "attention", query, key, value);
    return stc_ragged_attention(graph, query, key, value, (stc_attention_rows){0}, options);
}

stc_value stc_ragged_self_attention(stc_graph *graph, stc_value packed, stc_attention_rows rows,
                                    stc_attention_options options) {
    STC_NAME_OP(graph, "ragged_self_attention", packed);
    return stc_biased_attention(graph, packed, STC_ABSENT, STC_ABSENT, (stc_attention_bias){0},
                                rows, options);
}

stc_value stc_self_attention(stc_graph *graph, stc_value packed, stc_attention_options options) {
    STC_NAME_OP(graph, "self_attention", packed);
    return stc_ragged_self_attention(graph, packed, (stc_attention_rows){0}, options);
}

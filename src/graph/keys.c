#include "graph/keys.h"

#include "base/random.h"
#include "graph/graph.h"

#include <inttypes.h>

// ---- A key for each row ----

static uint64_t key_of_row(const stc_seed *seed, uint64_t stream, int64_t row) {
    uint64_t key = stc_random_derive(seed->seed, (uint64_t)seed->step);
    return stc_random_derive(stc_random_derive(key, stream), (uint64_t)(seed->first_row + row));
}

static stc_status infer_keys(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_I64, ((const stc_key_attributes *)call->attributes)->rows);
    return STC_OK;
}

static stc_status derive_keys(const stc_call *call) {
    const stc_key_attributes *attributes = call->attributes;
    uint64_t *keys = call->outputs[0].data;
    for (int64_t row = 0; row < attributes->rows; row++)
        keys[row] = key_of_row(call->inputs[0].data, attributes->stream, row);
    return STC_OK;
}

const stc_op stc_op_random_keys = {
    .name = "random_keys",
    .attributes_size = sizeof(stc_key_attributes),
    .infer = infer_keys,
    .kernel = derive_keys,
};

static uint64_t next_stream(stc_graph *graph) {
    if (!graph->seed.id)
        graph->seed = stc_input(graph, STC_INPUT_CONSTANT,
                                STC_TYPE(STC_I64, sizeof(stc_seed) / sizeof(int64_t)));
    return stc_random_derive_name((uint64_t)graph->key_count++, graph->options.name);
}

stc_value stc_random_keys(stc_graph *graph) {
    stc_key_attributes attributes = {graph->options.rows, next_stream(graph)};
    return STC_APPLY(graph, &stc_op_random_keys, &attributes, graph->seed);
}

// ---- A key for each token ----

static stc_status infer_token_keys(stc_call *call) {
    int64_t heads = ((const stc_token_key_attributes *)call->attributes)->heads;
    int64_t tokens = call->inputs[1].type.shape[1];
    call->outputs[0].type =
        heads ? STC_TYPE(STC_I64, 1, tokens, heads) : STC_TYPE(STC_I64, 1, tokens);
    return STC_OK;
}

static stc_status derive_token_keys(const stc_call *call) {
    const stc_token_key_attributes *attributes = call->attributes;
    const int32_t *origin = call->inputs[1].data;
    uint64_t *keys = call->outputs[0].data;
    for (int64_t token = 0; token < call->inputs[1].type.shape[1]; token++, origin += 2) {
        uint64_t key = key_of_row(call->inputs[0].data, attributes->stream, origin[0]);
        if (!attributes->heads)
            *keys++ = stc_skip_bits(key, (uint32_t)(origin[1] * attributes->columns));
        for (int64_t head = 0; head < attributes->heads; head++)
            *keys++ = stc_random_derive(key, (uint64_t)(origin[1] * attributes->heads + head));
    }
    return STC_OK;
}

const stc_op stc_op_token_keys = {
    .name = "token_keys",
    .attributes_size = sizeof(stc_token_key_attributes),
    .infer = infer_token_keys,
    .kernel = derive_token_keys,
};

static stc_value token_keys(stc_graph *graph, stc_value x, int heads) {
    stc_value origins = graph->token_origins(graph);
    if (!origins.id)
        return STC_ABSENT;
    stc_type type = stc_value_type(graph, x);
    int64_t tokens = stc_value_type(graph, origins).shape[1];
    int64_t first = type.axes > 1 && type.shape[0] == 1 ? type.shape[1] : type.shape[0];
    if (!type.axes || first % tokens)
        return stc_graph_fail(graph,
                              "under padding_free, dropout's input must begin with the %" PRId64
                              " tokens of the micro-batch, but it is %s",
                              tokens, stc_type_describe(type).text);
    stc_token_key_attributes attributes = {next_stream(graph),
                                           heads ? 0 : stc_type_elements(type) / tokens, heads};
    return STC_APPLY(graph, &stc_op_token_keys, &attributes, graph->seed, origins);
}

// ---- A key for each piece of a row ----

static stc_status infer_spread_keys(stc_call *call) {
    int64_t count = ((const stc_spread_key_attributes *)call->attributes)->count;
    call->outputs[0].type = STC_TYPE(STC_I64, stc_type_elements(call->inputs[0].type), count);
    return STC_OK;
}

static stc_status spread_keys(const stc_call *call) {
    const stc_spread_key_attributes *attributes = call->attributes;
    const uint64_t *rows = call->inputs[0].data;
    uint64_t *keys = call->outputs[0].data;
    for (int64_t row = 0; row < call->outputs[0].type.shape[0]; row++)
        for (int64_t i = 0; i < attributes->count; i++)
            *keys++ = attributes->columns
                          ? stc_skip_bits(rows[row], (uint32_t)(i * attributes->columns))
                          : stc_random_derive(rows[row], (uint64_t)i);
    return STC_OK;
}

const stc_op stc_op_spread_keys = {
    .name = "spread_keys",
    .attributes_size = sizeof(stc_spread_key_attributes),
    .compared_size = sizeof(stc_spread_key_attributes),
    .infer = infer_spread_keys,
    .kernel = spread_keys,
};

// ---- For dropout ----

static stc_value keys_for(stc_graph *graph, stc_value x, int heads) {
    if (graph->token_origins)
        return token_keys(graph, x, heads);
    STC_PUSH(&graph->heap, &graph->dropped, stc_value_type(graph, x));
    return graph->shapes_only ? STC_ABSENT : stc_random_keys(graph);
}

stc_value stc_dropout_keys(stc_graph *graph, stc_value x) {
    return keys_for(graph, x, 0);
}

stc_value stc_attention_keys(stc_graph *graph, stc_value query, int heads) {
    return keys_for(graph, query, heads);
}

#include "graph/keys.h"

#include <stagecoach/random.h>

#include "graph/graph.h"

static stc_status infer_keys(stc_call *call) {
    call->outputs[0].type = STC_TYPE(STC_I64, ((const stc_key_attributes *)call->attributes)->rows);
    return STC_OK;
}

static stc_status derive_keys(const stc_call *call) {
    const stc_key_attributes *attributes = call->attributes;
    const stc_seed *seed = call->inputs[0].data;
    uint64_t *keys = call->outputs[0].data;
    uint64_t key = stc_random_derive(seed->seed, (uint64_t)seed->step);
    key = stc_random_derive(key, attributes->stream);
    for (int64_t row = 0; row < attributes->rows; row++)
        keys[row] = stc_random_derive(key, (uint64_t)(seed->first_row + row));
    return STC_OK;
}

const stc_op stc_op_random_keys = {
    .name = "random_keys",
    .attributes_size = sizeof(stc_key_attributes),
    .infer = infer_keys,
    .kernel = derive_keys,
};

stc_value stc_random_keys(stc_graph *graph) {
    if (!graph->seed.id)
        graph->seed = stc_input(graph, STC_INPUT_CONSTANT,
                                STC_TYPE(STC_I64, sizeof(stc_seed) / sizeof(int64_t)));
    uint64_t stream = stc_random_derive_name((uint64_t)graph->key_count++, graph->options.name);
    return STC_APPLY(graph, &stc_op_random_keys,
                     (&(stc_key_attributes){graph->options.rows, stream}), graph->seed);
}

stc_value stc_dropout_keys(stc_graph *graph, stc_value x) {
    STC_PUSH(&graph->heap, &graph->dropped, stc_value_type(graph, x));
    return graph->shapes_only ? STC_ABSENT : stc_random_keys(graph);
}

stc_value stc_attention_keys(stc_graph *graph, stc_value query, int heads) {
    (void)heads;
    return stc_dropout_keys(graph, query);
}

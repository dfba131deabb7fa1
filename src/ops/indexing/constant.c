#include "ops/indexing/constant.h"

#include <stagecoach/indexing.h>

#include "graph/graph.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static stc_status infer(stc_call *call) {
    call->outputs[0].type = stc_constant_tensor(call->attributes)->type;
    return STC_OK;
}

static stc_status copy(const stc_call *call) {
    const stc_tensor *tensor = stc_constant_tensor(call->attributes);
    if (stc_type_bytes(tensor->type))
        memcpy(call->outputs[0].data, tensor->data, (size_t)stc_type_bytes(tensor->type));
    return STC_OK;
}

const stc_op stc_op_constant = {
    .name = "constant",
    .attributes_size = sizeof(stc_constant_attributes),
    .compared_size = sizeof(uint64_t),
    .infer = infer,
    .kernel = copy,
};

stc_value stc_constant(stc_graph *graph, stc_type type, const void *data) {
    if (!stc_graph_ok(graph))
        return STC_ABSENT;
    if (!stc_type_is_valid(type))
        return stc_graph_fail(graph, "a constant cannot have the type %s",
                              stc_type_describe(type).text);
    size_t bytes = (size_t)stc_type_bytes(type);
    if (bytes && !data)
        return stc_graph_fail(graph, "the data of a constant of %s is NULL",
                              stc_type_describe(type).text);
    stc_constant_attributes attributes = {bytes ? XXH3_64bits(data, bytes) : 0,
                                          {type, stc_heap_copy(&graph->heap, data, bytes)}};
    return stc_apply(graph, &stc_op_constant, &attributes, NULL, 0, NULL);
}

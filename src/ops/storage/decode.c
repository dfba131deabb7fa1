#include "ops/storage/decode.h"

#include "base/integer.h"
#include "base/status.h"
#include "graph/graph.h"
#include "ops/storage/format.h"

#include <inttypes.h>

stc_type stc_stored_type(stc_storage_format format, stc_type weight) {
    if (stc_is_quantized(format))
        return STC_TYPE(STC_U8, stc_storage_bytes(format, stc_type_elements(weight)));
    weight.dtype = stc_storage_traits_of(format)->dtype;
    return weight;
}

static stc_status infer(stc_call *call) {
    const stc_decode_attributes *attributes = call->attributes;
    int64_t bytes = stc_storage_bytes(attributes->format, stc_type_elements(attributes->type));
    STC_REQUIRE(stc_type_bytes(call->inputs[0].type) == bytes,
                "the stored weight must have %" PRId64 " bytes", bytes);
    call->outputs[0].type = attributes->type;
    return STC_OK;
}

static stc_status decode(const stc_call *call) {
    enum { RUN = 1024 };
    const stc_decode_attributes *attributes = call->attributes;
    int64_t count = stc_type_elements(attributes->type);
    for (int64_t first = 0; first < count; first += RUN) {
        float values[RUN];
        int64_t some = stc_min(RUN, count - first);
        stc_storage_decode(attributes->format, call->inputs[0].data, first, some, values);
        for (int64_t i = 0; i < some; i++)
            stc_tensor_set(&call->outputs[0], first + i, values[i]);
    }
    return STC_OK;
}

const stc_op stc_op_decode = {
    .name = "decode",
    .attributes_size = sizeof(stc_decode_attributes),
    .compared_size = sizeof(stc_storage_format),
    .infer = infer,
    .kernel = decode,
};

stc_value stc_decode_weight(stc_graph *graph, stc_value stored, stc_storage_format format,
                            stc_type weight) {
    if (!stored.id || stc_value_type(graph, stored).dtype == weight.dtype)
        return stored;
    stc_info(graph, stored)->rematerialized = true;
    return STC_APPLY(graph, &stc_op_decode, &((stc_decode_attributes){format, weight}), stored);
}

stc_value stc_undecoded(const stc_graph *graph, stc_value weight) {
    int index = stc_graph_has(graph, weight) ? stc_info(graph, weight)->node : -1;
    bool decoded = index >= 0 && graph->nodes.items[index].op == &stc_op_decode;
    return decoded ? graph->nodes.items[index].inputs[0] : weight;
}

#include "graph/eager.h"

#include "graph/view.h"

#include <inttypes.h>
#include <math.h>

stc_status stc_eager_prepare(const stc_graph *graph, uint64_t shuffle, stc_heap *heap,
                             stc_eager *out_eager) {
    *out_eager = (stc_eager){.graph = graph, .data = STC_NEW(heap, void *, graph->values.count)};
    if (!out_eager->data)
        return stc_out_of_memory();
    for (int n = 0; n < graph->nodes.count; n++) {
        const stc_op *op = graph->nodes.items[n].op;
        STC_REQUIRE(op->kernel || stc_op_is_view(op), "%s has no reference kernel", op->name);
    }
    for (int id = 1; id < graph->values.count; id++) {
        const stc_value_info *value = &graph->values.items[id];
        if (value->node >= 0 && stc_index(graph, value->storage) == id) {
            out_eager->data[id] = stc_heap_allocate(heap, stc_type_bytes(value->type), 1);
            out_eager->bytes += stc_type_bytes(value->type);
        }
    }
    STC_TRY(stc_heap_status(heap));
    stc_order_options options = {.everything = true, .shuffle = shuffle};
    return stc_graph_order(graph, &options, heap, &out_eager->order);
}

static stc_status check_outputs(const stc_call *call) {
    for (int output = 0; output < call->output_count; output++) {
        const stc_tensor *tensor = &call->outputs[output];
        for (int64_t i = 0, count = stc_type_elements(tensor->type); i < count; i++)
            if (!isfinite(stc_tensor_get(tensor, i)))
                return stc_fail(STC_NOT_FINITE, "element %" PRId64 " of output %d is %g", i, output,
                                stc_tensor_get(tensor, i));
    }
    return STC_OK;
}

stc_status stc_eager_run(const stc_eager *eager, stc_phase phase, bool check_finite) {
    const stc_graph *graph = eager->graph;
    for (int at = eager->order.start[phase]; at < eager->order.start[phase + 1]; at++) {
        int index = eager->order.nodes[at];
        const stc_node *node = &graph->nodes.items[index];
        if (stc_op_is_view(node->op))
            continue;
        stc_call call;
        stc_node_call(graph, node, &call);
        for (int i = 0; i < node->input_count; i++)
            call.inputs[i].data = eager->data[stc_storage_index(graph, node->inputs[i])];
        for (int i = 0; i < node->output_count; i++)
            call.outputs[i].data = eager->data[stc_index(graph, node->outputs[i])];

        stc_status status = node->op->kernel(&call);
        if (!status && check_finite)
            status = check_outputs(&call);
        if (status)
            return stc_status_wrap(status, "%s node %d, %s",
                                   node->backward ? "backward" : "forward", index,
                                   stc_call_describe(node->op, &call).text);
    }
    return STC_OK;
}

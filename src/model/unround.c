#include "model/unround.h"

#include "graph/sum.h"
#include "model/scope.h"
#include "ops/elementwise/elementwise.h"
#include "ops/image/window.h"
#include "ops/indexing/gather.h"
#include "ops/indexing/permute.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"
#include "ops/slice.h"

// These prepare targets. No dtype in their attributes counts.
static bool is_repeatable(const stc_op *op) {
    return op == &stc_op_slice || op == &stc_op_concatenate || op == &stc_op_add ||
           op == &stc_op_elementwise || op == &stc_op_broadcast || op == &stc_op_multiply ||
           op == &stc_op_scale || op == &stc_op_activation || op == &stc_op_pool ||
           op == &stc_op_softmax || op == &stc_op_log_softmax || op == &stc_op_sum_over ||
           op == &stc_op_mean_over || op == &stc_op_permute || op == &stc_op_gather ||
           op == &stc_op_scatter_add;
}

// Integers were never rounded, and f32 would neither hold them all nor wrap around as they do.
static stc_type unrounded(stc_type type) {
    type.dtype = stc_dtype_is_real(type.dtype) ? STC_F32 : type.dtype;
    return type;
}

static bool is_real(const stc_scope *reader, stc_value value) {
    return stc_dtype_is_real(stc_value_type(reader->graph, value).dtype);
}

// An operand that does not come from the batch, or a condition or indices, which stay as they are.
// Absent if only an earlier layer has it.
static stc_value widen_operand(stc_scope *layer, const stc_scope *reader, stc_value value) {
    stc_source source = stc_scope_source(reader, value);
    if (source.node && source.node->op == &stc_op_fill) {
        const stc_fill_attributes *fill = source.node->attributes;
        return stc_fill(layer->graph, unrounded(fill->type), fill->number);
    }
    stc_dtype dtype = unrounded(stc_value_type(reader->graph, value)).dtype;
    return reader == layer ? stc_cast(layer->graph, value, dtype) : STC_ABSENT;
}

static stc_value unround(stc_scope *layer, const stc_scope *reader, stc_value value);

// `node` is a copy, as recording an op may move the list.
static stc_value repeat(stc_scope *layer, const stc_scope *maker, stc_node node) {
    stc_value inputs[STC_MAX_OPERANDS] = {0};
    bool from_batch = false, on_integers = !is_real(maker, node.outputs[0]);
    for (int i = 0; i < node.input_count; i++) {
        if (on_integers || is_real(maker, node.inputs[i]))
            inputs[i] = unround(layer, maker, node.inputs[i]);
        from_batch |= inputs[i].id != 0;
    }
    for (int i = 0; from_batch && i < node.input_count; i++) {
        inputs[i] = inputs[i].id ? inputs[i] : widen_operand(layer, maker, node.inputs[i]);
        from_batch = inputs[i].id != 0;
    }
    return from_batch
               ? stc_apply(layer->graph, node.op, node.attributes, inputs, node.input_count, NULL)
               : STC_ABSENT;
}

// Records into `layer`. The value is `reader`'s, which is that layer or an earlier one.
static stc_value unround(stc_scope *layer, const stc_scope *reader, stc_value value) {
    stc_type type = unrounded(stc_value_type(reader->graph, value));
    stc_source source = stc_scope_source(reader, value);
    stc_value wide = STC_ABSENT;
    if (source.batch_tensor >= 0)
        wide = stc_scope_batch_input(layer, source.batch_tensor);
    else if (source.node && source.node->op == &stc_op_cast)
        wide = unround(layer, source.scope, source.node->inputs[0]);
    else if (source.node && is_repeatable(source.node->op))
        wide = repeat(layer, source.scope, *source.node);
    return wide.id ? stc_reshape(layer->graph, stc_cast(layer->graph, wide, type.dtype), type)
                   : STC_ABSENT;
}

stc_value stc_unround(stc_graph *graph, stc_value value) {
    return stc_info(graph, value)->differentiable ? STC_ABSENT
                                                  : unround(graph->scope, graph->scope, value);
}

#include "model/unround.h"

#include "graph/sum.h"
#include "model/scope.h"
#include "ops/elementwise/elementwise.h"
#include "ops/image/window.h"
#include "ops/indexing/permute.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"
#include "ops/slice.h"

// These prepare targets. But for a condition they take reals alone, and no dtype in their
// attributes counts.
static bool is_repeatable(const stc_op *op) {
    return op == &stc_op_slice || op == &stc_op_concatenate || op == &stc_op_add ||
           op == &stc_op_elementwise || op == &stc_op_broadcast || op == &stc_op_multiply ||
           op == &stc_op_scale || op == &stc_op_activation || op == &stc_op_pool ||
           op == &stc_op_softmax || op == &stc_op_log_softmax || op == &stc_op_sum_over ||
           op == &stc_op_mean_over || op == &stc_op_permute;
}

static stc_type in_f32(stc_type type) {
    type.dtype = STC_F32;
    return type;
}

// An operand that does not come from the batch. Absent if only an earlier layer has it.
static stc_value widen_operand(stc_scope *layer, const stc_scope *reader, stc_value value) {
    stc_source source = stc_scope_source(reader, value);
    if (source.node && source.node->op == &stc_op_fill) {
        const stc_fill_attributes *fill = source.node->attributes;
        return stc_fill(layer->graph, in_f32(fill->type), fill->number);
    }
    return reader == layer ? stc_cast(layer->graph, value, STC_F32) : STC_ABSENT;
}

static stc_value unround(stc_scope *layer, const stc_scope *reader, stc_value value);

// `node` is a copy, as recording an op may move the list.
static stc_value repeat(stc_scope *layer, const stc_scope *maker, stc_node node) {
    stc_value inputs[STC_MAX_OPERANDS] = {node.inputs[0]};
    bool from_batch = false;
    int first = node.op == &stc_op_elementwise &&
                ((const stc_formula *)node.attributes)->name == STC_FORMULA_WHERE;
    if (first && maker != layer) // only that layer has the condition
        return STC_ABSENT;
    for (int i = first; i < node.input_count; i++) {
        inputs[i] = unround(layer, maker, node.inputs[i]);
        from_batch |= inputs[i].id != 0;
    }
    for (int i = first; from_batch && i < node.input_count; i++) {
        inputs[i] = inputs[i].id ? inputs[i] : widen_operand(layer, maker, node.inputs[i]);
        from_batch = inputs[i].id != 0;
    }
    return from_batch
               ? stc_apply(layer->graph, node.op, node.attributes, inputs, node.input_count, NULL)
               : STC_ABSENT;
}

// Records into `layer`. The value is `reader`'s, which is that layer or an earlier one.
static stc_value unround(stc_scope *layer, const stc_scope *reader, stc_value value) {
    stc_type type = stc_value_type(reader->graph, value);
    stc_source source = stc_scope_source(reader, value);
    if (source.batch_tensor >= 0) {
        stc_value wide =
            stc_cast(layer->graph, stc_scope_batch_input(layer, source.batch_tensor), STC_F32);
        return stc_reshape(layer->graph, wide, in_f32(type));
    }
    if (!source.node || !(source.node->op == &stc_op_cast || is_repeatable(source.node->op)))
        return STC_ABSENT;
    stc_value wide = source.node->op == &stc_op_cast
                         ? unround(layer, source.scope, source.node->inputs[0])
                         : repeat(layer, source.scope, *source.node);
    return wide.id ? stc_reshape(layer->graph, wide, in_f32(type)) : STC_ABSENT;
}

stc_value stc_unround(stc_graph *graph, stc_value value) {
    return stc_info(graph, value)->differentiable ? STC_ABSENT
                                                  : unround(graph->scope, graph->scope, value);
}

#include "model/analysis/flops.h"

#include "ops/batched_matmul.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/ops.h"
#include "ops/storage/decode.h"

static int64_t unpadded_elements(const stc_scope *scope, stc_value weight) {
    for (int i = 0; i < scope->weights.count; i++)
        if (scope->weights.items[i].value.id == stc_undecoded(scope->graph, weight).id)
            return stc_type_elements(
                stc_model_parameter(scope->compiler->options->model,
                                    (stc_parameter){scope->weights.items[i].index})
                    ->type);
    return stc_type_elements(stc_value_type(scope->graph, weight));
}

// Each input that has a gradient takes one more matmul of the same size.
static double matmul_flops(const stc_scope *scope, const stc_node *node, bool has_backward) {
    const stc_graph *graph = scope->graph;
    stc_value x = node->inputs[0], weight = node->inputs[1];
    int matmuls = 1;
    if (has_backward || stc_gradient(graph, node->outputs[0]).id)
        matmuls += stc_info(graph, x)->differentiable + stc_info(graph, weight)->differentiable;
    if (node->op == &stc_op_batched_matmul)
        return matmuls * stc_node_cost(graph, node);
    return 2.0 * matmuls * (double)stc_type_rows(stc_value_type(graph, x)) *
           (double)unpadded_elements(scope, weight);
}

static double attention_flops(const stc_graph *graph, const stc_node *node) {
    stc_call call;
    stc_node_call(graph, node, &call);
    int matmuls = stc_gradient(graph, node->outputs[0]).id ? 6 : 2;
    return 2.0 * matmuls * (double)stc_type_elements(call.outputs[0].type) *
           (double)stc_attention_shape_of(&call).sources;
}

void stc_add_layer_flops(const stc_scope *scope, const stc_executable *executable,
                         stc_model_flops *flops) {
    for (int s = executable->start[STC_PHASE_FORWARD]; s < executable->start[STC_PHASE_FORWARD + 1];
         s++) {
        const stc_node *node = executable->steps[s].node;
        if (stc_op_is_matmul(node->op) || node->op == &stc_op_head ||
            node->op == &stc_op_batched_matmul)
            flops->matmuls += matmul_flops(scope, node, false);
        else if (stc_op_is_attention(node->op))
            flops->attention += attention_flops(scope->graph, node);
    }
    for (int s = executable->start[STC_PHASE_INPUT]; s < executable->start[STC_PHASE_INPUT + 1];
         s++) {
        const stc_node *node = executable->steps[s].node;
        if (node->op == &stc_op_head_gradient &&
            ((const stc_head_attributes *)node->attributes)->flags & STC_HEAD_REPLACES_FORWARD)
            flops->matmuls += matmul_flops(scope, node, true);
    }
}

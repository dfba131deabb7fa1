// The rules of the embedding and of the loss, whose tables tp divides by vocabulary.
#include "graph/view.h"
#include "model/partition/mappings.h"
#include "model/partition/rules.h"
#include "ops/loss/sliced_head.h"
#include "ops/ops.h"

static bool is_by_vocabulary(const stc_partitioner *p, const stc_dtensor *table) {
    const stc_parameter_placement *placement = stc_placement_of(p, table);
    return placement && placement->axis == 0 && placement->parts == 1;
}

// A rank's part of indices that have no axis of channels, as (1, tokens).
static stc_value local_indices(stc_partitioner *p, stc_dtensor indices, stc_distribution how,
                               int padding) {
    how.padding = padding;
    indices = stc_redistribute(p, stc_replicated(p, stc_whole_value(p, indices)), how);
    return stc_reshape(p->graph, indices.value,
                       STC_TYPE(indices.whole.dtype, 1, stc_local_tokens(p, how)));
}

// ---- The embedding ----

// Each tp rank looks up the rows that it has, and zeros for the others.
bool stc_partition_embedding(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                             stc_dtensor *out) {
    const stc_parameter_placement *placement = stc_placement_of(p, in);
    bool only_cp = !placement && !p->exact && p->cp.size > 1 && in->how.kind == STC_PARAMETER &&
                   in->parameter->options.placement.mesh_axis;
    if ((!is_by_vocabulary(p, in) && !only_cp) || !stc_type_elements(out->whole))
        return false;

    // The gradient adds token after token, so under exact sharding every cp rank takes them all.
    // It is cheaper to leave it to the first rank before it has the table's size.
    bool counts_early = p->exact && in->leaves_shares;
    stc_value table = stc_local_parameter(p, *in, counts_early || !p->exact ? STC_ALONG_CP : 0);
    stc_embedding_attributes attributes = {
        .padding = ((const stc_embedding_attributes *)node->attributes)->padding,
        .vocabulary = in->whole.shape[0],
        .table = stc_value_type(p->graph, table)};
    stc_distribution context = stc_by_rows(STC_BY_CONTEXT, out->whole, 0);
    stc_value indices = p->exact ? stc_whole_value(p, in[1]) : local_indices(p, in[1], context, 0);
    stc_value rows = STC_APPLY(p->graph, node->op, &attributes, table, indices);
    if (counts_early)
        rows = stc_count_on_first(p, rows);
    if (p->exact)
        rows = stc_redistribute(p, stc_replicated(p, rows), context).value;

    out->how = stc_by_rows(STC_BY_SEQUENCE, out->whole, 0);
    out->value = stc_reduce_scatter_to_ranks(p->graph, p->tp, rows,
                                             stc_distributed_type(p, out->whole, out->how));
    return true;
}

// ---- The head and its loss ----

typedef struct sliced_head {
    stc_sliced_head attributes;
    stc_value decoded; // the weight, if each reader decodes it; as an input it would have one more
} sliced_head;

// The inputs are the losses, and then those of the gradient's op.
static void differentiate_head(stc_graph *graph, stc_backward *backward) {
    sliced_head head = *(const sliced_head *)backward->attributes;
    stc_value *operands = backward->inputs + 1, *gradients = backward->input_gradients + 1;
    operands[STC_HEAD_DLOSSES] = backward->output_gradients[0];
    if (head.decoded.id)
        operands[STC_HEAD_WEIGHT] = head.decoded;
    for (int i = STC_HEAD_X; i <= STC_HEAD_BIAS; i++)
        head.attributes.flags |= (uint32_t)backward->wanted[1 + i] << i;

    static const int order[] = {STC_HEAD_WEIGHT, STC_HEAD_BIAS, STC_HEAD_X};
    stc_value outputs[STC_COUNT(order)] = {0};
    stc_apply(graph, &stc_op_sliced_head_gradient, &head.attributes, operands, STC_HEAD_OPERANDS,
              outputs);
    for (int i = 0, taken = 0; i < STC_COUNT(order); i++)
        if (backward->wanted[1 + order[i]])
            gradients[order[i]] = outputs[taken++];
}

static void head_by_vocabulary(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                               stc_dtensor *out) {
    const stc_head_attributes *whole = node->attributes;
    stc_distribution gathered = stc_by_rows(STC_GATHERED, in[STC_HEAD_X].whole, 0);
    out->how = stc_by_rows(STC_BY_CONTEXT, in[STC_HEAD_X].whole, 0);
    sliced_head head = {.attributes = {.classes = whole->classes,
                                       .slices = stc_channel_slices(p) / p->tp.size,
                                       .token_slices = stc_local_chunks(p, gathered),
                                       .flags = whole->flags & STC_HEAD_WIDENS}};
    stc_value operands[STC_HEAD_OPERANDS] = {0};
    operands[STC_HEAD_X] = stc_redistribute(p, in[STC_HEAD_X], gathered).value;
    for (int i = STC_HEAD_WEIGHT; i <= STC_HEAD_BIAS; i++)
        operands[i] = stc_local_parameter(p, in[i], STC_ALONG_CP);
    operands[STC_HEAD_TARGETS] = local_indices(p, in[STC_HEAD_TARGETS], out->how, STC_IGNORE);

    stc_value statistics = stc_apply(p->graph, &stc_op_head_statistics, &head.attributes, operands,
                                     STC_HEAD_DLOSSES, NULL);
    stc_type all = stc_value_type(p->graph, statistics);
    all.shape[0] *= p->tp.size;
    stc_value inputs[] = {stc_mesh_all_gather(p->graph, p->tp, statistics, all),
                          operands[STC_HEAD_TARGETS]};
    stc_value outputs[2] = {0};
    stc_apply(p->graph, &stc_op_head_losses, &head.attributes, inputs, STC_COUNT(inputs), outputs);

    operands[STC_HEAD_LOG_SUM_EXP] = outputs[1];
    if (stc_info(p->graph, operands[STC_HEAD_WEIGHT])->rematerialized) {
        head.decoded = operands[STC_HEAD_WEIGHT];
        operands[STC_HEAD_WEIGHT] = STC_ABSENT;
    }
    out->value = stc_with_gradient(p->graph, differentiate_head, &head, sizeof head, outputs[0],
                                   operands, STC_HEAD_OPERANDS);
}

static bool has_rows_of(const stc_partitioner *p, const stc_dtensor *bias,
                        const stc_dtensor *weight) {
    return is_by_vocabulary(p, bias) && stc_value_type(p->graph, bias->value).shape[0] ==
                                            stc_value_type(p->graph, weight->value).shape[0];
}

bool stc_partition_head(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                        stc_dtensor *out) {
    const stc_dtensor *x = &in[STC_HEAD_X], *weight = &in[STC_HEAD_WEIGHT];
    if (!stc_type_elements(x->whole))
        return false;
    if (is_by_vocabulary(p, weight) &&
        (!in[STC_HEAD_BIAS].value.id || has_rows_of(p, &in[STC_HEAD_BIAS], weight))) {
        head_by_vocabulary(p, node, in, out);
    } else if (stc_is_divided(x) && !p->exact) {
        out->how = stc_by_rows(STC_BY_SEQUENCE, x->whole, 0);
        stc_value inputs[STC_HEAD_DLOSSES] = {stc_redistribute(p, *x, out->how).value};
        for (int i = STC_HEAD_WEIGHT; i <= STC_HEAD_BIAS; i++)
            inputs[i] = stc_shared_operand(p, in[i], STC_ALONG_CP | STC_ALONG_TP);
        inputs[STC_HEAD_TARGETS] = local_indices(p, in[STC_HEAD_TARGETS], out->how, STC_IGNORE);
        out->value =
            stc_apply(p->graph, node->op, node->attributes, inputs, STC_COUNT(inputs), NULL);
    } else {
        return false;
    }

    // Only a last axis of 1 makes that another type.
    stc_type type = stc_distributed_type(p, out->whole, out->how);
    if (!stc_type_equal(type, stc_value_type(p->graph, out->value)))
        out->value = stc_reshape(p->graph, out->value, type);
    return true;
}

bool stc_partition_cross_entropy(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                                 stc_dtensor *out) {
    if (!stc_is_divided(in) || p->exact)
        return false;
    stc_distribution how = stc_by_rows(STC_BY_SEQUENCE, in->whole, 0);
    stc_value logits = stc_redistribute(p, *in, how).value;
    out->value = STC_APPLY(p->graph, node->op, node->attributes, logits,
                           local_indices(p, in[1], how, STC_IGNORE));
    out->how = (stc_distribution){.kind = STC_PARTIAL};
    out->varies = STC_ALONG_CP | STC_ALONG_TP;
    return true;
}

// It adds nothing up over tokens, so exact sharding may divide it too.
bool stc_partition_cross_entropy_each(stc_partitioner *p, const stc_node *node,
                                      const stc_dtensor *in, stc_dtensor *out) {
    if (!stc_is_divided(in))
        return false;
    out->how = stc_by_rows(STC_BY_SEQUENCE, in->whole, 0);
    stc_value logits = stc_with_clean_padding(p, stc_redistribute(p, *in, out->how));
    stc_value targets = stc_dtype_is_real(in[1].whole.dtype)
                            ? stc_with_clean_padding(p, stc_redistribute(p, in[1], out->how))
                            : local_indices(p, in[1], out->how, STC_IGNORE);
    stc_value losses = STC_APPLY(p->graph, node->op, node->attributes, logits, targets);
    out->value = stc_reshape(p->graph, losses, stc_distributed_type(p, out->whole, out->how));
    return true;
}

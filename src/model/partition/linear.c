// The rule of a linear layer, by its weight's placement:
//
//                  x              y
//     by column    gathered       by channels
//     by row       by channels    by sequence, after a reduce-scatter
//     none         by sequence    by sequence
#include "model/partition/exact.h"
#include "model/partition/mappings.h"
#include "model/partition/rules.h"

enum { X, WEIGHT, BIAS, RESIDUAL };

static const stc_slices whole_channels = {1, 1};

static stc_weight_layout layout_of(const stc_node *node) {
    return *(const stc_weight_layout *)node->attributes;
}

static stc_slices slices_of(const stc_partitioner *p, const stc_parameter_placement *placement) {
    return (stc_slices){placement->parts, p->mesh.slices / p->tp.size};
}

// The tokens of x are those of y, so one kernel can add the bias and the residual.
static stc_value multiply_and_add(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                                  stc_value x, stc_value weight, stc_distribution y,
                                  stc_slices out) {
    if (p->exact) {
        stc_exact_linear how = {layout_of(node), stc_local_chunks(p, y), whole_channels, out,
                                false};
        return stc_add_to_tokens(p, stc_linear_in_slices(p->graph, x, weight, how), y, in[BIAS],
                                 in[RESIDUAL]);
    }
    stc_value inputs[] = {x, weight, STC_ABSENT, STC_ABSENT};
    inputs[BIAS] = stc_channel_operand(p, in[BIAS], y);
    inputs[RESIDUAL] = stc_redistribute(p, in[RESIDUAL], y).value;
    return stc_apply(p->graph, node->op, node->attributes, inputs, node->input_count, NULL);
}

static void by_column(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                      stc_dtensor *out) {
    const stc_parameter_placement *placement = stc_placement_of(p, &in[WEIGHT]);
    stc_value x = stc_redistribute(p, in[X], stc_by_rows(STC_GATHERED, in[X].whole, 0)).value;
    stc_value weight = stc_local_parameter(p, in[WEIGHT], STC_ALONG_CP);
    out->how = stc_by_rows(STC_BY_CHANNELS, out->whole, placement->parts);
    out->value = multiply_and_add(p, node, in, x, weight, out->how, slices_of(p, placement));
}

// The ranks' padding must go before anything is added, so the result is made whole.
static void by_padded_column(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                             stc_dtensor *out) {
    int last = out->whole.axes - 1;
    stc_dtensor padded = *out, operands[RESIDUAL + 1] = {in[X], in[WEIGHT]};
    padded.whole.shape[last] = stc_value_type(p->graph, in[WEIGHT].value).shape[0] * p->tp.size;
    stc_node plain = *node;
    plain.op = &stc_op_linear;
    plain.input_count = RESIDUAL;
    by_column(p, &plain, operands, &padded);
    out->value = stc_resize(p->graph, stc_whole_value(p, padded), last, out->whole.shape[last], 0);
    for (int i = BIAS; i <= RESIDUAL; i++)
        if (in[i].value.id)
            out->value = stc_add(p->graph, out->value, stc_whole_value(p, in[i]));
}

static void by_row(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                   stc_dtensor *out) {
    const stc_parameter_placement *placement = stc_placement_of(p, &in[WEIGHT]);
    stc_distribution channels = stc_by_rows(STC_BY_CHANNELS, in[X].whole, placement->parts);
    stc_value x = stc_redistribute(p, in[X], channels).value;
    stc_value weight = stc_local_parameter(p, in[WEIGHT], STC_ALONG_CP);
    stc_exact_linear how = {layout_of(node), stc_local_chunks(p, channels), slices_of(p, placement),
                            whole_channels, true};
    stc_value partial =
        p->exact ? stc_linear_in_slices(p->graph, x, weight, how)
                 : STC_APPLY(p->graph, &stc_op_linear, node->attributes, x, weight, STC_ABSENT);

    out->how = stc_by_rows(STC_BY_SEQUENCE, out->whole, 0);
    stc_type type = stc_distributed_type(p, out->whole, out->how);
    type.dtype = stc_value_type(p->graph, partial).dtype;
    stc_value y = stc_reduce_scatter_to_ranks(p->graph, p->tp, partial, type);
    out->value = stc_add_to_tokens(p, stc_cast(p->graph, y, out->whole.dtype), out->how, in[BIAS],
                                   in[RESIDUAL]);
}

static void by_sequence(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                        stc_dtensor *out) {
    out->how = stc_by_rows(STC_BY_SEQUENCE, out->whole, 0);
    stc_value x = stc_redistribute(p, in[X], out->how).value;
    stc_value weight = stc_shared_operand(p, in[WEIGHT], STC_ALONG_CP | STC_ALONG_TP);
    out->value = multiply_and_add(p, node, in, x, weight, out->how, whole_channels);
}

bool stc_partition_linear(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                          stc_dtensor *out) {
    const stc_parameter_placement *placement = stc_placement_of(p, &in[WEIGHT]);
    if (placement && !placement->padded && stc_has_added_rows(&in[WEIGHT]))
        placement = NULL;
    bool divides_out = placement && placement->axis == (layout_of(node) == STC_IN_OUT);

    // A model with no placements has its tokens divided from its first linear layer on.
    bool has_tokens =
        stc_is_divided(&in[X]) || (in[X].whole.axes >= 3 && (p->exact || p->cp.size > 1));
    if (!stc_type_elements(in[X].whole) || !stc_type_elements(out->whole))
        return false;
    if (divides_out)
        (placement->padded ? by_padded_column : by_column)(p, node, in, out);
    else if (placement && !placement->padded)
        by_row(p, node, in, out);
    else if (has_tokens)
        by_sequence(p, node, in, out);
    return divides_out || (placement && !placement->padded) || has_tokens;
}

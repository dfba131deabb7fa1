// The rules of ops that take each token by itself, and so leave a divided value as it is.
#include "graph/keys.h"
#include "graph/sum.h"
#include "graph/view.h"
#include "model/partition/exact.h"
#include "model/partition/rules.h"
#include "ops/elementwise/elementwise.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/slice.h"

static int64_t width_of(const stc_dtensor *x) {
    return stc_type_elements(x->whole) / x->how.tokens;
}

static bool last_axis_is_channels(const stc_dtensor *x) {
    return stc_is_divided(x) && width_of(x) == stc_type_columns(x->whole);
}

// The same tokens, with all their channels.
static stc_dtensor with_whole_channels(stc_partitioner *p, stc_dtensor x) {
    stc_distribution how = {.kind = STC_BY_SEQUENCE, .tokens = x.how.tokens};
    return x.how.kind == STC_BY_CHANNELS ? stc_redistribute(p, x, how) : x;
}

static bool give(stc_dtensor *out, stc_value value, stc_distribution how) {
    out->value = value;
    out->how = how;
    return true;
}

// Any further operand of a view is a phony.
bool stc_partition_view(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                        stc_dtensor *out) {
    if (!stc_is_divided(in) || !stc_can_distribute(p, out->whole, in->how))
        return false;
    stc_type type = stc_distributed_type(p, out->whole, in->how);
    if (!stc_type_equal(in->whole, out->whole) || node->op->attributes_size)
        return give(out, stc_reshape(p->graph, in->value, type), in->how);
    stc_value inputs[] = {in[0].value, in[1].value}, outputs[2] = {0};
    stc_apply(p->graph, node->op, NULL, inputs, node->input_count, outputs);
    out[1].value = outputs[1];
    return give(out, outputs[0], in->how);
}

// ---- Elementwise ----

static stc_slices slices_of(const stc_partitioner *p, stc_distribution how) {
    return how.kind == STC_BY_CHANNELS ? (stc_slices){how.parts, p->mesh.slices / p->tp.size}
                                       : (stc_slices){1, 1};
}

stc_value stc_add_to_tokens(stc_partitioner *p, stc_value x, stc_distribution how, stc_dtensor bias,
                            stc_dtensor residual) {
    stc_value own = stc_channel_operand(p, bias, how);
    if (own.id)
        x = p->exact ? stc_add_bias_in_chunks(p->graph, x, own, stc_local_chunks(p, how),
                                              slices_of(p, how))
                     : stc_add(p->graph, x, own);
    return residual.value.id ? stc_add(p->graph, x, stc_redistribute(p, residual, how).value) : x;
}

// Whether the ranks may add up their shares of an operand's gradient in any order.
static bool sums_freely(const stc_partitioner *p, stc_dtensor x) {
    return !p->exact || !stc_info(p->graph, x.value)->differentiable;
}

// Whether b has an entry for each channel of x, and is the same for all its tokens.
static bool is_per_channel(stc_type b, const stc_dtensor *x) {
    return b.axes > 0 && stc_type_rows(b) == 1 &&
           (b.axes < x->whole.axes || stc_type_rows(x->whole) > 1) &&
           stc_type_columns(b) == stc_type_columns(x->whole) && last_axis_is_channels(x);
}

// Whether b has one entry for each run along the last axis of x, and no token divides a run.
static bool is_per_row(stc_type b, const stc_dtensor *x) {
    int64_t last = stc_type_columns(x->whole);
    return last > 1 && stc_type_columns(b) == 1 && stc_type_rows(b) > 1 &&
           stc_type_rows(b) == stc_type_rows(x->whole) && width_of(x) % last == 0;
}

// b under a type with the same elements. A parameter is gathered under its own shape.
static stc_dtensor viewed_as(stc_partitioner *p, stc_dtensor b, stc_type type) {
    return stc_type_equal(b.whole, type)
               ? b
               : stc_replicated(p, stc_reshape(p->graph, stc_whole_value(p, b), type));
}

// A rank's part of b, which broadcasts to the shape of x. Where the ranks could not sum its
// gradient as one rank would, it is first broadcast on all of them.
static stc_value local_operand(stc_partitioner *p, stc_dtensor b, const stc_dtensor *x) {
    stc_distribution how = x->how;
    stc_type whole = x->whole;
    whole.dtype = b.whole.dtype;

    // Of a single token, a divided operand looks like one that all tokens share.
    bool has_tokens = stc_is_divided(&b) && stc_type_elements(b.whole) == stc_type_elements(whole);
    bool may_share = !has_tokens && sums_freely(p, b);
    if (may_share && stc_type_elements(b.whole) == 1 && !stc_type_equal(b.whole, whole))
        return stc_shared_operand(p, viewed_as(p, b, STC_SCALAR(whole.dtype)),
                                  STC_ALONG_CP | (how.kind == STC_BY_CONTEXT ? 0 : STC_ALONG_TP));
    if (may_share && is_per_channel(b.whole, x))
        return stc_channel_operand(p, viewed_as(p, b, STC_TYPE(whole.dtype, width_of(x))), how);
    if (is_per_row(b.whole, x))
        whole.shape[whole.axes - 1] = 1;
    else if (stc_type_elements(b.whole) != stc_type_elements(whole))
        b = stc_replicated(p, stc_broadcast_to(p->graph, stc_whole_value(p, b), whole));
    if (b.how.kind == STC_PARAMETER) // it is gathered under its own shape
        b = stc_replicated(p, stc_whole_value(p, b));
    b.whole = whole;
    stc_value own = stc_redistribute(p, b, how).value;
    stc_type type = stc_distributed_type(p, whole, how);
    return stc_type_equal(stc_value_type(p->graph, own), type) ? own
                                                               : stc_reshape(p->graph, own, type);
}

// Padding may hold anything. Once it were infinite or NaN, it would spoil the weights' gradients.
static bool spoils_padding(const stc_partitioner *p, const stc_node *node, stc_distribution how) {
    return node->op == &stc_op_elementwise &&
           !(stc_formula_traits(((const stc_formula *)node->attributes)->name) &
             STC_STAYS_FINITE) &&
           stc_has_padding(p, how);
}

// The result is divided as the first divided operand that has all its elements is.
bool stc_partition_elementwise(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                               stc_dtensor *out) {
    const stc_dtensor *leader = in, *end = in + node->input_count;
    while (leader < end && !(stc_is_divided(leader) &&
                             stc_type_elements(leader->whole) == stc_type_elements(out->whole)))
        leader++;
    if (leader == end || spoils_padding(p, node, leader->how))
        return false;
    stc_dtensor y = {.whole = out->whole, .how = leader->how};
    for (const stc_dtensor *b = in; b < end; b++)
        if (y.how.kind == STC_BY_CHANNELS && is_per_row(b->whole, &y))
            y.how = (stc_distribution){.kind = STC_BY_SEQUENCE, .tokens = y.how.tokens};

    stc_value inputs[STC_FORMULA_OPERANDS] = {local_operand(p, in[0], &y)};
    if (node->op == &stc_op_add && in[1].whole.axes == 1 && is_per_channel(in[1].whole, &y))
        return give(out, stc_add_to_tokens(p, inputs[0], y.how, in[1], (stc_dtensor){0}), y.how);
    for (int i = 1; i < node->input_count; i++)
        inputs[i] = local_operand(p, in[i], &y);
    return give(out,
                stc_apply(p->graph, node->op, node->attributes, inputs, node->input_count, NULL),
                y.how);
}

// Each of a rank's tokens gets the key with which it draws what it would in the whole.
bool stc_partition_dropout(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                           stc_dtensor *out) {
    int64_t rows = stc_type_elements(in[1].whole);
    if (!stc_is_divided(in) || in->how.tokens % rows)
        return false;
    stc_dtensor x = in->how.parts > 1 ? with_whole_channels(p, *in) : *in;
    int64_t pieces = x.how.kind == STC_BY_CHANNELS ? p->tp.size : 1;
    stc_spread_key_attributes spread = {x.how.tokens / rows * pieces, width_of(&x) / pieces};
    stc_value keys = STC_APPLY(p->graph, &stc_op_spread_keys, &spread, stc_whole_value(p, in[1]));
    keys = stc_reshape(p->graph, keys, STC_TYPE(STC_I64, x.how.tokens, pieces));
    keys = stc_redistribute(p, stc_replicated(p, keys), x.how).value;
    keys = stc_reshape(p->graph, keys, STC_TYPE(STC_I64, 1, stc_local_tokens(p, x.how)));
    return give(out, STC_APPLY(p->graph, node->op, node->attributes, x.value, keys), x.how);
}

// ---- Along the last axis ----

static bool keeps_runs_together(const stc_partitioner *p, const stc_dtensor *x, int64_t run) {
    return x->how.kind != STC_BY_CHANNELS ||
           (x->how.parts == 1 && width_of(x) / stc_channel_slices(p) % run == 0);
}

// Positions (T) become those of all rows.
static stc_value repeat_up_to(stc_graph *graph, stc_value x, int64_t count) {
    x = stc_reshape(graph, x, STC_TYPE(STC_I32, stc_type_elements(stc_value_type(graph, x))));
    while (x.id && stc_value_type(graph, x).shape[0] < count)
        x = stc_concatenate(graph, x, x, 0);
    return stc_resize(graph, x, 0, count, 0);
}

bool stc_partition_rope(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                        stc_dtensor *out) {
    if (!last_axis_is_channels(in))
        return false;
    int head_size = ((const stc_rope_attributes *)node->attributes)->head_size;
    stc_dtensor x = keeps_runs_together(p, in, head_size) ? *in : with_whole_channels(p, *in);
    stc_distribution tokens = {.kind = x.how.kind == STC_BY_CHANNELS ? STC_BY_CONTEXT : x.how.kind,
                               .tokens = x.how.tokens};
    stc_value positions = repeat_up_to(p->graph, stc_whole_value(p, in[1]), tokens.tokens);
    positions = stc_redistribute(p, stc_replicated(p, positions), tokens).value;
    positions = stc_reshape(p->graph, positions, STC_TYPE(STC_I32, 1, stc_local_tokens(p, tokens)));
    return give(out, STC_APPLY(p->graph, node->op, node->attributes, x.value, positions), x.how);
}

// With no epsilon, padding would become NaN.
bool stc_partition_norm(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                        stc_dtensor *out) {
    const stc_norm_attributes *norm = node->attributes;
    int64_t last = stc_type_columns(in->whole);
    if (!stc_is_divided(in) || width_of(in) % last || (float)norm->epsilon == 0)
        return false;
    stc_dtensor x = keeps_runs_together(p, in, last) ? *in : with_whole_channels(p, *in);
    bool by_heads = x.how.kind == STC_BY_CHANNELS;
    bool tp_adds = x.how.kind == STC_BY_SEQUENCE || (by_heads && !p->exact);
    unsigned axes = STC_ALONG_CP | (tp_adds ? STC_ALONG_TP : 0);
    stc_value gain = stc_shared_operand(p, in[1], axes), bias = stc_shared_operand(p, in[2], axes);
    if (!p->exact)
        return give(out, STC_APPLY(p->graph, node->op, norm, x.value, gain, bias), x.how);
    stc_exact_norm how = {.norm = *norm,
                          .chunks = stc_local_chunks(p, x.how),
                          .slices = slices_of(p, x.how).count,
                          .tokens = stc_local_tokens(p, x.how),
                          .heads = {STC_AXIS_TP, by_heads ? p->tp.size : 1}};
    return give(out, stc_norm_in_chunks(p->graph, x.value, gain, bias, how), x.how);
}

bool stc_partition_slice(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                         stc_dtensor *out) {
    const stc_slice_attributes *taken = node->attributes;
    if (!last_axis_is_channels(in) || taken->axis != in->whole.axes - 1 || !taken->count)
        return false;
    if (in->how.kind == STC_BY_CHANNELS && taken->count == width_of(in) / in->how.parts &&
        taken->first % taken->count == 0)
        return give(
            out,
            stc_slice(p->graph, in->value, 2, taken->first / p->tp.size, taken->count / p->tp.size),
            stc_by_rows(STC_BY_CHANNELS, out->whole, 1));
    stc_dtensor x = with_whole_channels(p, *in);
    return give(out, stc_slice(p->graph, x.value, 2, taken->first, taken->count), x.how);
}

bool stc_partition_concatenate(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                               stc_dtensor *out) {
    if ((!last_axis_is_channels(&in[0]) && !last_axis_is_channels(&in[1])) ||
        *(const int *)node->attributes != out->whole.axes - 1 || !stc_type_elements(in[0].whole) ||
        !stc_type_elements(in[1].whole))
        return false;
    stc_distribution how = stc_by_rows(STC_BY_SEQUENCE, out->whole, 0);
    stc_value a = stc_redistribute(p, in[0], how).value, b = stc_redistribute(p, in[1], how).value;
    return give(out, stc_concatenate(p->graph, a, b, 2), how);
}

// ---- Over all tokens ----

// Padding may hold anything, but a head gives it a loss of 0.
bool stc_partition_sum(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                       stc_dtensor *out) {
    if (!stc_is_divided(in) || out->whole.axes > 0 || p->exact)
        return false;
    int maker = stc_info(p->whole, node->inputs[0])->node;
    if (stc_has_padding(p, in->how) &&
        (maker < 0 || p->whole->nodes.items[maker].op != &stc_op_head))
        return false;
    out->varies = STC_ALONG_CP | (in->how.kind == STC_BY_CONTEXT ? 0 : STC_ALONG_TP);
    return give(out, STC_APPLY(p->graph, node->op, node->attributes, in->value),
                (stc_distribution){.kind = STC_PARTIAL});
}

// The rules of attention and of its cache. A tp rank has some of the heads. An all-to-all then
// gives each of its cp ranks all the tokens of fewer heads (DeepSpeed's Ulysses), so the op itself
// is the usual one:
//
//     its tokens, TP's heads ──all-to-all──▶ all tokens, its heads ── attention ──all-to-all──▶
#include "graph/keys.h"
#include "model/partition/mappings.h"
#include "model/partition/rules.h"
#include "ops/ops.h"
#include "ops/pieces.h"

#include <stdio.h>
#include <string.h>

// A cache holds all the heads of a tp rank, so its cp ranks all do the same work.
static stc_value gather_tokens(stc_partitioner *p, stc_dtensor x) {
    stc_distribution how = stc_by_rows(STC_BY_CHANNELS, x.whole, 1);
    int64_t width = stc_type_columns(x.whole) / p->tp.size;
    stc_value all = stc_gather_from_ranks(
        p->graph, p->cp, stc_redistribute(p, x, how).value, 1,
        STC_TYPE(x.whole.dtype, stc_local_tokens(p, how) * p->cp.size, width));
    x.whole.shape[x.whole.axes - 1] = width;
    return stc_reshape(p->graph, stc_resize(p->graph, all, 0, how.tokens, 0), x.whole);
}

static bool is_cache_by_heads(const stc_partitioner *p, const stc_dtensor *cache) {
    const stc_parameter_placement *placement = stc_placement_of(p, cache);
    return placement && placement->axis == cache->whole.axes - 1 && placement->parts == 1;
}

bool stc_partition_store_rows(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    (void)out;
    if (!is_cache_by_heads(p, in) || !stc_type_elements(in[2].whole))
        return false;
    stc_value indices = stc_whole_value(p, in[1]);
    STC_APPLY(p->graph, node->op, NULL, in->value, indices, gather_tokens(p, in[2]));
    return true;
}

// ---- Among the cp ranks ----

// Each of x's `heads` comes `copies` times, so that every cp rank gets one.
static stc_value repeat_heads(stc_graph *graph, stc_value x, int heads, int copies) {
    stc_type type = stc_value_type(graph, x);
    x = stc_reshape(graph, x, STC_TYPE(type.dtype, type.shape[1] * heads, type.shape[2] / heads));
    stc_value all = x;
    for (int i = 1; i < copies; i++)
        all = stc_concatenate(graph, all, x, 1);
    type.shape[2] *= copies;
    return stc_reshape(graph, all, type);
}

static stc_value to_heads(stc_partitioner *p, stc_dtensor x, int parts, int heads) {
    stc_distribution how = stc_by_rows(STC_BY_CHANNELS, x.whole, parts);
    stc_value own = stc_redistribute(p, x, how).value;
    if (heads < p->cp.size)
        own = repeat_heads(p->graph, own, heads, p->cp.size / heads);
    int64_t tokens = stc_local_tokens(p, how);
    x.whole.shape[2] = stc_type_columns(stc_value_type(p->graph, own)) / p->cp.size;
    stc_value all = stc_all_to_all_of_ranks(
        p->graph, p->cp, stc_swap_blocks(p->graph, own, tokens * parts, p->cp.size),
        STC_TYPE(x.whole.dtype, tokens * p->cp.size, x.whole.shape[2]));
    return stc_reshape(p->graph, stc_resize(p->graph, all, 0, how.tokens, 0), x.whole);
}

static stc_value to_tokens(stc_partitioner *p, stc_value y, const stc_dtensor *out, bool cached) {
    stc_type type = stc_distributed_type(p, out->whole, out->how);
    int64_t width = stc_type_columns(stc_value_type(p->graph, y));
    y = stc_reshape(p->graph, y, STC_TYPE(type.dtype, out->how.tokens, width));
    y = stc_resize(p->graph, y, 0, type.shape[1] * p->cp.size, 0);
    if (cached)
        return stc_scatter_to_ranks(p->graph, p->cp, y, 1, type);
    return stc_swap_blocks(p->graph, stc_all_to_all_of_ranks(p->graph, p->cp, y, type), p->cp.size,
                           type.shape[1]);
}

// Packed keys cannot be repeated, and repeated ones would add their gradients in another order.
static bool divides_heads(const stc_partitioner *p, int cp, const stc_attention_options *own,
                          bool packed) {
    return own->heads % cp == 0 &&
           (own->key_heads % cp == 0 || (cp % own->key_heads == 0 && !packed && !p->exact));
}

static void refuse_degree(stc_partitioner *p, const stc_attention_options *own, bool packed) {
    char degrees[256] = "1";
    int listed = 1;
    for (int cp = 2; cp <= own->heads; cp++) {
        if (!divides_heads(p, cp, own, packed))
            continue;
        size_t used = strlen(degrees);
        if (listed > 1)
            snprintf(degrees + used, sizeof degrees - used, ", %d", listed);
        listed = cp;
    }
    size_t used = strlen(degrees);
    if (listed > 1)
        snprintf(degrees + used, sizeof degrees - used, " or %d", listed);
    stc_graph_fail(p->graph, "cp %d does not divide its %d heads and %d key heads%s; cp may be %s",
                   p->cp.size, own->heads, own->key_heads, p->tp.size > 1 ? " on each tp rank" : "",
                   degrees);
}

// ---- Attention ----

// For dropout, each head keeps the key that it has in the whole.
static stc_value own_keys(stc_partitioner *p, stc_dtensor keys, stc_type query, int heads, int cp) {
    stc_value all = stc_whole_value(p, keys);
    if (!all.id)
        return STC_ABSENT;
    stc_spread_key_attributes spread = {.count = query.shape[1] * heads};
    if (keys.whole.axes == 1)
        all = STC_APPLY(p->graph, &stc_op_spread_keys, &spread, all);
    stc_type type = STC_TYPE(STC_I64, query.shape[0], query.shape[1], heads / p->tp.size);
    all = stc_take_part(p->graph, p->tp, all, stc_type_rows(type), type);
    type.shape[2] /= cp;
    return stc_take_part(p->graph, (stc_axis){STC_AXIS_CP, cp}, all, stc_type_rows(type), type);
}

// A rank has all tokens of its heads, and so the whole gradient of their columns of the table.
static stc_value own_columns(stc_partitioner *p, stc_dtensor table, bool cached) {
    stc_value own = stc_whole_value(p, table);
    if (!own.id)
        return STC_ABSENT;
    stc_type type = table.whole;
    type.shape[1] /= p->tp.size;
    own = stc_scatter_to_ranks(p->graph, p->tp, own, type.shape[0], type);
    if (cached)
        return own;
    type.shape[1] /= p->cp.size;
    return stc_scatter_to_ranks(p->graph, p->cp, own, type.shape[0], type);
}

static bool applies(const stc_partitioner *p, const stc_attention_options *options,
                    const stc_dtensor *in) {
    const stc_dtensor *key = &in[STC_ATTENTION_KEY], *value = &in[STC_ATTENTION_VALUE];
    if (in[STC_ATTENTION_SCORE_BIAS].value.id || options->key_heads % stc_channel_slices(p) ||
        !stc_is_divided(in))
        return false;
    if (in[STC_ATTENTION_SLOTS].value.id)
        return is_cache_by_heads(p, key) && is_cache_by_heads(p, value);
    return key->value.id || options->heads == options->key_heads;
}

bool stc_partition_attention(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                             stc_dtensor *out) {
    stc_attention_attributes attributes;
    memcpy(&attributes, node->attributes, sizeof attributes); // ranks compare its padding too
    stc_attention_options *own = &attributes.options;
    if (!applies(p, own, in))
        return false;
    bool packed = !in[STC_ATTENTION_KEY].value.id, cached = in[STC_ATTENTION_SLOTS].value.id;
    int heads = own->heads, cp = cached ? 1 : p->cp.size;
    own->heads /= p->tp.size;
    own->key_heads /= p->tp.size;
    if (!divides_heads(p, cp, own, packed)) {
        refuse_degree(p, own, packed);
        return true;
    }

    stc_value inputs[STC_ATTENTION_OUTPUT] = {0};
    inputs[STC_ATTENTION_QUERY] =
        cached ? gather_tokens(p, *in) : to_heads(p, *in, packed ? 3 : 1, own->heads);
    for (int i = STC_ATTENTION_KEY; !packed && i <= STC_ATTENTION_VALUE; i++)
        inputs[i] = cached ? in[i].value : to_heads(p, in[i], 1, own->key_heads);
    inputs[STC_ATTENTION_RANDOM_KEYS] =
        own_keys(p, in[STC_ATTENTION_RANDOM_KEYS], in->whole, heads, cp);
    for (int i = STC_ATTENTION_LENGTHS; i <= STC_ATTENTION_POSITIONS; i++)
        inputs[i] = stc_whole_value(p, in[i]);
    inputs[STC_ATTENTION_DISTANCE_BIAS] = own_columns(p, in[STC_ATTENTION_DISTANCE_BIAS], cached);

    attributes.exact = p->exact;
    own->heads /= cp;
    own->key_heads = own->key_heads > cp ? own->key_heads / cp : 1;
    stc_value y = stc_apply(p->graph, node->op, &attributes, inputs, node->input_count, NULL);
    out->how = stc_by_rows(STC_BY_CHANNELS, out->whole, 1);
    out->value = to_tokens(p, y, out, cached);
    return true;
}

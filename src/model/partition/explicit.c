// The rules of what a layer has asked for itself, and of ops that run on whole operands. Their
// values have the shapes that the layer sees, and may vary from rank to rank. Where one that does
// meets one that does not, the ranks add up their shares of the second one's gradient.
#include "collectives/ops/layer_collective.h"
#include "graph/keys.h"
#include "model/mesh_calls.h"
#include "model/partition/mappings.h"
#include "model/partition/rules.h"
#include "ops/pieces.h"
#include <stagecoach/ops.h>

static stc_dtensor replicate(stc_partitioner *p, stc_dtensor x) {
    return stc_redistribute(p, x, (stc_distribution){0});
}

// x, for an op that varies along these axes.
static stc_value vary(stc_partitioner *p, stc_dtensor x, unsigned axes) {
    axes &= ~x.varies;
    bool gathered = axes & x.gathered_along;
    return stc_copy_to_ranks(p, gathered ? x.gathered : x.value, axes & ~x.gathered_along);
}

// ---- Any op ----

// Ranks with different values must not draw the same numbers for them.
static stc_value own_keys(stc_partitioner *p, stc_value keys, unsigned axes) {
    const stc_axis both[] = {p->cp, p->tp};
    stc_type type = stc_value_type(p->graph, keys);
    for (int i = 0; i < STC_COUNT(both); i++) {
        stc_spread_key_attributes spread = {.count = both[i].size};
        if (axes >> both[i].name & 1U && both[i].size > 1)
            keys = stc_take_part(p->graph, both[i],
                                 STC_APPLY(p->graph, &stc_op_spread_keys, &spread, keys),
                                 stc_type_elements(type), type);
    }
    return keys;
}

static bool is_keys(const stc_graph *graph, stc_value value) {
    int maker = stc_info(graph, stc_info(graph, value)->storage)->node;
    const stc_op *op = maker < 0 ? NULL : graph->nodes.items[maker].op;
    return op == &stc_op_random_keys || op == &stc_op_token_keys;
}

bool stc_partition_whole(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                         stc_dtensor *out) {
    stc_dtensor whole[STC_MAX_OPERANDS];
    unsigned varies = 0;
    for (int i = 0; i < node->input_count; i++) {
        whole[i] = replicate(p, in[i]);
        varies |= whole[i].varies;
    }
    stc_value inputs[STC_MAX_OPERANDS] = {0}, outputs[STC_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        if (node->op->updates >> i & 1U && (varies || stc_placement_of(p, &in[i])))
            stc_graph_fail(p->graph, "%s cannot update a buffer that would differ among ranks",
                           node->op->name);
        if (in[i].value.id)
            inputs[i] = is_keys(p->whole, node->inputs[i]) ? own_keys(p, whole[i].value, varies)
                                                           : vary(p, whole[i], varies);
    }
    stc_apply(p->graph, node->op, node->attributes, inputs, node->input_count, outputs);
    for (int i = 0; i < node->output_count; i++) {
        out[i].value = outputs[i];
        out[i].varies = varies;
    }
    return true;
}

// ---- The mesh ----

// Replicas have different micro-batches, so along dp every value varies, and nothing keeps track.
static unsigned bit_of(stc_mesh_axis axis) {
    return axis == STC_AXIS_DP ? 0 : 1U << axis;
}

bool stc_partition_coordinate(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    stc_partition_whole(p, node, in, out);
    out->varies = bit_of(*(const stc_mesh_axis *)node->attributes);
    return true;
}

bool stc_partition_local_parameter(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                                   stc_dtensor *out) {
    (void)node;
    out->value = stc_local_parameter(p, *in, STC_ALONG_TP);
    out->varies = STC_ALONG_TP;
    return true;
}

bool stc_partition_local_part(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    const stc_layer_request *request = node->attributes;
    stc_dtensor x = replicate(p, *in);
    unsigned bit = bit_of(request->ranks.name);
    out->value = (bit & ~x.varies ? stc_scatter_to_ranks : stc_take_part)(
        p->graph, request->ranks, x.value, stc_entries_before(x.whole, request->axis), out->whole);
    out->varies = x.varies | bit;
    return true;
}

static void all_gather(stc_partitioner *p, stc_axis ranks, stc_value x, int64_t outer,
                       stc_dtensor *out) {
    stc_value varying = stc_all_gather_to_ranks(p->graph, ranks, x, out->whole);
    out->value = out->gathered = stc_swap_blocks(p->graph, varying, ranks.size, outer);
    out->gathered_along = bit_of(ranks.name);
    if (out->gathered_along)
        out->value = stc_gather_from_ranks(p->graph, ranks, x, outer, out->whole);
}

static stc_value broadcast(stc_partitioner *p, const stc_layer_request *request, stc_value x,
                           stc_type type) {
    stc_dtensor all = {.whole = STC_TYPE(type.dtype, request->ranks.size, stc_type_elements(type))};
    all_gather(p, request->ranks, x, 1, &all);
    return stc_reshape(p->graph, stc_slice(p->graph, all.value, 0, request->root, 1), type);
}

static stc_value reduce(stc_partitioner *p, const stc_layer_request *request, stc_value x,
                        stc_type type) {
    stc_axis ranks = request->ranks;
    bool scatters = request->collective == STC_REDUCE_SCATTER;
    if (scatters)
        x = stc_swap_blocks(p->graph, x, stc_entries_before(type, request->axis), ranks.size);
    if (request->reduction > STC_MEAN)
        return scatters ? stc_mesh_reduce_scatter(p->graph, ranks, x, request->reduction, type)
                        : stc_mesh_all_reduce(p->graph, ranks, x, request->reduction);

    // The sum may be too large for 16 bits where the mean is not.
    stc_dtype dtype = type.dtype;
    if (request->reduction == STC_MEAN)
        x = stc_cast(p->graph, x, type.dtype = stc_dtype_widened(dtype));
    x = scatters ? stc_reduce_scatter_to_ranks(p->graph, ranks, x, type)
                 : stc_reduce_from_ranks(p->graph, ranks, x);
    if (!scatters && ranks.name == STC_AXIS_DP)
        x = stc_copy_along(p->graph, ranks, x);
    if (request->reduction == STC_MEAN)
        x = stc_cast(p->graph, stc_scale(p->graph, x, 1.0 / ranks.size), dtype);
    return x;
}

bool stc_partition_collective(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                              stc_dtensor *out) {
    const stc_layer_request *request = node->attributes;
    stc_collective collective = request->collective;
    unsigned bit = bit_of(request->ranks.name);
    stc_dtensor whole = replicate(p, *in);
    stc_value x = vary(p, whole, bit);
    if (collective == STC_ALL_GATHER)
        all_gather(p, request->ranks, x, stc_entries_before(in->whole, request->axis), out);
    else if (collective == STC_BROADCAST)
        out->value = broadcast(p, request, x, out->whole);
    else if (collective == STC_ALL_TO_ALL)
        out->value = stc_all_to_all_of_ranks(p->graph, request->ranks, x, out->whole);
    else
        out->value = reduce(p, request, x, out->whole);
    bool differs = collective == STC_ALL_TO_ALL || collective == STC_REDUCE_SCATTER;
    out->varies = differs ? whole.varies | bit : whole.varies & ~bit;
    return true;
}

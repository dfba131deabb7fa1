#include "model/partition/partition.h"

#include "base/status.h"
#include "collectives/ops/layer_collective.h"
#include "graph/caller.h"
#include "graph/sum.h"
#include "graph/view.h"
#include "model/mesh_calls.h"
#include "model/model.h"
#include "model/partition/rules.h"
#include "ops/elementwise/elementwise.h"
#include "ops/indexing/constant.h"
#include "ops/indexing/gather.h"
#include "ops/local_part.h"
#include "ops/loss/cross_entropy_each.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/ops.h"
#include "ops/reduction/reduction.h"
#include "ops/slice.h"
#include "ops/storage/decode.h"

typedef struct layer_partitioner {
    stc_partitioner p;
    stc_scope *scope;
    stc_dtensor *values; // by index in the whole graph
    stc_dtensor *passed; // by index among the passed values
} layer_partitioner;

static stc_dtensor *dtensor_of(const layer_partitioner *l, stc_value value) {
    return &l->values[stc_index(l->p.whole, value)];
}

// ---- Inputs ----

static void add_input(layer_partitioner *l, stc_value *value, stc_type type, stc_dtensor x) {
    const stc_value_info *whole = stc_info(l->p.whole, *value);
    x.value = stc_input(l->p.graph, whole->kind, type);
    x.whole = whole->type;
    *dtensor_of(l, *value) = x;
    *value = x.value;
    if (!x.value.id)
        return;
    stc_value_info *info = stc_info(l->p.graph, x.value);
    info->differentiable = whole->differentiable;
    info->persistent = whole->persistent;
    info->wide_gradient = x.how.kind == STC_PARAMETER;
}

static void add_whole_input(layer_partitioner *l, stc_value *value) {
    add_input(l, value, stc_value_type(l->p.whole, *value), (stc_dtensor){0});
}

static stc_type type_of_part(const stc_partitioner *p, const stc_dtensor *x, stc_type whole) {
    if (!stc_placement_of(p, x))
        return whole;
    stc_type type = stc_local_type(x->parameter, p->mesh);
    type.dtype = whole.dtype;
    return whole.dtype == STC_U8 ? stc_stored_type(x->parameter->options.storage, type) : type;
}

// Whether more than one gradient may reach a value. A later layer and a loss each send one.
static bool has_several_readers(const layer_partitioner *l, stc_value value) {
    const stc_scope *scope = l->scope;
    int readers = stc_count_readers(l->p.whole, value);
    for (int i = 0; i < scope->compiler->passed_values.count; i++) {
        stc_passed_value passed = scope->compiler->passed_values.items[i];
        readers += passed.layer == scope->layer && passed.value.id == value.id;
    }
    for (int i = 0; i < scope->losses.count; i++)
        readers += scope->losses.items[i].value.id == value.id;
    return readers > 1;
}

static void add_inputs(layer_partitioner *l) {
    stc_scope *scope = l->scope;
    for (int i = 0; i < scope->received.count; i++) {
        stc_graph_argument *received = &scope->received.items[i];
        stc_dtensor x = l->passed[received->index];
        add_input(l, &received->value,
                  stc_is_divided(&x) ? stc_distributed_type(&l->p, x.whole, x.how) : x.whole,
                  (stc_dtensor){.how = x.how, .varies = x.varies});
    }
    for (int i = 0; i < scope->weights.count; i++) {
        stc_graph_argument *weight = &scope->weights.items[i];
        stc_dtensor x = {.how.kind = STC_PARAMETER,
                         .parameter = stc_model_parameter(scope->compiler->options->model,
                                                          (stc_parameter){weight->index})};
        x.leaves_shares =
            !x.parameter->options.ignored && !(l->p.exact && has_several_readers(l, weight->value));
        add_input(l, &weight->value,
                  type_of_part(&l->p, &x, stc_value_type(l->p.whole, weight->value)), x);
    }
    for (int i = 0; i < scope->batch_inputs.count; i++)
        add_whole_input(l, &scope->batch_inputs.items[i].value);
    for (int i = 0; i < scope->scalars.count; i++)
        add_whole_input(l, &scope->scalars.items[i].value);
    l->p.graph->seed = l->p.whole->seed;
    if (l->p.graph->seed.id)
        add_whole_input(l, &l->p.graph->seed);
}

// ---- Nodes ----

static bool partition_decode(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                             stc_dtensor *out) {
    const stc_decode_attributes *attributes = node->attributes;
    *out = *in;
    out->whole = attributes->type;
    out->value =
        stc_decode_weight(p->graph, in->value, attributes->format, type_of_part(p, in, out->whole));
    return true;
}

// Its data would go with the whole graph.
static bool partition_constant(stc_partitioner *p, const stc_node *node, const stc_dtensor *in,
                               stc_dtensor *out) {
    (void)in;
    out->value = stc_constant(p->graph, out->whole, stc_constant_tensor(node->attributes)->data);
    return true;
}

static const struct {
    const stc_op *op;
    stc_partition_rule *rule;
    bool takes_varying;
} rules[] = {
    {&stc_op_activation, stc_partition_elementwise, false},
    {&stc_op_add, stc_partition_elementwise, false},
    {&stc_op_argmax, stc_partition_along_axis, false},
    {&stc_op_attention, stc_partition_attention, false},
    {&stc_op_cast, stc_partition_elementwise, false},
    {&stc_op_comparison, stc_partition_elementwise, false},
    {&stc_op_concatenate, stc_partition_concatenate, false},
    {&stc_op_constant, partition_constant, false},
    {&stc_op_coordinate, stc_partition_coordinate, true},
    {&stc_op_cross_entropy, stc_partition_cross_entropy, false},
    {&stc_op_cross_entropy_each, stc_partition_cross_entropy_each, false},
    {&stc_op_decode, partition_decode, false},
    {&stc_op_dropout, stc_partition_dropout, false},
    {&stc_op_elementwise, stc_partition_elementwise, false},
    {&stc_op_embedding, stc_partition_embedding, false},
    {&stc_op_gather, stc_partition_along_axis, false},
    {&stc_op_head, stc_partition_head, false},
    {&stc_op_layer_collective, stc_partition_collective, true},
    {&stc_op_linear, stc_partition_linear, false},
    {&stc_op_linear_add, stc_partition_linear, false},
    {&stc_op_local_parameter, stc_partition_local_parameter, true},
    {&stc_op_local_part, stc_partition_local_part, true},
    {&stc_op_log_softmax, stc_partition_along_axis, false},
    {&stc_op_max_over, stc_partition_along_axis, false},
    {&stc_op_mean_over, stc_partition_along_axis, false},
    {&stc_op_multiply, stc_partition_elementwise, false},
    {&stc_op_norm, stc_partition_norm, false},
    {&stc_op_rope, stc_partition_rope, false},
    {&stc_op_scale, stc_partition_elementwise, false},
    {&stc_op_scatter_add, stc_partition_along_axis, false},
    {&stc_op_slice, stc_partition_slice, false},
    {&stc_op_softmax, stc_partition_along_axis, false},
    {&stc_op_store_rows, stc_partition_store_rows, false},
    {&stc_op_sum_over, stc_partition_along_axis, false},
    {&stc_op_sum_rows, stc_partition_sum, false},
    {&stc_op_swiglu, stc_partition_elementwise, false},
    {&stc_op_top_k, stc_partition_along_axis, false},
};

static stc_partition_rule *rule_for(const stc_op *op, bool varies) {
    for (int i = 0; i < STC_COUNT(rules); i++)
        if (rules[i].op == op && (rules[i].takes_varying || !varies))
            return rules[i].rule;
    return stc_op_is_view(op) ? stc_partition_view : stc_partition_whole;
}

static void partition_node(layer_partitioner *l, const stc_node *node) {
    stc_partitioner *p = &l->p;
    stc_dtensor in[STC_MAX_OPERANDS], out[STC_MAX_OPERANDS];
    bool varies = false;
    for (int i = 0; i < STC_MAX_OPERANDS; i++) {
        in[i] = *dtensor_of(l, i < node->input_count ? node->inputs[i] : STC_ABSENT);
        varies |= in[i].varies && in[i].how.kind == STC_REPLICATED;
    }
    for (int i = 0; i < node->output_count; i++)
        out[i] = (stc_dtensor){.whole = stc_value_type(p->whole, node->outputs[i])};
    if (!rule_for(node->op, varies)(p, node, in, out))
        stc_partition_whole(p, node, in, out);
    if (node->op->updates) // what has been made of the buffer is out of date
        p->done.count = 0;
    for (int i = 0; i < node->output_count; i++) {
        *dtensor_of(l, node->outputs[i]) = out[i];
        stc_value master = stc_info(p->whole, node->outputs[i])->master;
        if (master.id && out[i].value.id)
            stc_info(p->graph, out[i].value)->master = dtensor_of(l, master)->value;
    }
}

// A checkpoint's region takes in all that its nodes have become.
static void partition_nodes(layer_partitioner *l) {
    const stc_graph *whole = l->p.whole;
    stc_graph *graph = l->p.graph;
    int *starts = STC_NEW(l->p.heap, int, whole->nodes.count + 1);
    if (!starts)
        return;
    for (int n = 0; n < whole->nodes.count; n++) {
        const stc_node *node = &whole->nodes.items[n];
        graph->region = node->region;
        stc_graph *entered = stc_caller_enter(graph, (stc_caller){.name = stc_node_name(node)});
        if (!node->backward && stc_graph_ok(graph))
            partition_node(l, node);
        stc_caller_leave(&entered);
        for (int i = starts[n]; i < graph->nodes.count; i++)
            graph->nodes.items[i].checkpointing = node->checkpointing;
        starts[n + 1] = graph->nodes.count;
    }
    graph->region = 0;
    for (int i = 1; i < whole->regions.count; i++) {
        stc_region region = whole->regions.items[i];
        STC_PUSH(&graph->heap, &graph->regions,
                 (stc_region){region.parent, starts[region.first], starts[region.end], region.enter,
                              STC_ABSENT});
    }
}

// ---- Outputs ----

static void make_whole(layer_partitioner *l, stc_value *value, const char *what) {
    stc_dtensor x = stc_redistribute(&l->p, *dtensor_of(l, *value), (stc_distribution){0});
    if (x.varies)
        stc_graph_fail(l->p.graph, "%s differs from one %s rank to another; gather or reduce it",
                       what, x.varies & STC_ALONG_TP ? "tp" : "cp");
    *value = x.value;
}

static void add_outputs(layer_partitioner *l) {
    stc_scope *scope = l->scope;
    stc_model_compiler *compiler = scope->compiler;
    stc_model_signature *signature = &compiler->compiled->signature;
    for (int i = 0; i < compiler->passed_values.count; i++) {
        stc_passed_value *passed = &compiler->passed_values.items[i];
        if (passed->layer != scope->layer)
            continue;
        stc_dtensor x = *dtensor_of(l, passed->value);
        l->passed[i] = stc_is_divided(&x) ? x : stc_redistribute(&l->p, x, (stc_distribution){0});
        *passed = (stc_passed_value){scope->layer, l->passed[i].value, -1, -1};
    }
    for (int i = 0; i < scope->losses.count; i++) {
        stc_graph_argument *loss = &scope->losses.items[i];
        stc_dtensor x = *dtensor_of(l, loss->value);
        if (x.how.kind != STC_PARTIAL)
            x = stc_redistribute(&l->p, x, (stc_distribution){0});
        loss->value = x.value;
        signature->slots.items[loss->index].summed_along = x.varies;
    }
    for (int i = 0; i < scope->moments.count; i++)
        make_whole(l, &scope->moments.items[i].value, "a tracked moment");
    bool predicts = signature->mode == STC_PREDICT && scope->layer == signature->layer_count - 1;
    for (int i = 0; predicts && i < scope->tuple.count; i++)
        make_whole(l, &scope->tuple.values[i], "a result");
}

// ---- Layers ----

static stc_status partition_layer(stc_scope *scope, stc_dtensor *passed) {
    stc_model_compiler *compiler = scope->compiler;
    stc_partitioning mesh = compiler->options->partitioning;
    stc_graph *whole = scope->graph, *graph = NULL;
    stc_heap heap = {0};
    STC_TRY(stc_graph_create(&whole->options, &graph));
    graph->scope = scope;
    layer_partitioner l = {.p = {.whole = whole,
                                 .graph = graph,
                                 .heap = &heap,
                                 .mesh = mesh,
                                 .cp = {STC_AXIS_CP, mesh.cp},
                                 .tp = {STC_AXIS_TP, mesh.tp},
                                 .exact = mesh.slices > 1},
                           .scope = scope,
                           .values = STC_NEW(&heap, stc_dtensor, whole->values.count),
                           .passed = passed};
    if (l.values) {
        add_inputs(&l);
        partition_nodes(&l);
    }
    if (l.values && !heap.failed && stc_graph_ok(graph))
        add_outputs(&l);
    scope->graph = compiler->compiled->graphs[scope->layer] = graph;
    stc_graph_destroy(whole);
    stc_status status = stc_heap_status(&heap);
    stc_heap_clear(&heap);
    return status ? status : stc_graph_status(graph);
}

bool stc_needs_partitioning(const stc_model_compiler *compiler) {
    stc_partitioning mesh = compiler->options->partitioning;
    return mesh.cp > 1 || mesh.tp > 1 || mesh.slices > 1 || compiler->uses_mesh;
}

stc_status stc_partition_layers(stc_model_compiler *compiler) {
    stc_partitioning mesh = compiler->options->partitioning;
    STC_REQUIRE(mesh.slices == 1 || mesh.slices % (mesh.tp * mesh.cp) == 0,
                "under exact sharding, tp times cp must divide %d for this model", mesh.slices);
    stc_dtensor *passed = STC_NEW(&compiler->heap, stc_dtensor, compiler->passed_values.count);
    STC_TRY(stc_heap_status(&compiler->heap));
    for (int layer = 0; layer < compiler->compiled->signature.layer_count; layer++)
        STC_TRY(partition_layer(&compiler->scopes[layer], passed));
    return STC_OK;
}

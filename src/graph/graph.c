#include "graph/graph.h"

#include <stagecoach/ops.h>
#include <stagecoach/random.h>

#include "base/memory.h"
#include "graph/caller.h"
#include "graph/view.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

// A core does about this many operations of a matmul in the time that it moves one byte.
static const double operations_per_byte = 4;

// Each graph has a range of ids to itself, so that no value passes for one of another graph. Steps
// of the golden ratio keep the bases apart: any 10,000 graphs in a row by 40,000 ids or more.
static int32_t next_id_base(void) {
    static _Atomic uint32_t turn;
    return (int32_t)(atomic_fetch_add(&turn, 0x9e3779b9U) >> 2);
}

stc_status stc_graph_create(const stc_graph_options *options, stc_graph **out_graph) {
    stc_graph_options given = options ? *options : (stc_graph_options){0};
    STC_REQUIRE(given.rows >= 0, "a graph cannot see a negative number of rows");
    stc_graph *graph = stc_allocate(1, sizeof *graph);
    if (!graph)
        return stc_out_of_memory();
    graph->id_base = next_id_base();
    graph->options = given;
    graph->options.rows = given.rows ? given.rows : 1;
    graph->options.name = stc_heap_string(&graph->heap, given.name ? given.name : "");
    STC_PUSH(&graph->heap, &graph->values, (stc_value_info){.node = -1});
    STC_PUSH(&graph->heap, &graph->regions, (stc_region){0});
    if (graph->heap.failed) {
        stc_graph_destroy(graph);
        return stc_out_of_memory();
    }
    *out_graph = graph;
    return STC_OK;
}

void stc_graph_destroy(stc_graph *graph) {
    if (!graph)
        return;
    stc_status_free(graph->error);
    stc_heap_clear(&graph->heap);
    stc_free(graph);
}

stc_status stc_graph_status(const stc_graph *graph) {
    return graph->error ? stc_status_copy(graph->error) : stc_heap_status(&graph->heap);
}

static stc_value keep_error(stc_graph *graph, stc_status error) {
    error = stc_caller_wrap(graph, error);
    if (!stc_graph_ok(graph))
        stc_status_free(error);
    else if (graph->options.name[0])
        graph->error = stc_status_wrap(error, "%s '%s'", graph->scope ? "layer" : "graph",
                                       graph->options.name);
    else
        graph->error = error;
    return STC_ABSENT;
}

bool stc_graph_keep(stc_graph *graph, stc_status status) {
    if (status)
        keep_error(graph, status);
    return !status;
}

stc_value stc_graph_fail(stc_graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    stc_status error = stc_fail_with(STC_INVALID, format, arguments);
    va_end(arguments);
    return keep_error(graph, error);
}

bool stc_graph_check_value(stc_graph *graph, stc_value value, const char *use, ...) {
    if (!value.id || stc_graph_has(graph, value))
        return true;
    char what[128];
    va_list arguments;
    va_start(arguments, use);
    vsnprintf(what, sizeof what, use, arguments);
    va_end(arguments);
    stc_graph_fail(graph, "%s belongs to another graph%s", what,
                   graph->scope ? ", as a value that was kept from another layer does; pass it on "
                                  "in the tuple, or with stc_stash and stc_fetch"
                                : "");
    return false;
}

stc_mode stc_graph_mode(const stc_graph *graph) {
    return graph->options.mode;
}

int stc_graph_variant(const stc_graph *graph) {
    return graph->options.variant;
}

stc_type stc_value_type(const stc_graph *graph, stc_value value) {
    return stc_graph_has(graph, value) ? stc_info(graph, value)->type : STC_SCALAR(STC_F32);
}

static stc_value add_value(stc_graph *graph, stc_value_info info) {
    stc_value value = stc_value_at(graph, graph->values.count);
    if (!info.storage.id)
        info.storage = value;
    return STC_PUSH(&graph->heap, &graph->values, info) ? value : STC_ABSENT;
}

stc_value stc_input(stc_graph *graph, stc_input_kind kind, stc_type type) {
    if (!stc_graph_ok(graph))
        return STC_ABSENT;
    if (!stc_type_is_valid(type))
        return stc_graph_fail(graph, "an input cannot have the type %s",
                              stc_type_describe(type).text);
    bool differentiable = kind != STC_INPUT_CONSTANT && stc_dtype_is_real(type.dtype);
    return add_value(graph, (stc_value_info){
                                .type = type,
                                .node = -1,
                                .kind = kind,
                                .differentiable = differentiable,
                                .varies = differentiable && kind == STC_INPUT_VARIABLE,
                            });
}

int stc_count_readers(const stc_graph *graph, stc_value value) {
    int readers = 0;
    for (const stc_node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count;
         node++)
        for (int i = 0; !node->backward && i < node->input_count; i++)
            readers += node->inputs[i].id == value.id;
    return readers;
}

void stc_node_call(const stc_graph *graph, const stc_node *node, stc_call *out_call) {
    out_call->attributes = node->attributes;
    out_call->input_count = node->input_count;
    out_call->output_count = node->output_count;
    out_call->absent = 0;
    out_call->checkpointing = node->checkpointing;
    out_call->recomputing = node->recomputing;
    out_call->device = NULL;
    out_call->rank = NULL;
    for (int i = 0; i < node->input_count; i++) {
        stc_value input = node->inputs[i];
        out_call->inputs[i].type = input.id ? stc_info(graph, input)->type : STC_TYPE(STC_F32, 0);
        out_call->inputs[i].data = NULL;
        out_call->absent |= (uint32_t)!input.id << i;
    }
    for (int i = 0; i < node->output_count; i++)
        out_call->outputs[i] = (stc_tensor){stc_info(graph, node->outputs[i])->type, NULL};
}

double stc_node_cost(const stc_graph *graph, const stc_node *node) {
    if (stc_op_is_view(node->op))
        return 0;
    stc_call call;
    stc_node_call(graph, node, &call);
    if (node->op->cost)
        return node->op->cost(&call);
    double bytes = 0;
    for (int i = 0; i < call.input_count; i++)
        bytes += (double)stc_type_bytes(call.inputs[i].type);
    for (int i = 0; i < call.output_count; i++)
        bytes += (double)stc_type_bytes(call.outputs[i].type);
    return bytes * operations_per_byte;
}

static uint64_t digest_node(uint64_t digest, const stc_graph *graph, const stc_node *node) {
    digest = stc_random_derive_name(digest, node->op->name);
    for (int i = 0; i < node->input_count; i++)
        digest = stc_random_derive(digest, (uint64_t)stc_index(graph, node->inputs[i]));
    for (int i = 0; i < node->output_count; i++) {
        const stc_type *type = &stc_info(graph, node->outputs[i])->type;
        digest = stc_random_derive(digest, (uint64_t)type->dtype);
        for (int axis = 0; axis < type->axes; axis++)
            digest = stc_random_derive(digest, (uint64_t)type->shape[axis]);
    }
    for (size_t i = 0; i < node->op->compared_size; i++)
        digest = stc_random_derive(digest, ((const uint8_t *)node->attributes)[i]);
    return digest;
}

uint64_t stc_graph_digest(const stc_graph *graph) {
    uint64_t digest = 0;
    for (int n = 0; n < graph->nodes.count; n++)
        digest = digest_node(digest, graph, &graph->nodes.items[n]);
    return digest;
}

stc_call_text stc_call_describe(const stc_op *op, const stc_call *call) {
    stc_call_text out;
    snprintf(out.text, sizeof out.text, "%s(", op->name);
    for (int i = 0; i < call->input_count; i++) {
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? ", " : "",
                 stc_call_has(call, i) ? stc_type_describe(call->inputs[i].type).text : "absent");
    }
    size_t used = strlen(out.text);
    snprintf(out.text + used, sizeof out.text - used, ")");
    return out;
}

static stc_status check_inputs(const stc_graph *graph, const stc_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        stc_value input = node->inputs[i];
        if (!input.id) {
            STC_REQUIRE(node->op->optional >> i & 1U, "input %d is absent", i);
        } else if (node->op->updates >> i & 1U) {
            const stc_value_info *storage = stc_info(graph, stc_info(graph, input)->storage);
            STC_REQUIRE(!graph->scope || graph->backward || storage->persistent,
                        "it updates input %d, and in a layer only a buffer may be updated", i);
            STC_REQUIRE(storage->node < 0,
                        "it updates input %d, which is not an input of the graph", i);
        }
    }
    return STC_OK;
}

static stc_status infer(const stc_graph *graph, const stc_node *node, stc_call *call) {
    STC_TRY(check_inputs(graph, node));
    call->output_count = node->op->updates ? 0 : 1;
    call->outputs[0].type = call->inputs[0].type;
    if (node->op->infer)
        STC_TRY(node->op->infer(call));
    if (node->op->updates)
        STC_REQUIRE(call->output_count == 0, "an op that updates an input can have no outputs");
    else
        STC_REQUIRE(call->output_count >= 1 && call->output_count <= STC_MAX_OPERANDS,
                    "it gives %d outputs, and may give 1 to %d", call->output_count,
                    STC_MAX_OPERANDS);
    for (int i = 0; i < call->output_count; i++)
        STC_REQUIRE(stc_type_is_valid(call->outputs[i].type), "output %d cannot have the type %s",
                    i, stc_type_describe(call->outputs[i].type).text);
    return STC_OK;
}

// It passes from an input to what is made of that alone, and from there to its plain views.
static bool is_rematerialized(const stc_graph *graph, const stc_node *node) {
    if (node->input_count != 1 || node->output_count != 1)
        return false;
    const stc_value_info *input = stc_info(graph, node->inputs[0]);
    return input->rematerialized && (input->node < 0 || stc_op_is_view(node->op));
}

static void add_outputs(stc_graph *graph, stc_node *node, const stc_call *call) {
    bool differentiable = false;
    bool varies = false;
    for (int i = 0; i < node->input_count; i++) {
        const stc_value_info *input = stc_info(graph, node->inputs[i]);
        differentiable |= input->differentiable;
        varies |= input->varies;
        if (node->inputs[i].id && node->op->updates >> i & 1U)
            stc_info(graph, input->storage)->updated_by = graph->nodes.count + 1;
    }
    differentiable &= node->op != &stc_op_detach;

    node->output_count = call->output_count;
    for (int i = 0; i < call->output_count; i++) {
        stc_type type = call->outputs[i].type;
        stc_value_info info = {
            .type = type,
            .node = graph->nodes.count,
            .differentiable = differentiable && stc_dtype_is_real(type.dtype),
            .varies = varies && differentiable && stc_dtype_is_real(type.dtype),
            .rematerialized = is_rematerialized(graph, node),
        };
        if (stc_view_source(node, i).id)
            info.storage = stc_info(graph, stc_view_source(node, i))->storage;
        node->outputs[i] = add_value(graph, info);
    }
}

// A value that stands for a master is updated in the master, and is cast anew once it is outdated.
static stc_value resolve(stc_graph *graph, stc_value value, bool updating) {
    const stc_value_info *info = stc_info(graph, value);
    if (info->rematerialized && info->node >= 0) {
        const stc_node *maker = &graph->nodes.items[info->node];
        return STC_APPLY(graph, maker->op, maker->attributes, maker->inputs[0]);
    }
    if (!info->master.id)
        return value;
    if (updating)
        return info->master;
    bool outdated = stc_info(graph, info->master)->updated_by > info->node;
    return outdated ? stc_cast(graph, info->master, info->type.dtype) : value;
}

stc_value stc_apply(stc_graph *graph, const stc_op *op, const void *attributes,
                    const stc_value *inputs, int input_count, stc_value *out_outputs) {
    if (!stc_graph_ok(graph))
        return STC_ABSENT;
    if (!op || !op->name)
        return stc_graph_fail(graph, "an op needs a descriptor with a name");
    if (input_count < 0 || input_count > STC_MAX_OPERANDS)
        return stc_graph_fail(graph, "%s has %d inputs, and may have 0 to %d", op->name,
                              input_count, STC_MAX_OPERANDS);
    if (op->compared_size > op->attributes_size)
        return stc_graph_fail(graph, "%s has a compared_size above its attributes_size", op->name);
    if (op->attributes_size && !attributes)
        return stc_graph_fail(graph, "%s needs its attributes", op->name);

    stc_node node = {
        .op = op,
        .attributes = stc_heap_copy(&graph->heap, attributes, op->attributes_size),
        .caller = graph->caller.name,
        .input_count = input_count,
        .after = graph->after,
        .region = graph->region,
        .queue = graph->queue,
        .backward = graph->backward,
        .checkpointing = graph->region != 0,
    };
    for (int i = 0; i < input_count; i++) {
        if (!stc_graph_check_value(graph, inputs[i], "input %d of %s", i, op->name))
            return STC_ABSENT;
        node.inputs[i] = resolve(graph, inputs[i], op->updates >> i & 1U);
    }
    if (!stc_graph_ok(graph))
        return STC_ABSENT;

    stc_call call = {0};
    stc_node_call(graph, &node, &call);
    stc_status status = infer(graph, &node, &call);
    if (status && !stc_caller_is(graph, &node))
        status = stc_status_wrap(status, "%s", stc_call_describe(op, &call).text);
    if (status)
        return keep_error(graph, status);
    add_outputs(graph, &node, &call);
    if (!stc_graph_ok(graph) || !STC_PUSH(&graph->heap, &graph->nodes, node))
        return STC_ABSENT;
    if (out_outputs)
        memcpy(out_outputs, node.outputs, (size_t)node.output_count * sizeof *out_outputs);
    return node.outputs[0];
}

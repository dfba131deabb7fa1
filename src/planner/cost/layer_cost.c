#include "planner/cost/layer_cost.h"

#include "model/mixed_precision.h"
#include "model/model.h"
#include "ops/loss/linear_cross_entropy.h"
#include "ops/storage/decode.h"
#include "optim/rule_step.h"

typedef struct counter {
    const stc_compiled_model_options *options;
    const stc_batch_split *split;
    stc_layer_cost *costs;
    int *first_users; // by parameter id: a layer, counted from 1
} counter;

static void count_parameter(const counter *c, int layer, const stc_layer_argument *argument) {
    const stc_compiled_model_options *options = c->options;
    const stc_parameter_info *info = &options->model->parameters.items[argument->index - 1];
    stc_layer_cost *cost = &c->costs[layer];
    int *first = &c->first_users[argument->index];
    *first = *first ? *first : layer + 1;
    stc_weight_bytes *bytes = *first == layer + 1 ? &cost->own : &cost->tied;
    if (bytes == &cost->tied)
        cost->tied_to = *first - 1;

    stc_type type = stc_local_type(info, options->partitioning);
    if (argument->role == STC_ROLE_ACCUMULATOR) {
        type.dtype = stc_dtype_summed(type.dtype);
        bytes->summed += (double)stc_type_bytes(type);
        return;
    }
    stc_dtype stored = stc_dtype_stored(info, &options->precision);
    type.dtype = stc_dtype_used(info, options);
    int64_t elements = stc_type_elements(type);
    double used = (double)stc_elements_bytes(info->options.storage, type.dtype, elements);
    bytes->stored += (double)stc_elements_bytes(info->options.storage, stored, elements);
    bytes->used += used;
    bytes->converted += type.dtype != stored ? used : 0;
    if (argument->use.wants_prepacked)
        bytes->prepacked += (double)options->backend->prepack_bytes(type);
}

// A buffer counts where it is read.
static void count_buffer(const counter *c, int layer, const stc_layer_argument *argument) {
    const stc_logical_buffer *buffer = &c->split->full->signature.buffers.items[argument->index];
    stc_layer_cost *cost = &c->costs[layer];
    double bytes = (double)buffer->bytes;
    if (buffer->to != layer)
        return;
    for (int crossed = buffer->from; crossed < layer; crossed++)
        c->costs[crossed].passed_on += bytes;
    bool forward = buffer->phase == STC_PHASE_FORWARD;
    if (argument->use.touched >> STC_PHASE_WEIGHT & 1U)
        *(forward ? &cost->saved_for_weight : &cost->left_for_weight) += bytes;
    else if (forward && argument->use.touched >> STC_PHASE_INPUT & 1U)
        cost->saved_for_input += bytes;
}

// Decoding is bound by memory, and unlike the other such ops it does not shrink with the rows.
static void count_decoding(const stc_executable *executable, int phase, stc_layer_cost *cost) {
    const stc_graph *graph = executable->graph;
    for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++) {
        const stc_node *node = executable->steps[s].node;
        if (node->op != &stc_op_decode)
            continue;
        cost->operations[phase] -= stc_node_cost(graph, node);
        cost->decoding_bytes[phase] +=
            (double)stc_type_bytes(stc_info(graph, node->inputs[0])->type) +
            (double)stc_type_bytes(stc_info(graph, node->outputs[0])->type);
    }
}

// A head's own cost is that of a target for every token.
static double skipped_by_head(const counter *c, const stc_executable *executable, int phase) {
    double operations = 0;
    for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++)
        if (stc_op_is_head(executable->steps[s].node->op))
            operations += stc_node_cost(executable->graph, executable->steps[s].node);
    return operations * (1 - c->split->target_share);
}

static void count_time(const counter *c, int layer) {
    const stc_compiled_model *compiled = c->split->typical;
    const stc_layer_signature *signature = &compiled->signature.layers[layer];
    const int *start = compiled->executables[layer].start;
    stc_layer_cost *cost = &c->costs[layer];
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        cost->operations[phase] =
            signature->cost[phase] - skipped_by_head(c, &compiled->executables[layer], phase);
        cost->kernels[phase] = start[phase + 1] - start[phase];
        count_decoding(&compiled->executables[layer], phase, cost);
    }
    if (signature->cost[STC_PHASE_FORWARD] > 0)
        cost->share_of_results =
            compiled->executables[layer].cost_of_results / signature->cost[STC_PHASE_FORWARD];
}

static void count_collectives(const counter *c, int layer) {
    const stc_layer_signature *signature = &c->split->typical->signature.layers[layer];
    stc_layer_cost *cost = &c->costs[layer];
    for (int i = 0; i < signature->collectives.count; i++) {
        stc_layer_collective each = signature->collectives.items[i];
        stc_exchanges *sum = each.collective == STC_ALL_GATHER
                                 ? &cost->gathers[each.phase][each.axis]
                                 : &cost->exchanges[each.phase][each.axis];
        sum->bytes += (double)each.bytes;
        sum->count++;
    }
}

static void count_transfers(const counter *c) {
    const stc_model_signature *signature = &c->split->typical->signature;
    for (int i = 0; i < signature->buffers.count; i++) {
        const stc_logical_buffer *buffer = &signature->buffers.items[i];
        for (int crossed = buffer->from; crossed < buffer->to; crossed++)
            c->costs[crossed].sent += (double)buffer->bytes;
    }
}

static void count_memory(const counter *c, int layer) {
    const stc_layer_signature *signature = &c->split->full->signature.layers[layer];
    stc_layer_cost *cost = &c->costs[layer];
    cost->workspace = signature->workspace;
    for (const stc_layer_argument *argument = signature->arguments.items;
         argument < signature->arguments.items + signature->arguments.count; argument++) {
        if (argument->role == STC_ROLE_WEIGHT || argument->role == STC_ROLE_ACCUMULATOR)
            count_parameter(c, layer, argument);
        else if (argument->role == STC_ROLE_BUFFER)
            count_buffer(c, layer, argument);
        else if (argument->role == STC_ROLE_SCRATCH)
            cost->scratch = (double)argument->use.bytes;
    }
}

static stc_status count_optimizers(const counter *c, const stc_trainer_options *asked, int layer) {
    const stc_layer_signature *signature = &c->split->full->signature.layers[layer];
    for (int i = 0; i < signature->arguments.count; i++) {
        const stc_layer_argument *argument = &signature->arguments.items[i];
        if (argument->role != STC_ROLE_ACCUMULATOR || c->first_users[argument->index] != layer + 1)
            continue;
        const stc_parameter_info *info = &c->options->model->parameters.items[argument->index - 1];
        const stc_optimizer *optimizer =
            stc_optimizer_of_group(&asked->optimizer, asked->groups, info->options.group);
        stc_type local = stc_local_type(info, c->options->partitioning);
        local.dtype = stc_dtype_summed(local.dtype);
        stc_rule_cost rule;
        STC_TRY(stc_count_rule_cost(optimizer, info->type, &rule));
        int sharers = info->options.placement.mesh_axis ? c->options->partitioning.tp : 1;
        c->costs[layer].optimizer_states +=
            stc_optimizer_states(optimizer) * (double)stc_type_bytes(local);
        c->costs[layer].optimizer_operations += rule.operations / sharers;
        c->costs[layer].optimizer_kernels += rule.kernels / sharers;
    }
    return STC_OK;
}

stc_status stc_compute_layer_costs(const stc_compiled_model_options *options,
                                   const stc_trainer_options *asked, const stc_batch_split *split,
                                   stc_heap *heap, const stc_layer_cost **out_costs) {
    int layers = split->full->signature.layer_count;
    counter c = {options, split, STC_NEW(heap, stc_layer_cost, layers),
                 STC_NEW(heap, int, options->model->parameters.count + 1)};
    if (!c.costs || !c.first_users)
        return stc_out_of_memory();
    for (int layer = 0; layer < layers; layer++) {
        count_time(&c, layer);
        count_collectives(&c, layer);
        count_memory(&c, layer);
        STC_TRY(count_optimizers(&c, asked, layer));
    }
    count_transfers(&c);
    *out_costs = c.costs;
    return STC_OK;
}

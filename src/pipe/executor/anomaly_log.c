#include "pipe/executor/anomaly_log.h"

#include "base/memory.h"
#include "graph/caller.h"
#include "graph/sum.h"
#include "model/model.h"
#include "ops/storage/decode.h"
#include "pipe/executor/instruction.h"

#include <stdio.h>
#include <string.h>

// One run of a layer's executable.
typedef struct inspector {
    const stc_instruction_context *c;
    stc_anomaly_log *log;
    const stc_model_signature *signature;
    const stc_executable *executable;
    const stc_graph *graph;
    int layer;
    int64_t micro_batch; // in its pass, in the order of the data
    int replicas;
} inspector;

static inspector inspector_of(const stc_instruction_context *c) {
    const stc_compiled_model *compiled = c->micro_batch.compiled;
    const stc_group *replicas = c->executor->mesh.data;
    int layer = c->instruction->subject;
    return (inspector){
        .c = c,
        .log = &c->invocation->anomalies->by_rank[c->executor->rank],
        .signature = &compiled->signature,
        .executable = &compiled->executables[layer],
        .graph = compiled->executables[layer].graph,
        .layer = layer,
        .micro_batch =
            stc_invocation_micro_batch(c->invocation, c->number, replicas->rank, replicas->size) -
            c->invocation->micro_batches,
        .replicas = replicas->size,
    };
}

// ---- The log ----

void stc_anomaly_log_clear(stc_anomaly_log *log) {
    stc_free(log->items);
    stc_free(log->origins);
    *log = (stc_anomaly_log){0};
}

static stc_status add(stc_anomaly_log *log, const stc_anomaly *anomaly) {
    if (log->count == log->capacity) {
        stc_anomaly *items = stc_allocate(2 * log->capacity + 16, sizeof *items);
        if (!items)
            return stc_out_of_memory();
        if (log->count)
            memcpy(items, log->items, (size_t)log->count * sizeof *items);
        stc_free(log->items);
        log->items = items;
        log->capacity = 2 * log->capacity + 16;
    }
    log->items[log->count++] = *anomaly;
    return STC_OK;
}

static stc_status set_up_origins(const inspector *in) {
    stc_anomaly_log *log = in->log;
    int count = in->graph->values.count;
    if (log->has_origins)
        return STC_OK;
    if (log->origin_capacity < count) {
        stc_free(log->origins);
        log->origin_capacity = 0;
        if (!(log->origins = stc_allocate(count, sizeof *log->origins)))
            return stc_out_of_memory();
        log->origin_capacity = count;
    }
    memset(log->origins, 0, (size_t)count * sizeof *log->origins);
    log->has_origins = true;
    return STC_OK;
}

static stc_anomaly_link link_of(const inspector *in, int layer, int index) {
    return (stc_anomaly_link){in->c->invocation->anomalies->pass, in->micro_batch, layer, index};
}

static stc_anomaly_link link_of_collective(const inspector *in, const stc_step *step) {
    stc_anomaly_link link = link_of(in, in->layer, stc_index(in->graph, step->result));
    link.micro_batch /= in->replicas;
    return link;
}

static stc_status add_use(const inspector *in, stc_anomaly_kind kind, stc_anomaly_link link,
                          int64_t origin) {
    return add(in->log,
               &(stc_anomaly){kind, in->log->items[origin].finiteness, link, .origin = origin});
}

// ---- Values, each by the index of its storage ----

// NULL for a value in one of the blocks.
static const stc_layer_argument *argument_of(const inspector *in, int value) {
    int argument = in->executable->places[value].argument;
    return argument < STC_FIRST_VALUE_ARGUMENT
               ? NULL
               : &in->signature->layers[in->layer].arguments.items[argument];
}

static const stc_parameter_info *parameter_of(const inspector *in, int value) {
    const stc_layer_argument *argument = argument_of(in, value);
    return argument && argument->role == STC_ROLE_WEIGHT
               ? stc_model_parameter(in->c->model, (stc_parameter){argument->index})
               : NULL;
}

static stc_status look_at(const inspector *in, int value, stc_finiteness *out_finiteness) {
    stc_place place = in->executable->places[value];
    char *memory = place.argument < 0 ? NULL : in->c->executor->arguments[place.argument];
    stc_tensor tensor = {in->graph->values.items[value].type,
                         memory ? memory + place.offset : NULL};
    const stc_parameter_info *parameter = parameter_of(in, value);
    stc_storage_format format = parameter ? parameter->options.storage : STC_STORAGE_DECLARED;
    if (tensor.type.dtype == STC_U8 && (format == STC_STORAGE_BF16 || format == STC_STORAGE_F16))
        tensor.type = STC_TYPE(format == STC_STORAGE_BF16 ? STC_BF16 : STC_F16,
                               stc_type_bytes(tensor.type) / 2);
    return stc_finiteness_on_device(in->c->executor, &tensor, out_finiteness);
}

// `node` is NULL for an input that is only passed on.
static stc_anomaly new_origin(const inspector *in, const stc_node *node,
                              stc_finiteness finiteness) {
    stc_batch_part part = in->c->micro_batch.part;
    stc_anomaly origin = {
        .finiteness = finiteness,
        .origin = -1,
        .micro_batch = in->c->invocation->anomalies->first_micro_batch + in->micro_batch,
        .first_row = part.rows ? -1 : part.first_row,
        .rank = in->c->executor->rank,
        .stage = in->c->instruction->stage,
        .layer = in->layer,
        .node = node && node->output_count ? stc_info(in->graph, node->outputs[0])->node
                                           : in->graph->nodes.count,
        .in_gradient = node && node->backward && !node->recomputing,
    };
    if (node && (node->caller || !origin.in_gradient))
        snprintf(origin.op, sizeof origin.op, "%s", stc_node_name(node));
    return origin;
}

// A layer has several ops of one name, and a weight tells them apart.
static void name_weight(const inspector *in, const stc_node *node, stc_anomaly *origin) {
    size_t used = strlen(origin->op);
    for (int i = 0; used && i < node->input_count; i++) {
        const stc_parameter_info *weight =
            parameter_of(in, stc_storage_index(in->graph, node->inputs[i]));
        if (weight) {
            snprintf(origin->op + used, sizeof origin->op - used, " with '%s'", weight->name);
            return;
        }
    }
}

static stc_status find_input_origin(const inspector *in, const stc_node *reader, int value) {
    const stc_layer_argument *argument = argument_of(in, value);
    stc_finiteness finiteness = STC_FINITE;
    if (argument && argument->role != STC_ROLE_ACCUMULATOR)
        STC_TRY(look_at(in, value, &finiteness));
    if (!finiteness)
        return STC_OK;
    const stc_logical_buffer *buffer = stc_buffer_of(in->signature, argument);
    stc_anomaly origin = new_origin(in, reader, finiteness);
    if (reader && (reader->op == &stc_op_cast || reader->op == &stc_op_decode))
        *origin.op = '\0'; // it is mostly the trainer's own, for the precision or the storage
    if (buffer && buffer->kind == STC_BUFFER_BATCH)
        snprintf(origin.input, sizeof origin.input, "the batch's tensor '%s'", buffer->tensor);
    else if (buffer)
        origin.link = link_of(in, -1, argument->index);
    else if (argument->role == STC_ROLE_WEIGHT)
        snprintf(origin.input, sizeof origin.input, "parameter '%s'",
                 parameter_of(in, value)->name);
    else if (argument->role == STC_ROLE_NAMED_SCALAR)
        snprintf(origin.input, sizeof origin.input, "the scalar '%s'",
                 in->c->model->scalars.items[argument->index].name);
    in->log->origins[value] = in->log->count + 1;
    return add(in->log, &origin);
}

static void find_kept_origin(const inspector *in, int value) {
    stc_anomaly_link link = link_of(in, in->layer, value);
    for (int64_t i = in->log->count - 1; i >= 0 && in->log->origins[value] < 0; i--) {
        const stc_anomaly *kept = &in->log->items[i];
        if (kept->kind == STC_ANOMALY_KEPT && memcmp(&kept->link, &link, sizeof link) == 0)
            in->log->origins[value] = kept->origin + 1;
    }
}

// Gives a negative number for a value that is finite. An input is looked at only now, when
// something that was made of it is not.
static stc_status origin_of(const inspector *in, const stc_node *reader, int value,
                            int64_t *out_origin) {
    STC_TRY(set_up_origins(in));
    if (value && !in->log->origins[value]) {
        in->log->origins[value] = -1;
        if (in->graph->values.items[value].node < 0)
            STC_TRY(find_input_origin(in, reader, value));
        else if (in->executable->places[value].argument != STC_BLOCK_SCRATCH)
            find_kept_origin(in, value);
    }
    *out_origin = in->log->origins[value] - 1;
    return STC_OK;
}

// Notes where a value goes that has been written to this argument.
static stc_status add_output(const inspector *in, const stc_layer_argument *argument,
                             int64_t origin) {
    const stc_logical_buffer *buffer = stc_buffer_of(in->signature, argument);
    if (buffer && buffer->kind != STC_BUFFER_RESULT)
        return add_use(in, STC_ANOMALY_PASSED, link_of(in, -1, argument->index), origin);
    if (argument->role == STC_ROLE_ACCUMULATOR)
        return add_use(in, STC_ANOMALY_IN_GRADIENT, (stc_anomaly_link){0}, origin);
    bool is_loss =
        argument->role == STC_ROLE_LOSS &&
        !in->signature->terms.items[in->signature->slots.items[argument->index].term].is_metric;
    if (!(buffer || is_loss) || !stc_real_rows(in->c->micro_batch))
        return STC_OK;
    return add_use(in, is_loss ? STC_ANOMALY_IN_LOSS : STC_ANOMALY_IN_RESULT, (stc_anomaly_link){0},
                   origin);
}

// ---- Steps ----

// The first origin among a step's operands, for each way of not being finite; or negative. What
// comes from another layer is the first.
typedef struct causes {
    int64_t of[STC_HAS_NAN + 1];
} causes;

static stc_status add_cause(const inspector *in, const stc_node *reader, stc_value operand,
                            causes *found) {
    int64_t origin = -1;
    STC_TRY(origin_of(in, reader, stc_storage_index(in->graph, operand), &origin));
    if (origin < 0)
        return STC_OK;
    const stc_anomaly *items = in->log->items;
    int64_t *first = &found->of[items[origin].finiteness];
    bool is_received = items[origin].link.layer < 0;
    if (*first < 0 ||
        (is_received == (items[*first].link.layer < 0) ? origin < *first : is_received))
        *first = origin;
    return STC_OK;
}

static stc_status inspect_value(const inspector *in, const stc_step *step, const stc_node *maker,
                                stc_value written) {
    int value = stc_storage_index(in->graph, written);
    stc_finiteness finiteness = STC_FINITE;
    STC_TRY(look_at(in, value, &finiteness));
    if (!finiteness)
        return STC_OK;

    causes found = {{-1, -1, -1}};
    STC_TRY(set_up_origins(in));
    if (maker == step->fused)
        STC_TRY(add_cause(in, maker, step->result, &found));
    for (int i = 0; maker != step->fused && i < maker->input_count; i++)
        if (!(maker->op->updates >> i & 1U))
            STC_TRY(add_cause(in, maker, maker->inputs[i], &found));
    if (step->fusion == STC_FUSE_ADD || step->fusion == STC_FUSE_ACTIVATION_GRADIENT)
        STC_TRY(add_cause(in, step->fused, step->extra, &found));

    int64_t origin = found.of[finiteness];
    if (origin < 0) {
        stc_anomaly made = new_origin(in, maker, finiteness);
        name_weight(in, maker, &made);
        made.origin = found.of[STC_HAS_INFINITY];
        if (stc_collective_of(step))
            made.link = link_of_collective(in, step);
        origin = in->log->count;
        STC_TRY(add(in->log, &made));
    }
    in->log->origins[value] = origin + 1;
    if (in->executable->places[value].argument != STC_BLOCK_SCRATCH &&
        in->graph->values.items[value].node >= 0)
        STC_TRY(add_use(in, STC_ANOMALY_KEPT, link_of(in, in->layer, value), origin));
    return argument_of(in, value) ? add_output(in, argument_of(in, value), origin) : STC_OK;
}

stc_status stc_inspect_step(const void *instruction_context, const stc_step *step) {
    const inspector in = inspector_of(instruction_context);
    const stc_node *node = step->node;
    if (stc_collective_of(step)) { // what this rank sends may be bad where what it gets is not
        int64_t origin = -1;
        STC_TRY(origin_of(&in, node, stc_storage_index(in.graph, node->inputs[0]), &origin));
        if (origin >= 0)
            STC_TRY(add_use(&in, STC_ANOMALY_PASSED, link_of_collective(&in, step), origin));
    }
    for (int i = 0; i < node->output_count; i++)
        STC_TRY(inspect_value(&in, step, node, i ? node->outputs[i] : step->result));
    if (step->fusion == STC_FUSE_ACTIVATION)
        STC_TRY(inspect_value(&in, step, step->fused, step->extra));
    for (int i = 0; i < node->input_count; i++)
        if (node->op->updates >> i & 1U)
            STC_TRY(inspect_value(&in, step, node, node->inputs[i]));
    return STC_OK;
}

stc_status stc_inspect_output_copies(const stc_instruction_context *c) {
    const inspector in = inspector_of(c);
    for (int i = 0; i < in.executable->output_copies.count; i++) {
        const stc_output_copy *copy = &in.executable->output_copies.items[i];
        int64_t origin = -1;
        if (copy->phase == c->instruction->phase && !c->instruction->recomputing)
            STC_TRY(origin_of(&in, NULL, stc_storage_index(in.graph, copy->value), &origin));
        if (origin >= 0)
            STC_TRY(add_output(&in, &in.signature->layers[in.layer].arguments.items[copy->argument],
                               origin));
    }
    in.log->has_origins = false;
    return STC_OK;
}

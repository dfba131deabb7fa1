#include "model/link.h"

#include <stagecoach/ops.h>

#include "collectives/ops/mesh_exchange.h"
#include "device/meta.h"
#include "graph/sum.h"
#include "model/analysis/flops.h"
#include "model/analysis/index_range.h"
#include "model/head_loss.h"
#include "model/mixed_precision.h"
#include "ops/ops.h"

#include <inttypes.h>

typedef struct linker {
    stc_scope *scope;
    unsigned purposes;
    stc_graph *graph;
    stc_heap *scratch;
    stc_compiled_model *compiled;
    stc_layer_signature *layer;
    STC_LIST(stc_argument) arguments; // from STC_FIRST_VALUE_ARGUMENT on
    STC_LIST(stc_root) roots;
    bool *read; // by value index: a forward node that has to run reads it
} linker;

static bool is_training(const linker *l) {
    return l->compiled->signature.mode == STC_TRAIN;
}

static void add_argument(linker *l, stc_role role, int index, stc_argument argument) {
    STC_PUSH(l->scratch, &l->arguments, argument);
    STC_PUSH(&l->compiled->heap, &l->layer->arguments,
             (stc_layer_argument){.role = role, .index = index});
}

static stc_value add_input(linker *l, stc_role role, int index, stc_type type) {
    stc_value value = stc_input(l->graph, STC_INPUT_CONSTANT, type);
    add_argument(l, role, index, (stc_argument){.value = value});
    return value;
}

// The buffer starts and ends at this layer. An earlier layer later claims its own end.
static int add_buffer(linker *l, stc_logical_buffer buffer) {
    buffer.from = buffer.to = l->scope->layer;
    stc_model_signature *signature = &l->compiled->signature;
    return STC_PUSH(&l->compiled->heap, &signature->buffers, buffer) ? signature->buffers.count - 1
                                                                     : -1;
}

static void add_blocks(linker *l) {
    STC_PUSH(&l->compiled->heap, &l->layer->arguments,
             (stc_layer_argument){.role = STC_ROLE_SCRATCH});
    for (int block = STC_BLOCK_SCRATCH + 1; block < STC_FIRST_VALUE_ARGUMENT; block++) {
        stc_phase phase = block == STC_BLOCK_LEFT_FOR_WEIGHT ? STC_PHASE_INPUT : STC_PHASE_FORWARD;
        int buffer = add_buffer(l, (stc_logical_buffer){.kind = STC_BUFFER_SAVED, .phase = phase});
        STC_PUSH(&l->compiled->heap, &l->layer->arguments,
                 (stc_layer_argument){.role = STC_ROLE_BUFFER, .index = buffer});
    }
}

// Hands `value` to the next reader of a passed value, if there is one, and takes its gradient back.
static void pass_on(linker *l, const stc_passed_value *passed, stc_value value) {
    stc_logical_buffer *buffers = l->compiled->signature.buffers.items;
    if (passed->activation < 0)
        return;
    buffers[passed->activation].from = l->scope->layer;
    add_argument(l, STC_ROLE_BUFFER, passed->activation,
                 (stc_argument){value, true, STC_PHASE_FORWARD});
    if (passed->gradient < 0)
        return;
    buffers[passed->gradient].to = l->scope->layer;
    stc_value gradient =
        add_input(l, STC_ROLE_BUFFER, passed->gradient, stc_value_type(l->graph, value));
    STC_PUSH(l->scratch, &l->roots, (stc_root){value, gradient});
}

static void add_losses(linker *l) {
    for (int i = 0; i < l->scope->losses.count; i++) {
        stc_graph_argument loss = l->scope->losses.items[i];
        stc_argument result = {loss.value, true, STC_PHASE_FORWARD};
        int term = l->compiled->signature.slots.items[loss.index].term;
        if (is_training(l) && !l->compiled->signature.terms.items[term].is_metric) {
            stc_value scale =
                add_input(l, STC_ROLE_LOSS_SCALE, term, stc_value_type(l->graph, loss.value));
            stc_root roots[STC_HEAD_ROOTS] = {{loss.value, scale}};
            int fused = stc_fuse_head_loss(l->graph, &result.value, scale, roots);
            for (int root = 0; root < (fused ? fused : 1); root++)
                STC_PUSH(l->scratch, &l->roots, roots[root]);
            result.phase = fused ? STC_PHASE_INPUT : STC_PHASE_FORWARD;
        }
        add_argument(l, STC_ROLE_LOSS, loss.index, result);
    }
}

static void add_moments(linker *l) {
    for (int i = 0; i < l->scope->moments.count; i++) {
        stc_graph_argument moment = l->scope->moments.items[i];
        add_argument(l, STC_ROLE_MOMENT, moment.index,
                     (stc_argument){moment.value, true, STC_PHASE_FORWARD});
    }
}

static void add_results(linker *l) {
    const stc_tuple *tuple = &l->scope->tuple;
    for (int i = 0; i < tuple->count; i++) {
        // The caller gets back the precision that the model was declared in.
        stc_value result = tuple->values[i];
        if (result.id && stc_value_type(l->graph, result).dtype ==
                             l->scope->compiler->options->precision.parameters)
            result = stc_cast(l->graph, result, STC_F32);
        stc_type type = stc_value_type(l->graph, result);
        if (type.axes == 0 || type.shape[0] != l->compiled->rows) {
            stc_graph_fail(l->graph,
                           "result %d is %s, but its first axis must be the %" PRId64
                           " rows of the micro-batch",
                           i, stc_type_describe(type).text, l->compiled->rows);
            return;
        }
        int buffer = add_buffer(l, (stc_logical_buffer){.kind = STC_BUFFER_RESULT, .result = i});
        add_argument(l, STC_ROLE_BUFFER, buffer, (stc_argument){result, true, STC_PHASE_FORWARD});
        STC_PUSH(&l->compiled->heap, &l->compiled->results, type);
    }
}

static stc_status check_progress(const linker *l) {
    STC_TRY(stc_graph_status(l->graph));
    STC_TRY(stc_heap_status(l->scratch));
    return stc_heap_status(&l->compiled->heap);
}

// Those of the arguments so far, or NULL if memory runs out.
static const stc_value *list_values(const linker *l) {
    stc_value *values = STC_NEW(l->scratch, stc_value, l->arguments.count);
    for (int i = 0; values && i < l->arguments.count; i++)
        values[i] = l->arguments.items[i].value;
    return values;
}

static void check_documents(const linker *l, const stc_node *node) {
    if (l->compiled->flattening.lengths && node->op == &stc_op_attention &&
        !node->inputs[STC_ATTENTION_POSITIONS].id)
        stc_graph_fail(l->graph, "under padding_free its attention would reach from one row into "
                                 "another; give it stc_batch_documents");
}

// Finds the values that the arguments so far depend on. An input that is not among them is not
// linked, so a value never goes to a layer that only passes it along. Nor are its indices checked.
static stc_status find_reads(linker *l) {
    STC_TRY(check_progress(l));
    const stc_value *wanted = list_values(l);
    l->read = STC_NEW(l->scratch, bool, l->graph->values.count);
    if (!wanted || !l->read)
        return stc_out_of_memory();
    for (int i = 0; i < l->arguments.count; i++)
        l->read[stc_index(l->graph, wanted[i])] = true;
    stc_order order;
    stc_order_options options = {.wanted = wanted, .wanted_count = l->arguments.count};
    STC_TRY(stc_graph_order(l->graph, &options, l->scratch, &order));
    for (int at = 0; at < order.start[STC_PHASE_COUNT]; at++) {
        const stc_node *node = &l->graph->nodes.items[order.nodes[at]];
        for (int i = 0; i < node->input_count; i++)
            l->read[stc_index(l->graph, node->inputs[i])] = true;
        if (l->purposes & STC_LINK_TO_CHECK) {
            stc_find_index_ranges(l->scope, node);
            check_documents(l, node);
        }
    }
    return STC_OK;
}

static bool uses(const stc_scope *scope, int parameter) {
    for (int i = 0; i < scope->weights.count; i++)
        if (scope->weights.items[i].index == parameter)
            return true;
    return false;
}

// Whether an argument so far depends on an input. If memory runs out, the scratch heap says so.
static bool reaches_an_argument(const linker *l, stc_value input) {
    bool *depends = STC_NEW(l->scratch, bool, l->graph->values.count);
    if (!depends)
        return false;
    depends[stc_index(l->graph, input)] = true;
    for (int n = 0; n < l->graph->nodes.count; n++) {
        const stc_node *node = &l->graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            for (int o = 0; depends[stc_index(l->graph, node->inputs[i])] && o < node->output_count;
                 o++)
                depends[stc_index(l->graph, node->outputs[o])] = true;
    }
    bool reaches = false;
    for (int i = 0; i < l->arguments.count; i++)
        reaches |= depends[stc_index(l->graph, l->arguments.items[i].value)];
    return reaches;
}

// Other forwards come between a forward and its recomputation or backward, and between two layers.
// How many depends on the schedule, so none of those may see a buffer that the forwards change.
static void check_updates(const linker *l) {
    const stc_model_compiler *compiler = l->scope->compiler;
    const stc_model *model = compiler->options->model;
    for (int i = 0; i < l->scope->weights.count; i++) {
        stc_graph_argument buffer = l->scope->weights.items[i];
        if (!stc_info(l->graph, buffer.value)->updated_by)
            continue;
        const char *name = stc_model_parameter(model, (stc_parameter){buffer.index})->name;
        for (int layer = 0; layer < stc_model_layer_count(model); layer++)
            if (layer != l->scope->layer && uses(&compiler->scopes[layer], buffer.index))
                stc_graph_fail(l->graph, "it updates buffer '%s', so layer '%s' may not use it",
                               name, stc_model_layer_name(model, layer));
        if (is_training(l) && reaches_an_argument(l, buffer.value))
            stc_graph_fail(l->graph,
                           "it updates buffer '%s', so in training its results may not depend on "
                           "that: they would change with the schedule",
                           name);
    }
}

static void link_received(linker *l, stc_passed_value *passed, stc_value value) {
    stc_value gradient = stc_gradient(l->graph, value);
    passed->activation = add_buffer(l, (stc_logical_buffer){.kind = STC_BUFFER_ACTIVATION});
    add_argument(l, STC_ROLE_BUFFER, passed->activation, (stc_argument){.value = value});
    passed->gradient = -1;
    if (gradient.id) {
        passed->gradient = add_buffer(
            l, (stc_logical_buffer){.kind = STC_BUFFER_GRADIENT, .phase = STC_PHASE_INPUT});
        add_argument(l, STC_ROLE_BUFFER, passed->gradient,
                     (stc_argument){gradient, true, STC_PHASE_INPUT});
    }
}

static void link_batch_inputs(linker *l) {
    for (int i = 0; i < l->scope->batch_inputs.count; i++) {
        stc_graph_argument input = l->scope->batch_inputs.items[i];
        const char *tensor = l->compiled->shapes.tensors[input.index].name;
        int buffer =
            add_buffer(l, (stc_logical_buffer){.kind = STC_BUFFER_BATCH, .tensor = tensor});
        add_argument(l, STC_ROLE_BUFFER, buffer, (stc_argument){.value = input.value});
    }
    for (int i = 0; i < l->scope->scalars.count; i++) {
        stc_graph_argument scalar = l->scope->scalars.items[i];
        add_argument(l, STC_ROLE_NAMED_SCALAR, scalar.index, (stc_argument){.value = scalar.value});
    }
    if (l->graph->seed.id)
        add_argument(l, STC_ROLE_SEED, 0, (stc_argument){.value = l->graph->seed});
}

static void link_weights(linker *l) {
    for (int i = 0; i < l->scope->weights.count; i++) {
        stc_graph_argument weight = l->scope->weights.items[i];
        stc_value gradient = stc_gradient(l->graph, weight.value);
        add_argument(l, STC_ROLE_WEIGHT, weight.index, (stc_argument){.value = weight.value});
        if (gradient.id) {
            stc_type type = stc_value_type(l->graph, weight.value);
            type.dtype = stc_dtype_summed(type.dtype);
            stc_accumulate(l->graph, add_input(l, STC_ROLE_ACCUMULATOR, weight.index, type),
                           gradient);
        }
    }
}

static stc_status rewrite(const linker *l) {
    const stc_compiled_model_options *options = l->scope->compiler->options;
    if (!options->rewrite || !is_training(l))
        return STC_OK;
    const stc_value *wanted = list_values(l);
    return wanted ? options->rewrite(l->graph, wanted, l->arguments.count) : stc_out_of_memory();
}

static stc_status count_flops(const linker *l) {
    STC_TRY(check_progress(l));
    stc_heap heap = {0};
    stc_executable executable;
    stc_compile_options options = {.backend = &stc_meta_backend,
                                   .arguments = l->arguments.items,
                                   .argument_count = l->arguments.count};
    stc_status status = stc_compile(l->graph, &options, &heap, &executable);
    if (!status)
        stc_add_layer_flops(l->scope, &executable, &l->compiled->flops);
    stc_heap_clear(&heap);
    return status;
}

static void note_step(const linker *l, const stc_step *step, stc_phase phase) {
    l->layer->reads_prepacked[phase] |= step->choice.prepacked_input >= 0;
    if (step->node->op != &stc_op_mesh_exchange)
        return;
    const stc_exchange_attributes *exchange = step->node->attributes;
    STC_PUSH(&l->compiled->heap, &l->layer->collectives,
             (stc_layer_collective){.collective = exchange->label.collective,
                                    .axis = exchange->axis.name,
                                    .phase = phase,
                                    .bytes = stc_type_bytes(exchange->type) / exchange->axis.size});
}

static stc_status compile(linker *l) {
    STC_TRY(check_progress(l));
    STC_TRY(rewrite(l));
    stc_executable *executable = &l->compiled->executables[l->scope->layer];
    stc_head_training head = stc_head_training_of(l->graph);
    l->compiled->chunks_head |= head == STC_HEAD_BY_CHUNK;
    stc_compile_options options = {
        .backend = l->scope->compiler->options->backend,
        .arguments = l->arguments.items,
        .argument_count = l->arguments.count,
        .split = head == STC_HEAD_UNTRAINED ||
                 (head == STC_HEAD_FROM_KEPT && !l->compiled->unsplit_head),
    };
    STC_TRY(stc_status_wrap(stc_compile(l->graph, &options, &l->compiled->heap, executable),
                            "layer '%s'", l->graph->options.name));
    if (l->purposes & STC_LINK_TO_CHECK)
        stc_add_layer_flops(l->scope, executable, &l->compiled->flops);
    l->layer->workspace = executable->workspace;
    for (int i = 0; i < l->layer->arguments.count; i++) {
        stc_layer_argument *argument = &l->layer->arguments.items[i];
        argument->use = executable->arguments[i];
        if (argument->role == STC_ROLE_BUFFER)
            l->compiled->signature.buffers.items[argument->index].bytes = argument->use.bytes;
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            l->layer->works[phase] |= argument->use.touched >> phase & 1U;
    }
    // F brings the batch in and fires the hook, even where I does all the work.
    l->layer->works[STC_PHASE_FORWARD] |= l->layer->works[STC_PHASE_INPUT];
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        l->layer->cost[phase] = executable->cost[phase];
        for (int s = executable->start[phase]; s < executable->start[phase + 1]; s++)
            note_step(l, &executable->steps[s], (stc_phase)phase);
    }
    return stc_heap_status(&l->compiled->heap);
}

stc_status stc_link_layer(stc_scope *scope, unsigned purposes) {
    stc_model_compiler *compiler = scope->compiler;
    stc_model_signature *signature = &compiler->compiled->signature;
    stc_passed_value *passed_values = compiler->passed_values.items;
    const stc_graph_arguments *received = &scope->received;
    linker l = {
        .scope = scope,
        .purposes = purposes,
        .graph = scope->graph,
        .scratch = &compiler->heap,
        .compiled = compiler->compiled,
        .layer = &signature->layers[scope->layer],
    };

    add_blocks(&l);
    for (int i = 0; i < compiler->passed_values.count; i++)
        if (passed_values[i].layer == scope->layer)
            pass_on(&l, &passed_values[i], passed_values[i].value);
    add_losses(&l);
    add_moments(&l);
    if (signature->mode == STC_PREDICT && scope->layer == signature->layer_count - 1)
        add_results(&l);
    check_updates(&l);
    STC_TRY(find_reads(&l));

    for (int i = 0; i < received->count; i++)
        if (l.read[stc_index(l.graph, received->items[i].value)])
            pass_on(&l, &passed_values[received->items[i].index], received->items[i].value);
    stc_differentiate(l.graph, l.roots.items, l.roots.count);
    for (int i = 0; i < received->count; i++)
        if (l.read[stc_index(l.graph, received->items[i].value)])
            link_received(&l, &passed_values[received->items[i].index], received->items[i].value);
    link_batch_inputs(&l);
    link_weights(&l);
    return purposes & STC_LINK_TO_RUN ? compile(&l) : count_flops(&l);
}

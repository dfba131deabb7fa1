#include "pipe/link.h"

#include <stagecoach/ops.h>

#include "fsdp/units.h"
#include "graph/sum.h"
#include "pipe/flops.h"
#include "pipe/index_range.h"

#include <inttypes.h>

typedef struct linker {
    stc_scope *scope;
    stc_graph *graph;
    stc_heap *scratch;
    stc_recording *recording;
    stc_layer_wiring *layer;
    STC_LIST(stc_port) ports; // port i is pin STC_FIRST_PORT + i
    STC_LIST(stc_root) roots;
    bool *read; // by value index: a forward node that has to run reads it
} linker;

static bool is_training(const linker *l) {
    return l->recording->wiring.mode == STC_TRAIN;
}

static void add_port(linker *l, stc_role role, int index, stc_port port) {
    STC_PUSH(l->scratch, &l->ports, port);
    STC_PUSH(&l->recording->heap, &l->layer->pins, (stc_pin){.role = role, .index = index});
}

static stc_value add_input(linker *l, stc_role role, int index, stc_type type) {
    stc_value value = stc_input(l->graph, STC_INPUT_CONSTANT, type);
    add_port(l, role, index, (stc_port){.value = value});
    return value;
}

// The signal starts and ends at this layer. An earlier layer later claims its own end.
static int add_signal(linker *l, stc_signal signal) {
    signal.from = signal.to = l->scope->layer;
    stc_wiring *wiring = &l->recording->wiring;
    return STC_PUSH(&l->recording->heap, &wiring->signals, signal) ? wiring->signals.count - 1 : -1;
}

static void add_blocks(linker *l) {
    STC_PUSH(&l->recording->heap, &l->layer->pins, (stc_pin){.role = STC_ROLE_SCRATCH});
    for (int block = STC_BLOCK_SCRATCH + 1; block < STC_FIRST_PORT; block++) {
        stc_phase phase = block == STC_BLOCK_LEFT_FOR_WEIGHT ? STC_PHASE_INPUT : STC_PHASE_FORWARD;
        int signal = add_signal(l, (stc_signal){.kind = STC_SIGNAL_SAVED, .phase = phase});
        STC_PUSH(&l->recording->heap, &l->layer->pins,
                 (stc_pin){.role = STC_ROLE_SIGNAL, .index = signal});
    }
}

// Hands `value` to the next reader of a wire, if there is one, and takes its gradient back.
static void pass_on(linker *l, const stc_wire *wire, stc_value value) {
    stc_signal *signals = l->recording->wiring.signals.items;
    if (wire->activation < 0)
        return;
    signals[wire->activation].from = l->scope->layer;
    add_port(l, STC_ROLE_SIGNAL, wire->activation, (stc_port){value, true, STC_PHASE_FORWARD});
    if (wire->gradient < 0)
        return;
    signals[wire->gradient].to = l->scope->layer;
    stc_value gradient =
        add_input(l, STC_ROLE_SIGNAL, wire->gradient, stc_value_type(l->graph, value));
    STC_PUSH(l->scratch, &l->roots, (stc_root){value, gradient});
}

static void add_losses(linker *l) {
    for (int i = 0; i < l->scope->losses.count; i++) {
        stc_contact loss = l->scope->losses.items[i];
        add_port(l, STC_ROLE_LOSS, loss.index, (stc_port){loss.value, true, STC_PHASE_FORWARD});
        if (!is_training(l))
            continue;
        int term = l->recording->wiring.slots.items[loss.index].term;
        stc_value scale =
            add_input(l, STC_ROLE_LOSS_SCALE, term, stc_value_type(l->graph, loss.value));
        STC_PUSH(l->scratch, &l->roots, (stc_root){loss.value, scale});
    }
}

static void add_moments(linker *l) {
    for (int i = 0; i < l->scope->moments.count; i++) {
        stc_contact moment = l->scope->moments.items[i];
        add_port(l, STC_ROLE_MOMENT, moment.index,
                 (stc_port){moment.value, true, STC_PHASE_FORWARD});
    }
}

static void add_results(linker *l) {
    const stc_tuple *tuple = &l->scope->tuple;
    for (int i = 0; i < tuple->count; i++) {
        // The caller gets back the precision that the model was declared in.
        stc_value result = tuple->values[i];
        if (result.id && stc_value_type(l->graph, result).dtype ==
                             l->scope->recorder->options->precision.parameters)
            result = stc_cast(l->graph, result, STC_F32);
        stc_type type = stc_value_type(l->graph, result);
        if (type.axes == 0 || type.shape[0] != l->recording->rows) {
            stc_graph_fail(l->graph,
                           "result %d is %s, but its first axis must be the %" PRId64
                           " rows of the micro-batch",
                           i, stc_type_describe(type).text, l->recording->rows);
            return;
        }
        int signal = add_signal(l, (stc_signal){.kind = STC_SIGNAL_RESULT, .result = i});
        add_port(l, STC_ROLE_SIGNAL, signal, (stc_port){result, true, STC_PHASE_FORWARD});
        STC_PUSH(&l->recording->heap, &l->recording->results, type);
    }
}

static stc_status check_progress(const linker *l) {
    STC_TRY(stc_graph_status(l->graph));
    STC_TRY(stc_heap_status(l->scratch));
    return stc_heap_status(&l->recording->heap);
}

// Finds the values that the ports so far depend on. An input that is not among them is not linked,
// so a value never visits a layer that only passes it along. Nor are its indices checked.
static stc_status find_reads(linker *l) {
    STC_TRY(check_progress(l));
    stc_value *wanted = STC_NEW(l->scratch, stc_value, l->ports.count);
    l->read = STC_NEW(l->scratch, bool, l->graph->values.count);
    if (!wanted || !l->read)
        return stc_out_of_memory();
    for (int i = 0; i < l->ports.count; i++) {
        wanted[i] = l->ports.items[i].value;
        l->read[stc_index(l->graph, wanted[i])] = true;
    }
    stc_order order;
    stc_order_options options = {.wanted = wanted, .wanted_count = l->ports.count};
    STC_TRY(stc_graph_order(l->graph, &options, l->scratch, &order));
    for (int at = 0; at < order.start[STC_PHASE_COUNT]; at++) {
        const stc_node *node = &l->graph->nodes.items[order.nodes[at]];
        for (int i = 0; i < node->input_count; i++)
            l->read[stc_index(l->graph, node->inputs[i])] = true;
        stc_find_index_ranges(l->scope, node);
    }
    return STC_OK;
}

static bool uses(const stc_scope *scope, int parameter) {
    for (int i = 0; i < scope->weights.count; i++)
        if (scope->weights.items[i].index == parameter)
            return true;
    return false;
}

// Whether a port so far depends on an input. If memory runs out, the scratch heap says so.
static bool reaches_a_port(const linker *l, stc_value input) {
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
    for (int i = 0; i < l->ports.count; i++)
        reaches |= depends[stc_index(l->graph, l->ports.items[i].value)];
    return reaches;
}

// Other forwards come between a forward and its recomputation or backward, and between two layers.
// How many depends on the schedule, so none of those may see a buffer that the forwards change.
static void check_updates(const linker *l) {
    const stc_recorder *recorder = l->scope->recorder;
    const stc_model *model = recorder->options->model;
    for (int i = 0; i < l->scope->weights.count; i++) {
        stc_contact buffer = l->scope->weights.items[i];
        if (!stc_info(l->graph, buffer.value)->updated_by)
            continue;
        const char *name = stc_model_parameter(model, (stc_parameter){buffer.index})->name;
        for (int layer = 0; layer < stc_model_layer_count(model); layer++)
            if (layer != l->scope->layer && uses(&recorder->scopes[layer], buffer.index))
                stc_graph_fail(l->graph, "it updates buffer '%s', so layer '%s' may not use it",
                               name, stc_model_layer_name(model, layer));
        if (is_training(l) && reaches_a_port(l, buffer.value))
            stc_graph_fail(l->graph,
                           "it updates buffer '%s', so in training its results may not depend on "
                           "that: they would change with the schedule",
                           name);
    }
}

static void link_arrival(linker *l, stc_wire *wire, stc_value value) {
    stc_value gradient = stc_gradient(l->graph, value);
    wire->activation = add_signal(l, (stc_signal){.kind = STC_SIGNAL_ACTIVATION});
    add_port(l, STC_ROLE_SIGNAL, wire->activation, (stc_port){.value = value});
    wire->gradient = -1;
    if (gradient.id) {
        wire->gradient =
            add_signal(l, (stc_signal){.kind = STC_SIGNAL_GRADIENT, .phase = STC_PHASE_INPUT});
        add_port(l, STC_ROLE_SIGNAL, wire->gradient, (stc_port){gradient, true, STC_PHASE_INPUT});
    }
}

static void link_feeds(linker *l) {
    for (int i = 0; i < l->scope->feeds.count; i++) {
        stc_contact feed = l->scope->feeds.items[i];
        const char *tensor = l->recording->shapes.tensors[feed.index].name;
        int signal = add_signal(l, (stc_signal){.kind = STC_SIGNAL_FEED, .tensor = tensor});
        add_port(l, STC_ROLE_SIGNAL, signal, (stc_port){.value = feed.value});
    }
    for (int i = 0; i < l->scope->scalars.count; i++) {
        stc_contact scalar = l->scope->scalars.items[i];
        add_port(l, STC_ROLE_NAMED_SCALAR, scalar.index, (stc_port){.value = scalar.value});
    }
    if (l->graph->seed.id)
        add_port(l, STC_ROLE_SEED, 0, (stc_port){.value = l->graph->seed});
}

static void link_weights(linker *l) {
    for (int i = 0; i < l->scope->weights.count; i++) {
        stc_contact weight = l->scope->weights.items[i];
        stc_value gradient = stc_gradient(l->graph, weight.value);
        add_port(l, STC_ROLE_WEIGHT, weight.index, (stc_port){.value = weight.value});
        if (gradient.id) {
            stc_type type = stc_value_type(l->graph, weight.value);
            type.dtype = stc_dtype_summed(type.dtype);
            stc_accumulate(l->graph, add_input(l, STC_ROLE_ACCUMULATOR, weight.index, type),
                           gradient);
        }
    }
}

static stc_status compile(linker *l) {
    STC_TRY(check_progress(l));
    stc_program *program = &l->recording->programs[l->scope->layer];
    stc_compile_options options = {
        .backend = l->scope->recorder->options->backend,
        .ports = l->ports.items,
        .port_count = l->ports.count,
        .split = true,
    };
    STC_TRY(stc_status_wrap(stc_compile(l->graph, &options, &l->recording->heap, program),
                            "layer '%s'", l->graph->options.name));
    l->recording->flops += stc_layer_flops(l->scope, program);
    l->layer->workspace = program->workspace;
    for (int i = 0; i < l->layer->pins.count; i++) {
        stc_pin *pin = &l->layer->pins.items[i];
        pin->use = program->arguments[i];
        if (pin->role == STC_ROLE_SIGNAL)
            l->recording->wiring.signals.items[pin->index].bytes = pin->use.bytes;
        for (int phase = 0; phase < STC_PHASE_COUNT; phase++)
            l->layer->works[phase] |= pin->use.touched >> phase & 1U;
    }
    for (int phase = 0; phase < STC_PHASE_COUNT; phase++) {
        l->layer->cost[phase] = program->cost[phase];
        for (int s = program->start[phase]; s < program->start[phase + 1]; s++)
            l->layer->reads_packs[phase] |= program->steps[s].choice.packed_input >= 0;
    }
    return STC_OK;
}

stc_status stc_link_layer(stc_scope *scope) {
    stc_recorder *recorder = scope->recorder;
    stc_wiring *wiring = &recorder->recording->wiring;
    stc_wire *wires = recorder->wires.items;
    const stc_contacts *arrivals = &scope->arrivals;
    linker l = {
        .scope = scope,
        .graph = scope->graph,
        .scratch = &recorder->heap,
        .recording = recorder->recording,
        .layer = &wiring->layers[scope->layer],
    };

    add_blocks(&l);
    for (int i = 0; i < recorder->wires.count; i++)
        if (wires[i].layer == scope->layer)
            pass_on(&l, &wires[i], wires[i].value);
    add_losses(&l);
    add_moments(&l);
    if (wiring->mode == STC_PREDICT && scope->layer == wiring->layer_count - 1)
        add_results(&l);
    check_updates(&l);
    STC_TRY(find_reads(&l));

    for (int i = 0; i < arrivals->count; i++)
        if (l.read[stc_index(l.graph, arrivals->items[i].value)])
            pass_on(&l, &wires[arrivals->items[i].index], arrivals->items[i].value);
    stc_differentiate(l.graph, l.roots.items, l.roots.count);
    for (int i = 0; i < arrivals->count; i++)
        if (l.read[stc_index(l.graph, arrivals->items[i].value)])
            link_arrival(&l, &wires[arrivals->items[i].index], arrivals->items[i].value);
    link_feeds(&l);
    link_weights(&l);
    return compile(&l);
}

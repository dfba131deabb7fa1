// Callbacks as two ops, whose operands are these runs:
//
//     forward    inputs, parameters                                    → outputs, saved
//     backward   inputs, parameters, outputs, saved, output gradients  → the wanted gradients
#include <stagecoach/callbacks.h>

#include <stagecoach/ext/op.h>

#include "graph/graph.h"

#include <string.h>

enum { MOST = STC_MAX_CALLBACK_TENSORS };

_Static_assert(4 * MOST + 1 <= STC_MAX_OPERANDS, "the backward's operands fit in one op");

typedef struct attributes {
    stc_callbacks callbacks;
    stc_mode mode;
    int inputs;
    int parameters;
    int outputs;     // in the backward
    uint32_t wanted; // likewise: a bit for each input and parameter
} attributes;

static const stc_tensor *take(stc_tensor *to, const stc_tensor *from, int count) {
    memcpy(to, from, (size_t)count * sizeof *to);
    return from + count;
}

// Returns the operands that follow the parameters.
static const stc_tensor *begin(const stc_call *call, stc_callback_call *out) {
    const attributes *a = call->attributes;
    *out = (stc_callback_call){.context = a->callbacks.context,
                               .mode = a->mode,
                               .recomputing = call->recomputing,
                               .input_count = a->inputs,
                               .parameter_count = a->parameters};
    return take(out->parameters, take(out->inputs, call->inputs, a->inputs), a->parameters);
}

static stc_status infer_forward(stc_call *call) {
    const attributes *a = call->attributes;
    stc_callback_call c;
    begin(call, &c);
    c.output_count = 1;
    c.outputs[0].type = call->outputs[0].type;
    c.saved.type = STC_TYPE(STC_U8, 0);
    if (a->callbacks.describe)
        STC_TRY(a->callbacks.describe(&c));
    STC_REQUIRE(c.output_count >= 1 && c.output_count <= MOST,
                "they give %d outputs, and may give 1 to %d", c.output_count, MOST);
    take(call->outputs, c.outputs, c.output_count);
    call->outputs[c.output_count] = c.saved;
    call->output_count = c.output_count + 1;
    return STC_OK;
}

static stc_status run_forward(const stc_call *call) {
    stc_callback_call c;
    begin(call, &c);
    c.output_count = call->output_count - 1;
    c.saved = *take(c.outputs, call->outputs, c.output_count);
    return ((const attributes *)call->attributes)->callbacks.forward(&c);
}

static stc_status infer_backward(stc_call *call) {
    const attributes *a = call->attributes;
    call->output_count = 0;
    for (int i = 0; i < a->inputs + a->parameters; i++)
        if (a->wanted >> i & 1U)
            call->outputs[call->output_count++].type = call->inputs[i].type;
    return STC_OK;
}

static stc_status run_backward(const stc_call *call) {
    const attributes *a = call->attributes;
    stc_callback_call c;
    const stc_tensor *rest = begin(call, &c);
    c.output_count = a->outputs;
    rest = take(c.outputs, rest, a->outputs);
    c.saved = *rest;
    take(c.output_gradients, rest + 1, a->outputs);
    for (int i = 0, made = 0; i < a->inputs + a->parameters; i++) {
        stc_tensor *gradient =
            i < a->inputs ? &c.input_gradients[i] : &c.parameter_gradients[i - a->inputs];
        *gradient =
            a->wanted >> i & 1U ? call->outputs[made++] : (stc_tensor){call->inputs[i].type, NULL};
        if (gradient->data)
            memset(gradient->data, 0, (size_t)stc_type_bytes(gradient->type));
    }
    return a->callbacks.backward(&c);
}

static double forward_cost(const stc_call *call) {
    double each = ((const attributes *)call->attributes)->callbacks.operations;
    return (each > 0 ? each : 32) * (double)stc_type_elements(call->inputs[0].type);
}

static double backward_cost(const stc_call *call) {
    return 2 * forward_cost(call);
}

static const stc_op backward_op = {
    .name = "callbacks' backward",
    .attributes_size = sizeof(attributes),
    .infer = infer_backward,
    .cost = backward_cost,
    .kernel = run_backward,
    .optional = ~0U, // for the gradients of outputs that are not real
};

static void differentiate(stc_graph *graph, stc_backward *b) {
    attributes a = *(const attributes *)b->attributes;
    if (!a.callbacks.backward) {
        stc_graph_fail(graph, "a gradient reaches callbacks that have no backward");
        return;
    }
    while (b->outputs[a.outputs + 1].id)
        a.outputs++;
    stc_value operands[STC_MAX_OPERANDS], made[STC_MAX_OPERANDS] = {0};
    int count = 0;
    for (; count < b->input_count; count++) {
        operands[count] = b->inputs[count];
        a.wanted |= (uint32_t)b->wanted[count] << count;
    }
    for (int i = 0; i <= a.outputs; i++)
        operands[count++] = b->outputs[i];
    for (int i = 0; i < a.outputs; i++) {
        stc_type type = stc_value_type(graph, b->outputs[i]);
        bool missing = !b->output_gradients[i].id && stc_dtype_is_real(type.dtype);
        operands[count++] = missing ? stc_fill(graph, type, 0) : b->output_gradients[i];
    }
    stc_apply(graph, &backward_op, &a, operands, count, made);
    for (int i = 0, taken = 0; i < b->input_count; i++)
        if (b->wanted[i])
            b->input_gradients[i] = made[taken++];
}

static const stc_op forward_op = {
    .name = "callbacks",
    .attributes_size = sizeof(attributes),
    .infer = infer_forward,
    .gradient = differentiate,
    .cost = forward_cost,
    .kernel = run_forward,
};

stc_tuple stc_apply_callbacks(stc_graph *graph, const stc_callbacks *callbacks, stc_tuple inputs,
                              stc_tuple parameters) {
    stc_tuple outputs = {0};
    if (!callbacks->forward || inputs.count < 1 || inputs.count > MOST || parameters.count < 0 ||
        parameters.count > MOST) {
        stc_graph_fail(graph,
                       "callbacks need a forward, 1 to %d inputs and at most as many parameters; "
                       "these have %d inputs and %d parameters",
                       MOST, inputs.count, parameters.count);
        return outputs;
    }
    attributes a = {*callbacks, stc_graph_mode(graph), inputs.count,
                    .parameters = parameters.count};
    stc_value operands[2 * MOST], made[STC_MAX_OPERANDS] = {0};
    memcpy(operands, inputs.values, (size_t)inputs.count * sizeof(stc_value));
    memcpy(operands + inputs.count, parameters.values,
           (size_t)parameters.count * sizeof(stc_value));
    stc_apply(graph, &forward_op, &a, operands, inputs.count + parameters.count, made);
    for (; made[outputs.count + 1].id; outputs.count++)
        outputs.values[outputs.count] = made[outputs.count];
    return outputs;
}

static void record_layer(stc_graph *graph, const void *data, stc_tuple *tuple) {
    const stc_callbacks *callbacks = data;
    stc_tuple parameters = {0};
    for (; parameters.count < MOST && callbacks->parameters[parameters.count].id;
         parameters.count++)
        parameters.values[parameters.count] =
            stc_use(graph, callbacks->parameters[parameters.count]);
    *tuple = stc_apply_callbacks(graph, callbacks, *tuple, parameters);
}

void stc_model_add_callback_layer(stc_model *model, stc_callbacks callbacks, const char *name) {
    stc_model_add_layer(model, record_layer, &callbacks, sizeof callbacks, "%s", name);
}

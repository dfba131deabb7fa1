#include "model/scope.h"

#include <stagecoach/ops.h>

#include "base/integer.h"
#include "model/batch/batch.h"
#include "model/batch/padding_rows.h"
#include "model/lora.h"
#include "model/mixed_precision.h"
#include "model/model.h"
#include "ops/storage/decode.h"

#include <inttypes.h>
#include <string.h>

stc_scope *stc_scope_of(stc_graph *graph, const char *function) {
    if (!graph->scope)
        stc_graph_fail(graph, "%s works only inside a layer's forward function", function);
    return stc_graph_ok(graph) ? graph->scope : NULL;
}

// The input for `index`, made on first use.
static stc_value input_for(stc_scope *scope, stc_graph_arguments *arguments, int index,
                           stc_input_kind kind, stc_type type) {
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].index == index)
            return arguments->items[i].value;
    stc_value value = stc_input(scope->graph, kind, type);
    STC_PUSH(&scope->compiler->heap, arguments, (stc_graph_argument){index, value});
    return value;
}

// The index that an input was made for, or -1.
static int index_of(const stc_graph_arguments *arguments, stc_value value) {
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].value.id == value.id)
            return arguments->items[i].index;
    return -1;
}

int stc_scope_send(stc_scope *scope, stc_value value) {
    stc_model_compiler *compiler = scope->compiler;
    if (!value.id || !stc_graph_check_value(scope->graph, value, "a value that it passes on"))
        return -1;
    int passed = index_of(&scope->received, value);
    if (passed >= 0)
        return passed;
    for (int i = compiler->passed_values.count - 1;
         i >= 0 && compiler->passed_values.items[i].layer == scope->layer; i--)
        if (compiler->passed_values.items[i].value.id == value.id)
            return i;
    bool added = STC_PUSH(&compiler->heap, &compiler->passed_values,
                          (stc_passed_value){scope->layer, value, -1, -1});
    return added ? compiler->passed_values.count - 1 : -1;
}

stc_value stc_scope_receive(stc_scope *scope, int passed) {
    if (passed < 0)
        return STC_ABSENT;
    const stc_passed_value *source = &scope->compiler->passed_values.items[passed];
    if (source->layer == scope->layer)
        return source->value;
    const stc_value_info *info =
        stc_info(scope->compiler->scopes[source->layer].graph, source->value);
    return input_for(scope, &scope->received, passed,
                     info->differentiable ? STC_INPUT_VARIABLE : STC_INPUT_CONSTANT, info->type);
}

stc_value stc_scope_batch_input(stc_scope *scope, int tensor) {
    return input_for(scope, &scope->batch_inputs, tensor, STC_INPUT_CONSTANT,
                     scope->compiler->compiled->shapes.tensors[tensor].type);
}

stc_source stc_scope_source(const stc_scope *scope, stc_value value) {
    stc_value storage = stc_info(scope->graph, value)->storage;
    int node = stc_info(scope->graph, storage)->node;
    if (node >= 0)
        return (stc_source){scope, &scope->graph->nodes.items[node], -1};
    int passed = index_of(&scope->received, storage);
    if (passed < 0)
        return (stc_source){scope, NULL, index_of(&scope->batch_inputs, storage)};
    const stc_passed_value *source = &scope->compiler->passed_values.items[passed];
    return stc_scope_source(&scope->compiler->scopes[source->layer], source->value);
}

// A buffer is no STC_INPUT_PARAMETER, because its prepacked form could fall out of date.
static stc_value use_buffer(stc_scope *scope, stc_parameter buffer, stc_type type, bool transient) {
    stc_graph *graph = scope->graph;
    stc_value stored = input_for(scope, &scope->weights, buffer.id, STC_INPUT_CONSTANT, type);
    if (!stored.id)
        return STC_ABSENT;
    stc_info(graph, stored)->persistent = true;
    stc_dtype dtype = scope->compiler->options->precision.buffers;
    if (transient || type.dtype != STC_F32 || dtype == STC_F32)
        return stored;
    stc_value narrow = stc_cast(graph, stored, dtype);
    if (narrow.id)
        stc_info(graph, narrow)->master = stored;
    return narrow;
}

// Tensor cores need rows of a multiple of 16 bytes, and like those of whole cache lines best.
static stc_type pad_for_tensor_cores(const stc_scope *scope, stc_type type) {
    if (scope->compiler->options->backend->accelerator && stc_dtype_bytes(type.dtype) == 2 &&
        type.axes > 0 && type.shape[0] % 8)
        type.shape[0] = stc_round_up(type.shape[0], 64);
    return type;
}

// Makes the parameter a bare number, or fails the graph.
static bool resolve(stc_scope *scope, stc_parameter *parameter) {
    return stc_graph_keep(scope->graph,
                          stc_model_resolve_in_layer(scope->compiler->options->model, parameter));
}

static stc_value use(stc_scope *scope, stc_parameter parameter, bool padded) {
    if (!scope || !parameter.id || !resolve(scope, &parameter))
        return STC_ABSENT;
    stc_graph *graph = scope->graph;
    const stc_parameter_info *info =
        stc_model_parameter(scope->compiler->options->model, parameter);
    stc_type type = info->type;
    type.dtype = stc_dtype_computed(info, &scope->compiler->options->precision);
    if (info->options.buffer)
        return use_buffer(scope, parameter, type, info->options.transient);
    type = padded ? pad_for_tensor_cores(scope, type) : type;
    bool decoded = stc_dtype_used(info, scope->compiler->options) != type.dtype;
    stc_type taken = decoded ? stc_stored_type(info->options.storage, type) : type;
    stc_value value = input_for(scope, &scope->weights, parameter.id, STC_INPUT_PARAMETER, taken);
    if (value.id && !stc_type_equal(stc_value_type(graph, value), taken))
        return stc_graph_fail(graph, "it takes parameter '%s' from both stc_use and stc_use_padded",
                              info->name);
    if (value.id && info->options.frozen)
        stc_info(graph, value)->differentiable = false;
    return decoded ? stc_decode_weight(graph, value, info->options.storage, type) : value;
}

stc_value stc_use(stc_graph *graph, stc_parameter parameter) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    return stc_lora_note_use(scope, parameter, use(scope, parameter, false));
}

stc_value stc_use_padded(stc_graph *graph, stc_parameter parameter) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (scope && stc_model_lora(scope->compiler->options->model, parameter))
        return stc_use(graph, parameter); // its B has no padding
    return use(scope, parameter, true);
}

bool stc_batch_has(stc_graph *graph, const char *name) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    return scope && stc_batch_find(scope->compiler->compiled->shapes, name);
}

static stc_value read_batch(stc_scope *scope, const char *name) {
    if (!scope)
        return STC_ABSENT;
    stc_batch shapes = scope->compiler->compiled->shapes;
    const stc_batch_tensor *tensor = stc_batch_find(shapes, name);
    if (!tensor)
        return stc_graph_fail(scope->graph, "the batch has no tensor named '%s'", name);
    return stc_scope_batch_input(scope, (int)(tensor - shapes.tensors));
}

stc_value stc_raw_batch_input(stc_graph *graph, const char *name) {
    return read_batch(stc_scope_of(graph, __func__), name);
}

stc_value stc_batch_input(stc_graph *graph, const char *name) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    stc_value part = read_batch(scope, name);
    if (!scope || !part.id || stc_value_type(graph, part).dtype != STC_F32)
        return part;
    stc_value used = stc_cast(graph, part, scope->compiler->options->precision.parameters);
    if (used.id && used.id != part.id)
        stc_info(graph, used)->unrounded = part;
    return used;
}

stc_documents stc_batch_documents(stc_graph *graph) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope || !stc_batch_has(graph, STC_POSITIONS))
        return (stc_documents){0};
    stc_flattening known = scope->compiler->compiled->flattening;
    return (stc_documents){read_batch(scope, STC_POSITIONS), known.most, known.longest,
                           known.usual};
}

stc_value stc_batch_row_mask(stc_graph *graph) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope)
        return STC_ABSENT;
    stc_compiled_model *compiled = scope->compiler->compiled;
    if (!compiled->has_row_mask && stc_batch_find(compiled->shapes, STC_ROW_MASK))
        return stc_graph_fail(graph, "%s needs the name '%s' for a tensor of its own", __func__,
                              STC_ROW_MASK);
    compiled->shapes.count += !compiled->has_row_mask;
    compiled->has_row_mask = true;
    return stc_batch_input(graph, STC_ROW_MASK);
}

stc_value stc_scope_token_origins(stc_graph *graph) {
    return read_batch(graph->scope, STC_TOKEN_ORIGINS);
}

stc_value stc_use_scalar(stc_graph *graph, const char *name, stc_dtype dtype) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope)
        return STC_ABSENT;
    int index = stc_model_find_scalar(scope->compiler->options->model, name);
    if (index < 0)
        return stc_graph_fail(graph, "the model has no scalar '%s'; call stc_model_add_scalar",
                              name);
    return stc_cast(
        graph, input_for(scope, &scope->scalars, index, STC_INPUT_CONSTANT, STC_SCALAR(STC_F64)),
        dtype);
}

static const stc_stashed *find_stashed(const stc_model_compiler *compiler, const char *name) {
    for (int i = 0; i < compiler->stash.count; i++)
        if (strcmp(compiler->stash.items[i].name, name) == 0)
            return &compiler->stash.items[i];
    return NULL;
}

void stc_stash(stc_graph *graph, const char *name, stc_value value) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope)
        return;
    stc_model_compiler *compiler = scope->compiler;
    if (find_stashed(compiler, name))
        stc_graph_fail(graph, "a value has already been stashed as '%s'", name);
    stc_stashed stashed = {stc_heap_string(&compiler->heap, name), stc_scope_send(scope, value)};
    if (stashed.name)
        STC_PUSH(&compiler->heap, &compiler->stash, stashed);
}

stc_value stc_fetch(stc_graph *graph, const char *name) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope)
        return STC_ABSENT;
    const stc_stashed *stashed = find_stashed(scope->compiler, name);
    if (!stashed)
        return stc_graph_fail(graph, "no earlier layer has stashed a value as '%s'", name);
    return stc_scope_receive(scope, stashed->passed);
}

static void check_moment(stc_scope *scope, stc_parameter buffer, stc_value moment, stc_type type) {
    if (!stc_graph_check_value(scope->graph, moment, "a tracked moment") ||
        (buffer.id && !resolve(scope, &buffer)))
        return;
    const stc_parameter_info *info = stc_model_parameter(scope->compiler->options->model, buffer);
    if (!info || !info->options.buffer || info->options.transient)
        stc_graph_fail(scope->graph,
                       "running moments must be parameters that are declared as buffers");
    else if (!stc_graph_has(scope->graph, moment) || !stc_dtype_is_real(type.dtype) ||
             !stc_type_equal(stc_value_type(scope->graph, moment), type) ||
             stc_type_elements(type) != stc_type_elements(info->type))
        stc_graph_fail(scope->graph, "buffer '%s' is %s, and cannot follow a moment of %s",
                       info->name, stc_type_describe(info->type).text,
                       stc_type_describe(stc_value_type(scope->graph, moment)).text);
}

void stc_track_moments(stc_graph *graph, stc_running_moments running, stc_value mean,
                       stc_value variance, int64_t count) {
    stc_scope *scope = stc_scope_of(graph, __func__);
    if (!scope || graph->options.mode != STC_TRAIN)
        return;
    stc_type type = stc_value_type(graph, mean);
    check_moment(scope, running.mean, mean, type);
    check_moment(scope, running.variance, variance, type);
    if (count < 2 || !(running.momentum >= 0 && running.momentum <= 1))
        stc_graph_fail(graph,
                       "running moments need a momentum from 0 to 1 and at least 2 samples in each "
                       "micro-batch, not %g and %" PRId64,
                       running.momentum, count);
    running.momentum = running.momentum > 0 ? running.momentum : 0.1;

    // Using the buffers gives them a place on this layer's rank, where evaluation will look.
    if (!stc_use(graph, running.mean).id || !stc_use(graph, running.variance).id)
        return;
    running.mean.id = stc_parameter_number(running.mean);
    running.variance.id = stc_parameter_number(running.variance);
    stc_model_signature *signature = &scope->compiler->compiled->signature;
    stc_heap *scratch = &scope->compiler->heap;
    STC_PUSH(scratch, &scope->moments, (stc_graph_argument){2 * signature->moments.count, mean});
    STC_PUSH(scratch, &scope->moments,
             (stc_graph_argument){2 * signature->moments.count + 1, variance});
    STC_PUSH(&scope->compiler->compiled->heap, &signature->moments,
             (stc_moment_slot){scope->layer, running, type.dtype, stc_type_elements(type), count});
}

#include "support/net.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct plain {
    rig *rig; // input i is parameter i
    stc_batch batch;
    stc_value stashes[NET_STASHES];
    stc_value loss;
};

net *net_create(stc_dtype dtype) {
    net *n = lasting(sizeof *n);
    n->dtype = dtype;
    return n;
}

void net_add_layer(net *n, net_layer *forward, int argument) {
    cr_assert(n->layer_count < NET_LAYERS);
    n->layers[n->layer_count].forward = forward;
    n->layers[n->layer_count++].argument = argument;
}

int net_add_parameter(net *n, int64_t rows, int64_t columns) {
    cr_assert(n->parameter_count < NET_PARAMETERS);
    stc_type type = rows ? STC_TYPE(n->dtype, rows, columns) : STC_TYPE(n->dtype, columns);
    stc_tensor weights = random_tensor(type, 1000 + (uint64_t)n->parameter_count);
    for (int64_t i = 0; rows && i < rows * columns; i++)
        stc_tensor_set(&weights, i, stc_tensor_get(&weights, i) / sqrt((double)columns));
    n->weights[n->parameter_count] = weights;
    return n->parameter_count++;
}

stc_parameter net_parameter(const net_context *c, int parameter) {
    char name[16];
    snprintf(name, sizeof name, "p%d", parameter);
    return stc_model_find_parameter(c->model, name);
}

stc_value net_use(net_context *c, int parameter) {
    return c->plain ? c->plain->rig->inputs[parameter]
                    : stc_use(c->graph, net_parameter(c, parameter));
}

static stc_tensor tensor_named(stc_batch batch, const char *name) {
    for (int i = 0; i < batch.count; i++)
        if (strcmp(batch.tensors[i].name, name) == 0)
            return (stc_tensor){batch.tensors[i].type, (void *)batch.tensors[i].data};
    cr_assert_fail("the batch has no %s", name);
    abort();
}

stc_value net_input(net_context *c, const char *name) {
    if (!c->plain)
        return stc_batch_input(c->graph, name);
    return rig_input(c->plain->rig, STC_INPUT_CONSTANT, tensor_named(c->plain->batch, name));
}

void net_stash(net_context *c, int slot, stc_value value) {
    if (c->plain)
        c->plain->stashes[slot] = value;
    else
        stc_stash(c->graph, (char[]){(char)('A' + slot), '\0'}, value);
}

stc_value net_fetch(net_context *c, int slot) {
    return c->plain ? c->plain->stashes[slot]
                    : stc_fetch(c->graph, (char[]){(char)('A' + slot), '\0'});
}

static double plain_count(stc_batch batch, stc_divisor divisor, const char *counted) {
    if (divisor == STC_PER_STEP)
        return 1;
    if (divisor == STC_PER_ROW)
        return (double)batch.tensors[0].type.shape[batch.tensors[0].split_axis];
    stc_tensor tensor = tensor_named(batch, counted);
    double count = 0;
    for (int64_t i = 0; i < stc_type_elements(tensor.type); i++)
        count += divisor == STC_PER_ELEMENT || stc_tensor_get(&tensor, i) != STC_IGNORE;
    return count;
}

void net_loss(net_context *c, const char *name, stc_value sum, stc_divisor divisor,
              const char *counted) {
    if (!c->plain) {
        stc_add_loss(c->graph, name, sum, divisor, counted);
        return;
    }
    stc_value mean = stc_scale(c->graph, sum, 1 / plain_count(c->plain->batch, divisor, counted));
    c->plain->loss = c->plain->loss.id ? stc_add(c->graph, c->plain->loss, mean) : mean;
}

outcome *net_run_plain(const net *n, const stc_tensor *weights, stc_batch batch) {
    struct plain plain = {.rig = rig_create(n->dtype, 1), .batch = batch};
    for (int i = 0; i < n->parameter_count; i++)
        rig_input(plain.rig,
                  n->options[i].frozen || n->options[i].buffer ? STC_INPUT_CONSTANT
                                                               : STC_INPUT_PARAMETER,
                  weights[i]);
    stc_tuple tuple = {0};
    for (int i = 0; i < n->layer_count; i++)
        n->layers[i].forward(
            &(net_context){n, plain.rig->graph, n->layers[i].argument, &plain, NULL}, &tuple);
    stc_differentiate(plain.rig->graph, &(stc_root){.value = plain.loss}, 1);
    outcome *result = rig_run(plain.rig, plain.loss, (stc_runner_options){.eager = true});
    rig_destroy(plain.rig);
    return result;
}

typedef struct layer_data {
    const net *net;
    int index;
    const stc_model *model;
} layer_data;

static void forward(stc_graph *graph, const void *data, stc_tuple *tuple) {
    const layer_data *layer = data;
    const net *n = layer->net;
    n->layers[layer->index].forward(
        &(net_context){n, graph, n->layers[layer->index].argument, NULL, layer->model}, tuple);
}

static stc_status read_weights(void *context, const stc_parameter_info *parameter, int64_t first,
                               int64_t count, void *out_data) {
    const stc_tensor *weights =
        &((const net *)context)->weights[strtol(parameter->name + 1, NULL, 10)];
    int64_t size = stc_dtype_bytes(weights->type.dtype);
    memcpy(out_data, (const char *)weights->data + first * size, (size_t)(count * size));
    return STC_OK;
}

stc_status net_model(const net *n, stc_model **out_model) {
    STC_TRY(stc_model_create(out_model));
    stc_model *model = *out_model;
    for (int i = 0; i < n->parameter_count; i++) {
        for (int depth = 0; depth < n->units_begun[i]; depth++)
            stc_model_begin_unit(model, "u%d.%d", i, depth);
        stc_model_add_parameter(model, n->weights[i].type, n->options[i], "p%d", i);
        for (int depth = 0; depth < n->units_ended[i]; depth++)
            stc_model_end_unit(model);
    }
    for (int i = 0; i < n->layer_count; i++)
        stc_model_add_layer(model, forward, &(layer_data){n, i, model}, sizeof(layer_data),
                            "layer%d", i);
    return STC_OK;
}

// Random nets leave parameters unused.
static void ignore_warning(void *context, const char *warning) {
    (void)context, (void)warning;
}

stc_status net_try_trainer(const net *n, stc_batch example, stc_trainer_options options,
                           stc_trainer **out_trainer) {
    stc_model *model = NULL;
    STC_TRY(net_model(n, &model));
    options.weights = (stc_weight_source){read_weights, .context = (void *)n};
    options.threads = options.threads ? options.threads : 1;
    options.optimizer.chosen = true; // many tests step, and want the weights to stay
    options.warn = options.warn ? options.warn : ignore_warning;
    stc_status status = stc_trainer_create(model, example, &options, out_trainer);
    stc_model_destroy(model);
    return status;
}

stc_trainer *net_trainer(const net *n, stc_batch example, stc_trainer_options options) {
    stc_trainer *trainer = NULL;
    EXPECT_OK(net_try_trainer(n, example, options, &trainer));
    return trainer;
}

stc_tensor trainer_state(stc_trainer *trainer, stc_state state, int index) {
    stc_parameter parameter = {index + 1};
    stc_type type = stc_model_parameter(stc_trainer_model(trainer), parameter)->type;
    type.dtype = state == STC_WEIGHTS || type.dtype == STC_F64 ? type.dtype : STC_F32;
    stc_tensor tensor = lasting_tensor(type);
    EXPECT_OK(stc_trainer_read(trainer, state, parameter, 0, stc_type_elements(type), tensor.data));
    return tensor;
}

stc_tensor trainer_weights(stc_trainer *trainer, int parameter) {
    return trainer_state(trainer, STC_WEIGHTS, parameter);
}

stc_tensor trainer_gradient(stc_trainer *trainer, int parameter) {
    return trainer_state(trainer, STC_GRADIENT, parameter);
}

static void descend(const stc_tensor *weights, const stc_tensor *gradient,
                    const stc_optimizer *sgd) {
    double decay = weights->type.axes >= 2 ? sgd->weight_decay : 0;
    for (int64_t i = 0; gradient->data && i < stc_type_elements(weights->type); i++) {
        double weight = stc_tensor_get(weights, i);
        stc_tensor_set(weights, i,
                       weight -
                           sgd->learning_rate * (stc_tensor_get(gradient, i) + decay * weight));
    }
}

void expect_equals_plain(const net *n, const stc_batch *batches, int count,
                         stc_trainer_options options) {
    double tolerance = rounding_of(n->dtype);
    options.optimizer =
        (stc_optimizer){.learning_rate = 0.05, .weight_decay = options.optimizer.weight_decay};
    stc_trainer *trainer = net_trainer(n, batches[0], options);
    stc_tensor weights[NET_PARAMETERS];
    for (int i = 0; i < n->parameter_count; i++)
        weights[i] = lasting_copy(&n->weights[i]);

    for (int step = 0; step < count; step++) {
        const outcome *plain = net_run_plain(n, weights, batches[step]);
        double loss = stc_tensor_get(&plain->output, 0);
        stc_result result;
        EXPECT_OK(stc_trainer_evaluate(trainer, batches[step], &result));
        cr_assert_float_eq(result.loss, loss, tolerance * fmax(1, loss));
        EXPECT_OK(stc_trainer_backward(trainer, batches[step], &result));
        cr_assert_float_eq(result.loss, loss, tolerance * fmax(1, loss));
        for (int i = 0; i < n->parameter_count; i++) {
            stc_tensor gradient = trainer_gradient(trainer, i);
            stc_tensor zeros = lasting_tensor(gradient.type);
            expect_close(&gradient, plain->gradients[i].data ? &plain->gradients[i] : &zeros,
                         tolerance, "a gradient");
            descend(&weights[i], &plain->gradients[i], &options.optimizer);
        }
        EXPECT_OK(stc_trainer_update(trainer, &result));
        for (int i = 0; i < n->parameter_count; i++) {
            stc_tensor actual = trainer_weights(trainer, i);
            expect_close(&actual, &weights[i], plain->gradients[i].data ? tolerance : 0,
                         "a weight");
        }
    }
    stc_trainer_destroy(trainer);
}

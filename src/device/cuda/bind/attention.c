// Bindings of attention to our own kernels, which take every case.
#include "device/cuda/bind/bind.h"

#include "base/random.h"

static void *part_of(const stc_tensor *operands, stc_attention_part part) {
    return stc_cuda_from(&operands[part.operand], part.offset);
}

static stc_cuda_bias bias_of(const stc_call *call) {
    if (stc_call_has(call, STC_ATTENTION_DISTANCE_BIAS)) {
        const stc_tensor *table = &call->inputs[STC_ATTENTION_DISTANCE_BIAS];
        int64_t middle = table->type.shape[0] / 2, heads = table->type.shape[1];
        int reach = (int)stc_min(middle, STC_CUDA_ANY_DISTANCE);
        return (stc_cuda_bias){.data = stc_cuda_from(table, middle * heads),
                               .head_stride = 1,
                               .column_stride = heads,
                               .lowest = -reach,
                               .highest = reach,
                               .by_distance = true};
    }
    if (!stc_call_has(call, STC_ATTENTION_SCORE_BIAS))
        return (stc_cuda_bias){0};
    const stc_tensor *scores = &call->inputs[STC_ATTENTION_SCORE_BIAS];
    const int64_t *shape = scores->type.shape;
    return (stc_cuda_bias){.data = scores->data,
                           .row_stride = shape[0] == 1 ? 0 : shape[1] * shape[2] * shape[3],
                           .head_stride = shape[1] == 1 ? 0 : shape[2] * shape[3],
                           .query_stride = shape[3],
                           .column_stride = 1,
                           .highest = (int)shape[3] - 1};
}

// 0 stands for no bound.
static int bound_of(int64_t given) {
    return (int)(given ? stc_min(given, STC_CUDA_ANY_DISTANCE) : STC_CUDA_ANY_DISTANCE);
}

stc_cuda_attention stc_cuda_attention_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_attention_attributes *attributes = call->attributes;
    const stc_attention_options *options = &attributes->options;
    stc_attention_shape shape = stc_attention_shape_of(call);
    int reach = bound_of(options->window) - 1;
    const stc_tensor *results =
        launch->op == &stc_op_attention ? call->outputs : &call->inputs[STC_ATTENTION_OUTPUT];
    bool drops = stc_call_has(call, STC_ATTENTION_RANDOM_KEYS);
    return (stc_cuda_attention){
        .dtype = call->inputs[STC_ATTENTION_QUERY].type.dtype,
        .rows = shape.rows,
        .key_rows = call->inputs[shape.key.operand].type.shape[0],
        .queries = (int)shape.queries,
        .sources = (int)shape.sources,
        .heads = options->heads,
        .key_heads = options->key_heads,
        .head_size = (int)shape.head_size,
        .before = reach,
        .after = options->causal ? 0 : reach,
        .scale = (float)options->scale,
        .soft_cap = (float)options->soft_cap,
        .inverse_cap = options->soft_cap > 0 ? (float)(1 / options->soft_cap) : 0,
        .threshold = stc_dropout_threshold(options->dropout),
        .gain = drops ? (float)(1 / (1 - options->dropout)) : 1,
        .keyed_by_query = drops && call->inputs[STC_ATTENTION_RANDOM_KEYS].type.axes == 3,
        .has_documents = stc_call_has(call, STC_ATTENTION_POSITIONS),
        .most = bound_of(attributes->most),
        .longest = bound_of(attributes->longest),
        .query_stride = shape.query.stride,
        .key_stride = shape.key.stride,
        .query = part_of(call->inputs, shape.query),
        .key = part_of(call->inputs, shape.key),
        .value = part_of(call->inputs, shape.value),
        .random_keys = stc_cuda_input(launch, STC_ATTENTION_RANDOM_KEYS),
        .lengths = stc_cuda_input(launch, STC_ATTENTION_LENGTHS),
        .past = stc_cuda_input(launch, STC_ATTENTION_PAST),
        .slots = stc_cuda_input(launch, STC_ATTENTION_SLOTS),
        .positions = stc_cuda_input(launch, STC_ATTENTION_POSITIONS),
        .bias = bias_of(call),
        .output = results[0].data,
        .log_sum_exp = results[1].data,
    };
}

stc_cuda_attention_gradients stc_cuda_attention_gradients_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_attention_shape shape = stc_attention_shape_of(call);
    return (stc_cuda_attention_gradients){
        .output = stc_cuda_input(launch, STC_ATTENTION_DOUTPUT),
        .query = part_of(call->outputs, shape.query),
        .key = part_of(call->outputs, shape.key),
        .value = part_of(call->outputs, shape.value),
    };
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    const stc_attention_options *options = launch->call.attributes;
    stc_attention_shape shape = stc_attention_shape_of(&launch->call);
    if (!stc_cuda_takes_floats(launch, choice) || shape.head_size > STC_CUDA_WIDEST_HEAD ||
        shape.sources > STC_CUDA_MOST_POSITIONS ||
        shape.queries > STC_CUDA_MOST_POSITIONS / options->heads)
        return false;
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    if (launch->op == &stc_op_attention)
        choice->shared_bytes = stc_cuda_attention_workspace(&attention);
    else if (launch->op == &stc_op_attention_gradient)
        choice->shared_bytes = stc_cuda_attention_gradient_workspace(&attention);
    else
        choice->shared_bytes = stc_cuda_bias_gradient_workspace(&attention);
    return true;
}

static stc_status attend(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    stc_cuda_attend(queue, &attention, launch->shared);
    return STC_OK;
}

static stc_status attend_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    stc_cuda_attention_gradients gradients = stc_cuda_attention_gradients_of(launch);
    stc_cuda_attention_gradient(queue, &attention, &gradients, launch->shared);
    return STC_OK;
}

static stc_status bias_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    stc_cuda_bias_gradient(queue, &attention, stc_cuda_input(launch, STC_ATTENTION_DOUTPUT),
                           &launch->call.outputs[0], launch->shared);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_attention_bindings[] = {
    {.op = &stc_op_attention, .run = attend, .plan = plan},
    {.op = &stc_op_attention_gradient, .run = attend_gradient, .plan = plan},
    {.op = &stc_op_attention_bias_gradient, .run = bias_gradient, .plan = plan},
    {0},
};

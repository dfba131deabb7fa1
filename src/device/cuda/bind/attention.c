// Bindings of attention to our own kernels, which take every case.
#include "device/cuda/bind/bind.h"

#include "base/random.h"

static void *part_of(const stc_tensor *operands, stc_attention_part part) {
    return stc_cuda_from(&operands[part.operand], part.offset);
}

stc_cuda_attention stc_cuda_attention_of(const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_attention_options *options = call->attributes;
    stc_attention_shape shape = stc_attention_shape_of(call);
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
        .causal = options->causal,
        .scale = (float)options->scale,
        .threshold = stc_dropout_threshold(options->dropout),
        .gain = drops ? (float)(1 / (1 - options->dropout)) : 1,
        .query_stride = shape.query.stride,
        .key_stride = shape.key.stride,
        .query = part_of(call->inputs, shape.query),
        .key = part_of(call->inputs, shape.key),
        .value = part_of(call->inputs, shape.value),
        .random_keys = stc_cuda_input(launch, STC_ATTENTION_RANDOM_KEYS),
        .lengths = stc_cuda_input(launch, STC_ATTENTION_LENGTHS),
        .past = stc_cuda_input(launch, STC_ATTENTION_PAST),
        .slots = stc_cuda_input(launch, STC_ATTENTION_SLOTS),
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

static bool plan_attention(const stc_launch *launch, stc_choice *choice) {
    const stc_attention_options *options = launch->call.attributes;
    stc_attention_shape shape = stc_attention_shape_of(&launch->call);
    return stc_attention_is_plain(&launch->call) && stc_cuda_takes_floats(launch, choice) &&
           shape.head_size <= STC_CUDA_WIDEST_HEAD && shape.sources <= STC_CUDA_MOST_POSITIONS &&
           shape.queries <= STC_CUDA_MOST_POSITIONS / options->heads;
}

static stc_status attend(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    stc_cuda_attend(queue, &attention);
    return STC_OK;
}

static bool plan_gradient(const stc_launch *launch, stc_choice *choice) {
    if (!plan_attention(launch, choice))
        return false;
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    choice->shared_bytes = stc_cuda_attention_gradient_workspace(&attention);
    return true;
}

static stc_status attend_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_attention attention = stc_cuda_attention_of(launch);
    stc_cuda_attention_gradients gradients = stc_cuda_attention_gradients_of(launch);
    stc_cuda_attention_gradient(queue, &attention, &gradients, launch->shared);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_attention_bindings[] = {
    {.op = &stc_op_attention, .run = attend, .plan = plan_attention},
    {.op = &stc_op_attention_gradient, .run = attend_gradient, .plan = plan_gradient},
    {0},
};

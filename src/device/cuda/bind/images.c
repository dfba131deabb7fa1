// Bindings of the ops that slide a window, and of batch norm's.
#include "device/cuda/bind/bind.h"

#include "ops/image/channel_norm.h"

static stc_status slide(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_window_geometry *geometry = call->attributes;
    stc_cuda_array x = stc_cuda_array_of(&call->inputs[0]);
    void *y = call->outputs[0].data;
    if (launch->op == &stc_op_unfold)
        stc_cuda_unfold(queue, geometry, x, y);
    else if (launch->op == &stc_op_fold)
        stc_cuda_fold(queue, geometry, x, y);
    else if (launch->op == &stc_op_pool)
        stc_cuda_pool(queue, geometry, x, y, geometry->largest ? call->outputs[1].data : NULL);
    else
        stc_cuda_pool_gradient(queue, geometry, x, stc_cuda_input(launch, 1), y);
    return STC_OK;
}

static bool plan_sums(const stc_launch *launch, stc_choice *choice) {
    stc_type x = launch->call.inputs[0].type;
    choice->shared_bytes = stc_cuda_sum_workspace(stc_type_rows(x), stc_type_columns(x));
    return stc_cuda_takes_floats(launch, choice);
}

static stc_status normalize(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_channel_norm_attributes *attributes = call->attributes;
    stc_cuda_channels norm = {
        .rows = stc_type_rows(call->inputs[0].type),
        .columns = stc_type_columns(call->inputs[0].type),
        .epsilon = launch->op == &stc_op_channel_moments ? 0 : (float)attributes->epsilon,
        .x = stc_cuda_array_of(&call->inputs[STC_CHANNEL_X]),
        .gain = stc_cuda_input(launch, STC_CHANNEL_GAIN),
        .bias = stc_cuda_input(launch, STC_CHANNEL_BIAS),
        .dy = stc_cuda_input(launch, STC_CHANNEL_DY),
        .mean = stc_cuda_input(launch, STC_CHANNEL_MEAN),
        .variance = stc_cuda_input(launch, STC_CHANNEL_VARIANCE),
        .dgain = stc_cuda_input(launch, STC_CHANNEL_DGAIN),
        .dbias = stc_cuda_input(launch, STC_CHANNEL_DBIAS),
    };
    void *y = call->outputs[0].data;
    if (launch->op == &stc_op_channel_moments)
        stc_cuda_channel_moments(queue, &norm, y, call->outputs[1].data, launch->shared);
    else if (launch->op == &stc_op_channel_gain_gradient)
        stc_cuda_channel_gain_gradient(queue, &norm, y, launch->shared);
    else if (launch->op == &stc_op_channel_norm)
        stc_cuda_channel_norm(queue, &norm, y);
    else
        stc_cuda_channel_input_gradient(queue, &norm, y);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_image_bindings[] = {
    {.op = &stc_op_unfold, .run = slide, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_fold, .run = slide, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_pool, .run = slide, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_pool_gradient, .run = slide, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_channel_moments, .run = normalize, .plan = plan_sums},
    {.op = &stc_op_channel_gain_gradient, .run = normalize, .plan = plan_sums},
    {.op = &stc_op_channel_norm, .run = normalize, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_channel_input_gradient, .run = normalize, .plan = stc_cuda_takes_floats},
    {0},
};

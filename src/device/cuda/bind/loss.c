// Bindings of the losses.
#include "device/cuda/bind/bind.h"

#include "ops/loss/sliced_head.h"

static bool plan_losses(const stc_launch *launch, stc_choice *choice) {
    choice->shared_bytes = stc_cuda_sum_workspace(stc_cuda_elements(launch, 0), 1);
    return stc_cuda_takes_floats(launch, choice);
}

static stc_status sum_losses(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_sum_losses(queue, *(const stc_measure *)call->attributes, stc_cuda_elements(launch, 0),
                        stc_cuda_array_of(&call->inputs[0]), call->inputs[1].data,
                        call->outputs[0].data, launch->shared);
    return STC_OK;
}

static stc_status loss_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_loss_gradient(queue, *(const stc_measure *)call->attributes,
                           stc_cuda_elements(launch, 0), stc_cuda_array_of(&call->inputs[0]),
                           call->inputs[1].data, call->inputs[2].data, call->outputs[0].data);
    return STC_OK;
}

static stc_cuda_classes classes_of(const stc_call *call, const stc_tensor *log_sum_exp) {
    return (stc_cuda_classes){
        .rows = stc_type_rows(call->inputs[0].type),
        .columns = stc_type_columns(call->inputs[0].type),
        .classes = *(const int64_t *)call->attributes,
        .logits = stc_cuda_array_of(&call->inputs[0]),
        .targets = stc_cuda_array_of(&call->inputs[1]),
        .log_sum_exp = log_sum_exp->data,
    };
}

static bool plan_cross_entropy(const stc_launch *launch, stc_choice *choice) {
    choice->shared_bytes = stc_cuda_cross_entropy_workspace(stc_cuda_elements(launch, 1));
    return stc_cuda_takes_floats(launch, choice);
}

static stc_status cross_entropy(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_classes classes = classes_of(call, &call->outputs[1]);
    stc_cuda_cross_entropy(queue, &classes, call->outputs[0].data, launch->shared);
    return STC_OK;
}

static stc_status cross_entropy_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_classes classes = classes_of(call, &call->inputs[2]);
    stc_cuda_cross_entropy_gradient(queue, &classes, call->inputs[3].data, call->outputs[0].data);
    return STC_OK;
}

static stc_status head_losses(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_tensor *statistics = &call->inputs[0];
    stc_cuda_combine_statistics(queue, statistics->type.shape[0], statistics->type.shape[1],
                                statistics->data, stc_cuda_array_of(&call->inputs[1]),
                                call->outputs[0].data, call->outputs[1].data);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_loss_bindings[] = {
    {.op = &stc_op_squared_error, .run = sum_losses, .plan = plan_losses},
    {.op = &stc_op_absolute_error, .run = sum_losses, .plan = plan_losses},
    {.op = &stc_op_binary_cross_entropy, .run = sum_losses, .plan = plan_losses},
    {.op = &stc_op_loss_gradient, .run = loss_gradient, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_cross_entropy, .run = cross_entropy, .plan = plan_cross_entropy},
    {.op = &stc_op_cross_entropy_gradient,
     .run = cross_entropy_gradient,
     .plan = stc_cuda_takes_floats},
    {.op = &stc_op_head_losses, .run = head_losses, .plan = stc_cuda_takes_floats},
    {0},
};

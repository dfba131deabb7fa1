// Bindings of the ops along one axis.
#include "device/cuda/bind/bind.h"

#include "device/cuda/kernels/reduction/reduction.h"
#include "ops/loss/cross_entropy_each.h"
#include "ops/reduction/reduction.h"

static stc_status softmax(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_softmax(queue, stc_input_lines(call), launch->op == &stc_op_log_softmax,
                     stc_cuda_array_of(&call->inputs[0]), call->outputs[0].data);
    return STC_OK;
}

static stc_status softmax_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_softmax_gradient(
        queue, stc_input_lines(call), launch->op == &stc_op_log_softmax_gradient,
        stc_cuda_array_of(&call->inputs[0]), call->inputs[1].data, call->outputs[0].data);
    return STC_OK;
}

static stc_status sum(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_sum_lines(queue, stc_input_lines(call), launch->op == &stc_op_mean_over,
                       stc_cuda_array_of(&call->inputs[0]), call->outputs[0].data);
    return STC_OK;
}

static stc_status sum_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_sum_lines_gradient(queue, stc_output_lines(call),
                                launch->op == &stc_op_mean_over_gradient,
                                stc_cuda_array_of(&call->inputs[0]), call->outputs[0].data);
    return STC_OK;
}

static stc_cuda_top_k top_k_of(const stc_tensor *x, stc_lines lines, const stc_tensor *chosen) {
    return (stc_cuda_top_k){lines, stc_chosen_count(chosen, lines), stc_cuda_array_of(x),
                            chosen[0].data, chosen[1].data};
}

static stc_status top_k(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_top_k top = top_k_of(call->inputs, stc_input_lines(call), call->outputs);
    stc_cuda_choose_top_k(queue, &top);
    return STC_OK;
}

static stc_status top_k_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_top_k top = top_k_of(call->outputs, stc_output_lines(call), call->inputs);
    stc_cuda_top_k_gradient(queue, &top);
    return STC_OK;
}

static stc_status cross_entropy_each(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    bool backward = launch->op == &stc_op_cross_entropy_each_gradient;
    stc_cuda_row_losses losses = {
        .rows = stc_type_rows(call->inputs[0].type),
        .classes = stc_type_columns(call->inputs[0].type),
        .smoothing = *(const double *)call->attributes,
        .logits = stc_cuda_array_of(&call->inputs[0]),
        .targets = stc_cuda_array_of(&call->inputs[1]),
        .statistics = backward ? call->inputs[2].data : call->outputs[1].data,
        .dlosses = stc_cuda_input(launch, 3),
        .output = call->outputs[0].data,
    };
    stc_cuda_cross_entropy_each(queue, &losses);
    return STC_OK;
}

#define BINDING(name, function)                                                                    \
    { .op = &(name), .run = (function), .plan = stc_cuda_takes_floats }

const stc_cuda_binding stc_cuda_reduction_bindings[] = {
    BINDING(stc_op_softmax, softmax),
    BINDING(stc_op_log_softmax, softmax),
    BINDING(stc_op_softmax_gradient, softmax_gradient),
    BINDING(stc_op_log_softmax_gradient, softmax_gradient),
    BINDING(stc_op_sum_over, sum),
    BINDING(stc_op_mean_over, sum),
    BINDING(stc_op_sum_over_gradient, sum_gradient),
    BINDING(stc_op_mean_over_gradient, sum_gradient),
    BINDING(stc_op_top_k, top_k),
    BINDING(stc_op_max_over, top_k),
    BINDING(stc_op_argmax, top_k),
    BINDING(stc_op_top_k_gradient, top_k_gradient),
    BINDING(stc_op_cross_entropy_each, cross_entropy_each),
    BINDING(stc_op_cross_entropy_each_gradient, cross_entropy_each),
    {0},
};

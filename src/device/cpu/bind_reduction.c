// Bindings of the ops along one axis.
#include "device/cpu/binding.h"

#include "base/status.h"
#include "device/cpu/kernels/reduction.h"
#include "ops/loss/cross_entropy_each.h"
#include "ops/reduction/reduction.h"

static stc_status softmax(const stc_cpu *cpu, const stc_launch *launch) {
    bool backward = launch->call.input_count > 1;
    stc_cpu_softmax softmax = {
        .lines = stc_input_lines(&launch->call),
        .logarithm =
            launch->op == &stc_op_log_softmax || launch->op == &stc_op_log_softmax_gradient,
        .x = stc_f32_input(launch, backward ? 1 : 0),
        .dy = backward ? stc_f32_input(launch, 0) : NULL,
        .output = stc_f32_output(launch, 0),
    };
    stc_cpu_take_softmax(cpu, &softmax);
    return STC_OK;
}

static stc_status sum(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_line_sums sums = {stc_input_lines(&launch->call), launch->op == &stc_op_mean_over,
                              stc_f32_input(launch, 0), stc_f32_output(launch, 0)};
    stc_cpu_sum_lines(cpu, &sums);
    return STC_OK;
}

static stc_status sum_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    stc_cpu_line_sums sums = {stc_output_lines(&launch->call),
                              launch->op == &stc_op_mean_over_gradient, stc_f32_input(launch, 0),
                              stc_f32_output(launch, 0)};
    stc_cpu_sum_lines_gradient(cpu, &sums);
    return STC_OK;
}

static stc_cpu_top_k top_k_of(const stc_tensor *x, stc_lines lines, const stc_tensor *chosen) {
    return (stc_cpu_top_k){lines, stc_chosen_count(chosen, lines), x->data, chosen[0].data,
                           chosen[1].data};
}

static void plan_top_k(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    const stc_call *call = &launch->call;
    choice->workspace_bytes =
        stc_cpu_top_k_workspace(stc_chosen_count(call->outputs, stc_input_lines(call)));
}

static stc_status top_k(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cpu_top_k top = top_k_of(call->inputs, stc_input_lines(call), call->outputs);
    stc_cpu_choose_top_k(cpu, &top);
    return STC_OK;
}

static stc_status top_k_gradient(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cpu_top_k top = top_k_of(call->outputs, stc_output_lines(call), call->inputs);
    stc_cpu_top_k_gradient(cpu, &top);
    return STC_OK;
}

static stc_status cross_entropy_each(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_tensor *targets = &call->inputs[1];
    bool backward = launch->op == &stc_op_cross_entropy_each_gradient;
    if (!backward)
        STC_TRY(stc_check_class_targets(call));
    stc_cpu_row_losses losses = {
        .rows = stc_type_rows(call->inputs[0].type),
        .classes = stc_type_columns(call->inputs[0].type),
        .smoothing = *(const double *)call->attributes,
        .logits = stc_f32_input(launch, 0),
        .probabilities = targets->type.dtype == STC_F32 ? targets->data : NULL,
        .indices = targets->type.dtype == STC_I32 ? targets->data : NULL,
        .wide_indices = targets->type.dtype == STC_I64 ? targets->data : NULL,
        .statistics = backward ? stc_f32_input(launch, 2) : stc_f32_output(launch, 1),
        .dlosses = stc_f32_input(launch, 3),
        .output = stc_f32_output(launch, 0),
    };
    stc_cpu_cross_entropy_each(cpu, &losses);
    return STC_OK;
}

const stc_binding stc_reduction_bindings[] = {
    {.op = &stc_op_softmax, .run = softmax},
    {.op = &stc_op_log_softmax, .run = softmax},
    {.op = &stc_op_softmax_gradient, .run = softmax},
    {.op = &stc_op_log_softmax_gradient, .run = softmax},
    {.op = &stc_op_sum_over, .run = sum},
    {.op = &stc_op_mean_over, .run = sum},
    {.op = &stc_op_sum_over_gradient, .run = sum_gradient},
    {.op = &stc_op_mean_over_gradient, .run = sum_gradient},
    {.op = &stc_op_top_k, .run = top_k, .plan = plan_top_k},
    {.op = &stc_op_max_over, .run = top_k, .plan = plan_top_k},
    {.op = &stc_op_argmax, .run = top_k, .plan = plan_top_k},
    {.op = &stc_op_top_k_gradient, .run = top_k_gradient},
    {.op = &stc_op_cross_entropy_each, .run = cross_entropy_each},
    {.op = &stc_op_cross_entropy_each_gradient, .run = cross_entropy_each},
    {0},
};

// Bindings of the ops of an optimizer step.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "ops/update.h"

#include <math.h>

static int64_t block_count(const stc_launch *launch) {
    return stc_divide_up(stc_type_elements(launch->call.inputs[1].type), STC_NORM_BLOCK);
}

static void plan_squares(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    choice->workspace_bytes = block_count(launch) * (int64_t)sizeof(float);
}

static stc_status add_squares(const stc_cpu *cpu, const stc_launch *launch) {
    float *squares = launch->workspace;
    stc_cpu_block_squares(cpu, stc_type_elements(launch->call.inputs[1].type),
                          stc_f32_input(launch, 1), squares);
    for (int64_t block = 0, count = block_count(launch); block < count; block++)
        stc_exact_sum_add(launch->call.inputs[0].data, squares[block]);
    return STC_OK;
}

static stc_status update(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_update_settings *settings = call->inputs[STC_UPDATE_SETTINGS].data;
    const stc_update_verdict *verdict = call->inputs[STC_UPDATE_VERDICT].data;
    if (!isfinite(verdict->norm))
        return launch->op->kernel(call); // a skipped step is rare, and only clears the gradient

    int64_t count = stc_type_elements(call->inputs[STC_UPDATE_WEIGHT].type);
    float *weight = stc_f32_input(launch, STC_UPDATE_WEIGHT);
    float *gradient = stc_f32_input(launch, STC_UPDATE_GRADIENT);
    float *state = stc_f32_input(launch, STC_UPDATE_STATE);
    double decay = *(const bool *)call->attributes ? settings->weight_decay : 0;
    if (launch->op == &stc_op_sgd) {
        stc_cpu_sgd_step step = {
            .gradient_scale = (float)verdict->scale,
            .weight_decay = (float)decay,
            .momentum = (float)settings->momentum,
            .rate = (float)settings->learning_rate,
        };
        stc_cpu_sgd(cpu, &step, count, weight, gradient, state);
    } else {
        stc_cpu_adamw_step step = {
            .gradient_scale = (float)verdict->scale,
            .beta1 = (float)settings->betas[0],
            .rest1 = (float)(1 - settings->betas[0]),
            .beta2 = (float)settings->betas[1],
            .rest2 = (float)(1 - settings->betas[1]),
            .shrink = (float)(1 - settings->learning_rate * decay),
            .step_size = (float)(settings->learning_rate / settings->corrections[0]),
            .correction = (float)(1 / sqrt(settings->corrections[1])),
            .epsilon = (float)settings->epsilon,
        };
        stc_cpu_adamw(cpu, &step, count, weight, gradient, state,
                      stc_f32_input(launch, STC_UPDATE_STATE + 1));
    }
    return STC_OK;
}

const stc_binding stc_update_bindings[] = {
    {.op = &stc_op_add_squares, .run = add_squares, .plan = plan_squares, .f32_input = 1},
    {.op = &stc_op_sgd, .run = update, .f32_input = STC_UPDATE_WEIGHT},
    {.op = &stc_op_adamw, .run = update, .f32_input = STC_UPDATE_WEIGHT},
    {0},
};

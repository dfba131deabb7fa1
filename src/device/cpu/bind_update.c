// Bindings of the ops of an optimizer step.
#include "device/cpu/binding.h"

#include "base/integer.h"
#include "ops/update/optimizer.h"

#include <math.h>

static const stc_segment *segment_of(const stc_launch *launch) {
    return launch->call.attributes;
}

// An input from the start of the segment on, or NULL if it is absent.
static float *from_segment(const stc_launch *launch, int input) {
    float *data = stc_f32_input(launch, input);
    return data ? data + segment_of(launch)->first : NULL;
}

static int64_t block_count(const stc_launch *launch) {
    return stc_divide_up(segment_of(launch)->count, STC_NORM_BLOCK);
}

static void plan_squares(const stc_isa *isa, const stc_launch *launch, stc_choice *choice) {
    (void)isa;
    // By the whole operand, so that every replica needs the same.
    int64_t blocks = stc_divide_up(stc_type_elements(launch->call.inputs[2].type), STC_NORM_BLOCK);
    choice->workspace_bytes = blocks * (int64_t)sizeof(float);
}

static stc_status add_squares(const stc_cpu *cpu, const stc_launch *launch) {
    if (stc_settings_of(&launch->call)->idle != 0)
        return STC_OK;
    float *squares = launch->workspace;
    stc_cpu_block_squares(cpu, segment_of(launch)->count, from_segment(launch, 2), squares);
    for (int64_t block = 0, count = block_count(launch); block < count; block++)
        stc_exact_sum_add(launch->call.inputs[1].data, squares[block]);
    return STC_OK;
}

static stc_status update(const stc_cpu *cpu, const stc_launch *launch) {
    const stc_update_settings *settings = stc_settings_of(&launch->call);
    const stc_grad_norm *grad_norm = launch->call.inputs[STC_UPDATE_GRAD_NORM].data;
    int64_t count = segment_of(launch)->count;
    float *weight = from_segment(launch, STC_UPDATE_WEIGHT);
    float *gradient = from_segment(launch, STC_UPDATE_GRADIENT);
    float *state = from_segment(launch, STC_UPDATE_STATE);
    double decay = settings->weight_decay;
    if (stc_update_is_idle(&launch->call)) {
        for (int64_t i = 0; i < count; i++)
            gradient[i] = 0;
        return STC_OK;
    }
    if (launch->op == &stc_op_sgd) {
        stc_cpu_sgd_step step = {
            .gradient_scale = (float)grad_norm->scale,
            .weight_decay = (float)decay,
            .momentum = (float)settings->momentum,
            .rate = (float)settings->learning_rate,
        };
        stc_cpu_sgd(cpu, &step, count, weight, gradient, state);
    } else {
        stc_cpu_adamw_step step = {
            .gradient_scale = (float)grad_norm->scale,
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
                      from_segment(launch, STC_UPDATE_STATE + 1));
    }
    return STC_OK;
}

const stc_binding stc_update_bindings[] = {
    {.op = &stc_op_add_squares, .run = add_squares, .plan = plan_squares, .f32_input = 2},
    {.op = &stc_op_sgd, .run = update, .f32_input = STC_UPDATE_WEIGHT},
    {.op = &stc_op_adamw, .run = update, .f32_input = STC_UPDATE_WEIGHT},
    {0},
};

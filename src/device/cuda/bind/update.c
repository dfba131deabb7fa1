// Bindings of the ops of an optimizer step.
#include "device/cuda/bind/bind.h"

static bool plan_squares(const stc_launch *launch, stc_choice *choice) {
    (void)choice;
    return launch->call.inputs[2].type.dtype == STC_F32;
}

// Gradients and states are f32, also where a weight has 16 bits.
static bool plan_update(const stc_launch *launch, stc_choice *choice) {
    (void)choice;
    const stc_call *call = &launch->call;
    for (int i = STC_UPDATE_GRADIENT; i < call->input_count; i++)
        if (stc_call_has(call, i) && call->inputs[i].type.dtype != STC_F32)
            return false;
    return stc_dtype_widened(call->inputs[STC_UPDATE_WEIGHT].type.dtype) == STC_F32;
}

// An input from the start of the segment on, or NULL if it is absent.
static void *from_segment(const stc_call *call, int input) {
    const stc_segment *segment = call->attributes;
    return stc_call_has(call, input) ? stc_cuda_from(&call->inputs[input], segment->first) : NULL;
}

static stc_cuda_update update_of(const stc_call *call, int gradient) {
    return (stc_cuda_update){
        .settings = stc_settings_of(call),
        .count = ((const stc_segment *)call->attributes)->count,
        .gradient = from_segment(call, gradient),
    };
}

static stc_status add_squares(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_update update = update_of(&launch->call, 2);
    bool each = launch->op == &stc_op_add_each_square;
    (each ? stc_cuda_add_each_square : stc_cuda_add_squares)(queue, &update,
                                                             stc_cuda_input(launch, 1));
    return STC_OK;
}

static stc_status compute_grad_norm(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_grad_norm(queue, call->inputs[STC_UPDATE_SETTINGS].data, call->inputs[1].type.shape[0],
                       call->inputs[1].data, call->outputs[0].data);
    return STC_OK;
}

static stc_status found_inf(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_tensor *inputs = launch->call.inputs;
    stc_cuda_found_inf(queue, inputs[0].data, stc_type_elements(inputs[1].type), inputs[1].data,
                       inputs[2].data);
    return STC_OK;
}

static stc_status optimize(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_update update = update_of(call, STC_UPDATE_GRADIENT);
    update.grad_norm = call->inputs[STC_UPDATE_GRAD_NORM].data;
    update.weight.dtype = call->inputs[STC_UPDATE_WEIGHT].type.dtype;
    update.weight.data = from_segment(call, STC_UPDATE_WEIGHT);
    for (int i = 0; i < 2; i++)
        update.states[i] = from_segment(call, STC_UPDATE_STATE + i);
    (launch->op == &stc_op_sgd ? stc_cuda_sgd : stc_cuda_adamw)(queue, &update);
    return STC_OK;
}

static bool plan_store(const stc_launch *launch, stc_choice *choice) {
    (void)choice;
    return stc_dtype_widened(launch->call.inputs[STC_STORE_TARGET].type.dtype) == STC_F32;
}

static stc_status store_update(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    const stc_store_attributes *stored = call->attributes;
    stc_cuda_update update = {
        .settings = stc_settings_of(call),
        .grad_norm = call->inputs[STC_UPDATE_GRAD_NORM].data,
        .count = stored->segment.count,
        .weight = {call->inputs[STC_STORE_TARGET].type.dtype, from_segment(call, STC_STORE_TARGET)},
    };
    stc_cuda_store_update(queue, &update,
                          stc_cuda_from(&call->inputs[STC_STORE_SOURCE], stored->from));
    return STC_OK;
}

const stc_cuda_binding stc_cuda_update_bindings[] = {
    {.op = &stc_op_add_squares, .run = add_squares, .plan = plan_squares},
    {.op = &stc_op_add_each_square, .run = add_squares, .plan = plan_squares},
    {.op = &stc_op_grad_norm, .run = compute_grad_norm},
    {.op = &stc_op_found_inf, .run = found_inf},
    {.op = &stc_op_sgd, .run = optimize, .plan = plan_update},
    {.op = &stc_op_adamw, .run = optimize, .plan = plan_update},
    {.op = &stc_op_store_update, .run = store_update, .plan = plan_store},
    {0},
};

// Bindings of the ops that work element by element, or down columns.
#include "device/cuda/bind/bind.h"

#include "device/cuda/kernels/formula.h"
#include "graph/keys.h"
#include "graph/sum.h"
#include "ops/elementwise/elementwise.h"

// How many times `columns` goes into the first input.
static int64_t rows_of(const stc_launch *launch, int64_t columns) {
    return columns ? stc_cuda_elements(launch, 0) / columns : 0;
}

static stc_status combine(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    bool accumulating = launch->op == &stc_op_accumulate;
    stc_cuda_operator op =
        launch->op == &stc_op_add || accumulating ? STC_CUDA_ADD : STC_CUDA_MULTIPLY;
    int64_t columns = stc_cuda_elements(launch, 1);
    stc_cuda_combine(queue, op, rows_of(launch, columns), columns,
                     stc_cuda_array_of(&call->inputs[0]), stc_cuda_array_of(&call->inputs[1]),
                     accumulating ? call->inputs[0].data : call->outputs[0].data);
    return STC_OK;
}

static stc_status compute(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_formula formula = {.formula = stc_formula_of(launch->op, call),
                                .strides = stc_call_strides(call),
                                .y = stc_cuda_array_of(&call->outputs[0]),
                                .in_f32 = stc_computes_in_f32(call)};
    for (int i = 0; i < call->input_count; i++)
        if (stc_call_has(call, i))
            formula.operands[i] = stc_cuda_array_of(&call->inputs[i]);
    stc_cuda_compute(queue, &formula);
    return STC_OK;
}

static stc_status cast(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_cast(queue, stc_cuda_elements(launch, 0), stc_cuda_array_of(&launch->call.inputs[0]),
                  stc_cuda_array_of(&launch->call.outputs[0]));
    return STC_OK;
}

static stc_status decode(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_decode_attributes *attributes = launch->call.attributes;
    stc_cuda_decode(queue, stc_type_elements(attributes->type), attributes->format,
                    stc_cuda_array_of(&launch->call.inputs[0]),
                    stc_cuda_array_of(&launch->call.outputs[0]));
    return STC_OK;
}

static stc_status activate(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    bool gradient = launch->op == &stc_op_activation_gradient;
    stc_cuda_activate(queue, *(const stc_activation *)call->attributes,
                      stc_cuda_elements(launch, 0), stc_cuda_array_of(&call->inputs[gradient]),
                      gradient ? call->inputs[0].data : NULL, call->outputs[0].data);
    return STC_OK;
}

static stc_status swiglu(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_swiglu(queue, stc_cuda_elements(launch, 0), stc_cuda_array_of(&call->inputs[0]),
                    call->inputs[1].data, call->outputs[0].data);
    return STC_OK;
}

static stc_status swiglu_gradient(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_swiglu_gradient(queue, stc_cuda_elements(launch, 0), call->inputs[0].data,
                             stc_cuda_array_of(&call->inputs[1]), call->inputs[2].data,
                             call->outputs[0].data, call->outputs[1].data);
    return STC_OK;
}

static bool plan_sum(const stc_launch *launch, stc_choice *choice) {
    int64_t columns = stc_type_elements(launch->call.outputs[0].type);
    choice->shared_bytes = stc_cuda_sum_workspace(rows_of(launch, columns), columns);
    return true;
}

static stc_status sum_rows(const stc_cuda_queue *queue, const stc_launch *launch) {
    int64_t columns = stc_type_elements(launch->call.outputs[0].type);
    stc_cuda_sum_rows(queue, rows_of(launch, columns), columns,
                      stc_cuda_array_of(&launch->call.inputs[0]), stc_cuda_result_of(launch),
                      launch->shared);
    return STC_OK;
}

static stc_status derive_keys(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_key_attributes *attributes = launch->call.attributes;
    stc_cuda_derive_keys(queue, attributes->rows, stc_cuda_input(launch, 0), attributes->stream,
                         launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status derive_token_keys(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_token_key_attributes *attributes = launch->call.attributes;
    stc_cuda_derive_token_keys(queue, launch->call.inputs[1].type.shape[1],
                               stc_cuda_input(launch, 0), stc_cuda_input(launch, 1),
                               attributes->stream, attributes->columns, attributes->heads,
                               launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status spread_keys(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_spread_key_attributes *attributes = launch->call.attributes;
    stc_cuda_spread_keys(queue, stc_cuda_elements(launch, 0), stc_cuda_input(launch, 0),
                         attributes->count, attributes->columns, launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status drop(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    int64_t rows = stc_cuda_elements(launch, 1);
    stc_cuda_dropout(queue, rows, rows_of(launch, rows), stc_cuda_input(launch, 1),
                     *(const double *)call->attributes, stc_cuda_array_of(&call->inputs[0]),
                     stc_cuda_result_of(launch).addend, call->outputs[0].data);
    return STC_OK;
}

const stc_cuda_binding stc_cuda_pointwise_bindings[] = {
    {.op = &stc_op_add, .run = combine},
    {.op = &stc_op_multiply, .run = combine},
    {.op = &stc_op_scale, .run = combine},
    {.op = &stc_op_accumulate, .run = combine},
    {.op = &stc_op_elementwise, .run = compute},
    {.op = &stc_op_comparison, .run = compute},
    {.op = &stc_op_broadcast, .run = compute},
    {.op = &stc_op_cast, .run = cast},
    {.op = &stc_op_decode, .run = decode},
    {.op = &stc_op_activation, .run = activate, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_activation_gradient, .run = activate, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_swiglu, .run = swiglu, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_swiglu_gradient, .run = swiglu_gradient, .plan = stc_cuda_takes_floats},
    {.op = &stc_op_sum_rows,
     .run = sum_rows,
     .plan = plan_sum,
     .fusions = STC_CUDA_ADDS | STC_CUDA_ACCUMULATES},
    {.op = &stc_op_random_keys, .run = derive_keys},
    {.op = &stc_op_token_keys, .run = derive_token_keys},
    {.op = &stc_op_spread_keys, .run = spread_keys},
    {.op = &stc_op_dropout, .run = drop, .plan = stc_cuda_takes_floats, .fusions = STC_CUDA_ADDS},
    {0},
};

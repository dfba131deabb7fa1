// Bindings of permuting, gathering, scattering and constants.
#include "device/cuda/bind/bind.h"

#include "device/cuda/context.h"
#include "device/cuda/kernels/indexing.h"
#include "ops/indexing/constant.h"

static stc_status permute(const stc_cuda_queue *queue, const stc_launch *launch) {
    if (!stc_cuda_elements(launch, 0))
        return STC_OK;
    stc_transposition shape = stc_transposition_of(&launch->call);
    stc_cuda_transpose(queue, &shape, stc_cuda_input(launch, 0), launch->call.outputs[0].data);
    return STC_OK;
}

static stc_status gather(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_gather(queue, stc_gather_shape_of(call), stc_cuda_array_of(&call->inputs[0]),
                    stc_cuda_array_of(&call->inputs[1]), call->outputs[0].data);
    return STC_OK;
}

static bool plan_scatter(const stc_launch *launch, stc_choice *choice) {
    choice->shared_bytes = stc_cuda_scatter_add_workspace(stc_gather_shape_of(&launch->call),
                                                          launch->call.outputs[0].type.dtype);
    return true;
}

static stc_status scatter(const stc_cuda_queue *queue, const stc_launch *launch) {
    const stc_call *call = &launch->call;
    stc_cuda_scatter_add(queue, stc_gather_shape_of(call),
                         launch->op == &stc_op_scatter_add ? call->inputs[0].data : NULL,
                         stc_cuda_array_of(&call->inputs[1]), stc_scatter_source(call)->data,
                         stc_cuda_array_of(&call->outputs[0]), launch->shared);
    return STC_OK;
}

static bool plan_constant(const stc_launch *launch, stc_choice *choice) {
    choice->further_launches =
        stc_type_bytes(launch->call.outputs[0].type) / STC_CUDA_LITERAL_BYTES;
    return true;
}

// A copy could not be captured from pageable memory, and any other would have to be allocated.
static stc_status store_constant(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of_queue(queue);
    const stc_tensor *constant = stc_constant_tensor(launch->call.attributes);
    int64_t bytes = stc_type_bytes(constant->type);
    for (int64_t at = 0; at < bytes; at += STC_CUDA_LITERAL_BYTES) {
        STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
        if (at && !context->capturing)
            STC_TRY(stc_cuda_throttle(context));
        stc_cuda_store_literal(queue, stc_min(bytes - at, STC_CUDA_LITERAL_BYTES),
                               (const char *)constant->data + at,
                               (char *)launch->call.outputs[0].data + at);
    }
    return STC_OK;
}

const stc_cuda_binding stc_cuda_indexing_bindings[] = {
    {.op = &stc_op_permute, .run = permute},
    {.op = &stc_op_gather, .run = gather},
    {.op = &stc_op_gather_gradient, .run = scatter, .plan = plan_scatter},
    {.op = &stc_op_scatter_add, .run = scatter, .plan = plan_scatter},
    {.op = &stc_op_constant, .run = store_constant, .plan = plan_constant},
    {0},
};

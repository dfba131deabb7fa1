// The bindings of attention to cuDNN. They take only what our own kernels take too, since whether
// cuDNN is there and has a plan shows only on the device. Both save the same values, so either's
// gradient may follow either's forward.
#include "device/cuda/binding.h"

#include "base/integer.h"
#include "device/cuda/context.h"
#include "device/cuda/cudnn/cudnn.h"
#include "ops/ops.h"

// A gradient that would need more runs on a slab of the rows at a time. A test makes this small.
#ifndef MOST_WORKSPACE_BYTES
#define MOST_WORKSPACE_BYTES (1 << 30)
#endif

// cuDNN draws its own random numbers, and does not check a row's length, past or slot.
static bool is_plain(const stc_call *call) {
    for (int input = STC_ATTENTION_RANDOM_KEYS; input <= STC_ATTENTION_SLOTS; input++)
        if (stc_call_has(call, input))
            return false;
    return true;
}

// The shape of one slab, which has no rows if cuDNN cannot run the launch.
static stc_cudnn_shape slab_of(const stc_launch *launch) {
    const stc_attention_options *options = launch->call.attributes;
    stc_attention_shape whole = stc_attention_shape_of(&launch->call);
    stc_dtype dtype = launch->call.inputs[STC_ATTENTION_QUERY].type.dtype;
    stc_cudnn_shape slab = {
        .queries = whole.queries,
        .sources = whole.sources,
        .heads = options->heads,
        .key_heads = options->key_heads,
        .head_size = whole.head_size,
        .query_stride = whole.query.stride,
        .key_stride = whole.key.stride,
        .scale = (float)options->scale,
        .bf16 = dtype == STC_BF16,
        .causal = options->causal,
        .gradient = launch->op == &stc_op_attention_gradient,
    };
    if (!is_plain(&launch->call) || stc_dtype_bytes(dtype) != 2 || whole.head_size % 8 ||
        whole.queries < 2 || (options->causal && whole.queries != whole.sources))
        return slab;

    // Equal slabs share a plan. Each must start on an aligned log-sum-exp.
    for (slab.rows = whole.rows; slab.rows > 0; slab.rows--)
        if (whole.rows % slab.rows == 0 &&
            stc_cudnn_workspace_bytes(&slab) <= MOST_WORKSPACE_BYTES &&
            (slab.rows == whole.rows ||
             4 * slab.rows * slab.heads * slab.queries % STC_CUDNN_ALIGNMENT == 0))
            break;
    return slab;
}

static bool plan(const stc_launch *launch, stc_choice *choice) {
    stc_choice own;
    if (!stc_cuda_choose_kernel(launch, &own))
        return false;
    stc_cudnn_shape slab = slab_of(launch);
    choice->shared_bytes =
        stc_max(own.shared_bytes, stc_cudnn_workspace_bytes(&slab) + STC_CUDNN_WORKSPACE_ALIGNMENT);
    return slab.rows > 0;
}

static void *address_of(const stc_tensor *tensor, int64_t row, int64_t offset) {
    int64_t first = row * tensor->type.shape[1] * tensor->type.shape[2] + offset;
    return (char *)tensor->data + first * stc_dtype_bytes(tensor->type.dtype);
}

static void find_operands(const stc_call *call, bool gradient, int64_t row, void **operands) {
    stc_attention_shape shape = stc_attention_shape_of(call);
    stc_attention_part parts[] = {shape.query, shape.key, shape.value};
    for (int i = 0; i < STC_COUNT(parts); i++) {
        stc_attention_part part = parts[i];
        operands[STC_CUDNN_QUERY + i] = address_of(&call->inputs[part.operand], row, part.offset);
        if (gradient)
            operands[STC_CUDNN_DQUERY + i] =
                address_of(&call->outputs[part.operand], row, part.offset);
    }
    const stc_tensor *results = gradient ? &call->inputs[STC_ATTENTION_OUTPUT] : call->outputs;
    for (int i = 0; i < (gradient ? 3 : 2); i++)
        operands[STC_CUDNN_OUTPUT + i] = address_of(&results[i], row, 0);
}

static stc_status prepare(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of_queue(queue);
    if (!context->cudnn)
        return STC_OK;
    stc_cudnn_shape slab = slab_of(launch);
    return stc_cudnn_prepare(context->cudnn, &slab, context->streams[STC_STREAM_CHORES]);
}

static stc_status attend(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of_queue(queue);
    stc_cudnn_shape slab = slab_of(launch);
    void *found = context->cudnn ? stc_cudnn_find_plan(context->cudnn, &slab) : NULL;
    if (!found)
        return stc_cuda_choose_kernel(launch, &(stc_choice){0})->run(queue, launch);

    char *workspace = launch->shared;
    workspace += -(uintptr_t)workspace % STC_CUDNN_WORKSPACE_ALIGNMENT;
    for (int64_t row = 0; row < launch->call.inputs[0].type.shape[0]; row += slab.rows) {
        void *operands[STC_CUDNN_OPERANDS] = {0};
        find_operands(&launch->call, slab.gradient, row, operands);
        STC_TRY(stc_cudnn_run(context->cudnn, found, operands, workspace, queue->stream));
    }
    return STC_OK;
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return stc_cuda_run_relaxed(attend, queue, launch);
}

const stc_cuda_binding stc_cuda_cudnn_bindings[] = {
    {.op = &stc_op_attention, .run = run, .plan = plan, .prepare = prepare},
    {.op = &stc_op_attention_gradient, .run = run, .plan = plan, .prepare = prepare},
    {0},
};

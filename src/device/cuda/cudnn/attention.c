// The bindings of attention to cuDNN. They take only what our own kernels take too, since whether
// cuDNN is there and has a plan shows only on the device. Both save the same values, so either's
// gradient may follow either's forward.
//
// cuDNN would draw random numbers of its own, so it gets dropout as a mask made of ours. It may
// read keys beyond a row's length, which can hold anything, so it gets copies with zeros there.
#include "device/cuda/bind/bind.h"

#include "device/cuda/context.h"
#include "device/cuda/cudnn/cudnn.h"
#include "device/cuda/kernels/pad.h"

// Rows that are too long stay with this binding, so that whoever insists on cuDNN is told.
static bool plan(const stc_launch *launch, stc_choice *choice) {
    stc_choice own;
    if (!stc_cuda_choose_kernel(launch, &own))
        return false;
    stc_cudnn_chunk chunk = stc_cudnn_chunk_of(launch);
    choice->shared_bytes = stc_max(own.shared_bytes, chunk.workspace_bytes);
    return !chunk.obstacle || chunk.too_long;
}

static stc_status prepare(const stc_cuda_queue *queue, const stc_launch *launch) {
    stc_cuda_context *context = stc_context_of_queue(queue);
    stc_cudnn_chunk chunk = stc_cudnn_chunk_of(launch);
    return stc_cudnn_prepare(context->cudnn, &chunk, context->streams[STC_STREAM_INTERNAL]);
}

// One launch on cuDNN.
typedef struct work {
    stc_cuda_attention whole;
    stc_cuda_attention_gradients gradients;
    stc_cudnn_chunk chunk;
    void *plan;
    char *workspace;
} work;

// NULL stays NULL.
static void *advanced(const void *operand, int64_t elements) {
    return operand ? (uint16_t *)operand + elements : NULL;
}

static void find_operands(const work *w, int64_t row, int64_t head, void **operands) {
    const stc_cuda_attention *a = &w->whole;
    int64_t query = row * a->queries * a->query_stride + head * a->head_size;
    int64_t key = row * a->sources * a->key_stride + head * a->key_heads / a->heads * a->head_size;
    int64_t output = (row * a->queries * a->heads + head) * a->head_size;
    operands[STC_CUDNN_QUERY] = advanced(a->query, query);
    operands[STC_CUDNN_KEY] = advanced(a->key, key);
    operands[STC_CUDNN_VALUE] = advanced(a->value, key);
    operands[STC_CUDNN_OUTPUT] = advanced(a->output, output);
    operands[STC_CUDNN_LOG_SUM_EXP] = a->log_sum_exp + (row * a->heads + head) * a->queries;
    operands[STC_CUDNN_DOUTPUT] = advanced(w->gradients.output, output);
    operands[STC_CUDNN_DQUERY] = advanced(w->gradients.query, query);
    operands[STC_CUDNN_DKEY] = advanced(w->gradients.key, key);
    operands[STC_CUDNN_DVALUE] = advanced(w->gradients.value, key);
}

static stc_status attend_chunk(const stc_cuda_queue *queue, const work *w, int64_t row, int head) {
    const stc_cudnn_shape *shape = &w->chunk.shape;
    stc_cuda_attention_chunk part = {row, shape->rows, head, (int)shape->heads};
    void *operands[STC_CUDNN_OPERANDS] = {0};
    find_operands(w, row, head, operands);
    if (shape->drops) {
        operands[STC_CUDNN_DROPOUT_MASK] = w->workspace + w->chunk.mask;
        stc_cuda_dropout_mask(queue, &w->whole, part, stc_cudnn_mask_stride(shape),
                              operands[STC_CUDNN_DROPOUT_MASK]);
    }
    if (shape->has_lengths) {
        operands[STC_CUDNN_QUERY_LENGTHS] = w->workspace + w->chunk.query_lengths;
        operands[STC_CUDNN_SOURCE_LENGTHS] = w->workspace + w->chunk.source_lengths;
        stc_cuda_sequence_lengths(queue, &w->whole, part, operands[STC_CUDNN_QUERY_LENGTHS],
                                  operands[STC_CUDNN_SOURCE_LENGTHS]);
    }
    stc_cuda_rows own = {operands[STC_CUDNN_LOG_SUM_EXP], 1, stc_cudnn_log_sum_exp_bytes(shape),
                         false};
    stc_cuda_rows aligned = own;
    if (w->chunk.log_sum_exp)
        operands[STC_CUDNN_LOG_SUM_EXP] = aligned.data = w->workspace + w->chunk.log_sum_exp;
    if (aligned.data != own.data && shape->gradient)
        stc_cuda_pad(queue, aligned, own);
    STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
    STC_TRY(stc_cudnn_run(stc_context_of_queue(queue)->cudnn, w->plan, operands, w->workspace,
                          queue->stream));
    if (aligned.data != own.data && !shape->gradient)
        stc_cuda_pad(queue, own, aligned);
    return STC_OK;
}

static stc_status attend(const stc_cuda_queue *queue, const stc_launch *launch) {
    work w = {.whole = stc_cuda_attention_of(launch), .chunk = stc_cudnn_chunk_of(launch)};
    w.plan = stc_cudnn_find_plan(stc_context_of_queue(queue)->cudnn, &w.chunk);
    if (!w.plan)
        return stc_cuda_choose_kernel(launch, &(stc_choice){0})->run(queue, launch);

    const stc_cudnn_shape *shape = &w.chunk.shape;
    w.workspace = launch->shared;
    w.workspace += -(uintptr_t)w.workspace % STC_CUDNN_WORKSPACE_ALIGNMENT;
    if (shape->gradient)
        w.gradients = stc_cuda_attention_gradients_of(launch);
    if (shape->has_lengths) {
        stc_cuda_mask_sources(queue, &w.whole, w.whole.key, w.workspace + w.chunk.key);
        stc_cuda_mask_sources(queue, &w.whole, w.whole.value, w.workspace + w.chunk.value);
        w.whole.key = w.workspace + w.chunk.key;
        w.whole.value = w.workspace + w.chunk.value;
    }
    for (int64_t row = 0; row < w.whole.rows; row += shape->rows)
        for (int head = 0; head < w.whole.heads; head += (int)shape->heads)
            STC_TRY(attend_chunk(queue, &w, row, head));
    if (shape->has_lengths && shape->gradient) {
        stc_cuda_mask_sources(queue, &w.whole, w.gradients.key, w.gradients.key);
        stc_cuda_mask_sources(queue, &w.whole, w.gradients.value, w.gradients.value);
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

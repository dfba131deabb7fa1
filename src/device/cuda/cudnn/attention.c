// The bindings of attention to cuDNN. They take only what our own kernels take too, since whether
// cuDNN is there and has a plan shows only on the device. Both save the same values, so either's
// gradient may follow either's forward.
//
// cuDNN may read keys beyond a row's length, which can hold anything, so it gets copies with zeros
// there. The forward of documents needs no copies: it gets them a row at a time, as ragged
// sequences with no gaps, and cannot know that anything follows the last.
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
    const stc_cuda_queue *queue;
    stc_cuda_attention whole;
    stc_cuda_attention_gradients gradients;
    const void *query, *key, *value, *doutput; // the launch's own, or their copies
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
    int64_t key_column = head * a->key_heads / a->heads * a->head_size;
    int64_t query = row * a->queries * a->query_stride + head * a->head_size;
    int64_t key = row * a->sources * w->chunk.shape.key_stride + key_column;
    int64_t dkey = row * a->sources * a->key_stride + key_column;
    int64_t output = (row * a->queries * a->heads + head) * a->head_size;
    operands[STC_CUDNN_QUERY] = advanced(w->query, query);
    operands[STC_CUDNN_KEY] = advanced(w->key, key);
    operands[STC_CUDNN_VALUE] = advanced(w->value, key);
    operands[STC_CUDNN_OUTPUT] = advanced(a->output, output);
    operands[STC_CUDNN_LOG_SUM_EXP] = a->log_sum_exp + (row * a->heads + head) * a->queries;
    operands[STC_CUDNN_DOUTPUT] = advanced(w->doutput, output);
    operands[STC_CUDNN_DQUERY] = advanced(w->gradients.query, query);
    operands[STC_CUDNN_DKEY] = advanced(w->gradients.key, dkey);
    operands[STC_CUDNN_DVALUE] = advanced(w->gradients.value, dkey);
}

static stc_status execute(const work *w, void *const *operands) {
    STC_TRY(stc_cuda_status(cudaGetLastError(), "cudaLaunchKernel"));
    return stc_cudnn_run(stc_context_of_queue(w->queue)->cudnn, w->plan, operands, w->workspace,
                         w->queue->stream);
}

// ---- Rows of one document each ----

static stc_status attend_chunk(const work *w, int64_t row, int head) {
    const stc_cudnn_shape *shape = &w->chunk.shape;
    void *operands[STC_CUDNN_OPERANDS] = {0};
    find_operands(w, row, head, operands);
    if (shape->has_lengths) {
        operands[STC_CUDNN_QUERY_LENGTHS] = w->workspace + w->chunk.query_lengths;
        operands[STC_CUDNN_SOURCE_LENGTHS] = w->workspace + w->chunk.source_lengths;
        stc_cuda_sequence_lengths(w->queue, &w->whole, row, shape->rows,
                                  operands[STC_CUDNN_QUERY_LENGTHS],
                                  operands[STC_CUDNN_SOURCE_LENGTHS]);
    }
    if (w->chunk.log_sum_exp) { // only a gradient is cut, and it only reads them
        stc_cuda_rows own = {operands[STC_CUDNN_LOG_SUM_EXP], 1, stc_cudnn_log_sum_exp_bytes(shape),
                             false};
        stc_cuda_rows aligned = own;
        operands[STC_CUDNN_LOG_SUM_EXP] = aligned.data = w->workspace + w->chunk.log_sum_exp;
        stc_cuda_pad(w->queue, aligned, own);
    }
    return execute(w, operands);
}

// Gives the operand itself if the chunk has no place for its copy.
static const void *zero_padded(const work *w, int64_t place, int64_t stride, const void *operand,
                               int64_t operand_stride, int64_t heads) {
    if (!place)
        return operand;
    stc_cuda_copy_zero_padded(w->queue, &w->whole, w->workspace + place, stride, operand,
                              operand_stride, heads * w->whole.head_size);
    return w->workspace + place;
}

// A document's padding attends like any token. The forward's results there are cleared, and in the
// gradient it has zeros for its query and its output's gradient, and so adds nothing to any key's.
static stc_status attend_rows(work *w) {
    const stc_cudnn_chunk *c = &w->chunk;
    const stc_cudnn_shape *shape = &c->shape;
    const stc_cuda_attention *a = &w->whole;
    w->query = zero_padded(w, c->query, a->query_stride, w->query, a->query_stride, a->heads);
    w->key = zero_padded(w, c->key, shape->key_stride, w->key, a->key_stride, a->key_heads);
    w->value = zero_padded(w, c->value, shape->key_stride, w->value, a->key_stride, a->key_heads);
    w->doutput = zero_padded(w, c->doutput, shape->output_stride, w->doutput, shape->output_stride,
                             a->heads);
    for (int64_t row = 0; row < a->rows; row += shape->rows)
        for (int head = 0; head < a->heads; head += (int)shape->heads)
            STC_TRY(attend_chunk(w, row, head));
    if (a->has_documents && !shape->gradient) // in place, and so it only clears
        stc_cuda_transpose_log_sum_exp(w->queue, a,
                                       (stc_cuda_token_major){a->log_sum_exp, 1, a->queries});
    if (a->has_documents || (shape->has_lengths && shape->gradient))
        stc_cuda_clear_padding(w->queue, a, shape->gradient ? &w->gradients : NULL);
    return STC_OK;
}

// ---- The forward of documents ----

static stc_cuda_sequences list_sequences(const work *w) {
    const stc_cudnn_shape *shape = &w->chunk.shape;
    stc_cuda_sequences sequences = {
        .count = stc_cudnn_sequences_stride(shape),
        .lengths = (void *)(w->workspace + w->chunk.query_lengths),
        .strides = {shape->query_stride, shape->key_stride, shape->output_stride, shape->heads}};
    for (int i = 0; i < STC_COUNT(sequences.offsets); i++)
        sequences.offsets[i] = (void *)(w->workspace + w->chunk.offsets[i]);
    stc_cuda_list_sequences(w->queue, &w->whole, &sequences);
    return sequences;
}

static void find_sequences(const stc_cuda_sequences *sequences, int64_t row, void **operands) {
    int64_t first = row * sequences->count;
    operands[STC_CUDNN_QUERY_LENGTHS] = sequences->lengths + first;
    operands[STC_CUDNN_SOURCE_LENGTHS] = sequences->lengths + first;
    operands[STC_CUDNN_QUERY_OFFSETS] = sequences->offsets[0] + first;
    operands[STC_CUDNN_KEY_OFFSETS] = sequences->offsets[1] + first;
    operands[STC_CUDNN_VALUE_OFFSETS] = sequences->offsets[1] + first;
    operands[STC_CUDNN_OUTPUT_OFFSETS] = sequences->offsets[2] + first;
    operands[STC_CUDNN_LOG_SUM_EXP_OFFSETS] = sequences->offsets[3] + first;
}

static stc_status attend_documents(const work *w) {
    const stc_cudnn_shape *shape = &w->chunk.shape;
    stc_cuda_sequences sequences = list_sequences(w);
    stc_cuda_token_major log_sum_exp = {(void *)(w->workspace + w->chunk.log_sum_exp),
                                        (int)shape->heads,
                                        stc_cudnn_token_major_stride(shape, w->whole.queries)};
    for (int64_t row = 0; row < w->whole.rows; row++) {
        void *operands[STC_CUDNN_OPERANDS] = {0};
        find_operands(w, row, 0, operands);
        find_sequences(&sequences, row, operands);
        operands[STC_CUDNN_LOG_SUM_EXP] = log_sum_exp.data + row * log_sum_exp.chunk_stride;
        STC_TRY(execute(w, operands));
    }
    stc_cuda_transpose_log_sum_exp(w->queue, &w->whole, log_sum_exp);
    stc_cuda_clear_padding(w->queue, &w->whole, NULL);
    return STC_OK;
}

static stc_status attend(const stc_cuda_queue *queue, const stc_launch *launch) {
    work w = {queue, stc_cuda_attention_of(launch), .chunk = stc_cudnn_chunk_of(launch)};
    w.plan = stc_cudnn_find_plan(stc_context_of_queue(queue)->cudnn, &w.chunk);
    if (!w.plan)
        return stc_cuda_choose_kernel(launch, &(stc_choice){0})->run(queue, launch);
    w.query = w.whole.query;
    w.key = w.whole.key;
    w.value = w.whole.value;
    w.workspace = launch->shared;
    w.workspace += -(uintptr_t)w.workspace % STC_CUDNN_WORKSPACE_ALIGNMENT;
    if (w.chunk.shape.gradient)
        w.gradients = stc_cuda_attention_gradients_of(launch);
    w.doutput = w.gradients.output;
    w.whole = stc_cuda_find_documents(queue, &w.whole, w.workspace + w.chunk.documents);
    return w.chunk.shape.ragged ? attend_documents(&w) : attend_rows(&w);
}

static stc_status run(const stc_cuda_queue *queue, const stc_launch *launch) {
    return stc_cuda_run_relaxed(attend, queue, launch);
}

const stc_cuda_binding stc_cuda_cudnn_bindings[] = {
    {.op = &stc_op_attention, .run = run, .plan = plan, .prepare = prepare},
    {.op = &stc_op_attention_gradient, .run = run, .plan = plan, .prepare = prepare},
    {0},
};

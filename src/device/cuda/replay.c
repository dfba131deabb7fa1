// Replays are CUDA graphs. An stc_replay is the handle of an executable one.
#include "device/cuda/context.h"

#include <pthread.h>

// Every capture is a reader.
static pthread_rwlock_t captures = PTHREAD_RWLOCK_INITIALIZER;

void stc_cuda_exclude_captures(void) {
    pthread_rwlock_wrlock(&captures);
}

void stc_cuda_admit_captures(void) {
    pthread_rwlock_unlock(&captures);
}

// Other ranks' threads may allocate and wait meanwhile, which the default mode would forbid.
void stc_cuda_begin_capture(stc_device *device) {
    stc_cuda_context *context = stc_context_of(device);
    pthread_rwlock_rdlock(&captures);
    context->capturing =
        stc_cuda_enter(context) &&
        stc_cuda_keep(context, STC_CUDA_CALL(cudaStreamBeginCapture, context->queue.stream,
                                             cudaStreamCaptureModeThreadLocal));
    if (!context->capturing)
        pthread_rwlock_unlock(&captures);
}

stc_status stc_cuda_run_relaxed(stc_status (*run)(const stc_cuda_queue *queue,
                                                  const stc_launch *launch),
                                const stc_cuda_queue *queue, const stc_launch *launch) {
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    STC_TRY(STC_CUDA_CALL(cudaThreadExchangeStreamCaptureMode, &mode));
    stc_status status = run(queue, launch);
    stc_keep_first(&status, STC_CUDA_CALL(cudaThreadExchangeStreamCaptureMode, &mode));
    return status;
}

static stc_status instantiate(const stc_cuda_context *context, cudaGraph_t graph,
                              stc_replay **out_replay) {
    cudaGraphExec_t executable = NULL;
    STC_TRY(STC_CUDA_CALL(cudaGraphInstantiateWithFlags, &executable, graph, 0));
    stc_status status = STC_CUDA_CALL(cudaGraphUpload, executable, context->queue.stream);
    if (status)
        cudaGraphExecDestroy(executable);
    else
        *out_replay = (stc_replay *)executable;
    return status;
}

// With no `out_replay`, it drops what was captured.
stc_status stc_cuda_end_capture(stc_device *device, stc_replay **out_replay) {
    stc_cuda_context *context = stc_context_of(device);
    stc_status status = stc_cuda_resume(context);
    cudaGraph_t graph = NULL;
    if (context->capturing) {
        stc_keep_first(&status, STC_CUDA_CALL(cudaStreamEndCapture, context->queue.stream, &graph));
        pthread_rwlock_unlock(&captures);
    } else if (!status) {
        status = stc_fail(STC_FAILED, "the capture has not begun");
    }
    context->capturing = false;
    if (out_replay)
        *out_replay = NULL;
    if (out_replay && !status)
        status = instantiate(context, graph, out_replay);
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

stc_status stc_cuda_replay(stc_device *device, stc_replay *replay) {
    stc_cuda_context *context = stc_context_of(device);
    STC_TRY(stc_cuda_resume(context));
    return STC_CUDA_CALL(cudaGraphLaunch, (cudaGraphExec_t)replay, context->queue.stream);
}

// The runtime does not wait here: it frees a graph that is in flight when that ends.
void stc_cuda_discard(stc_device *device, stc_replay *replay) {
    stc_cuda_context *context = stc_context_of(device);
    if (!replay || context->stuck)
        return;
    stc_cuda_enter(context);
    stc_cuda_keep(context, STC_CUDA_CALL(cudaGraphExecDestroy, (cudaGraphExec_t)replay));
}

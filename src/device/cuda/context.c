#include "device/cuda/context.h"

#include <stagecoach/machine.h>

#include <math.h>
#include <sched.h>
#include <time.h>

// How long queued work may take to end before its memory is given up.
static const double idle_seconds = 5;

stc_status stc_cuda_status(cudaError_t error, const char *call) {
    if (error == cudaSuccess)
        return STC_OK;
    cudaGetLastError(); // or the next launch would be blamed
    return stc_fail(error == cudaErrorMemoryAllocation ? STC_OUT_OF_MEMORY : STC_FAILED,
                    "%s failed: %s (%s)", call, cudaGetErrorString(error), cudaGetErrorName(error));
}

bool stc_cuda_keep(stc_cuda_context *context, stc_status status) {
    stc_keep_first(&context->kept, status);
    return !status;
}

bool stc_cuda_enter(stc_cuda_context *context) {
    return !context->kept &&
           stc_cuda_keep(context, STC_CUDA_CALL(cudaSetDevice, context->device.gpu));
}

stc_status stc_cuda_resume(stc_cuda_context *context) {
    stc_cuda_enter(context);
    stc_status kept = context->kept;
    context->kept = STC_OK;
    return kept;
}

// A short wait spins. A longer one sleeps for a hundredth of its length, so that it never ends much
// later than the work, and for a millisecond at most.
static void back_off(double waited) {
    if (waited < 2e-3)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(waited / 100, 1e-3))}, NULL);
}

// Polls the event if there is one, and otherwise the stream. `start` is when the wait began.
static stc_status poll(cudaStream_t stream, cudaEvent_t event, double start,
                       stc_status (*watchdog)(void *context, double waited),
                       void *watchdog_context) {
    for (;;) {
        cudaError_t state = event    ? cudaEventQuery(event)
                            : stream ? cudaStreamQuery(stream)
                                     : cudaSuccess;
        if (state != cudaErrorNotReady)
            return stc_cuda_status(state, event ? "cudaEventQuery" : "cudaStreamQuery");
        double waited = stc_clock_seconds() - start;
        if (watchdog)
            STC_TRY(watchdog(watchdog_context, waited));
        back_off(waited);
    }
}

stc_status stc_cuda_wait(stc_cuda_context *context, int first, int end) {
    const stc_device *device = &context->device;
    double start = stc_clock_seconds();
    for (int stream = first; stream < end; stream++)
        STC_TRY(poll(context->streams[stream], NULL, start, device->watchdog,
                     device->watchdog_context));
    return STC_OK;
}

stc_status stc_cuda_throttle(stc_cuda_context *context) {
    if (++context->launched % STC_CUDA_GROUP_OPS)
        return STC_OK;
    int64_t group = context->launched / STC_CUDA_GROUP_OPS;
    cudaEvent_t end = context->group_ends[group % STC_CUDA_GROUPS_AHEAD];
    if (group > STC_CUDA_GROUPS_AHEAD)
        STC_TRY(poll(NULL, end, stc_clock_seconds(), context->device.watchdog,
                     context->device.watchdog_context));
    return STC_CUDA_CALL(cudaEventRecord, end, context->queue.stream);
}

static stc_status check_deadline(void *context, double waited) {
    if (waited < idle_seconds)
        return STC_OK;
    ((stc_cuda_context *)context)->stuck = true;
    return stc_fail(STC_TIMED_OUT, "the GPU's work does not end");
}

// A stream that gives an error has ended: the runtime drops a failed GPU's work.
bool stc_cuda_wait_until_idle(stc_cuda_context *context) {
    stc_cuda_keep(context, STC_CUDA_CALL(cudaSetDevice, context->device.gpu));
    if (context->capturing)
        stc_cuda_keep(context, stc_cuda_end_capture(&context->device, NULL));
    for (int stream = 0; stream < STC_CUDA_STREAMS && !context->stuck; stream++)
        stc_cuda_keep(context, poll(context->streams[stream], NULL, stc_clock_seconds(),
                                    check_deadline, context));
    return !context->stuck;
}

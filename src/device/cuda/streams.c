// Streams, the events between them, and the host's one way to wait.
#include "device/cuda/context.h"

#include <stagecoach/machine.h>

#include "ops/faults.h"

// Transfers go first, since another rank may be waiting for them.
stc_status stc_cuda_open_streams(stc_cuda_context *context) {
    int lowest = 0;
    int highest = 0;
    STC_TRY(STC_CUDA_CALL(cudaDeviceGetStreamPriorityRange, &lowest, &highest));
    for (int stream = 0; stream < STC_CUDA_STREAMS; stream++) {
        cudaStream_t handle = NULL;
        STC_TRY(STC_CUDA_CALL(cudaStreamCreateWithPriority, &handle, cudaStreamNonBlocking,
                              stream == STC_STREAM_COMPUTE ? lowest : highest));
        context->streams[stream] = handle;
    }
    context->queue.stream = context->streams[STC_STREAM_COMPUTE];
    for (int i = 0; i < STC_CUDA_GROUPS_AHEAD; i++)
        STC_TRY(STC_CUDA_CALL(cudaEventCreateWithFlags, &context->group_ends[i],
                              cudaEventDisableTiming));
    return STC_CUDA_CALL(cudaEventCreateWithFlags, &context->anchor, cudaEventDefault);
}

void stc_cuda_close_streams(stc_cuda_context *context) {
    for (stc_event *event = context->events; event; event = event->next)
        cudaEventDestroy(event->handle);
    for (int i = 0; i < context->stamps.count; i++)
        cudaEventDestroy(context->stamps.items[i].event);
    for (int i = 0; i < STC_CUDA_GROUPS_AHEAD; i++)
        if (context->group_ends[i])
            cudaEventDestroy(context->group_ends[i]);
    if (context->anchor)
        cudaEventDestroy(context->anchor);
    for (int stream = 0; stream < STC_CUDA_STREAMS; stream++)
        if (context->streams[stream])
            cudaStreamDestroy(context->streams[stream]);
}

// ---- Events ----

static stc_status add_event(stc_cuda_context *context) {
    stc_event *event = STC_NEW(&context->heap, stc_event, 1);
    if (!event)
        return stc_out_of_memory();
    STC_TRY(STC_CUDA_CALL(cudaEventCreateWithFlags, &event->handle, cudaEventDisableTiming));
    event->next = context->events;
    context->events = context->free_events = event;
    return STC_OK;
}

stc_event *stc_cuda_borrow(stc_device *device) {
    stc_cuda_context *context = stc_context_of(device);
    if (!context->free_events &&
        !(stc_cuda_enter(context) && stc_cuda_keep(context, add_event(context))))
        return NULL;
    stc_event *event = context->free_events;
    context->free_events = event->next_free;
    return event;
}

void stc_cuda_give_back(stc_device *device, stc_event *event) {
    stc_cuda_context *context = stc_context_of(device);
    if (!event)
        return;
    event->next_free = context->free_events;
    context->free_events = event;
}

void stc_cuda_record(stc_device *device, stc_stream stream, stc_event *event) {
    stc_cuda_context *context = stc_context_of(device);
    if (event && stc_cuda_enter(context))
        stc_cuda_keep(context,
                      STC_CUDA_CALL(cudaEventRecord, event->handle, context->streams[stream]));
}

void stc_cuda_await(stc_device *device, stc_stream stream, stc_event *event) {
    stc_cuda_context *context = stc_context_of(device);
    if (event && stc_cuda_enter(context))
        stc_cuda_keep(context, STC_CUDA_CALL(cudaStreamWaitEvent, context->streams[stream],
                                             event->handle, 0));
}

// ---- Stamps ----

static stc_status add_stamp(stc_cuda_context *context, double *out_seconds) {
    if (context->pending_stamps == context->stamps.count) {
        cudaEvent_t event = NULL;
        STC_TRY(STC_CUDA_CALL(cudaEventCreateWithFlags, &event, cudaEventDefault));
        if (!STC_PUSH(&context->heap, &context->stamps, (stc_stamp){.event = event})) {
            cudaEventDestroy(event);
            return stc_out_of_memory();
        }
    }
    stc_stamp *stamp = &context->stamps.items[context->pending_stamps];
    STC_TRY(STC_CUDA_CALL(cudaEventRecord, stamp->event, context->streams[STC_STREAM_COMPUTE]));
    stamp->seconds = out_seconds;
    context->pending_stamps++;
    return STC_OK;
}

void stc_cuda_stamp(stc_device *device, double *out_seconds) {
    stc_cuda_context *context = stc_context_of(device);
    if (stc_cuda_enter(context))
        stc_cuda_keep(context, add_stamp(context, out_seconds));
}

// The GPU's clock only gives intervals. So one more event goes to an idle stream, where it happens
// as the host watches, and each stamp is counted back from it.
static stc_status read_stamps(stc_cuda_context *context, int count) {
    STC_TRY(STC_CUDA_CALL(cudaEventRecord, context->anchor, context->streams[STC_STREAM_INTERNAL]));
    STC_TRY(stc_cuda_wait(context, STC_STREAM_INTERNAL, STC_STREAM_INTERNAL + 1));
    double now = stc_clock_seconds();
    for (int i = 0; i < count; i++) {
        const stc_stamp *stamp = &context->stamps.items[i];
        float milliseconds = 0;
        STC_TRY(STC_CUDA_CALL(cudaEventElapsedTime, &milliseconds, stamp->event, context->anchor));
        *stamp->seconds = now - 1e-3 * milliseconds;
    }
    return STC_OK;
}

// ---- Waiting ----

static stc_status describe_fault(stc_cuda_fault fault) {
    switch (fault.kind) {
    case STC_CUDA_BAD_POSITION:
        return stc_fail_position(fault.row, fault.position, fault.index);
    case STC_CUDA_LONG_DOCUMENT:
        return stc_fail_long_document(fault.row, fault.position, fault.limit);
    case STC_CUDA_TOO_MANY_DOCUMENTS:
        return stc_fail_many_documents(fault.row, fault.index, fault.limit);
    default:
        return stc_fail_index(fault.position, fault.index, fault.limit);
    }
}

static stc_status report_fault(stc_cuda_context *context) {
    stc_cuda_fault fault = *context->fault_copy;
    if (!fault.raised)
        return STC_OK;
    stc_cuda_copy(&context->device, STC_STREAM_COMPUTE, context->queue.fault, NULL, sizeof fault);
    return describe_fault(fault);
}

stc_status stc_cuda_wait_for_compute(stc_device *device) {
    stc_cuda_context *context = stc_context_of(device);
    STC_TRY(stc_cuda_resume(context));
    return stc_cuda_wait(context, STC_STREAM_COMPUTE, STC_STREAM_COMPUTE + 1);
}

stc_status stc_cuda_synchronize(stc_device *device) {
    stc_cuda_context *context = stc_context_of(device);
    context->launched = 0;
    int stamps = context->pending_stamps;
    context->pending_stamps = 0; // after a failure, their memory may be gone
    stc_cuda_copy(device, STC_STREAM_COMPUTE, context->fault_copy, context->queue.fault,
                  sizeof *context->fault_copy);
    STC_TRY(stc_cuda_resume(context));
    STC_TRY(stc_cuda_wait(context, 0, STC_STREAM_COUNT));
    if (device->watchdog) // a transfer that was aborted ends like any other
        STC_TRY(device->watchdog(device->watchdog_context, 0));
    STC_TRY(report_fault(context));
    return stamps ? read_stamps(context, stamps) : STC_OK;
}

// Streams and events.
#include "device/cuda/standin/state.h"

#include <stagecoach/machine.h>

#include <stdlib.h>

int standin_stream_slots;

// An event is never freed, so that its use after it is destroyed can be told.
struct CUevent_st {
    cudaEvent_t next;
    bool alive, timed, recorded;
    int gpu;
    mark place;
    vector_clock clock;
    double seconds;
};

static cudaEvent_t events;

// ---- Streams ----

static bool is_stream(cudaStream_t stream) {
    return (uintptr_t)stream - (uintptr_t)standin_streams < sizeof standin_streams && stream->alive;
}

int standin_gpu_of_stream(cudaStream_t stream) {
    LOCKED;
    return is_stream(stream) ? stream->gpu : -1;
}

cudaError_t standin_check_stream(cudaStream_t stream, const char *call) {
    RULE(is_stream(stream), "%s on the default stream, or on one that does not exist", call);
    RULE(stream->gpu == standin_current_gpu(), "%s on a stream of GPU %d while GPU %d is current",
         call, stream->gpu, standin_current_gpu());
    return cudaSuccess;
}

// A slot keeps its count of ticks from one stream to the next.
static cudaError_t create_stream(cudaStream_t *out_stream, unsigned flags) {
    RULE(flags == cudaStreamNonBlocking, "a blocking stream is ordered with the default stream");
    int slot = 0;
    while (slot < MOST_STREAMS && (standin_streams[slot].alive || standin_streams[slot].first))
        slot++;
    RULE(slot < MOST_STREAMS, "the stand-in has only %d streams", MOST_STREAMS);
    standin_stream_slots += slot == standin_stream_slots;
    cudaStream_t stream = *out_stream = &standin_streams[slot];
    stream->alive = true;
    stream->slot = slot;
    stream->gpu = standin_current_gpu();
    stream->priority = standin_random();
    standin_counters.objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    RUNTIME_CALL;
    return create_stream(pStream, flags);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *pStream, unsigned flags, int priority) {
    RUNTIME_CALL;
    (void)priority; // only a hint, so nothing may depend on it
    return create_stream(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    LOCKED;
    RULE(is_stream(stream) && !stream->capture, "%s of a stream that is capturing or gone",
         __func__);
    standin_advance(standin_end_of(stream));
    stream->alive = false;
    standin_counters.objects--;
    return cudaSuccess;
}

// Half of the questions about unfinished work are answered at once, so that callers must ask again.
static cudaError_t ask(mark goal, const vector_clock *clock, bool blocking, const char *call) {
    PASS_ON(standin_check_not_capturing(call));
    vector_clock seen = *clock;
    bool pending = standin_streams[goal.slot].done < goal.tick;
    standin_counters.blocking_calls += blocking;
    standin_counters.host_waits += standin_runs_ahead;
    standin_runs_ahead = false;
    if (blocking)
        standin_block(goal);
    else if (pending && !standin_violation() && (standin_random() % 2 || !standin_advance(goal)))
        return standin_error(cudaErrorNotReady);
    standin_advance(goal);
    standin_merge(&standin_host_clock, &seen);
    return standin_must_fail_by_name(call) ? standin_refusal() : cudaSuccess;
}

static cudaError_t ask_stream(cudaStream_t stream, bool blocking, const char *call) {
    LOCKED;
    RULE(is_stream(stream) && !stream->capture, "%s of a stream that is capturing or gone", call);
    return ask(standin_end_of(stream), &stream->clock, blocking, call);
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
    return ask_stream(stream, false, __func__);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return ask_stream(stream, true, __func__);
}

// ---- Events ----

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    RUNTIME_CALL;
    *event = standin_allocate(sizeof **event);
    **event = (struct CUevent_st){.next = events,
                                  .alive = true,
                                  .timed = !(flags & cudaEventDisableTiming),
                                  .gpu = standin_current_gpu()};
    events = *event;
    standin_counters.objects++;
    return cudaSuccess;
}

static cudaError_t check_event(cudaEvent_t event, const char *call) {
    RULE(event && event->alive, "%s of an event that does not exist", call);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    LOCKED;
    PASS_ON(check_event(event, __func__));
    event->alive = false;
    standin_counters.objects--;
    return cudaSuccess;
}

static bool record_time(void *closure) {
    (*(cudaEvent_t *)closure)->seconds = stc_clock_seconds();
    return true;
}

// In a capture, the runtime would draw other streams into it. Stagecoach never means that.
static cudaError_t check_ordering(cudaEvent_t event, cudaStream_t stream, const char *call) {
    PASS_ON(check_event(event, call));
    PASS_ON(standin_check_stream(stream, call));
    RULE(!stream->capture, "%s on a stream that is capturing", call);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    RUNTIME_CALL;
    PASS_ON(check_ordering(event, stream, __func__));
    RULE(event->gpu == stream->gpu, "an event of GPU %d is recorded on a stream of GPU %d",
         event->gpu, stream->gpu);
    standin_work work = {
        .name = __func__, .poll = record_time, .closure = &event, .closure_bytes = sizeof event};
    PASS_ON(standin_submit(stream, standin_task(&work)));
    event->recorded = true;
    event->place = standin_end_of(stream);
    event->clock = stream->clock;
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
    RUNTIME_CALL;
    PASS_ON(check_ordering(event, stream, __func__));
    RULE(!flags && event->recorded, "a wait for an event that was never recorded does nothing");
    standin_counters.event_waits++;
    if (standin_must_drop_wait())
        return cudaSuccess;
    standin_queue_wait(stream, event->place);
    standin_merge(&stream->clock, &event->clock);
    return cudaSuccess;
}

static cudaError_t ask_event(cudaEvent_t event, bool blocking, const char *call) {
    LOCKED;
    PASS_ON(check_event(event, call));
    return ask(event->place, &event->clock, blocking, call);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    return ask_event(event, false, __func__);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return ask_event(event, true, __func__);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    RUNTIME_CALL;
    cudaEvent_t both[] = {start, end};
    for (int i = 0; i < STC_COUNT(both); i++) {
        PASS_ON(check_event(both[i], __func__));
        RULE(both[i]->timed && both[i]->recorded && both[i]->gpu == start->gpu,
             "%s needs two timed events that were recorded on one GPU", __func__);
        if (standin_streams[both[i]->place.slot].done < both[i]->place.tick)
            return standin_error(cudaErrorNotReady);
    }
    *ms = (float)(1e3 * (end->seconds - start->seconds));
    return cudaSuccess;
}

// Kernels, and the graphs that capture them.
#include "device/cuda/standin/state.h"

#include "device/cuda/shim/launch.h"

#include <stdlib.h>

// ---- Kernels ----

static struct {
    uint64_t kernel;
    int gpu;
} * loaded;
static int loaded_count;

void standin_unload_kernels(void) {
    loaded_count = 0;
}

cudaError_t standin_load_kernel(int gpu, const task *t) {
    if (!t->kernel)
        return cudaSuccess;
    for (int i = 0; i < loaded_count; i++)
        if (loaded[i].kernel == t->kernel && loaded[i].gpu == gpu)
            return cudaSuccess;
    loaded = realloc(loaded, (loaded_count + 1) * sizeof *loaded);
    loaded[loaded_count].kernel = t->kernel;
    loaded[loaded_count++].gpu = gpu;
    standin_counters.kernel_loads++;
    return standin_check_quiet(gpu, "the first launch of a kernel");
}

static bool run_kernel(void *closure) {
    const shim_launch *launch = *(shim_launch **)closure;
    const char *complaint = launch->run(launch, standin_random());
    if (complaint)
        standin_violate("in %s: %s", launch->name, complaint);
    return true;
}

static void destroy_kernel(void *closure) {
    shim_launch *launch = *(shim_launch **)closure;
    launch->destroy(launch);
}

int stand_in_launch(void *stream, shim_launch *launch) {
    LOCKED;
    task *t = standin_task(&(standin_work){.name = launch->name,
                                           .poll = run_kernel,
                                           .closure = &launch,
                                           .closure_bytes = sizeof launch});
    t->destroy = destroy_kernel;
    t->kernel = (uintptr_t)launch->name;
    if (standin_must_fail("cudaLaunchKernel") || standin_check_stream(stream, launch->name)) {
        standin_task_release(t);
        return standin_refusal();
    }
    standin_counters.launches += !((cudaStream_t)stream)->capture;
    return standin_submit(stream, t);
}

// ---- Captures ----

// Its address stands for the thread.
static _Thread_local enum cudaStreamCaptureMode thread_mode;

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode) {
    enum cudaStreamCaptureMode former = thread_mode;
    thread_mode = *mode;
    *mode = former;
    return cudaSuccess;
}

cudaError_t standin_check_not_capturing(const char *call) {
    for (cudaStream_t s = standin_streams; s < standin_streams + standin_stream_slots; s++) {
        if (!s->capture || s->capture_mode == cudaStreamCaptureModeRelaxed ||
            thread_mode == cudaStreamCaptureModeRelaxed)
            continue;
        RULE(s->capturing_thread != &thread_mode, "%s during this thread's capture", call);
        RULE(s->capture_mode != cudaStreamCaptureModeGlobal ||
                 thread_mode != cudaStreamCaptureModeGlobal,
             "%s during another thread's global capture", call);
    }
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    RUNTIME_CALL;
    PASS_ON(standin_check_stream(stream, __func__));
    RULE(!stream->capture, "%s on a stream that is capturing", __func__);
    stream->capture = standin_allocate(sizeof *stream->capture);
    stream->capture_mode = mode;
    stream->capturing_thread = &thread_mode;
    standin_counters.captures++;
    standin_counters.objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  enum cudaStreamCaptureStatus *pCaptureStatus) {
    RUNTIME_CALL;
    PASS_ON(standin_check_stream(stream, __func__));
    *pCaptureStatus = stream->capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

// Both kinds of graph are lists of tasks.
static cudaError_t destroy_list(task_list *list) {
    for (int i = 0; i < list->count; i++)
        standin_task_release(list->tasks[i]);
    free(list->tasks);
    free(list);
    standin_counters.objects--;
    return cudaSuccess;
}

// It ends the capture also when it fails.
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    LOCKED;
    *pGraph = NULL;
    RULE(standin_gpu_of_stream(stream) >= 0 && stream->capture, "%s with no capture", __func__);
    task_list *list = stream->capture;
    stream->capture = NULL;
    list->gpu = stream->gpu;
    if (stream->capturing_thread != &thread_mode)
        standin_violate("%s on another thread than began it", __func__);
    if (standin_must_fail(__func__)) {
        destroy_list(list);
        return standin_refusal();
    }
    *pGraph = (cudaGraph_t)list;
    return cudaSuccess;
}

// ---- Graphs ----

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    RUNTIME_CALL;
    const task_list *source = (const task_list *)graph;
    RULE(source && !flags, "%s needs a graph, and knows no flags", __func__);
    PASS_ON(standin_check_quiet(source->gpu, "instantiating a graph, which allocates,"));
    task_list *list = standin_allocate(sizeof *list);
    *list = *source;
    list->tasks = standin_allocate(list->count * sizeof *list->tasks);
    for (int i = 0; i < list->count; i++) {
        list->tasks[i] = source->tasks[i];
        list->tasks[i]->users++;
        standin_load_kernel(list->gpu, list->tasks[i]);
    }
    *pGraphExec = (cudaGraphExec_t)list;
    standin_counters.objects++;
    standin_counters.graphs++;
    return cudaSuccess;
}

static cudaError_t check_graph(const task_list *list, cudaStream_t stream, const char *call) {
    PASS_ON(standin_check_stream(stream, call));
    RULE(list && list->gpu == stream->gpu, "%s needs a graph of the stream's GPU", call);
    RULE(!stream->capture, "%s on a stream that is capturing", call);
    return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t graphExec, cudaStream_t stream) {
    RUNTIME_CALL;
    return check_graph((const task_list *)graphExec, stream, __func__);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    RUNTIME_CALL;
    const task_list *list = (const task_list *)graphExec;
    PASS_ON(check_graph(list, stream, __func__));
    standin_counters.replays++;
    for (int i = 0; i < list->count; i++) {
        list->tasks[i]->users++;
        PASS_ON(standin_submit(stream, list->tasks[i]));
    }
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    LOCKED;
    return destroy_list((task_list *)graph);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    LOCKED;
    standin_counters.graphs--;
    return destroy_list((task_list *)graphExec);
}

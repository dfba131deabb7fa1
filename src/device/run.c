// Running an executable.
#include "device/executable.h"

#include "ops/loss/linear_cross_entropy.h"

static void *address(const stc_executable *executable, const stc_frame *frame, stc_value value) {
    stc_place place = executable->places[stc_storage_index(executable->graph, value)];
    char *argument = place.argument < 0 ? NULL : frame->arguments[place.argument];
    return argument ? argument + place.offset : NULL;
}

static bool is_uninitialized(const stc_frame *frame, int argument) {
    return frame->uninitialized && frame->uninitialized[argument];
}

// As a launch takes them. The host can count only targets that are the whole of an input.
static int64_t ignored_rows(const stc_executable *executable, const stc_step *step,
                            const stc_frame *frame) {
    if (!step->choice.least_ignored_rows || !frame->count_ignored)
        return 0;
    const stc_graph *graph = executable->graph;
    const stc_value_info *targets = stc_info(graph, step->node->inputs[STC_HEAD_TARGETS]);
    const stc_value_info *storage = stc_info(graph, targets->storage);
    if (storage->node >= 0 || stc_type_bytes(storage->type) != stc_type_bytes(targets->type))
        return 0;
    if (frame->capture_only)
        return frame->launching == STC_LAUNCH_FIRST ? STC_ANY_IGNORED_ROWS : 0;
    int argument = executable->places[stc_index(graph, targets->storage)].argument;
    int64_t rows = frame->count_ignored(frame->context, argument);
    return rows < step->choice.least_ignored_rows ? 0 : rows;
}

static stc_status name_op_in(const stc_launch *launch, stc_status status) {
    return status ? stc_status_wrap(status, "%s", stc_call_describe(launch->op, &launch->call).text)
                  : STC_OK;
}

static stc_status run_step(const stc_executable *executable, const stc_step *step,
                           stc_device *device, const stc_frame *frame) {
    const stc_node *node = step->node;
    if (frame->recomputing && node->op->updates)
        return STC_OK; // the forward itself has written the buffer
    if (frame->recomputing == STC_RERUN_FOR_BACKWARD && step->only_for_results)
        return STC_OK;
    stc_launch launch;
    stc_step_launch(executable->graph, step, &launch);
    for (int i = 0; i < node->input_count; i++)
        launch.call.inputs[i].data = address(executable, frame, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        launch.call.outputs[i].data =
            address(executable, frame, i ? node->outputs[i] : step->result);
    launch.call.checkpointing |= frame->checkpointing;
    launch.call.recomputing |= frame->recomputing != STC_FIRST_RUN;
    launch.call.device = device->backend->accelerator ? device : NULL;
    launch.call.rank = frame->rank;
    launch.extra = address(executable, frame, step->extra);
    if (step->fusion == STC_FUSE_ACCUMULATE &&
        is_uninitialized(
            frame, executable->places[stc_storage_index(executable->graph, step->result)].argument))
        launch.fusion = STC_FUSE_NOTHING;
    launch.ignored_rows = ignored_rows(executable, step, frame);
    launch.shared = frame->workspace;
    launch.workspace =
        frame->workspace ? (char *)frame->workspace + executable->workspace.shared_bytes : NULL;
    launch.workspace_bytes = executable->workspace.thread_bytes;
    if (step->choice.prepacked_input >= 0 && frame->prepacked)
        launch.prepacked =
            frame->prepacked[executable
                                 ->places[stc_index(executable->graph,
                                                    node->inputs[step->choice.prepacked_input])]
                                 .argument];

    bool observed = frame->around_host_step && node->op->on_host;
    if (observed)
        frame->around_host_step(frame->context, step, false);
    STC_TRY(name_op_in(&launch, device->backend->launch(device, &step->choice, &launch)));
    if (observed)
        frame->around_host_step(frame->context, step, true);
    return frame->after_step ? frame->after_step(frame->context, step) : STC_OK;
}

// Steps `first` to `end` - 1 of a phase, and then perhaps its output copies.
typedef struct step_range {
    const stc_executable *executable;
    stc_phase phase;
    int first;
    int end;
    bool copies_out;
} step_range;

static inline __attribute__((always_inline)) void prefetch_value(const stc_executable *executable,
                                                                 stc_value value) {
    const stc_value_info *info = stc_info(executable->graph, value);
    __builtin_prefetch(&info->type);
    __builtin_prefetch(&info->storage);
    __builtin_prefetch(&executable->places[stc_index(executable->graph, value)]);
}

// Since these steps last ran, kernels have pushed all that describes them out of the caches. Asked
// for together, its lines arrive in the time of a few, where each step would wait for its own.
// GCC drops a call of a function that only prefetches, so both are inlined.
static inline __attribute__((always_inline)) void prefetch_steps(step_range s) {
    const stc_step *first = s.executable->steps + s.first, *end = s.executable->steps + s.end;
    for (const stc_step *step = first; step < end; step++) {
        __builtin_prefetch(step->node);
        __builtin_prefetch(step->node->outputs);
        __builtin_prefetch(&step->node->checkpointing);
        __builtin_prefetch(step->fused);
    }
    for (const stc_step *step = first; step < end; step++) {
        const stc_node *node = step->node;
        __builtin_prefetch(node->attributes);
        for (int i = 0; i < node->input_count; i++)
            prefetch_value(s.executable, node->inputs[i]);
        for (int i = 0; i < node->output_count; i++)
            prefetch_value(s.executable, node->outputs[i]);
        prefetch_value(s.executable, step->extra);
    }
}

static stc_status queue(step_range s, stc_device *device, const stc_frame *frame) {
    const stc_executable *executable = s.executable;
    prefetch_steps(s);
    for (int step = s.first; step < s.end; step++)
        STC_TRY(run_step(executable, &executable->steps[step], device, frame));
    for (int i = 0; s.copies_out && i < executable->output_copies.count; i++) {
        const stc_output_copy *output_copy = &executable->output_copies.items[i];
        if (output_copy->phase == s.phase && frame->recomputing != STC_RERUN_FOR_BACKWARD)
            device->backend->copy(device, frame->arguments[output_copy->argument],
                                  address(executable, frame, output_copy->value),
                                  executable->arguments[output_copy->argument].bytes);
    }
    return STC_OK;
}

static stc_status prepare(step_range s, stc_device *device) {
    for (const stc_step *step = s.executable->steps + s.first; step < s.executable->steps + s.end;
         step++) {
        stc_launch launch;
        stc_step_launch(s.executable->graph, step, &launch);
        STC_TRY(name_op_in(&launch,
                           device->backend->accelerator->prepare(device, &step->choice, &launch)));
    }
    return STC_OK;
}

static stc_status find_replay(step_range s, const stc_frame *frame, stc_replay ***out_place) {
    stc_replays *replays = frame->replays;
    const uintptr_t start[] = {(uintptr_t)s.executable,
                               s.phase,
                               (uintptr_t)s.first,
                               (uintptr_t)s.end,
                               s.copies_out,
                               frame->checkpointing,
                               frame->recomputing,
                               (uintptr_t)frame->workspace};
    replays->key.count = 0;
    for (int i = 0; i < STC_COUNT(start); i++)
        STC_PUSH(&replays->heap, &replays->key, start[i]);
    for (int i = 0; i < s.executable->argument_count; i++) {
        if (s.executable->arguments[i].touched >> s.phase & 1U) {
            STC_PUSH(&replays->heap, &replays->key, (uintptr_t)frame->arguments[i]);
            STC_PUSH(&replays->heap, &replays->key, (uintptr_t)is_uninitialized(frame, i));
        }
    }
    return stc_replays_find(replays, out_place);
}

static stc_status capture(step_range s, stc_device *device, const stc_frame *frame,
                          stc_replay **out_replay) {
    const stc_accelerator *accelerator = device->backend->accelerator;
    STC_TRY(prepare(s, device));
    accelerator->begin_capture(device);
    stc_status status = queue(s, device, frame);
    stc_keep_first(&status, accelerator->end_capture(device, out_replay));
    if (status && *out_replay)
        accelerator->discard(device, *out_replay);
    if (status)
        *out_replay = NULL;
    return status;
}

static stc_status replay(step_range s, stc_device *device, const stc_frame *frame) {
    stc_replay **place = NULL;
    STC_TRY(find_replay(s, frame, &place));
    if (!*place)
        STC_TRY(capture(s, device, frame, place));
    return frame->capture_only ? STC_OK : device->backend->accelerator->replay(device, *place);
}

static stc_status load_kernels(step_range s, stc_device *device, const stc_frame *frame) {
    stc_replay *dropped = NULL;
    STC_TRY(capture(s, device, frame, &dropped));
    device->backend->accelerator->discard(device, dropped);
    return STC_OK;
}

static bool is_empty(step_range s) {
    return s.first == s.end && !s.copies_out;
}

static bool ignores_rows(step_range s, const stc_frame *frame) {
    for (int step = s.first; step < s.end; step++)
        if (ignored_rows(s.executable, &s.executable->steps[step], frame))
            return true;
    return false;
}

// A frame that is replayed is launched one by one after all when its head has rows to leave out.
static stc_status capture_ahead(step_range s, stc_device *device, const stc_frame *frame) {
    stc_frame loading = *frame;
    loading.launching = STC_LAUNCH_FIRST;
    bool replays = frame->launching == STC_REPLAY;
    if (frame->launching == STC_LAUNCH_FIRST || (replays && ignores_rows(s, &loading)))
        STC_TRY(load_kernels(s, device, &loading));
    return replays ? replay(s, device, frame) : STC_OK;
}

static stc_status run_kernels(step_range s, stc_device *device, const stc_frame *frame) {
    if (is_empty(s))
        return STC_OK;
    if (frame->capture_only)
        return capture_ahead(s, device, frame);
    return frame->launching == STC_REPLAY && !ignores_rows(s, frame) ? replay(s, device, frame)
                                                                     : queue(s, device, frame);
}

// What the host must do at every run stands between captures. This is the part before the first.
static step_range before_host_step(step_range s) {
    for (int step = s.first; step < s.end; step++)
        if (s.executable->steps[step].node->op->on_host)
            return (step_range){s.executable, s.phase, s.first, step, false};
    return s;
}

static stc_status run_on_accelerator(step_range s, stc_device *device, const stc_frame *frame) {
    while (s.first <= s.end) {
        step_range part = before_host_step(s);
        STC_TRY(run_kernels(part, device, frame));
        if (part.end < s.end && !frame->capture_only)
            STC_TRY(run_step(s.executable, &s.executable->steps[part.end], device, frame));
        s.first = part.end + 1;
    }
    return STC_OK;
}

static step_range range_of(const stc_executable *executable, stc_phase phase, stc_half half) {
    step_range s = {executable, phase, executable->start[phase], executable->start[phase + 1],
                    false};
    if (half != STC_WHOLE) {
        int middle = s.first;
        while (middle < s.end && executable->steps[middle].node->queue != STC_QUEUE_FINISHES)
            middle++;
        *(half == STC_FIRST_HALF ? &s.end : &s.first) = middle;
    }
    for (int i = 0; half != STC_FIRST_HALF && i < executable->output_copies.count; i++)
        s.copies_out |= executable->output_copies.items[i].phase == phase;
    return s;
}

stc_status stc_executable_run(const stc_executable *executable, stc_phase phase, stc_device *device,
                              const stc_frame *frame) {
    step_range s = range_of(executable, phase, frame->half);
    return device->backend->accelerator ? run_on_accelerator(s, device, frame)
                                        : queue(s, device, frame);
}

void stc_count_captures(const stc_executable *executable, stc_phase phase, stc_half half,
                        stc_captures *captures) {
    for (step_range s = range_of(executable, phase, half); s.first <= s.end;) {
        step_range part = before_host_step(s);
        captures->graphs += !is_empty(part);
        for (int step = part.first; step < part.end; step++)
            captures->steps += 1 + executable->steps[step].choice.further_launches;
        s.first = part.end + 1;
    }
}

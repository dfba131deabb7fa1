// Running a program.
#include "device/program.h"

static void *address(const stc_program *program, const stc_frame *frame, stc_value value) {
    stc_place place = program->places[stc_info(program->graph, value)->storage.id];
    char *argument = place.argument < 0 ? NULL : frame->arguments[place.argument];
    return argument ? argument + place.offset : NULL;
}

static stc_status blame(const stc_launch *launch, stc_status status) {
    return status ? stc_status_wrap(status, "%s", stc_call_describe(launch->op, &launch->call).text)
                  : STC_OK;
}

static stc_status run_step(const stc_program *program, const stc_step *step, stc_device *device,
                           const stc_frame *frame) {
    const stc_node *node = step->node;
    if (frame->recomputing && node->op->updates)
        return STC_OK; // the forward itself has written the buffer
    stc_launch launch;
    stc_step_launch(program->graph, step, &launch);
    for (int i = 0; i < node->input_count; i++)
        launch.call.inputs[i].data = address(program, frame, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        launch.call.outputs[i].data = address(program, frame, i ? node->outputs[i] : step->result);
    launch.call.checkpointing |= frame->checkpointing;
    launch.call.recomputing |= frame->recomputing;
    launch.call.device = device->backend->accelerator ? device : NULL;
    launch.extra = address(program, frame, step->extra);
    launch.shared = frame->workspace;
    launch.workspace =
        frame->workspace ? (char *)frame->workspace + program->workspace.shared_bytes : NULL;
    launch.workspace_bytes = program->workspace.thread_bytes;
    if (step->choice.packed_input >= 0 && frame->packs)
        launch.pack =
            frame->packs[program->places[node->inputs[step->choice.packed_input].id].argument];

    return blame(&launch, device->backend->launch(device, &step->choice, &launch));
}

// Steps `first` to `end` - 1 of a phase, and then perhaps its deliveries.
typedef struct stretch {
    const stc_program *program;
    stc_phase phase;
    int first;
    int end;
    bool delivers;
} stretch;

static stc_status queue(stretch s, stc_device *device, const stc_frame *frame) {
    const stc_program *program = s.program;
    for (int step = s.first; step < s.end; step++)
        STC_TRY(run_step(program, &program->steps[step], device, frame));
    for (int i = 0; s.delivers && i < program->deliveries.count; i++) {
        const stc_delivery *delivery = &program->deliveries.items[i];
        if (delivery->phase == s.phase)
            device->backend->copy(device, frame->arguments[delivery->argument],
                                  address(program, frame, delivery->value),
                                  program->arguments[delivery->argument].bytes);
    }
    return STC_OK;
}

static stc_status prepare(stretch s, stc_device *device) {
    for (const stc_step *step = s.program->steps + s.first; step < s.program->steps + s.end;
         step++) {
        stc_launch launch;
        stc_step_launch(s.program->graph, step, &launch);
        STC_TRY(
            blame(&launch, device->backend->accelerator->prepare(device, &step->choice, &launch)));
    }
    return STC_OK;
}

static stc_status find_replay(stretch s, const stc_frame *frame, stc_replay ***out_place) {
    stc_replays *replays = frame->replays;
    const uintptr_t start[] = {(uintptr_t)s.program, s.phase,
                               (uintptr_t)s.first,   (uintptr_t)s.end,
                               s.delivers,           frame->checkpointing,
                               frame->recomputing,   (uintptr_t)frame->workspace};
    replays->key.count = 0;
    for (int i = 0; i < STC_COUNT(start); i++)
        STC_PUSH(&replays->heap, &replays->key, start[i]);
    for (int i = 0; i < s.program->argument_count; i++)
        if (s.program->arguments[i].touched >> s.phase & 1U)
            STC_PUSH(&replays->heap, &replays->key, (uintptr_t)frame->arguments[i]);
    return stc_replays_find(replays, out_place);
}

static stc_status replay(stretch s, stc_device *device, const stc_frame *frame) {
    if (s.first == s.end && !s.delivers)
        return STC_OK;
    const stc_accelerator *accelerator = device->backend->accelerator;
    stc_replay **place = NULL;
    STC_TRY(find_replay(s, frame, &place));
    if (!*place) {
        STC_TRY(prepare(s, device));
        accelerator->begin_capture(device);
        stc_status status = queue(s, device, frame);
        stc_keep_first(&status, accelerator->end_capture(device, place));
        if (status && *place)
            accelerator->discard(device, *place);
        if (status) {
            *place = NULL;
            return status;
        }
    }
    return frame->rehearsing ? STC_OK : accelerator->replay(device, *place);
}

// What the host must do at every run stands between replays.
static stc_status run_on_accelerator(stretch s, stc_device *device, const stc_frame *frame) {
    for (int step = s.first; step < s.end; step++) {
        if (!s.program->steps[step].node->op->on_host)
            continue;
        STC_TRY(replay((stretch){s.program, s.phase, s.first, step, false}, device, frame));
        if (!frame->rehearsing)
            STC_TRY(run_step(s.program, &s.program->steps[step], device, frame));
        s.first = step + 1;
    }
    return replay(s, device, frame);
}

stc_status stc_program_run(const stc_program *program, stc_phase phase, stc_device *device,
                           const stc_frame *frame) {
    stretch s = {program, phase, program->start[phase], program->start[phase + 1], false};
    if (frame->half != STC_WHOLE) {
        int middle = s.first;
        while (middle < s.end && program->steps[middle].node->lane != STC_LANE_FINISHES)
            middle++;
        *(frame->half == STC_FIRST_HALF ? &s.end : &s.first) = middle;
    }
    for (int i = 0; frame->half != STC_FIRST_HALF && i < program->deliveries.count; i++)
        s.delivers |= program->deliveries.items[i].phase == phase;
    return device->backend->accelerator ? run_on_accelerator(s, device, frame)
                                        : queue(s, device, frame);
}
